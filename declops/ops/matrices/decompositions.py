"""Singular values, eigenvalues and QR, and the least squares and square roots that they give.

NumPy's LAPACK does the work. The last two axes hold the matrices, and any axes before them are a
batch. A matrix that holds a NaN or an infinity gets NaN in all its outputs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import inf, sqrt
from typing import Annotated, Any, TypeVar

import numpy as np

from declops import ops
from declops.base.dtypes import FLOAT32, FLOAT64, Array
from declops.base.errors import Status, require
from declops.base.layouts import MAX_RANK
from declops.declaration import declare
from declops.op import Op
from declops.ops.common.gradient_rules import unbroadcast
from declops.ops.matrices._batches import by_lapack, check_matrices, on_matrices, which_matrix
from declops.ops.matrices.factorizations import triangular_solve
from declops.ops.matrices.linear_algebra import matrix_set_diag
from declops.ops.matrices.products import matmul
from declops.ops.movement.joining import concat
from declops.ops.movement.triangles import matrix_diag, tril
from declops.ops.pointwise.conditions import where
from declops.ops.pointwise.identities import ones_as, zeros_as
from declops.planning import Tensor, empty
from declops.planning.numpy_calls import call_numpy
from declops.schema import splitting
from declops.schema.annotations import FINITE, BArg, Flag, Floats, IArg, Range, TArg

_Result = TypeVar("_Result")

_MAX_ITERATIONS = 100


def _run_directly(planner: Callable[..., Any], inputs: Sequence[Array], **arguments: Any) -> Any:
    """A plan would be made anew at each call, and take far longer than a small matrix does."""
    (x,) = inputs
    if x.dtype not in (FLOAT32, FLOAT64) or not x.size or x.ndim == MAX_RANK:
        return None
    results = planner(x, **arguments)
    return results if isinstance(results, list) else [results]


def decomposition(**options: Any) -> Callable[[Callable[..., _Result]], Op[_Result]]:
    """For a planner that only calls `by_lapack`, and so takes arrays too."""

    def declared(planner: Callable[..., _Result]) -> Op[_Result]:
        unplanned = partial(_run_directly, planner)
        return on_matrices(kernel="numpy", unplanned=unplanned, **options)(planner)

    return declared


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


@decomposition(outputs=["s", "u?", "v?"], gradient=_svd_gradient)
def svd(
    x: Floats, *, full_matrices: Flag = False, compute_uv: Flag = False, switch_size: IArg = 16
) -> list[Tensor]:
    """The singular values of each matrix, descending, and with `compute_uv` its singular vectors.

        x = (u * s) @ vᵀ

    For `x` of `[..., m, n]` and `k = min(m, n)`, `s` is `[..., k]`, `u` is `[..., m, k]` and `v`,
    which is not transposed, is `[..., n, k]`. With `full_matrices`, `u` and `v` are square; their
    further columns are arbitrary, and pass no gradient. `switch_size` has no effect.

    libnd4j's `s` is `[1, k]` for one matrix, and the vectors' signs may differ.

    >>> ops.svd([[0, 2], [-3, 0]])[0]
    array([3., 2.])
    """
    check_matrices(x)
    m, n = x.shape[-2:]
    k = min(m, n)
    if not compute_uv:
        return by_lapack(lambda a: [np.linalg.svd(a, compute_uv=False)], x, [k])

    def decompose(a: Array) -> list[Array]:
        u, s, vt = np.linalg.svd(a, full_matrices)
        return [s, u, vt.mT]

    return by_lapack(decompose, x, [k], *[[side, side if full_matrices else k] for side in (m, n)])


def _qr_gradient(grads: Any, outputs: Any, x: Any, **_: Any) -> Any:
    k = min(x.shape[-2:])
    q, r = outputs[0][..., :k], outputs[1][..., :k, :k]
    grad_q, grad_r = grads[0][..., :k], grads[1][..., :k, :]
    # The further columns of a wide matrix are only turned by q.
    grad_q = grad_q + matmul(x[..., k:], grad_r[..., k:], transpose_y=True)
    through_r = matmul(r, ops.triu(grad_r[..., :k]), transpose_y=True)
    inner = tril(through_r - matmul(grad_q, q, transpose_x=True))
    scaled = grad_q + q @ (inner + tril(inner, diagonal=-1).mT)
    return concat(triangular_solve(r, scaled.mT, lower=False).mT, q @ grad_r[..., k:], axis=-1)


@decomposition(outputs=["q", "r"], gradient=_qr_gradient)
def qr(x: Floats, *, full_matrices: BArg = False) -> list[Tensor]:
    """Orthonormal columns and an upper triangle whose product is each matrix.

    For `x` of `[..., m, n]`, `q` is `[..., m, k]` and `r` is `[..., k, n]`, where `k` is `min(m,
    n)`, or with `full_matrices` is `m`. The further columns of a full `q` pass no gradient.

    libnd4j's signs may differ, and it needs `m >= n`.

    >>> ops.qr([[3.0], [4.0]])[1]
    array([[-5.]])
    """
    check_matrices(x)
    m, n = x.shape[-2:]
    k = m if full_matrices else min(m, n)
    return by_lapack(
        lambda a: np.linalg.qr(a, "complete" if full_matrices else "reduced"), x, [m, k], [k, n]
    )


def _self_adjoint_gradient(grads: Any, outputs: Any, x: Any, *, compute_v: bool) -> Any:
    values, vectors = outputs if compute_v else self_adjoint_eig(x)
    inner = matrix_diag(grads[0])
    if compute_v:  # vectors of one eigenvalue are arbitrary, and do not turn towards each other
        turns = matmul(vectors, grads[1], transpose_x=True)
        inner = inner + ops.divide_no_nan(turns, values[..., None, :] - values[..., None])
    whole = matmul(vectors @ inner, vectors, transpose_y=True)
    return tril(whole) + tril(whole.mT, diagonal=-1)


@decomposition(outputs=["values", "vectors?"], gradient=_self_adjoint_gradient)
def self_adjoint_eig(x: Floats, *, compute_v: BArg = True) -> list[Tensor]:
    """The eigenvalues of each symmetric matrix, ascending, and its eigenvectors as columns.

        x = (vectors * values) @ vectorsᵀ

    As in `numpy.linalg.eigh`, only the lower triangle is read, and so only that has a gradient.

    >>> ops.self_adjoint_eig([[2, 1], [1, 2]])[0]
    array([1., 3.])
    """
    check_matrices(x, square=True)
    if compute_v:
        return by_lapack(np.linalg.eigh, x, x.shape[-1:], x.shape[-2:])
    return by_lapack(lambda a: [np.linalg.eigvalsh(a)], x, x.shape[-1:])


@decomposition(outputs=["values", "vectors"])
def eig(x: Floats) -> list[Tensor]:
    """The eigenvalues of each square matrix, in no order, and its right eigenvectors as columns.

    Both are complex, with a last axis for the real and the imaginary part. A vector has length 1.

    >>> ops.eig([[0, -2], [2, 0]])[0].round(9)
    array([[ 0.,  2.],
           [ 0., -2.]])
    """
    check_matrices(x, square=True)
    n = x.shape[-1]
    return by_lapack(
        lambda a: [np.stack([z.real, z.imag], -1) for z in np.linalg.eig(a)], x, [n, 2], [n, n, 2]
    )


def _with_ridge(a: Any, b: Any, ridge: float) -> tuple[Any, Any]:
    """The plain problem that has the same solution: one more equation for each unknown."""
    if not ridge:
        return a, b
    n = a.shape[-1]
    penalty = np.broadcast_to(sqrt(ridge) * np.eye(n, dtype=a.dtype), (*a.shape[:-2], n, n))
    return concat(a, penalty, axis=-2), ops.pad(b, [(0, 0)] * (b.ndim - 2) + [(0, n), (0, 0)])


def _lstsq_gradient(grad: Any, x: Any, a: Any, b: Any, *, ridge: float, fast: bool) -> Any:
    given, m = (a, b), a.shape[-2]
    a, b = _with_ridge(a.astype(x.dtype), b, ridge * fast)
    of_b = lstsq(a.mT, grad)
    # The last two terms turn the range of `a`, and its null space.
    of_a = (b - a @ x) @ lstsq(a, of_b).mT - of_b @ x.mT + lstsq(a.mT, x) @ (grad - a.mT @ of_b).mT
    return [
        unbroadcast(found[..., :m, :], each)
        for found, each in zip((of_a, of_b), given, strict=True)
    ]


def _solve_one(a: Array, b: Array) -> Array:
    """LAPACK does this without the singular vectors, but takes no batch, and nothing infinite."""
    x = np.full((a.shape[1], b.shape[1]), np.nan)
    columns = np.isfinite(b).all(0) & np.isfinite(a).all()
    if columns.any():
        x[:, columns] = np.linalg.lstsq(a, b[:, columns])[0]
    return x


def _solve_directly(inputs: Sequence[Array], *, ridge: float, fast: bool) -> list[Array] | None:
    a, b = inputs
    is_plain = a.dtype == b.dtype and a.dtype in (FLOAT32, FLOAT64) and not ridge * fast
    if not (is_plain and a.ndim == b.ndim == 2 and len(a) == len(b) and a.size and b.size):
        return None
    with np.errstate(over="ignore"):
        return [_solve_one(np.asarray(a, FLOAT64), np.asarray(b, FLOAT64)).astype(a.dtype)]


least_squares = partial(
    declare,
    outputs=["x"],
    kernel="numpy",
    gradient=_lstsq_gradient,
    unplanned=_solve_directly,
    split=splitting.except_last(2),
)
Ridge = Annotated[TArg, Range(0, FINITE.maximum)]


@least_squares(aliases=["MatrixSolveLs"])
def lstsq(a: Floats, b: Floats, *, ridge: Ridge = 0.0, fast: BArg = True) -> Tensor:
    """The `x` that minimises `|a @ x - b|² + ridge * |x|²`, or of several such the shortest.

    `a` is [..., m, n] and `b` is [..., m, k], and their batches broadcast. As in NumPy, it works in
    float64 and takes singular values below `max(m, n) * eps` of the largest for 0. `fast=False`
    only turns the ridge off.

    libnd4j's fast way squares the condition number, and neither way allows a deficient rank.

    >>> ops.lstsq([[1], [1]], [[1], [4]])
    array([[2.5]])
    """
    check_matrices(a, "a")
    check_matrices(b, "b")
    message = f"b has shape {b.shape}, but must have the {a.shape[-2]} rows of a"
    require(b.shape[-2] == a.shape[-2], Status.BAD_SHAPE, message)
    matrix, targets = _with_ridge(a.astype(FLOAT64), b.astype(FLOAT64), ridge * fast)
    if a.ndim == b.ndim == 2 and a.size and b.size:
        return call_numpy(
            _solve_one, matrix, targets, like=empty([a.shape[1], b.shape[1]], a.dtype)
        )
    s, u, v = svd(matrix, compute_uv=True)
    is_noise: Tensor = s <= s[..., :1] * (max(matrix.shape[-2:]) * float(np.finfo(FLOAT64).eps))
    return matmul(v, u.mT @ targets / where(is_noise, inf, s)[..., None]).astype(a.dtype)


@least_squares(obscure=True)
def solve_ls(a: Floats, b: Floats, *, ridge: Ridge = 0.0, fast: BArg = True) -> Tensor:
    """`lstsq` under another name.

    >>> ops.solve_ls([[1], [1]], [[1], [4]], ridge=3)
    array([[1.]])
    """
    return lstsq(a, b, ridge=ridge, fast=fast)


def _root_by_eigenvectors(a: Array) -> Array:
    """This copes with a singular matrix, but needs a full set of eigenvectors."""
    if np.array_equal(a, a.T):
        values, vectors = np.linalg.eigh(a)
        inverse = vectors.T
    else:
        values, vectors = np.linalg.eig(a)
        inverse = np.linalg.pinv(vectors)
    root: Array = ((vectors * np.emath.sqrt(values)) @ inverse).real
    return root


def _root_by_iteration(a: Array) -> Array:
    """Denman and Beavers', scaled by the determinants. It needs a matrix that has an inverse."""
    root, inverse, change = a, np.eye(len(a)), inf
    for _ in range(_MAX_ITERATIONS):
        logarithm = np.linalg.slogdet(root).logabsdet + np.linalg.slogdet(inverse).logabsdet
        if not np.isfinite(logarithm):
            break
        scale, earlier = np.exp(-logarithm / (2 * len(a))), root
        root, inverse = [
            (scale * x + np.linalg.inv(y) / scale) / 2
            for x, y in ((root, inverse), (inverse, root))
        ]
        if change < sqrt(np.finfo(FLOAT64).eps):  # so this step, which squares it, was the last
            break
        change = abs(root - earlier).max() / abs(root).max()
    return root


