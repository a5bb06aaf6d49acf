"""Sorting, searching and sets. Every sort is stable, and serves as a partition too."""

from typing import Any

import numpy as np

from declops.graph.numpy_api.table import Gives, asarray, contents, implements, ops, promoted


@implements()
def sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return ops.sort(np.ravel(a) if axis is None else a, axis=axis or 0)


@implements()
def argsort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return ops.argsort(np.ravel(a) if axis is None or not a.ndim else a, axis=axis or 0)


@implements()
def partition(a: Any, kth: Any, axis: int | None = -1) -> Any:
    return sort(a, axis)


@implements()
def argpartition(a: Any, kth: Any, axis: int | None = -1) -> Any:
    return argsort(a, axis)


@implements()
def lexsort(keys: Any, axis: int = -1) -> Any:
    first, *others = map(asarray, keys)
    order = ops.argsort(first, axis=axis)
    for key in others:
        order = np.take_along_axis(
            order, np.argsort(np.take_along_axis(key, order, axis), axis, stable=True), axis
        )
    return order


@implements(gives=Gives.SCALAR)
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    ordered = asarray(a) if sorter is None else ops.gather(a, sorter)
    return ops.searchsorted(ordered, asarray(v), side=side)


@implements()
def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False
) -> Any:
    x, known = promoted(asarray(element), asarray(test_elements))
    known = np.sort(known, None)
    count = np.searchsorted(known, x, "right") - np.searchsorted(known, x)
    return ((count > 0) & (x == x)) != invert


@implements()
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    named: Any = {"axis": axis, "equal_nan": equal_nan}
    _, first, *others = np.unique(contents(ar), True, return_inverse, return_counts, **named)  # type: ignore[call-overload]
    results = np.take(ar, first, axis), *[first] * return_index, *others
    return results if results[1:] else results[0]


@implements()
def union1d(ar1: Any, ar2: Any) -> Any:
    return unique(np.concatenate([ar1, ar2], None))


@implements()
def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    x, y = promoted(unique(ar1), asarray(ar2))
    return x[contents(np.isin(x, y))]


@implements()
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    x = np.ravel(ar1) if assume_unique else unique(ar1)
    return x[contents(np.isin(x, ar2, invert=True))]


@implements()
def unique_values(x: Any) -> Any:
    return unique(x, equal_nan=False)


@implements()
def unique_counts(x: Any) -> Any:
    return type(np.unique_counts([0]))(*unique(x, return_counts=True, equal_nan=False))


@implements()
def unique_inverse(x: Any) -> Any:
    return type(np.unique_inverse([0]))(*unique(x, return_inverse=True, equal_nan=False))
