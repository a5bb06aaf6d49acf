"""Run an op or an ONNX model, and print each output as a line of JSON (with NaN and Infinity).

  declops run softmax "[1, 2, 3]"
  declops run lrelu x.npy --alpha 0.1 --out y.npy
  declops run reduce_sum x.npy --axis 0,2 --keepdims
  declops run model.onnx x.npy --mask mask.npy

An input is numbers, as JSON or as NumPy prints them; or a .npy, .npz, .json, .csv or .txt file; or
- for standard input. Beside the op's own arguments there are:

  --out FILE           save an output instead of printing it; once for each output. The file is
                       .csv, .tsv, .txt, .json or .npz if its name says so, and else .npy
  --rng SEED           for random ops
  --t-args, --i-args, --b-args, --d-args
                       arguments at libnd4j's positions, as in --i-args 1,0
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from declops.cli import models
from declops.cli.browsing import show_doc
from declops.cli.errors import UsageError, find_op
from declops.cli.reading import read_input, read_literal
from declops.cli.writing import as_json, save
from declops.op import Op


def _parse(op: Op[Any], words: Sequence[str]) -> tuple[list[Any], dict[str, Any], list[Path]]:
    flags = {each.name for each in op.descriptor.arguments if each.type.startswith("bool")}
    inputs, named, paths, pending = [], {}, [], list(words)
    while pending:
        word = pending.pop(0)
        if not word.startswith("--"):
            inputs.append(read_input(word))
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
            named[name] = read_input(value) if name in op._input_names else read_literal(value)
    return inputs, named, paths


def run(name: str, words: Sequence[str]) -> None:
    if "--help" in words or "-h" in words:
        show_doc(name)
        return
    if models.is_model(name):
        models.run(name, words)
        return
    op = find_op(name)
    if op.descriptor.family in ("list", "logic"):
        raise UsageError(
            f"{op.name} works on lists or functions, so it can be run only from Python"
        )
    inputs, named, paths = _parse(op, words)
    results = op.execute(inputs, **named)
    if paths:
        save(results, paths)
        return
    for result in results:
        print(as_json(result))
