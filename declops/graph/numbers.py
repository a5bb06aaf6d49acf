"""Python numbers among a compiled function's arguments.

Python itself does their arithmetic, at each call, so it keeps its own rules: that is the graph's
*prologue*. A number whose value the function needs is *pinned*, and the graph holds only for it.
"""

import math
import numbers
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from declops.base.op_table import op_table
from declops.base.trees import tree_map
from declops.calls import dispatch
from declops.op import Op

UFUNC_SYMBOLS: dict[Any, str] = {
    np.add: "+", np.subtract: "-", np.multiply: "*", np.divide: "/", np.power: "**",
    np.matmul: "@", np.negative: "negate", np.absolute: "abs",
    np.less: "<", np.less_equal: "<=", np.greater: ">", np.greater_equal: ">=",
    np.equal: "==", np.not_equal: "!=",
}  # fmt: skip


class _Instruction(NamedTuple):
    target: int
    function: Callable[..., Any]
    operands: list[int]
    kind: Any  # of its result, which may depend on values, as that of 2 ** n does


class _Mismatch(Exception):
    pass


def _expect(value: Any, pinned: Any) -> None:
    """0.0 and -0.0 differ here, and NaN is itself."""
    if not (value == pinned and value) and repr(value) != repr(pinned):
        raise _Mismatch


def _kind_of(value: Any) -> Any:
    return value.dtype if type(value) is np.ndarray else type(value)


class Prologue:
    """A list of slots, of which the first are the arguments, and the code that fills the others."""

    def __init__(self, arguments: Sequence[Any]) -> None:
        self.is_open = True
        self.pins_floats = False
        self.slots = list(arguments)  # as they are in the call that is traced
        self._code: list[_Instruction] = []
        self._known: dict[Hashable, int] = {}

    def compute(self, function: Any, *operands: Any) -> "Number":
        """`function` of numbers and constants: now, and again at each call."""
        slots = [x.slot if self.owns(x) else self._constant(plain(x)) for x in operands]
        key = function, *slots
        if key not in self._known:
            try:
                value = function(*[self.slots[k] for k in slots])
            except Exception:  # the function that is traced may catch it, for these values
                for x in operands:
                    plain(x)
                raise
            self._known[key] = len(self.slots)
            self._code.append(_Instruction(len(self.slots), function, slots, _kind_of(value)))
            self.slots.append(value)
        return Number(self, self._known[key])

    def pin(self, number: "Number") -> None:
        self.pins_floats |= isinstance(number.value, float | np.floating)
        self.compute(_expect, number, number.value)

    def owns(self, item: Any) -> bool:
        return type(item) is Number and item.prologue is self

    def _constant(self, value: Any) -> int:
        key = (type(value), repr(value)) if isinstance(value, numbers.Number) else id(value)
        if key not in self._known:
            self._known[key] = len(self.slots)
            self.slots.append(value)
        return self._known[key]

    def close(self) -> None:
        self.is_open = False
        self._known.clear()

    def run(self, arguments: Sequence[Any]) -> list[Any] | None:
        """The slots for other arguments; or None if the function would go another way on them."""
        slots = self.slots.copy()
        slots[: len(arguments)] = arguments
        try:
            for target, function, operands, kind in self._code:
                slots[target] = value = function(*[slots[k] for k in operands])
                if type(value) is not kind and _kind_of(value) != kind:
                    return None
        except Exception:  # if it is the function's own, tracing raises it where it belongs
            return None
        return slots


def plain(item: Any) -> Any:
    """The value of a number, which is thereby pinned; and anything else as it is."""
    if type(item) is not Number:
        return item
    if item.is_live:
        item.prologue.pin(item)
    return item.value


def _apply(function: Callable[..., Any], *operands: Any) -> Any:
    live = [x for x in operands if type(x) is Number and x.is_live]
    if live and all(isinstance(x, numbers.Number | np.generic) for x in operands):
        return live[0].prologue.compute(function, *operands)
    return function(*map(plain, operands))


def _is_traced(item: Any) -> bool:
    return type(item) is not Number and hasattr(type(item), "__declops_call__")


def _with_array(symbol: str, *operands: Any) -> Any:
    result = op_table.for_operator(symbol)(*operands)
    return result if result.ndim else result[()]


