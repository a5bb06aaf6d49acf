"""The Cholesky and LU factors of square matrices, and the determinants and solutions that they
give.

The last two axes hold the matrices. Any axes before them are a batch, and those of `a` and `b`
broadcast. A NaN spreads within its own matrix, and is not refused.
"""

from __future__ import annotations

from functools import partial
from math import prod
from typing import Annotated, Any

import numpy as np

from declops import native, ops
from declops.base.dtypes import INT32, INT64, DType
from declops.base.errors import Status, require
from declops.base.layouts import Shape, broadcast_shapes
from declops.declaration import declare
from declops.ops.common.checks import as_index_type, require_all
from declops.ops.common.gradient_rules import unbroadcast
from declops.ops.common.moving import progression, take
from declops.ops.matrices._batches import check_matrices, on_matrices, which_matrix
from declops.ops.movement.triangles import matrix_diag_part, tril, triu
from declops.ops.pointwise.elementary import log
from declops.planning import Fault, Tensor, empty, launch
from declops.planning.kernels import constants_for
from declops.schema import splitting
from declops.schema.annotations import I_ARG, BArg, Floats

# Up to these sizes, each matrix takes one lane of a vector.
_SMALL = native.constants("small_factors")

solving = partial(declare, outputs=["x"], split=splitting.except_last(2))


def _factor(kernel: str, x: Tensor, **fields: Any) -> Tensor:
    y, count, n = empty(x.shape, x.dtype), prod(x.shape[:-2]), x.shape[-1]
    room = 0 if n <= _SMALL.MAX_ORDER else n + constants_for("large_factors", x.dtype).SPARE
    if x.size:
        launch(
            f"{kernel}_{'large' if room else 'small'}",
            x.dtype,
            x=x,
            y=y,
            count=count,
            n=n,
            scratch_bytes=room * room * x.dtype.itemsize,
            scratch_users=count,
            **fields,
        )
    return y


def _identity_like(x: Any) -> Any:
    return np.eye(x.shape[-1], dtype=x.dtype)


def _between(left: Any, middle: Any, right: Any) -> Any:
    """left⁻ᵀ @ middle @ right⁻¹, for lower triangles."""
    half = triangular_solve(left, middle, adjoint=True)
    return triangular_solve(right, half.mT, adjoint=True).mT


def _cholesky_gradient(grad: Any, factor: Any, x: Any) -> Any:
    inner = tril(ops.matmul(factor, tril(grad), transpose_x=True))
    return _between(factor, (inner + tril(inner, diagonal=-1).mT) / 2, factor)


@on_matrices(inplace=True, gradient=_cholesky_gradient)
def cholesky(x: Floats) -> Tensor:
    """The lower triangular factor of each symmetric, positive definite matrix.

        x = y @ yᵀ

    Any other matrix is refused. `x[i, j]` and `x[j, i]` may differ by a thousandth of
    `sqrt(x[i, i] * x[j, j])`; their mean is used, and so the gradient is symmetric.

    >>> ops.cholesky([[4, 2], [2, 10]])
    array([[2., 0.],
           [1., 3.]])
    """
    check_matrices(x, square=True)
    batch, dtype = x.shape[:-2], x.dtype

    def refusal(position: int, reason: int) -> str:
        lack = "symmetric" if reason == _SMALL.NOT_SYMMETRIC else f"positive definite in {dtype}"
        return f"{which_matrix('x', batch, position)} is not {lack}"

    return _factor("cholesky", x, fault=Fault(Status.BAD_INPUT, refusal))


def _lu(x: Tensor, fault: Fault | None = None) -> tuple[Tensor, Tensor]:
    rows = empty(x.shape[:-1], INT64)
    return _factor("lu", x, rows=rows, fault=fault), rows


def _lu_gradient(grads: Any, outputs: Any, x: Any, **_: Any) -> Any:
    factors, rows = outputs
    lower, upper = tril(factors, diagonal=-1) + _identity_like(factors), triu(factors)
    of_lower = tril(ops.matmul(lower, tril(grads[0], diagonal=-1), transpose_x=True), diagonal=-1)
    of_upper = triu(ops.matmul(triu(grads[0]), upper, transpose_y=True))
    permuted = _between(lower, of_lower + of_upper, upper.mT)
    return ops.take_along_axis(permuted, ops.argsort(rows)[..., None], axis=-2)


@on_matrices(outputs=["factors", "rows"], gradient=_lu_gradient)
def lu(x: Floats, *, dtype: Annotated[DType, I_ARG] = INT32) -> tuple[Tensor, Tensor]:
    """The triangular factors of each matrix, with partial pivoting, and the order of its rows.

        x[rows] = (tril(factors, -1) + identity) @ triu(factors)

    `dtype` is that of `rows`. A singular matrix has factors too, with a 0 on the diagonal.

    >>> factors, rows = ops.lu([[1, 3], [2, 4]])
    >>> factors.tolist(), rows.tolist()
    ([[2.0, 4.0], [0.5, 1.0]], [1, 0])
    """
    check_matrices(x, square=True)
    factors, rows = _lu(x)
    return factors, as_index_type(rows, dtype, x.shape[-1])


def _batch_of_systems(a: Tensor, b: Tensor) -> Shape:
    check_matrices(a, "a", square=True)
    check_matrices(b, "b")
    message = f"b has shape {b.shape}, but must have the {a.shape[-1]} rows of a"
    require(b.shape[-2] == a.shape[-1], Status.BAD_SHAPE, message)
    return broadcast_shapes(a.shape[:-2], b.shape[:-2])


