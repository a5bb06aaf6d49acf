"""A call, before and after its inputs and arguments are matched against the op's declaration."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from declops.base.arrays import as_array
from declops.base.errors import OpError, Status, require
from declops.base.memory import MemoryDesc
from declops.base.rng import check_rng
from declops.planning.indices import MAX_LISTED
from declops.planning.symbolic import SymbolicArray
from declops.schema.annotations import AS_INPUT, B_ARG
from declops.schema.arguments import read_list, resolve_arguments
from declops.schema.descriptor import Adapt, Argument, OpDescriptor
from declops.schema.inputs import arrange, as_arrays


class RawCall(NamedTuple):
    """The raw arguments of a call, before validation."""

    inputs: Any
    t_args: Any = ()
    i_args: Any = ()
    named: Mapping[str, Any] = MappingProxyType({})
    outputs: Any = None
    inplace: Any = False
    rng: Any = None
    key: bytes | None = None  # under which the fast path looked for it


class Call(NamedTuple):
    """A value for each declared input, None if it is absent; and every argument, by name."""

    descriptor: OpDescriptor
    inputs: Sequence[Any]
    arguments: Mapping[str, Any]

    def with_arrays(self, keep: Any = ()) -> "Call":
        """The same call, with the inputs made arrays unless they are of a type in `keep`."""
        return Call(self.descriptor, as_arrays(self.descriptor, self.inputs, keep), self.arguments)


def _read_now(argument: Argument, value: Any) -> Any:
    message = f"the plan depends on the values of {argument.name}, so pass it as a plain array"
    require(not isinstance(value, MemoryDesc | SymbolicArray), Status.BAD_INPUT, message)
    array = as_array(value, argument.name)
    message = f"{argument.name} has {array.size} elements, but may have {MAX_LISTED} at most"
    require(array.size <= MAX_LISTED, Status.BAD_LENGTH, message)
    values = tuple(array.ravel().tolist())
    if not values and argument.default is None:  # as in libnd4j, where no axes means all
        return None
    return values[0] if len(values) == 1 and argument.count == 1 else values


def with_inputs_as(arguments: Sequence[Argument], raw: RawCall, start: int) -> RawCall:
    """The call with its inputs from `start` on read as these arguments."""
    pairs = zip(arguments, raw.inputs[start:], strict=False)
    read = tuple((each.name, _read_now(each, x)) for each, x in pairs if x is not None)
    return raw._replace(inputs=raw.inputs[:start], named={**raw.named, AS_INPUT: read})


def on_flag(name: str, rewrite: Adapt) -> Adapt:
    """For an op whose only b_arg, if it is true, makes the call stand for another."""

    def adapt(raw: RawCall) -> RawCall:
        if list(read_list(B_ARG, raw.named.get(B_ARG, raw.named.get(name)))) != [True]:
            return raw
        named = {key: value for key, value in raw.named.items() if key not in (B_ARG, name)}
        rewritten: RawCall = rewrite(raw._replace(named=named))
        return rewritten

    return adapt


def adapted(descriptor: OpDescriptor, raw: RawCall) -> RawCall:
    """A call whose inputs are the declared ones; the same one, if they are already."""
    if not isinstance(raw.inputs, list | tuple):
        return raw
    raw = descriptor._adapt(raw) if descriptor._adapt else raw
    count = len(descriptor.inputs)
    if count < len(raw.inputs) <= count + len(descriptor._input_args):
        return with_inputs_as(descriptor._input_args, raw, count)
    return raw


def resolve(descriptor: OpDescriptor, raw: RawCall) -> Call:
    """Every way to call an op goes through here."""
    if raw.rng is not None:
        check_rng(raw.rng)
    if not isinstance(raw.inplace, int | np.bool_ | None):  # "no" would be true
        raise OpError(Status.BAD_OUTPUT, f"inplace must be a bool, not {raw.inplace!r}")
    raw = adapted(descriptor, raw)
    inputs, named = arrange(descriptor, raw.inputs, raw.named)
    return Call(descriptor, inputs, resolve_arguments(descriptor, raw.t_args, raw.i_args, named))
