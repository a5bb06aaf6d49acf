"""The diagonals and triangles of arrays of any type.

Values are moved and never multiplied by a mask, so a NaN does not spread into the zeros.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from declops import ops
from declops.base.dtypes import FLOAT64, DType, bits_of
from declops.base.errors import OpError, Status, require
from declops.declaration import declare
from declops.ops.common.checks import check_min_rank, check_shape
from declops.ops.common.gradient_rules import unbroadcast
from declops.ops.common.moving import Count, Order, dense_empty, main_diagonal, take_order_marker
from declops.ops.common.reducing import sum_to_shape
from declops.ops.movement.padding import pad
from declops.planning import Tensor, elementwise, empty, full, integers_in
from declops.schema import splitting
from declops.schema.annotations import AS_INPUT, T_ARG, DArg, IArg, IArgs, Raw


def _paired_axes(x: Tensor) -> Tensor:
    """A view of the elements `x[I, I]`."""
    half = x.ndim // 2
    return x.restrided(x.shape[:half], [x.strides[a] + x.strides[half + a] for a in range(half)])


@declare(
    aliases=["MatrixDiag"],
    gradient=lambda grad, y, x: ops.diag_part(grad) if x.ndim else grad,
)
def diag(x: Raw) -> Tensor:
    """Zeros of the shape `x.shape + x.shape`, with `y[I, I] = x[I]` for every index I.

    libnd4j takes three axes at most.

    >>> ops.diag([1, 2])
    array([[1, 0],
           [0, 2]])
    """
    y = full(x.shape * 2, 0, x.dtype)
    _paired_axes(y).assign(x)
    return y


@declare(aliases=["DiagPart"], gradient=lambda grad, y, x: diag(grad))
def diag_part(x: Raw) -> Tensor:
    """The elements `x[I, I]` of an array whose shape has two equal halves.

    libnd4j wants all lengths equal.

    >>> ops.diag_part([[1, 2], [3, 4]])
    array([1, 4])
    """
    message = f"x has shape {x.shape}, but that must consist of two equal halves"
    require(x.ndim and x.shape == x.shape[: x.ndim // 2] * 2, Status.BAD_SHAPE, message)
    return _paired_axes(x)


@declare(gradient=lambda grad, y, x: ops.matrix_diag_part(grad), split=splitting.leading(1))
def matrix_diag(x: Raw) -> Tensor:
    """A diagonal matrix for each vector along the last axis.

    >>> ops.matrix_diag([[1, 2]])
    array([[[1, 0],
            [0, 2]]])
    """
    check_min_rank(x, 1)
    y = full((*x.shape, x.shape[-1]), 0, x.dtype)
    main_diagonal(y).assign(x)
    return y


def _matrix_diag_part_gradient(grad: Any, y: Any, x: Any) -> Any:
    square = matrix_diag(grad)
    return pad(square, np.array([(0, n - m) for n, m in zip(x.shape, square.shape, strict=True)]))


@declare(gradient=_matrix_diag_part_gradient, split=splitting.leading(2))
def matrix_diag_part(x: Raw) -> Tensor:
    """The diagonal of each matrix in the last two axes, which need not be square.

    >>> ops.matrix_diag_part([[1, 2, 3], [4, 5, 6]])
    array([1, 5])
    """
    check_min_rank(x, 2)
    return main_diagonal(x)


def _unpack_eye(t_args: Sequence[float], i_args: Sequence[int]) -> dict[str, Any]:
    arguments, sizes = take_order_marker(i_args)
    arguments |= zip(["rows", "cols"], sizes, strict=False)
    arguments |= zip(["dtype"], t_args, strict=False)
    return arguments | ({"batch_shape": sizes[2:]} if sizes[2:] else {})


@declare(unpack=_unpack_eye)
def eye(
    *sizes: Raw,
    order: Order = "C",
    rows: IArg | None = None,
    cols: IArg | None = None,
    batch_shape: IArgs = (),
    dtype: Annotated[DArg, T_ARG] = FLOAT64,
) -> Tensor:
    """Identity matrices, of shape `batch_shape + (rows, cols)`; `cols` defaults to `rows`.

    Among the i_args the memory order is an optional first value: -99 for C, -102 for F. If there
    are inputs, their elements replace the i_args.

    libnd4j misplaces the ones if a batch axis has length 1.

    >>> ops.eye(2, 3)
    array([[1., 0., 0.],
           [0., 1., 0.]])
    """
    if sizes:
        if rows is not None:  # the i_args had sizes of their own, which all give way
            cols, batch_shape = None, ()
        given = _unpack_eye((), [size for x in sizes for size in integers_in(x, "sizes")])
        rows, cols = given.get("rows"), given.get("cols", cols)
        order, batch_shape = given.get("order", order), given.get("batch_shape", batch_shape)
    if rows is None:
        raise OpError(Status.BAD_PARAMS, "rows is needed, as an argument or as an input")
    shape = (*batch_shape, rows, rows if cols is None else cols)
    y = dense_empty(shape, dtype, fortran=order == "F").assign(0)
    main_diagonal(y).assign(1)
    return y


def _band(rows: int, cols: int, first: int, last: int, value: int, dtype: DType) -> Tensor:
    """Zeros, with `value` on the diagonals from `first` to `last`. Its rows are windows on one
    line."""
    line = full([rows + cols], 0, dtype)
    line[max(rows + first, 0) : max(rows + last + 1, 0)].assign(value)
    return line.restrided((rows, cols), (-1, 1), rows)


def _keep_band(x: Tensor, first: int, last: int) -> Tensor:
    bits, y = bits_of(x.dtype), empty(x.shape, x.dtype)
    mask = _band(x.shape[-2], x.shape[-1], first, last, np.iinfo(bits).max, bits)
    elementwise("keep_bits", x.reinterpret(bits), mask, out=y.reinterpret(bits))
    return y


@declare()
def tri(
    *ignored: Raw,
    rows: Count,
    cols: Count | None = None,
    diagonal: IArg = 0,
    dtype: DArg = FLOAT64,
) -> Tensor:
    """A matrix with ones where `j <= i + diagonal`, else zeros; `cols` defaults to `rows`.

    >>> ops.tri(rows=2)
    array([[1., 0.],
           [1., 1.]])
    """
    return _band(rows, rows if cols is None else cols, -rows, diagonal, 1, dtype)


def _as_matrices(x: Tensor) -> Tensor:
    check_min_rank(x, 1)
    return x.broadcast_to(x.shape * 2) if x.ndim == 1 else x


@declare(gradient="triu_bp", split=splitting.except_last(2))
def triu(x: Raw, *, diagonal: IArg = 0) -> Tensor:
    """Keep `x[..., i, j]` where `j >= i + diagonal`, and write 0 elsewhere.

    As in NumPy, a vector stands for every row of a square matrix.

    >>> ops.triu([[1, 2], [3, 4]])
    array([[1, 2],
           [0, 4]])
    """
    x = _as_matrices(x)
    return _keep_band(x, diagonal, x.shape[-1])


@declare(outputs=["grad_x"], split=splitting.except_last(2))
def triu_bp(x: Raw, grad: Raw, *, diagonal: IArg = 0) -> Tensor:
    """The gradient of `triu`: `triu(grad)`, summed over its rows if `x` is a vector.

    libnd4j leaves out that sum.

    >>> ops.triu_bp([0, 0], [[1, 2], [3, 4]])
    array([1, 6])
    """
    check_shape(grad, _as_matrices(x).shape, "grad")
    return sum_to_shape(triu(grad, diagonal=diagonal), x.shape)


@declare(
    gradient=lambda grad, y, x, diagonal: unbroadcast(ops.tril(grad, diagonal=diagonal), x),
    split=splitting.except_last(2),
)
def tril(x: Raw, *, diagonal: IArg = 0) -> Tensor:
    """Keep `x[..., i, j]` where `j <= i + diagonal`, and write 0 elsewhere. A vector is as in
    `triu`.

    >>> ops.tril([[1, 2], [3, 4]])
    array([[1, 0],
           [3, 4]])
    """
    x = _as_matrices(x)
    return _keep_band(x, -x.shape[-2], diagonal)


@declare(
    aliases=["band_part"],
    family="configurable",
    inplace=True,
    gradient=lambda grad, y, x, **widths: ops.matrix_band_part(grad, **widths),
    split=splitting.except_last(2),
)
def matrix_band_part(
    x: Raw, *, lower: Annotated[IArg, AS_INPUT], upper: Annotated[IArg, AS_INPUT]
) -> Tensor:
    """Keep the main diagonal of each matrix, `lower` diagonals below it and `upper` above it, and
    write 0 elsewhere. A negative count keeps that whole side.

    libnd4j refuses a band that is as wide as the matrix.

    >>> ops.matrix_band_part([[1, 2, 3], [4, 5, 6]], 0, 1)
    array([[1, 2, 0],
           [0, 5, 6]])
    """
    check_min_rank(x, 2)
    rows, cols = x.shape[-2:]
    return _keep_band(x, -rows if lower < 0 else -lower, cols if upper < 0 else upper)
