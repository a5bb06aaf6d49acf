"""Python's operators for symbolic arrays. A declaration claims one with `operator="+"`."""

from collections.abc import Callable
from typing import Any, TypeVar

from declops.base.op_table import op_table

_Self = TypeVar("_Self")


def _forward(symbol: str) -> Callable[[_Self, Any], _Self]:
    return lambda self, other: op_table.for_operator(symbol)(self, other)


def _reflected(symbol: str) -> Callable[[_Self, Any], _Self]:
    return lambda self, other: op_table.for_operator(symbol)(other, self)


def _unary(symbol: str) -> Callable[[_Self], _Self]:
    return lambda self: op_table.for_operator(symbol)(self)


class Operators:
    __slots__ = ()

    __array_ufunc__ = None  # so that `ndarray + symbolic` comes here too

    __add__, __radd__ = _forward("+"), _reflected("+")
    __sub__, __rsub__ = _forward("-"), _reflected("-")
    __mul__, __rmul__ = _forward("*"), _reflected("*")
    __truediv__, __rtruediv__ = _forward("/"), _reflected("/")
    __pow__, __rpow__ = _forward("**"), _reflected("**")
    __matmul__, __rmatmul__ = _forward("@"), _reflected("@")
    __lt__, __le__, __gt__, __ge__ = _forward("<"), _forward("<="), _forward(">"), _forward(">=")
    __eq__: Callable[[Any, Any], Any] = _forward("==")
    __ne__: Callable[[Any, Any], Any] = _forward("!=")
    __hash__ = object.__hash__
    __neg__, __abs__ = _unary("negate"), _unary("abs")
