"""Cholesky and LU factors, and what they give."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, judge, reference
from declops.testing.cases.matrices.linear_algebra import square_samples
from declops.testing.comparing import TOLERANCES, assert_close, expect


def positive_samples(draw: Draw) -> Iterator[Sample]:
    for sample in square_samples(draw):
        (x,) = sample.inputs
        yield Sample(x @ x.mT)


def _symmetric_part(x: Array) -> Any:
    return (x + x.mT) / 2


@reference(samples=positive_samples, integers=False)
def cholesky(x: Array) -> Any:
    return np.linalg.cholesky(_symmetric_part(x))


@reference(samples=positive_samples, integers=False, tolerance=10)
def logdet(x: Array) -> Any:
    return np.log(np.linalg.eigvalsh(_symmetric_part(x))).sum(-1)


@reference(samples=square_samples, integers=False, tolerance=10)
def log_matrix_determinant(x: Array) -> Any:
    return np.linalg.slogdet(x).logabsdet


@judge(samples=square_samples)
def lu(results: Any, x: Array, *, dtype: Any) -> None:
    factors, rows = results[0].astype(np.float64), results[1]
    lower = np.tril(factors, -1) + np.eye(x.shape[-1])
    expect((np.sort(rows) == np.arange(x.shape[-1])).all(), "rows is no permutation")
    expect((abs(lower) <= 1).all(), "a pivot was not the largest of its column")
    ordered = np.take_along_axis(x, rows[..., None], -2)
    assert_close(lower @ np.triu(factors), ordered, 10 * TOLERANCES[results[0].dtype.name])


def _systems(draw: Draw) -> Iterator[Sample]:
    for k, sample in enumerate(square_samples(draw)):
        (a,) = sample.inputs
        yield Sample(a, draw.normal(*a.shape[:-1], [1, 3, 9, 70][k % 4]), adjoint=k % 3 == 1)
    for of_a, of_b, n in ((), (19,), 3), ((2, 1), (3,), 4), ((3,), (), 12):
        yield Sample(np.eye(n) + draw.normal(*of_a, n, n) / n / 2, draw.normal(*of_b, n, 2))


@reference(samples=_systems, integers=False, extremes=False, tolerance=4)
def solve(a: Array, b: Array, *, adjoint: bool) -> Any:
    return np.linalg.solve(a.mT if adjoint else a, b)


def _triangles(draw: Draw) -> Iterator[Sample]:
    flags = list(product([False, True], repeat=3))
    sizes: list[Any] = [((2,), n, 3) for n in (4, 21) for _ in flags]
    sizes += [((), 1, 1), ((1400,), 3, 1), ((), 7, 19), ((2,), 0, 2), ((), 170, 1), ((), 150, 130)]
    for k, (batch, n, columns) in enumerate(sizes):
        a = 2 * np.eye(n) + draw.uniform(-1, 1, *batch, n, n) / max(n, 1) ** 0.5
        lower, adjoint, unit_diagonal = flags[k % 8]
        yield Sample(
            a,
            draw.normal(*batch, n, columns),
            lower=lower,
            adjoint=adjoint,
            unit_diagonal=unit_diagonal,
        )


@reference(samples=_triangles, integers=False, extremes=False)
def triangular_solve(a: Array, b: Array, *, lower: bool, adjoint: bool, unit_diagonal: bool) -> Any:
    a = np.where(np.eye(a.shape[-1]) * unit_diagonal, 1, np.tril(a) if lower else np.triu(a))
    return solve(a, b, adjoint=adjoint)
