"""Einstein summation, as a series of matrix products."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from declops.base.errors import Status, require
from declops.base.layouts import Shape
from declops.calls.call import RawCall
from declops.ops.matrices.products import multiply_matrices, product
from declops.planning import Tensor
from declops.schema.annotations import Numbers, Text
from declops.schema.splitting import Shapes, Split

_MAX_OPERANDS = 64  # as in NumPy
_MAX_SEARCHED = 5  # operands; the orders of more are too many to try
_TERM = re.compile(r"([^\W\d_]*)(\.\.\.)?([^\W\d_]*)")


class _Equation(NamedTuple):
    """A letter for each axis, those of the ellipsis too."""

    inputs: list[str]
    output: str
    lengths: dict[str, int]


def _spare_letters(taken: str) -> Iterator[str]:
    return (c for c in map(chr, itertools.count()) if c.isalpha() and c not in taken)


def _spelled_out(term: str, broadcast: str, rank: int | None = None) -> str:
    """With the ellipsis replaced by the last letters of `broadcast`; all, if the rank is open."""
    match = _TERM.fullmatch(term)
    require(match, Status.BAD_PARAMS, f"{term!r} must be letters, and at most one '...'")
    assert match
    before, dots, after = match.groups("")
    spare = len(broadcast) if rank is None else max(rank - len(before + after), 0)
    return before + broadcast[len(broadcast) - spare * bool(dots) :] + after


def _axis_lengths(
    terms: Sequence[str], inputs: Sequence[str], shapes: Sequence[Shape]
) -> dict[str, int]:
    """By label. A length of 1 broadcasts between operands, but not along a diagonal."""
    lengths: dict[str, int] = {}
    for term, labels, shape in zip(terms, inputs, shapes, strict=True):
        message = f"{term!r} does not fit the shape {shape}"
        require(len(labels) == len(shape), Status.BAD_RANK, message)
        for label, length in zip(labels, shape, strict=True):
            known = lengths[label] = length if lengths.get(label, 1) == 1 else lengths[label]
            fits = length in (1, known) and length == shape[labels.index(label)]
            clash = f"a length of {length} meets one of {known}"
            require(fits, Status.BAD_SHAPE, f"{term!r} has the shape {shape}, where {clash}")
    return lengths


def parse_equation(subscripts: str, shapes: Sequence[Shape]) -> _Equation:
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    message = f"{subscripts!r} names {len(terms)} operand(s), but {len(shapes)} came"
    require(len(terms) == len(shapes), Status.BAD_PARAMS, message)
    require(len(terms) <= _MAX_OPERANDS, Status.BAD_INPUT, f"the limit is {_MAX_OPERANDS} operands")
    pairs = list(zip(terms, shapes, strict=True))
    depth = max([0, *(len(shape) - len(term) + 3 for term, shape in pairs if "..." in term)])
    broadcast = "".join(itertools.islice(_spare_letters(subscripts), depth))
    inputs = [_spelled_out(term, broadcast, len(shape)) for term, shape in pairs]
    lengths = _axis_lengths(terms, inputs, shapes)
    once = "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    output = _spelled_out(right if arrow else f"...{once}", broadcast)
    fits = set(broadcast) <= set(output) <= set(lengths) and len(set(output)) == len(output)
    message = (
        f"the output {right!r} must keep any '...', and name only the operands' axes, once each"
    )
    require(fits, Status.BAD_PARAMS, message)
    return _Equation(inputs, output, lengths)


def _best_order(
    terms: list[set[str]], output: set[str], lengths: Mapping[str, int]
) -> tuple[int, list[tuple[int, int]]]:
    """The fewest multiplications, and the pairs to contract for that. A pair's result goes last."""

    def size(labels: set[str]) -> int:
        return prod(lengths[label] for label in labels)

    def after(i: int, j: int) -> list[set[str]]:
        others = [term for k, term in enumerate(terms) if k not in (i, j)]
        return [*others, (terms[i] | terms[j]) & output.union(*others)]

    def growth(pair: tuple[int, int]) -> tuple[bool, int]:
        first, second = (terms[k] for k in pair)
        return first.isdisjoint(second), size(after(*pair)[-1]) - size(first) - size(second)

    pairs = list(itertools.combinations(range(len(terms)), 2))
    options = []
    for i, j in pairs if len(terms) <= _MAX_SEARCHED else [min(pairs, key=growth)]:
        cost, rest = _best_order(after(i, j), output, lengths)
        options.append((cost + size(terms[i] | terms[j]), [(i, j), *rest]))
    return min(options, default=(0, []))


class _Term(NamedTuple):
    x: Tensor
    labels: str

    def arranged(self, labels: str) -> Tensor:
        """With these axes in this order, of length 1 where it has none."""
        x = self.x.transpose([self.labels.index(c) for c in labels if c in self.labels])
        return x[tuple(slice(None) if c in self.labels else None for c in labels)]

    def in_memory_order(self, wanted: set[str]) -> str:
        return "".join(self.labels[axis] for axis in self.x.order if self.labels[axis] in wanted)

    def summed_to(self, kept: set[str]) -> _Term:
        axes = tuple(axis for axis, c in enumerate(self.labels) if c not in kept)
        labels = "".join(c for c in self.labels if c in kept)
        return _Term(self.x.sum(axes).astype(self.x.dtype), labels) if axes else self


