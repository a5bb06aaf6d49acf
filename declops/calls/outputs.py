"""Writing results into arrays that the caller supplied, whatever they overlap."""

import sys
from array import ArrayType
from collections.abc import Sequence
from typing import Any

import numpy as np

from declops.base import layouts
from declops.base.arrays import what_is_lost
from declops.base.dtypes import Array, DType
from declops.base.errors import OpError, Status, require
from declops.base.memory import Memory, MemoryDesc, storage_of
from declops.calls.call import Call, RawCall
from declops.native._glue import address_of
from declops.planning.plan import Plan
from declops.schema.descriptor import OpDescriptor, Trait

# The exact test for overlap can take exponential time; past this effort, overlap is assumed.
_OVERLAP_EFFORT = 100_000
_SHARING = (np.ndarray, memoryview, ArrayType, bytearray)


def as_sequence(outputs: Any) -> list[Any]:
    """A sole output may come bare."""
    return list(outputs) if isinstance(outputs, list | tuple) else [outputs]


def requested_outputs(
    descriptor: OpDescriptor, count: int, inputs: Sequence[Any], outputs: Any, inplace: Any
) -> list[Any]:
    """What the caller wants each of `count` results written to; None for a new array."""
    if inplace:
        require(descriptor.allows_inplace, Status.BAD_OUTPUT, "this op cannot run in place")
        require(outputs is None, Status.BAD_OUTPUT, "give outputs or inplace=True, not both")
        if descriptor.family == "divergent":  # whichever output is live
            return [inputs[0]] * count
        return [*inputs, *[None] * count][:count]
    if outputs is None:
        return [None] * count
    supplied = as_sequence(outputs)
    if len(supplied) != count:
        message = f"the call has {count} output(s), but {len(supplied)} were supplied"
        raise OpError(Status.BAD_OUTPUT, message)
    return supplied


def traced_outputs(outputs: Any) -> list[Any]:
    """Those that can take a result that has no contents yet."""
    return [y for y in as_sequence(outputs) if hasattr(type(y), "__declops_write__")]


def hand_to_outputs(call: Call, raw: RawCall, results: Sequence[Any]) -> list[Any]:
    """`out=` and `inplace=` for a call that was taken over."""
    count = len(results)
    targets = requested_outputs(call.descriptor, count, call.inputs, raw.outputs, raw.inplace)
    pairs = list(zip(targets, results, strict=True))
    writes = {k: (x, y) for k, (x, y) in enumerate(pairs) if x is not None and y is not None}
    for k, (target, result) in writes.items():
        message = (
            "out= and inplace= cannot put a traced or lazy result into a plain array, nor anything "
            "into a lazy one; in a compiled function, pass that array as an argument"
        )
        require(traced_outputs(target), Status.BAD_OUTPUT, message)
        narrow = _narrow_type(call, call.inputs)
        _check_fit(target, MemoryDesc(result.shape, result.dtype), f"output {k}", narrow)
    for target, result in writes.values():
        target.__declops_write__(result)
    return [y if x is None or y is None else x for x, y in pairs]


def _narrow_type(call: Call, inputs: Sequence[Any]) -> DType | None:
    wraps = Trait.WRAPS_INTO_INPUT_TYPE in call.descriptor._traits
    return getattr(inputs[0], "dtype", None) if wraps else None


def as_target(value: Any, desc: MemoryDesc, label: str, narrow: DType | None = None) -> Any:
    """`value` as an array that shares its memory, of the result's type or else of `narrow`."""
    if isinstance(value, Memory):
        _check_fit(value, desc, label, narrow)
        return value
    if not (isinstance(value, _SHARING) or hasattr(value, "__dlpack__")):
        raise OpError(Status.BAD_OUTPUT, f"{label} must be an array, not {type(value).__name__}")
    if lost := what_is_lost(value):
        raise OpError(Status.BAD_OUTPUT, f"{label} must be a plain array, but is {lost.noun}")
    try:
        array = np.asarray(value) if isinstance(value, _SHARING) else _own_memory(value)
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise OpError(Status.BAD_OUTPUT, f"{label} cannot be written: {error}") from None
    _check_fit(array, desc, label, narrow)
    if not array.flags.forc and _overlaps_itself(array):
        message = f"{label} has elements that share memory, as in a broadcast view; pass a copy"
        raise OpError(Status.BAD_OUTPUT, message)
    if not array.flags.writeable:
        raise OpError(Status.BAD_OUTPUT, f"{label} is read-only")
    return array


def _own_memory(tensor: Any) -> Array:
    """The memory of another library's tensor. `__array__` may give a copy, so DLPack decides."""
    exported = np.from_dlpack(tensor)
    # An old DLPack cannot say that memory is writable, and a lazy view exports other values.
    other = np.asarray(tensor) if hasattr(tensor, "__array__") else np.from_dlpack(tensor)
    if address_of(other) == address_of(exported) and other.strides == exported.strides:
        return other if other.flags.writeable else exported
    if exported.size and address_of(np.from_dlpack(tensor)) != address_of(exported):
        raise BufferError("its library hands out only copies")
    return exported


