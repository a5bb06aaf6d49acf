"""What a function gets in place of an array while it is compiled or differentiated."""

import enum
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from declops.base import dtypes
from declops.base.arrays import PYTHON_SCALARS, as_array
from declops.base.dtypes import DType
from declops.base.errors import OpError, Status, require
from declops.base.layouts import Shape
from declops.base.op_table import op_table
from declops.calls import dispatch
from declops.graph import cells
from declops.graph.array_methods import ArrayMethods
from declops.graph.cells import Cell, view_along
from declops.graph.constants import scalar_constant
from declops.graph.ir import AbstractValue, Selection, Value
from declops.graph.keys import has_arrays, linear_form, read_key
from declops.graph.numbers import UFUNC_SYMBOLS, Number, plain
from declops.graph.refusals import no_contents, unknown_shape
from declops.op import Op
from declops.ops.common import indexing, python_integers
from declops.ops.common.fixed_powers import fixed_power, is_cheap
from declops.planning.symbolic import SymbolicArray, spread
from declops.registry import registry
from declops.schema.inputs import ScalarConverter

_ARITHMETIC = "+", "-", "*", "**", "negate", "abs"
_UFUNCS = {symbol: ufunc for ufunc, symbol in UFUNC_SYMBOLS.items()}


class Kind(enum.IntEnum):
    """What the value would be in a plain call."""

    ARRAY = enum.auto()
    SCALAR = enum.auto()  # NumPy's, if it turns out to have no axes. `+=` makes a new one
    NUMBER = enum.auto()  # Python's, which also widens no array


def kind_of(item: Any) -> Kind:
    if type(item) is Traced:
        return item.kind
    if item.__class__ in PYTHON_SCALARS:
        return Kind.NUMBER
    return Kind.SCALAR if isinstance(item, np.generic) else Kind.ARRAY


def aval_of(item: Any) -> AbstractValue:
    if type(item) in (Value, Traced):
        return item.aval  # type: ignore[no-any-return]
    if item.__class__ in PYTHON_SCALARS:
        return AbstractValue((), np.dtype(item.__class__))
    if isinstance(item, np.ndarray | np.generic):
        return AbstractValue(item.shape, item.dtype)
    return AbstractValue()


def is_in_c_order(item: Any) -> bool:
    if type(item) is Traced:
        return item.is_in_c_order
    return type(item) is not np.ndarray or item.flags.c_contiguous


def selection_of(item: Any) -> Selection | None:
    return item.value.selection if type(item) is Traced and item.aval.shape is None else None


def escaped() -> OpError:
    message = "a traced value was used after its function returned, or in another thread"
    return OpError(Status.BAD_GRAPH, f"{message}; return it instead")


def _tracer() -> Any:
    if (tracer := dispatch.ambient.get()) is None:
        raise escaped()
    return tracer


def number_in(dtype: DType, number: Any, name: str) -> Any:
    """A Python number, be it constant or traced, as a 0-d array."""
    if type(number) is Traced:
        if number.dtype == dtype:
            return number
        is_narrowed = number.dtype.kind == "i" and dtype.kind in "iu"
        return (python_integers.narrowed if is_narrowed else registry["cast"])(number, dtype=dtype)
    return converted(ScalarConverter(name, dtype), number)


def converted(convert: ScalarConverter, number: Any) -> Any:
    if type(number) is Number and number.is_live:
        return number.prologue.compute(convert, number)
    return scalar_constant(convert, plain(number))


def _special_case(symbol: str, x: Any, other: Any = None) -> Any:
    if type(x) is not Traced or x.kind is Kind.NUMBER or x.aval.dtype is None:
        return None
    if symbol == "abs" and x.dtype.kind == "b":
        return x.copy()
    if (
        symbol == "**"
        and dtypes.is_float(x.dtype)
        and type(other) in (int, float)
        and is_cheap(other)
    ):
        return registry["sqrt"](x) if other == 0.5 else fixed_power(x, exponent=other)
    return None


def _for_matmul(x: Any, y: Any) -> tuple[Any, Any]:
    """NumPy multiplies matrices of bfloat16 into float32. Weights may stay narrow for that."""
    known = [dtype for each in (x, y) if (dtype := aval_of(each).dtype) is not None]
    if not any(map(dtypes.is_bfloat16, known)) or not dtypes.is_half(dtypes.promoted(*known)):
        return x, y
    return (x.astype(dtypes.FLOAT32), y) if type(x) is Traced else (x, y.astype(dtypes.FLOAT32))


