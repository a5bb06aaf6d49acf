"""Facts about Python's objects that a graph relies on. native/glue/watches.c checks them."""

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

from declops.base.dtypes import Array
from declops.native import glue


class Check(enum.IntEnum):
    """Objects are compared by identity, and numbers and strings by type and value."""

    ITEM = 0  # owner[key]
    NO_ITEM = 1
    ATTRIBUTE = 2  # getattr(owner, key)
    CONTENTS = 3  # a list's items, or a dict's keys and values in turn
    HEADER = 4  # an array's type, layout and flags
    CHECKSUM = 5  # and its elements
    CALL = 6  # the tuple that key(owner) gives


class Watch(NamedTuple):
    check: Check
    owner: Any
    key: Any
    expected: Any
    name: str  # by which the function reaches it


class State:
    """What a function could read when it was traced."""

    def __init__(self, watches: Sequence[Watch]) -> None:
        self.watches = tuple(watches)
        self.arrays: list[Array] = [each.owner for each in watches if each.check is Check.CHECKSUM]

    def change(self) -> str | None:
        """The name of something that has changed since."""
        place = glue.first_change(self.watches)
        return None if place is None else self.watches[place].name
