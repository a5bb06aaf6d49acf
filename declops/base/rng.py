"""The source of randomness: a seed and a count, which key a counter-based generator in C."""

import contextlib
import contextvars
import numbers
import os
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.base.errors import OpError, Status
from declops.base.forks import register_at_fork

_MASK = (1 << 64) - 1


def _check_seed(seed: Any) -> None:
    number: Any = seed if isinstance(seed, numbers.Integral) else None
    if number is None or not -(1 << 63) <= number <= _MASK:
        raise OpError(Status.BAD_RNG, f"a seed must be an integer of 64 bits, not {seed!r}")


class RandomGenerator:
    """A seeded stream of draws. Each random op that is given it as `rng=` advances it.

    One seed gives one sequence of results, whatever the thread count and the memory layout.
    Without a seed it starts from the system's entropy.
    """

    _lock = threading.Lock()
    _seed: int
    _draws: int
    _is_seeded: bool

    def __init__(self, seed: int | None = None) -> None:
        self._reseed(seed)

    def _reseed(self, seed: int | None) -> None:
        """Go back to the state of a new `RandomGenerator(seed)`."""
        number = int.from_bytes(os.urandom(8), signed=True) if seed is None else seed
        _check_seed(number)
        with RandomGenerator._lock:
            self._seed, self._draws, self._is_seeded = int(number), 0, seed is not None

    def _take_keys(self, count: int) -> list[tuple[int, int]]:
        with RandomGenerator._lock:
            first, self._draws = self._draws, self._draws + count
            return [(self._seed & _MASK, draw) for draw in range(first, first + count)]

    def __repr__(self) -> str:
        return f"<RandomGenerator with seed {self._seed}, after {self._draws} draws>"


default_generator = RandomGenerator()


def _restart_in_child() -> None:
    RandomGenerator._lock = threading.Lock()
    default_generator._reseed(None)  # or every worker of a pool would draw the same numbers


register_at_fork(after_in_child=_restart_in_child)


class Replay:
    """An `rng=` that draws from another once, and then repeats: a gradient needs the same mask."""

    def __init__(self, rng: Any) -> None:
        self.rng = rng
        self.keys: Array | None = None


def check_rng(rng: Any) -> None:
    if isinstance(rng, numbers.Integral):
        _check_seed(rng)
    elif not (rng is None or isinstance(rng, (RandomGenerator, Replay, np.random.Generator))):
        expected = "a RandomGenerator, an int seed or a numpy.random.Generator"
        raise OpError(Status.BAD_RNG, f"rng must be {expected}, not {type(rng).__name__}")


replayed: contextvars.ContextVar[Any] = contextvars.ContextVar("replayed", default=None)


@contextlib.contextmanager
def replaying(rng: Any) -> Iterator[None]:
    """Within this, a call without `rng=` draws from this `rng`. That is how the
    gradient rule of a random op gets the forward call's draws again."""
    token = replayed.set(rng)
    try:
        yield
    finally:
        replayed.reset(token)


def draw_keys(rng: Any, seeds: tuple[int | None, ...]) -> Array:
    """A key, as (seed, draw), for each random step. A step's own seed serves if `rng` is None."""
    rng = replayed.get() if rng is None else rng
    if isinstance(rng, Replay):
        rng.keys = draw_keys(rng.rng, seeds) if rng.keys is None else rng.keys
        assert len(rng.keys) == len(seeds)
        return rng.keys
    if rng is None:
        sources = [default_generator if seed is None else RandomGenerator(seed) for seed in seeds]
        return np.array([source._take_keys(1)[0] for source in sources], np.uint64)
    if isinstance(rng, numbers.Integral):
        rng = RandomGenerator(int(rng))
    if isinstance(rng, RandomGenerator):
        return np.array(rng._take_keys(len(seeds)), np.uint64)
    keys: Array = rng.integers(0, _MASK, (len(seeds), 2), np.uint64, endpoint=True)
    return keys
