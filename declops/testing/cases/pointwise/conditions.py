"""Selection by a condition."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import ELEMENTWISE_SHAPES, Draw, Sample, reference


def _selections(draw: Draw) -> Iterator[Sample]:
    shapes = [(shape, shape) for shape in ELEMENTWISE_SHAPES]
    for decided, shape in [*shapes, ((1, 1), (4,)), ((3,), (3, 3)), ((1, 3), (3, 2, 40))]:
        yield Sample(draw.integers(-1, 2, *decided), draw.normal(*shape), draw.normal(*shape))


@reference(samples=_selections)
def select(condition: Array, x: Array, y: Array) -> Any:
    if condition.shape == x.shape or condition.size == 1:
        return np.where(condition if condition.size != 1 else condition.item(), x, y)
    return np.where(condition.ravel(), x.T, y.T).T


def _conditions(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(np.rint(draw.normal(*shape))) for shape in [*ELEMENTWISE_SHAPES, (40_000,)])
    yield Sample([0.0, np.nan, -0.0])
    yield Sample(draw.normal(2, 3) > 0, draw.normal(2, 3), draw.normal(2, 3))


@reference("Where", samples=_conditions)
def where(condition: Array, x: Array | None, y: Array | None) -> Any:
    return np.argwhere(condition) if x is None or y is None else select(condition, x, y)


def _replacements(draw: Draw) -> Iterator[Sample]:
    for shape in ELEMENTWISE_SHAPES:
        condition = draw.integers(-1, 2, *shape)
        for supply in (1, 1), (np.count_nonzero(condition),), (2, condition.size):
            yield Sample(condition, draw.normal(*shape), draw.normal(*supply))
    yield Sample([True, False, True], draw.normal(3, 3), draw.normal(3, 3))
    yield Sample(draw.normal(4, 3) > 0)


@reference(samples=_replacements)
def where_np(condition: Array, x: Array | None, y: Array | None) -> Any:
    if x is None or y is None or condition.shape != x.shape:
        return where(condition, x, y)
    z = x.copy()
    z[condition != 0] = y.item() if y.size == 1 else y.ravel()[: np.count_nonzero(condition)]
    return z


_TESTS: dict[str, Callable[[Any, Any], Any]] = {
    "close": lambda x, y: (x == y) | (abs(x - y) <= 1e-5),
    "not close": lambda x, y: (x != y) & ~(abs(x - y) <= 1e-5),
    "<": np.less,
    ">": np.greater,
    "<=": np.less_equal,
    ">=": np.greater_equal,
    "abs <": lambda x, y: abs(x) < y,
    "abs >": lambda x, y: abs(x) > y,
    "inf": lambda x, y: np.isinf(x),
    "nan": lambda x, y: np.isnan(x),
    "==": np.equal,
    "!=": np.not_equal,
    "abs >=": lambda x, y: abs(x) >= y,
    "abs <=": lambda x, y: abs(x) <= y,
}


def _choices(draw: Draw) -> Iterator[Sample]:
    awkward = np.array([-np.inf, -2, 1, 2, 2 + 2**-20, 3, np.inf, np.nan], np.float32)
    for mode in _TESTS:
        yield Sample(awkward, value=2.0, mode=mode)
        yield Sample(draw.integers(-3, 4, 3, 7), draw.integers(0, 3, 7), mode=mode)
    for shape in ELEMENTWISE_SHAPES:
        yield Sample(3 * draw.normal(*shape), value=1.5, mode="abs <")
    yield Sample(draw.normal(9), draw.normal(1, 1), mode=">")


@reference(samples=_choices)
def choose(x: Array, y: Array | None, *, value: float, mode: str) -> Any:
    bound = value if y is None else y.item() if y.size == 1 else y
    chosen = x[_TESTS[mode](x.astype(np.float64), bound)]
    return chosen, chosen.size


def _switch_samples(draw: Draw) -> Iterator[Sample]:
    yield from (Sample(draw.normal(3, 4), condition) for condition in (False, [[-2]], 0))


@reference("Switch", samples=_switch_samples)
def switch(x: Array, condition: Array) -> Any:
    return [None, x] if condition.item() else [x, None]


def _broadcast_selections(draw: Draw) -> Iterator[Sample]:
    shapes = [(shape, shape, shape) for shape in ELEMENTWISE_SHAPES]
    for condition, x, y in [*shapes, ((3,), (3, 3), ()), ((4, 1), (), (2, 1, 70))]:
        yield Sample(draw.integers(-1, 2, *condition), draw.normal(*x), draw.normal(*y))


@reference(samples=_broadcast_selections)
def numpy_where(condition: Array, x: Array, y: Array) -> Any:
    return np.where(condition, x, y)
