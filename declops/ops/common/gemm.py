"""Planning a matrix product: which method of the gemm kernels suits its shapes and strides.

Nothing here depends on the number of threads, and so neither does the order of any sum.
"""

from __future__ import annotations

import enum
from collections.abc import Callable
from functools import partial
from math import prod
from typing import NamedTuple

from declops import native
from declops.base import dtypes, layouts
from declops.base.dtypes import DType
from declops.base.layouts import Shape, even_block, round_up
from declops.ops.common import weights
from declops.ops.common.packing import pack, panel_width
from declops.ops.common.reducing import Reducer, reduce_over
from declops.planning import Strided, Tensor, empty, launch
from declops.planning.epilogue import NO_EPILOGUE, Epilogue
from declops.planning.formats import as_stored
from declops.planning.kernels import lanes_of

_BLOCK_BYTES = native.L2_BYTES // 2  # of B
# The depth of a block decides the order of a sum, so it goes by a modest core and not by this one.
_NEAR_BYTES = 32 << 10
_STREAMED_BYTES = 1 << 20  # a larger B comes from beyond the second cache
# Fewer rows of A have too little arithmetic to hide the reading of B, and more have no need to.
_LOOKAHEAD_ROWS = range(13, 257)
_PACKED_ROWS = 48  # of A: whole tiles, and whole cache lines of a transposed matrix


_KERNEL = native.constants("gemm")


class Method(enum.IntEnum):
    """How the kernel reads B."""

    PACKING = _KERNEL.PACKING  # it packs one block at a time
    PREPACKED = _KERNEL.PREPACKED  # B is already packed into panels
    IN_PLACE = _KERNEL.IN_PLACE  # by rows, unpacked, for too few rows of A to pay for packing
    SMALL = _KERNEL.SMALL  # the same without any blocks
    DOTS = _KERNEL.DOTS  # by columns, unpacked, with the vectors along k
    LONG_DOTS = _KERNEL.LONG_DOTS  # the same for very few sums


class Blocking(NamedTuple):
    """The struct of that name in gemm.h."""

    method: Method
    depth: int
    width: int = 0
    packed_rows: int = 0
    looks_ahead: bool = False
    holds_quads: bool = False

    def scratch_bytes(self, dtype: DType) -> int:
        if self.method in (Method.SMALL, Method.DOTS, Method.LONG_DOTS):
            return 0
        panel = panel_width(dtype)
        packed = self.width * (2 if self.looks_ahead else 1)
        columns = {Method.PACKING: packed, Method.IN_PLACE: panel}.get(self.method, 0)
        return ((self.depth + 1) * (self.packed_rows + columns) + panel) * dtype.itemsize


def _has_rows(x: Tensor) -> bool:
    """Whether each row is contiguous."""
    return x.strides[-1] == 1 or x.shape[-1] == 1


