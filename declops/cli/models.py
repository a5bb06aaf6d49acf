"""Running and describing ONNX models."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from declops.base import dtypes
from declops.cli.errors import UsageError
from declops.cli.reading import parse_words, read_input
from declops.cli.writing import aligned, print_or_save

if TYPE_CHECKING:
    from declops.onnx import Model


def is_model(name: str) -> bool:
    return name.lower().endswith(".onnx") or (not name.isidentifier() and Path(name).is_file())


def _load(path: str) -> "Model":
    try:
        from declops.onnx import load
    except ImportError as error:
        raise UsageError(str(error)) from None
    return load(path)


def _text(name: Any) -> str:
    """What a model calls something, in quotes if a terminal would act on it."""
    return name if isinstance(name, str) and name.isprintable() else repr(name)


def _port_row(port: Any) -> list[str]:
    shape = ", ".join("?" if length is None else _text(length) for length in port.shape)
    return [_text(port.name), port.type, f"[{shape}]"]


def describe(path: str) -> None:
    model = _load(path)
    sections = {
        "Inputs": list(map(_port_row, model.get_inputs())),
        "Outputs": list(map(_port_row, model.get_outputs())),
        "Operators": [[name, str(count)] for name, count in model._operators.most_common()],
    }
    blocks = ["\n    ".join([f"{title}:", *aligned(rows)]) for title, rows in sections.items()]
    print("\n\n".join(blocks))


def _in_type(value: Any, name: str, dtype: dtypes.DType) -> Any:
    """Text has no types, and NumPy's files are float64 more often than not."""
    x = np.asarray(value)
    if x.dtype.kind not in "biuf":
        return value  # for the model to refuse
    with np.errstate(all="ignore"):
        converted = x.astype(dtype)
    is_kept = np.isinf(converted) == np.isinf(x) if dtypes.is_float(dtype) else converted == x
    if not is_kept.all():
        raise UsageError(f"{_text(name)} takes {dtype}, which cannot hold {x[~is_kept].flat[0]}")
    return converted


def run(path: str, words: Sequence[str]) -> None:
    model = _load(path)
    names = [port.name for port in model.get_inputs()]
    types = dict(zip(names, model._dtypes, strict=True))
    positional, options, paths = parse_words(words, verbatim=names)

    def read(name: str, word: str) -> Any:
        return _in_type(read_input(word), name, types[name]) if name in types else word

    inputs = [*map(read, names, positional), *positional[len(names) :]]  # it refuses a surplus
    named = {name: read(name, word) for name, word in options.items()}
    print_or_save([*model(*inputs, **named).values()], paths)
