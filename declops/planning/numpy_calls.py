"""Leaving the work of an op to a Python function on arrays."""

from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np

from declops.base.errors import Status, require
from declops.planning.recording import Recording
from declops.planning.tensor import Tensor, constant, empty, shapes_only


@overload
def call_numpy(function: Callable[..., Any], /, *inputs: Any, like: Tensor) -> Tensor: ...
@overload
def call_numpy(
    function: Callable[..., Any], /, *inputs: Any, like: Sequence[Tensor]
) -> list[Tensor]: ...
def call_numpy(
    function: Callable[..., Any], /, *inputs: Any, like: Tensor | Sequence[Tensor]
) -> Tensor | list[Tensor]:
    """The result of `function(*inputs)`, which gets a copy of each tensor as an array.

    `like` has the shape and type of the result, or is a list if the function gives several. The
    function runs at every call of the op, and never when only shapes are asked for.
    """
    models = [like] if isinstance(like, Tensor) else list(like)
    Recording.current().is_reusable = False
    if shapes_only():
        results = list(map(_unknown, models))
    else:
        returned = function(*[_contents(x) if isinstance(x, Tensor) else x for x in inputs])
        arrays = [returned] if isinstance(like, Tensor) else list(returned)
        message = f"its function gave {len(arrays)} results, but {len(models)} were declared"
        require(len(arrays) == len(models), Status.KERNEL_FAILURE, message)
        results = list(map(_checked, arrays, models))
    return results[0] if isinstance(like, Tensor) else results


def _unknown(model: Tensor) -> Tensor:
    """A tensor whose values no planner will take for known: it stems from the random keys."""
    key = Tensor(Recording.current().keys, model.dtype, (), ())
    return empty(model.shape, model.dtype).assign(key)


def _contents(x: Tensor) -> Any:
    message = "call_numpy cannot be given what a random op draws in the same planner"
    require(x.is_known, Status.KERNEL_FAILURE, message)
    return x.values(decides_shape=False)


def _checked(result: Any, model: Tensor) -> Tensor:
    array = np.asarray(result)
    require(
        array.shape == model.shape and np.can_cast(array.dtype, model.dtype, "same_kind"),
        Status.KERNEL_FAILURE,
        f"its function gave {array.dtype}{list(array.shape)}, "
        f"but {model.dtype}{list(model.shape)} was declared",
    )
    return constant(array, model.dtype)
