"""Cross products, diagonals, inverses, determinants and singular values.

The last axes hold the vectors or matrices, and any axes before them are a batch. A matrix that
holds a NaN does not disturb the others.
"""

from __future__ import annotations

from functools import partial
from math import prod
from typing import Any

import numpy as np

from declops import native
from declops.base import dtypes
from declops.base.errors import OpError, Status, require
from declops.base.layouts import round_up
from declops.declaration import declare
from declops.ops.common.checks import check_min_rank, check_shape
from declops.ops.matrices.products import matmul
from declops.ops.movement.triangles import matrix_diag_part
from declops.ops.pointwise.identities import ones_as, zeros_as
from declops.ops.reductions.scans import cumprod
from declops.planning import Fault, Tensor, constant, empty, full, launch, shapes_only
from declops.schema import splitting
from declops.schema.annotations import Flag, Floats, IArg, Numbers, Promoted
from declops.validators import validate_input_dimensions_match

# Up to this order each matrix takes one lane of a vector; beyond it, columns go in panels.
_MAX_SMALL_ORDER = native.constants("small_matrices").MAX_ORDER
_PANEL = native.constants("large_matrices").PANEL


def _by_matrix(
    inputs: splitting.Shapes, outputs: splitting.Shapes, arguments: Any
) -> splitting.Split:
    """The batch axes of the first input, with which every array begins."""
    batch_rank = len(inputs[0] or ()) - 2

    def label(axis: int, rank: int) -> int | None:
        return axis if axis < batch_rank else None

    return splitting.Split(splitting.labelled(inputs, label), splitting.labelled(outputs, label))


on_matrices = partial(declare, split=_by_matrix)


def _check_matrices(x: Tensor, *, square: bool = False) -> None:
    check_min_rank(x, 2)
    message = f"x has shape {x.shape}, but its matrices must be square"
    require(not square or x.shape[-1] == x.shape[-2], Status.BAD_SHAPE, message)


def _cross_gradient(grad: Any, product: Any, x: Any, y: Any) -> tuple[Any, Any]:
    return cross(y, grad), cross(grad, x)


