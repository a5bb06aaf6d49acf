"""Control flow, the boolean ops and the test ops."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, each_shape, reference
from declops.testing.eager import ObjectSample, Slots


def _branches(draw: Draw) -> Iterator[Sample]:
    for predicate in True, False, np.array([[np.nan]], np.float32), np.array(-0.0):
        yield ObjectSample(predicate, np.add, lambda a, b: (b, a), draw.normal(3), draw.normal(3))
    yield ObjectSample(1, lambda tree: [tree["x"][::-1]], abs, {"x": draw.normal(4)})


@reference("Conditional", samples=_branches)
def conditional(pred: Any, true_fn: Any, false_fn: Any, *operands: Any) -> Any:
    return true_fn(*operands) if pred else false_fn(*operands)


def _loops(draw: Draw) -> Iterator[Sample]:
    yield ObjectSample(lambda x: x[0] < 20, lambda x: x + x, draw.uniform(1, 3, 5))
    yield ObjectSample(lambda x: False, abs, draw.normal(2))
    yield ObjectSample(lambda k, _: k < 3, lambda k, x: (k + 1, -x), np.array([0]), draw.normal(2))


@reference("While", samples=_loops)
def while_(cond_fn: Any, body_fn: Any, *state: Any) -> Any:
    if not cond_fn(*state):
        return state
    following = body_fn(*state)
    return while_(cond_fn, body_fn, *(following if len(state) > 1 else [following]))


def _scopes(draw: Draw) -> list[Sample]:
    return [ObjectSample(np.negative, draw.normal(3)), ObjectSample(len, Slots([None, None]))]


def _values(draw: Draw) -> list[Sample]:
    return [Sample(draw.normal(3)), ObjectSample(draw.normal(), {"x": [draw.normal(2)]})]


reference("Scope", samples=_scopes)(lambda fn, *operands: fn(*operands))
reference("Return", samples=_values)(lambda *values: values)


def _scalar_pairs(draw: Draw) -> list[Sample]:
    pairs = [(1.0, [2.0]), ([[2.0]], 2.0), (3.0, -0.5), (2**62 + 1, 2**62), (np.float32("nan"), 0)]
    return [Sample(*pair) for pair in pairs]


def _on_scalars(compare: Callable[[Any, Any], Any]) -> Callable[[Array, Array], Any]:
    return lambda x, y: compare(x.item(), y.item())


for name in "eq", "neq", "lt", "lte", "gt", "gte":
    compare = getattr(operator, {"neq": "ne", "lte": "le", "gte": "ge"}.get(name, name))
    reference(f"{name}_scalar", samples=_scalar_pairs)(_on_scalars(compare))


def _sequences(draw: Draw) -> Iterator[Sample]:
    yield from map(
        Sample, [5.0, np.zeros((0, 2)), [[1.0, 2], [2, 3]], [1, np.nan, 2], [[1, 3], [2, 4]]]
    )
    long = np.arange(200_000, dtype=np.int32)
    yield from map(Sample, [long, np.append(long, long[-1]), np.append(long, [0])])


reference("is_non_decreasing", samples=_sequences)(lambda x: all(x.flat[:-1] <= x.flat[1:]))
reference("is_strictly_increasing", samples=_sequences)(lambda x: all(x.flat[:-1] < x.flat[1:]))
reference("is_numeric_tensor", samples=_sequences)(lambda x: True)

_any_shape = each_shape([(), (5,), (2, 3, 4)])
reference("test_scalar", samples=_any_shape)(lambda x: np.full((1, 1), x.flat[0] + 2))
reference("testcustom", samples=_any_shape)(lambda x: np.zeros_like(np.tile(x, [2] * x.ndim)))


@reference(samples=each_shape([(2, 3, 4)], 1, {}, {"axis": (0, -1)}, {"axis": 2**31 - 1}))
def testreduction(x: Array, *, axis: Any) -> Any:
    return np.zeros_like(x.sum(None if axis == (2**31 - 1,) else axis))


def _sparse_rows(draw: Draw) -> Iterator[Sample]:
    """Not float64, whose ids the suite would move in order to differentiate."""
    for rows, dtype, low in (
        (0, "f4", -1),
        (7, "f2", -1),
        (7, "i2", -1),
        (7, "u8", 0),
        (400, "f4", 0),
    ):
        pairs = np.stack([draw.integers(low, 4, rows, 5), draw.integers(0, 99, rows, 5)], -1)
        yield Sample(pairs.reshape(rows, 10).astype(dtype), ids=[3, 0, 7, 2, 3, 1])


@reference(samples=_sparse_rows)
def firas_sparse(x: Array, *, ids: tuple[int, ...]) -> Any:
    y = np.zeros((len(x), len(ids)), x.dtype)
    for row, sums in zip(x, y, strict=True):
        for key, value in row.reshape(-1, 2):
            if key < 0:
                break
            sums[ids.index(key)] += value
    return y
