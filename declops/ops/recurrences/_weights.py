"""The weights that multiply a recurrent op's state at every step."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from declops.ops.common import gemm, packing
from declops.ops.common.gemm import Blocking, Method
from declops.planning import Strided, Tensor, empty

# From this many steps on, packing the weights costs less than it saves.
_STEPS_WORTH_PACKING = 8


class StepWeights(NamedTuple):
    """As a loop over time takes them, with the `Layout` of weights.h."""

    matrices: Strided | None = None
    layout: list[int] | None = None
    scratch_bytes: int = 0


def step_weights(
    b: Tensor | None, steps: int, batch: int, pack: Callable[[Tensor, int], Tensor] = packing.pack
) -> StepWeights:
    """The matrices [D, k, n], packed unless too few rows will be multiplied by them."""
    if b is None:
        return StepWeights()
    state = empty([max(batch, 1), b.shape[1]], b.dtype)
    if not b.size:
        blocking: Blocking | None = Blocking(Method.SMALL, 0)
    elif b.is_constant or steps >= _STEPS_WORTH_PACKING:
        blocking = None
    else:
        blocking = gemm.blocking_in_place(state, b)
        if not blocking and steps == 1:
            blocking = gemm.packed_blocking(state, b, Method.PACKING)
    if blocking:
        layout = [*b.shape[1:], *b.strides, *blocking]
        return StepWeights(Strided(b), layout, blocking.scratch_bytes(b.dtype))
    blocking = gemm.packed_blocking(state, b)
    packed = pack(b, blocking.depth)
    return StepWeights(Strided(packed), [*b.shape[1:], packed.strides[0], 0, 0, *blocking])


def weight_fields(**weights: StepWeights) -> dict[str, Any]:
    """A kernel's fields `name` and `name_layout` for each, and the scratch that they need."""
    return {
        **{name: each.matrices for name, each in weights.items()},
        **{f"{name}_layout": each.layout for name, each in weights.items()},
        "scratch_bytes": max(each.scratch_bytes for each in weights.values()),
    }
