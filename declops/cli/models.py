"""Running and describing ONNX models."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from declops.base import dtypes
from declops.cli.errors import UsageError
from declops.cli.reading import read_input
from declops.cli.writing import aligned, as_json, save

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


def describe(path: str) -> None:
    model, sections = _load(path), []
    for title, ports in ("Inputs", model.get_inputs()), ("Outputs", model.get_outputs()):
        shapes = [", ".join("?" if n is None else _text(n) for n in port.shape) for port in ports]
        pairs = zip(ports, shapes, strict=True)
        sections.append(
            (title, [[_text(port.name), port.type, f"[{shape}]"] for port, shape in pairs])
        )
    sections.append(
        ("Operators", [[name, str(count)] for name, count in model._operators.most_common()])
    )
    print("\n\n".join("\n    ".join([f"{title}:", *aligned(rows)]) for title, rows in sections))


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
    model, pending = _load(path), list(words)
    types = {
        port.name: dtype for port, dtype in zip(model.get_inputs(), model._dtypes, strict=True)
    }
    positional, named, paths = [], {}, []
    while pending:
        if not (word := pending.pop(0)).startswith("--"):
            positional.append(word)
            continue
        name, _, value = word[2:].partition("=")
        if not (value or pending):
            raise UsageError(f"{word} needs a value")
        if name == "out":
            paths.append(Path(value or pending.pop(0)))
        elif name in named:
            raise UsageError(f"--{name} is given twice")
        else:
            named[name if name in types else name.replace("-", "_")] = value or pending.pop(0)

    def read(name: str, word: str) -> Any:
        return _in_type(read_input(word), name, types[name]) if name in types else word

    names = [*types, *[""] * len(positional)]
    results = model(
        *map(read, names, positional), **{k: read(k, word) for k, word in named.items()}
    )
    if paths:
        save([*results.values()], paths)
        return
    for result in results.values():
        print(as_json(result))
