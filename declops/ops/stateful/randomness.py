"""Random arrays, dropout, shuffling and cropping.

Every op here takes `rng=`: an int seed, a `RandomGenerator`, which advances, or a
`numpy.random.Generator`. Without it, and without a `seed` argument, each call draws afresh from the
process's default generator.

The bits are those of Philox4x32-10, keyed on each element's position in C order, so one seed gives
one result for any thread count and memory layout. Masks, permutations, offsets and uniform values
are the same on every processor; normal and exponential values may differ in their last bits. The
streams are not libnd4j's.

A distribution takes the list `shape`, and gives independent elements of the float type `dtype`. By
default that is the type of `shape` if it is floating, and else float64.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Annotated, Any, TypeAlias

import numpy as np

from declops.base import dtypes, layouts
from declops.base.dtypes import FLOAT64, DType
from declops.base.errors import Status, require
from declops.declaration import declare
from declops.ops.common.checks import check_min_rank, require_of_settings
from declops.ops.movement.indexing import gather
from declops.ops.movement.scatters import scatter_upd
from declops.ops.pointwise.conditions import where
from declops.ops.pointwise.identities import zeros_as
from declops.planning import (
    Strided,
    Tensor,
    elementwise,
    empty,
    integers_in,
    launch,
    random_key,
    shapes_only,
)
from declops.schema.annotations import (
    ABOVE_ZERO,
    AS_INPUT,
    FINITE,
    I_ARG,
    Convert,
    Floats,
    IArg,
    Range,
    Raw,
    Setting,
    read_dtype,
)

Finite: TypeAlias = Annotated[Setting, FINITE]
NotNegative: TypeAlias = Annotated[Setting, Range(0, FINITE.maximum)]
Rate: TypeAlias = Annotated[Setting, Range(ABOVE_ZERO, FINITE.maximum)]
Probability: TypeAlias = Annotated[Setting, Range(0, 1)]
Keep: TypeAlias = Annotated[Setting, Range(ABOVE_ZERO, 1)]


def _float_type(value: Any) -> DType | None:
    if not isinstance(value, np.dtype) and value == 0:
        return None
    if not dtypes.is_float(dtype := read_dtype(value)):
        raise ValueError
    return dtype


FloatType: TypeAlias = Annotated[DType | None, I_ARG, Convert(_float_type, "dtype")]

distribution = partial(declare, rng=True, gradient=lambda grad, y, shape, **arguments: None)

_UNIFORM, _NORMAL, _EXPONENTIAL = range(3)


def _result_type(shape: Tensor, dtype: DType | None) -> DType:
    return dtypes.floating(shape.dtype) if dtype is None else dtype


def _working_array(shape: Tensor, dtype: DType) -> Tensor:
    return empty(integers_in(shape, "shape"), dtypes.widened(dtype))


def _draw(kind: int, shape: Tensor, dtype: DType, seed: int = 0, **parameters: Any) -> Tensor:
    y = _working_array(shape, dtype)
    fields: dict[str, Any] = {"offset": 0, "low": 0, "high": 0} | parameters
    launch(
        "draw",
        y.dtype,
        y=y,
        count=y.size,
        key=random_key(seed or None),
        distribution=kind,
        **fields,
    )
    return y.astype(dtype)


def _drop(x: Tensor | None, y: Tensor, keep: Probability, key: Tensor) -> Tensor:
    """Fill `y` with `x / keep`, or with 1, at the positions that are kept."""
    if not isinstance(keep, Tensor) and keep == 1:
        return y.assign(1 if x is None else x)
    launch("dropout", y.dtype, x=x, y=y, count=y.size, key=key, keep=keep, may_overwrite=["x"])
    return y


def _next_above(x: Tensor) -> Tensor:
    bits = (x + 0).reinterpret(dtypes.as_dtype(f"i{x.dtype.itemsize}"))  # -0 becomes 0
    above: Tensor = where(bits < 0, bits - 1, bits + 1)
    return above.reinterpret(x.dtype)


def _values_within(low: Tensor, high: Tensor, dtype: DType) -> tuple[Tensor, Tensor]:
    """The first and the last value of `dtype` that are in `[low, high)`, also once `high` is
    rounded; or, if there is none, the nearest to `low`."""
    nearest, end = low.astype(dtype), high.astype(dtype)
    first = where(nearest.astype(FLOAT64) >= low, nearest, _next_above(nearest))
    last = where(nearest == end, nearest, -_next_above(-end)).astype(FLOAT64)
    return elementwise("minimum", first.astype(FLOAT64), last), last


@distribution()
def randomuniform(
    shape: Raw,
    *,
    low: Annotated[Finite, AS_INPUT] = 0.0,
    high: Annotated[Finite, AS_INPUT] = 1.0,
    dtype: FloatType = None,
    seed: IArg = 0,
) -> Tensor:
    """Uniform values from `low` up to but without `high`.

    No value is `high`, even after rounding to `dtype`, unless the two are equal: then all are. A
    `seed` other than 0 serves where there is no `rng=`.

    libnd4j checks no argument.

    >>> y = ops.randomuniform([1000], low=2, high=3)
    >>> bool(2 <= y.min() and y.max() < 3)
    True
    """
    require_of_settings(low <= high, "low must not exceed high")
    dtype = _result_type(shape, dtype)
    largest = dtypes.largest(dtype)
    low, high = (
        elementwise("clip", empty([], FLOAT64).assign(x), -largest, largest) for x in (low, high)
    )
    first, last = _values_within(low, high, dtype)
    half_span = high / 2 - first / 2
    return _draw(
        _UNIFORM, shape, dtype, seed, offset=first / 2, scale=half_span, low=first, high=last
    )


@distribution(aliases=["randomnormal"])
def random_normal(
    shape: Raw, *, mean: Finite = 0.0, stddev: NotNegative = 1.0, dtype: FloatType = None
) -> Tensor:
    """Normal values.

    libnd4j has no `dtype`, and checks no argument.

    >>> round(ops.random_normal([10000], mean=5, rng=1).mean().item(), 1)
    5.0
    """
    return _draw(_NORMAL, shape, _result_type(shape, dtype), offset=mean, scale=stddev)


@distribution()
def random_exponential(shape: Raw, *, rate: Rate = 1.0, dtype: FloatType = None) -> Tensor:
    """Exponential values, whose mean is `1 / rate`. The rate must be positive.

        density(v) = rate * exp(-rate * v),  v >= 0

    libnd4j gives values of the distribution function, not draws.

    >>> round(ops.random_exponential([10000], rate=2, rng=1).mean().item(), 1)
    0.5
    """
    return _draw(_EXPONENTIAL, shape, _result_type(shape, dtype), scale=1 / rate)


@distribution()
def random_bernoulli(shape: Raw, *, p: Probability = 0.5, dtype: FloatType = None) -> Tensor:
    """1 with probability `p`, and else 0.

    libnd4j has no `dtype`, and does not check `p`.

    >>> ops.random_bernoulli([3], p=1)
    array([1., 1., 1.])
    """
    dtype = _result_type(shape, dtype)
    return _drop(None, _working_array(shape, dtype), p, random_key()).astype(dtype)


def _dropout_gradient(grad: Any, y: Any, x: Any, noise_shape: Any, **arguments: Any) -> Any:
    return dropout(grad, noise_shape, **arguments)


@declare(family="configurable", inplace=True, rng=True, gradient=_dropout_gradient)
def dropout(
    x: Floats,
    noise_shape: Raw | None = None,
    *,
    keep: Keep,
    seed: IArg | None = None,
) -> Tensor:
    """Zero elements at random, and scale up the others so that the mean stays.

        y = x / keep with probability keep, and else exactly 0

    `keep` is in `(0, 1]`. With the list `noise_shape`, a mask of that shape is broadcast to `x`:
    `[n, 1]` keeps or drops whole rows. The mask depends only on the shape, `keep` and the seed, so
    the same call on a gradient is the backward pass. `rng=` overrides `seed`.

    libnd4j needs a generator as well as the seed.

    >>> np.unique(ops.dropout(np.ones(100), keep=0.25, rng=1))
    array([0., 4.])
    """
    y, key = empty(x.shape, x.dtype), random_key(seed)
    if noise_shape is None or (shapes_only() and not noise_shape.is_known):
        return _drop(x, y, keep, key)
    shape = integers_in(noise_shape, "noise_shape", decides_shape=False)
    message = f"noise_shape is {shape}, but must broadcast to the shape of x, {x.shape}"
    require(layouts.broadcasts_to(shape, x.shape), Status.BAD_SHAPE, message)
    mask = _drop(None, empty(shape, x.dtype), keep, key)
    return elementwise("apply_mask", x, mask, keep)


def _shuffle_gradient(grad: Any, y: Any, x: Any) -> Any:
    sources = random_shuffle(np.arange(x.shape[0]))
    return scatter_upd(grad, sources, grad)


@declare(family="plain", inplace=True, rng=True, gradient=_shuffle_gradient)
def random_shuffle(x: Raw) -> Tensor:
    """The slices along axis 0 in a random order, every order being equally likely.

    The order depends only on their number and on the generator, so one seed shuffles examples and
    their labels alike. A 0-d `x` is refused.

    libnd4j needs a generator, and its threads race.

    >>> sorted(ops.random_shuffle([1, 2, 3]).tolist())
    [1, 2, 3]
    """
    check_min_rank(x, 1)
    key = random_key()
    if not x.size:
        return x
    sources = empty(x.shape[:1], dtypes.INT64)
    launch("permutation", dtypes.INT64, y=sources, count=sources.size, key=key)
    shuffled: Tensor = gather(x, sources, axis=0)
    return shuffled


def _crop_gradient(grad: Any, y: Any, x: Any, shape: Any, *, seed: int) -> Any:
    size = math.prod(x.shape)
    sources = random_crop(np.arange(size).reshape(x.shape), shape, seed=seed)
    return scatter_upd(zeros_as(x).reshape((size,)), sources, grad).reshape(x.shape)


@declare(rng=True, gradient=_crop_gradient)
def random_crop(x: Raw, shape: Raw, *, seed: IArg = 0) -> Tensor:
    """A block of `x`, at an offset that is uniform and independent along each axis.

    The list `shape` has one length for each axis of `x`, from 0 up to that of `x`. A `seed` other
    than 0 serves where there is no `rng=`.

    libnd4j shifts along the last axis only, and not uniformly.

    >>> np.diff(ops.random_crop(np.arange(100), [3]))
    array([1, 1])
    """
    lengths = integers_in(shape, "shape")
    slack = [whole - part for whole, part in zip(x.shape, lengths, strict=False)]
    fits = len(lengths) == x.ndim and min([0, *lengths, *slack]) == 0
    message = f"shape is {lengths}, but must be that of a block within x, {x.shape}"
    require(fits, Status.BAD_SHAPE, message)
    y = empty(lengths, x.dtype)
    run_rank = 0  # the axes from this one on are copied as one contiguous run
    while not layouts.same_layout(lengths[run_rank:], x.strides[run_rank:], y.strides[run_rank:]):
        run_rank += 1
    launch(
        "crop",
        dtypes.INT64,
        x=Strided(x),
        y=y,
        key=random_key(seed or None),
        rank=x.ndim,
        shape=lengths,
        strides=[stride * x.dtype.itemsize for stride in x.strides],
        slack=slack,
        run_rank=run_rank,
        runs=math.prod(lengths[:run_rank]),
        run_bytes=math.prod(lengths[run_rank:]) * x.dtype.itemsize,
    )
    return y
