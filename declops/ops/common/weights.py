"""Planning a product with a matrix of weights that is read as it is stored: as 16-bit floats, as
quantised codes, or as float32 that is too large to keep a packed copy of."""

from __future__ import annotations

from typing import Any, NamedTuple

from declops import native
from declops.base import dtypes
from declops.base.layouts import even_block
from declops.ops.common.packing import pack
from declops.planning import Strided, Tensor, empty, launch
from declops.planning.epilogue import NO_EPILOGUE, Epilogue
from declops.planning.formats import FORMATS, as_stored, float_format
from declops.planning.kernels import lanes_of

_KERNEL = native.constants("dense")
MIN_BLOCK: int = _KERNEL.MIN_BLOCK

_MIN_NARROW = 1 << 12  # fewer weights are as quickly widened whole
_MIN_PLAIN = 1 << 15
_MIN_LINE = 32
# Beyond so many rows, transposing them and the result takes longer than packing the weights.
MAX_ROWS = 256


class Weights(NamedTuple):
    """A matrix whose lines are contiguous. Codes have a scale for each `block` of a line."""

    lines: Tensor
    format: int
    scales: Tensor | None = None  # float32, or the bits of bfloat16
    block: int = MIN_BLOCK

    @property
    def fields(self) -> dict[str, Any]:
        """For `Dense` in weights.h."""
        has_wide_scales = self.scales is None or self.scales.dtype == dtypes.FLOAT32
        return {
            "w": Strided(self.lines),
            "format": self.format,
            "pitch": self.lines.strides[0] * self.lines.dtype.itemsize,
            "scales": self.scales,
            "scale_format": FORMATS.PLAIN if has_wide_scales else FORMATS.BFLOAT16,
            "block": self.block,
            "has_vnni": native.has_vnni,
        }


def _launch(
    kernel: str,
    x: Tensor,
    source: Tensor,
    weights: Weights,
    n: int,
    epilogue: Epilogue,
    **more: int,
) -> Tensor:
    m, k = x.shape
    y = empty([m, n], x.dtype)
    fields = {"depth": 0, **weights.fields, **epilogue.fields(x.dtype), **more}
    launch(kernel, x.dtype, x=source, y=y, m=m, n=n, k=k, **fields)
    return y


def times_transposed(x: Tensor, weights: Weights, epilogue: Epilogue = NO_EPILOGUE) -> Tensor:
    """x[m, k] by weights [n, k], neither of them empty. An int32 of x is a pair of int16."""
    (m, k), n = x.shape, len(weights.lines)
    if m <= lanes_of(x.dtype) // 2 + 1:
        scratch = (k + 128) * x.dtype.itemsize * (weights.format == FORMATS.INT4)
        return _launch("dense_by_dots", x, x, weights, n, epilogue, scratch_bytes=scratch)
    depth = even_block(k, _KERNEL.MAX_DEPTH, MIN_BLOCK)
    packed, scratch = pack(x.T[None], depth), _KERNEL.SCRATCH_BYTES
    return _launch(
        "dense_by_tiles", x, packed, weights, n, epilogue, depth=depth, scratch_bytes=scratch
    )


def suits(a: Tensor, b: Tensor) -> bool:
    """Whether a @ b is best done by `times_stored`."""
    stored = as_stored(b)
    if b.dtype != dtypes.FLOAT32 or b.ndim != 2 or min(b.shape) < _MIN_LINE:
        return False
    if stored is not b:
        return b.size >= _MIN_NARROW and 1 in b.strides
    pays = b.is_constant or b.size >= 2 * a.size
    return b.strides[0] == 1 and b.size >= _MIN_PLAIN and len(a) <= MAX_ROWS and pays


def times_stored(a: Tensor, b: Tensor, epilogue: Epilogue) -> Tensor:
    b = as_stored(b)
    if b.strides[0] == 1:
        return times_transposed(a, Weights(b.T, float_format(b)), epilogue)
    weights, scratch = Weights(b, float_format(b)), native.constants("dense_columns").SCRATCH_BYTES
    return _launch("dense_by_columns", a, a, weights, b.shape[1], epilogue, scratch_bytes=scratch)
