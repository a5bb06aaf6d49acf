"""One-hot codes, masks and counts."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference
from declops.testing.cases.movement.moves import MANY, define
from declops.testing.cases.reductions.scans import by_slices


def _ismax_samples(draw: Draw) -> Iterator[Sample]:
    for shape, axis in [((), None), ((3, 0), 1), ((4, 37), 1), ((3, 4, 5), (2, 0)), ((99, 257), 0)]:
        yield Sample(draw.normal(*shape).round(1), axis=axis)
    yield Sample([[1, np.nan, np.inf, np.nan], [-np.inf] * 4], axis=1)


@reference(samples=_ismax_samples)
def ismax(x: Array, *, axis: Any) -> Any:
    def mark(rows: Array) -> Any:
        return np.arange(rows.shape[1]) == rows.argmax(1, keepdims=True)

    return by_slices(mark, axis, x) if x.size else x.astype(bool)


define(
    "onehot",
    lambda indices, _, on_input, off_input, axis, depth, **__: np.moveaxis(
        np.where(indices[..., None] == np.arange(depth), on_input, off_input), -1, axis
    ),
    ([[0, 2, -1], [5, 1, 1]], None, (), (), {"depth": 3, "axis": 1}),
    (MANY, None, (), (), {"depth": 20}),
)
define(
    "sequence_mask",
    lambda lengths, _, max_length, dtype: (
        np.arange(max_length or lengths.max()) < lengths[..., None]
    ),
    ([[1, -1], [4, 2]],),
    (MANY, {"max_length": 50, "dtype": "int32"}),
)


def _confusion_matrix(
    labels: Any, predictions: Any, weights: Any, num_classes: int, dtype: Any
) -> Any:
    y = np.zeros((num_classes, num_classes), weights.dtype)
    np.add.at(y, (labels, predictions), weights)
    return y


define("confusion_matrix", _confusion_matrix, ([0, 1, 1], [2, 0, 1], (3,), {"num_classes": 3}))
