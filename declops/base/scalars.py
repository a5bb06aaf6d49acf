"""Reading a number, however it was passed. A failure is a TypeError or a ValueError."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from declops.base.arrays import what_is_lost


def _unwrapped(value: Any) -> Any:
    is_array = isinstance(value, np.ndarray | np.generic) and not what_is_lost(value)
    return value.item() if is_array and value.size == 1 else value


def real(value: Any) -> float:
    """A float; or an int if a float would round it, so that int64 ops stay exact."""
    if type(value) not in (float, int) and not isinstance(value := _unwrapped(value), numbers.Real):
        raise TypeError
    return int(value) if isinstance(value, int) and float(value) != value else float(value)


def integer(value: Any) -> int:
    """An int64, from an integer or a whole float."""
    number = value if type(value) is int else real(value)
    if number != int(number) or not -(1 << 63) <= number < 1 << 63:
        raise ValueError
    return int(number)


def are_int64(values: Sequence[Any]) -> bool:
    """Whether `integer` would leave them all as they are. A long list is spared a call for each."""
    return set(map(type, values)) == {int} and -(1 << 63) <= min(values) <= max(values) < 1 << 63
