"""The elementary functions, as NumPy has them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import ELEMENTWISE_SHAPES, Draw, Sample, between, each_shape, reference
from declops.testing.differences import gradient_of

ANY = each_shape(ELEMENTWISE_SHAPES)


def positive(draw: Draw) -> Iterator[Sample]:
    for shape in ELEMENTWISE_SHAPES:
        yield Sample(draw.uniform(0.1, 9, *shape))


def bases_and_exponents(draw: Draw) -> Iterator[Sample]:
    for shape in ELEMENTWISE_SHAPES:
        yield Sample(draw.uniform(0.1, 5, *shape), draw.uniform(0, 5, *shape))
    yield Sample(draw.uniform(0.1, 5, 3, 1), draw.uniform(0, 5, 4))


def points(draw: Draw) -> Iterator[Sample]:
    yield from each_shape(ELEMENTWISE_SHAPES, 2)(draw)
    yield Sample(draw.normal(3, 1), draw.normal(4))


reference("square", samples=ANY)(lambda x: x * x)
reference("Floor", samples=ANY)(np.floor)
reference("rint", samples=ANY)(lambda x: np.rint(x) if x.dtype.kind == "f" else x)
reference("abs", samples=ANY)(np.abs)
reference("abs_bp", samples=each_shape(ELEMENTWISE_SHAPES, 2))(lambda x, grad: grad * np.sign(x))
reference("sqrt", samples=positive)(np.sqrt)
reference("exp", samples=ANY)(np.exp)
reference("expm1", samples=ANY)(np.expm1)
reference("log", samples=positive)(np.log)
reference("Log1p", samples=positive)(np.log1p)
reference("power", "Pow", samples=bases_and_exponents)(np.power)
gradient_of("power")
reference("sin", samples=ANY)(np.sin)
reference("cos", samples=ANY)(np.cos)
reference("tf_atan2", samples=points)(np.arctan2)
gradient_of("tf_atan2")
reference("erf", samples=ANY)(np.vectorize(math.erf, otypes=[float]))
erfc = reference("erfc", samples=ANY)(np.vectorize(math.erfc, otypes=[float]))
reference("ndtr", samples=ANY)(lambda x: erfc(-x / math.sqrt(2)) / 2)


def _special_values(draw: Draw) -> Iterator[Sample]:
    yield from ANY(draw)
    yield Sample([np.nan, np.inf, -np.inf, 0.0, -0.0])


for names, samples in {
    "ceil trunc sign cbrt exp2 arctan sinh cosh arcsinh": ANY,
    "log2 log10": positive,
    "tan": between(-1.4, 1.4),
    "arcsin arccos arctanh": between(-0.95, 0.95),
    "arccosh": between(1.1, 9),
    "hypot logaddexp copysign": points,
    "isnan isinf isfinite signbit": _special_values,
}.items():
    for name in names.split():
        reference(name, samples=samples)(getattr(np, name))
reference(
    "boolean_not",
    samples=lambda draw: (Sample(np.rint(each.inputs[0])) for each in _special_values(draw)),
)(np.logical_not)


@reference(samples=each_shape(ELEMENTWISE_SHAPES, 1, {"min_value": -1.5, "max_value": 2.5}))
def clipbyvalue(x: Array, *, min_value: float, max_value: float) -> Any:
    return np.clip(x, min_value, max_value)
