"""ONNX's operators, by family. Importing this fills the table."""

import importlib

from declops.onnx.table import TABLE

# Each imports only those before it.
_MODULES = """
    elementwise reductions shapes indexing creation layers convolutions images quantization
    recurrences transformers signals control
"""


def _enter(name: str) -> tuple[str, set[str]]:
    before = set(TABLE)
    module = importlib.import_module(f"{__name__}.{name}")
    return (module.__doc__ or "").rstrip("."), TABLE.keys() - before


FAMILIES = dict(map(_enter, _MODULES.split()))  # the operators' names, by their family's title
