"""The plan cache: thread-safe, bounded in bytes, and keyed by no array's identity."""

import collections
import os
import threading
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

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
        os.register_at_fork(after_in_child=self._renew_lock)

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
