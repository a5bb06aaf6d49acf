"""Gathering a chain's arithmetic into expressions, which `kernels/common/expressions.c` evaluates
in registers."""

import functools
import itertools
from collections.abc import Collection, Container, Iterator, Sequence
from typing import NamedTuple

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
}


class Instruction(NamedTuple):
    formula: int  # its address
    result: int  # a slot, as the operands are
    operands: Sequence[int]


@functools.cache
def _arithmetic() -> dict[int, tuple[str, DType]]:
    pairs = itertools.product(_ACTIONS, (FLOAT32, FLOAT64))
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
            terms += [("PREFETCH", slot, slot) for slot in distant.intersection(term[1:])] + [term]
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


def _terms(
    run: Sequence[tuple[Instruction, list[int]]], scalars: Container[int]
) -> Iterator[tuple[str, int, int]]:
    """Each instruction comes with the distances to its readers. A result is stored only if some
    reader cannot take it from the accumulator."""
    names = [_arithmetic()[each.formula][0] for each, _ in run] + [""]
    held, distances = -1, list[int]()  # the slot of what is in the accumulator, and its readers
    k = 0
    while k < len(run):
        _, result, operands = run[k][0]
        taken, term = 1, None
        if names[k] == "multiply" and held not in operands and result != held and run[k][1] == [1]:
            sides = list(run[k + 1][0].operands) if names[k + 1] in ("add", "subtract") else []
            if sides == [held, result] or (sides == [result, held] and names[k + 1] == "add"):
                taken, term = (
                    2,
                    (
                        f"{names[k + 1].upper()}_PRODUCT",
                        *sorted(operands, key=scalars.__contains__),
                    ),
                )
        actions = _ACTIONS[names[k]]
        if not term and list(operands) == [held, held] and names[k] == "multiply":
            term = "SQUARE", held, held
        elif not term and operands.count(held) == 1 and operands.index(held) < len(actions):
            side = operands.index(held)
            term = actions[side], operands[side - 1], operands[side - 1]
        if k and not (term and distances == [taken]):
            yield "STORE", held, held
        if not term:
            yield "LOAD", operands[0], operands[0]
        yield term or (actions[0], operands[-1], operands[-1])  # type: ignore[misc]
        k += taken
        (_, held, _), distances = run[k - 1]
    yield "STORE", held, held
