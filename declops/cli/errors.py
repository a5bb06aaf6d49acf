"""What the commands refuse."""

from typing import Any

import declops.ops
from declops.op import Op
from declops.registry import registry


class UsageError(Exception):
    """Shown as one line, without a traceback."""


def find_op(word: str) -> Op[Any]:
    """By name, alias, hash or Python's spelling."""
    try:
        return registry[int(word) if word.removeprefix("-").isdecimal() else word]
    except KeyError as error:
        spelled = getattr(declops.ops, word, None)
        if isinstance(spelled, Op):
            return spelled
        raise UsageError(error.args[0]) from None
