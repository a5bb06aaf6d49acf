"""Every op, and every op's gradient, gives in a compiled graph what it gives on arrays."""

import itertools

import pytest

from declops import OpError, compile, grad, ops, registry
from declops.base.rng import replaying
from declops.ops.common.gradients import input_gradients
from declops.ops.stateful._eager import EagerOp
from declops.testing.case import CASES, Draw
from declops.testing.checks import Trial
from declops.testing.comparing import assert_close
from declops.testing.differences import is_float64
from declops.testing.suite import load_builtin_cases

SAMPLES, MAX_ELEMENTS, SEED = 3, 5000, 7

# The ops on lists and on functions have tests of their own, in test_graph_control.py.
NAMES = [name for name in registry if not isinstance(registry[name], EagerOp)]
# A graph must know how many results an op has, and these tell only once they see their integers.
NEED_CONSTANTS = {"dynamic_partition", "split_v", "sufficient_statistics"}


def small_trials(name):
    load_builtin_cases()
    case = CASES[name]
    every = (Trial(registry[name], case, sample) for sample in case.samples(Draw(0)))
    small = (t for t in every if sum(x.size for x in t.inputs if x is not None) <= MAX_ELEMENTS)
    return list(itertools.islice(small, SAMPLES))


def call(trial, inputs):
    rng = SEED if trial.op.descriptor.uses_rng else None
    return list(trial.op.execute(inputs, rng=rng, **trial.arguments))


def compiled_results(trial, function):
    """`function(floats, inputs)` with the inputs that are no floats as constants, and as traced."""
    floats = {k: x for k, x in enumerate(trial.inputs) if is_float64(x)}
    yield compile(lambda floats: function(floats, trial.inputs))(floats)
    if len(floats) < sum(x is not None for x in trial.inputs):
        try:
            yield compile(function)(floats, trial.inputs)
        except OpError as error:
            assert trial.op.name in NEED_CONSTANTS and trial.op.name in str(error), error


def merged(floats, inputs):
    return [floats.get(k, x) for k, x in enumerate(inputs)]


@pytest.mark.parametrize("name", NAMES)
def test_an_op(name):
    for trial in small_trials(name):
        check_op(trial)


def check_op(trial):
    def function(floats, inputs):
        return call(trial, merged(floats, inputs))

    for found in compiled_results(trial, function):
        trial.agree(found)


@pytest.mark.filterwarnings("ignore:divide by zero")  # NumPy's, in a rule that is given arrays
@pytest.mark.parametrize("name", [name for name in NAMES if registry[name].descriptor.gradient])
def test_a_gradient(name):
    for trial in small_trials(name):
        if any(map(is_float64, trial.results)) and any(map(is_float64, trial.inputs)):
            check_gradient(trial)


def check_gradient(trial):
    draw = Draw(1)
    seeds = [draw.normal(*y.shape) if is_float64(y) else None for y in trial.results]
    with replaying(SEED):
        by_rule = input_gradients(trial.op, trial.inputs, trial.arguments, trial.results, seeds)
    pairs = zip(trial.inputs, by_rule, strict=True)
    expected = [ops.zeros_as(x) if each is None else each for x, each in pairs if is_float64(x)]

    def total(floats, inputs):
        pairs = zip(call(trial, merged(floats, inputs)), seeds, strict=True)
        return sum(ops.reduce_sum(y * seed) for y, seed in pairs if seed is not None)

    for found in compiled_results(trial, grad(total)):
        assert_close(list(found.values()), expected, trial.tolerance(expected))
