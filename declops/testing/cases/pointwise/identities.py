"""Copies and constants."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import ELEMENTWISE_SHAPES, Draw, Sample, each_shape, reference
from declops.testing.cases.pointwise.casts import cast
from declops.testing.cases.pointwise.elementary import ANY


def fills(draw: Draw) -> Iterator[Sample]:
    yield from each_shape(ELEMENTWISE_SHAPES, 1, {"value": -2.5})(draw)
    yield Sample(draw.normal(3, 4), 5 * draw.normal(1, 1))
    yield Sample(draw.normal(3), 5 * draw.normal(3), value=9)


def bit_patterns(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw.integers(-(2**63), 2**63, 131, 257))
    types = "bool", "int8", "uint16", "int32", "uint64"
    yield Sample(*[draw.integers(-2, 2, k, 19).astype(dtype) for k, dtype in enumerate(types)])


def unrelated(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw.normal(2, 3), draw.normal(5))


reference("identity", "stop_gradient", samples=ANY)(np.copy)
reference("check_numerics", samples=each_shape(ELEMENTWISE_SHAPES))(lambda x, message: x)
reference("identity_bp", samples=each_shape(ELEMENTWISE_SHAPES, 2))(lambda x, grad: grad)
reference("ones_as", samples=ANY)(np.ones_like)
reference("zeros_as", samples=ANY)(np.zeros_like)
reference("toggle_bits", samples=bit_patterns)(lambda *arrays: [~x for x in arrays])
reference("noop", samples=unrelated)(lambda *arrays: [])
reference("test_output_reshape", samples=ANY)(np.ravel)
reference("testop2i2o", samples=unrelated)(lambda x, y: (x + 1, y + 2))


@reference(samples=fills)
def fill_as(x: Array, value_input: Array | None, *, value: float) -> Any:
    chosen = np.asarray(value if value_input is None else value_input.flat[0])
    return np.full(x.shape, cast(chosen, dtype=x.dtype))
