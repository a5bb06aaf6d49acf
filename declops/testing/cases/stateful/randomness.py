"""Random ops. A statistic may be six standard errors from its expectation."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array, is_float
from declops.testing.case import ELEMENTWISE_SHAPES, Draw, Sample, Samples, judge
from declops.testing.comparing import TOLERANCES, assert_close, expect


def _expect_share(events: Any, probability: float) -> None:
    """That independent events are as frequent as they should be."""
    count = np.size(events)
    allowed = 6 * np.sqrt(count * probability * (1 - probability)) + 1
    expect(abs(np.sum(events) - count * probability) <= allowed, f"the share is not {probability}")


def _shapes(**arguments: float) -> Samples:
    def samples(draw: Draw) -> Iterator[Sample]:
        yield from (Sample(np.array(shape, int), **arguments) for shape in ELEMENTWISE_SHAPES)
        yield Sample([200.0, 31.0])
        yield Sample([131, 257], dtype="float32", **arguments)

    return samples


def _expect_quantiles(
    results: list[Array], shape: Array, dtype: Any, quantiles: dict[float, float]
) -> None:
    (y,) = results
    expect(y.shape == tuple(shape.flat), f"the shape is {y.shape}")
    expect(y.dtype == dtype if dtype else is_float(y.dtype), f"the type is {y.dtype}")
    for probability, value in quantiles.items():
        _expect_share(y < value, probability)


@judge(samples=_shapes(low=-2, high=6))
def randomuniform(
    results: Any, shape: Array, *, low: float, high: float, dtype: Any, seed: int
) -> None:
    _expect_quantiles(results, shape, dtype, {p: low + p * (high - low) for p in (0.1, 0.5, 0.8)})
    expect(((low <= results[0]) & (results[0] < high)).all(), "a value is out of range")


@judge(samples=_shapes(mean=3, stddev=2))
def random_normal(results: Any, shape: Array, *, mean: float, stddev: float, dtype: Any) -> None:
    standard = {0.02275: -2, 0.5: 0, 0.84134: 1}
    _expect_quantiles(results, shape, dtype, {p: mean + z * stddev for p, z in standard.items()})


@judge(samples=_shapes(rate=4))
def random_exponential(results: Any, shape: Array, *, rate: float, dtype: Any) -> None:
    _expect_quantiles(results, shape, dtype, {p: -np.log1p(-p) / rate for p in (0, 0.3, 0.95)})


@judge(samples=_shapes(p=0.2))
def random_bernoulli(results: Any, shape: Array, *, p: float, dtype: Any) -> None:
    _expect_quantiles(results, shape, dtype, {1 - p: 0.5})
    expect(np.isin(results[0], (0, 1)).all(), "a value is neither 0 nor 1")


def _dropout_samples(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(draw.uniform(1, 2, *shape), keep=0.7) for shape in ELEMENTWISE_SHAPES)
    yield Sample(draw.uniform(1, 2, 40, 3, 5), [40, 1, 5], keep=0.4)
    yield Sample(draw.uniform(1, 2, 9), keep=1)


@judge(samples=_dropout_samples)
def dropout(results: Any, x: Array, noise_shape: Any, *, keep: float, seed: Any) -> None:
    (y,) = results
    kept = y != 0
    assert_close(y, kept * x / keep, TOLERANCES[y.dtype.name])
    if noise_shape is not None and noise_shape.size == x.ndim:
        mask = kept[tuple(map(slice, noise_shape))]
        expect((kept == mask).all(), "the mask is not broadcast")
        kept = mask
    _expect_share(kept, keep)


def _numbered(*shape: int) -> Array:
    return np.arange(np.prod(shape), dtype=float).reshape(shape)


def _shuffle_samples(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(_numbered(*shape)) for shape in [(0, 2), (1, 5), (300,), (700, 3, 11)])


@judge(samples=_shuffle_samples)
def random_shuffle(results: Any, x: Array) -> None:
    (y,) = results
    expect(sorted(y.tolist()) == x.tolist(), "the slices are not those of x")
    expect(len(x) < 20 or not x.size or (y != x).any(), "nothing moved")


def _crop_samples(draw: Draw) -> Iterator[Sample]:
    for whole, part in [((), ()), ((9,), (0,)), ((7, 8, 3), (2, 5, 3)), ((300, 301), (250, 200))]:
        yield Sample(_numbered(*whole), np.array(part, int))


@judge(samples=_crop_samples)
def random_crop(results: Any, x: Array, shape: Array, *, seed: int) -> None:
    (y,) = results
    expect(y.shape == tuple(shape.flat), f"the shape is {y.shape}")
    if y.size:
        corner = np.unravel_index(np.argmax(x == y.flat[0]), x.shape)
        block = x[tuple(slice(start, start + n) for start, n in zip(corner, y.shape, strict=True))]
        expect(np.array_equal(y, block), "the result is no block of x")


def _parameters(*values: float) -> Samples:
    def samples(draw: Draw) -> Iterator[Sample]:
        yield from (Sample(np.array(shape, int), values) for shape in [(), (0, 3), (2, 5), (9001,)])
        yield Sample([3000], values[-1], dtype="float32")

    return samples


def _by_parameter(y: Array, shape: Array, parameters: Array) -> Any:
    expect(y.shape == (*shape.flat, *parameters.shape), f"the shape is {y.shape}")
    return zip(
        y.reshape(-1, max(parameters.size, 1)).T, parameters.astype(float).flat, strict=False
    )


@judge(
    samples=lambda draw: [
        *_parameters(0.5, 1, 2, 30)(draw),
        Sample([5000], [[1.0], [3.0]], [0.5, 4.0]),
    ]
)
def random_gamma(results: Any, shape: Array, alpha: Array, rate: Any, **_: Any) -> None:
    scaled = results[0] * (1.0 if rate is None else rate)
    for y, a in _by_parameter(scaled, shape, alpha + 0 * (0 if rate is None else rate)):
        for x in a / 2, a, a + a**0.5:  # for these shapes, the tail has a closed form
            whole = sum(math.exp(-x) * x**k / math.factorial(k) for k in range(int(a)))
            _expect_share(y > x, math.erfc(x**0.5) if a == 0.5 else whole)


@judge(samples=_parameters(0, 0.3, 9.5, 10, 75, 1000))
def random_poisson(results: Any, shape: Array, rate: Array, **_: Any) -> None:
    for y, mean in _by_parameter(results[0], shape, rate):
        for most in int(mean - mean**0.5), int(mean), int(mean + 2 * mean**0.5):
            logs = [k * math.log(mean or 1) - mean - math.lgamma(k + 1) for k in range(most + 1)]
            _expect_share(y <= most, min(sum(map(math.exp, logs)), 1))


def _logits(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw.normal(3, 5) - 20, count=4000, batch_axis=0)
    yield Sample([[0.0, -np.inf], [-np.inf, 1.0], [2.0, -np.inf]], count=500, dtype="int32")


@judge(samples=_logits)
def random_multinomial(
    results: Any, logits: Array, *, count: int, batch_axis: int, dtype: Any
) -> None:
    rows, draws = (np.moveaxis(each, batch_axis, 0) for each in (logits, results[0]))
    expect(draws.shape == (len(rows), count), f"the shape is {results[0].shape}")
    for row, classes in zip(rows, draws, strict=True):
        for k, probability in enumerate(np.exp(row - np.logaddexp.reduce(row))):
            _expect_share(classes == k, probability)
