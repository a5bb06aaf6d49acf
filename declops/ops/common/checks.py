"""The checks of a tensor's rank and shape that planners of every topic make."""

from collections.abc import Sequence

from declops.base.errors import Status, require
from declops.base.layouts import broadcast_shapes
from declops.planning import Tensor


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
