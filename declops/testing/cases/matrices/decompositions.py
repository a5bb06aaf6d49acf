"""Singular values, eigenvalues, QR, least squares and square roots."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, judge, reference
from declops.testing.comparing import TOLERANCES, assert_close, expect


def _widened(results: Any) -> tuple[float, list[Array]]:
    return TOLERANCES[results[0].dtype.name] * 10, [y.astype(np.float64) for y in results]


def _expect_orthonormal(columns: Array, tolerance: float) -> None:
    products = columns.mT @ columns
    assert_close(products, np.eye(products.shape[-1]) + 0 * products, tolerance)


def _svd_samples(draw: Draw) -> Iterator[Sample]:
    for shape in (5, 3), (2, 3, 6), (3, 4, 4), (2, 0, 3):
        yield Sample(draw.normal(*shape), full_matrices=True)
        yield Sample(draw.normal(*shape), compute_uv=True, full_matrices=shape[-1] == shape[-2])


@judge(samples=_svd_samples)
def svd(results: Any, x: Array, *, compute_uv: bool, **others: Any) -> None:
    tolerance, (s, *vectors) = _widened(results)
    expect(len(vectors) == 2 * compute_uv, f"there are {len(results)} outputs")
    gram = x.mT @ x if x.shape[-1] < x.shape[-2] else x @ x.mT
    assert_close(s * s, np.linalg.eigvalsh(gram)[..., ::-1], tolerance)
    if compute_uv:
        u, v = (each[..., : s.shape[-1]] for each in vectors)
        assert_close((u * s[..., None, :]) @ v.mT, x, tolerance)
        for each in vectors:
            _expect_orthonormal(each, tolerance)


def _qr_samples(draw: Draw) -> Iterator[Sample]:
    for shape in (5, 3), (2, 3, 6), (3, 4, 4), (2, 0, 3):
        yield Sample(draw.normal(*shape), full_matrices=shape[-2] <= shape[-1])
    yield Sample(draw.normal(6, 2).astype(np.float32), full_matrices=True)


@judge(samples=_qr_samples)
def qr(results: Any, x: Array, *, full_matrices: bool) -> None:
    tolerance, (q, r) = _widened(results)
    expect(q.shape[-1] == (x.shape[-2] if full_matrices else min(x.shape[-2:])), f"q is {q.shape}")
    expect(not np.tril(r, -1).any(), "r is no upper triangle")
    _expect_orthonormal(q, tolerance)
    assert_close(q @ r, x, tolerance)


def _squares(draw: Draw, **arguments: Any) -> Iterator[Sample]:
    return (
        Sample(draw.normal(*shape), **arguments)
        for shape in ((1, 1), (5, 5), (2, 3, 4, 4), (2, 0, 0))
    )


@judge(samples=lambda draw: [*_squares(draw), *_squares(draw, compute_v=False)])
def self_adjoint_eig(results: Any, x: Array, *, compute_v: bool) -> None:
    tolerance, (values, *vectors) = _widened(results)
    x = np.tril(x) + np.tril(x, -1).mT
    expect(len(vectors) == compute_v, f"there are {len(results)} outputs")
    assert_close(values, np.sort(np.linalg.eigvals(x).real), tolerance)
    for each in vectors:
        _expect_orthonormal(each, tolerance)
        assert_close((each * values[..., None, :]) @ each.mT, x, tolerance)


@judge(samples=_squares)
def eig(results: Any, x: Array) -> None:
    tolerance, pairs = _widened(results)
    values, vectors = (pair @ [1, 1j] for pair in pairs)
    assert_close(np.linalg.norm(vectors, axis=-2), np.ones(values.shape), tolerance)
    expect((abs(x @ vectors - vectors * values[..., None, :]) < tolerance).all(), "x @ v is not λv")
    expect((abs(values.sum(-1) - np.linalg.trace(x)) < tolerance).all(), "an eigenvalue is missing")


def _fits(draw: Draw) -> Iterator[Sample]:
    for of_a, of_b in ((7, 3), (7, 2)), ((2, 2, 6), (2, 1)), ((9, 4), (3, 9, 2)):
        for arguments in {}, {"ridge": 0.5}, {"ridge": 0.5, "fast": False}:
            yield Sample(draw.normal(*of_a), draw.normal(*of_b), **arguments)


@reference("lstsq", "solve_ls", samples=_fits, integers=False, extremes=False)
def lstsq(a: Array, b: Array, *, ridge: float, fast: bool) -> Any:
    """By the normal equations of the shorter side."""
    shift = ridge * fast * np.eye(min(a.shape[-2:]))
    if a.shape[-2] < a.shape[-1]:
        return a.mT @ np.linalg.solve(a @ a.mT + shift, b)
    return np.linalg.solve(a.mT @ a + shift, a.mT @ b)


def _rooted(draw: Draw) -> Iterator[Sample]:
    for shape in (1, 1), (2, 3, 3), (7, 7):
        root = 3 * np.eye(shape[-1]) + draw.normal(*shape) / 2
        yield from (Sample(root @ root), Sample(root @ root.mT))
    yield Sample([[4.0, 1.0, 0.0], [0.0, 4.0, 1.0], [0.0, 0.0, 4.0]])  # it has one eigenvector


@judge(samples=_rooted)
def sqrtm(results: Any, x: Array) -> None:
    tolerance, (root,) = _widened(results)
    assert_close(root @ root, x, tolerance)
    expect((np.linalg.eigvals(root).real > 0).all(), "the root is not the principal one")