def announce_writes(outputs: Sequence[Any]) -> None:
    """Tell PyTorch's autograd which tensors have changed, as it may have saved them."""
    if torch := sys.modules.get("torch"):
        for output in outputs:
            if isinstance(output, torch.Tensor):
                torch.autograd.graph.increment_version(output)


def _check_fit(array: Array | Memory, desc: MemoryDesc, label: str, narrow: DType | None) -> None:
    types = {desc.dtype, desc.dtype if narrow is None else narrow}
    if array.shape != desc.shape or array.dtype.newbyteorder("=") not in types:
        found, wanted = (f"{x.dtype} of shape {x.shape}" for x in (array, desc))
        raise OpError(Status.BAD_OUTPUT, f"{label} is {found}, but the result is {wanted}")


def _overlaps_itself(array: Array) -> bool:
    # Two elements first differ on some axis, and only the difference of their indices matters.
    corners = (array[(0,) * axis] for axis in range(array.ndim))
    return any(overlap(corner[:1], corner[1:]) for corner in corners)


def overlap(first: Array, second: Array) -> bool:
    try:
        return bool(np.shares_memory(first, second, _OVERLAP_EFFORT))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def copy_into(target: Any, source: Any) -> Any:
    """Copy between arrays of one shape and type, in any layouts."""
    if isinstance(target, Memory):
        tag, buffer = target.desc._blocking, target.buffer
        assert tag
        padded = np.zeros(tag.padded_shape(target.shape), target.dtype)
        padded[tuple(map(slice, target.shape))] = source
        blocks = buffer.transpose(tag.logical_axes())
        blocks[...] = padded.reshape(blocks.shape)
    else:
        target[...] = source
    return target


def is_as_described(array: Array | Memory, desc: MemoryDesc) -> bool:
    """Whether an array of the descriptor's shape also has its type and layout."""
    if isinstance(array, Memory):
        return array.desc == desc
    if array.dtype != desc.dtype or not array.flags.aligned or desc.strides is None:
        return False
    if desc.layout == "c":
        return array.flags.c_contiguous
    planned = tuple(stride * array.itemsize for stride in desc.strides)
    return layouts.same_layout(desc.shape, array.strides, planned)


class OutputBinding:
    """Where the results of a run go. The kernels write straight to a supplied output where that is
    safe; any other gets its result through a new array, once nothing can fail."""

    def __init__(self, plan: Plan, call: Call, inputs: Sequence[Any], raw: RawCall) -> None:
        """`inputs` are the call's, as arrays."""
        requested = requested_outputs(
            call.descriptor, len(plan.outputs), call.inputs, raw.outputs, raw.inplace
        )
        label = "in place, input" if raw.inplace else "output"
        narrow = _narrow_type(call, inputs)
        self.foreign = [x for x in requested if not isinstance(x, np.ndarray | Memory | None)]
        self.results: list[Any] = []
        self.written: list[Any] = []
        self.copies: list[tuple[Array, Array]] = []
        targets: list[Array] = []
        for k, (desc, supplied) in enumerate(zip(plan.outputs, requested, strict=True)):
            if desc is None or supplied is None:
                self.written.append(plan.allocators[k]())
                self.results.append(self.written[k])
                continue
            target = as_target(supplied, desc, f"{label} {k}", narrow)
            if any(overlap(storage_of(target), other) for other in targets):
                raise OpError(Status.BAD_OUTPUT, f"{label} {k} overlaps another that is written")
            targets.append(storage_of(target))
            if _is_direct(plan, inputs, k, target, desc):
                self.written.append(target)
            else:
                self.written.append(plan.allocators[k]())
                self.copies.append((target, self.written[k]))
            self.results.append(supplied if isinstance(supplied, np.ndarray) else target)

    def finish(self) -> list[Any]:
        for target, result in self.copies:
            copy_into(target, result)
        announce_writes(self.foreign)
        return self.results


def _is_direct(
    plan: Plan, inputs: Sequence[Any], output: int, target: Array, desc: MemoryDesc
) -> bool:
    """Whether the kernels can write to `target`, leaving each input intact while it is read."""
    if plan.fails_late or not is_as_described(target, desc):
        return False
    if plan.has_blocks:
        inputs, target = list(map(storage_of, inputs)), storage_of(target)
    for k, x in enumerate(inputs):
        if x is target or (x is not None and np.may_share_memory(x, target)):
            coincides = x is target or address_of(x) == address_of(target)
            if not coincides or (k, output) not in plan.replaceable:
                return False
    return True
