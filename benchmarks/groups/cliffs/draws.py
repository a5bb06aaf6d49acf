"""Random numbers, of which only the shapes can be compared."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.groups.cliffs.jobs import (
    SHAPE,
    SINGLE,
    SIZE,
    Job,
    X,
    along,
    job,
    values,
)
from benchmarks.row import Row


def _draw(name: str, inputs: list[Any], ours: Job, numpy: Job, torch: Job) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    return job(
        name, SINGLE, inputs, ours, numpy and (lambda _, *x: numpy(rng, *x)), torch, is_random=True
    )


def jobs() -> Iterator[Iterator[Row]]:
    shape = np.array(SHAPE)
    for ours, numpy, torch in [
        ("randomuniform", "random", "uniform_"),
        ("random_normal", "standard_normal", "normal_"),
        ("random_exponential", "standard_exponential", "exponential_"),
    ]:
        yield _draw(
            ours,
            [],
            along(ours, shape, dtype="float32"),
            along(numpy, SHAPE, "float32"),
            lambda module, fill=torch: getattr(module.empty(SHAPE), fill)(),
        )
    yield _draw(
        "random_bernoulli",
        [],
        along("random_bernoulli", shape),
        None,
        lambda torch: torch.empty(SHAPE).bernoulli_(),
    )
    yield _draw(
        "random_gamma",
        [],
        along("random_gamma", shape, np.float32(2.5)),
        along("standard_gamma", 2.5, SHAPE, "float32"),
        None,
    )
    yield _draw(
        "random_poisson",
        [],
        along("random_poisson", shape, np.float32(12)),
        along("poisson", 12, SHAPE),
        None,
    )
    yield _draw("random_shuffle", [values(SIZE)], "random_shuffle", along("permutation"), None)
    yield _draw(
        "random_multinomial",
        [X],
        along("random_multinomial", count=10, batch_axis=0),
        None,
        lambda _, x: x.softmax(1).multinomial(10, replacement=True),
    )
