"""Bad calls, made by spoiling an op's validation samples, and what must hold of any call.

A mutation takes a call and `pick`, which chooses one of a list, and changes the call.
"""

import contextlib
import dataclasses
import functools
import itertools
import math
import warnings
import zlib

import numpy as np

from declops import OpError, RandomGenerator, registry
from declops.base import dtypes
from declops.ops.stateful._eager import EagerOp
from declops.schema.inputs import arrange
from declops.testing.case import CASES, Draw
from declops.testing.eager import Slots
from declops.testing.suite import load_builtin_cases

WHOLE_EXTREMES = [0, -1, 2**31, 2**62, 2**63 - 1, -(2**63)]
EXTREMES = [*WHOLE_EXTREMES, math.nan, math.inf, -math.inf]
NUMBERS = [*EXTREMES, 1, 2, 3, 65, -2, 2**31 - 1, 2**32, 2**40, -(2**31), 0.5, 1e300, 5e-324]
HUGE_LENGTHS = [2**31, 2**32 + 1, 2**40, 2**44, 2**59]
SMALL = 3000  # elements
MAX_RUN = 100 * SMALL  # larger calls are only planned: to add 2**40 numbers is slow, but no fault
UNWRITTEN = 0xA5
# The others call the user's functions, and let their exceptions and endless loops through.
OPS = [name for name in registry if name not in ("Conditional", "While", "Scope")]


@dataclasses.dataclass
class Call:
    name: str
    inputs: list
    named: dict
    t_args: list = dataclasses.field(default_factory=list)
    i_args: list = dataclasses.field(default_factory=list)

    def __repr__(self):
        def brief(x):
            if not isinstance(x, np.ndarray):
                return type(x).__name__
            shown = x.ravel().tolist() if 0 < x.size <= 6 else ""
            return f"{x.dtype}{list(x.shape)}{shown}"

        inputs = ", ".join(map(brief, self.inputs))
        return f"{self.name}([{inputs}], {self.t_args}, {self.i_args}, {self.named})"

    def copy(self):
        return Call(self.name, [*self.inputs], {**self.named}, [*self.t_args], [*self.i_args])

    @property
    def descriptor(self):
        return registry[self.name].descriptor

    @property
    def arrays(self):
        return {k: x for k, x in enumerate(self.inputs) if isinstance(x, np.ndarray)}

    @property
    def size(self):
        return sum(x.size for x in self.arrays.values())


@functools.cache
def valid_calls(name):
    """The op's small samples, with every input given by position."""
    load_builtin_cases()
    calls = []
    for sample in CASES[name].samples(Draw(zlib.crc32(name.encode()))):
        inputs, named = sample.inputs, sample.arguments
        if not isinstance(registry[name], EagerOp):
            inputs, named = arrange(registry[name].descriptor, inputs, named)
        calls.append(Call(name, inputs, named))
    return [call for call in calls if call.size <= SMALL] or [min(calls, key=lambda c: c.size)]


def _resized(x, shape):
    """`x` repeated or cut to a shape; broadcast if that is large; itself if NumPy refuses."""
    with contextlib.suppress(ValueError):
        seed = x[(*[slice(1) for _ in x.shape], ...)] if x.size else np.ones(1, x.dtype)
        if 0 < math.prod(shape) <= 10 * SMALL and 0 < x.size <= 10 * SMALL:
            return np.resize(x, shape)
        return np.broadcast_to(seed.reshape([]), shape)
    return x


def _change_lengths(call, pick, *choices):
    """Gives some lengths new values: mostly in all inputs alike, so that they still fit."""
    arrays = call.arrays
    lengths = sorted({n for x in arrays.values() for n in x.shape})
    if not lengths:
        return
    new = {pick(lengths): pick(each) for each in choices}
    for k in pick([arrays, arrays, arrays, [pick(list(arrays))]]):
        call.inputs[k] = _resized(arrays[k], [new.get(n, n) for n in arrays[k].shape])


def small_length(call, pick):
    _change_lengths(call, pick, [0, 0, 1, 2, 7, 17, 33])


def huge_length(call, pick):
    _change_lengths(call, pick, HUGE_LENGTHS)


def huge_and_empty(call, pick):
    _change_lengths(call, pick, HUGE_LENGTHS, [0])


def _on_one_array(change):
    @functools.wraps(change)
    def mutation(call, pick):
        if arrays := call.arrays:
            k = pick(list(arrays))
            call.inputs[k] = change(arrays[k], pick)

    return mutation


def _other_ranks(shape):
    padding = [(1,) * (rank - len(shape)) for rank in (33, 64)]
    padded = [ones + shape for ones in padding] + [shape + ones for ones in padding]
    return [(), shape[1:], shape[:-1], (math.prod(shape),), (2, *shape), (*shape, 1), *padded]


@_on_one_array
def wrong_rank(x, pick):
    return _resized(x, pick(_other_ranks(x.shape)))


def other_rank_for_all(call, pick):
    which = pick(range(len(_other_ranks(()))))
    for k, x in call.arrays.items():
        call.inputs[k] = _resized(x, _other_ranks(x.shape)[which])


@_on_one_array
def wrong_length(x, pick):
    shape = list(x.shape or [1])
    shape[pick(range(len(shape)))] = pick([0, 1, 5, *HUGE_LENGTHS])
    return _resized(x, shape)


@_on_one_array
def wrong_values(x, pick):
    if not 0 < x.size <= 10 * SMALL:
        return x
    value = pick(NUMBERS)
    y = np.array(x, np.int64 if x.dtype.kind != "f" and type(value) is int else float, order="C")
    y.reshape(-1)[pick([slice(None), pick(range(x.size))])] = value
    return y


