"""Values that take a call over: tensors, traced values, and the lazy arrays of other libraries."""

import contextvars
import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

# While a function is traced, its tracer.
ambient: contextvars.ContextVar[Any] = contextvars.ContextVar("ambient", default=None)


class Handler(NamedTuple):
    """For a type that cannot be given a `__declops_call__`."""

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


def find_handler(
    values: Sequence[Any], *, is_stateful: bool
) -> Callable[..., Sequence[Any]] | None:
    """The way in for values that are no plain arrays. The first input that has a method
    `__declops_call__(op, inputs, arguments, rng)` takes the call over and gives its outputs.
    So does one of a type in `HANDLERS`. A call that has state, random or other, is offered
    to `ambient` as well."""
    for value in (*values, ambient.get()) if is_stateful else values:
        if (kind := type(value)) is np.ndarray or value is None:
            continue
        if hasattr(kind, "__declops_call__"):
            return value.__declops_call__  # type: ignore[no-any-return]
        if handler := handler_of(kind):
            return importlib.import_module(handler.module).call  # type: ignore[no-any-return]
    return None
