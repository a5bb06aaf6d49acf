"""Run an op, and print each output as a line of JSON (with NaN and Infinity).

  declops run softmax "[1, 2, 3]"
  declops run lrelu x.npy --alpha 0.1 --out y.npy
  declops run reduce_sum x.npy --axis 0,2 --keepdims

An input is a JSON literal or a .npy file. Beside the op's own arguments there are:
  --out FILE.npy       save an output instead of printing it; once for each output
  --rng SEED           for random ops
  --t-args, --i-args   arguments at libnd4j's positions, as in --i-args 1,0
"""

import ast
import contextlib
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from declops.cli.browsing import show_doc
from declops.cli.errors import UsageError, find_op
from declops.op import Op


def _literal(word: str) -> Any:
    """The value that JSON or Python would read; else the word itself."""
    for read in json.loads, ast.literal_eval, float:
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return read(word)
    return word


def _input(word: str) -> Any:
    if not word.lower().endswith(".npy"):
        if not isinstance(value := _literal(word), str):
            return value
        if not os.path.exists(word):
            raise UsageError(f'{word!r} is neither a file nor JSON such as "[[1, 2], [3, 4]]"')
    with open(word, "rb") as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except (ValueError, TypeError, EOFError, SyntaxError, TokenError) as error:
            message = f"{word} is not a .npy file of numbers, as numpy.save writes: {error}"
            raise UsageError(message) from None


def _parse(op: Op[Any], words: Sequence[str]) -> tuple[list[Any], dict[str, Any], list[Path]]:
    flags = {each.name for each in op.descriptor.arguments if each.type.startswith("bool")}
    inputs, named, paths, pending = [], {}, [], list(words)
    while pending:
        word = pending.pop(0)
        if not word.startswith("--"):
            inputs.append(_input(word))
            continue
        option, _, value = word.partition("=")
        name = option[2:].replace("-", "_")
        if not value:
            following = pending[0] if pending and not pending[0].startswith("--") else None
            if name in flags and str(following).lower() not in ("0", "1", "true", "false"):
                value = "true"
            elif following is None:
                raise UsageError(f"{option} needs a value")
            else:
                value = pending.pop(0)
        if name == "out":
            paths.append(Path(value))
        elif name in named:
            raise UsageError(f"{option} is given twice")
        elif name in ("self", "inputs", "outputs", "inplace"):  # parameters of `execute` itself
            raise UsageError(f"there is no {option}")
        else:
            named[name] = _input(value) if name in op._input_names else _literal(value)
    return inputs, named, paths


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
            if (path.exists() and not path.is_file()) or not path.parent.is_dir():
                raise UsageError(f"--out {path} must be a regular file in an existing folder")
            if result is not None:
                folder = stack.enter_context(tempfile.TemporaryDirectory(dir=path.resolve().parent))
                drafts[path] = Path(folder, "draft.npy")
                np.save(drafts[path], result, allow_pickle=False)
        for path, draft in drafts.items():
            draft.replace(path.resolve())


def run(name: str, words: Sequence[str]) -> None:
    if "--help" in words or "-h" in words:
        show_doc(name)
        return
    op = find_op(name)
    if op.descriptor.family in ("list", "logic"):
        raise UsageError(
            f"{op.name} works on lists or functions, so it can be run only from Python"
        )
    inputs, named, paths = _parse(op, words)
    results = op.execute(inputs, **named)
    if paths:
        _save(results, paths)
        return
    for result in results:
        print(json.dumps(None if result is None else np.asarray(result).tolist()))
