"""The losses that sum nothing."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import ELEMENTWISE_SHAPES, Draw, Sample, reference


def counts(draw: Draw) -> Iterator[Sample]:
    for shape in ELEMENTWISE_SHAPES:
        for full in False, True:
            yield Sample(draw.uniform(0.1, 6, *shape), draw.normal(*shape), compute_full_loss=full)


@reference(samples=counts)
def log_poison_loss(z: Array, log_rates: Array, *, compute_full_loss: bool) -> Any:
    stirling = np.where(z == 0, 0, z * np.log(z) - z + np.log(2 * np.pi * z) / 2)
    return np.exp(log_rates) - z * log_rates + compute_full_loss * stirling


def weighted_labels(draw: Draw) -> Iterator[Sample]:
    for shape in ELEMENTWISE_SHAPES:
        for weights in (1, 1), shape[-1:]:
            labels, logits = draw.uniform(0, 1, *shape), 3 * draw.normal(*shape)
            yield Sample(labels, logits, draw.uniform(0, 3, *weights))


@reference(samples=weighted_labels)
def weighted_cross_entropy_with_logits(z: Array, x: Array, pos_weight: Array) -> Any:
    return (1 - z) * np.logaddexp(0, x) + pos_weight.squeeze() * z * np.logaddexp(0, -x)
