"""Turning the four lists of libnd4j, and keywords, into the checked arguments of a planner."""

import math
import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from declops.base.errors import OpError, Status
from declops.base.op_table import did_you_mean
from declops.base.scalars import integer, real
from declops.planning import Tensor
from declops.schema.annotations import (
    ABOVE_ZERO,
    AS_INPUT,
    B_ARG,
    D_ARG,
    FINITE,
    I_ARG,
    T_ARG,
    read_dtype,
    read_flag,
    several,
)
from declops.schema.descriptor import Argument, OpDescriptor

_READERS: dict[str, tuple[Callable[[Any], Any], str]] = {
    T_ARG: (real, "numbers"),
    I_ARG: (integer, "integers within int64"),
    B_ARG: (read_flag, "bools"),
    D_ARG: (read_dtype, "types"),
}


def resolve_arguments(
    descriptor: OpDescriptor, t_args: Any, i_args: Any, named: Mapping[str, Any]
) -> dict[str, Any]:
    """Every argument by name, as plain Python values. `named` may hold b_args and d_args, and
    under `AS_INPUT` the pairs of a name and a value that came as inputs."""
    given = _by_position(descriptor, read_list(T_ARG, t_args), read_list(I_ARG, i_args))
    keywords = dict(named)
    for source in B_ARG, D_ARG:
        if source in keywords:
            given |= _in_full(descriptor, source, read_list(source, keywords.pop(source)))
    given.update(keywords.pop(AS_INPUT, ()))
    names = [argument.name for argument in descriptor.arguments]
    for name in keywords:
        if name not in names and all(name != idle.name for idle in descriptor.b_args):
            known = names + [operand.name for operand in descriptor.inputs]
            hint = did_you_mean(name, known) or f"; it takes {', '.join(known) or 'none'}"
            raise OpError(Status.BAD_PARAMS, f"there is no argument {name!r}{hint}")
        if name in given:
            raise OpError(Status.BAD_PARAMS, f"{name} is given both by position and by name")
    given.update(keywords)
    # A planner may pass its own settings on, which were checked as they came in.
    passed_on = {x.name for x in descriptor._settings if type(given.get(x.name)) is Tensor}
    return {
        each.name: given[each.name] if each.name in passed_on else checked(each, given)
        for each in descriptor.arguments
    }


def with_lists(named: dict[str, Any], b_args: Any, d_args: Any) -> dict[str, Any]:
    """Below the public functions, b_args and d_args travel among the keywords."""
    lists = (B_ARG, b_args), (D_ARG, d_args)
    return named | {name: values for name, values in lists if not is_omitted(values)}


def is_omitted(values: Any) -> bool:
    return values is None or (type(values) in (list, tuple) and not values)


def read_list(source: str, values: Any) -> Sequence[Any]:
    if is_omitted(values):
        return ()
    read, expected = _READERS[source]
    try:
        listed: Sequence[Any] = several(read)(values)
    except (TypeError, ValueError, LookupError, OverflowError):
        message = f"{source} must be a list of {expected}, not {reprlib.repr(values)}"
        raise OpError(Status.BAD_PARAMS, message) from None
    return listed


def _by_position(
    descriptor: OpDescriptor, t_args: Sequence[float], i_args: Sequence[int]
) -> dict[str, Any]:
    """Surplus t_args and i_args are ignored, as libnd4j ignores them."""
    if descriptor._unpack:
        return dict(descriptor._unpack(t_args, i_args))
    return in_declared_order(descriptor, t_args, i_args) if t_args or i_args else {}


def in_declared_order(
    descriptor: OpDescriptor, t_args: Sequence[float], i_args: Sequence[int]
) -> dict[str, Any]:
    integers = dict(_unpack_positions(descriptor.i_args, i_args))
    return integers | dict(_unpack_positions(descriptor.t_args, t_args))


def _in_full(descriptor: OpDescriptor, source: str, values: Sequence[Any]) -> dict[str, Any]:
    """A surplus b_arg or d_arg is refused: it could only be meant to change the result."""
    declared: Sequence[Argument] = getattr(descriptor, source)
    if len(values) > len(declared):
        names = ", ".join(argument.name for argument in declared)
        raise OpError(Status.BAD_PARAMS, f"the {source} are ({names}), but {len(values)} came")
    return dict(_unpack_positions(declared, values))


def _unpack_positions(
    arguments: Sequence[Argument], values: Sequence[Any]
) -> Iterator[tuple[str, Any]]:
    """The values at each argument's positions. One that is cut short goes on with its default."""
    for argument in arguments:
        taken = tuple(values[argument.position :][: argument.count])
        if not taken:
            return
        if argument.count and len(taken) < argument.count and isinstance(argument.default, tuple):
            taken += argument.default[len(taken) :]
        yield argument.name, taken[0] if argument.count == 1 else taken


def checked(argument: Argument, given: Mapping[str, Any]) -> Any:
    if argument.name not in given:
        if argument.required:
            raise OpError(Status.BAD_PARAMS, f"the argument {argument.name} is missing")
        return argument.default
    raw = given[argument.name]
    if raw is None and argument.type.endswith("None"):
        return None
    try:
        value = argument._convert(raw)
    except (TypeError, ValueError, LookupError, OverflowError):
        raise _refusal(argument, argument.type, raw) from None
    low, high = argument.minimum, argument.maximum
    if low is not None and high is not None:
        numbers = set(value) if isinstance(value, tuple) else (value,)
        if not all(low <= number <= high for number in numbers):
            raise _refusal(argument, describe_range(low, high), raw)
    return value


def describe_range(low: float, high: float) -> str:
    if (low, high) == FINITE:
        return "finite"
    if low == ABOVE_ZERO:
        return "finite and above 0" if high == FINITE.maximum else f"above 0 and at most {high}"
    if high == math.inf:
        return "a number" if low == -math.inf else f"at least {low}"
    if high == FINITE.maximum:
        return f"finite and at least {low}"
    return f"at most {high}" if low == -math.inf else f"from {low} to {high}"


def _refusal(argument: Argument, expected: str, value: Any) -> OpError:
    message = f"{argument.name} must be {expected}, not {reprlib.repr(value)}"
    return OpError(Status.BAD_PARAMS, message)
