"""Reading a trace as algebra, so that a formula is found however it is bracketed; and writing the
nodes that replace it."""

import collections
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from declops.base import dtypes
from declops.base.layouts import Shape
from declops.calls.call import RawCall, resolve
from declops.graph.ir import Node, Trace, Value, shape_of
from declops.graph.op_calls import OpCall, call_of
from declops.op import Op
from declops.ops.common.indexing import getitem

# A product of powers of items, which are known by their ids; and a sum of multiples of such.
Monomial: TypeAlias = frozenset[tuple[int, float]]
Polynomial: TypeAlias = dict[Monomial, float]

ONE: Monomial = frozenset()
_MAX_TERMS, _MAX_DISTANCE = 4, 8
_POWERS = {"square": 2, "cube": 3, "sqrt": 0.5, "reciprocal": -1}


def power(item: Any, exponent: float = 1) -> Monomial:
    return frozenset([(id(item), exponent)])


def times(first: Monomial, second: Monomial, sign: int = 1) -> Monomial:
    """Their product, or with a `sign` of -1 their quotient."""
    if not second or (not first and sign == 1):
        return first or second
    exponents = collections.defaultdict(float, first)
    for key, exponent in second:
        exponents[key] += sign * exponent
    return frozenset(pair for pair in exponents.items() if pair[1])


def _sum(terms: list[tuple[Monomial, float]]) -> Polynomial:
    total = collections.defaultdict[Monomial, float](float)
    for monomial, coefficient in terms:
        total[monomial] += coefficient
    return dict(total)


def constant_number(item: Any) -> float | None:
    return float(item.item()) if type(item) is np.ndarray and item.size == 1 else None


class Reader:
    def __init__(self, trace: Trace) -> None:
        calls = [node for node in trace.nodes if node.operation.is_pure]
        self.makers = {y: node for node in calls for y in node.outputs}
        self.items: dict[int, Any] = {}  # that monomials name
        self._expansions: dict[tuple[int, Any, bool], Polynomial] = {}
        self._users: dict[int, list[Node | None]] = {id(y): [None] for y in trace.outputs}
        for node in trace.nodes:
            for x in node.inputs:
                if (users := self._users.get(id(x))) is None:
                    self._users[id(x)] = [node]
                elif users[-1] is not node:
                    users.append(node)

    def is_wide_float(self, node: Node) -> bool:
        """In 16 bits each step is rounded, which one op would not do."""
        is_wide = node.outputs[0].aval.dtype in (dtypes.FLOAT32, dtypes.FLOAT64)
        return is_wide and node.operation.is_pure

    def users(self, value: Value) -> int:
        return len(self._users.get(id(value), ()))

    def maker(self, item: Any, *names: str) -> Node | None:
        node = self.makers.get(item) if type(item) is Value else None
        return node if node and node.name in names else None

    def onward(self, value: Value) -> Iterator[Node]:
        """Its only user, the only user of that one's result, and so on for a few."""
        for _ in range(_MAX_DISTANCE):
            node, *others = self._users.get(id(value), [None])
            if others or not node or not node.operation.is_pure or not node.outputs:
                return
            if len(node.outputs) > 1 and any(map(self.users, node.outputs[1:])):
                return
            if node.outputs[0].aval.dtype != value.aval.dtype:
                return
            yield node
            value = node.outputs[0]

    def reduced_axes(self, node: Node) -> Shape | None:
        """Those of a reduction, if it keeps them."""
        arguments, rank = call_of(node).arguments, len(shape_of(node.inputs[0]))
        if len(shape_of(node.outputs[0])) != rank or any(x is not None for x in node.inputs[1:]):
            return None
        axis = range(rank) if arguments["axis"] is None else arguments["axis"]
        return tuple(sorted({each % rank for each in axis})) if rank else None

    def minus_own(self, reduction: str, item: Any) -> tuple[Any, Shape | None]:
        """If it is x minus that reduction of x, then x and the axes."""
        difference = self.maker(item, "subtract")
        node = difference and self.maker(difference.inputs[1], reduction)
        if not (difference and node and node.inputs[0] is difference.inputs[0]):
            return None, None
        return node.inputs[0], self.reduced_axes(node)

    def expand(self, item: Any, dtype: Any, depth: int = 0) -> Polynomial:
        """In terms of what is no arithmetic in this type, or has other users too."""
        if (number := constant_number(item)) is not None:
            return {ONE: number}
        key = id(item), dtype, bool(depth)
        if key not in self._expansions:
            self._expansions[key] = self._expanded(item, dtype, depth)
        return self._expansions[key]

    def _expanded(self, item: Any, dtype: Any, depth: int) -> Polynomial:
        node = self.makers.get(item) if type(item) is Value else None
        is_open = node and item.aval.dtype == dtype and (not depth or self.users(item) == 1)
        is_centred = (
            node and is_open and node.name == "subtract" and self.minus_own("reduce_mean", item)[1]
        )
        if node and is_open and depth < _MAX_DISTANCE and not is_centred:
            found = self._arithmetic(node, lambda x: self.expand(x, dtype, depth + 1))
            if found and len(found) <= _MAX_TERMS and all(map(math.isfinite, found.values())):
                return found
        return {self._atom(item): 1}

    def _atom(self, item: Any, exponent: float = 1) -> Monomial:
        self.items[id(item)] = item
        return power(item, exponent)

    def _arithmetic(self, node: Node, expand: Callable[[Any], Polynomial]) -> Polynomial | None:
        def raised(item: Any, exponent: float) -> Polynomial:
            ((monomial, factor), *others) = expand(item).items()
            # The root of a product of variables is not that of each, since they may be negative.
            if others or not factor or (exponent % 1 and (monomial or factor < 0)):
                return {self._atom(item, exponent): 1}
            if factor != 1:
                with np.errstate(all="ignore"):
                    factor = float(np.float64(factor) ** exponent)
            return {frozenset((key, own * exponent) for key, own in monomial): factor}

        def product(first: Polynomial, second: Polynomial) -> Polynomial:
            return _sum([(times(a, b), first[a] * second[b]) for a in first for b in second])

        x, y = node.inputs[0], node.inputs[-1]
        match node.name:
            case "add":
                return _sum([*expand(x).items(), *expand(y).items()])
            case "subtract":
                return _sum([*expand(x).items(), *product({ONE: -1}, expand(y)).items()])
            case "negative":
                return product({ONE: -1}, expand(x))
            case "multiply":
                return product(expand(x), expand(y))
            case "divide" | "realdiv":
                return product(expand(x), raised(y, -1))
            case "fixed_power":
                return raised(x, call_of(node).arguments["exponent"])
            case "power" if exponent := constant_number(y):
                return raised(x, exponent)
        return raised(x, _POWERS[node.name]) if node.name in _POWERS else None

    def operand(self, node: Node) -> Polynomial:
        """A node's first input."""
        return self.expand(node.inputs[0], node.outputs[0].aval.dtype, depth=1)

    def result(self, node: Node) -> Polynomial:
        return self.expand(node.outputs[0], node.outputs[0].aval.dtype)


