"""A plan is made once and reused: it must serve only its own call, and write only when it may."""

import itertools

import hostile
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from declops import OpError, Status, ops, registry
from declops.calls import plans
from declops.calls.call import Call
from declops.ops.stateful._eager import EagerOp
from declops.schema.arguments import resolve_arguments
from declops.testing.comparing import assert_identical


def outcome(function, *arguments, **named):
    try:
        results = function(*arguments, **named)
    except OpError as error:
        return error.status
    return [None if y is None else (y.shape, np.asarray(y).tobytes()) for y in results]


def run_uncached(op, inputs, arguments):
    return plans.make_plan(Call(op.descriptor, inputs, arguments)).run(inputs, 7)


def test_every_value_that_a_planner_reads_is_in_the_key_of_its_plan():
    later_inputs = set()
    for name, op in registry.items():
        for call in [] if isinstance(op, EagerOp) else hostile.valid_calls(name):
            if not any(x.size <= 8 for x in call.arrays.values()):
                continue
            arguments = resolve_arguments(op.descriptor, (), (), call.named)
            read = plans.make_plan(Call(op.descriptor, call.inputs, arguments)).inputs_read
            for k in read:
                op.execute(call.inputs, rng=7, **call.named)
                inputs = [*call.inputs]
                inputs[k] = inputs[k].copy("K")
                inputs[k].flat[-1:] = inputs[k].flat[-1:] + 1
                found = outcome(op.execute, inputs, rng=7, **call.named)
                assert found == outcome(run_uncached, op, inputs, arguments), f"{call}, input {k}"
            later_inputs.update(name for _ in read[1:])
    assert "listdiff" in later_inputs, "no sample has two inputs that are read"


@pytest.mark.parametrize("side", [5, 60, 70])  # one block, several, and transposed beforehand
def test_each_way_for_two_inputs_and_an_output_to_share_memory(side):
    def view(start, step, transposed):
        matrix = memory[start : start + side * side][::step].reshape(side, side)
        return matrix.T if transposed else matrix

    views = list(itertools.product([0, 1], [1, -1], [False, True]))
    for placements in itertools.product(views, repeat=3):
        memory = np.arange(side * side + 1.0) ** 2
        x, y, out = (view(*each) for each in placements)
        expected = x - y
        assert_array_equal(ops.subtract(x, y, out=out), expected, err_msg=str(placements))


def spoiled(x, value):
    x[-1] = value
    return x


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("matrix_inverse", lambda n: [spoiled(np.tile(np.eye(3), (n, 1, 1)), 1)]),
        ("invert_permutation", lambda n: [spoiled(np.arange(n), 0)]),
        ("floordiv", lambda n: [np.arange(n), spoiled(np.full(n, 2), 0)]),
        ("gather", lambda n: [np.ones(3), spoiled(np.full(n, 2), 3)]),
        ("gather_nd", lambda n: [np.ones((3, 3)), spoiled(np.full((n, 2), 2), 3)]),
        ("scatter_add", lambda n: [np.ones(3), spoiled(np.full(n, 2), 3), np.ones(n)]),
    ],
)
@pytest.mark.parametrize("count", [2, 50_000])
def test_a_fault_in_the_last_element_leaves_a_supplied_output_untouched(name, inputs, count):
    op, inputs = registry[name], inputs(count)
    (desc,) = op.calculate_output_shape(inputs)
    out = np.full(desc.shape, 77, desc.dtype)
    for _ in "planned", "cached":
        with pytest.raises(OpError):
            op(*inputs, out=out)
        assert (out == 77).all()


@pytest.mark.parametrize("dtype", ["int64", "uint64", "float32", "float64"])
def test_a_bad_index_is_found_on_both_sides_of_every_boundary(dtype, threads):
    threads(3)
    x, indices = np.ones(4)[:3], np.zeros((1 << 17) + 1, dtype)  # a missed index reads x's spare
    for position in {max((1 << power) - k, 0) for power in range(18) for k in (0, 1, 2)}:
        indices[position] = 3
        with pytest.raises(OpError, match=f"at position {position};"):
            ops.gather(x, indices)
        indices[position] = 0


@pytest.fixture
def planned(monkeypatch):
    """A list of the calls that are planned from now on."""
    calls, make_plan = [], plans.make_plan

    def noting(call, *others):
        calls.append(call)
        return make_plan(call, *others)

    monkeypatch.setattr(plans, "make_plan", noting)
    return calls


def test_a_scheduled_setting_is_planned_once(rng, planned):
    w, g, v, m = rng.random((4, 1237), "float32")
    for step, rate in enumerate(np.geomspace(0.1, 1e-3, 20).tolist()):
        for y in (
            ops.apply_sgd(w, g, learning_rate=rate),
            ops.apply_sgd(w.copy(), g, learning_rate=np.float64(rate), inplace=True),
            ops.apply_sgd.execute([w, g], [rate])[0],
        ):
            assert_allclose(y, w - rate * g, atol=1e-7)
        update, _, _ = ops.adam_updater(
            g, v, m, learning_rate=rate, beta1=0.5, beta2=0.75, epsilon=0, iteration=step
        )
        mean = (m + g) / 2 / (1 - 0.5 ** (step + 1))
        squares = (3 * v + g * g) / 4 / (1 - 0.75 ** (step + 1))
        assert_allclose(update, rate * mean / np.sqrt(squares), rtol=1e-5)
    assert len(planned) == 2