def operate(symbol: str, *operands: Any) -> Any:
    """An operator, with the type of result that Python and NumPy give it."""
    if any(map(selection_of, operands)):
        return _UFUNCS[symbol](*operands)
    if symbol == "@":
        operands = _for_matmul(*operands)
    if (y := _special_case(symbol, *operands)) is not None:
        y.kind = Kind.ARRAY if y.ndim else Kind.SCALAR
        return y
    are_numbers = kind_of(operands[0]) is Kind.NUMBER and kind_of(operands[-1]) is Kind.NUMBER
    op = op_table.for_operator(symbol)
    if are_numbers and symbol in _ARITHMETIC and all(isinstance(x, int) for x in operands):
        whole = [number_in(dtypes.INT64, x, "an int") for x in operands]
        y = python_integers.exactly(*whole, symbol=symbol) if whole[1:] else op(*whole)
    else:
        (y,) = _tracer().call(op, operands, None)
    if not y.aval.shape:
        y.kind = Kind.NUMBER if are_numbers else Kind.SCALAR
        if y.aval.dtype is not None and y.aval.dtype.kind in "iu":
            y.value.linear = linear_form(symbol, operands)
    return y


def _by_ufunc(ufunc: np.ufunc, *operands: Any) -> Any:
    """As `operate`, for an operator that no op claims."""
    if not all(kind_of(x) is Kind.NUMBER for x in operands):
        return ufunc(*operands)
    if ufunc is np.left_shift:  # which must not lose bits
        return operands[0] * 2 ** operands[1]
    y = ufunc(*operands)
    y.kind = Kind.NUMBER
    return y


def _in_place(function: Callable[..., Any], how: Any) -> Callable[["Traced", Any], Any]:
    def method(self: "Traced", other: Any) -> Any:
        if self.is_immutable or not _tracer().writes_in_place:
            return NotImplemented
        return self.store(function(how, self, other))

    return method


def _operators(ufunc: np.ufunc) -> tuple[Any, Any, Any]:
    """The plain, the reflected and the in-place one."""
    return (
        lambda x, other: _by_ufunc(ufunc, x, other),
        lambda x, other: _by_ufunc(ufunc, other, x),
        _in_place(_by_ufunc, ufunc),
    )


