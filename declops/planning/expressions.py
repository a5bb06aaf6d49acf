"""Gathering a chain's arithmetic into expressions, which `kernels/common/expressions.c` evaluates
in registers."""

import functools
import itertools
from collections.abc import Collection, Container, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from declops.base.dtypes import FLOAT32, FLOAT64, DType
from declops.planning import kernels

# By formula: its action if the accumulator holds its first operand, and if its second.
_ACTIONS = {
    "add": ("ADD", "ADD"),
    "subtract": ("SUBTRACT", "SUBTRACT_FROM"),
    "multiply": ("MULTIPLY", "MULTIPLY"),
    "divide": ("DIVIDE", "DIVIDE_INTO"),
    "masked": ("MASK",),
    "negative": ("NEGATE",),
    "abs": ("ABS",),
    "sqrt": ("SQRT",),
    "maximum": ("MAXIMUM",),
    "minimum": ("MINIMUM",),
    "rectify": ("RECTIFY",),
    "rint": ("RINT",),
    "floor": ("FLOOR",),
    "ceil": ("CEIL",),
    "trunc": ("TRUNC",),
    "from_f16": ("LOAD_FLOAT16",),
    "to_f16": ("STORE_FLOAT16",),
}

_Term: TypeAlias = tuple[str, int, int]  # an action on the accumulator, and two slots


class Instruction(NamedTuple):
    formula: int  # its address
    result: int  # a slot, as the operands are
    operands: Sequence[int]


@functools.cache
def _arithmetic() -> dict[int, tuple[str, DType]]:
    pairs = [
        (name, dtype)
        for name, dtype in itertools.product(_ACTIONS, (FLOAT32, FLOAT64))
        if not name.endswith("f16") or kernels.constants_for("expression", dtype).HAS_FLOAT16
    ]
    return {kernels.find_symbol("formula", *pair).address: pair for pair in pairs}


class Slots(NamedTuple):
    registers: Container[int]  # which only instructions read
    scalars: Container[int]  # which have one value throughout
    distant: Collection[int]  # which come from beyond the second cache


def encoded(instructions: Sequence[Instruction], slots: Slots) -> Iterator[list[int]]:
    """The words of each instruction for fused.c."""
    distant = set(slots.distant)
    known, readers = _arithmetic(), _readers(instructions, slots.registers)

    def itemsize(k: int) -> int:
        return known[instructions[k].formula][1].itemsize if instructions[k].formula in known else 0

    for size, group in itertools.groupby(range(len(instructions)), itemsize):
        places = list(group)
        if not size or len(places) == 1:
            for formula, result, operands in map(instructions.__getitem__, places):
                yield [formula, len(operands), result, *operands]
            continue
        _, dtype = known[instructions[places[0]].formula]
        codes = vars(kernels.constants_for("expression", dtype))
        run = [(instructions[k], [j - k for j in readers[k]]) for k in places]
        terms = []
        for term in _terms(run, slots.scalars):
            if not term[0].endswith("FLOAT16"):
                terms += [("PREFETCH", slot, slot) for slot in distant.intersection(term[1:])]
            terms.append(term)
            distant.difference_update(term[1:])
        words = [n for action, *operands in terms for n in (codes[action], *operands)]
        yield [kernels.find_symbol("expression", "evaluate", dtype).address, -len(terms), *words]


def _readers(instructions: Sequence[Instruction], registers: Container[int]) -> list[list[int]]:
    """For each instruction, the places of those that read its result. -1 is something outside."""
    readers: list[list[int]] = []
    writers: dict[int, int] = {}
    for k, (_, result, operands) in enumerate(instructions):
        for slot in writers.keys() & operands:
            readers[writers[slot]].append(k)
        readers.append([] if result in registers else [-1])
        writers[result] = k
    return readers


def _name_of(instruction: Instruction) -> str:
    return _arithmetic()[instruction.formula][0]


def _product_term(
    first: Instruction, second: Instruction, held: int, scalars: Container[int]
) -> _Term | None:
    """One term for both, if they add a product to the accumulator or subtract it from that."""
    if _name_of(first) != "multiply" or held in (first.result, *first.operands):
        return None
    name, sides = _name_of(second), list(second.operands)
    adds = name == "add" and sides in ([held, first.result], [first.result, held])
    subtracts = name == "subtract" and sides == [held, first.result]
    if not (adds or subtracts):
        return None
    x, y = sorted(first.operands, key=scalars.__contains__)  # a scalar goes last
    return "ADD_PRODUCT" if adds else "SUBTRACT_PRODUCT", x, y


def _accumulator_term(instruction: Instruction, held: int) -> _Term | None:
    """Its term, if it can take an operand from the accumulator."""
    name, operands = _name_of(instruction), list(instruction.operands)
    if name == "multiply" and operands == [held, held]:
        return "SQUARE", held, held
    if operands.count(held) != 1 or (side := operands.index(held)) >= len(_ACTIONS[name]):
        return None
    return _ACTIONS[name][side], operands[side - 1], operands[side - 1]


def _terms(
    run: Sequence[tuple[Instruction, list[int]]], scalars: Container[int]
) -> Iterator[_Term]:
    """Each instruction comes with the distances to its readers. A result is stored only if some
    reader cannot take it from the accumulator."""
    held, distances = -1, list[int]()  # the slot of what is in the accumulator, and its readers
    k = 0
    while k < len(run):
        instruction, readers = run[k]
        feeds_next = readers == [1] and k + 1 < len(run)
        product = _product_term(instruction, run[k + 1][0], held, scalars) if feeds_next else None
        term, taken = (product, 2) if product else (_accumulator_term(instruction, held), 1)
        if held >= 0 and not (term and distances == [taken]):
            yield "STORE", held, held
        name, first, last = _name_of(instruction), instruction.operands[0], instruction.operands[-1]
        if not term and name != "from_f16":
            yield "LOAD", first, first
        k += taken
        (_, held, _), distances = run[k - 1]
        if name == "to_f16":  # whose result is in memory alone
            yield "STORE_FLOAT16", held, held
            held = -1
        else:
            yield term or (_ACTIONS[name][0], last, last)
    if held >= 0:
        yield "STORE", held, held
