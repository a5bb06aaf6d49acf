"""Turning t_args, i_args and keywords into the checked arguments of a planner."""

import math
import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from declops.base.errors import OpError, Status
from declops.base.op_table import did_you_mean
from declops.base.scalars import integer, real
from declops.schema.annotations import FINITE, several
from declops.schema.descriptor import Argument, OpDescriptor


def resolve_arguments(
    descriptor: OpDescriptor, t_args: Any, i_args: Any, named: Mapping[str, Any]
) -> dict[str, Any]:
    """Every argument by name, as plain Python values. Surplus t_args and i_args are ignored."""
    given = _by_position(descriptor, _listed(t_args, real, "t"), _listed(i_args, integer, "i"))
    names = [argument.name for argument in descriptor.arguments]
    for name in named:
        if name not in names:
            known = names + [operand.name for operand in descriptor.inputs]
            hint = did_you_mean(name, known) or f"; it takes {', '.join(known) or 'none'}"
            raise OpError(Status.BAD_PARAMS, f"there is no argument {name!r}{hint}")
        if name in given:
            raise OpError(Status.BAD_PARAMS, f"{name} is given both by position and by name")
    given.update(named)
    return {argument.name: _checked(argument, given) for argument in descriptor.arguments}


def _listed(values: Any, read: Callable[[Any], Any], letter: str) -> Sequence[Any]:
    if values is None or (type(values) is tuple and not values):
        return ()
    try:
        listed: Sequence[Any] = several(read)(values)
    except (TypeError, ValueError, OverflowError):
        expected = "numbers" if read is real else "integers within int64"
        message = f"{letter}_args must be a list of {expected}, not {reprlib.repr(values)}"
        raise OpError(Status.BAD_PARAMS, message) from None
    return listed


def _by_position(
    descriptor: OpDescriptor, t_args: Sequence[float], i_args: Sequence[int]
) -> dict[str, Any]:
    if descriptor._unpack:
        return dict(descriptor._unpack(t_args, i_args))
    if not t_args and not i_args:
        return {}
    return dict(unpack_positions(descriptor.t_args, t_args)) | dict(
        unpack_positions(descriptor.i_args, i_args)
    )


def unpack_positions(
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


def _checked(argument: Argument, given: Mapping[str, Any]) -> Any:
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
        numbers = value if isinstance(value, tuple) else (value,)
        if not all(low <= number <= high for number in numbers):
            raise _refusal(argument, describe_range(low, high), raw)
    return value


def describe_range(low: float, high: float) -> str:
    if (low, high) == FINITE:
        return "finite"
    if high == math.inf:
        return "a number" if low == -math.inf else f"at least {low}"
    if high == FINITE.maximum:
        return f"finite and at least {low}"
    return f"at most {high}" if low == -math.inf else f"from {low} to {high}"


def _refusal(argument: Argument, expected: str, value: Any) -> OpError:
    message = f"{argument.name} must be {expected}, not {reprlib.repr(value)}"
    return OpError(Status.BAD_PARAMS, message)
