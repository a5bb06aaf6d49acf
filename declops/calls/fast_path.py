"""Recording how a call ran, so that native/glue/fast_path.c can repeat it without Python.

That file gives a call its key. The key holds the arguments, and describes the call's *leaves*: its
inputs by position, its inputs and settings by keyword, the outputs that it supplies, and its `rng`.
It has each one's type, an ndarray's layout and flags, and which arrays coincide. So all calls with
one key pass the same checks and have the same plan, unless that depends on values. Then the cache
has, in place of an entry, the numbers of the leaves whose values are to be added to the key.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from declops.base.arrays import PYTHON_SCALARS
from declops.base.cache import Cache
from declops.base.dtypes import Array, DType, is_float, largest
from declops.base.errors import OpError
from declops.base.memory import MemoryDesc
from declops.base.rng import draw_keys
from declops.calls.call import Call, RawCall
from declops.calls.dispatch import ambient
from declops.calls.outputs import as_sequence, requested_outputs
from declops.calls.plans import as_operand
from declops.native import glue
from declops.planning.plan import Plan
from declops.planning.recording import MAX_KEYED_BYTES
from declops.schema.arguments import checked
from declops.schema.descriptor import Argument, OpDescriptor
from declops.schema.inputs import arrange, as_arrays

_ENTRY_BYTES = 1024


class OperandSource(NamedTuple):
    """An operand: a leaf, `make(leaf)` or `make()`, which declines by giving NotImplemented."""

    leaf: int | None
    make: Callable[..., Any] | None


class Entry(NamedTuple):
    program: int
    sources: tuple[OperandSource, ...]
    first_output: int
    owners: Any  # of the addresses here and in the key


# None stands for calls that have to take the slow path.
_entries: Cache[Entry | bytes | None] = Cache()
_END_MARK = id(_entries)  # no argument of a call looks like it
glue.set_fast_path_cache(_entries.entries)


def leaf_names(descriptor: OpDescriptor) -> frozenset[str]:
    """The keywords whose values are leaves, and so no part of the key."""
    return frozenset(each.name for each in descriptor.inputs + descriptor._settings)


class _Leaves:
    """A call's `values` in the order of its key, and the numbers of those that play each part."""

    def __init__(self, descriptor: OpDescriptor, raw: RawCall, output_count: int) -> None:
        self.values: list[Any] = []
        names = leaf_names(descriptor)
        positional = list(map(self._add, raw.inputs))
        self.keywords = {name: self._add(x) for name, x in raw.named.items() if name in names}
        supplied = None if raw.outputs is None else [*map(self._add, as_sequence(raw.outputs))]
        self.rng = self._add(raw.rng)
        self.inputs = inputs = arrange(descriptor, positional, self.keywords)[0]
        self.outputs = requested_outputs(descriptor, output_count, inputs, supplied, raw.inplace)

    def _add(self, value: Any) -> int | None:
        self.values.append(value)
        return None if value is None else len(self.values) - 1

    def at(self, numbers: Sequence[int | None]) -> list[Any]:
        return [None if k is None else self.values[k] for k in numbers]


def remember(
    op: object,
    raw: RawCall,
    call: Call,
    plan: Plan,
    settings: Mapping[str, Array],
    *,
    has_copies: bool,
) -> None:
    """Note a call that ran on arrays, and that `has_copies` to make into its outputs."""
    assert raw.key
    leaves = _Leaves(call.descriptor, raw, len(plan.outputs))
    values, targets = leaves.at(leaves.inputs), leaves.at(leaves.outputs)
    decisive = _decisive_leaves(leaves, call.descriptor, plan, settings)
    read = list(map(np.asarray, leaves.at(decisive)))

    is_keyed = sum(x.nbytes for x in read) <= MAX_KEYED_BYTES
    is_fixed = plan.is_reusable and not plan.has_blocks and is_keyed
    is_direct = not has_copies and all(y is None or type(y) is np.ndarray for y in targets)
    is_plain = all(map(_is_plain, values, call.inputs)) and (raw.rng is None or plan.seeds)
    reads = np.array([*decisive, _END_MARK], np.int64).tobytes()
    if not (is_fixed and is_direct and is_plain and all(x.flags.c_contiguous for x in read)):
        _entries.put(raw.key, None, _ENTRY_BYTES + len(raw.key))
    elif read and not raw.key.endswith(reads):
        _entries.put(raw.key, reads, _ENTRY_BYTES + len(raw.key))
    elif _has_usual_types(call.descriptor, values, call.inputs):
        sources = _operand_sources(leaves, call, plan, settings)
        owners = op, plan, set(map(type, leaves.values))
        entry = Entry(plan.program.address, sources, len(sources) - len(targets), owners)
        _entries.put(raw.key, entry, _ENTRY_BYTES + len(raw.key) + plan.nbytes)