def _binary(function: Callable[..., Any], symbol: str | None = None) -> tuple[Any, Any]:
    """An operator's method, and its reflected one."""

    def apply(self: "Number", first: Any, second: Any) -> Any:
        if _is_traced(first) or _is_traced(second):
            return NotImplemented
        if symbol and self.is_live and np.ndarray in (type(first), type(second)):
            return _with_array(symbol, first, second)
        return _apply(function, first, second)

    return lambda x, other: apply(x, x, other), lambda x, other: apply(x, other, x)


def _computing(function: Any) -> Any:
    return lambda self, *more: _apply(function, self, *more)


def _pinning(function: Any) -> Any:
    return lambda self, *more, **named: function(plain(self), *more, **named)


class Number:
    """What a function gets in place of an int, a float or a NumPy scalar while it is compiled.
    If it is kept beyond that, it acts as the value that it had."""

    __slots__ = ("prologue", "slot", "value")

    def __init__(self, prologue: Prologue, slot: int) -> None:
        self.prologue, self.slot, self.value = prologue, slot, prologue.slots[slot]

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # for `isinstance`
        return type(self.value)

    @property
    def is_live(self) -> bool:
        return self.prologue.is_open

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        found = getattr(self.value, name)
        return found if name in ("dtype", "ndim", "shape", "size") else getattr(plain(self), name)

    def __declops_call__(
        self, op: Op[Any], inputs: Sequence[Any], arguments: Mapping[str, Any], rng: Any
    ) -> Sequence[Any]:
        if tracer := dispatch.ambient.get():
            return tracer.__declops_call__(op, inputs, arguments, rng)  # type: ignore[no-any-return]
        return op.execute(tree_map(plain, list(inputs)), rng=rng, **arguments)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **named: Any) -> Any:
        if any(map(_is_traced, [*inputs, *named.get("out", ())])):
            return NotImplemented
        if method != "__call__" or named or ufunc.nout > 1:
            return getattr(ufunc, method)(*map(plain, inputs), **named)
        if ufunc in UFUNC_SYMBOLS and self.is_live and np.ndarray in map(type, inputs):
            return _with_array(UFUNC_SYMBOLS[ufunc], *inputs)
        return _apply(ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if any(kind is not Number and hasattr(kind, "__declops_call__") for kind in types):
            return NotImplemented
        args, kwargs = tree_map(plain, (args, kwargs))  # as an array, a number would widen others
        return function(*args, **kwargs)

    def __bool__(self) -> bool:
        return bool(plain(_apply(bool, self)))

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __pow__(self, other: Any, modulus: Any = None) -> Any:
        return self._power(other) if modulus is None else _apply(pow, self, other, modulus)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return operator.getitem, ([plain(self)], 0)

    __add__, __radd__ = _binary(operator.add, "+")
    __sub__, __rsub__ = _binary(operator.sub, "-")
    __mul__, __rmul__ = _binary(operator.mul, "*")
    __truediv__, __rtruediv__ = _binary(operator.truediv, "/")
    _power, __rpow__ = _binary(operator.pow, "**")
    __floordiv__, __rfloordiv__ = _binary(operator.floordiv)
    __mod__, __rmod__ = _binary(operator.mod)
    __lshift__, __rlshift__ = _binary(operator.lshift)
    __rshift__, __rrshift__ = _binary(operator.rshift)
    __and__, __rand__ = _binary(operator.and_)
    __or__, __ror__ = _binary(operator.or_)
    __xor__, __rxor__ = _binary(operator.xor)
    __lt__, __gt__ = _binary(operator.lt, "<")
    __le__, __ge__ = _binary(operator.le, "<=")
    __eq__, __ne__ = _binary(operator.eq, "==")[0], _binary(operator.ne, "!=")[0]
    __neg__, __pos__, __invert__ = map(_computing, [operator.neg, operator.pos, operator.invert])
    __abs__, __round__, __trunc__ = map(_computing, [abs, round, math.trunc])
    __floor__, __ceil__ = map(_computing, [math.floor, math.ceil])
    __int__, __float__, __complex__, __index__ = map(
        _pinning, [int, float, complex, operator.index]
    )
    __str__, __repr__, __format__, __hash__ = map(_pinning, [str, repr, format, hash])
    __array__ = _pinning(np.array)