def are_close(first: Polynomial, second: Polynomial, dtype: Any) -> bool:
    """To the rounding of their constants."""
    tolerance = 2.0**-20 if dtype == dtypes.FLOAT32 else 2.0**-49
    return first.keys() == second.keys() and all(
        math.isclose(first[key], second[key], rel_tol=tolerance) for key in first
    )


@functools.lru_cache(maxsize=256)
def _call(op: Op[Any], given: int, arguments: tuple[tuple[str, Any], ...]) -> tuple[OpCall, int]:
    """Also the number of its inputs, with the absent ones."""
    call = resolve(op.descriptor, RawCall([0] * given, named=dict(arguments)))
    return OpCall(op, call.arguments), len(call.inputs)


class Writer:
    def __init__(self, scope: tuple[str, ...]) -> None:
        self.nodes: list[Node] = []
        self._scope = scope

    def view(self, x: Any, *path: tuple[str, Shape]) -> Any:
        """By steps that "permute" or "reshape"."""
        shape, kept = shape_of(x), []
        for kind, numbers in path:
            if numbers != (shape if kind == "reshape" else tuple(sorted(numbers))):
                kept.append((kind, numbers))
                shape = numbers if kind == "reshape" else tuple(shape[k] for k in numbers)
        return self(getitem, x, path=tuple(kept)) if kept else x

    def __call__(self, op: Op[Any], *inputs: Any, **arguments: Any) -> Value:
        """Add a call of an op that has one output."""
        call, count = _call(op, len(inputs), tuple(arguments.items()))
        inputs += (None,) * (count - len(inputs))
        operation = call.specialised(inputs)
        y = Value(operation.avals[0], op.name)
        self.nodes.append(Node(operation, inputs, (y,), self._scope))
        return y


class Match(NamedTuple):
    """The last node that `write` adds gives `result`. `leftover` counts its further factors."""

    result: Value
    write: Callable[[Writer], Any]
    leftover: int = 0
