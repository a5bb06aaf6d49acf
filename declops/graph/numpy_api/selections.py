"""Computing on `x[mask]` without knowing how many elements that is.

Such a value notes its *selection*: the whole array and the mask. An elementwise function is then
applied to the whole, a reduction takes the mask as its `where`, and `y[mask] = ...` becomes
`numpy.where`. So these stay in the plan, and fuse. Whatever else is done to it waits for the run.
"""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from declops.base import trees
from declops.base.dtypes import is_float
from declops.graph.ir import Selection
from declops.graph.keys import entries_of, has_arrays
from declops.graph.late import put_off
from declops.graph.numpy_api.indexing import merged, read_array_key, write_where
from declops.graph.numpy_api.table import axes_of, key_along, selected
from declops.graph.numpy_api.ufuncs import python_number
from declops.graph.traced import Traced, selection_of
from declops.graph.tracing import active_tracer

_ELEMENTWISE = {
    np.where, np.clip, np.round, np.around, np.sinc, np.isclose, np.astype, np.copy,
    np.zeros_like, np.ones_like, np.full_like,
}  # fmt: skip
_TAKE_WHERE = {np.sum, np.prod, np.mean, np.var, np.std, np.any, np.all}
_OTHER_REDUCTIONS = {
    np.max, np.min, np.amax, np.amin, np.ptp, np.argmax, np.argmin, np.median, np.count_nonzero,
    np.nansum, np.nanmean, np.nanmax, np.nanmin, np.nanstd, np.nanvar,
}  # fmt: skip
# On integers, these refuse some operands, which the mask may be there to keep away.
_CAN_FAIL = {np.floor_divide, np.remainder, np.fmod, np.power, np.divmod}


def on_selections(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """NotImplemented unless the call can be made on the whole arrays."""
    leaves = trees.leaves((args, kwargs))
    found = [x.value.selection for x in leaves if type(x) is Traced and x.aval.shape is None]
    if not all(each and _agree(found[0], each) for each in found):
        return NotImplemented
    first: Any = found[0]
    is_first = bool(args) and len(found) == 1 and selection_of(args[0]) is first
    if function is operator.setitem:
        return _write(*args) if selection_of(args[2]) and len(found) == 1 else NotImplemented
    if function is operator.getitem:
        return _read(first, args[1]) if is_first else NotImplemented
    if function is np.size and is_first and len(args) + len(kwargs) == 1:
        return python_number(_mask(first).broadcast_to(first.whole.aval.shape).sum())
    if function in _TAKE_WHERE or function in _OTHER_REDUCTIONS:
        return _reduce(function, first, args, kwargs) if is_first else NotImplemented
    is_ufunc = isinstance(function, np.ufunc) and not function.signature
    is_elementwise = is_ufunc or (function in _ELEMENTWISE and "shape" not in kwargs)
    is_flat = not any(isinstance(x, list | tuple) for x in [*args, *kwargs.values()])
    if is_elementwise and is_flat and (function is not np.where or len(args) == 3):
        return _elementwise(function, first, args, kwargs)
    return NotImplemented


def _agree(first: Any, second: Selection) -> bool:
    return first.axis == second.axis and active_tracer().are_equal(first.mask, second.mask)


def _whole(item: Any) -> Any:
    return active_tracer().wrap(each.whole) if (each := selection_of(item)) else item


def _mask(selection: Selection) -> Any:
    """In a shape that broadcasts to the whole."""
    return active_tracer().wrap(selection.mask).reshape(-1, *[1] * (-selection.axis - 1))


def _is_stretched(item: Any, axis: int) -> bool:
    return not hasattr(item, "shape") or len(item.shape) < -axis or item.shape[axis] == 1


def _elementwise(function: Any, selection: Selection, args: Any, kwargs: Any) -> Any:
    others = [
        x for x in [*args, *kwargs.values()] if not selection_of(x) and not isinstance(x, type)
    ]
    if not all(_is_stretched(x, selection.axis) for x in others):
        return NotImplemented
    args, kwargs = trees.tree_map(_whole, (list(args), kwargs))
    if function in _CAN_FAIL and not is_float(np.result_type(*args)):
        args[1] = np.where(_mask(selection), args[1], np.ones((), np.result_type(*args)))
    mask = active_tracer().wrap(selection.mask)
    return trees.tree_map(lambda y: selected(y, mask, selection.axis), function(*args, **kwargs))


def _reduce(function: Any, selection: Selection, args: Any, kwargs: Any) -> Any:
    whole = _whole(args[0])
    axes = axes_of(args[1] if args[1:] else kwargs.get("axis"), whole.ndim)
    if whole.ndim + selection.axis not in axes or "where" in kwargs or not whole.size:
        return NotImplemented
    if function in _TAKE_WHERE:
        return function(whole, *args[1:], **kwargs, where=_mask(selection))
    return put_off(function, args, kwargs, like=function(whole, *args[1:], **kwargs))


def _read(selection: Selection, key: Any) -> Any:
    """For a key such as `[:, None]` or `[:, 0]`, which leaves the selected axis whole."""
    whole, entries = active_tracer().wrap(selection.whole), entries_of(key)
    axis = whole.ndim + selection.axis
    leading = entries[: axis + 1]
    are_slices = all(type(x) is slice for x in leading)
    if has_arrays(key) or not are_slices or leading != key_along(axis, slice(None)):
        return NotImplemented
    return selected(whole[key], active_tracer().wrap(selection.mask), axis)


def _write(x: Any, index: Any, value: Any) -> Any:
    if x.aval.shape is None or not has_arrays(index):
        return NotImplemented
    key, selection = read_array_key(x, index), value.value.selection
    if key.mask is None or type(key.mask) is not Traced or not key.mask.size:
        return NotImplemented
    own = Selection(selection.whole, key.mask.ravel().value, key.place - merged(key).ndim)
    return write_where(key, _whole(value)) if _agree(own, selection) else NotImplemented
