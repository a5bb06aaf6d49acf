"""Arithmetic, remainders and comparisons."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import ELEMENTWISE_SHAPES, Draw, Sample, each_shape, reference
from declops.testing.differences import gradient_of

_SHAPE_PAIRS = [
    ((), ()), ((0, 3), (3,)), ((5,), (5,)), ((4, 1, 3), (2, 1)), ((), (2, 35)),
    ((131, 257), (257,)), ((131, 1), (131, 257)), ((9001, 3), (3,)),
]  # fmt: skip


def broadcast_pairs(draw: Draw) -> Iterator[Sample]:
    for x_shape, y_shape in _SHAPE_PAIRS:
        yield Sample(3 * draw.normal(*x_shape), 3 * draw.normal(*y_shape))


def _nonzero_pairs(draw: Draw) -> Iterator[Sample]:
    """Small ones that round to no zero; large ones that float32 holds, as the ops have jumps."""
    for shapes in _SHAPE_PAIRS:
        x, y = (draw.uniform(1, 9, *shape) * np.sign(draw.normal(*shape)) for shape in shapes)
        yield Sample(
            *[each if x.size + y.size < 1000 else np.rint(8 * each) / 8 for each in (x, y)]
        )


def _tying_pairs(draw: Draw) -> Iterator[Sample]:
    for shapes in _SHAPE_PAIRS:
        yield Sample(*[np.rint(2 * draw.normal(*shape)) for shape in shapes])
    yield Sample([[np.nan], [np.inf], [-0.0]], [np.nan, np.inf, 0.0])
    yield Sample([[-1], [2**63 - 2], [2**63 - 1]], np.array([2**63 - 1, 2**64 - 1], np.uint64))


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "subtract": np.subtract,
    "reversesubtract": lambda x, y: y - x,
    "multiply": np.multiply,
    "squaredsubtract": lambda x, y: np.square(x - y),
    "divide": np.divide,
    "realdiv": np.divide,
    "reversedivide": lambda x, y: y / x,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "assign": lambda x, y: np.broadcast_arrays(x, y)[1],
}
for name, function in _ARITHMETIC.items():
    reference(name, samples=broadcast_pairs)(function)
reference(samples=each_shape(ELEMENTWISE_SHAPES))(np.negative)
reference("divide_no_nan", samples=broadcast_pairs)(lambda x, y: np.where(y == 0, 0, x / y))

for name, function in {
    "equals": np.equal,
    "not_equals": np.not_equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "boolean_and": np.logical_and,
    "boolean_or": np.logical_or,
    "boolean_xor": np.logical_xor,
}.items():
    reference(name, samples=_tying_pairs)(function)


@reference(samples=_nonzero_pairs)
def floordiv(x: Array, y: Array) -> Any:
    return np.floor(x / y) if x.dtype.kind == "f" else x // y


@reference(samples=_nonzero_pairs)
def truncatediv(x: Array, y: Array) -> Any:
    return np.trunc(x / y) if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y


reference("floormod", samples=_nonzero_pairs)(np.mod)
reference("mod", samples=_nonzero_pairs)(np.fmod)
reference("reversemod", samples=_nonzero_pairs)(lambda x, y: np.fmod(y, x))

for name in *_ARITHMETIC, "floordiv", "floormod", "mod", "reversemod":
    gradient_of(name)


def _lines(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw.normal(2, 3))
    yield Sample(draw.normal(190), draw.normal(180))
    for cartesian in True, False:
        arrays = draw.normal(2, 2), draw.integers(0, 9, 3), draw.normal(), draw.normal(5)
        yield Sample(*arrays, cartesian=cartesian)


@reference(samples=_lines)
def meshgrid(*arrays: Array, cartesian: bool) -> Any:
    return np.meshgrid(*arrays, indexing="xy" if cartesian else "ij")
