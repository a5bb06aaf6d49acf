"""Values that take a call over: tensors, traced values, and the lazy arrays of other libraries."""

import contextlib
import contextvars
import importlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from declops.base.arrays import is_dask_type

# While a function is traced, its tracer.
ambient: contextvars.ContextVar[Any] = contextvars.ContextVar("ambient", default=None)


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    token = ambient.set(None)
    try:
        yield
    finally:
        ambient.reset(token)


def find_handler(
    values: Sequence[Any], *, is_stateful: bool
) -> Callable[..., Sequence[Any]] | None:
    """What takes over a call on values that are not plain arrays, and gives its outputs.

    That is the first input's method `__declops_call__(op, inputs, arguments, rng)`, or for a Dask
    array a function like it. A call that has state, random or other, is offered to the tracer too.
    """
    for value in (*values, ambient.get()) if is_stateful else values:
        if (kind := type(value)) is np.ndarray or value is None:
            continue
        if hasattr(kind, "__declops_call__"):
            return value.__declops_call__  # type: ignore[no-any-return]
        if is_dask_type(kind):
            return importlib.import_module("declops.distributed").call  # type: ignore[no-any-return]
    return None