def packed_blocking(a: Tensor, b: Tensor, method: Method = Method.PREPACKED) -> Blocking:
    """The blocks for a `b` that is packed, before or during the product."""
    m, (k, n), itemsize = a.shape[-2], b.shape[-2:], b.dtype.itemsize
    panel = panel_width(b.dtype)
    # A tile takes a cache line for each k of a transposed A, and a large stride makes them collide.
    span = abs(a.strides[-1]) * min(k, 512) * itemsize
    packs_a = span > 2 * _NEAR_BYTES and n > 4 * lanes_of(b.dtype) and m > 1
    is_read_by_rows = method is Method.PACKING and _has_rows(b)
    is_distant = k * n * itemsize > 2 * _STREAMED_BYTES
    is_read_in_runs = is_read_by_rows or method is Method.PREPACKED
    looks_ahead = is_distant and is_read_in_runs and m in _LOOKAHEAD_ROWS
    # Deep blocks spare passes over C. Wide ones spare packing A, and read B in longer runs, which
    # is what counts when there is little to multiply it by.
    # A constant is packed alike for every A, so that one copy serves all.
    depth_bytes = 1024 if (packs_a or looks_ahead) and method is Method.PACKING else 2048
    reads_dominate = is_read_by_rows and m <= 24 and not looks_ahead
    depth = even_block(k, 64 if reads_dominate else depth_bytes // itemsize, 8)
    block_bytes = _BLOCK_BYTES // 2 if looks_ahead else _BLOCK_BYTES
    width = even_block(n, min(block_bytes // (depth * itemsize), 1024), panel)
    return Blocking(method, depth, width, _PACKED_ROWS * packs_a, looks_ahead)


def blocking_in_place(a: Tensor, b: Tensor) -> Blocking | None:
    """How to multiply by `b` unpacked, if that beats packing it for this one product."""
    m, (k, n), itemsize = a.shape[-2], b.shape[-2:], b.dtype.itemsize
    lanes = lanes_of(b.dtype)
    if _has_rows(a) and _has_rows(b.mT) and k >= 2 * lanes:
        if m * n < 4:
            return Blocking(Method.LONG_DOTS, 4096)
        if n <= min(lanes // 2, k // 32 + 1) or (m <= min(8, k // 16 + 1) and n > 1):
            return Blocking(Method.DOTS, even_block(k, 2048, lanes))
    if not _has_rows(b):
        return None
    if -(-m // 4) * -(-n // lanes) * (k + 4) <= 48 or (n < lanes and k <= 8):
        return Blocking(Method.SMALL, k)
    near_rows = _NEAR_BYTES // max(abs(b.strides[-2]) * itemsize, 1)
    if near_rows < k and m > (12 if near_rows >= 32 else 6):
        return None
    # From beyond the second caches, only a few rows at a time can be streamed.
    rows = 64 if k * n * itemsize <= _STREAMED_BYTES else 8 if m <= 3 else 16
    depth = even_block(k, min(max(near_rows, rows), 256), 1)
    return Blocking(Method.IN_PLACE, depth, round_up(max(4096 // m, 512), panel_width(b.dtype)))


def _is_quicker_transposed(a: Tensor, b: Tensor) -> bool:
    """Whether `b.mT @ a.mT`, and then transposing that, wastes fewer lanes or packs less."""

    def cost(a: Tensor, b: Tensor) -> float:
        """For each k, in multiply-adds of single elements."""
        m, n, lanes = a.shape[-2], b.shape[-1], lanes_of(b.dtype)
        blocking = blocking_in_place(a, b)
        if blocking and blocking.method in (Method.DOTS, Method.LONG_DOTS):
            return m * n
        packing = 0 if blocking or b.is_constant else 6 if _has_rows(b) else 12
        return (m + packing) * round_up(n, lanes) + (0 if _has_rows(a) else 12 * m)

    (m, k), n = a.shape[-2:], b.shape[-1]
    transposing = 32 * m * n / k if min(m, n) > 1 else 0
    return cost(b.mT, a.mT) + transposing < 0.9 * cost(a, b)


def _part_depth(a: Tensor, b: Tensor) -> int | None:
    """How many values of k to sum apart. A long sum with few results is cut, to give the threads
    something to share and to keep the running totals from growing far beyond their terms."""
    k, results = a.shape[-1], prod(a.shape[:-1]) * b.shape[-1]
    parts = min(k // max(1024, (1 << 15) // results), (1 << 16) // results, 1024)
    # Few rows against a large B only stream it, and that is quickest by whole rows to a thread.
    is_streamed = prod(a.shape[:-1]) <= 16 and b.size * b.dtype.itemsize >= _STREAMED_BYTES
    if is_streamed and _has_rows(b) and not b.is_constant:
        parts = max(parts, min(k // 64, 8))
    if parts < 4 or not dtypes.is_float(a.dtype):
        return None
    return round_up(-(-k // (1 << parts.bit_length() - 1)), 64)


def _launch(
    a: Tensor, b: Tensor, epilogue: Epilogue, depth: int | None = None, *, holds_quads: bool = False
) -> Tensor:
    """With `depth`, the result is [..., parts, m, n]: sums over that many values of k each."""
    *batch, m, k = a.shape
    n, dtype = b.shape[-1], a.dtype
    a_part, b_part = a[..., :depth], b[..., :depth, :]
    blocking = blocking_in_place(a_part, b_part)
    is_one_constant = b.is_constant and not depth and not any(b.strides[:-2])
    if dtype == dtypes.INT32 or (is_one_constant and n >= lanes_of(dtype) and k * n >= 1024):
        blocking = packed_blocking(a, b)._replace(holds_quads=holds_quads)
        source = pack(b[(0,) * len(batch)][None], blocking.depth)
    else:
        blocking, source = blocking or packed_blocking(a_part, b_part, Method.PACKING), b
    merged, (a_steps, b_steps) = layouts.merge_axes(tuple(batch), [a.strides[:-2], b.strides[:-2]])
    c = empty([*batch, *([-(-k // depth)] if depth else []), m, n], dtype)
    launch(
        "gemm",
        dtype,
        a=Strided(a),
        b=Strided(source),
        c=c,
        m=m,
        n=n,
        k=k,
        part_depth=depth or k,
        rank=len(merged),
        batch=merged,
        a_strides=[*a_steps, *a.strides[-2:]],
        b_strides=[*b_steps, *b.strides[-2:]],
        blocking=list(blocking),
        **epilogue.fields(dtype),
        scratch_bytes=blocking.scratch_bytes(dtype),
    )
    return c


def product_of_pairs(a: Tensor, b: Tensor) -> Tensor:
    """Of int32 matrices whose elements are each two int16, and so two terms of a sum."""
    return _launch(a, b, NO_EPILOGUE)


def product_of_quads(a: Tensor, b: Tensor, bias: Tensor | None) -> Tensor:
    """Likewise with four bytes in each, unsigned in `a` and signed in `b`. It needs VNNI."""
    return _launch(a, b, Epilogue(bias), holds_quads=True)


def _as_words(x: Tensor) -> Tensor:
    """Integers as the uint32 or uint64 that kernels multiply. The low bits of a result agree."""
    wide = dtypes.UINT64 if x.dtype.itemsize == 8 else dtypes.as_dtype("uint32")
    return x.reinterpret(wide) if x.dtype.itemsize == wide.itemsize else x.astype(wide)


def _has_narrow_rows(a: Tensor, b: Tensor) -> bool:
    """Whether it is the left factor that holds 16-bit weights."""
    return as_stored(a) is not a and a.size > b.size and weights.suits(b.mT, a.mT)


def with_epilogue(
    multiply: Callable[[Epilogue], Tensor], epilogue: Epilogue, shape: Shape, dtype: DType
) -> Tensor:
    """The result of a kernel that takes what it can of the epilogue, and then of the rest."""
    fused, rest = epilogue.split(dtype, shape[-1])
    if fused.residual is not None:
        fused = fused._replace(residual=fused.residual.contiguous())
    return rest.apply(multiply(fused).reshape(shape))


def product(a: Tensor, b: Tensor, shape: Shape, epilogue: Epilogue) -> Tensor:
    """The products of [..., m, k] and [..., k, n], which are not empty and have one batch shape, as
    a result of `shape`. The epilogue's bias is a vector of n."""
    dtype = a.dtype
    if not dtypes.is_float(dtype):
        a, b = _as_words(a), _as_words(b)
    reads_stored = weights.suits(a, b)
    if transposed := not reads_stored and (_has_narrow_rows(a, b) or _is_quicker_transposed(a, b)):
        a, b = b.mT, a.mT
        reads_stored = weights.suits(a, b)
    depth = None if reads_stored else _part_depth(a, b)
    multiply = weights.times_stored if reads_stored else _launch
    if dtypes.is_float(dtype) and not transposed and not depth:  # the sums are the result
        return with_epilogue(partial(multiply, a, b), epilogue, shape, dtype)
    if depth:
        c = _launch(a, b, NO_EPILOGUE, depth)
        c = reduce_over(Reducer.SUM, c, (c.ndim - 3,))[..., 0, :, :]
    else:
        c = multiply(a, b, NO_EPILOGUE)
    c = c.reinterpret(dtype) if c.dtype.itemsize == dtype.itemsize else c.astype(dtype)
    return epilogue.apply((c.mT if transposed else c).contiguous().reshape(shape))
