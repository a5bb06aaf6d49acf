"""The plan cache: thread-safe, bounded in bytes, and keyed by no array's identity."""

import collections
import contextlib
import functools
import gc
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Generic, TypeVar

from declops.base.forks import register_at_fork

MAX_BYTES = 16 << 20

_Value = TypeVar("_Value")


class Cache(Generic[_Value]):
    """The oldest entry goes first. That leaves a hit with no bookkeeping, and at worst a busy
    entry is planned again once in thousands of misses."""

    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self.max_bytes = max_bytes
        self.nbytes = 0
        self.entries: dict[Hashable, _Value] = {}
        self._ages: collections.deque[tuple[Hashable, int]] = collections.deque()
        self.get = self.entries.get
        self._renew_lock()
        register_at_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()

    def put(self, key: Hashable, value: _Value, nbytes: int) -> None:
        with self._lock:
            if key in self.entries or nbytes > self.max_bytes // 16:
                return
            self.entries[key] = value
            self._ages.append((key, nbytes))
            self.nbytes += nbytes
            while self.nbytes > self.max_bytes:
                oldest, size = self._ages.popleft()
                del self.entries[oldest]
                self.nbytes -= size


def per_type(compute: Callable[[Any], _Value]) -> Callable[[type], _Value]:
    """Remember a fact about each type, for as many types as a program is likely to pass."""
    return functools.lru_cache(maxsize=1024)(compute)


@contextlib.contextmanager
def without_collection() -> Iterator[None]:
    """Pause the cycle collector for work that makes many objects and no cycles. It would scan them
    again and again, and with them everything else that the process has."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class cached_attribute(Generic[_Value]):
    """`functools.cached_property` without the lock that it has in Python 3.11, which a forked
    child can inherit held."""

    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: object = None) -> _Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value: _Value = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value