def _distinct(x: Tensor, labels: str, lengths: Mapping[str, int]) -> _Term:
    """A view with each label once, along the diagonal, and without the axes that are broadcast."""
    strides = dict[str, int]()
    for label, length, stride in zip(labels, x.shape, x.strides, strict=True):
        if length == lengths[label]:
            strides[label] = strides.get(label, 0) + stride
    return _Term(x.restrided([lengths[c] for c in strides], [*strides.values()]), "".join(strides))


def _contract(a: _Term, b: _Term, kept: set[str], output: str, lengths: Mapping[str, int]) -> _Term:
    of_a, of_b = set(a.labels), set(b.labels)
    if of_a | of_b <= kept:
        labels = "".join(c for c in dict.fromkeys(output + a.labels + b.labels) if c in of_a | of_b)
        return _Term(a.arranged(labels) * b.arranged(labels), labels)
    if output[-1:] in of_a - of_b:  # so that the result is more often in C order
        a, b, of_a, of_b = b, a, of_b, of_a
    # Axes that are merged in the order of their memory need no copy.
    larger = max(a, b, key=lambda term: term.x.size)
    batch, summed = larger.in_memory_order(of_a & of_b & kept), larger.in_memory_order(of_a - kept)
    rows, columns = a.in_memory_order(of_a - of_b), b.in_memory_order(of_b - of_a)

    def matrices(term: _Term, down: str, across: str) -> Tensor:
        shape = [prod(lengths[c] for c in group) for group in (*batch, down, across)]
        return term.arranged(batch + down + across).reshape(shape)

    z = multiply_matrices(matrices(a, rows, summed), matrices(b, summed, columns))
    return _Term(z.reshape([lengths[c] for c in batch + rows + columns]), batch + rows + columns)


def _einsum_gradient(grad: Any, y: Any, *operands: Any, subscripts: str) -> list[Any]:
    inputs, output, lengths = parse_equation(subscripts, [x.shape for x in operands])

    def of_operand(k: int) -> Any:
        others = [(inputs[j], x) for j, x in enumerate(operands) if j != k]
        factors = [(output, grad), *others]
        axes = [axis for labels, x in factors for axis in zip(labels, x.shape, strict=True)]
        present = {label for label, length in axes if length == lengths[label]}
        target, spare = "", _spare_letters("".join(lengths))
        for label, length in zip(inputs[k], operands[k].shape, strict=True):
            own = label if length == lengths[label] and label not in target else next(spare)
            if own != label and length == lengths[label]:  # it was read along a diagonal
                factors.append((label + own, np.eye(length, dtype=grad.dtype)))
            elif own not in present:  # it was broadcast, or summed alone
                factors.append((own, np.ones(length, grad.dtype)))
            target += own
        terms, arrays = zip(*factors, strict=True)
        return einsum(*arrays, subscripts=f"{','.join(terms)}->{target}")

    return list(map(of_operand, range(len(operands))))


def _einsum_split(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    terms, output, _ = parse_equation(arguments["subscripts"], [shape or () for shape in inputs])
    diagonals = {c for term in terms for c in term if term.count(c) > 1}
    labels = [
        tuple(c if c in output and c not in diagonals else None for c in term)
        for term in (*terms, output)
    ]
    return Split(labels[:-1], labels[-1:])


def _subscripts_first(raw: RawCall) -> RawCall:
    if not raw.inputs or not isinstance(raw.inputs[0], str) or "subscripts" in raw.named:
        return raw
    return raw._replace(inputs=raw.inputs[1:], named={"subscripts": raw.inputs[0], **raw.named})


@product(kind="einsum", adapt=_subscripts_first, gradient=_einsum_gradient, split=_einsum_split)
def einsum(*operands: Numbers, subscripts: Text) -> Tensor:
    """Sums of products over named axes, as `numpy.einsum`. The subscripts may come first.

    Up to five operands are contracted in the order of the fewest multiplications. Of more, up to
    64, that pair goes first whose result is smallest beside themselves.

    >>> ops.einsum("ij,j->i", [[1, 2], [3, 4]], [10, 1])
    array([12, 34])
    """
    inputs, output, lengths = parse_equation(subscripts, [x.shape for x in operands])
    terms = [_distinct(x, labels, lengths) for x, labels in zip(operands, inputs, strict=True)]

    def needed_beside(others: Sequence[_Term]) -> set[str]:
        return set(output).union(*(term.labels for term in others))

    terms = [
        term.summed_to(needed_beside(terms[:k] + terms[k + 1 :])) for k, term in enumerate(terms)
    ]
    for i, j in _best_order([set(term.labels) for term in terms], set(output), lengths)[1]:
        second, first = terms.pop(j), terms.pop(i)
        terms.append(_contract(first, second, needed_beside(terms), output, lengths))
    return terms[0].arranged(output)
