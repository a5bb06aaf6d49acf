"""The checks that every sample of every op goes through."""

import functools
import operator
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

import numpy as np

from declops.base import config
from declops.base.dtypes import Array
from declops.base.errors import OpError
from declops.base.memory import desc_of
from declops.schema.splitting import Piece, partials
from declops.testing.case import Draw, Sample
from declops.testing.comparing import HALF_TYPES, assert_identical, expect
from declops.testing.differences import is_float64
from declops.testing.numerics import (
    check_extremes,
    check_float16_gradient,
    check_gradient,
    check_unused_elements,
)
from declops.testing.transforms import check_second_derivative, check_vmap
from declops.testing.trial import Trial

_GUARD_BYTES, _GUARD = 256, 0xA5
_INTEGER_TYPES = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "bool")


# A check returns False if it does not apply to the sample.


def check_values(trial: Trial) -> None:
    before = trial.each(np.copy)
    trial.verify(before, trial.results)
    assert_identical(trial.inputs, before)
    arrays = [y for y in trial.results if y is not None]
    shared = any(np.may_share_memory(y, x) for y in arrays for x in trial.inputs if x is not None)
    expect(not shared, "a result shares memory with an input")


def check_shapes(trial: Trial) -> None:
    inferred = [trial.op.calculate_output_shape(trial.inputs, **trial.arguments)]
    try:
        inferred += [trial.op.calculate_output_shape(trial.each(desc_of), **trial.arguments)]
    except OpError as error:
        expect("depend on" in str(error), f"descriptors were refused: {error}")
    for descriptors in inferred:
        expect(len(descriptors) == len(trial.results), f"{len(descriptors)} outputs were inferred")
        for desc, y in zip(descriptors, trial.results, strict=True):
            agrees = y is None or (desc and (desc.shape, desc.dtype) == (y.shape, y.dtype))
            expect(agrees, f"inferred {desc}, but the result is {y is not None and desc_of(y)}")


def check_dtypes(trial: Trial) -> bool:
    if not any(map(is_float64, trial.inputs)):
        return False
    dtypes = ["float32"]
    # Coarse types make ties, where differences and gradients part ways.
    if trial.is_small and not trial.case.by_differences:
        dtypes += [*HALF_TYPES, *_INTEGER_TYPES * trial.case.integers]
    for dtype in dtypes:
        inputs = trial.retyped(dtype)
        try:
            results = trial.run(inputs)
            trial.verify(inputs, results)
        except (AssertionError, OpError) as error:
            raise AssertionError(f"in {dtype}: {error}") from error
    return True


def check_bools(trial: Trial) -> bool:
    """Any byte but 0 is a true bool, as in a 1-bit image from Pillow."""
    if not trial.is_small:
        return False
    draw, count = Draw(2), len(trial.inputs)

    def as_bools(chosen: Container[int], odd: bool) -> list[Any]:
        inputs = list(trial.inputs)
        for k, x in enumerate(inputs):
            if x is not None and k in chosen:
                truth = x if x.dtype == bool else x > 0
                bytes_ = truth * (draw.integers(2, 256, *x.shape) if odd else 1)
                inputs[k] = np.asarray(bytes_, np.uint8).view(bool)
        return inputs

    applies = False
    for chosen in {tuple(range(count)), *[(k,) for k in range(min(count, 4))]}:
        try:
            expected = trial.run(as_bools(chosen, odd=False))
        except OpError:
            continue
        assert_identical(trial.run(as_bools(chosen, odd=True)), expected)
        applies = True
    return applies


def scattered(x: Array) -> Array:
    """The same values behind reversed, gapped, column-major strides."""
    room: Any = np.zeros([2 * n for n in x.shape], x.dtype, order="F")
    view: Array = room[(*[slice(None, None, -2)] * x.ndim, ...)]
    view[...] = x
    return view


def _unaligned_and_swapped(x: Array) -> Array:
    view = np.ndarray(x.shape, x.dtype.newbyteorder(), np.empty(x.nbytes + 1, np.uint8), 1)
    view[...] = x
    return view


def _channels_last(x: Array) -> Array:
    return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1) if x.ndim > 2 else x


def check_strides(trial: Trial) -> None:
    for layout in scattered, lambda x: x.copy("F"), _channels_last, _unaligned_and_swapped:
        trial.agree(trial.run(trial.each(layout)))


def check_outputs(trial: Trial) -> None:
    blocks = []

    def guarded(y: Array) -> Array:
        blocks.append(np.full(y.nbytes + 2 * _GUARD_BYTES, _GUARD, np.uint8))
        return np.ndarray(y.shape, y.dtype, blocks[-1], _GUARD_BYTES, y.strides)

    for layout in guarded, lambda y: scattered(np.ones_like(y)):
        outputs = trial.each(layout, trial.results)
        trial.run(trial.inputs, outputs=outputs)
        assert_identical(outputs, trial.results)
    for block in blocks:
        edges = np.concatenate([block[:_GUARD_BYTES], block[-_GUARD_BYTES:]])
        expect((edges == _GUARD).all(), "memory beside an output was written")