class Traced(ArrayMethods, SymbolicArray):
    """An array without contents: a cell, or a view of one along a path. `life` is shared by all
    those of a trace, and tells afterwards whether any was kept."""

    __slots__ = ("_cached", "_path", "_positions", "aval", "cell", "kind", "life")

    def __init__(self, cell: Cell, life: object, kind: Kind = Kind.ARRAY) -> None:
        self.cell, self.life, self.kind, self.aval = cell, life, kind, cell.aval
        self._path: tuple[Any, ...] = ()
        self._positions: tuple[Any, ...] = ()
        self._cached: tuple[Value, Value] | None = None  # the cell's value, and the view's of that

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # for `isinstance`
        if self.aval.dtype is None or self.kind is Kind.ARRAY:
            return np.ndarray
        return type(self.dtype.type().item()) if self.kind is Kind.NUMBER else self.dtype.type

    def __declops_call__(
        self, op: Op[Any], inputs: Sequence[Any], arguments: Mapping[str, Any], rng: Any
    ) -> Sequence[Any]:
        return _tracer().__declops_call__(op, inputs, arguments, rng)  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"<traced {self.aval}>"

    @property
    def value(self) -> Value:
        """What it holds at this point of the function."""
        whole = self.cell.value
        if not self._cached:
            return whole
        seen, value = self._cached
        if seen is not whole or not (value.level and value.level.is_open):
            value = indexing.getitem(self.whole, *self._positions, path=self._path).value  # type: ignore[attr-defined]
            self._cached = whole, value
        return value

    @property
    def whole(self) -> "Traced":
        return Traced(self.cell, self.life) if self._path else self

    @property
    def is_immutable(self) -> bool:
        return self.kind is not Kind.ARRAY and self.aval.shape is not None

    @property
    def shape(self) -> Shape:
        if self.aval.shape is None:
            raise unknown_shape(self.value.origin)
        return self.aval.shape

    @property
    def dtype(self) -> DType:
        aval = selection.whole.aval if (selection := selection_of(self)) else self.aval
        if aval.dtype is None:
            raise unknown_shape(self.value.origin)
        return aval.dtype

    @property
    def ndim(self) -> int:
        return (
            len(selection.whole.aval.shape or ())
            if (selection := selection_of(self))
            else len(self.shape)
        )

    @property
    def size(self) -> int:
        return np.size(self) if self.aval.shape is None else math.prod(self.aval.shape)

    # Views.

    def _view(self, y: Any, path: tuple[Any, ...], positions: Sequence[Any] = ()) -> Any:
        """Make `y`, which an op has just read along `path`, a view of this array."""
        if y.aval.shape is None:
            y.cell.may_be(self.cell, "a view whose shape depends on values")
        elif self.is_immutable:
            y.kind = Kind.ARRAY if y.ndim else Kind.SCALAR
        else:
            y._cached, y.cell = (self.cell.value, y.value), self.cell
            y._path = self._path + path
            y._positions = *self._positions, *map(_tracer().snapshot, positions)
        return y

    @property
    def is_in_c_order(self) -> bool:
        """Whether it is known to be, in a plain call."""
        strides = self.cell.strides
        if not self._path and (strides == "c" or self.aval.shape is None):
            return strides == "c"
        return cells.is_in_c_order(self.cell.aval.shape, strides, self._path)

    def _reshape(self, shape: Sequence[int], *, needs_c_order: bool) -> Any:
        y: Any = registry["reshape"](self, shape=tuple(shape))
        path = (("reshape", y.aval.shape),)
        if y.aval.shape is None or self.is_in_c_order:
            return self._view(y, path)
        if (
            not needs_c_order
            and view_along(self.whole.shape, self.cell.strides, self._path + path) is not None
        ):
            return self._view(y, path)
        if self.cell.strides is None and self.whole.ndim > 1:
            y.cell.may_be(self.cell, "a reshape, which NumPy makes a view or a copy by the layout")
        y.cell.strides = "c"
        return y

    def reshaped(self, shape: Sequence[int]) -> Any:
        return self._reshape(shape, needs_c_order=False)

    def ravel(self, order: Any = "C") -> Any:
        return self._reshape([-1], needs_c_order=True) if order == "C" else np.ravel(self, order)

    def permuted(self, axes: Sequence[int]) -> Any:
        axes = tuple(map(plain, axes))
        return self._view(registry["transpose"](self, axis=axes), (("permute", axes),))

    def __getitem__(self, key: Any) -> Any:
        if selection_of(self) or (basic := read_key(key, self)) is None:
            found = self._numpy(operator.getitem, self, key)
            if not has_arrays(key):
                found.cell.may_be(self.cell, "a view whose shape depends on values")
            return found
        path, positions, is_integers, is_copy = basic
        y: Any = indexing.getitem(self, *positions, path=path)
        if is_integers and not y.aval.shape:
            y.kind = Kind.SCALAR
        if is_copy or y.is_immutable:
            return y
        return self._view(y, path, positions)

    # These two do not ask for the shape, which may be known only when the graph runs.

    def reshape(self, *shape: Any, order: Any = "C") -> Any:
        lengths = spread(shape)
        if order == "C" and Traced not in map(type, [lengths, *shape, *lengths]):
            return self.reshaped(lengths)
        return np.reshape(self, lengths, order)

    def transpose(self, *axes: Any) -> Any:
        if self.aval.shape is None and not axes:
            return self._view(registry["transpose"](self), ())
        return super().transpose(*axes) if axes != (None,) else self.T

    # New arrays.

    def broadcast_to(self, shape: Sequence[int]) -> Any:
        return registry["tile_to_shape"](self, shape=tuple(shape))

    def _of_same_kind(self, y: Any) -> Any:
        y.kind = Kind.ARRAY if self.kind is Kind.ARRAY else Kind.SCALAR
        return y

    def astype(
        self, dtype: Any, order: Any = "K", casting: Any = "unsafe", *, copy: bool = True
    ) -> Any:
        if casting != "unsafe":
            np.empty(0, self.dtype).astype(dtype, casting=casting)  # which raises if NumPy would
        if order != "K":
            return np.array(self, dtype, order=order, copy=copy or None, like=self)
        if not copy and self.dtype == dtype:
            return self
        if selection_of(self):
            return self._numpy(np.astype, self, dtype)
        return self._of_same_kind(registry["cast"](self, dtype=dtype))

    def copy(self, order: Any = "C") -> Any:
        if selection_of(self) or order != "C":
            return np.copy(self, order)
        y: Any = indexing.copy(self)
        y.cell.strides = "c"
        return self._of_same_kind(y)

    def __copy__(self) -> Any:
        return self._of_same_kind(indexing.copy(self))

    def __deepcopy__(self, memo: Any) -> Any:
        return self.__copy__()

    def _operate(self, symbol: str, *operands: Any) -> Any:
        return operate(symbol, *operands)

    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)

    def __pos__(self) -> Any:
        return _by_ufunc(np.positive, self)

    def __invert__(self) -> Any:
        return -self - 1 if self.kind is Kind.NUMBER else np.invert(self)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __round__(self, decimals: int | None = None) -> Any:
        y: Any = np.rint(self).astype(int) if decimals is None else np.round(self, decimals)
        y.kind = Kind.NUMBER if decimals is None else self.kind
        return y

    def __contains__(self, item: Any) -> bool:
        return bool(np.any(self == item))

    # NumPy's functions.

    def _numpy(self, function: Any, *args: Any) -> Any:
        return _tracer().translator.numpy(function, args, {})

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **named: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return _tracer().translator.numpy(function, inputs, named)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _tracer().translator.numpy(function, args, kwargs)

    # Writes.

    def _write(self, value: Any, path: tuple[Any, ...] = (), positions: Sequence[Any] = ()) -> None:
        require(not self.is_immutable, Status.BAD_OUTPUT, "a scalar cannot be written to")
        tracer, path = _tracer(), self._path + path
        positions = *self._positions, *map(tracer.snapshot, positions)
        if type(value) is Traced and value.cell is self.cell:
            if value._path == path and not positions:  # as at the end of `x[k] += y`
                return
            value = indexing.copy(value)
        if path or type(value) is not Traced or value.aval != self.aval or not self.aval.is_static:
            value = indexing.setitem(self.whole, value, *positions, path=path)
        tracer.write(self.cell, value.value)

    def __declops_write__(self, result: Any) -> None:
        self._write(result)

    def store(self, result: Any, where: Any = True) -> "Traced":
        """As a ufunc writes to its `out`."""
        own, other = selection_of(self), selection_of(result)
        if own and other and own.whole.aval == other.whole.aval and where is True:
            if own.axis == other.axis and _tracer().are_equal(own.mask, other.mask):
                _tracer().write(self.cell, result.value)
                return self
        elif self.aval.shape is not None and aval_of(result).shape is not None:
            message = f"a result of {aval_of(result)} cannot be written into {self.aval}"
            fits = result.ndim <= self.ndim and np.can_cast(result.dtype, self.dtype, "same_kind")
            require(fits, Status.BAD_OUTPUT, message)
        self[...] = result if where is True else np.where(where, result.astype(self.dtype), self)
        return self

    def __setitem__(self, key: Any, value: Any) -> None:
        is_late = type(value) is Traced and value.aval.shape is None and self.aval.is_static
        if is_late or (basic := read_key(key, self)) is None:
            self._numpy(operator.setitem, self, key, value)
            return
        if kind_of(value) is Kind.NUMBER and self.aval.dtype is not None:
            value = number_in(self.dtype, value, "the value")
        elif isinstance(value, list | tuple):
            value = np.asarray(value, self.aval.dtype, like=self)
        elif type(value) not in (Traced, Number):
            value = as_array(value, "the value")
        self._write(value, basic.path, basic.positions)

    __iadd__, __isub__, __imul__, __itruediv__, __ipow__, __imatmul__ = (
        _in_place(operate, symbol) for symbol in ["+", "-", "*", "/", "**", "@"]
    )

    # Contents, which are known under a plain `grad`.

    def contents(self, kind: Any = None) -> Any:
        """As an array, on the way to `kind`: bool, int or float."""
        if (found := _tracer().contents(self.value)) is None:
            raise no_contents(kind)
        return found

    def _detached(self, kind: Any = None) -> Any:
        if dtypes.is_float((found := self.contents(kind)).dtype):
            raise no_contents(kind, "would lose its gradient")
        return found

    def __bool__(self) -> bool:
        return bool(self.contents(bool))

    def __int__(self) -> int:
        return int(self.contents(int))

    def __index__(self) -> int:
        return operator.index(self.contents(int))

    def __float__(self) -> float:
        return float(self._detached(float))

    def __format__(self, spec: str) -> str:
        found = _tracer().contents(self.value) if spec else None
        return repr(self) if found is None else format(found, spec)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self._detached(), dtype)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.array(self).__reduce_ex__(protocol)

    def item(self, *index: Any) -> Any:
        return self._detached(float).item(*index)

    def tolist(self) -> Any:
        return self._detached(float).tolist()
