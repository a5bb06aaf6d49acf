"""Running an op's planner on tensors: its validators, the promotion of types, then its body."""

from collections.abc import Mapping, Sequence
from typing import Any

from declops.base import dtypes
from declops.base.dtypes import DType
from declops.base.errors import OpError
from declops.base.memory import MemoryDesc
from declops.planning import Tensor, constant
from declops.planning.storage import stored_as
from declops.planning.symbolic import SymbolicArray
from declops.schema.context import NamedContext
from declops.schema.descriptor import InputKind, OpDescriptor, Operand, Trait
from declops.schema.inputs import PROMOTING, as_arrays, common_dtype, operands_for


def expand(
    descriptor: OpDescriptor, inputs: Sequence[Any], arguments: Mapping[str, Any]
) -> list[Any]:
    """Add the op's steps to the plan that is being recorded. Gives a tensor or None an output."""
    operands = operands_for(descriptor, len(inputs))
    arrays = as_arrays(descriptor, inputs, keep=Tensor)
    tensors = [x if x is None or isinstance(x, Tensor) else constant(x) for x in arrays]
    _validate(descriptor, operands, tensors)

    return call_promoted(descriptor, tensors, arguments)


def call_promoted(
    descriptor: OpDescriptor, inputs: Sequence[Any], arguments: Mapping[str, Any]
) -> list[Any]:
    """The planner's outputs for symbolic inputs, which are first given the type to compute in."""
    operands = operands_for(descriptor, len(inputs))
    common = common_dtype(operands, inputs)
    working = _working_dtype(descriptor, common, {operand.kind for operand in operands})
    promoted = [
        x.astype(working) if x is not None and operand.kind in PROMOTING else x
        for operand, x in zip(operands, inputs, strict=True)
    ]
    results = call_planner(descriptor, promoted, arguments)
    _check_results(descriptor, results)
    if working == dtypes.FLOAT32 != common:
        return [
            _narrowed(y, common) if y is not None and y.dtype == working else y for y in results
        ]
    return results


def call_planner(
    descriptor: OpDescriptor, inputs: Sequence[Any], arguments: Mapping[str, Any]
) -> list[Any]:
    """The body's outputs. Inputs that follow a variadic one are its keyword-only parameters."""
    declared = descriptor.inputs
    variadic = next((k for k, each in enumerate(declared) if each.variadic), len(declared))
    trailing = [operand.name for operand in declared[variadic + 1 :]]
    cut = len(inputs) - len(trailing)
    keywords = dict(zip(trailing, inputs[cut:], strict=True))
    results: Any = descriptor._planner(*inputs[:cut], **keywords, **arguments)
    is_bare = descriptor._returns_one or isinstance(results, SymbolicArray)
    return [results] if is_bare else list(results)


def _validate(
    descriptor: OpDescriptor, operands: Sequence[Operand], tensors: Sequence[Tensor | None]
) -> None:
    for validator in descriptor.validators:
        pairs = zip(operands, tensors, strict=True)
        ctx = NamedContext([(operand.name, x) for operand, x in pairs if x is not None])
        if status := validator(ctx):
            raise OpError(status, ctx.message)


def _working_dtype(descriptor: OpDescriptor, common: DType, kinds: set[InputKind]) -> DType:
    """The type that kernels compute in, for inputs that promote to `common`."""
    if InputKind.FLOATS not in kinds and InputKind.NUMBERS not in kinds:
        return common
    if common == dtypes.BOOL:  # a float sum of ones never wraps around to false
        return dtypes.FLOAT32 if descriptor._bools == "bool" else dtypes.as_dtype(descriptor._bools)
    return common if Trait.KEEPS_HALVES in descriptor._traits else dtypes.widened(common)


def _check_results(descriptor: OpDescriptor, results: Sequence[Any]) -> None:
    declared = descriptor.outputs
    is_fixed = not any(each.optional or each.variadic for each in declared)
    if is_fixed and len(results) != len(declared):
        counts = f"{len(results)} result(s) for {len(declared)} outputs"
        raise TypeError(f"the planner of {descriptor.name} gave {counts}")
    for y in results:
        if not isinstance(y, SymbolicArray) and (y is not None or descriptor._returns_one):
            raise TypeError(
                f"the planner of {descriptor.name} gave {type(y).__name__}, not a Tensor"
            )


def _narrowed(y: SymbolicArray, dtype: DType) -> SymbolicArray:
    if isinstance(y, Tensor) and y.storage and y.storage.view.buffer.is_temporary:
        return stored_as(y, MemoryDesc(y.shape, dtype, y.storage.desc.layout))
    return y.astype(dtype)
