"""The casts: NumPy's, except that floats saturate on their way to an integer."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from declops.base.dtypes import BY_CODE, Array
from declops.testing.case import ELEMENTWISE_SHAPES, Draw, Sample, each_shape, reference


def to_every_type(draw: Draw) -> Iterator[Sample]:
    for code in BY_CODE:
        yield Sample(40 * draw.normal(3, 23), dtype=code)
    yield Sample(draw.normal(131, 257), dtype="float32")


@reference(samples=to_every_type)
def cast(x: Array, *, dtype: Any) -> Array:
    if x.dtype.kind != "f" or np.dtype(dtype).kind not in "iu":
        return x.astype(dtype)
    limits = np.iinfo(dtype)
    too_high = x >= float(limits.max)
    fitted = np.where(too_high | np.isnan(x), 0, np.maximum(x, limits.min)).astype(dtype)
    return np.where(too_high, np.array(limits.max, dtype), fitted)


for target in "double", "float32", "float16", "int32", "int64", "uint32", "uint64":
    reference(f"to_{target}", samples=each_shape(ELEMENTWISE_SHAPES))(partial(cast, dtype=target))
