"""The special functions, by slow series that the kernels do not use."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference
from declops.testing.differences import gradient_of

# These ops are costly enough to be shared among threads at a small size.
SHAPES = [(), (0, 3), (2, 5), (23, 29)]
TERMS = np.arange(400.0)

log_gamma = np.vectorize(math.lgamma, otypes=[float])


def beta_samples(draw: Draw) -> Iterator[Sample]:
    for shape in SHAPES:
        a, b = draw.uniform(0.05, 9, 2, *shape)
        yield Sample(a, b, draw.uniform(0.02, 0.98, *shape))
    yield Sample(draw.uniform(1, 9, 3, 1), draw.uniform(1, 9), draw.uniform(0.1, 0.9, 4))


def _lower_beta(a: Array, b: Array, x: Array) -> Any:
    """By the hypergeometric series, whose terms are positive and end up falling as x^k."""
    ratios = x[..., None] * ((a + b)[..., None] + TERMS) / (a[..., None] + 1 + TERMS)
    front = x**a * (1 - x) ** b * np.exp(log_gamma(a + b) - log_gamma(a + 1) - log_gamma(b))
    return front * (1 + np.cumprod(ratios, -1).sum(-1))


@reference(samples=beta_samples, integers=False)
def betainc(a: Array, b: Array, x: Array) -> Any:
    return np.where(x < 0.5, _lower_beta(a, b, x), 1 - _lower_beta(b, a, np.asarray(1 - x)))


def zeta_samples(draw: Draw) -> Iterator[Sample]:
    for shape in SHAPES:
        yield Sample(draw.uniform(1.6, 8, *shape), draw.uniform(0.6, 20, *shape))
    yield Sample(draw.uniform(1.6, 8, 3, 1), draw.uniform(0.6, 3, 4))


@reference(samples=zeta_samples)
def zeta(x: Array, q: Array) -> Any:
    """Many terms, and the midpoint rule for the rest."""
    end = q + len(TERMS) - 0.5
    rest = end ** (1 - x) / (x - 1) - x * end ** (-x - 1) / 24
    return ((q[..., None] + TERMS) ** -x[..., None]).sum(-1) + rest


def polygamma_samples(draw: Draw) -> Iterator[Sample]:
    for shape in SHAPES:
        yield Sample(draw.integers(0, 4, *shape), draw.uniform(0.6, 9, *shape))
    yield Sample(draw.integers(0, 3, 3, 1), draw.uniform(0.6, 9, 4))


@reference(samples=polygamma_samples)
def polygamma(n: Array, x: Array) -> Any:
    end = x + len(TERMS) - 0.5
    digamma = np.log(end) + end**-2 / 24 - (1 / (x[..., None] + TERMS)).sum(-1)
    order = np.asarray(n + 1.0)
    return np.where(n == 0, digamma, (-1) ** order * np.exp(log_gamma(order)) * zeta(order, x))


gradient_of("betainc")
gradient_of("zeta")


def _off_the_poles(draw: Draw) -> Iterator[Sample]:
    for shape in SHAPES:
        yield Sample(draw.uniform(0.6, 14, *shape))
    yield Sample(draw.uniform(0.2, 0.8, 9) - np.arange(9))


reference("lgamma", samples=_off_the_poles, integers=False)(log_gamma)


@reference(samples=_off_the_poles, integers=False)
def digamma(x: Array) -> Any:
    return polygamma(np.zeros((), int), x)


def _gamma_samples(draw: Draw) -> Iterator[Sample]:
    for shape in SHAPES:
        yield Sample(*draw.uniform(0.6, 12, 2, *shape))
    yield Sample(draw.uniform(0.6, 40, 3, 1), draw.uniform(0.6, 40, 4))


@reference(samples=_gamma_samples)
def igamma(a: Array, x: Array) -> Any:
    terms = np.cumprod(x[..., None] / (a[..., None] + 1 + TERMS), -1)
    return x**a * np.exp(-x - log_gamma(a + 1)) * (1 + terms.sum(-1))


reference("igammac", samples=_gamma_samples)(lambda a, x: 1 - igamma(a, x))
