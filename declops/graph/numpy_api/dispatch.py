"""From a call of one of NumPy's functions to its entry in the table, and back."""

import functools
import inspect
import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from declops.base import trees
from declops.calls.dispatch import untraced
from declops.graph.effects import as_kind
from declops.graph.late import put_off
from declops.graph.numbers import Number
from declops.graph.numpy_api import (  # noqa: F401  (they fill the table)
    calculus,
    creation,
    indexing,
    joining,
    linalg,
    products,
    reductions,
    shapes,
    sorting,
    special,
    statistics,
    ufunc_methods,
    ufuncs,
)
from declops.graph.numpy_api.selections import on_selections
from declops.graph.numpy_api.table import TABLE, Entry, Gives, name_of, traced, unsupported
from declops.graph.refusals import ContentsNeeded, plain_target
from declops.graph.traced import Kind, Traced, is_in_c_order, selection_of
from declops.graph.tracing import active_tracer, current_tracer

_INSTEAD = {
    "numpy.fft": "Use `ops.fft`, `ops.rfft` or `ops.irfft`, where a complex number is two floats.",
    "numpy.linalg.eig": "Use `np.linalg.eigh`; or `ops.eig`, where a complex number is two floats.",
}


def call(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    name = name_of(function)
    if (entry := TABLE.get(name)) is None:
        advice = next((text for start, text in _INSTEAD.items() if name.startswith(start)), None)
        raise unsupported(name, advice)
    args, kwargs = _tidied(function, args, kwargs)
    out = kwargs.pop("out", None)
    targets = [] if out is None else out if type(out) is tuple else [out]
    written = args[:1] if entry.gives is Gives.NOTHING else targets
    if any(type(x) is not Traced for x in written):
        raise plain_target()
    where = kwargs.pop("where", True) if isinstance(function, np.ufunc) else True
    result = _result(function, entry, args, kwargs)
    if not targets:
        return result
    for target, y in zip(targets, result if len(targets) > 1 else [result], strict=True):
        target.store(y if isinstance(function, np.ufunc) else y.astype(target.dtype), where)
    return targets if len(targets) > 1 else targets[0]


@functools.cache
def _positional_names(function: Any) -> list[str]:
    """Of a function that is written in Python. Of the others, NumPy may not tell."""
    code = getattr(getattr(function, "__wrapped__", None), "__code__", None)
    return list(code.co_varnames[: code.co_argcount]) if code else []


def _tidied(function: Any, args: Any, kwargs: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """With `out` and all after it by name, and without the options that change nothing here."""
    if len(args) > 2 and "out" in (names := _positional_names(function)):
        cut = names.index("out")
        args, kwargs = args[:cut], {**dict(zip(names[cut:], args[cut:], strict=False)), **kwargs}
    is_idle = {"subok": True, "device": kwargs.get("device") in (None, "cpu")}
    return args, {key: x for key, x in kwargs.items() if not (is_idle.get(key) or x is np._NoValue)}


def _result(function: Any, entry: Entry, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    leaves = [*args, *kwargs.values()]
    leaves = trees.leaves(leaves) if any(map(trees.is_node, leaves)) else leaves
    inputs = [x for x in leaves if type(x) is Traced]
    if all(x.aval.shape is not None for x in inputs):
        owner = getattr(function, "__self__", function)
        leading = [owner] if isinstance(owner, np.ufunc) else []
        try:
            return _finished(entry.function(*leading, *args, **kwargs), entry.gives, args, leaves)
        except ContentsNeeded:
            pass
        except TypeError:
            _check_arguments(function, entry, [*leading, *args], kwargs)
            raise
    elif (found := on_selections(function, args, kwargs)) is not NotImplemented:
        return found
    if entry.gives is Gives.NOTHING:
        args[0][...] = put_off(_updating(function), args, kwargs, like=args[0])
        return None
    result = put_off(function, args, kwargs, like=_sample_result(function, args, kwargs))
    if entry.gives in (Gives.VIEW, Gives.ALIAS):
        _note_aliases(result, args)
    return result


def _check_arguments(function: Any, entry: Entry, args: Any, kwargs: Any) -> None:
    signature = inspect.signature(entry.function)
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        taken = ", ".join(signature.parameters)
        raise unsupported(
            f"this call of {name_of(function)}", f"It takes {taken}: {error}."
        ) from None


def _updating(function: Any) -> Callable[..., Any]:
    """For a function that writes to its first argument, one that gives a changed copy."""

    @functools.wraps(function, ["__name__"], [])
    def update(target: Any, *args: Any, **kwargs: Any) -> Any:
        updated = (traced(target) if current_tracer() else target).copy()
        function(updated, *args, **kwargs)
        return updated

    return update


def _sample_result(function: Any, args: Any, kwargs: Any) -> Any:
    """A call on ones tells how the results are nested. If that fails, there is taken to be one."""

    def sample(x: Any) -> Any:
        if type(x) is not Traced:
            return x.value if type(x) is Number else x
        if selection := selection_of(x):
            return np.ones(selection.whole.aval.shape or (), x.dtype).take([0], selection.axis)
        return (
            np.ones(1, int) if x.aval.shape is None else as_kind(np.ones(x.shape, x.dtype), x.kind)
        )

    if function is operator.getitem:
        return np.float64()
    args, kwargs = trees.tree_map(sample, (args, kwargs))
    try:
        with untraced(), warnings.catch_warnings(action="ignore"):
            result = function(*args, **kwargs)
    except Exception:
        return np.float64()
    if not all(isinstance(y, int | float | np.generic | np.ndarray) for y in trees.leaves(result)):
        raise unsupported(f"{name_of(function)} of an array whose shape depends on values")
    return result


def _finished(result: Any, gives: Gives, args: Sequence[Any], leaves: Sequence[Any]) -> Any:
    """Whatever the entry has passed on or viewed, a result is an array of its own if NumPy's is."""
    if gives in (Gives.VIEW, Gives.NOTHING):
        return result
    strides: Any = "c" if all(map(is_in_c_order, leaves)) and gives is not Gives.ALIAS else None

    def own(y: Any) -> Any:
        if not isinstance(y, np.ndarray | np.generic) and type(y) is not Traced:
            return y
        y = y if type(y) is Traced else traced(y)
        is_scalar = gives is Gives.SCALAR and y.aval.shape == ()
        kind = y.kind if y.kind is Kind.NUMBER else Kind.SCALAR if is_scalar else Kind.ARRAY
        return active_tracer().wrap(y.value, kind, strides if y.is_in_c_order else None)

    result = trees.tree_map(own, result)
    if gives is Gives.ALIAS:
        _note_aliases(result, args)
    return result


def _note_aliases(result: Any, args: Sequence[Any]) -> None:
    arrays = [x for x in args if type(x) is Traced and not x.is_immutable]
    for y in trees.leaves(result):
        for x in arrays:
            y.cell.may_be(x.cell, "an array that NumPy would have made a view, or to its base")
