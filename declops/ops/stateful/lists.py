"""Ops on an `NDArrayList`, which is TensorFlow's TensorArray.

A list goes among the inputs and comes back among the results like an array. `write_list`,
`scatter_list` and `split_list` change the list that they are given and return it; a refused call
changes nothing. Indices and sizes are integers or whole floats, read flat, and indices may repeat.
One call takes or fills at most 2^24 slots. A `flow` input is ignored: ported graphs use it to
order their nodes.
"""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Annotated, Any, TypeAlias

import numpy as np

from declops.base.array_list import NDArrayList
from declops.base.arrays import as_array
from declops.base.dtypes import Array
from declops.base.errors import OpError, Status, require
from declops.base.layouts import Shape, check_size, resolve_axis
from declops.calls.call import RawCall, with_inputs_as
from declops.declaration import declare
from declops.ops.stateful._eager import EagerArrayOp, EagerOp
from declops.planning.indices import whole_numbers
from declops.schema.annotations import B_ARG, Flag, IArg, IArgs, Object, Range
from declops.schema.descriptor import InputKind

Values: TypeAlias = Annotated[Array, InputKind.RAW]
Natural: TypeAlias = Annotated[IArg, Range(0)]

# Each slot costs a Python object, however few bytes a broadcast or empty input has.
_MAX_SLOTS = 1 << 24


def _without_flow(raw: RawCall) -> RawCall:
    """Of three inputs the last is the index, though `flow` is the first optional one."""
    if len(raw.inputs) != 3 or not write_list._input_names.isdisjoint(raw.named):
        return raw
    return raw._replace(inputs=[raw.inputs[0], None, *raw.inputs[1:]])


list_op = partial(declare, family="list", kernel="numpy")
gives_list = partial(list_op, op_type=EagerOp, outputs=["array_list"])
gives_array = partial(list_op, op_type=EagerArrayOp)


def _tensorflow(*verbs: str) -> list[str]:
    names = [f"TensorArray{verb}V3" for verb in verbs]
    return [alias for name in names for alias in (name, name.lower())]


def _checked(array_list: Any) -> NDArrayList:
    if not isinstance(array_list, NDArrayList):
        message = f"array_list must be an NDArrayList, not {type(array_list).__name__}"
        raise OpError(Status.BAD_INPUT, message)
    return array_list


def _integers(values: Array, name: str) -> Shape:
    message = f"{name} has {values.size} elements, but may have {_MAX_SLOTS} at most"
    require(values.size <= _MAX_SLOTS, Status.BAD_LENGTH, message)
    return whole_numbers(values, name)


def _index(index: int | None, index_input: Any) -> int:
    if index is not None:
        return index
    require(index_input is not None, Status.BAD_PARAMS, "index is missing, as argument or input")
    values = as_array(index_input, "index_input")
    if values.size != 1:
        message = f"index_input must have one element, not shape {values.shape}"
        raise OpError(Status.BAD_SHAPE, message)
    return whole_numbers(values, "index_input")[0]


def _length(x: Array) -> int:
    require(x.ndim, Status.BAD_RANK, "x is 0-d, but must have an axis to be cut along")
    return len(x)


def _taken(array_list: NDArrayList, indices: Iterable[int]) -> list[Array]:
    """The arrays of those slots; or, for none, nothing but a refusal if no shape is known."""
    arrays = list(map(array_list._peek, indices))
    message = "no slots are taken, and the list has not been given a shape"
    require(arrays or array_list._first, Status.BAD_INPUT, message)
    return arrays


def _stacked(array_list: NDArrayList, indices: Sequence[int]) -> Array:
    arrays = _taken(array_list, indices)
    assert array_list._first
    shape, dtype = (arrays[0].shape, arrays[0].dtype) if arrays else array_list._first
    for index, x in zip(indices, arrays, strict=True):
        if x.shape != shape:
            message = f"slot {indices[0]} has shape {shape} but slot {index} has shape {x.shape}"
            raise OpError(Status.BAD_SHAPE, f"{message}; they must match to be stacked")
    check_size((len(arrays), *shape), dtype.itemsize)
    return np.array(arrays, dtype).reshape(len(arrays), *shape)


def _size_first(raw: RawCall) -> RawCall:
    """In libnd4j's later form, the inputs are the size and the shape of an element."""
    is_later = len(raw.inputs) == 2 or (len(raw.inputs) == 1 and B_ARG in raw.named)
    return with_inputs_as(create_list.descriptor.i_args[:1], raw, 0) if is_later else raw


@gives_list(aliases=_tensorflow("", "Create"), idle_b_args=["clear_on_read"], adapt=_size_first)
def create_list(
    flow: Object | None = None, *, size: Natural = 0, expandable: Flag = True
) -> NDArrayList:
    """A new list of `size` unwritten slots.

    Of two inputs, or of one beside a b_arg, the first is the size. Reading never clears a slot.

    libnd4j gives a counter too, and never enforces `expandable`.

    >>> ops.create_list(size=3)
    <NDArrayList of 3 slots, 0 written>
    """
    return NDArrayList(size, expandable)


@gives_list(aliases=_tensorflow("Identity"))
def clone_list(array_list: Object) -> NDArrayList:
    """An independent copy, with the same unwritten slots.

    >>> list(ops.clone_list(ops.unstack_list([7, 8])))
    [array(7), array(8)]
    """
    return copy.copy(_checked(array_list))


@gives_array(aliases=_tensorflow("Size"), outputs=["size"])
def size_list(array_list: Object, flow: Object | None = None) -> Array:
    """The number of slots, written or not.

    >>> ops.size_list(declops.NDArrayList(3))
    array(3)
    """
    return np.array(len(_checked(array_list)), np.int64)


