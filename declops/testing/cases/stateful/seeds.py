"""Setting and reading a seed. These act on the default generator, and leave it at a fresh seed."""

import secrets
from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.rng import default_generator
from declops.testing.case import Draw, Sample, reference


def _seeds(draw: Draw) -> Iterator[Sample]:
    yield Sample(seed=-(1 << 63))
    yield Sample([5.0])
    yield Sample(secrets.randbits(63))


@reference(samples=_seeds)
def set_seed(seed_input: Any, *, seed: Any) -> Any:
    return np.array(seed_input.item() if seed is None else seed, np.int64)


@reference(samples=lambda draw: [Sample(), Sample(draw.normal(3))])
def get_seed(*ignored: Any) -> Any:
    return np.array(default_generator._seed).astype(np.int64)
