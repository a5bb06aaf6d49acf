"""The type stub of `declops.ops`, by which editors complete and check calls."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import declops.ops
from declops.catalog.topics import NOTICE, summary
from declops.op import Op

_PREAMBLE = f"""# {NOTICE}
# mypy: disable-error-code="override"
from collections.abc import Sequence
from math import inf as _inf
from typing import Any, Literal, TypeAlias

from numpy.random import Generator
from numpy.typing import ArrayLike, DTypeLike

from declops.context import ResultSet
from declops.dtypes import Array
from declops.generator import RandomGenerator
from declops.memory import MemoryDesc
from declops.op import Op

Outputs: TypeAlias = Sequence[Array | None]
Rng: TypeAlias = RandomGenerator | Generator | int
"""


def _declaration(op: Op[Any]) -> Iterator[str]:
    signature = str(op.__signature__).replace("(", "(self, ", 1).replace(", )", ")")
    signature = re.sub(r"'\w+'(?: \| '\w+')*(?= \| | =|,|\))", _literal, signature)
    signature = re.sub(r"tuple\[(int|float), \.\.\.\]", r"Sequence[\1]", signature)
    signature = re.sub(
        r"= (-?)inf\b", r"= \1_inf", signature.replace(": dtype", ": DTypeLike | int")
    )
    yield f"class _{op.name}(Op[Any]):"
    yield f"    def __call__{signature}:"
    yield f"        {summary(op.descriptor.doc)!r}"
    for name in sorted({op.name, op.__name__.removesuffix("_")}):
        if getattr(declops.ops, name, None) is op:
            yield f"{name}: _{op.name}"
    yield ""


def _literal(match: re.Match[str]) -> str:
    is_default = match.string[: match.start()].endswith("= ")
    return match[0] if is_default else f"Literal[{match[0].replace(' |', ',')}]"


def stub(ops: Sequence[Op[Any]]) -> str:
    return "\n".join([_PREAMBLE, *(line for op in ops for line in _declaration(op))])
