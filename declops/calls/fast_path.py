"""Recording how a call ran, so that native/runtime/shortcuts.c can repeat it without Python.

That file gives a call its key. The key holds the arguments, and describes the call's *leaves*: its
inputs by position, those by keyword, the outputs that it supplies, and its `rng`. It has each one's
type, an ndarray's layout and flags, and which arrays coincide. So all calls with one key pass the
same checks and have the same plan, unless that depends on values. Then the cache has, in place of a
shortcut, the numbers of the leaves whose values are to be added to the key.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from declops.base.cache import Cache
from declops.base.dtypes import DType
from declops.base.memory import MemoryDesc
from declops.base.rng import draw_keys
from declops.calls.dispatch import ambient
from declops.calls.outputs import as_sequence, requested_outputs
from declops.native import lib
from declops.planning.plan import Plan
from declops.schema.context import Request
from declops.schema.inputs import PYTHON_SCALARS, arrange, as_arrays

if TYPE_CHECKING:
    from declops.op import Op

# A plan that read its inputs' values is kept under them, if they are this few bytes.
MAX_KEYED_BYTES = 1024
_ENTRY_BYTES = 1024


class Source(NamedTuple):
    """An operand: a leaf, `make(leaf)` or `make()`, which declines by giving NotImplemented."""

    leaf: int | None
    make: Callable[..., Any] | None


class Shortcut(NamedTuple):
    program: int
    sources: tuple[Source, ...]
    first_output: int
    owners: Any  # of the addresses here and in the key


# None stands for calls that have to go the long way.
_shortcuts: Cache[Shortcut | bytes | None] = Cache()
_END_MARK = id(_shortcuts)  # no argument of a call looks like it
_classes: list[Any] = []
lib.prepare_shortcuts(id(_shortcuts.entries), id(_classes))
repeat_call: Callable[[int], int] = lib.repeat_call
# The base of `Op`. Its `__call__` is in C, since a Python frame costs as much as a repeated call.
if TYPE_CHECKING:
    Repeatable = object
else:
    Repeatable = _classes[0]


def remember(
    op: "Op[Any]", request: Request, arrays: Sequence[Any], plan: Plan, *, has_copies: bool
) -> None:
    """Note a call that ran on these arranged arrays, and `has_copies` to make into its outputs."""
    assert request.key
    leaves: list[Any] = []

    def numbered(value: Any) -> int | None:
        leaves.append(value)
        return None if value is None else len(leaves) - 1

    positional = list(map(numbered, request.inputs))
    keywords = {name: numbered(x) for name, x in request.named.items() if name in op._input_names}
    supplied = None if request.outputs is None else [*map(numbered, as_sequence(request.outputs))]
    rng = numbered(request.rng)
    inputs = arrange(op.descriptor, positional, keywords)[0]
    outputs = requested_outputs(op.descriptor, len(plan.outputs), inputs, supplied, request.inplace)

    values = [None if k is None else leaves[k] for k in inputs]
    targets = [leaves[k] for k in outputs if k is not None]
    read = [arrays[k] for k in plan.inputs_read]
    is_keyed = sum(x.nbytes for x in read) <= MAX_KEYED_BYTES
    is_fixed = plan.is_reusable and not plan.has_blocks and is_keyed
    is_direct = not has_copies and all(type(y) is np.ndarray for y in targets)
    is_plain = all(map(_is_plain, values, arrays)) and (request.rng is None or plan.seeds)
    reads = np.array([*(inputs[k] for k in plan.inputs_read), _END_MARK], np.int64).tobytes()
    if not (is_fixed and is_direct and is_plain and all(x.flags.c_contiguous for x in read)):
        _shortcuts.put(request.key, None, _ENTRY_BYTES + len(request.key))
    elif read and not request.key.endswith(reads):
        _shortcuts.put(request.key, reads, _ENTRY_BYTES + len(request.key))
    elif _has_usual_types(op, values, arrays):
        sources = list(map(_input_source, inputs, values, arrays))
        if plan.seeds:
            sources.append(Source(rng, _key_maker(plan.seeds)))
        sources += map(_output_source, outputs, plan.outputs, plan.allocators)
        owners = op, plan, set(map(type, leaves))
        shortcut = Shortcut(plan.program.address, (*sources,), len(sources) - len(outputs), owners)
        _shortcuts.put(request.key, shortcut, _ENTRY_BYTES + len(request.key) + plan.nbytes)


def _is_plain(value: Any, array: Any) -> bool:
    """Whether the key tells all about the array that the value became."""
    return value is array or type(value) in PYTHON_SCALARS or isinstance(value, np.generic)


def _has_usual_types(op: "Op[Any]", values: Sequence[Any], arrays: Sequence[Any]) -> bool:
    """False if a Python number was too large for the type that others would be given."""
    usual = as_arrays(
        op.descriptor, [type(x)() if type(x) in PYTHON_SCALARS else x for x in values]
    )
    return all(x is y or x.dtype == y.dtype for x, y in zip(usual, arrays, strict=True))


def _input_source(leaf: int | None, value: Any, array: Any) -> Source:
    if leaf is None:
        return Source(None, type(None))
    if type(value) in PYTHON_SCALARS:
        return Source(leaf, _scalar_maker(array.dtype))
    return Source(leaf, None if value is array else np.asarray)


def _output_source(
    leaf: int | None, desc: MemoryDesc | None, allocate: Callable[[], Any]
) -> Source:
    return Source(leaf, None) if desc and leaf is not None else Source(None, allocate)


def _scalar_maker(dtype: DType) -> Callable[[float], Any]:
    if dtype.kind == "f":
        low, high = float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    else:
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return lambda number: np.array(number, dtype) if low <= number <= high else NotImplemented


def _key_maker(seeds: tuple[int | None, ...]) -> Callable[..., Any]:
    """While a function is traced, its random calls are the tracer's, even those on constants."""
    return lambda rng=None: NotImplemented if ambient.get() else draw_keys(rng, seeds)
