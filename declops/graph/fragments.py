"""The steps of one call, planned once on placeholders and then used wherever the same call recurs:
in each layer of a model, and in each graph whose changed shape does not reach it."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from declops.base.cache import cached_attribute
from declops.base.memory import MemoryDesc
from declops.calls.plans import PlanCache
from declops.graph.constant_folding import Folding
from declops.graph.ir import Node
from declops.planning import Tensor
from declops.planning.recording import Recording
from declops.planning.steps import Launch, Step, needed_steps
from declops.planning.storage import operand_tensor
from declops.planning.view import Buffer, Storage, View

Planner: TypeAlias = Callable[[list[Any]], Sequence[Tensor | None]]

_STEP_BYTES = 3072  # of Python's objects, roughly
_KEY_BYTES = 16  # of a random step's key

# What an input is. A planner can read an array, but not a constant that an earlier node folded.
_VARYING, _FOLDED, _ARRAY = range(3)


class _Template(NamedTuple):
    """A fragment with numbers for its buffers: the operands, the random keys, the temporaries, its
    own constants, and those that it folds."""

    sizes: list[int]  # of the temporaries
    constants: list[Buffer]
    folding: Folding
    steps: list[tuple[Launch, list[int], list[int], Sequence[int]]]
    numbers: dict[Buffer, int]


class Fragment:
    def __init__(self, planner: Planner, layouts: Sequence[Any], arrays: Sequence[Any]) -> None:
        with Recording(arrays, shapes_only=True) as recording:
            recording.prefers_channels_last = True
            placeholders = [
                each if each is None else _placeholder(each, k) for k, each in enumerate(layouts)
            ]
            self.results = planner(placeholders)
        self.inputs_read = tuple(sorted(recording.inputs_read))
        self.readings = recording.readings
        self.lacks_values = recording.lacks_values
        self._seeds = recording.seeds
        self._operands = [Buffer() if x is None else _stored(x).buffer for x in placeholders]
        self._operands.append(recording.keys)
        self._views: list[View] = [y for y in self.results if y is not None]
        self._views += [y.storage.view for y in self._views if y.storage]
        self._steps = needed_steps(recording.steps, self._views)

    def _buffers_of(self, steps: Sequence[Step]) -> set[Buffer]:
        used = {buffer for step in steps for buffer in (*step.reads, *step.writes)}
        return used.union([view.buffer for view in self._views])

    @property
    def nbytes(self) -> int:
        constants = sum(x.nbytes for x in self._buffers_of(self._steps) if x.value is not None)
        return _STEP_BYTES * (1 + len(self._steps)) + constants

    @cached_attribute
    def _template(self) -> _Template:
        folding = Folding(self._steps, {view.buffer for view in self._views})
        used = self._buffers_of(folding.steps).difference(folding.made)
        temporaries = [buffer for buffer in used if buffer.is_temporary]
        constants = [buffer for buffer in used if buffer.value is not None]
        buffers = *self._operands, *temporaries, *constants, *folding.made
        numbers = {buffer: k for k, buffer in enumerate(buffers)}
        steps = [
            (launch, [numbers[x] for x in reads], [numbers[x] for x in writes], offsets)
            for launch, reads, writes, offsets, _ in folding.steps
        ]
        return _Template([each.nbytes for each in temporaries], constants, folding, steps, numbers)

    def add_to_plan(self, inputs: Sequence[Any], node: Node) -> list[Tensor | None]:
        """Record its steps on these tensors and constants, as those of `node`."""
        recording = Recording.current()
        sizes, constants, folding, steps, numbers = self._template
        buffers: list[Any] = []
        shifts = {}  # in bytes, of the operands that do not start where their buffers do
        for x in inputs:
            if type(x) is Tensor:
                x = _stored(x) if x.storage else x
                if x.offset:
                    shifts[len(buffers)] = x.offset * x.dtype.itemsize
                buffers.append(x.buffer)
            else:
                buffers.append(x if x is None else Buffer(x.nbytes, None, x))
        if self._seeds:
            shifts[len(buffers)] = _KEY_BYTES * len(recording.seeds)
            recording.seeds += self._seeds
        buffers += recording.keys, *map(Buffer, sizes), *constants
        if folding.made:
            buffers += folding.constants(buffers)

        buffer_at = buffers.__getitem__
        for launch, reads, writes, offsets in steps:
            if shifts:
                offsets = [
                    n + shifts.get(k, 0) for k, n in zip(reads + writes, offsets, strict=True)
                ]
            step = Step(
                launch, (*map(buffer_at, reads),), (*map(buffer_at, writes),), offsets, node
            )
            recording.steps.append(step)
        return [y if y is None else _moved(y, numbers, buffers, shifts) for y in self.results]


def _moved(
    y: View, numbers: dict[Buffer, int], buffers: list[Buffer], shifts: dict[int, int]
) -> Tensor:
    k = numbers[y.buffer]
    offset = y.offset + shifts[k] // y.dtype.itemsize if k in shifts else y.offset
    moved = Tensor(buffers[k], y.dtype, y.shape, y.strides, offset)
    if y.storage and y.storage.view is not y:
        moved.storage = Storage(y.storage.desc, _moved(y.storage.view, numbers, buffers, shifts))
    return moved


def _stored(x: View) -> View:
    """The memory that a call on `x` would be given: its blocks, if it came in such a layout."""
    is_blocked = x.storage and x.storage.desc._blocking and x.storage.desc.dtype == x.dtype
    return x.storage.view if x.storage and is_blocked else x


def _layout_of(x: Any) -> Hashable:
    if type(x) is np.ndarray:
        return x.shape, x.strides, x.dtype, _ARRAY
    if x is None:
        return None
    if x.storage and _stored(x) is not x:
        desc: MemoryDesc = x.storage.desc
        return desc
    return (
        x.shape,
        x.strides,
        x.dtype,
        _FOLDED if x.buffer.is_constant and not x.offset else _VARYING,
    )


def _placeholder(layout: Any, operand: int) -> Tensor:
    if isinstance(layout, MemoryDesc):
        return operand_tensor(layout, operand)
    shape, strides, dtype, source = layout
    if source == _ARRAY:
        strides = tuple(stride // dtype.itemsize for stride in strides)
    x = Tensor(Buffer(operand=operand), dtype, shape, strides)
    if source != _VARYING:
        distinct = [length for length, stride in zip(shape, strides, strict=True) if stride]
        x.buffer.is_constant, x.buffer.nbytes = True, math.prod(distinct) * dtype.itemsize
    return x


_fragments: PlanCache[Fragment] = PlanCache(4 << 20)


def find_fragment(name: Hashable, planner: Planner, inputs: Sequence[Any]) -> Fragment:
    """For tensors, constants or None. `name` is equal only for planners that do the same."""
    layouts = [*map(_layout_of, inputs)]
    key = name, *layouts
    if fragment := _fragments.get(key, inputs):
        return fragment
    fragment = Fragment(planner, layouts, [x if type(x) is np.ndarray else None for x in inputs])
    _fragments.put(key, fragment.readings, fragment, fragment.nbytes + 128 * len(inputs))
    return fragment
