"""Cross products, diagonals, inverses and determinants.

The last axes hold the vectors or matrices, and any axes before them are a batch. A matrix that
holds a NaN does not disturb the others.
"""

from __future__ import annotations

from math import prod
from typing import Any

from declops import native, ops
from declops.base import dtypes
from declops.base.errors import Status, require
from declops.base.layouts import round_up
from declops.declaration import declare
from declops.ops.common.checks import check_shape
from declops.ops.common.moving import main_diagonal
from declops.ops.matrices._batches import check_matrices, on_matrices, which_matrix
from declops.ops.matrices.products import matmul
from declops.ops.movement.triangles import matrix_diag_part
from declops.ops.pointwise.identities import zeros_as
from declops.ops.reductions.scans import cumprod
from declops.planning import Fault, Tensor, empty, full, launch
from declops.schema import splitting
from declops.schema.annotations import Floats, Numbers, Promoted
from declops.validators import validate_input_dimensions_match

# Up to this order each matrix takes one lane of a vector; beyond it, columns go in panels.
_MAX_SMALL_ORDER = native.constants("small_matrices").MAX_ORDER
_PANEL = native.constants("large_matrices").PANEL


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
    # The low bits of a uint64 are any integer's.
    working = x.dtype if dtypes.is_float(x.dtype) else dtypes.UINT64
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
    check_matrices(x)
    shape = (*x.shape[:-2], min(x.shape[-2:]))
    check_shape(diagonal, shape, "diagonal")
    y = x.copy()
    main_diagonal(y).assign(diagonal)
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
    check_matrices(x, square=True)
    y, batch, dtype = empty(x.shape, x.dtype), x.shape[:-2], x.dtype

    def singular(position: int, value: int) -> str:
        which = which_matrix("x", batch, position)
        return f"{which} is singular, or too nearly so to be inverted in {dtype}"

    return _eliminate(x, y, Fault(Status.BAD_INPUT, singular)) if x.size else y


def _determinant_gradient(grad: Any, y: Any, x: Any) -> Any:
    """The cofactors, from the singular values, since a singular matrix has them too."""
    s, u, v = ops.svd(x, compute_uv=True)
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
    check_matrices(x, square=True)
    batch = x.shape[:-2]
    return _eliminate(x, empty(batch, x.dtype), None) if x.size else full(batch, 1, x.dtype)
