"""`numpy.linalg`."""

import functools
from typing import Any

import numpy as np

from declops.graph.numpy_api.table import (
    Gives,
    asarray,
    axes_of,
    floating,
    implements,
    ops,
    promoted,
    supports,
    traced,
)

linalg = functools.partial(implements, gives=Gives.SCALAR, module="numpy.linalg")


def _named_like(function: Any, *results: Any) -> Any:
    """In the named tuple that NumPy's function gives."""
    return type(function(np.ones((1, 1))))(*results)


def _identity_like(a: Any) -> Any:
    return ops.matrix_diag(np.ones_like(traced(a), shape=a.shape[:-1]))


def _symmetric(a: Any) -> Any:
    """The matrix that its lower triangle stands for, since NumPy reads no more of a Hermitian."""
    return np.where(np.tri(a.shape[-1], dtype=bool), a, a.mT)


@linalg()
def matmul(x1: Any, x2: Any) -> Any:
    return np.matmul(x1, x2)


@linalg()
def vecdot(x1: Any, x2: Any, *, axis: int = -1) -> Any:
    return np.vecdot(np.moveaxis(x1, axis, -1), np.moveaxis(x2, axis, -1))


@linalg(gives=Gives.VIEW)
def diagonal(x: Any, *, offset: int = 0) -> Any:
    return np.diagonal(x, offset, -2, -1)


@linalg()
def trace(x: Any, *, offset: int = 0, dtype: Any = None) -> Any:
    return np.trace(x, offset, -2, -1, dtype)


@linalg()
def multi_dot(arrays: Any) -> Any:
    """`einsum` finds the order. A vector at either end contributes no axis."""
    operands = list(map(asarray, arrays))
    labels = [[k, k + 1] for k in range(len(operands))]
    labels[0], labels[-1] = labels[0][-operands[0].ndim :], labels[-1][: operands[-1].ndim]
    return np.einsum(*[x for pair in zip(operands, labels, strict=True) for x in pair])


@linalg(gives=Gives.VIEW)
def matrix_power(a: Any, n: int) -> Any:
    if n <= 0:
        return matrix_power(np.linalg.inv(a), -n) if n else _identity_like(a)
    if n == 1:
        return a
    even = matrix_power(a @ a, n // 2)
    return even @ a if n % 2 else even


@linalg()
def solve(a: Any, b: Any) -> Any:
    a, b = promoted(floating(a), floating(b))
    return ops.solve(a, b[:, None])[..., 0] if b.ndim == 1 else ops.solve(a, b)


@linalg()
def inv(a: Any) -> Any:
    return ops.solve(a := floating(a), _identity_like(a))


@linalg()
def det(a: Any) -> Any:
    return ops.matrix_determinant(a)


@linalg()
def slogdet(a: Any) -> Any:
    factors, rows = ops.lu(ops.stop_gradient(a))
    swaps = np.triu(rows[..., :, None] > rows[..., None, :]).sum((-2, -1))
    sign = np.prod(np.sign(diagonal(factors)), -1)
    sign = np.where(swaps % 2, 0 - sign, sign + 0)
    return _named_like(np.linalg.slogdet, sign, ops.log_matrix_determinant(a))


@linalg()
def cholesky(a: Any, *, upper: bool = False) -> Any:
    factor = ops.cholesky(_symmetric(a.mT if upper else a))
    return factor.mT if upper else factor


@linalg()
def qr(a: Any, mode: str = "reduced") -> Any:
    supports(mode in ("reduced", "complete", "r"), f"mode={mode!r}")
    q, r = ops.qr(a, full_matrices=mode == "complete")
    return r if mode == "r" else _named_like(np.linalg.qr, q, r)


@linalg()
def svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    a = _symmetric(a) if hermitian else a
    if not compute_uv:
        return ops.svd(a)[0]
    s, u, v = ops.svd(a, full_matrices=bool(full_matrices), compute_uv=True)
    return _named_like(np.linalg.svd, u, s, v.mT)


@linalg()
def svdvals(x: Any) -> Any:
    return svd(x, compute_uv=False)


@linalg()
def eigh(a: Any, UPLO: str = "L") -> Any:
    return _named_like(np.linalg.eigh, *ops.self_adjoint_eig(a.mT if UPLO.upper() == "U" else a))


@linalg()
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return ops.self_adjoint_eig(a.mT if UPLO.upper() == "U" else a, compute_v=False)[0]


def _is_significant(s: Any, share: Any) -> Any:
    return s > asarray(share)[..., None] * s[..., :1]


def _rounding(a: Any) -> Any:
    return max(a.shape[-2:]) * np.finfo(a.dtype).eps


@linalg()
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = 1e-15) -> Any:
    u, s, vh = np.linalg.svd(a := floating(a), full_matrices=False, hermitian=hermitian)
    share = rcond if rcond is not None else _rounding(a) if rtol is None else rtol
    return vh.mT @ (np.where(_is_significant(s, share), 1 / s, 0)[..., None] * u.mT)


