"""The reference kernel, term by term: slow, but right for any geometry and any values."""

import contextlib
import enum
from collections.abc import Iterator, Sequence

from declops import native
from declops.ops.convolutions._algorithms.geometry import CHANNELS_LAST, Geometry
from declops.ops.convolutions._windows import for_kernels
from declops.planning import Strided, Tensor, empty, launch
from declops.planning.epilogue import NO_EPILOGUE, Epilogue
from declops.planning.formats import as_stored, float_format

_KERNEL = native.constants("roles")


class Role(enum.IntEnum):
    """The arrays of a convolution. Each pass finds one of them, or its gradient."""

    SRC = _KERNEL.SRC
    WEIGHTS = _KERNEL.WEIGHTS
    DST = _KERNEL.DST


@contextlib.contextmanager
def channels_last_result(result: Tensor, epilogue: Epilogue) -> Iterator[tuple[Tensor, Epilogue]]:
    """For kernels that write only channels-last data: where to write, which then fills `result`."""
    if result.transpose(CHANNELS_LAST).is_contiguous:
        yield result, epilogue
        return
    written = empty(result.shape, result.dtype, CHANNELS_LAST)
    residual = None if epilogue.residual is None else epilogue.residual.laid_out(CHANNELS_LAST)
    yield written, epilogue._replace(residual=residual)
    result.assign(written)


def evaluate(
    geometry: Geometry,
    role: Role,
    arrays: Sequence[Tensor],
    epilogue: Epilogue = NO_EPILOGUE,
    nan_flags: Sequence[Tensor] | None = None,
) -> None:
    """Fill `arrays[role]` from the other two.

    With `nan_flags`, which a faster algorithm sets if it leaves a NaN, only redo those NaNs.
    """
    result = arrays[role]
    arrays = [as_stored(x) if k == Role.WEIGHTS else x for k, x in enumerate(arrays)]
    launch(
        "convolve_reference",
        result.dtype,
        factors=[Strided(arrays[other]) for other in Role if other != role],
        weights_format=float_format(arrays[Role.WEIGHTS]),
        result=Strided(result),
        role=role,
        shape=result.shape,
        strides=[stride for x in arrays for stride in x.strides],
        axes=for_kernels(geometry.axes),
        batch=geometry.batch,
        in_channels=geometry.in_channels,
        out_channels=geometry.out_channels,
        **epilogue.fields(result.dtype),
        nan_flags=nan_flags,
        nan_flag_count=len(nan_flags or ()),
    )