def _decisive_leaves(
    leaves: _Leaves, descriptor: OpDescriptor, plan: Plan, settings: Mapping[str, Array]
) -> list[int]:
    """Those whose values the planner saw, so that the plan holds for no others."""
    planned_in = {each.name for each in descriptor._settings} - settings.keys()
    numbers = [leaves.inputs[k] for k in plan.inputs_read]
    numbers += [k for name, k in leaves.keywords.items() if name in planned_in]
    return [k for k in numbers if k is not None]


def _operand_sources(
    leaves: _Leaves, call: Call, plan: Plan, settings: Mapping[str, Array]
) -> tuple[OperandSource, ...]:
    """In the program's order: the inputs, the settings, the random keys and the outputs."""
    declared = {each.name: each for each in call.descriptor._settings}
    sources = list(map(_input_source, leaves.inputs, leaves.at(leaves.inputs), call.inputs))
    for name, value in settings.items():
        leaf = leaves.keywords.get(name)
        make = value.copy if leaf is None else _setting_maker(declared[name], value.shape)
        sources.append(OperandSource(leaf, make))
    if plan.seeds:
        sources.append(OperandSource(leaves.rng, _key_maker(plan.seeds)))
    return (*sources, *map(_output_source, leaves.outputs, plan.outputs, plan.allocators))


def _is_plain(value: Any, array: Any) -> bool:
    """Whether the key tells all about the array that the value became."""
    return value is array or type(value) in PYTHON_SCALARS or isinstance(value, np.generic)


def _has_usual_types(
    descriptor: OpDescriptor, values: Sequence[Any], arrays: Sequence[Any]
) -> bool:
    """False if a Python number was too large for the type that others would be given."""
    usual = as_arrays(descriptor, [type(x)() if type(x) in PYTHON_SCALARS else x for x in values])
    return all(x is y or x.dtype == y.dtype for x, y in zip(usual, arrays, strict=True))


def _input_source(leaf: int | None, value: Any, array: Any) -> OperandSource:
    if leaf is None:
        return OperandSource(None, type(None))
    if type(value) in PYTHON_SCALARS:
        return OperandSource(leaf, _scalar_maker(array.dtype))
    return OperandSource(leaf, None if value is array else np.asarray)


def _output_source(
    leaf: int | None, desc: MemoryDesc | None, allocate: Callable[[], Any]
) -> OperandSource:
    return OperandSource(leaf, None) if desc and leaf is not None else OperandSource(None, allocate)


def _scalar_maker(dtype: DType) -> Callable[[float], Any]:
    if is_float(dtype):
        low, high = -largest(dtype), largest(dtype)
    else:
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return lambda number: np.array(number, dtype) if low <= number <= high else NotImplemented


def _setting_maker(argument: Argument, shape: tuple[int, ...]) -> Callable[[Any], Any]:
    last: tuple[Any, Any] = NotImplemented, NotImplemented  # what cannot change mostly comes again

    def make(value: Any) -> Any:
        nonlocal last
        if (known := last)[0] is value:
            return known[1]
        try:
            operand = as_operand(argument, checked(argument, {argument.name: value}))
        except OpError:
            return NotImplemented
        if operand is None or operand.shape != shape:
            return NotImplemented
        if all(type(x) in PYTHON_SCALARS for x in (value if type(value) is tuple else [value])):
            last = value, operand
        return operand

    return make


def _key_maker(seeds: tuple[int | None, ...]) -> Callable[..., Any]:
    """While a function is traced, its random calls are the tracer's, even those on constants."""
    return lambda rng=None: NotImplemented if ambient.get() else draw_keys(rng, seeds)
