"""The pages of docs/ops/, in Markdown."""

import html
import inspect
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from declops.catalog import plots
from declops.catalog.topics import (
    NOTICE,
    Topic,
    by_family,
    gradient_of,
    python_name,
    working_dtypes,
)
from declops.op import Op
from declops.registry import registry
from declops.schema.annotations import I_ARG, LISTS, T_ARG, spelling_of
from declops.schema.arguments import describe_range
from declops.schema.descriptor import Argument, OpDescriptor


def _prose(text: str) -> str:
    """Docstring text, in which only `code` and *emphasis* are markup."""
    pieces = re.split(r"(`[^`]*`)", text)
    pieces[::2] = [html.escape(piece, quote=False) for piece in pieces[::2]]
    pieces[::2] = [re.sub(r"(?<=[\w)])\*(?=[\w(])|\](?=[(\[])", r"\\\g<0>", p) for p in pieces[::2]]
    return "".join(pieces)


def _markdown(doc: str) -> Iterator[str]:
    for paragraph in doc.split("\n\n"):
        if paragraph.startswith(">>>"):
            yield f"```pycon\n{paragraph}\n```"
        elif paragraph.startswith("    "):
            yield f"```text\n{textwrap.dedent(paragraph)}\n```"
        else:
            yield _prose(paragraph)


def call_text(op: Op[Any]) -> str:
    """The signature without its types."""
    bare = [each.replace(annotation=each.empty) for each in op.__signature__.parameters.values()]
    text = f"ops.{python_name(op)}{inspect.Signature(bare)}"
    names = list(map(spelling_of, op.descriptor.outputs))
    text += f" -> {', '.join(names)}" if names else ""
    return textwrap.fill(text, 88, subsequent_indent="    ", break_on_hyphens=False)


def _position(argument: Argument, source: str, descriptor: OpDescriptor) -> str:
    if descriptor._unpack and source in (T_ARG, I_ARG):
        return f"in `{source}`"
    first = argument.position or 0
    end = "" if argument.count is None else first + argument.count
    return f"`{source}[{first}]`" if argument.count == 1 else f"`{source}[{first}:{end}]`"


def _positions(name: str, descriptor: OpDescriptor) -> str:
    found = [
        _position(argument, source, descriptor)
        for source in LISTS
        for argument in getattr(descriptor, source)
        if argument.name == name
    ]
    after = enumerate(descriptor._input_args, len(descriptor.inputs))
    found += [f"`inputs[{k}]`" for k, argument in after if argument.name == name]
    return " or ".join(found) or ("see the text" if descriptor._unpack else "by name only")


def argument_rows(descriptor: OpDescriptor) -> list[list[str]]:
    rows = []
    for each in descriptor.arguments:
        low, high = each.minimum, each.maximum
        limits = "" if low is None or high is None else f", {describe_range(low, high)}"
        default = "required" if each.required else f"`{each.default!r}`"
        kinds = _prose(each.type.replace(" | ", " or ")) + limits
        rows.append([f"`{each.name}`", kinds, default, _positions(each.name, descriptor)])
    names = [each.name for each in descriptor.arguments]
    idle = [each.name for each in descriptor.b_args if each.name not in names]
    return rows + [
        [f"`{name}`", "bool", "not needed", _positions(name, descriptor)] for name in idle
    ]


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _link(op: Op[Any]) -> str:
    return f"[`{op.name}`]({op.descriptor.topic}.md#{op.name.lower()})"


def facts(op: Op[Any], name_of: Any = lambda op: op.name) -> dict[str, str]:
    descriptor, gradient, dtypes = op.descriptor, gradient_of(op), working_dtypes(op)
    groups = {"floats": "float32", "integers": "int32", "bool": "bool"}
    by_op = f", by {name_of(registry[gradient])}" if gradient and gradient in registry else ""
    found = {
        "Types": ", ".join(group for group, member in groups.items() if member in dtypes),
        "Differentiable": "no" if gradient is None else f"yes{by_op}",
        "Kernel": descriptor.kernel,
        "Aliases": ", ".join(f"`{alias}`" for alias in descriptor.aliases),
        "Validators": ", ".join(f"`{validator.__name__}`" for validator in descriptor.validators),
        "Hash": str(descriptor.hash),
    }
    return {label: text for label, text in found.items() if text}


def _section(op: Op[Any], level: str) -> Iterator[str]:
    yield f"{level} {op.name}"
    yield f"```python\n{call_text(op)}\n```"
    yield from _markdown(op.descriptor.doc)
    if plots.has_plot(op):
        yield f"![{op.name} and its slope](plots/{op.name}.svg)"
    if rows := argument_rows(op.descriptor):
        yield _table(["Argument", "Type", "Default", "Position"], rows)
    yield " ".join(f"*{label}:* {text}." for label, text in facts(op, _link).items())


def page(topic: Topic) -> str:
    blocks = [f"# {topic.title}", f"<!-- {NOTICE} -->", *_markdown(topic.doc)]
    for op in topic.ops:
        blocks += [] if op.descriptor.obscure else _section(op, "##")
    if obscure := [op for op in topic.ops if op.descriptor.obscure]:
        blocks += ["## For ported code", "Test ops and superseded variants of libnd4j."]
        blocks += [block for op in obscure for block in _section(op, "###")]
    return "\n\n".join(blocks) + "\n"


def index(topics: Sequence[Topic]) -> str:
    count = sum(len(topic.ops) for topic in topics)
    blocks = [
        "# Ops",
        f"<!-- {NOTICE} -->",
        f"All {count} ops, by family. [Calling ops](../calling.md) gives the rules they share. "
        "The examples assume `import numpy as np`, `import declops` and `from declops import ops`.",
    ]
    for family, members in by_family(topics).items():
        rows = [
            [f"[{topic.title}]({topic.name}.md)", ", ".join(map(_link, shown))]
            for topic in members
            if (shown := [op for op in topic.ops if not op.descriptor.obscure])
        ]
        blocks += [f"## {family}", _table(["Topic", "Ops"], rows)] if rows else []
    obscure = [op for topic in topics for op in topic.ops if op.descriptor.obscure]
    blocks += ["## For ported code"]
    blocks += [f"Test ops and superseded variants of libnd4j: {', '.join(map(_link, obscure))}."]
    return "\n\n".join(blocks) + "\n"