def _square_root(x: Array, name: str) -> Array:
    scale, eps = float(abs(x).max()) or 1.0, float(np.finfo(x.dtype).eps)
    a = x.astype(FLOAT64) / scale

    def residual(root: Array) -> float:
        return float(np.nan_to_num(abs(root @ root - a), nan=inf).max())

    root = _root_by_eigenvectors(a)
    if residual(root) > 16 * len(a) * eps:
        root = min(root, _root_by_iteration(a), key=residual)
    message = f"{name} has no real principal square root; it may have a negative eigenvalue"
    require(residual(root) <= sqrt(eps), Status.BAD_INPUT, message)
    return root * sqrt(scale)


def _sqrtm_gradient(grad: Any, y: Any, x: Any) -> Any:
    # The derivative of a matrix function is a corner of that function of a block matrix.
    sizes = [ops.reduce_norm_max(each, axis=(-2, -1), keepdims=True) for each in (grad, x)]
    top = concat(x.mT, ops.divide_no_nan(grad, sizes[0]) * sizes[1], axis=-1)
    root, n = sqrtm(concat(top, concat(zeros_as(x), x.mT, axis=-1), axis=-2)), x.shape[-1]
    return ops.divide_no_nan(root[..., :n, n:], sizes[1]) * sizes[0]


@decomposition(family="configurable", gradient=_sqrtm_gradient)
def sqrtm(x: Floats) -> Tensor:
    """The principal square root of each square matrix: `y @ y = x`.

    A matrix that has no real one is refused. Eigenvalues that only rounding has made negative, as
    in a singular covariance matrix, count as 0.

    >>> ops.sqrtm([[4, 8], [0, 4]])
    array([[2., 2.],
           [0., 2.]])
    """
    check_matrices(x, square=True)

    def roots(matrices: Array) -> list[Array]:
        names = (which_matrix("x", x.shape[:-2], k) for k in range(len(matrices)))
        return [np.array(list(map(_square_root, matrices, names)))]

    y: Tensor = by_lapack(roots, x, x.shape[-2:])[0]
    return y