def _cast(x, dtype):
    with np.errstate(all="ignore"):
        return x.astype(dtype) if 0 < x.size <= 10 * SMALL else _resized(np.ones(1, dtype), x.shape)


@_on_one_array
def wrong_type(x, pick):
    return _cast(x, pick(list(dtypes.BY_CODE.values())))


@_on_one_array
def repeated_along_an_axis(x, pick):
    axis = pick(range(x.ndim + 1))
    return np.broadcast_to(
        x[(*[slice(1 if k == axis else None) for k in range(x.ndim)], ...)], x.shape
    )


def single_precision(call, pick):
    for k, x in call.arrays.items():
        call.inputs[k] = _cast(x, np.float32) if x.dtype == np.float64 else x


def wrong_count(call, pick):
    k = pick(range(len(call.inputs) + 1))
    one = call.inputs[k : k + 1]
    call.inputs[k : k + 1] = pick([[], [None], one * 2, [np.array(pick(NUMBERS))]])


def wrong_argument(call, pick):
    if arguments := call.descriptor.arguments:
        argument = pick(arguments)
        old, new = call.named.get(argument.name, argument.default), pick(NUMBERS)
        if isinstance(old, tuple | list) and old:
            k = pick(range(len(old)))
            new = pick([new, (*old[:k], new, *old[k + 1 :]), old[:k], (*old, new), (1,) * 65])
        call.named[argument.name] = pick([new] * 7 + [None])


def arguments_alike(call, pick):
    """Huge numbers that cancel, as a padding and a stride do, leave a result small."""
    value = pick([2**16, 2**31, 2**32, 2**59, 2**61, 2**62, 2**63 - 1])
    for argument in call.descriptor.arguments:
        if argument.type.startswith("int") and pick([False, True]):
            call.named[argument.name] = value


def by_position(call, source):
    """Moves the arguments to the list "t_args" or "i_args", as nearly as it can hold them."""
    numbers = getattr(call, source)
    if not numbers:
        for argument in getattr(call.descriptor, source):
            value = call.named.pop(argument.name, argument.default)
            value = argument.choices.index(value) if value in argument.choices else value
            values = value if isinstance(value, tuple | list) else [value] * (argument.count or 1)
            numbers += [each if isinstance(each, int | float) else 1 for each in values]
    return numbers


def wrong_position(call, pick):
    numbers = by_position(call, pick(["t_args", "i_args", "i_args"]))
    k = pick(range(len(numbers) + 1))
    numbers[k : pick([k + 1, k + 1, None])] = pick([[pick(NUMBERS)]] * 3 + [[]])


MUTATIONS = [
    *[small_length, huge_length, huge_and_empty, wrong_length, wrong_rank, other_rank_for_all],
    *[wrong_values, wrong_type, single_precision, repeated_along_an_axis, wrong_count],
    *[wrong_argument, arguments_alike, wrong_position],
]


def extreme_arguments(call):
    """The call with each argument, by name and at each position, at each extreme."""
    for value in EXTREMES:
        for argument in call.descriptor.arguments:
            yield dataclasses.replace(call, named=call.named | {argument.name: value})
        for source in "t_args", "i_args":
            for k in range(len(by_position(call.copy(), source))):
                changed = call.copy()
                by_position(changed, source)[k] = value
                yield changed


def other_ranks(call):
    """The call with all its arrays at each other rank, up to the highest."""
    for which in range(len(_other_ranks(()))):
        changed = call.copy()
        other_rank_for_all(changed, lambda options, which=which: options[which])
        yield changed


def vast_emptiness(call):
    """The call with each length at zero and each other one huge, so that there is nothing to do."""
    lengths = sorted({n for x in call.arrays.values() for n in x.shape})
    for zero, huge in itertools.permutations(lengths, 2):
        changed, new = call.copy(), {zero: 0, huge: 2**36}
        for k, x in call.arrays.items():
            changed.inputs[k] = _resized(x, [new.get(n, n) for n in x.shape])
        yield changed


def _sentinels(descriptors):
    if any(desc and (desc.size > 100 * SMALL or desc._blocking) for desc in descriptors):
        return None
    outputs = [desc and np.empty(desc.shape, desc.dtype) for desc in descriptors]
    for y in outputs:
        if y is not None:
            y.reshape(-1).view(np.uint8)[...] = UNWRITTEN
    return outputs


def _contents(call):
    return [x.tobytes() for x in call.arrays.values() if x.flags.writeable]


def check(call):
    """The call gives a result, an OpError or a MemoryError, and warns of nothing."""
    op = registry[call.name]
    inputs = [x.build() if isinstance(x, Slots) else x for x in call.inputs]
    arguments = inputs, call.t_args, call.i_args
    with warnings.catch_warnings(action="error"):
        outputs = None
        with contextlib.suppress(OpError, MemoryError):
            outputs = _sentinels(op.calculate_output_shape(*arguments, **call.named))
        if call.size > MAX_RUN:
            with contextlib.suppress(OpError, MemoryError):
                op.bind(*arguments, rng=RandomGenerator(7), **call.named)
            return
        before = _contents(call)
        try:
            op.execute(*arguments, outputs=outputs, rng=RandomGenerator(7), **call.named)
        except (OpError, MemoryError):
            for y in outputs or ():
                assert y is None or set(y.tobytes()) <= {UNWRITTEN}, "a refused call has written"
        else:
            if outputs:
                fresh = op.execute(*arguments, rng=RandomGenerator(7), **call.named)
                for y, z in zip(outputs, fresh, strict=True):
                    assert z is None or y.tobytes() == z.tobytes(), "a result is not all written"
        assert before == _contents(call), "an input has changed"