@gives_array(aliases=_tensorflow("Read"))
def read_list(
    array_list: Object,
    index_input: Object | None = None,
    flow: Object | None = None,
    *,
    index: Natural | None = None,
) -> Array:
    """A copy of the array in one slot. If both forms of the index come, the argument wins.

    >>> ops.read_list(ops.unstack_list([[1, 2], [3, 4]]), 1)
    array([3, 4])
    """
    return _checked(array_list)[_index(index, index_input)]


@gives_list(aliases=_tensorflow("Write"), adapt=_without_flow)
def write_list(
    array_list: Object,
    flow: Object | None,
    x: Values,
    index_input: Object | None = None,
    *,
    index: Natural | None = None,
) -> NDArrayList:
    """The list, after a copy of `x` is stored in one slot.

    The inputs are `array_list, x`, or `array_list, x, index_input`, or all four. If both forms of
    the index come, the argument wins.

    libnd4j gives a counter.

    >>> ops.write_list(declops.NDArrayList(), [1, 2], index=4)
    <NDArrayList of 5 slots, 1 written>
    """
    target = _checked(array_list)
    target[_index(index, index_input)] = x
    return target


@gives_list()
def unstack_list(x: Values, *, axis: IArg = 0) -> NDArrayList:
    """A new expandable list whose slot k holds slice k along an axis. `stack_list` undoes this.

    >>> list(ops.unstack_list([[1, 2], [3, 4]]))
    [array([1, 2]), array([3, 4])]
    """
    x = np.moveaxis(x, resolve_axis(axis, x.ndim), 0) if axis else x
    message = f"x has {_length(x)} slices, but may have {_MAX_SLOTS} at most"
    require(len(x) <= _MAX_SLOTS, Status.BAD_LENGTH, message)
    array_list, own = NDArrayList(), x.copy()
    array_list._first = x.shape[1:], x.dtype
    array_list._store({k: own[k, ...] for k in range(len(x))})
    return array_list


@gives_array(aliases=_tensorflow("Concat"))
def stack_list(array_list: Object, flow: Object | None = None) -> Array:
    """All slots, which must be written and of one shape, stacked along a new first axis.

    With no slots, the other lengths are those of the first array that the list was given.

    libnd4j joins them along their existing first axis, as `pick_list` does.

    >>> ops.stack_list(ops.unstack_list([7, 8]))
    array([7, 8])
    """
    return _stacked(_checked(array_list), range(len(array_list)))


@gives_array(aliases=_tensorflow("Gather"))
def gather_list(array_list: Object, indices: Values, flow: Object | None = None) -> Array:
    """Some slots, in the order given, stacked as by `stack_list`.

    libnd4j wants as many indices as there are slots.

    >>> ops.gather_list(ops.unstack_list([7, 8, 9]), [2, 0, 2])
    array([9, 7, 9])
    """
    return _stacked(_checked(array_list), _integers(indices, "indices"))


@gives_list(aliases=_tensorflow("Scatter"))
def scatter_list(
    array_list: Object, indices: Values, x: Values, flow: Object | None = None
) -> NDArrayList:
    """The list, after `array_list[indices[k]] = x[k]` for each k in turn.

    libnd4j bounds the indices by `x.shape[0]`, and reads three inputs as `flow, x, indices` for a
    new list.

    >>> list(ops.scatter_list(declops.NDArrayList(), [1, 0], [7, 8]))
    [array(8), array(7)]
    """
    target, slots = _checked(array_list), _integers(indices, "indices")
    message = f"indices has {len(slots)} elements, but x has {_length(x)} slices; they must match"
    require(len(slots) == len(x), Status.BAD_LENGTH, message)
    target._store({slot: x[k, ...].copy() for k, slot in enumerate(slots)})
    return target


@gives_list(aliases=_tensorflow("Split"))
def split_list(array_list: Object | None, x: Values, sizes: Values) -> NDArrayList:
    """The list, or a new one, after slot k is given the next `sizes[k]` slices of `x`.

    The pieces keep the first axis, and slices left over are dropped. `pick_list` undoes this.

    >>> list(ops.split_list([1, 2, 3, 4], [1, 2]))
    [array([1]), array([2, 3])]
    """
    target = NDArrayList() if array_list is None else _checked(array_list)
    counts = _integers(sizes, "sizes")
    smallest = min(counts, default=0)
    require(smallest >= 0, Status.BAD_INPUT, f"sizes holds {smallest}; none may be negative")
    message = f"sizes add up to {sum(counts)}, but x has only {_length(x)} slices"
    require(sum(counts) <= len(x), Status.BAD_LENGTH, message)
    bounds = itertools.pairwise(itertools.accumulate(counts, initial=0))
    target._store({k: x[start:stop].copy() for k, (start, stop) in enumerate(bounds)})
    return target


@gives_array()
def pick_list(
    array_list: Object, indices_input: Values | None = None, *, indices: IArgs | None = None
) -> Array:
    """Some slots, or by default all, joined along their existing first axis.

    If both forms of the indices come, the input wins.

    libnd4j works only if every first length is 1.

    >>> ops.pick_list(ops.split_list([1, 2, 3], [1, 2]), indices=[1, 0])
    array([2, 3, 1])
    """
    source = _checked(array_list)
    if indices_input is not None:
        indices = _integers(indices_input, "indices_input")
    arrays = _taken(source, range(len(source)) if indices is None else indices)
    assert source._first
    shape, dtype = source._first
    require(shape, Status.BAD_RANK, "the list's arrays are 0-d, with no axis to be joined along")
    check_size((sum(map(len, arrays)), *shape[1:]), dtype.itemsize)
    return np.concatenate(arrays) if arrays else np.empty((0, *shape[1:]), dtype)
