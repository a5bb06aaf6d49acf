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

from declops.cli import models
from declops.cli.browsing import show_doc
from declops.cli.errors import UsageError, find_op
from declops.cli.reading import parse_words, read_input, read_literal
from declops.cli.writing import print_or_save


def run(name: str, words: Sequence[str]) -> None:
    if "--help" in words or "-h" in words:
        show_doc(name)
        return
    if models.is_model(name):
        models.run(name, words)
        return
    op = find_op(name)
    if op.descriptor.family in ("list", "logic"):
        message = f"{op.name} works on lists or functions, so it can be run only from Python"
        raise UsageError(message)
    flags = {each.name for each in op.descriptor.arguments if each.type.startswith("bool")}
    positional, options, paths = parse_words(words, flags=flags)
    named = {}
    for key, word in options.items():
        if key in ("self", "inputs", "outputs", "inplace"):  # parameters of `execute` itself
            raise UsageError(f"there is no --{key}")
        named[key] = read_input(word) if key in op._input_names else read_literal(word)
    print_or_save(op.execute(list(map(read_input, positional)), **named), paths)
