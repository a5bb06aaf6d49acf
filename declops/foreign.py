"""Lazy arrays of other libraries, whose classes cannot be given a `__declops_call__`."""

import functools
from collections.abc import Callable
from typing import NamedTuple


class Handler(NamedTuple):
    noun: str  # how a message calls such a value
    module: str  # imported at first need; its function `call` stands in for the method


# By the package that defines the type. Filled at import, outside the core.
HANDLERS: dict[str, Handler] = {}


def _search(kind: type) -> Handler | None:
    for package, handler in HANDLERS.items():
        if any(f"{base.__module__}.".startswith(f"{package}.") for base in kind.__mro__):
            return handler
    return None


handler_of: Callable[[type], Handler | None] = functools.lru_cache(maxsize=256)(_search)
