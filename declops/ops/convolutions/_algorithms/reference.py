"""Convolution term by term: slow, but right for any geometry and any values."""

import contextlib
import enum
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from declops.ops.convolutions._algorithms.geometry import CHANNELS_LAST, Geometry
from declops.ops.convolutions._windows import for_kernels
from declops.planning import Strided, Tensor, empty, launch


class Role(enum.IntEnum):
    """The arrays of a convolution. Each pass finds one of them, or its gradient."""

    SRC = 0
    WEIGHTS = 1
    DST = 2


class Finish(NamedTuple):
    """What follows the sum of a forward pass, in this order. `residual` lies like the result."""

    bias: Tensor | None = None
    residual: Tensor | None = None
    relu: bool = False

    @property
    def fields(self) -> dict[str, Any]:
        return self._asdict() | {
            "residual": None if self.residual is None else Strided(self.residual)
        }


PLAIN = Finish()


@contextlib.contextmanager
def channels_last_result(result: Tensor, finish: Finish) -> Iterator[tuple[Tensor, Finish]]:
    """For kernels that write only channels-last data: where to write, which then fills `result`."""
    if result.transpose(CHANNELS_LAST).is_contiguous:
        yield result, finish
        return
    written = empty(result.shape, result.dtype, CHANNELS_LAST)
    yield (
        written,
        finish._replace(
            residual=None if finish.residual is None else finish.residual.laid_out(CHANNELS_LAST)
        ),
    )
    result.assign(written)


def evaluate(
    geometry: Geometry,
    role: Role,
    arrays: Sequence[Tensor],
    finish: Finish = PLAIN,
    doubts: Sequence[Tensor] | None = None,
) -> None:
    """Fill `arrays[role]` from the other two.

    With `doubts`, the flags that a faster algorithm sets if it leaves a NaN, only redo those NaNs.
    """
    result = arrays[role]
    launch(
        "convolve_by_definition",
        result.dtype,
        factors=[Strided(arrays[other]) for other in Role if other != role],
        result=Strided(result),
        role=role,
        shape=result.shape,
        strides=[stride for x in arrays for stride in x.strides],
        axes=for_kernels(geometry.axes),
        batch=geometry.batch,
        in_channels=geometry.in_channels,
        out_channels=geometry.out_channels,
        **finish.fields,
        doubts=doubts,
        doubt_count=len(doubts or ()),
    )
