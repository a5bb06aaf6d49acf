"""Finding the mistakes in a declaration, before the op is registered."""

import typing
from collections.abc import Callable

from declops.base.op_table import did_you_mean, op_table
from declops.schema.annotations import AS_INPUT, LISTS
from declops.schema.descriptor import Argument, Family, KernelKind, OpDescriptor

# The parameters of the ways to call an op, which an input or an argument could not be told from.
_RESERVED = {
    "out", "outputs", "inplace", "rng", "inputs", "name", "tune", "self", *LISTS, AS_INPUT,
}  # fmt: skip


def validate_declaration(name: str, describe: Callable[[], OpDescriptor]) -> None:
    """Raise TypeError or ValueError, with the op's name, if its declaration has a mistake."""
    try:
        descriptor = describe()
        _check_names(descriptor)
        _check_traits(descriptor)
        for argument in descriptor.arguments:
            _check_default(argument)
        if isinstance(descriptor.gradient, str):
            _check_gradient_op(descriptor, descriptor.gradient)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"cannot declare {name!r}: {error}") from None


def _check_names(descriptor: OpDescriptor) -> None:
    for name in descriptor.name, *descriptor.aliases, *(each.name for each in descriptor.outputs):
        if not isinstance(name, str) or not name.isidentifier():
            raise ValueError(f"the name {name!r} is not an identifier")
    if descriptor.name in op_table.reserved:
        raise ValueError(f"the name ops.{descriptor.name} is taken")
    by_keyword = [each.name for each in descriptor.inputs if not each.variadic]
    for name in by_keyword + [each.name for each in descriptor.arguments]:
        if name in _RESERVED:
            raise ValueError(f"a parameter cannot be named {name}, which calls of every op use")


def _check_traits(descriptor: OpDescriptor) -> None:
    for trait, kind in ("family", Family), ("kernel", KernelKind):
        if (value := getattr(descriptor, trait)) not in (choices := typing.get_args(kind)):
            raise ValueError(f"{trait} must be one of {', '.join(choices)}, not {value!r}")
    rule = None if isinstance(descriptor.gradient, str) else descriptor.gradient
    functions = [("gradient", rule), ("split", descriptor._split), ("unpack", descriptor._unpack)]
    for trait, value in functions + [("a validator", each) for each in descriptor.validators]:
        if value is not None and not callable(value):
            raise TypeError(f"{trait} must be a function, not {value!r}")


def _check_default(argument: Argument) -> None:
    if argument.required or (argument.default is None and argument.type.endswith("None")):
        return
    try:
        argument._convert(argument.default)
    except (TypeError, ValueError, LookupError, OverflowError):
        message = f"{argument.name} is {argument.type}, but its default is {argument.default!r}"
        raise TypeError(message) from None


def _check_gradient_op(descriptor: OpDescriptor, name: str) -> None:
    if (op := op_table.find(name)) is None:
        hint = did_you_mean(name, op_table.names) or "; declare that first"
        raise ValueError(f"its gradient {name!r} is not an op{hint}")
    backward = op.descriptor
    takes_any = any(each.variadic for each in backward.inputs)
    if not takes_any and len(backward.inputs) <= len(descriptor.inputs):
        raise TypeError(f"its gradient {name} must take its inputs, and then grad")
    known = {each.name for each in backward.arguments}
    if lacking := [each.name for each in descriptor.arguments if each.name not in known]:
        raise TypeError(f"its gradient {name} must take its arguments, but lacks {lacking[0]}")