def check_inplace(trial: Trial) -> bool:
    pairs = list(zip(trial.inputs, trial.results, strict=False))
    fits = all(
        x is not None and (y is None or (x.shape, x.dtype) == (y.shape, y.dtype)) for x, y in pairs
    )
    if not (trial.op.descriptor.allows_inplace and pairs and fits):
        return False
    inputs = trial.each(np.copy)
    results = trial.run(inputs, inplace=True)
    expect(results[0] is None or results[0] is inputs[0], "the result is not the input")
    assert_identical(results, trial.results)
    return True


def check_threads(trial: Trial) -> None:
    original = config.get_num_threads()
    try:
        for inputs in trial.inputs, trial.retyped("float32"):
            config.set_num_threads(1)
            alone = trial.run(inputs)
            for threads in 2, 5:
                config.set_num_threads(threads)
                assert_identical(trial.run(inputs), alone)
    finally:
        config.set_num_threads(original)


def _halves(x: Any, labels: Any, label: object, length: int) -> list[Any]:
    if x is None or label not in labels or x.shape[labels.index(label)] != length:
        return [x, x]
    return np.split(x, [length // 2], labels.index(label))


def _combined(trial: Trial, halves: Sequence[Sequence[Any]], combine: Any, k: int) -> Any:
    whole = np.shape(trial.inputs[0])
    middle = tuple(map(operator.sub, whole, np.shape(halves[1][0])))
    first, second = (
        partials(Piece(trial.op, inputs, trial.arguments, start, whole), combine)[k]
        for inputs, start in zip(halves, [(0,) * len(whole), middle], strict=True)
    )
    return np.asarray(first.join(second).result())


def _emptied(x: Any, length: int) -> Any:
    return x[(*[slice(0 if n == length else n) for n in x.shape], ...)]


def check_split(trial: Trial) -> bool:
    """Cut in two along each axis that is declared independent, the op gives the same."""
    rule = trial.op.descriptor._split
    if rule is None:
        return False
    split = rule(trial.each(np.shape), trial.each(np.shape, trial.results), trial.arguments)
    lengths: dict[object, int] = {}
    for x, labels in zip(trial.inputs, split.inputs, strict=True):
        for label, length in zip(labels or (), np.shape(x), strict=True):
            if label is not None and length > 1:
                lengths[label] = length
    for label, length in lengths.items():
        labelled = zip(trial.inputs, split.inputs, strict=True)
        pieces = [_halves(x, labels, label, length) for x, labels in labelled]
        halves = list(zip(*pieces, strict=True))
        first, second = map(trial.run, halves)
        joined: list[Any] = []
        for k, (whole, labels) in enumerate(zip(trial.results, split.outputs, strict=True)):
            if whole is None or labels is None:
                joined.append(None)
            elif label in labels and whole.shape[labels.index(label)] == length:
                joined.append(np.concatenate([first[k], second[k]], labels.index(label)))
            else:
                expect(split.combine, f"nothing is declared to combine the parts of axis {label}")
                joined.append(_combined(trial, halves, split.combine, k))
        trial.agree(joined)
    return bool(lengths)


def check_degenerate(trial: Trial) -> None:
    """Emptied or cut down to 0-d, the inputs are refused or give what the reference gives."""
    arrays = [x for x in trial.inputs if x is not None]
    if trial.case.by_differences or not trial.is_small:
        return
    variants = [trial.each(lambda x: x.reshape(-1)[0, ...] if x.size else x)]
    for length in {n for x in arrays for n in x.shape}:
        variants.append(trial.each(functools.partial(_emptied, length=length)))
    for inputs in variants:
        try:
            results = trial.run(inputs)
        except OpError:
            continue
        if any(y is not None and y.size for y in results):
            try:
                trial.verify(inputs, results)
            except Exception as error:
                raise AssertionError(f"cut to {Sample(*inputs)}: {error}") from error


CHECKS: Mapping[str, Callable[[Trial], bool | None]] = {
    "values": check_values,
    "shapes": check_shapes,
    "dtypes": check_dtypes,
    "bools": check_bools,
    "strides": check_strides,
    "empty": check_degenerate,
    "outputs": check_outputs,
    "inplace": check_inplace,
    "threads": check_threads,
    "gradient": check_gradient,
    "second derivative": check_second_derivative,
    "float16": check_float16_gradient,
    "unused": check_unused_elements,
    "extremes": check_extremes,
    "split": check_split,
    "vmap": check_vmap,
}
