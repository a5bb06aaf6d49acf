"""Matrix products in which several axes of any strides stand for the rows, terms or columns."""

import enum
from collections.abc import Callable
from math import prod
from typing import Any

from declops import native
from declops.base import dtypes, layouts
from declops.base.dtypes import DType
from declops.base.layouts import round_up
from declops.ops.common.packing import panel_width
from declops.ops.reductions.reductions import reduce_sum
from declops.planning import Strided, Tensor, empty, launch
from declops.planning.epilogue import NO_EPILOGUE, Epilogue
from declops.planning.formats import as_stored, float_format
from declops.planning.kernels import constants_for

_KERNEL = native.constants("contraction")
# Long sums are cut until there are about this many tasks, however many threads there are.
_TASKS = 32
# With so few rows each panel is used at once, and is best packed by the thread that uses it.
_FEW_ROWS = 200


class Pixels(enum.IntEnum):
    """Which index of a product is long, and runs through the images."""

    ROWS = _KERNEL.ROWS
    TERMS = _KERNEL.TERMS
    COLUMNS = _KERNEL.COLUMNS


def panel_columns(columns: int, dtype: DType) -> int:
    """With those that pad the last panel."""
    return round_up(columns, panel_width(dtype))


def walk(x: Tensor, axes: slice) -> list[int]:
    """Some neighbouring axes, as a `Walk` of gathered.h."""
    shape, (strides,) = layouts.merge_axes(x.shape[axes], [x.strides[axes]])
    pairs = list(zip(shape, strides, strict=True))[::-1] or [(1, 1)]
    return [len(pairs), *(number for pair in pairs for number in pair)]


def new_nan_flag() -> Tensor:
    """A flag for a kernel to set if it leaves a NaN that may be wrong."""
    return empty((), dtypes.INT64)


def _factors(a: Tensor, b: Tensor, row_axes: int) -> dict[str, Any]:
    """The fields that describe a[group, *rows, *terms] and b[group, *terms, *columns]."""
    first_column = a.ndim - row_axes
    return {
        "a": Strided(a),
        "rows": prod(a.shape[1 : 1 + row_axes]),
        "a_group": a.strides[0],
        "a_rows": walk(a, slice(1, 1 + row_axes)),
        "a_depth": walk(a, slice(1 + row_axes, None)),
        **_right_factor(b, first_column),
    }


def stored_factor(b: Tensor) -> dict[str, Any]:
    """For `pack_stored`, which widens 16-bit floats as it packs them."""
    return {"b": Strided(as_stored(b)), "b_format": float_format(as_stored(b))}


def _right_factor(b: Tensor, first_column: int) -> dict[str, Any]:
    return {
        **stored_factor(b),
        "groups": b.shape[0],
        "depth": prod(b.shape[1:first_column]),
        "columns": prod(b.shape[first_column:]),
        "b_group": b.strides[0],
        "b_depth": walk(b, slice(1, first_column)),
        "b_columns": walk(b, slice(first_column, None)),
    }


def _result(c: Tensor, row_axes: int) -> dict[str, Any]:
    return {
        "c": Strided(c),
        "c_group": c.strides[0],
        "c_rows": walk(c, slice(1, 1 + row_axes)),
        "c_columns": walk(c, slice(1 + row_axes, None)),
    }


def pack_panels(b: Tensor, rows: int) -> Tensor | None:
    """b[group, *terms, column] as the kernel reads it, if that pays for so many rows."""
    if rows <= _FEW_ROWS and not b.is_constant:
        return None
    fields = _right_factor(b, b.ndim - 1)
    size = fields["groups"] * fields["depth"] * panel_columns(fields["columns"], b.dtype)
    panels = empty([size], b.dtype)
    launch("pack_panels", b.dtype, packed=panels, **fields)
    return panels


def contract(
    a: Tensor,
    b: Tensor,
    c: Tensor,
    row_axes: int,
    epilogue: Epilogue,
    nan_flag: Tensor | None,
    *,
    pixels: Pixels = Pixels.ROWS,
    panels: Tensor | None = None,
) -> None:
    """c[group, *rows, *columns] = sum(a[group, *rows, *terms] * b[group, *terms, *columns])"""
    fields = _factors(a, b, row_axes)
    if panels is not None:
        fields |= stored_factor(panels)
    launch(
        "contract",
        a.dtype,
        **fields,
        **_result(c, row_axes),
        **epilogue.fields(a.dtype),
        is_packed=panels is not None,
        chunk=fields["depth"],
        c_chunk=0,
        b_sums=None,
        pixels=pixels,
        nan_flag=nan_flag,
        scratch_bytes=constants_for("contraction", a.dtype).SCRATCH_BYTES,
    )


def chunk_length(terms: int, tasks: int, shortest: int) -> int:
    """How many terms of a long sum to take together, if the results alone make `tasks` tasks."""
    chunks = max(min(-(-_TASKS // tasks), terms // shortest), 1)
    chunks = 1 << (chunks.bit_length() - 1)  # rounded down to a power of two
    return -(-terms // chunks)


def add_chunks(parts: Tensor) -> Tensor:
    """The sum over the first of two axes."""
    return parts[0] if parts.shape[0] == 1 else reduce_sum(parts, axis=0)


def contract_in_chunks(
    a: Tensor, b: Tensor, row_axes: int, place: Callable[[Tensor], Tensor], nan_flag: Tensor | None
) -> Tensor:
    """`contract` over pixels. Gives a vector: c, which is `place` of it, then b's column sums."""
    fields = _factors(a, b, row_axes)
    groups, rows, terms, columns = (fields[name] for name in ("groups", "rows", "depth", "columns"))
    chunk = chunk_length(terms, groups * -(-rows // 192) * -(-columns // 64), shortest=256)
    size = groups * rows * columns
    parts = empty([-(-terms // chunk), size + groups * columns], a.dtype)
    launch(
        "contract",
        a.dtype,
        **fields,
        **_result(place(parts[0, :size]), row_axes),
        **NO_EPILOGUE.fields(a.dtype),
        is_packed=False,
        chunk=chunk,
        c_chunk=parts.shape[1],
        b_sums=parts[0, size:],
        pixels=Pixels.TERMS,
        nan_flag=nan_flag,
        scratch_bytes=constants_for("contraction", a.dtype).SCRATCH_BYTES,
    )
    return add_chunks(parts)
