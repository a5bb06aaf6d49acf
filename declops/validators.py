"""libnd4j's checks on the inputs of a context. Each gives a status and leaves a message.

They work on arrays and on descriptors alike. A declaration lists those that it needs, for all
its inputs or, through `on`, for some.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import attrs

from declops.base import layouts
from declops.base.arrays import as_array
from declops.base.errors import OpError, Status
from declops.base.memory import MemoryDesc, desc_of
from declops.planning import Tensor
from declops.schema.context import Context, NamedContext, refuse
from declops.schema.inputs import as_list

__all__ = [
    "on",
    "validate_input_2d",
    "validate_input_3d",
    "validate_input_4d",
    "validate_input_dimensions",
    "validate_input_dimensions_match",
    "validate_input_length_match",
    "validate_non_empty_input",
    "validate_orders_match",
]

_Inputs: TypeAlias = dict[str, MemoryDesc | Tensor]


def _present_inputs(ctx: Context) -> _Inputs:
    values = as_list(ctx.inputs)
    names = getattr(ctx, "names", None) or [f"input {k}" for k in range(len(values))]
    present: _Inputs = {}
    for k, (name, value) in enumerate(zip(names, values, strict=True)):
        label = f"{name}[{k - names.index(name)}]" if names.count(name) > 1 else name
        if isinstance(value, MemoryDesc | Tensor):
            present[label] = value
        elif value is not None:
            present[label] = desc_of(as_array(value, label))
    return present


def _validate(ctx: Context, status: Status, find_fault: Callable[[_Inputs], str | None]) -> Status:
    try:
        fault = find_fault(_present_inputs(ctx))
    except OpError as error:
        return refuse(ctx, error.status, str(error))
    return refuse(ctx, status, fault) if fault else Status.OK


def _disagreement(what: str, measure: Callable[[Any], object], inputs: _Inputs) -> str | None:
    measures = [(name, measure(value)) for name, value in inputs.items()]
    for name, found in measures[1:]:
        first, expected = measures[0]
        if found != expected:
            return f"{first} has {what} {expected} but {name} has {what} {found}; they must match"
    return None


def validate_non_empty_input(ctx: Context) -> Status:
    """There are inputs, and none is missing."""

    def find_fault(inputs: _Inputs) -> str | None:
        if not ctx.inputs:
            return "at least one input is needed"
        return "an input is None" if len(inputs) < len(ctx.inputs) else None

    return _validate(ctx, Status.BAD_INPUT, find_fault)


def validate_input_dimensions(ctx: Context, rank: int) -> Status:
    """The inputs have the given rank."""

    def find_fault(inputs: _Inputs) -> str | None:
        wrong = (f"{name} has shape {x.shape}" for name, x in inputs.items() if x.ndim != rank)
        return next((f"{found}, but must have rank {rank}" for found in wrong), None)

    return _validate(ctx, Status.BAD_DIMENSIONS, find_fault)


def validate_input_2d(ctx: Context) -> Status:
    """The inputs have rank 2."""
    return validate_input_dimensions(ctx, 2)


def validate_input_3d(ctx: Context) -> Status:
    """The inputs have rank 3."""
    return validate_input_dimensions(ctx, 3)


def validate_input_4d(ctx: Context) -> Status:
    """The inputs have rank 4."""
    return validate_input_dimensions(ctx, 4)


def validate_input_dimensions_match(ctx: Context) -> Status:
    """The inputs have one shape."""
    find_fault = functools.partial(_disagreement, "shape", lambda x: x.shape)
    return _validate(ctx, Status.BAD_DIMENSIONS, find_fault)


def validate_input_length_match(ctx: Context) -> Status:
    """The inputs have one number of elements."""
    find_fault = functools.partial(_disagreement, "size", lambda x: x.size)
    return _validate(ctx, Status.BAD_LENGTH, find_fault)


def _orders(x: MemoryDesc | Tensor) -> set[str]:
    """The orders in which the axes of `x` lie in memory, gaps and reversals aside."""
    if x.strides is None or x.size == 0:
        return {"C", "F"}
    steps = [abs(step) for step in layouts.moving_strides(x.shape, x.strides)]
    return {order for order in "CF" if steps == sorted(steps, reverse=order == "C")}


def validate_orders_match(ctx: Context) -> Status:
    """The inputs are all in C order or all in F order. A vector is both."""

    def find_fault(inputs: _Inputs) -> str | None:
        orders = {name: _orders(x) for name, x in inputs.items()}
        if {"C", "F"}.intersection(*orders.values()):
            return None
        found = (f"{name} is {' or '.join(sorted(o)) or 'neither'}" for name, o in orders.items())
        return f"the inputs must all be in C order or all in F order, but {', '.join(found)}"

    return _validate(ctx, Status.BAD_ORDER, find_fault)


@attrs.frozen(init=False)
class on:
    """A validator for some of an op's inputs, or with options; for use in a declaration.

    `on(validate_input_dimensions, "x", "weights", rank=5)`
    """

    _validator: Callable[..., Status]
    _inputs: tuple[str, ...]
    _options: tuple[tuple[str, Any], ...]

    def __init__(self, validator: Callable[..., Status], *inputs: str, **options: Any) -> None:
        self.__attrs_init__(validator, inputs, tuple(options.items()))

    def __call__(self, ctx: Context) -> Status:
        chosen = ctx
        if self._inputs and isinstance(ctx, NamedContext):
            pairs = zip(ctx.names, ctx.inputs, strict=True)
            chosen = NamedContext([pair for pair in pairs if pair[0] in self._inputs])
        return refuse(ctx, self._validator(chosen, **dict(self._options)), chosen.message)

    @property
    def __name__(self) -> str:
        details = [*self._inputs, *(f"{name}={value}" for name, value in self._options)]
        return f"{self._validator.__name__}({', '.join(details)})"
