"""Reading what stands between the brackets of `x[...]`, where a position may be traced.

A traced slice has a constant size if its stop less its start is free of traced values. So each 0-d
integer that is made by `+`, `-` and `*` notes its *linear* form: the coefficient of each value that
it is made of, and under None a constant. The plan checks the size again when it runs.
"""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from declops.base.errors import Status, require
from declops.graph.ir import Value
from declops.graph.numbers import Number, plain
from declops.graph.refusals import ContentsNeeded
from declops.planning.symbolic import SymbolicArray

_Linear: TypeAlias = dict[Value | None, Any]
_MAX_TERMS = 8


class Key(NamedTuple):
    path: tuple[Any, ...]  # as ops/common/indexing.py has it
    positions: list[Any]
    is_integers: bool  # so it picks an element, if it leaves no axis
    is_copy: bool  # as NumPy gives for a 0-d array


def entries_of(key: Any) -> tuple[Any, ...]:
    return key if type(key) is tuple else (key,)


def has_arrays(key: Any) -> bool:
    """Whether it is more than integers, slices, None and `...`."""
    return not all(
        entry is None or entry is ... or type(entry) is slice or _is_integer(entry)
        for entry in entries_of(key)
    )


def read_key(key: Any, x: Any) -> Key | None:
    """None if the key has arrays, or a slice whose size only a run can tell."""
    try:
        return None if has_arrays(key) else _read(entries_of(key), x)
    except ContentsNeeded:
        return None


def _read(entries: Sequence[Any], x: Any) -> Key:
    windows, positions, static = [], [], list[Any]()
    for k, entry in enumerate(entries):
        if entry is None or entry is ...:
            static.append(entry and "...")
        elif type(entry) is not slice:
            if _varies(entry):
                windows.append(("window", _axis_of(k, entries, x), 1, False))
                positions.append(entry)
            static.append(0 if _varies(entry) else int(entry))
        else:
            start, stop, step = entry.start, entry.stop, _static(entry.step)
            if all(_varies(end) and _is_integer(end) for end in (start, stop)) and (step or 1) > 0:
                axis = _axis_of(k, entries, x)
                if size := _size_of(start, stop, x.shape[axis]):
                    windows.append(("window", axis, size, True))
                    positions += start, stop
                    start = stop = None
            static.append((_static(start), _static(stop), step))
    is_integers = all(type(entry) is int for entry in static)
    is_copy = any(isinstance(entry, np.ndarray) for entry in entries)
    return Key((*windows, ("index", tuple(static))), positions, is_integers, is_copy)


def _varies(part: Any) -> bool:
    return isinstance(part, SymbolicArray) or (type(part) is Number and part.is_live)


def _is_integer(part: Any) -> bool:
    if (described := getattr(part, "aval", part)) is not part or hasattr(part, "dtype"):
        return bool(described.shape == () and described.dtype.kind in "iu")
    return hasattr(part, "__index__") and not isinstance(part, bool | float)


def _static(part: Any) -> int | None:
    return None if part is None else operator.index(part)


def _axis_of(place: int, entries: Sequence[Any], x: Any) -> int:
    named = [k for k, entry in enumerate(entries) if entry is not None and entry is not ...]
    require(len(named) <= x.ndim, Status.BAD_PARAMS, f"too many indices for the shape {x.shape}")
    skipped = x.ndim - len(named) if any(entry is ... for entry in entries[:place]) else 0
    return int(named.index(place) + skipped)


def _length(start: int, stop: int, length: int) -> int:
    return len(range(length)[start:stop])


def _size_of(start: Any, stop: Any, length: int) -> int:
    """0 unless it is constant."""
    if type(start) is type(stop) is Number:
        return int(start.prologue.compute(_length, start, stop, length))
    difference = _sum(_linear(stop), _scaled(_linear(start), -1))
    size = plain(difference.pop(None, 0))
    return 0 if any(difference.values()) else max(int(size), 0)


def _linear(x: Any) -> _Linear:
    if not isinstance(x, SymbolicArray):
        return {None: x.prologue.compute(int, x) if _varies(x) else int(x)}
    value: Value = x.value  # type: ignore[attr-defined]
    return value.linear or {value: 1}


def _sum(first: _Linear, second: _Linear) -> _Linear:
    return {term: first.get(term, 0) + second.get(term, 0) for term in first | second}


def _scaled(form: _Linear, factor: Any) -> _Linear:
    return {term: factor * coefficient for term, coefficient in form.items()}


def linear_form(symbol: str, operands: Sequence[Any]) -> _Linear | None:
    """That of an operator's result, a 0-d integer."""
    if symbol not in ("+", "-", "*"):
        return None
    first, second = map(_linear, operands)
    if symbol != "*":
        total = _sum(first, second if symbol == "+" else _scaled(second, -1))
        return total if len(total) <= _MAX_TERMS else None
    for form, factor in (first, second), (second, first):
        if factor.keys() == {None}:
            return _scaled(form, factor[None])
    return None
