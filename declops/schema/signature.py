"""An op's signature as its users call it, for `help`, the docs and the type stub."""

from inspect import Parameter, Signature
from typing import Any

from declops.schema.descriptor import InputKind, OpDescriptor


class _Text(str):
    """An annotation that prints without quotes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def _inputs(descriptor: OpDescriptor) -> list[Parameter]:
    parameters = []
    kind: Any = Parameter.POSITIONAL_OR_KEYWORD
    default: Any = Parameter.empty
    for operand in descriptor.inputs:
        annotation = "Any" if operand.kind is InputKind.OBJECT else "ArrayLike"
        if operand.variadic:
            star = Parameter(operand.name, Parameter.VAR_POSITIONAL, annotation=_Text(annotation))
            parameters.append(star)
            kind, default = Parameter.KEYWORD_ONLY, None
            continue
        # A required input after an optional one may move up to its place, so it needs a default.
        default = None if operand.optional else default
        annotation += " | None" * (default is None and annotation != "Any")
        parameters.append(
            Parameter(operand.name, kind, default=default, annotation=_Text(annotation))
        )
    return parameters


def public_signature(descriptor: OpDescriptor, returns_one: bool) -> Signature:
    inputs = _inputs(descriptor)
    for each in descriptor._input_args:
        follows_default = inputs and inputs[-1].default is not Parameter.empty
        default = None if each.required and follows_default else each.default
        annotation = _Text(f"{each.type} | ArrayLike" + " | None" * (default is not each.default))
        kind = Parameter.POSITIONAL_OR_KEYWORD
        inputs.append(Parameter(each.name, kind, default=default, annotation=annotation))
    taken = {each.name for each in inputs}
    keywords = [(a.name, a.type, a.default) for a in descriptor.arguments if a.name not in taken]
    gives_arrays = descriptor.family not in ("list", "logic")
    if gives_arrays and descriptor.outputs:
        keywords.append(("out", "Array | None" if returns_one else "Outputs | None", None))
    if descriptor.allows_inplace:
        keywords.append(("inplace", "bool", False))
    if descriptor.uses_rng:
        keywords.append(("rng", "Rng | None", None))
    parameters = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=_Text(annotation))
        for name, annotation, default in keywords
    ]
    result = "Any" if not gives_arrays else "Array" if returns_one else "ResultSet"
    return Signature(inputs + parameters, return_annotation=_Text(result))
