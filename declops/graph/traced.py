"""What a function gets in place of an array while it is compiled or differentiated."""

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from declops.base import dtypes
from declops.base.arrays import PYTHON_SCALARS, as_array
from declops.base.dtypes import DType
from declops.base.errors import OpError, Status, require
from declops.base.layouts import Shape
from declops.base.op_table import op_table
from declops.calls import dispatch
from declops.graph.cells import Cell, is_in_c_order, view_along
from declops.graph.constants import scalar_constant
from declops.graph.ir import AbstractValue, Value
from declops.graph.keys import linear_form, read_key
from declops.graph.numbers import UFUNC_SYMBOLS, Number, plain
from declops.op import Op
from declops.ops.common import indexing, python_integers
from declops.planning.symbolic import SymbolicArray, spread
from declops.registry import registry
from declops.schema.inputs import ScalarConverter

_ARITHMETIC = "+", "-", "*", "**", "negate", "abs"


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


def operate(symbol: str, *operands: Any) -> Any:
    """An operator, with the type of result that Python and NumPy give it."""
    are_numbers = kind_of(operands[0]) is Kind.NUMBER and kind_of(operands[-1]) is Kind.NUMBER
    op = op_table.for_operator(symbol)
    y: Any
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


def _in_place(symbol: str) -> Callable[["Traced", Any], Any]:
    def method(self: "Traced", other: Any) -> Any:
        if self.is_immutable or not _tracer().writes_in_place:
            return NotImplemented
        return self._store(operate(symbol, self, other))

    return method


class Traced(SymbolicArray):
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
            message = (
                f"the shape and type of this result of {self.value.origin} are known only when"
            )
            raise OpError(Status.BAD_GRAPH, f"{message} the graph runs, since values decide them")
        return self.aval.shape

    @property
    def dtype(self) -> DType:
        assert self.shape is not None and self.aval.dtype is not None
        return self.aval.dtype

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
        return is_in_c_order(self.cell.aval.shape, strides, self._path)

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

    def ravel(self) -> Any:
        return self._reshape([-1], needs_c_order=True)

    def permuted(self, axes: Sequence[int]) -> Any:
        axes = tuple(map(plain, axes))
        return self._view(registry["transpose"](self, axis=axes), (("permute", axes),))

    def __getitem__(self, key: Any) -> Any:
        path, positions, is_integers, has_arrays = read_key(key, self)
        y: Any = indexing.getitem(self, *positions, path=path)
        if is_integers and not y.aval.shape:
            y.kind = Kind.SCALAR
        if has_arrays or y.is_immutable:
            return y
        return self._view(y, path, positions)

    # These two do not ask for the shape, which may be known only when the graph runs.

    def reshape(self, *shape: Any) -> Any:
        return self.reshaped(spread(shape))

    def transpose(self, *axes: Any) -> Any:
        if self.aval.shape is None and not axes:
            return self._view(registry["transpose"](self), ())
        return super().transpose(*axes)

    # New arrays.

    def broadcast_to(self, shape: Sequence[int]) -> Any:
        return registry["tile_to_shape"](self, shape=tuple(shape))

    def _of_same_kind(self, y: Any) -> Any:
        y.kind = Kind.ARRAY if self.kind is Kind.ARRAY else Kind.SCALAR
        return y

    def astype(self, dtype: Any) -> Any:
        return self._of_same_kind(registry["cast"](self, dtype=dtype))

    def copy(self) -> Any:
        y: Any = indexing.copy(self)
        y.cell.strides = "c"
        return self._of_same_kind(y)

    def __copy__(self) -> Any:
        return self._of_same_kind(indexing.copy(self))

    def __deepcopy__(self, memo: Any) -> Any:
        return self.__copy__()

    def _reduce(self, name: str, **arguments: Any) -> Any:
        y = super()._reduce(name, **arguments)
        y.kind = Kind.ARRAY if y.aval.shape else Kind.SCALAR
        return y

    def _operate(self, symbol: str, *operands: Any) -> Any:
        return operate(symbol, *operands)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **named: Any) -> Any:
        (out,) = named.pop("out", [None])[:1]
        message = (
            f"numpy.{ufunc.__name__} cannot take a traced value, which has no contents yet; use ops"
        )
        require(
            ufunc in UFUNC_SYMBOLS and method == "__call__" and not named, Status.BAD_GRAPH, message
        )
        message = (
            "a traced value cannot be written into a plain array; write `a = a + b` for `a += b`, "
            "or pass that array as an argument"
        )
        require(out is None or type(out) is Traced, Status.BAD_GRAPH, message)
        if not any(type(x) is Traced for x in inputs):
            return out._store(ufunc(*inputs))
        y = operate(UFUNC_SYMBOLS[ufunc], *inputs)
        y.kind = Kind.SCALAR if y.kind is Kind.NUMBER else y.kind
        return y if out is None else out._store(y)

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

    def _store(self, result: Any) -> "Traced":
        """As a ufunc writes to its `out`."""
        if self.aval.shape is not None:
            message = f"a result of {aval_of(result)} cannot be written into {self.aval}"
            fits = result.ndim <= self.ndim and np.can_cast(result.dtype, self.dtype, "same_kind")
            require(fits, Status.BAD_OUTPUT, message)
        self._write(result)
        return self

    def __setitem__(self, key: Any, value: Any) -> None:
        path, positions, *_ = read_key(key, self)
        if kind_of(value) is Kind.NUMBER and self.aval.dtype is not None:
            value = number_in(self.dtype, value, "the value")
        elif type(value) not in (Traced, Number):
            value = as_array(value, "the value")
        self._write(value, path, positions)

    __iadd__, __isub__, __imul__ = map(_in_place, "+-*")
    __itruediv__, __ipow__, __imatmul__ = map(_in_place, ["/", "**", "@"])

    # What it cannot do.

    def __bool__(self) -> NoReturn:
        message = "a traced value is neither true nor false until the graph runs, so Python's"
        raise OpError(
            Status.BAD_GRAPH, f"{message} `if` cannot test it; use ops.Conditional or While"
        )

    def _refuse_contents(self, *_: Any, **__: Any) -> NoReturn:
        raise OpError(
            Status.BAD_GRAPH,
            "a traced value has no contents yet, so it cannot become a number or go into a plain "
            "array; compute on it with ops, and write it into an argument or into ops.zeros_as(x)",
        )

    __array__ = __float__ = __int__ = __index__ = __reduce_ex__ = item = tolist = _refuse_contents
