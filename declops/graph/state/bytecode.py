"""The names that a function's code reads."""

import dis
import functools
import re
from types import CodeType
from typing import NamedTuple

_TOKENS = {
    **dict.fromkeys(["LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_CLASSDEREF"], "${}"),
    **dict.fromkeys(["LOAD_FROM_DICT_OR_DEREF", "LOAD_FROM_DICT_OR_GLOBALS"], "${}"),
    **dict.fromkeys(["LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"], ".{}"),
    **dict.fromkeys(["STORE_GLOBAL", "STORE_DEREF"], "=${}"),
    **dict.fromkeys(["LOAD_CONST", "LOAD_SMALL_INT"], "const"),
    **dict.fromkeys(["COPY", "SWAP", "PRECALL", "PUSH_NULL", "EXTENDED_ARG", "NOP"], ""),
    "STORE_ATTR": "=.{}",
    "BINARY_SUBSCR": "[]",
    "STORE_SUBSCR": "=[]",
    "IMPORT_NAME": "import:{}",
    "MATCH_CLASS": "$getattr",
    "CALL": "call{}",
    "POP_TOP": "pop",
}

# Statements that keep a count or a log, and so take nothing from it into the result. If another
# version of Python spells one differently, it counts as a read, which is slower but safe.
_LOGGING = re.compile(
    r"(?<= )(?:([$.]\w+) const op= =\1"  # n += 1
    r"|([$.]\w+) const (?:\[\] const op= )?=\[\]"  # counts["n"] += 1
    r"|([$.]\w+) \.(?:append|appendleft|extend|add)"  # log.append(x)
    r"|\$next (?:\$\w+ )?([$.]\w+) call1 pop)(?= )"  # next(counter)
)
_UNSEEDED = re.compile(r"[$.](?:default_rng|RandomState|Random|SeedSequence) call0 |[$.]urandom ")
_REFLECTION = {"$getattr", "$hasattr", "$vars", ".__dict__", "$attrgetter", ".attrgetter"}


class Names(NamedTuple):
    """A variable is written as $name, an attribute as .name, and a module as import:name."""

    read: frozenset[str]
    logged: frozenset[str]
    is_reflective: bool  # it may read attributes that it does not name
    takes_entropy: bool


def _token(instruction: dis.Instruction) -> str:
    if instruction.opname == "BINARY_OP":
        symbol = instruction.argrepr
        return "op=" if symbol.endswith("=") else symbol if symbol == "[]" else "-"
    return _TOKENS.get(instruction.opname, "-").format(instruction.argval)


def _tokens(code: CodeType) -> list[str]:
    inner = [each for each in code.co_consts if isinstance(each, CodeType)]
    return [*map(_token, dis.get_instructions(code)), *(t for each in inner for t in _tokens(each))]


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> Names:
    """With those of the functions that it defines."""
    text = f" {' '.join(filter(None, _tokens(code)))} "
    logged = {name for groups in _LOGGING.findall(text) for name in groups if name}
    read = set(re.findall(r"(?<= )(?:[$.]|import:)[\w.]+", _LOGGING.sub(_rest_of, text)))
    is_reflective = not read.isdisjoint(_REFLECTION)
    return Names(frozenset(read), frozenset(logged), is_reflective, bool(_UNSEEDED.search(text)))


def _rest_of(statement: re.Match[str]) -> str:
    """What it does read: the owner of the log, and the method, which may be a user's."""
    return " ".join(token for token in statement[0].split() if token not in statement.groups())
