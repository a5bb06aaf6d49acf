"""The checks of a tensor's rank, shape and values that planners of every topic make."""

from collections.abc import Sequence

import numpy as np

from declops.base.dtypes import UINT8, DType, can_hold
from declops.base.errors import Status, require
from declops.base.layouts import broadcast_shapes
from declops.planning import Fault, Tensor, launch


def check_rank(x: Tensor, rank: int, name: str = "x") -> None:
    """The status is that of libnd4j's `validate_input_dimensions`."""
    message = f"{name} has shape {x.shape}, but must have rank {rank}"
    require(x.ndim == rank, Status.BAD_DIMENSIONS, message)


def check_min_rank(x: Tensor, least: int, name: str = "x") -> None:
    message = f"{name} has shape {x.shape}, but must have rank {least} or more"
    require(x.ndim >= least, Status.BAD_RANK, message)


def check_shape(x: Tensor, shape: Sequence[int], name: str) -> None:
    message = f"{name} has shape {x.shape}, but must have shape {tuple(shape)}"
    require(x.shape == tuple(shape), Status.BAD_SHAPE, message)


def check_grad(grad: Tensor, *operands: Tensor) -> None:
    """For the gradient op of a function whose result has the broadcast shape of these operands."""
    shape = broadcast_shapes(*[x.shape for x in operands])
    message = f"grad has shape {grad.shape}, but must be 0-d or have the result's shape, {shape}"
    require(grad.shape in (shape, ()), Status.BAD_SHAPE, message)


def require_all(holds: Tensor, message: str, status: Status = Status.BAD_INPUT) -> None:
    """At each run, before anything is written, refuse the call unless every bool is true."""

    def explain(position: int, _: int) -> str:
        index = list(map(int, np.unravel_index(position, holds.shape)))
        return f"{message}, at {index}" if index else message

    fault = Fault(status, explain)
    launch("check_true", UINT8, mask=holds.reinterpret(UINT8), count=holds.size, fault=fault)


def require_of_settings(holds: Tensor | bool, message: str) -> None:
    """A check of arguments that may be read only as the plan runs."""
    if isinstance(holds, Tensor):
        require_all(holds, message, Status.BAD_PARAMS)
    else:
        require(holds, Status.BAD_PARAMS, message)


def as_index_type(indices: Tensor, dtype: DType, length: int) -> Tensor:
    """Positions along an axis of this length, in the type that the caller asked for."""
    message = f"dtype is {dtype}, but must be an integer type that holds {length - 1}"
    require(dtype.kind in "iu" and can_hold(dtype, max(length - 1, 0)), Status.BAD_PARAMS, message)
    return indices.astype(dtype)
