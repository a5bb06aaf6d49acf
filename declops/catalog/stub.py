"""The type stub of `declops.ops`, by which editors complete and check calls."""

import re
from collections.abc import Iterator, Sequence
from inspect import Parameter
from typing import Any

from declops.base.op_table import spellings
from declops.catalog.topics import NOTICE, summary
from declops.op import Op

_PREAMBLE = f"""# {NOTICE}
# mypy: disable-error-code="override"
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from numpy.random import Generator
from numpy.typing import ArrayLike, DTypeLike

from declops.schema.context import ResultSet
from declops.base.dtypes import Array
from declops.base.rng import RandomGenerator
from declops.base.memory import MemoryDesc
from declops.op import Op

Outputs: TypeAlias = Sequence[Array | None]
Rng: TypeAlias = RandomGenerator | Generator | int
"""


class _Ellipsis:
    def __repr__(self) -> str:
        return "..."


def _typed(parameter: Parameter) -> Parameter:
    """The parameter with an annotation and a default that a type checker can read."""
    text = re.sub(r"'[^']+'(?: \| '[^']+')*", _literal, parameter.annotation)
    text = re.sub(r"tuple\[(int|float), \.\.\.\]", r"Sequence[\1]", text)
    text = re.sub(r"^dtype", "DTypeLike | int", text)
    has_no_literal = re.search(r"dtype|inf|nan", repr(parameter.default))
    default = _Ellipsis() if has_no_literal else parameter.default
    return parameter.replace(annotation=type(parameter.annotation)(text), default=default)


def _declaration(op: Op[Any]) -> Iterator[str]:
    public = op.__signature__
    parameters = [Parameter("self", Parameter.POSITIONAL_ONLY)]
    signature = public.replace(
        parameters=parameters + list(map(_typed, public.parameters.values()))
    )
    yield f"class _Op_{op.name}(Op[Any]):"
    yield f"    def __call__{signature}:"
    yield f"        {summary(op.descriptor.doc)!r}"
    yield from (f"{name}: _Op_{op.name}" for name in sorted(spellings(op)))
    yield ""


def _literal(match: re.Match[str]) -> str:
    return f"Literal[{match[0].replace(' | ', ', ')}]"


def stub(ops: Sequence[Op[Any]]) -> str:
    return "\n".join([_PREAMBLE, *(line for op in ops for line in _declaration(op))])
