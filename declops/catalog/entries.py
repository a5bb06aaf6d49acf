"""op_catalog.yaml, whose format docs/catalog.md specifies."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from declops.catalog.topics import NOTICE, gradient_of, summary, working_dtypes
from declops.op import Op
from declops.schema.descriptor import Argument, Operand

FORMAT_VERSION = 1


class _Inline(dict[str, Any]):
    """A mapping that is written on one line."""


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return value.name if isinstance(value, np.dtype) else value


def _operand(operand: Operand, is_input: bool) -> _Inline:
    entry = _Inline(name=operand.name)
    if is_input:
        entry["kind"] = operand.kind.value
    entry.update({trait: True for trait in ("optional", "variadic") if getattr(operand, trait)})
    return entry


def _argument(argument: Argument) -> _Inline:
    entry = _Inline(name=argument.name, type=argument.type)
    if argument.position is not None:
        entry["position"] = argument.position
        if argument.count != 1:
            entry["count"] = argument.count or "rest"
    entry |= {"required": True} if argument.required else {"default": _plain(argument.default)}
    bounds = {"minimum": argument.minimum, "maximum": argument.maximum}
    entry |= {name: x for name, x in bounds.items() if x is not None and math.isfinite(x)}
    return entry


def entry(op: Op[Any]) -> dict[str, Any]:
    descriptor = op.descriptor
    return {
        "name": descriptor.name,
        "hash": descriptor.hash,
        "summary": summary(descriptor.doc),
        "family": descriptor.family,
        "topic": descriptor.topic,
        "aliases": list(descriptor.aliases),
        "inputs": [_operand(each, True) for each in descriptor.inputs],
        "outputs": [_operand(each, False) for each in descriptor.outputs],
        "t_args": list(map(_argument, descriptor.t_args)),
        "i_args": list(map(_argument, descriptor.i_args)),
        "b_args": list(map(_argument, descriptor.b_args)),
        "d_args": list(map(_argument, descriptor.d_args)),
        "named_args": list(map(_argument, descriptor.named_args)),
        "input_args": [each.name for each in descriptor._input_args],
        "dtypes": working_dtypes(op),
        "validators": [validator.__name__ for validator in descriptor.validators],
        "inplace": descriptor.allows_inplace,
        "rng": descriptor.uses_rng,
        "gradient": gradient_of(op),
        "splittable": descriptor._split is not None,
        "kernel": descriptor.kernel,
    }


def catalog(ops: Sequence[Op[Any]]) -> str:
    import yaml

    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    Dumper.add_representer(
        _Inline,
        lambda dumper, entry: dumper.represent_mapping("tag:yaml.org,2002:map", entry, True),
    )
    document = {"format_version": FORMAT_VERSION, "ops": list(map(entry, ops))}
    options: Any = {"sort_keys": False, "default_flow_style": None, "allow_unicode": True}
    return f"# {NOTICE}\n{yaml.dump(document, Dumper=Dumper, width=1000, **options)}"
