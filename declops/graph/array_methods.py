"""The methods of an ndarray that are NumPy's functions under another spelling."""

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from declops.graph.refusals import refusal


def _method(function: Any) -> Any:
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


def _in_place(function: Any) -> Any:
    def method(self: Any, *args: Any, **kwargs: Any) -> None:
        self[...] = function(self, *args, **kwargs)

    return method


def _refused(name: str, advice: str) -> Any:
    def method(self: Any, *args: Any, **kwargs: Any) -> NoReturn:
        raise refusal(f"ndarray.{name} is not supported on traced values", advice)

    return method


class _Flat:
    def __init__(self, array: Any) -> None:
        self._array = array

    def __len__(self) -> int:
        return int(self._array.size)

    def __iter__(self) -> Iterator[Any]:
        yield from self._array.ravel()

    def __getitem__(self, key: Any) -> Any:
        return self._array.flatten()[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        np.put(self._array, np.arange(len(self))[key] if type(key) is slice else key, value)


class ArrayMethods:
    __slots__ = ()

    all, any, sum, prod, max, min = map(_method, [np.all, np.any, np.sum, np.prod, np.max, np.min])
    mean, var, std, argmax, argmin = map(_method, [np.mean, np.var, np.std, np.argmax, np.argmin])
    cumsum, cumprod, trace, dot = map(_method, [np.cumsum, np.cumprod, np.trace, np.dot])
    clip, round, conj, conjugate = map(_method, [np.clip, np.round, np.real, np.real])
    squeeze, swapaxes, diagonal = map(_method, [np.squeeze, np.swapaxes, np.diagonal])
    take, put, choose, repeat, nonzero = map(
        _method, [np.take, np.put, np.choose, np.repeat, np.nonzero]
    )
    argsort, argpartition, searchsorted = map(
        _method, [np.argsort, np.argpartition, np.searchsorted]
    )
    sort, partition, fill = map(_in_place, [np.sort, np.partition, np.full_like])
    real, imag, flat = property(np.real), property(np.imag), property(_Flat)
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)

    view = _refused("view", "For the same bits in another type, use `ops.bitcast(x, dtype=...)`.")
    resize = _refused("resize", "Write `x = np.resize(x, shape)`, or use `np.pad`.")

    def compress(self: Any, condition: Any, axis: int | None = None) -> Any:
        return np.compress(condition, self, axis)

    def flatten(self: Any, order: Any = "C") -> Any:
        return np.ravel(self, order).copy()
