"""Attention: a product, a scale and a mask, a softmax, and another product."""

import functools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from declops.base import dtypes
from declops.graph.idioms.reading import Match, Reader, Writer, constant_number
from declops.graph.ir import Node, Value, shape_of
from declops.graph.op_calls import call_of
from declops.registry import registry

_MAX_FILL = -1e4  # so that no real score is taken for the mask's constant


class Labelled(NamedTuple):
    """An array, with a label for each axis as in einsum."""

    item: Any
    labels: Sequence[Hashable]

    @property
    def lengths(self) -> dict[Hashable, int]:
        """Of the axes that are longer than 1, in order."""
        return {
            label: n for label, n in zip(self.labels, shape_of(self.item), strict=True) if n > 1
        }

    def renamed(self, names: Mapping[Hashable, Hashable], other: Hashable) -> "Labelled":
        return Labelled(self.item, [names.get(label, other) for label in self.labels])

    def grouped(self, add: Writer, groups: Sequence[Sequence[Hashable]]) -> Any:
        """With one axis for each group of labels."""
        lengths, shape = self.lengths, shape_of(self.item)
        places = {label: k for k, label in enumerate(self.labels) if shape[k] > 1}
        longer = iter([places[label] for group in groups for label in group if label in lengths])
        order = [k if n == 1 else next(longer) for k, n in enumerate(shape)]
        merged = tuple(math.prod(lengths.get(label, 1) for label in group) for group in groups)
        return add.view(self.item, ("permute", tuple(order)), ("reshape", merged))


def _product(node: Node | None) -> list[Labelled] | None:
    """The two factors and the result, if the node is a sum of products."""
    if not node or node.name not in ("matmul", "einsum") or len(node.inputs) != 2:
        return None
    from declops.ops.matrices.einsum import parse_equation  # late, since it loads many ops

    items, arguments = [*node.inputs, *node.outputs], call_of(node).arguments
    shapes = list(map(shape_of, items))
    if node.name == "einsum":
        equation = parse_equation(arguments["subscripts"], shapes[:2])
        terms: list[Any] = [*equation.inputs, equation.output]
    elif arguments["alpha"] != 1 or min(map(len, shapes)) < 2:
        return None
    else:
        pairs = [
            pair[::-1] if arguments[f"transpose_{name}"] else pair
            for pair, name in zip(("mk", "kn", "mn"), "xyz", strict=True)
        ]
        terms = [
            [*range(len(shape) - 2, 0, -1), *pair]
            for shape, pair in zip(shapes, pairs, strict=True)
        ]
    is_plain = all(len(set(term)) == len(term) for term in terms) and all(map(all, shapes))
    return list(map(Labelled, items, terms)) if is_plain else None


class Scores(NamedTuple):
    """scale * product + the sum of the terms; or else `fill`, where `condition` is not `keeps`."""

    product: list[Labelled]
    scale: float = 1.0
    terms: tuple[Any, ...] = ()
    condition: Any = None
    keeps: bool = True
    fill: float = -math.inf


def _scores(reader: Reader, item: Any, depth: int = 0) -> Scores | None:
    node = reader.makers.get(item) if type(item) is Value and reader.users(item) == 1 else None
    if not node or depth > 4:
        return None
    if product := _product(node):
        return Scores(product)

    def within(x: Any) -> Scores | None:
        is_alike = type(x) is Value and x.aval == item.aval
        found = _scores(reader, x, depth + 1) if is_alike else None
        return found if found and found.condition is None else None

    if node.name not in ("add", "multiply", "divide", "numpy_where"):
        return None
    *condition, x, y = node.inputs
    for own, other in (x, y), (y, x):
        found = within(own)
        if found and node.name == "add":
            return found._replace(terms=(*found.terms, other))
        if not found or found.terms or not (number := constant_number(other)):
            continue
        if condition:
            is_bool = getattr(condition[0], "aval", condition[0]).dtype == dtypes.BOOL
            filled = found._replace(condition=condition[0], keeps=own is x, fill=number)
            return filled if is_bool and number <= _MAX_FILL else None
        if math.isfinite(number) and (node.name == "multiply" or own is x):
            factor = number if node.name == "multiply" else 1 / number
            return found._replace(scale=found.scale * factor)
    return None


def _attention(reader: Reader, start: Node) -> Match | None:
    (weights,), scores = start.outputs, _scores(reader, start.inputs[0])
    second = _product(next(reader.onward(weights), None))
    axis = call_of(start).arguments["axis"]
    if not (scores and second and type(axis) is int) or second[0].item is second[1].item:
        return None
    # All are labelled by the axes of the scores, and by their own features.
    rank, (*factors, made), (*operands, y) = len(shape_of(weights)), scores.product, second
    key, is_first = axis % rank, operands[0].item is weights
    names: dict[Hashable, Hashable] = {label: k for k, label in enumerate(made.labels)}
    q, k = sorted((x.renamed(names, "d") for x in factors), key=lambda x: key in x.lengths)
    names = {label: k for k, label in enumerate(operands[not is_first].labels)}
    v, y = operands[is_first].renamed(names, "e"), y.renamed(names, "e")
    axes = [k for k in Labelled(weights, range(rank)).lengths if k != key]
    shared = [each for each in axes if each in k.lengths]
    own = [each for each in axes if each not in shared]
    heads = [shared[:1], shared[1:] + own[:-1], own[-1:]]
    expected = {*axes, "d"}, {*shared, key, "d"}, {*shared, key, "e"}, {*axes, "e"}
    for x, labels in zip((q, k, v, y), expected, strict=True):
        if x.lengths.keys() != labels or sum(n > 1 for n in shape_of(x.item)) != len(labels):
            return None
    masks = [*scores.terms] if scores.condition is None else [scores.condition]
    spanned = {rank - 1 - k for x in masks for k, n in enumerate(shape_of(x)[::-1]) if n > 1}
    if 0 < len(spanned.intersection(heads[1])) < len(heads[1]):
        return None

    def write(add: Writer) -> None:
        from declops.ops.matrices.attention import literal_attention  # late, as above

        mask = functools.reduce(functools.partial(add, registry["add"]), masks) if masks else None
        if mask is not None:
            mask = mask if scores.keeps else add(registry["boolean_not"], mask)
            last_axes = range(rank - len(shape_of(mask)), rank)
            mask = Labelled(mask, last_axes).grouped(add, [*heads, [key]])
        queries = q.grouped(add, [*heads, ["d"]])
        keys = k.grouped(add, [shared[:1], shared[1:], [key], ["d"]])
        values = v.grouped(add, [shared[:1], shared[1:], [key], ["e"]])
        arguments = {"scale": scores.scale, "fill": scores.fill}
        result = add(literal_attention, queries, keys, values, mask, **arguments)
        labels = [*shared, *own, "e"]
        order = tuple(map(labels.index, y.lengths))
        apart = tuple(y.lengths[label] for label in labels)
        path = [("reshape", apart), ("permute", order)] * (list(order) != sorted(order))
        add.view(result, *path, ("reshape", shape_of(y.item)))

    return Match(y.item, write)


IDIOMS = {"softmax": _attention}