@linalg()
def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    a = np.atleast_2d(floating(A))
    s = svd(a, compute_uv=False, hermitian=hermitian and np.ndim(A) > 1)
    if tol is not None:
        return np.sum(s > asarray(tol)[..., None], -1)
    return np.sum(_is_significant(s, _rounding(a) if rtol is None else rtol), -1)


@linalg()
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    a, b = map(traced, promoted(floating(a), floating(b)))
    columns, share = b.reshape(len(b), -1), max(a.shape) * np.finfo(float).eps
    if rcond is None:
        x = ops.lstsq(a, columns)
    else:
        x = pinv(a, share := np.finfo(float).eps if rcond < 0 else rcond) @ columns
    rank = asarray(matrix_rank(asarray(a, float), rtol=share), np.int32)
    residuals = np.sum((a @ x - columns) ** 2, 0)
    has_residuals = np.broadcast_to((rank == a.shape[1]) & (len(a) > a.shape[1]), residuals.shape)
    return x.reshape(-1, *b.shape[1:]), residuals[has_residuals], rank, svdvals(a)


@linalg()
def vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x = floating(x)
    named: Any = {"axis": axes_of(axis, x.ndim), "keepdims": bool(keepdims)}
    if ord in (1, 2):
        return (ops.reduce_norm1 if ord == 1 else ops.reduce_norm2)(x, **named)
    if ord == 0:
        return np.sum(x != 0, dtype=x.dtype, **named)
    if ord in (np.inf, -np.inf):
        return np.max(abs(x), initial=0, **named) if ord > 0 else np.min(abs(x), **named)
    return np.sum(abs(x) ** ord, **named) ** (1 / ord)


@linalg()
def matrix_norm(x: Any, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    if ord in ("fro", "f"):
        y = vector_norm(x, axis=(-2, -1))
    elif ord == "nuc":
        y = svdvals(x).sum(-1)
    elif abs(ord) in (1, 2, np.inf):
        sizes = svdvals(x) if abs(ord) == 2 else abs(floating(x)).sum(-2 if abs(ord) == 1 else -1)
        y = sizes.max(-1) if ord > 0 else sizes.min(-1)
    else:
        raise ValueError(f"matrices have no norm of the order {ord!r}")
    return y[..., None, None] if keepdims else y


@linalg()
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axes = axes_of(axis, np.ndim(x))
    if ord is None or len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    y = matrix_norm(np.moveaxis(x, axes, (-2, -1)), ord=ord)
    return np.expand_dims(y, axes) if keepdims else y


@linalg()
def cond(x: Any, p: Any = None) -> Any:
    if p not in (None, 2, -2):
        return matrix_norm(x, ord=p) * matrix_norm(inv(x), ord=p)
    s = svdvals(x)
    return s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
