"""Printing and saving the results of a command."""

import contextlib
import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.cli.errors import UsageError

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": " "}


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _as_json(result: Any) -> str:
    return json.dumps(None if result is None else np.asarray(result).tolist())


def _write(result: Array, draft: Path, path: Path) -> None:
    """Write `draft` in the format that the name of `path` asks for."""
    suffix = path.suffix.lower()
    if suffix in _DELIMITERS and result.ndim > 2:
        raise UsageError(f"{path} can hold two axes, but the result has shape {result.shape}")
    with draft.open("wb") as file:
        if suffix in _DELIMITERS:
            table = np.atleast_1d(result.astype(np.uint8) if result.dtype == bool else result)
            np.savetxt(file, table, "%s", _DELIMITERS[suffix])
        elif suffix == ".json":
            file.write(f"{_as_json(result)}\n".encode())
        else:
            (np.savez if suffix == ".npz" else np.save)(file, result)


def _save(results: Sequence[Any], paths: Sequence[Path]) -> None:
    """All are written in full before any takes the place of an existing file."""
    if len({path.resolve() for path in paths}) != len(results) or len(paths) != len(results):
        raise UsageError(
            f"there are {len(results)} output(s), so give as many different --out files"
        )
    with contextlib.ExitStack() as stack:
        drafts = {}
        for result, path in zip(results, paths, strict=True):
            # A device or a pipe would be replaced, not written to.
            is_stream = path == Path("-") or (path.exists() and not path.is_file())
            if is_stream or not path.parent.is_dir():
                raise UsageError(f"--out {path} must be a regular file in an existing folder")
            if result is not None:
                folder = stack.enter_context(tempfile.TemporaryDirectory(dir=path.resolve().parent))
                drafts[path] = Path(folder, "draft")
                _write(np.asarray(result), drafts[path], path)
                if path.exists():
                    shutil.copymode(path, drafts[path])
        for path, draft in drafts.items():
            draft.replace(path.resolve())


def print_or_save(results: Sequence[Any], paths: Sequence[Path]) -> None:
    if paths:
        _save(results, paths)
    else:
        for result in results:
            print(_as_json(result))