def test_other_settings_are_planned_once(rng, planned):
    x = rng.standard_normal((7, 11, 3))
    mean, norm = x.mean((0, 1)), np.linalg.norm(x)
    for a in np.linspace(0.2, 0.9, 5).tolist():
        assert_array_equal(ops.clipbyvalue(x, min_value=-a, max_value=a), x.clip(-a, a))
        assert_allclose(ops.clipbynorm(x, norm=a), x * a / norm)
        assert_allclose(ops.clip_by_global_norm(x, norm=a)[0], x * a / norm)
        assert_allclose(ops.scaled_sum(x, x * x, scales=[a, 2]), a * x + 2 * x * x)
        assert_allclose(ops.adjust_contrast(x, factor=a), (x - mean) * a + mean)
        assert_allclose(ops.matmul(x, x.mT, alpha=a), a * x @ x.mT)
        assert_array_equal(ops.fill_as(x, value=a), np.full_like(x, a))
        dropped = ops.dropout(x, keep=a, rng=1)
        assert_array_equal(dropped, np.where(dropped, x / a, 0))
    assert len(planned) == 8


X = np.random.default_rng(0).random((2, 3, 4, 5), "float32")
SHAPE, ROW = np.array([3, 4]), X[0, 0, 0]
SETTINGS = [
    *[(name, [X], "min_value") for name in ("relu", "relu6")],
    *[(name, [X, X], "min_value") for name in ("relu_bp", "relu6_bp")],
    *[(name, [X, X], "alpha") for name in ("lrelu_bp", "elu_bp", "lrn_bp")],
    *[(name, [X, ROW], "epsilon") for name in ("layer_norm", "rms_norm")],
    *[(name, [X, ROW, X], "epsilon") for name in ("layer_norm_bp", "rms_norm_bp")],
    *[(name, [X, ROW, ROW], "epsilon") for name in ("batchnorm", "fused_batch_norm")],
    ("batchnorm_bp", [X, ROW, ROW, X], "epsilon"),
    ("thresholdedrelu_bp", [X, X], "theta"),
    ("lrn", [X], "beta"),
    ("log_loss", [X, X, X], "epsilon"),
    ("sigm_cross_entropy_loss", [X, X, X], "label_smoothing"),
    ("softmax_cross_entropy_loss", [X, X[..., 0], X], "label_smoothing"),
    ("normalize_moments", [ROW, ROW, ROW], "shift"),
    ("attention", [X, X, X], "scale"),
    ("attention_bp", [X, X, X, X], "scale"),
    ("fill", [SHAPE], "value"),
    ("pad", [SHAPE, SHAPE], "value"),
    ("onehot", [SHAPE, np.array(5)], "on"),
    ("randomuniform", [SHAPE], "low"),
    ("random_normal", [SHAPE], "stddev"),
    ("random_exponential", [SHAPE], "rate"),
    ("random_bernoulli", [SHAPE], "p"),
]


@pytest.mark.parametrize(("name", "inputs", "setting"), SETTINGS, ids=[row[0] for row in SETTINGS])
def test_a_setting_acts_as_if_it_were_planned_in(name, inputs, setting, planned, monkeypatch):
    op, values = getattr(ops, name), [0.3, 0.7, 0.9]

    def call(value):
        rng = 1 if op.descriptor.uses_rng else None
        return list(op.execute(inputs, **{setting: value}, rng=rng))

    found = list(map(call, values))
    assert len(planned) <= 1
    monkeypatch.setattr("declops.op.settings_of", lambda *_: {})
    for value, results in zip(values, found, strict=True):
        assert_identical(results, call(np.array(value)))  # as an array, to miss the fast path
    assert len(planned) > 2


def test_a_setting_that_decides_the_steps_is_not_taken_for_another():
    x = np.array([-3.0, 0.5, 3.0])
    for _ in range(3):
        for high in 1.0, np.inf, 2.0, np.array([2.5]), np.array([0.75]):
            for y in x, x.astype(int):
                clipped = ops.clipbyvalue(y, min_value=-np.inf, max_value=high)
                assert_array_equal(clipped, np.minimum(y, high))
        for alpha in 0.01, 0.5, 0.01, 0.25:
            assert ops.lrelu(x, alpha=alpha)[0] == -3 * alpha
        assert not ops.dropout(np.ones(300_000), keep=0.5).all()
        assert ops.dropout(np.ones(300_000), keep=1.0).all()
        ops.scaled_sum(x, x, scales=[1, 2])
        for refused in (
            lambda: ops.scaled_sum(x, x, scales=[1]),
            lambda: ops.clipbyvalue(x, min_value=2, max_value=1),
            lambda: ops.dropout(x, keep=0),
        ):
            with pytest.raises(OpError) as error:
                refused()
            assert error.value.status == Status.BAD_PARAMS


def test_a_setting_is_checked_at_every_call():
    x = np.ones(3)
    for bad in -1.0, np.nan, "1", np.ones(2):
        for good in 1.0, 2.0, np.ones(1):
            ops.elu(x, alpha=good)
        with pytest.raises(OpError, match="alpha must be"):
            ops.elu(x, alpha=bad)


def test_a_plan_is_kept_under_what_it_derived_from_a_large_input(rng, planned):
    for highest in 9, 9, 30, 9, 30:
        values = rng.integers(0, highest + 1, 5003, "uint8")
        assert_array_equal(ops.bincount(values), np.bincount(values))
    assert len(planned) == 2
