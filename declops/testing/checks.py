"""The checks that every sample of every op goes through."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from declops import config
from declops.arguments import resolve_arguments
from declops.descriptor import InputKind
from declops.dtypes import Array
from declops.generator import replaying
from declops.gradients import input_gradients
from declops.inputs import PROMOTING, arrange, as_arrays, common_dtype, operands_for
from declops.memory import desc_of
from declops.op import Op
from declops.splitting import Piece, partials
from declops.status import OpError
from declops.testing.case import Case, Draw, Sample
from declops.testing.comparing import TOLERANCES, as_outputs, assert_close, assert_identical, expect
from declops.testing.differences import DIFFERENCE_TOLERANCE, is_float64, slope_along

_SEED = 7
_GUARD_BYTES, _GUARD = 256, 0xA5
_INTEGER_TYPES = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "bool")
_MAX_VARIED_ELEMENTS = 20_000  # larger samples are there for the threads, and run in fewer types


class Trial:
    """One sample of one op."""

    def __init__(self, op: Op[Any], case: Case, sample: Sample) -> None:
        self.op, self.case = op, case
        self.inputs, named = arrange(op.descriptor, sample.inputs, sample.arguments)
        self.inputs = as_arrays(op.descriptor, self.inputs)
        self.arguments = resolve_arguments(op.descriptor, (), (), named)
        self.operands = operands_for(op.descriptor, len(self.inputs))

    def run(self, inputs: Sequence[Any], **options: Any) -> list[Any]:
        rng = _SEED if self.op.descriptor.uses_rng else None
        return as_outputs(self.op.execute(inputs, rng=rng, **options, **self.arguments))

    @functools.cached_property
    def results(self) -> list[Any]:
        return self.run(self.inputs)

    def tolerance(self, arrays: Sequence[Any]) -> float:
        names = [x.dtype.name for x in arrays if x is not None]
        return max(TOLERANCES.get(name, 0) for name in [*names, "float64"]) * self.case.tolerance

    def verify(self, inputs: Sequence[Any], results: Sequence[Any]) -> None:
        """Hold results against the reference."""
        exact = [self._widened(k, inputs) for k in range(len(inputs))]
        with np.errstate(all="ignore"):
            if self.case.judges:
                self.case.reference(results, *exact, **self.arguments)
                return
            expected = self.case.reference(*exact, **self.arguments)
        floor = TOLERANCES["float64"] * DIFFERENCE_TOLERANCE * self.case.by_differences
        assert_close(results, expected, max(self.tolerance([*inputs, *results]), floor))

    def _widened(self, k: int, inputs: Sequence[Any]) -> Any:
        x, kind = inputs[k], self.operands[k].kind
        if x is None:
            return None
        dtype = common_dtype(self.operands, inputs) if kind in PROMOTING else x.dtype
        if dtype.kind == "b" and kind is InputKind.NUMBERS:
            return x.astype(np.int8)
        return x.astype(np.float64 if dtype.kind == "f" else dtype)

    def each(self, change: Callable[[Array], Any], arrays: Any = None) -> list[Any]:
        return [x if x is None else change(x) for x in (self.inputs if arrays is None else arrays)]

    def agree(self, results: Sequence[Any]) -> None:
        """Hold results of another form of the call against those of the plain one."""
        assert_close(results, self.results, self.tolerance(self.results))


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


def _retyped(trial: Trial, dtype: str) -> list[Any]:
    def convert(x: Array) -> Array:
        if not is_float64(x) or dtype.startswith("float"):
            return x.astype(dtype) if is_float64(x) else x
        whole = np.rint(np.nan_to_num(x, posinf=0, neginf=0))
        return np.asarray(whole if dtype.startswith("int") else abs(whole)).astype(dtype)

    with np.errstate(over="ignore", invalid="ignore"):
        return trial.each(convert)


def check_dtypes(trial: Trial) -> bool:
    if not any(map(is_float64, trial.inputs)):
        return False
    dtypes = ["float32"]
    is_small = sum(x.size for x in trial.inputs if x is not None) <= _MAX_VARIED_ELEMENTS
    # Coarse types make ties, where differences and gradients part ways.
    if is_small and not trial.case.by_differences:
        dtypes += ["float16", *_INTEGER_TYPES * trial.case.integers]
    for dtype in dtypes:
        inputs = _retyped(trial, dtype)
        try:
            results = trial.run(inputs)
            trial.verify(inputs, results)
        except (AssertionError, OpError) as error:
            raise AssertionError(f"in {dtype}: {error}") from error
    return True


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
        for inputs in trial.inputs, _retyped(trial, "float32"):
            config.set_num_threads(1)
            alone = trial.run(inputs)
            for threads in 2, 5:
                config.set_num_threads(threads)
                assert_identical(trial.run(inputs), alone)
    finally:
        config.set_num_threads(original)


def check_gradient(trial: Trial) -> bool:
    """The declared gradient against differences of the op itself, along random directions."""
    size = sum(x.size for x in trial.inputs if x is not None)
    differentiable = trial.op.descriptor.gradient and any(map(is_float64, trial.results))
    if not differentiable or size > _MAX_VARIED_ELEMENTS:  # some step would cross a kink
        return False
    draw = Draw(1)
    grads = [draw.normal(*y.shape) if is_float64(y) else None for y in trial.results]
    with replaying(_SEED):
        found = input_gradients(trial.op, trial.inputs, trial.arguments, trial.results, grads)
    for k, (x, gradient) in enumerate(zip(trial.inputs, found, strict=True)):
        if not is_float64(x) or (gradient is None and trial.operands[k].kind not in PROMOTING):
            continue
        gradient = np.zeros_like(x) if gradient is None else gradient
        expect(gradient.shape == x.shape, f"the gradient of input {k} has shape {gradient.shape}")
        direction = draw.normal(*x.shape)
        terms = gradient * direction
        slope = slope_along(trial.run, trial.inputs, grads, k, direction)
        agrees = abs(terms.sum() - slope) <= 1e-5 * (np.abs(terms).sum() + 0.1)
        expect(agrees, f"input {k} has the slope {slope}, but its gradient gives {terms.sum()}")
    return True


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
    if trial.case.by_differences or sum(x.size for x in arrays) > _MAX_VARIED_ELEMENTS:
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
    "strides": check_strides,
    "empty": check_degenerate,
    "outputs": check_outputs,
    "inplace": check_inplace,
    "threads": check_threads,
    "gradient": check_gradient,
    "split": check_split,
}
