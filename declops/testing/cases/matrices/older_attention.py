"""libnd4j's attention."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference


def _mask(draw: Draw, batch: int, keys: int) -> Any:
    return (draw.integers(0, 2, batch, keys) | (np.arange(keys) == 1)).astype(np.int8)


def _samples(draw: Draw) -> Iterator[Sample]:
    for k, (batch, queries, keys) in enumerate(
        [((2,), 3, 5), ((2, 3), 1, 4), ((2,), 2, 3), ((5, 2), 70, 90)]
    ):
        inputs = [draw.normal(*batch, *shape) for shape in ((4, queries), (4, keys), (6, keys))]
        yield Sample(
            *inputs, *[_mask(draw, batch[0], keys)] * (k % 2), scaled=k != 0, with_weights=k == 2
        )


@reference(samples=_samples, extremes=False)
def dot_product_attention(
    query: Array, key: Array, value: Array, mask: Any, *, scaled: bool, with_weights: bool
) -> Any:
    scores = query.mT @ key / np.sqrt(max(query.shape[-2], 1)) ** scaled
    if mask is not None:
        scores = np.where(np.expand_dims(mask, tuple(range(1, query.ndim - 1))), scores, -np.inf)
    weights = np.exp(scores - np.logaddexp.reduce(scores, -1, keepdims=True))
    return [(weights @ value.mT).mT, weights.mT][: 1 + with_weights]


def _projected(draw: Draw) -> Iterator[Sample]:
    shapes = (2, 3, 4), (2, 5, 6), (2, 2, 6), (3, 4, 3), (3, 4, 5), (3, 2, 2), (6, 7)
    yield Sample(*[draw.normal(*shape) for shape in shapes], with_weights=True)
    yield Sample(*[draw.normal(*shape) for shape in shapes], _mask(draw, 2, 6), scaled=False)


@reference(samples=_projected, extremes=False)
def multi_head_dot_product_attention(*inputs: Any, **arguments: Any) -> Any:
    heads = [w @ x[:, None] for x, w in zip(inputs[:3], inputs[3:6], strict=True)]
    attended, *weights = dot_product_attention(heads[0], heads[1], heads[2], inputs[7], **arguments)
    joined = attended.reshape(len(attended), len(inputs[6]), attended.shape[-1])
    return [inputs[6].T @ joined, *weights]
