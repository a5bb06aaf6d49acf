"""The elementary functions, as NumPy has them."""

from collections.abc import Iterator

import numpy as np

from declops.testing.case import ELEMENTWISE_SHAPES, Draw, Sample, each_shape, reference

ANY = each_shape(ELEMENTWISE_SHAPES)


def positive(draw: Draw) -> Iterator[Sample]:
    for shape in ELEMENTWISE_SHAPES:
        yield Sample(draw.uniform(0.1, 9, *shape))


def bases_and_exponents(draw: Draw) -> Iterator[Sample]:
    for shape in ELEMENTWISE_SHAPES:
        yield Sample(draw.uniform(0.1, 5, *shape), draw.uniform(0, 5, *shape))
    yield Sample(draw.uniform(0.1, 5, 3, 1), draw.uniform(0, 5, 4))
    yield Sample(3 * draw.normal(3, 7), draw.integers(0, 6, 7).astype(np.int8))


reference("square", samples=ANY)(lambda x: x * x)
reference("Floor", samples=ANY)(np.floor)
reference("rint", samples=ANY)(lambda x: np.rint(x) if x.dtype.kind == "f" else x)
reference("abs", samples=ANY)(np.abs)
reference("abs_bp", samples=each_shape(ELEMENTWISE_SHAPES, 2))(lambda x, grad: grad * np.sign(x))
reference("sqrt", samples=positive)(np.sqrt)
reference("exp", samples=ANY)(np.exp)
reference("log", samples=positive)(np.log)
reference("Log1p", samples=positive)(np.log1p)
reference("power", samples=bases_and_exponents)(np.power)