@declare(
    family="plain",
    validators=[validate_input_dimensions_match],
    split=splitting.except_last(1),
    gradient=_cross_gradient,
)
def cross(x: Numbers, y: Numbers) -> Tensor:
    """The cross product along the last axis. `x` and `y` have one shape, `[..., 3]`.

        z[k] = x[k+1] * y[k+2] - x[k+2] * y[k+1],  with positions taken mod 3

    >>> ops.cross([1, 0, 0], [0, 1, 0])
    array([0, 0, 1])
    """
    require(x.shape[-1:] == (3,), Status.BAD_SHAPE, f"x has shape {x.shape}, but must be [..., 3]")
    working = x.dtype if x.dtype.kind == "f" else dtypes.UINT64  # whose low bits are any integer's
    z = empty(x.shape, working)
    launch("cross", working, a=x.astype(working), b=y.astype(working), y=z, count=x.size // 3)
    return z.astype(x.dtype)


def _set_diagonal_gradient(grad: Any, y: Any, x: Any, diagonal: Any) -> tuple[Any, Any]:
    return matrix_set_diag(grad, zeros_as(diagonal)), matrix_diag_part(grad)


@on_matrices(aliases=["MatrixSetDiag"], family="configurable", gradient=_set_diagonal_gradient)
def matrix_set_diag(x: Promoted, diagonal: Promoted) -> Tensor:
    """The matrices `[..., m, n]` with their diagonals replaced by `[..., min(m, n)]`.

    >>> ops.matrix_set_diag([[1, 2, 3], [4, 5, 6]], [0, 9])
    array([[0, 2, 3],
           [4, 9, 6]])
    """
    _check_matrices(x)
    shape = (*x.shape[:-2], min(x.shape[-2:]))
    check_shape(diagonal, shape, "diagonal")
    y = x.copy()
    y.restrided(shape, (*y.strides[:-2], sum(y.strides[-2:]))).assign(diagonal)
    return y


def _eliminate(x: Tensor, y: Tensor, fault: Fault | None) -> Tensor:
    n = x.shape[-1]
    padded = round_up(n, _PANEL) if n > _MAX_SMALL_ORDER else 0
    launch(
        "eliminate_large" if padded else "eliminate_small",
        x.dtype,
        x=x,
        y=y,
        count=prod(x.shape[:-2]),
        n=n,
        fault=fault,
        scratch_bytes=padded * (padded + 8) * x.dtype.itemsize,
        scratch_users=prod(x.shape[:-2]),
    )
    return y


def _inverse_gradient(grad: Any, y: Any, x: Any) -> Any:
    return -matmul(matmul(y, grad, transpose_x=True), y, transpose_y=True)


@on_matrices(family="plain", inplace=True, gradient=_inverse_gradient)
def matrix_inverse(x: Floats) -> Tensor:
    """The inverse of each square matrix, by Gauss-Jordan elimination with partial pivoting.

    A matrix that holds a NaN or an infinity gives all NaN. A singular one is refused, by a test
    that ignores scale: with its rows and then its columns scaled to a largest magnitude near 1,
    its condition number in the 1-norm reaches `1 / eps`.

    libnd4j prints a warning if the determinant is small, and goes on.

    >>> ops.matrix_inverse([[2, 1], [0, 4]])
    array([[ 0.5  , -0.125],
           [ 0.   ,  0.25 ]])
    """
    _check_matrices(x, square=True)
    y, batch, dtype = empty(x.shape, x.dtype), x.shape[:-2], x.dtype

    def singular(position: int, value: int) -> str:
        which = f"x{list(map(int, np.unravel_index(position, batch)))}" if batch else "x"
        return f"{which} is singular, or too nearly so to be inverted in {dtype}"

    return _eliminate(x, y, Fault(Status.BAD_INPUT, singular)) if x.size else y


def _determinant_gradient(grad: Any, y: Any, x: Any) -> Any:
    """The cofactors, from the singular values, since a singular matrix has them too."""
    s, u, v = svd(x, compute_uv=True)
    others = cumprod(s, axis=-1, exclusive=True)
    others = others * cumprod(s, axis=-1, exclusive=True, reverse=True)
    signed = grad * matrix_determinant(u) * matrix_determinant(v)
    return matmul(u * (others * signed[..., None])[..., None, :], v, transpose_y=True)


@on_matrices(gradient=_determinant_gradient)
def matrix_determinant(x: Floats) -> Tensor:
    """The determinant of each square matrix, as the product of the pivots of its elimination.

    The product overflows or underflows only if the determinant does. That of a 0 by 0 matrix is 1.

    libnd4j gives shape `[1]` for one matrix, and often the wrong sign.

    >>> ops.matrix_determinant([[0, 2], [3, 0]])
    array(-6.)
    """
    _check_matrices(x, square=True)
    batch = x.shape[:-2]
    return _eliminate(x, empty(batch, x.dtype), None) if x.size else full(batch, 1, x.dtype)


def _decompose(x: dtypes.Array, *, full_matrices: bool, compute_uv: bool) -> list[dtypes.Array]:
    batch = x.shape[:-2]
    x = x.reshape(prod(batch), *x.shape[-2:])  # NumPy's svd cannot take all of NumPy's ranks
    spoiled = ~np.isfinite(x).all((-2, -1))
    x[spoiled] = 0  # on which LAPACK would fail, or never return
    try:
        with np.errstate(all="ignore"):
            if compute_uv:
                u, s, vt = np.linalg.svd(x, full_matrices)
                results = [s, u, vt.mT]
            else:
                results = [np.linalg.svd(x, compute_uv=False)]
    except np.linalg.LinAlgError as error:
        raise OpError(Status.KERNEL_FAILURE, f"LAPACK failed: {error}") from None
    for result in results:
        result[spoiled] = np.nan
    return [result.reshape(batch + result.shape[1:]) for result in results]


def _svd_gradient(grads: Any, outputs: Any, x: Any, *, compute_uv: bool, **arguments: Any) -> Any:
    s, u, v = outputs if compute_uv else svd(x, compute_uv=True)
    rank = s.shape[-1]
    u, v, columns = u[..., :rank], v[..., :rank], s[..., None, :]
    if not compute_uv:
        return matmul(u * grads[0][..., None, :], v, transpose_y=True)
    grad_u, grad_v = grads[1][..., :rank], grads[2][..., :rank]
    along_u = matmul(u, grad_u, transpose_x=True)
    along_v = matmul(v, grad_v, transpose_x=True)
    turn_u = along_u - matmul(grad_u, u, transpose_x=True)
    turn_v = along_v - matmul(grad_v, v, transpose_x=True)
    rows = s[..., None]
    # The difference of their squares is left in factors, since the squares may not fit the type.
    gaps, sums = (matrix_set_diag(each, ones_as(s)) for each in (columns - rows, columns + rows))
    core = matrix_set_diag((turn_u * (columns / sums) + rows / sums * turn_v) / gaps, grads[0])
    # The longer side's vectors can also turn out of the space that they span.
    left = u @ core + (grad_u - u @ along_u) / columns if x.shape[-2] > rank else u @ core
    grad_x = matmul(left, v, transpose_y=True)
    if x.shape[-1] > rank:
        grad_x = grad_x + matmul(u / columns, grad_v - v @ along_v, transpose_y=True)
    return grad_x


@on_matrices(outputs=["s", "u?", "v?"], kernel="numpy", gradient=_svd_gradient)
def svd(
    x: Floats, *, full_matrices: Flag = False, compute_uv: Flag = False, switch_size: IArg = 16
) -> list[Tensor]:
    """The singular values of each matrix, descending, and with `compute_uv` its singular vectors.

        x = (u * s) @ vᵀ

    For `x` of `[..., m, n]` and `k = min(m, n)`, `s` is `[..., k]`, `u` is `[..., m, k]` and `v`,
    which is not transposed, is `[..., n, k]`. With `full_matrices`, `u` and `v` are square; their
    further columns are arbitrary, and pass no gradient. `switch_size` has no effect. A matrix that
    holds a NaN or an infinity gets NaN in all its outputs. NumPy's LAPACK does the work.

    libnd4j's `s` is `[1, k]` for one matrix, and the vectors' signs may differ.

    >>> ops.svd([[0, 2], [-3, 0]])[0]
    array([3., 2.])
    """
    _check_matrices(x)
    *batch, m, n = x.shape
    k = min(m, n)
    tails = [[k], [m, m if full_matrices else k], [n, n if full_matrices else k]]
    outputs = [empty([*batch, *tail], x.dtype) for tail in tails[: 3 if compute_uv else 1]]
    if shapes_only() or not any(y.size for y in outputs):
        return outputs
    values = x.values(decides_shape=False)
    results = _decompose(values, full_matrices=full_matrices, compute_uv=compute_uv)
    return [constant(result) for result in results]
