"""Arrays made from a description: constants, ranges and grids."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from declops import ops
from declops.base.dtypes import FLOAT32, FLOAT64, DType, floating, is_float
from declops.base.errors import Status, require
from declops.base.layouts import Shape
from declops.base.scalars import integer, real
from declops.declaration import declare
from declops.ops.common.gradient_rules import first_element_gradient
from declops.ops.common.moving import Count, OrderLetter, dense_empty, progression
from declops.planning import Tensor, as_scalar, constant, empty, integers_in
from declops.schema.annotations import (
    AS_INPUT,
    I_ARG,
    Convert,
    DArg,
    Flag,
    Promoted,
    Raw,
    Setting,
)
from declops.validators import validate_non_empty_input


def _fill_gradient(grad: Any, y: Any, shape: Any, value_input: Any, **_: Any) -> Any:
    return None, first_element_gradient(value_input, grad)


@declare(gradient=_fill_gradient)
def fill(
    shape: Raw,
    value_input: Raw | None = None,
    *,
    value: Annotated[Setting, I_ARG] = 0,
    dtype: DArg | None = None,
) -> Tensor:
    """An array of one value. The scalar input wins over `value`.

    The type defaults to that of the scalar input, else to that of a float `shape`, else float64.

    >>> ops.fill([3], value=7)
    array([7., 7., 7.])
    """
    dtype = dtype or (value_input.dtype if value_input is not None else floating(shape.dtype))
    y = empty(integers_in(shape, "shape"), dtype)
    return y.assign(as_scalar(value_input, "value") if value_input is not None else value)


@declare(idle_b_args=["zeroed"])
def create(
    shape: Raw, *, order: OrderLetter = "C", dtype: Annotated[DType, I_ARG] = FLOAT64
) -> Tensor:
    """An array of zeros, in C or in Fortran order. As an i_arg, the order is 99 or 102.

    >>> ops.create([3], dtype="int8")
    array([0, 0, 0], dtype=int8)
    """
    return dense_empty(integers_in(shape, "shape"), dtype, fortran=order == "F").assign(0)


def _number(value: Any) -> float:
    return integer(value) if isinstance(value, int | np.integer) else real(value)


Bound = Annotated[float | None, I_ARG, Convert(_number, "int | float")]


def _name_bounds(values: Sequence[Any]) -> dict[str, Any]:
    message = f"{len(values)} values came, but there are only start, stop and step"
    require(len(values) <= 3, Status.BAD_PARAMS, message)
    names = ["stop"] if len(values) == 1 else ["start", "stop", "step"]
    return dict(zip(names, values, strict=False))


def _range_gradient(grad: Any, y: Any, *bounds: Any, stop: Any, **_: Any) -> Any:
    if stop is not None or len(bounds) < 2:
        return []
    ramp = np.arange(y.size).astype(grad.dtype)
    of_step = [first_element_gradient(step, grad * ramp) for step in bounds[2:]]
    return first_element_gradient(bounds[0], grad), None, *of_step


@declare(unpack=lambda t_args, i_args: _name_bounds(i_args or t_args), gradient=_range_gradient)
def range_(
    *bounds: Promoted,
    start: Bound = None,
    stop: Bound = None,
    step: Bound = None,
    dtype: DArg | None = None,
) -> Tensor:
    """The numbers from `start` up to but without `stop`, as by `numpy.arange`.

        y[k] = start + k * step

    One value is `stop`, two are `start` and `stop`, and a third is `step`. They are the i_args,
    else the t_args, else scalar inputs. The type defaults to what they promote to.

    libnd4j descends whenever `start > stop`, and its rounding accumulates.

    >>> ops.range(1, 10, 4)
    array([1, 5, 9])
    """
    given: dict[str, Any] = {"start": start, "stop": stop, "step": step}
    given = {name: value for name, value in given.items() if value is not None}
    if bounds and stop is None:
        read = _name_bounds([as_scalar(x, "a bound").values().item() for x in bounds])
        twice = " and ".join(name for name in given if name in read)
        require(not twice, Status.BAD_PARAMS, f"{twice} came both by position and by name")
        given |= read
        if all(isinstance(value, int) for value in given.values()) or is_float(bounds[0].dtype):
            dtype = dtype or bounds[0].dtype
    require("stop" in given, Status.BAD_PARAMS, "stop is needed, as an argument or as an input")
    first, end, stride = given.get("start", 0), given["stop"], given.get("step", 1)
    message = f"start, stop and step are {first, end, stride}; they must be finite, and step not 0"
    require(stride and all(map(math.isfinite, given.values())), Status.BAD_PARAMS, message)
    if all(isinstance(value, int) for value in given.values()):
        y = progression(max(-((first - end) // stride), 0), first, stride)
    else:
        count = math.ceil(min(max((end - first) / stride, 0), 2**63))
        has_start = first < end if stride > 0 else first > end  # the quotient may underflow
        y = progression(max(count, has_start), first, stride, FLOAT64)
    return y.astype(dtype or y.dtype)


def _lin_space_gradient(grad: Any, y: Any, start: Any, stop: Any, /, **_: Any) -> Any:
    share = np.linspace(0, 1, y.size, dtype=grad.dtype)
    of_start = first_element_gradient(start, grad * (1 - share))
    return of_start, first_element_gradient(stop, grad * share)


def _end(given: Tensor | None, argument: Setting | None, name: str) -> Tensor:
    message = f"{name} is needed, as an argument or as an input"
    require(given is not None or argument is not None, Status.BAD_PARAMS, message)
    end = argument if given is None else as_scalar(given, name)
    return (end if isinstance(end, Tensor) else constant(end)).astype(FLOAT64)


@declare(gradient=_lin_space_gradient)
def lin_space(
    start_input: Promoted | None = None,
    stop_input: Promoted | None = None,
    *,
    start: Setting | None = None,
    stop: Setting | None = None,
    num: Annotated[Count, AS_INPUT],
    dtype: DArg | None = None,
) -> Tensor:
    """`num` evenly spaced numbers from `start` to `stop` inclusive, as by `numpy.linspace`.

    The scalar inputs win over the arguments. The type defaults to theirs, or to float64 if that is
    no float; without inputs, to float32.

    libnd4j truncates the numbers if `start` is an integer.

    >>> ops.lin_space(0, 1, 5)
    array([0.  , 0.25, 0.5 , 0.75, 1.  ])
    """
    first, last = _end(start_input, start, "start"), _end(stop_input, stop, "stop")
    half_step = (last / 2 - first / 2) / max(num - 1, 1)  # halved, the distance cannot overflow
    typed = stop_input if start_input is None else start_input
    y = empty([num], dtype or (FLOAT32 if typed is None else floating(typed.dtype)))
    y.assign(2 * (progression(num, dtype=FLOAT64) * half_step + first / 2))
    y[1:][-1:].assign(last)  # exactly `stop`, unless the only element is `start`
    return y


def _grid_axes(count: int, cartesian: bool) -> list[int]:
    """The axis of each array; and, since at most two change places, the array of each axis."""
    return [1, 0, *range(2, count)] if cartesian and count > 1 else list(range(count))


def _line(x: Any, axis: int, rank: int) -> Shape:
    return (x.size, *[1] * (rank - 1 - axis))


def _meshgrid_gradient(grads: Any, grids: Any, *arrays: Any, cartesian: bool) -> list[Any]:
    def summed(x: Any, axis: int, grad: Any) -> Any:
        return ops.tile_to_shape_bp(x.reshape(_line(x, axis, len(arrays))), grad).reshape(x.shape)

    triples = zip(arrays, _grid_axes(len(arrays), cartesian), grads, strict=True)
    return [None if grad is None else summed(x, axis, grad) for x, axis, grad in triples]


@declare(outputs=["*grids"], validators=[validate_non_empty_input], gradient=_meshgrid_gradient)
def meshgrid(*arrays: Raw, cartesian: Flag = True) -> list[Tensor]:
    """For each array, read flat, a grid in which it runs along one axis and repeats along the rest.

    Array k runs along axis k and keeps its type. With `cartesian`, which is NumPy's
    `indexing="xy"`, the first two axes change places.

    >>> ops.meshgrid([1, 2, 3], [7])
    ResultSet([array([[1, 2, 3]]), array([[7, 7, 7]])])
    """
    axes = _grid_axes(len(arrays), cartesian)
    shape = [arrays[k].size for k in axes]
    pairs = zip(arrays, axes, strict=True)
    return [x.reshape(_line(x, axis, len(shape))).broadcast_to(shape) for x, axis in pairs]
