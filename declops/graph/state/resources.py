"""Generators and lists: the objects that ops change, and that a graph gets anew at each run."""

import copy
import pickle
import random
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from declops.base.array_list import NDArrayList
from declops.base.errors import Status, require
from declops.base.rng import RandomGenerator
from declops.graph.numbers import Number, Prologue
from declops.graph.state.walking import GENERATORS, Walk


def _renew(original: Any) -> Any:
    if isinstance(original, RandomGenerator) and not original._is_seeded:
        return RandomGenerator()
    return (
        copy.deepcopy(original)
        if isinstance(original, np.random.Generator)
        else copy.copy(original)
    )


def _numpy_state() -> Any:
    """Of the generator behind `numpy.random.rand` and its like."""
    return pickle.dumps(np.random.get_state(legacy=False))  # noqa: NPY002


class Resources:
    """One that the function finds outside is used as it is. One that it is given is an input, and
    one that it makes is made again for each run."""

    def __init__(self, walk: Walk, prologue: Prologue) -> None:
        self._outside, self._prologue = walk.objects, prologue
        self._inputs: dict[int, tuple[Any, Number]] = {}
        self._states: list[tuple[Callable[[], Any], Any]] = []
        for each in walk.objects.values():
            if isinstance(each, GENERATORS):
                self._guard(each)
        # Another thread may draw from the global ones meanwhile.
        names_random = not walk.read.isdisjoint([".random", "$random", ".rvs"])
        if names_random or threading.active_count() == 1:
            self._states.append((_numpy_state, _numpy_state()))
            self._states.append((random.getstate, random.getstate()))

    def _guard(self, generator: Any) -> None:
        state: Callable[[], Any] = partial(pickle.dumps, generator)
        state = object if isinstance(generator, random.SystemRandom) else state
        self._states.append((state, state()))

    def stand_in(self, slot: int) -> Any:
        """For a generator among the arguments."""
        generator = copy.deepcopy(self._prologue.slots[slot])
        self._inputs[id(generator)] = generator, Number(self._prologue, slot)
        self._guard(generator)
        return generator

    def renewed(self, item: Any) -> Any:
        """The prologue's slot for it, if it has to have one."""
        is_resource = isinstance(item, RandomGenerator | np.random.Generator | NDArrayList)
        if not is_resource or id(item) in self._outside:
            return item
        if id(item) not in self._inputs:
            number = self._prologue.compute(partial(_renew, _renew(item)))
            self._prologue.slots[number.slot] = item  # the first run has the one that was made
            self._inputs[id(item)] = item, number
            if isinstance(item, np.random.Generator):
                self._guard(item)
        return self._inputs[id(item)][1]

    def check(self) -> None:
        require(
            all(state() == before for state, before in self._states),
            Status.BAD_RNG,
            "the function draws from a generator of NumPy's or Python's, which would give the same "
            "numbers at every call; use a random op, such as ops.random_normal(shape, rng=rng), or "
            "pass the numbers as an argument",
        )
