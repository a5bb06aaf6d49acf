"""Making an ndarray of what a caller passed, and refusing what would lose its meaning."""

import inspect
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from declops.base.cache import per_type
from declops.base.dtypes import Array, bfloat16, is_supported
from declops.base.errors import OpError, Status
from declops.native import glue

PYTHON_SCALARS = (bool, int, float)
_SEQUENCES, _SCALARS = (list, tuple), (*PYTHON_SCALARS, np.generic)


@per_type
def is_dask_type(kind: type) -> bool:
    """Told by name, since Dask is slow to import and may not be installed."""
    return any(f"{base.__module__}.".startswith("dask.array.") for base in kind.__mro__)


def is_ready(value: Any) -> bool:
    return type(value) is ndarray and is_supported(value.dtype) and value.flags.aligned


def as_array(value: Any, name: str) -> Array:
    """An aligned ndarray of a supported type in native byte order, copied only if it must be."""
    if is_ready(value):
        return value  # type: ignore[no-any-return]
    if not isinstance(value, _SCALARS):
        _refuse_misread(value, name)
    try:
        array = _from_dlpack(value) if _needs_dlpack(value) else np.asanyarray(value)
    except OpError:
        raise
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise OpError(Status.BAD_INPUT, f"{name} {_why_unread(value, error)}") from None
    if type(array) is not np.ndarray:  # a file's variable may turn out masked only once it is read
        _refuse_misread(array, name)
        array = np.asarray(array)
    if is_supported(array.dtype) and array.flags.aligned:
        return array
    if not is_supported(array.dtype.newbyteorder("=")):
        found = {"U": "text", "S": "bytes", "O": "Python objects"}.get(array.dtype.kind)
        expected = "bools, integers or floats of at most 64 bits"
        raise OpError(Status.BAD_INPUT, f"{name} holds {found or array.dtype}, not {expected}")
    return array.astype(array.dtype.newbyteorder("="))


def _needs_dlpack(value: Any) -> bool:
    """PyTorch's `__array__` refuses bfloat16."""
    if isinstance(value, ndarray) or not hasattr(value, "__dlpack__"):
        return False
    return not hasattr(value, "__array__") or "bfloat16" in str(getattr(value, "dtype", ""))


class _Relabelled:
    """An exporter's tensor, with bfloat16 given as uint16, which NumPy takes."""

    def __init__(self, exporter: Any) -> None:
        self._exporter, self.was_bfloat16 = exporter, False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._exporter.__dlpack__(**options)
        self.was_bfloat16 = glue.relabel_bfloat16(capsule)
        return capsule


def _from_dlpack(exporter: Any) -> Array:
    array = np.from_dlpack(relabelled := _Relabelled(exporter))
    return array.view(bfloat16()) if relabelled.was_bfloat16 else array


class Loss(NamedTuple):
    """What a value is that NumPy would misread, and what to do about it."""

    noun: str
    advice: str


def _carries(value: Any, name: str) -> bool:
    """Whether it has such data. A table's column of that name, or a method, does not count."""
    if not isinstance(value, np.ndarray) and inspect.getattr_static(value, name, None) is None:
        return False
    found = getattr(value, name, None)
    return found is not None and not callable(found)


def what_is_lost(value: Any) -> Loss | None:
    """NumPy would drop a mask or a unit, and compute a lazy array, without a word."""
    if type(value) is np.ndarray:
        return None
    if is_dask_type(type(value)):
        advice = "only a direct input of a plain call may be lazy, so compute it first"
        return Loss("a Dask array", advice)
    if _carries(value, "mask"):
        return Loss("a masked array", "masks are not read, so pass its .filled(value)")
    if _carries(value, "unit") or _carries(value, "units"):
        advice = "units are not read, so convert it to the one you want and pass the plain numbers"
        return Loss("an array with a unit", advice)
    return None


def _refuse_misread(value: Any, name: str) -> None:
    """Refuse what would lose its meaning as an array; within lists too."""
    level: list[Sequence[Any]] = [(value,)]
    verb, seen = "is", set[int]()
    while level:
        kinds = set(map(type, chain.from_iterable(level)))
        if unusual := {kind for kind in kinds if not issubclass(kind, _SCALARS + _SEQUENCES)}:
            for x in chain.from_iterable(level):
                if type(x) in unusual and (lost := what_is_lost(x)):
                    raise OpError(Status.BAD_INPUT, f"{name} {verb} {lost.noun}; {lost.advice}")
        if not any(issubclass(kind, _SEQUENCES) for kind in kinds):
            return
        nested = {id(x): x for x in chain.from_iterable(level) if isinstance(x, _SEQUENCES)}
        verb, level = "holds", [nested[key] for key in nested.keys() - seen]
        seen.update(nested)  # a list may hold itself


def _why_unread(value: Any, error: Exception) -> str:
    if getattr(value, "requires_grad", False) is True:
        return "requires grad, which would be lost here; pass its .detach()"
    return f"is not an array of numbers: {error}"
