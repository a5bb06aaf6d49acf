"""The commands that describe ops."""

import importlib.util
import shutil
import sys
import textwrap
from pathlib import Path

from declops import catalog
from declops.base.op_table import hint_for
from declops.catalog import pages
from declops.catalog.topics import summary
from declops.cli import models
from declops.cli.errors import UsageError, find_op
from declops.cli.writing import aligned
from declops.registry import registry


def list_ops(text: str) -> None:
    rows, words = [], text.lower().replace("-", " ").split()
    for op in registry.values():
        descriptor = op.descriptor
        names = [name.lower() for name in (op.name, descriptor.topic, *descriptor.aliases)]
        if any(all(word in name for word in words) for name in names):
            rows.append([op.name, summary(descriptor.doc).replace("`", "")])
    if not rows:
        raise UsageError(f"no name, alias or topic has {text!r} in it{hint_for(text, registry)}")
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    print("\n".join(line[:width] for line in aligned(rows)))


def show_doc(name: str) -> None:
    if models.is_model(name):
        models.describe(name)
        return
    op = find_op(name)
    blocks = [pages.call_text(op), op.descriptor.doc]
    if rows := pages.argument_rows(op.descriptor):
        table = aligned([[cell.replace("`", "") for cell in row] for row in rows])
        blocks.append("Arguments:\n" + textwrap.indent("\n".join(table), "    "))
    facts = [[f"{label}:", text.replace("`", "")] for label, text in pages.facts(op).items()]
    blocks.append("\n".join(aligned(facts)))
    shared = getattr(sys.modules.get(op.__module__), "__doc__", None)
    if shared and op._is_builtin and "\n\n" in shared:
        blocks.append(f"About its topic:\n\n{shared.strip()}")
    print("\n\n".join(blocks))


def write_docs(root: Path, only_check: bool) -> None:
    if not all(map(importlib.util.find_spec, ["yaml", "onnx"])):
        raise UsageError("writing the docs needs PyYAML and onnx: pip install pyyaml onnx")
    changes = catalog.outdated(root)
    if only_check and changes:
        raise UsageError(f"out of date, so run `declops docs`: {', '.join(map(str, changes))}")
    for path, text in changes.items():
        if text is None:
            path.unlink()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
    print(f"{len(changes)} file(s) updated" if changes else "The generated files are up to date.")
