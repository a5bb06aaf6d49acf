"""The array interface that a planner's tensors and a graph's traced values share.

It follows NumPy's, so code that keeps to it and to ops runs on either, and on ndarrays too.
"""

import abc
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, TypeVar

from numpy.typing import DTypeLike

from declops.base.layouts import Shape, Shaped, infer_shape
from declops.base.op_table import op_table
from declops.planning.view import Index

_Self = TypeVar("_Self", bound="SymbolicArray")


def _forward(symbol: str) -> Callable[[_Self, Any], _Self]:
    return lambda self, other: self._operate(symbol, self, other)


def _reflected(symbol: str) -> Callable[[_Self, Any], _Self]:
    return lambda self, other: self._operate(symbol, other, self)


def _unary(symbol: str) -> Callable[[_Self], _Self]:
    return lambda self: self._operate(symbol, self)


def spread(values: tuple[Any, ...]) -> Sequence[int]:
    """NumPy takes a shape or axes as one sequence, or as separate arguments."""
    return values[0] if len(values) == 1 and hasattr(values[0], "__len__") else values


class SymbolicArray(Shaped):
    """An array that has a shape and a type, but no contents yet. A subclass supplies its views."""

    __slots__ = ()

    @property
    @abc.abstractmethod
    def shape(self) -> Shape: ...

    @abc.abstractmethod
    def permuted(self, axes: Sequence[int]) -> Self: ...

    @abc.abstractmethod
    def reshaped(self, shape: Sequence[int]) -> Self: ...

    @abc.abstractmethod
    def broadcast_to(self, shape: Sequence[int]) -> Self: ...

    @abc.abstractmethod
    def astype(self, dtype: DTypeLike) -> Self: ...

    @abc.abstractmethod
    def __getitem__(self, key: Index | tuple[Index, ...]) -> Self: ...

    def reshape(self, *shape: Any) -> Self:
        """The same elements in C order. One length may be -1."""
        return self.reshaped(infer_shape(tuple(spread(shape)), self.shape))

    def ravel(self) -> Self:
        return self.reshaped([self.size])

    def transpose(self, *axes: Any) -> Self:
        return self.permuted(spread(axes) if axes else range(self.ndim)[::-1])

    def untranspose(self, axes: Sequence[int]) -> Self:
        """Undo `transpose(axes)`."""
        return self.permuted(sorted(range(self.ndim), key=lambda k: axes[k] % self.ndim))

    def moveaxis(self, source: int, destination: int) -> Self:
        axes = list(range(self.ndim))
        moved = axes.pop(source)
        axes.insert(destination % self.ndim, moved)
        return self.permuted(axes)

    @property
    def T(self) -> Self:
        return self.transpose()

    @property
    def mT(self) -> Self:
        """The last two axes swapped."""
        return self.moveaxis(-1, -2)

    def sum(self, axis: Any = None, *, keepdims: bool = False) -> Self:
        return self._reduce("reduce_sum", axis=axis, keepdims=keepdims)

    def mean(self, axis: Any = None, *, keepdims: bool = False) -> Self:
        return self._reduce("reduce_mean", axis=axis, keepdims=keepdims)

    def _reduce(self, name: str, **arguments: Any) -> Self:
        op: Any = op_table.find(name)
        reduced: Self = op(self, **arguments)
        return reduced

    def _operate(self, symbol: str, *operands: Any) -> Self:
        result: Self = op_table.for_operator(symbol)(*operands)
        return result

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[k] for k in range(len(self)))

    # A declaration claims an operator with `operator="+"`.
    __array_ufunc__: Any = None  # so that `ndarray + symbolic` comes here too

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