def _substitute(a: Tensor, b: Tensor, *, lower: bool, unit_diagonal: bool = False) -> Tensor:
    batch, (n, columns) = _batch_of_systems(a, b), b.shape[-2:]
    x, is_shared = empty((*batch, n, columns), a.dtype), a.size == n * n
    a = a if is_shared else a.broadcast_to((*batch, n, n))
    is_small = n <= _SMALL.MAX_ORDER and columns <= _SMALL.MAX_COLUMNS
    launch(
        "triangular_solve_small" if is_small else "triangular_solve_large",
        a.dtype,
        a=a.mT if a.mT.is_contiguous else a,
        b=b.broadcast_to(x.shape),
        x=x,
        count=prod(batch),
        n=n,
        columns=columns,
        a_stride=0 if is_shared else n * n,
        lower=lower,
        transposed=a.mT.is_contiguous,
        unit_diagonal=unit_diagonal,
    )
    return x


def _of_system(of_b: Any, x: Any, a: Any, b: Any, adjoint: bool) -> tuple[Any, Any]:
    """The gradients of `a` and `b`, from that of `b` as it was broadcast."""
    of_a = ops.matmul(-of_b, x, transpose_y=True, transpose_z=adjoint)
    return unbroadcast(of_a, a), unbroadcast(of_b, b)


def _triangular_gradient(
    grad: Any, x: Any, a: Any, b: Any, *, adjoint: bool, **triangle: bool
) -> Any:
    solved = triangular_solve(a, grad, adjoint=not adjoint, **triangle)
    of_a, of_b = _of_system(solved, x, a, b, adjoint)
    skipped = int(triangle["unit_diagonal"])
    of_a = tril(of_a, diagonal=-skipped) if triangle["lower"] else triu(of_a, diagonal=skipped)
    return of_a, of_b


@solving(gradient=_triangular_gradient)
def triangular_solve(
    a: Floats, b: Floats, *, lower: BArg = True, adjoint: BArg = False, unit_diagonal: bool = False
) -> Tensor:
    """The solution of `a @ x = b`, or with `adjoint` of `aᵀ @ x = b`, for a triangular `a`.

    `a` is [..., n, n] and `b` is [..., n, k]. Only the lower or the upper triangle of `a` is read.
    A 0 on its diagonal is refused; with `unit_diagonal`, that is taken to hold ones.

    >>> ops.triangular_solve([[2, 0], [1, 4]], [[2], [9]])
    array([[1.],
           [2.]])
    """
    check_matrices(a, "a", square=True)
    if not unit_diagonal:
        require_all(matrix_diag_part(a) != 0, "a is singular: its diagonal holds a 0")
    return _substitute(
        a.mT if adjoint else a, b, lower=lower != adjoint, unit_diagonal=unit_diagonal
    )


def _solve_gradient(grad: Any, x: Any, a: Any, b: Any, *, adjoint: bool) -> Any:
    return _of_system(solve(a, grad, adjoint=not adjoint), x, a, b, adjoint)


@solving(gradient=_solve_gradient)
def solve(a: Floats, b: Floats, *, adjoint: BArg = False) -> Tensor:
    """The solution of `a @ x = b`, or with `adjoint` of `aᵀ @ x = b`, by way of `lu`.

    `a` is [..., n, n] and `b` is [..., n, k]. As in NumPy, a matrix is refused as singular if a
    pivot is 0. One that is nearly singular gives a solution with a small residual.

    >>> ops.solve([[0, 2], [4, 1]], [[2], [9]])
    array([[2.],
           [1.]])
    """
    _batch_of_systems(a, b)
    batch, n = a.shape[:-2], a.shape[-1]
    fault = Fault(Status.BAD_INPUT, lambda at, _: f"{which_matrix('a', batch, at)} is singular")
    factors, rows = _lu(a.mT if adjoint else a, fault)
    starts = progression(prod(b.shape[:-2]), step=n).reshape(*b.shape[:-2], 1)
    ordered = take(b, rows + starts, 0, b.ndim - 1)
    halfway = _substitute(factors, ordered, lower=True, unit_diagonal=True)
    return _substitute(factors, halfway, lower=False)


def _log_of_diagonal(x: Tensor) -> Tensor:
    return log(abs(matrix_diag_part(x))).sum(-1)


def _logdet_gradient(grad: Any, y: Any, x: Any) -> Any:
    inverse = triangular_solve(cholesky(x), _identity_like(x))
    return ops.matmul(inverse, inverse, transpose_x=True) * grad[..., None, None]


@on_matrices(kernel="composite", gradient=_logdet_gradient)
def logdet(x: Floats) -> Tensor:
    """The logarithm of the determinant of each matrix that `cholesky` accepts.

    >>> ops.logdet([[np.e, 0], [0, np.e]])
    array(2.)
    """
    return 2 * _log_of_diagonal(cholesky(x))


@on_matrices(
    gradient=lambda grad, y, x: solve(x, _identity_like(x), adjoint=True) * grad[..., None, None]
)
def log_matrix_determinant(x: Floats) -> Tensor:
    """The logarithm of the magnitude of each determinant; -inf for a singular matrix.

    >>> ops.log_matrix_determinant([[0, np.e], [np.e, 0]])
    array(2.)
    """
    check_matrices(x, square=True)
    return _log_of_diagonal(_lu(x)[0])
