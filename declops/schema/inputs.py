"""Matching what a caller passed to an op's inputs, and making arrays of it."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from declops.base import dtypes
from declops.base.arrays import PYTHON_SCALARS, as_array, is_ready
from declops.base.dtypes import Array, DType
from declops.base.errors import OpError, Status
from declops.base.memory import Memory, MemoryDesc, desc_of
from declops.schema.annotations import spelling_of
from declops.schema.descriptor import InputKind, OpDescriptor, Operand

PROMOTING = (InputKind.FLOATS, InputKind.NUMBERS, InputKind.PROMOTED)


def as_list(inputs: Any) -> list[Any]:
    if not isinstance(inputs, list | tuple):
        message = f"inputs must be a list of arrays, as in [x], not {type(inputs).__name__}"
        raise OpError(Status.BAD_INPUT, message)
    return list(inputs)


def arrange(
    descriptor: OpDescriptor, positional: Any, named: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """One value for each input, None for an absent one; and the keywords that name no input."""
    values, rest = as_list(positional), dict(named)
    keywords, picks, required = _route(descriptor, len(values), tuple(rest))
    values += map(rest.pop, keywords)
    values.append(None)
    arranged = list(map(values.__getitem__, picks))
    for k in required:
        if arranged[k] is None:
            name = operands_for(descriptor, len(arranged))[k].name
            raise OpError(Status.BAD_INPUT, f"the input {name} is missing, or is None")
    return arranged, rest


@functools.lru_cache(maxsize=512)
def _route(
    descriptor: OpDescriptor, count: int, names: tuple[str, ...]
) -> tuple[list[str], list[int], list[int]]:
    """The keywords that are inputs; where each input stands among the positional values followed
    by those keywords' (-1 if it is absent); and which inputs may not be absent.

    Required inputs are served first and optional ones from the left, so an optional input may
    stand before a required one, as libnd4j's `bias` does before `grad`.
    """
    declared = descriptor.inputs
    keywords = [each.name for each in declared if each.name in names and not each.variadic]
    cut = [each.name for each in declared].index(keywords[0]) if keywords else len(declared)
    spare = count - sum(not (each.optional or each.variadic) for each in declared[:cut])
    if spare < 0:
        raise _wrong_count(descriptor, count)
    picks, taken = [], 0
    for operand in declared[:cut]:
        length = spare if operand.variadic else min(spare, 1) if operand.optional else 1
        spare -= length if operand.optional or operand.variadic else 0
        picks += list(range(taken, taken + length)) or [-1] * (not operand.variadic)
        taken += length
    if spare and keywords:
        raise OpError(Status.BAD_INPUT, f"{keywords[0]} is given both by position and by name")
    if spare:
        raise _wrong_count(descriptor, count)
    later = [each.name for each in declared[cut:] if not each.variadic]
    picks += [count + keywords.index(name) if name in keywords else -1 for name in later]
    operands = operands_for(descriptor, len(picks))
    return keywords, picks, [k for k, each in enumerate(operands) if not each.optional]


def _wrong_count(descriptor: OpDescriptor, count: int) -> OpError:
    spelled = list(map(spelling_of, descriptor.inputs))
    spelled += [f"{each.name}?" for each in descriptor._input_args]
    message = f"the inputs are ({', '.join(spelled)}), but {count} came"
    if descriptor.arguments and count > len(descriptor.inputs):
        message += f"; arguments go by name, as in {descriptor.arguments[0].name}=..."
    return OpError(Status.BAD_INPUT, message)


def operands_for(descriptor: OpDescriptor, count: int) -> Sequence[Operand]:
    """The declared input that each of `count` arranged values belongs to."""
    declared = descriptor.inputs
    if count == len(declared):
        return declared
    repeats = count - len(declared) + 1
    return [each for each in declared for _ in range(repeats if each.variadic else 1)]


def common_dtype(operands: Iterable[Operand], values: Iterable[Any]) -> DType:
    """What the promoting inputs promote to, by NumPy 2's rules: a Python scalar widens nothing."""
    members = []
    for operand, value in zip(operands, values, strict=True):
        if value is not None and operand.kind in PROMOTING:
            member = type(value) if type(value) in PYTHON_SCALARS else value.dtype
            members.append((operand.kind is InputKind.FLOATS, isinstance(member, type), member))
    return _promoted(frozenset(members))


@functools.cache
def _promoted(members: frozenset[tuple[bool, bool, Any]]) -> DType:
    common = dtypes.promoted(dtypes.BOOL, *[each() if weak else each for _, weak, each in members])
    return dtypes.floating(common) if any(floats for floats, _, _ in members) else common


def as_arrays(descriptor: OpDescriptor, values: Sequence[Any], keep: Any = ()) -> list[Any]:
    """Arranged inputs as arrays. Absent ones, a Memory and those of a type in `keep` stay."""
    for x in values:
        if x is not None and not is_ready(x):
            return _converted(descriptor, values, keep)
    return list(values)


def _converted(descriptor: OpDescriptor, values: Sequence[Any], keep: Any) -> list[Any]:
    operands = operands_for(descriptor, len(values))
    arrays, scalars = list(values), []
    for k, (operand, value) in enumerate(zip(operands, values, strict=True)):
        if operand.kind is InputKind.OBJECT or isinstance(value, (NoneType, Memory, keep)):
            continue
        if type(value) in PYTHON_SCALARS:
            scalars.append(k)
        else:
            arrays[k] = as_array(value, operand.name)
    converters = [scalar_converter(operands, arrays, k) for k in scalars]
    for k, convert in zip(scalars, converters, strict=True):
        arrays[k] = convert(values[k])
    return arrays


class ScalarConverter(NamedTuple):
    """How a Python number becomes a 0-d array: of `dtype`, or else to be compared with `peers`."""

    name: str
    dtype: DType | None = None
    peers: tuple[DType, ...] = ()

    def __call__(self, value: float) -> Array:
        if self.dtype is None:
            return _compared_scalar(value, self.peers, self.name)
        return _weak_scalar(value, self.dtype, self.name)


def scalar_converter(operands: Sequence[Operand], values: Sequence[Any], k: int) -> ScalarConverter:
    """For input `k`. The values are Python numbers, None, or anything with a `dtype`."""
    name, kind = operands[k].name, operands[k].kind
    if kind in PROMOTING:
        return ScalarConverter(name, common_dtype(operands, values))
    pairs = zip(operands, values, strict=True) if kind is InputKind.COMPARED else ()
    peers = [x.dtype for each, x in pairs if each.kind is kind and hasattr(x, "dtype")]
    return ScalarConverter(name, peers=tuple(peers))


def _compared_scalar(value: float, peers: Sequence[DType], name: str) -> Array:
    """An integer that its peers' type cannot hold compares with them as an infinity does."""
    if not peers:
        return as_array(value, name)
    dtype = dtypes.promoted(*peers, value)
    if dtype.kind in "iu" and not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
        return np.array(np.inf if value > 0 else -np.inf, dtypes.FLOAT32)
    return _weak_scalar(value, dtype, name)


def _weak_scalar(value: float, dtype: DType, name: str) -> Array:
    try:
        # What fits any float is spared the cost of errstate.
        if not dtypes.is_float(dtype) or abs(value) < 65504:
            return np.array(value, dtype)
        return dtypes.cast_scalar(value, dtype)
    except OverflowError:
        raise OpError(Status.BAD_INPUT, f"{name} is {value}, which {dtype} cannot hold") from None


def describe(value: Any) -> MemoryDesc | None:
    return value if value is None or isinstance(value, MemoryDesc) else desc_of(value)
