"""Reading and writing through NumPy's views, as ops for traced values.

A view is given by a *path* from the whole array, in plain values that a call can be keyed by:

    ("index", key)                    basic indexing; a slice is a tuple, and ... is text
    ("permute", axes)
    ("reshape", shape)
    ("window", axis, size, is_slice)  `size` elements along `axis`, from a position that is an
                                      input; so is the stop of a slice
"""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, TypeAlias, TypeVar

from declops.base import dtypes
from declops.base.errors import OpError, Status, require
from declops.declaration import declare
from declops.ops.common.gradient_rules import unbroadcast
from declops.planning import Fault, Tensor, as_indices, empty, full, launch, loops
from declops.planning.view import View
from declops.schema.annotations import Convert, Raw
from declops.schema.descriptor import Trait

Path: TypeAlias = Annotated[Any, Convert(tuple, "tuple")]
_View = TypeVar("_View", bound=View)


def view_by(x: _View, step: tuple[Any, ...]) -> _View | None:
    """One step along a path, with a window at position 0. None if strides cannot express it."""
    match step:
        case "permute", axes:
            return x.permuted(axes)
        case "reshape", shape:
            return x.try_reshape(shape)
        case "window", axis, size, _:
            message = f"axis {axis} of the shape {x.shape} is too short for {size} element(s)"
            require(size <= x.shape[axis], Status.BAD_PARAMS, message)
            return x[(*[slice(None)] * axis, slice(size))]
    key = [
        slice(*each) if type(each) is tuple else ... if each == "..." else each for each in step[1]
    ]
    try:
        return x[tuple(key)]
    except (IndexError, TypeError, ValueError):
        raise OpError(Status.BAD_PARAMS, f"{key} is no index into the shape {x.shape}") from None


def _locate(
    x: Tensor, step: tuple[Any, ...], positions: Iterator[Tensor], earlier: Tensor | None
) -> Tensor:
    """The bytes by which a run moves a window."""
    _, axis, size, is_slice = step
    length, shift = x.shape[axis], empty([], dtypes.INT64)

    def message(start: int, stop: int) -> str:
        if is_slice:
            return f"the slice {start}:{stop} of an axis of {length} must have {size} element(s)"
        return f"the index {start} is out of bounds for an axis of {length}"

    launch(
        "locate_window",
        dtypes.INT64,
        start=as_indices(next(positions), "an index"),
        stop=as_indices(next(positions), "an index") if is_slice else None,
        size=size,
        length=length,
        stride=x.strides[axis] * x.dtype.itemsize,
        earlier=earlier,
        shift=shift,
        fault=Fault(Status.BAD_INPUT, message),
    )
    return shift


def _follow(
    x: Tensor, path: Path, positions: Iterator[Tensor]
) -> tuple[Tensor, Tensor | None, Path]:
    """As far as strides go: the view, its shift, and what is left of the path."""
    shift = None
    for k, step in enumerate(path):
        if (view := view_by(x, step)) is None:
            return x, shift, path[k:]
        if step[0] == "window":
            shift = _locate(x, step, positions, shift)
        x = view
    return x, shift, ()


def _taken(view: Tensor, shift: Tensor | None) -> Tensor:
    y = empty(view.shape, view.dtype)
    loops.copy(y, view, None if shift is None else [None, shift])
    return y


def _read(x: Tensor, path: Path, positions: Iterator[Tensor]) -> Tensor:
    view, shift, rest = _follow(x, path, positions)
    if rest:
        return _read(_taken(view, shift), rest, positions)
    # A view of one element would keep the whole from being written in place.
    return view if shift is None and view.ndim else _taken(view, shift)


def _write(x: Tensor, path: Path, positions: Iterator[Tensor], value: Tensor) -> None:
    view, shift, rest = _follow(x, path, positions)
    if rest:
        part = _taken(view, shift)
        _write(part, rest, positions, value)
        value = part
    while value.ndim > view.ndim and value.shape[0] == 1:
        value = value[0]
    loops.copy(view, value.astype(x.dtype), None if shift is None else [shift, None])


def _getitem_gradient(grad: Any, y: Any, x: Any, *positions: Any, path: Path) -> Any:
    return getitem_bp(grad, *positions, shape=x.shape, path=path)


@declare(gradient=_getitem_gradient, traits=Trait.INTERNAL)
def getitem(x: Raw, *positions: Raw, path: Path) -> Tensor:
    return _read(x, path, iter(positions))


def _getitem_bp_gradient(
    outer: Any, y: Any, grad: Any, *positions: Any, shape: Any, path: Path
) -> Any:
    return getitem(outer, *positions, path=path)


@declare(gradient=_getitem_bp_gradient, traits=Trait.INTERNAL)
def getitem_bp(grad: Raw, *positions: Raw, shape: tuple[int, ...], path: Path) -> Tensor:
    grad_x = full(shape, 0, grad.dtype)
    _write(grad_x, path, iter(positions), grad)
    return grad_x


@declare(gradient=lambda grad, y, x: grad, traits=Trait.INTERNAL | Trait.LINEAR)
def copy(x: Raw) -> Tensor:
    """Unlike `identity` it is no view, which would keep `x` from being written in place."""
    return x.copy()


def _setitem_gradient(
    grad: Any, y: Any, x: Any, value: Any, *positions: Any, path: Path
) -> Sequence[Any]:
    written = copy(getitem(grad, *positions, path=path))
    written = written.reshape((1,) * (value.ndim - written.ndim) + written.shape)
    return setitem(grad, 0, *positions, path=path), unbroadcast(written, value)


@declare(gradient=_setitem_gradient, traits=Trait.INTERNAL)
def setitem(x: Raw, value: Raw, *positions: Raw, path: Path) -> Tensor:
    """`x` with `value` in a view of it. If nothing else needs `x`, the linker drops the copy."""
    is_all = all(step[0] == "index" and set(step[1]) <= {"...", (None,) * 3} for step in path)
    y = empty(x.shape, x.dtype, x.order) if is_all else x.copy()
    _write(y, path, iter(positions), value)
    return y
