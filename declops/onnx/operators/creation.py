"""Constants, ranges and random numbers."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from declops.base import dtypes
from declops.onnx.reading import dtype_of
from declops.onnx.table import (
    cast,
    integers,
    number,
    operator,
    ops,
    sized,
)


@operator("Constant")
def constant(
    *,
    value: Any = None,
    value_float: Any = None,
    value_floats: Any = None,
    value_int: Any = None,
    value_ints: Any = None,
) -> Any:
    floats = [np.array(x, np.float32) for x in (value_float, value_floats) if x is not None]
    whole = [np.array(x, np.int64) for x in (value_int, value_ints) if x is not None]
    (found,) = [value] if value is not None else floats + whole
    return found


@operator("ConstantOfShape")
def constant_of_shape(shape: Any, *, value: Any = None) -> Any:
    return np.full(sized(integers(shape)), np.float32(0) if value is None else value.reshape(()))


@operator("EyeLike")
def eye_like(x: Any, *, dtype: int = 0, k: int = 0) -> Any:
    rows, columns = x.shape
    return np.eye(rows, columns, k, dtype_of(dtype) if dtype else x.dtype)


@operator("Range")
def range_(start: Any, limit: Any, delta: Any, *, stash_type: int = 1) -> Any:
    first, end, step = map(number, (start, limit, delta))
    is_float = dtypes.is_float(start.dtype)
    (count,) = sized(
        [max(math.ceil((end - first) / step) if is_float else -((first - end) // step), 0)]
    )
    return (first + np.arange(count) * step).astype(start.dtype)


def _rng(seed: float | None) -> int | None:
    return None if seed is None else hash(seed) % 2**63


@operator("RandomUniform", is_random=True)
def uniform(
    *, shape: Any, dtype: Any = 1, low: float = 0, high: float = 1, seed: Any = None
) -> Any:
    dtype = dtype_of(dtype) if isinstance(dtype, int) else dtype
    return ops.randomuniform(
        np.array(sized(shape), int), low=low, high=high, dtype=dtype, rng=_rng(seed)
    )


@operator("RandomNormal", is_random=True)
def normal(
    *, shape: Any, dtype: Any = 1, mean: float = 0, scale: float = 1, seed: Any = None
) -> Any:
    dtype = dtype_of(dtype) if isinstance(dtype, int) else dtype
    return ops.random_normal(
        np.array(sized(shape), int), mean=mean, stddev=scale, dtype=dtype, rng=_rng(seed)
    )


def _like(draw: Callable[..., Any], x: Any, *, dtype: int = 0, **attributes: Any) -> Any:
    return draw(shape=x.shape, dtype=dtype or x.dtype, **attributes)


operator("RandomUniformLike", is_random=True)(functools.partial(_like, uniform))
operator("RandomNormalLike", is_random=True)(functools.partial(_like, normal))


@operator("Bernoulli", is_random=True)
def bernoulli(p: Any, *, dtype: int = 0, seed: Any = None) -> Any:
    draws = uniform(shape=p.shape, dtype=dtypes.FLOAT64, seed=seed)
    return cast(ops.less(draws, p), dtype_of(dtype) if dtype else p.dtype)


@operator("Multinomial", is_random=True)
def multinomial(logits: Any, *, dtype: int = 6, sample_size: int = 1, seed: Any = None) -> Any:
    _, count = sized([len(logits), sample_size])
    return ops.random_multinomial(
        logits, count=count, batch_axis=0, dtype=dtype_of(dtype), rng=_rng(seed)
    )
