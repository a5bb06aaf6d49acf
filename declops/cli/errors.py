"""What the commands refuse, and finding the op that a word means."""

import sys
from typing import Any

import declops.ops
from declops.base.numpy_names import NUMPY_NAMES
from declops.base.op_table import op_table
from declops.op import Op
from declops.registry import registry


class UsageError(Exception):
    """Shown as one line, without a traceback."""


def note(message: str) -> None:
    """Tell the user of something that was taken for granted, beside the command's output."""
    print(f"declops: {message}", file=sys.stderr)


def find_op(word: str) -> Op[Any]:
    """By name, alias, hash or Python's spelling; in any case, if only one op is spelt so."""
    try:
        op = registry[int(word) if word.removeprefix("-").isdecimal() else word]
    except KeyError as error:
        if isinstance(spelled := getattr(declops.ops, word, None), Op):
            return spelled
        matches = {each for name, each in op_table.by_name.items() if name.lower() == word.lower()}
        if len(matches) != 1:
            raise UsageError(error.args[0]) from None
        (op,) = matches
    is_alias = word.lower() in map(str.lower, op.descriptor.aliases)
    numpy_name = NUMPY_NAMES.get(word.lower(), op.name)
    if is_alias and (word.lower() != op.name.lower() or numpy_name != op.name):
        other = f"; for NumPy's {word}, use {numpy_name}" if numpy_name != op.name else ""
        note(f"{word} is an alias of {op.name}{other}")
    return op
