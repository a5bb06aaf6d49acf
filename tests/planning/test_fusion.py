"""Fused chains give the very bits of their steps run one by one, and store nothing in between."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import declops
from declops import ops
from declops.graph.lowering import Segment
from declops.planning import fusion
from declops.testing.comparing import assert_identical

SHAPES = [
    (40_001,),
    (37, 1031),
    (1031, 37),
    (5000, 7),
    (3, 33_000),
    (140, 9, 31),
    (2, 300, 600),
    (200, 70, 3),
]
UNARY = [
    ops.tanh,
    ops.abs,
    ops.negative,
    ops.square,
    ops.identity,
    lambda x: ops.sqrt(abs(x * x * 0.5 + 1)),
]
BINARY = [
    ops.add,
    ops.subtract,
    ops.multiply,
    ops.maximum,
    lambda x, y: ops.where(x > y, x, 2 * y),
    lambda x, y: (x + y) - 3 * x,
    lambda x, y: 2 * x + y * y,
    lambda x, y: x / (1 + abs(y)),
    lambda x, y: (x - y) / 3 + 2 * y,
    lambda x, y: x * y - x,
]
REDUCTIONS = [
    ops.reduce_sum,
    ops.reduce_max,
    ops.reduce_mean,
    ops.reduce_norm2,
    ops.reduce_variance,
]


def operand(rng, shape):
    """Of any float type, and broadcast, with gaps or reversed."""
    shape = [1 if rng.random() < 0.25 else length for length in shape]
    x = rng.normal(size=[length + 2 * (length > 1) for length in shape])
    x = x.astype(rng.choice(["f2", "f4", "f8"], p=[0.1, 0.5, 0.4]))[tuple(map(slice, shape))]
    return [x.copy(), x, x.copy()[..., ::-1]][rng.choice(3, p=[0.6, 0.3, 0.1])]


def program(seed, *inputs):
    rng, values = np.random.default_rng(seed), list(inputs)
    for _ in range(14):
        x, y = (values[-int(rng.integers(1, min(len(values), 5) + 1))] for _ in range(2))
        kind, k = rng.integers(8), rng.integers(30)
        if kind < 2:
            values.append(UNARY[k % 6](x))
        elif kind < 6:
            values.append(BINARY[k % 10](x, y))
        elif kind == 6:
            values.append(ops.cast(ops.cast(x, dtype=["i1", "f4", "bool"][k % 3]), dtype="f8"))
        else:
            axis = tuple(axis for axis in range(x.ndim) if rng.random() < 0.6)
            values.append(REDUCTIONS[k % 5](x, axis=axis, keepdims=True))
    return [y for y in values[len(inputs) : -1] if rng.random() < 0.15] + values[-1:]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, in the plain call
@pytest.mark.parametrize("seed", range(120))
def test_no_bit_changes(seed, threads):
    rng = np.random.default_rng([seed, 1])
    inputs = [operand(rng, SHAPES[seed % len(SHAPES)]) for _ in range(4)]
    threads(1 + seed % 3)
    assert_identical(
        declops.compile(lambda *xs: program(seed, *xs))(*inputs), program(seed, *inputs)
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(60))
def test_no_bit_changes_in_chains_of_a_few_elements(seed, monkeypatch):
    """They are too small to pay, but are all edges."""
    rng = np.random.default_rng([seed, 2])
    shape = rng.choice([1, 2, 3, 7, 17, 33], rng.integers(1, 4))
    inputs = [operand(rng, shape) for _ in range(4)]
    expected = program(seed, *inputs)
    monkeypatch.setattr(fusion, "_MIN_ELEMENTS", 2)
    assert_identical(declops.compile(lambda *xs: program(seed, *xs))(*inputs), expected)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("width", [1, 1031])
def test_roundings_and_bounds_in_a_chain_are_numpys(dtype, width):
    def chain(x, y):
        low = np.maximum(np.floor(x * y) + np.ceil(x), y) - np.trunc(x / y)
        return low, np.minimum(np.rint(x - y), y) * x

    rng = np.random.default_rng(0)
    x, y = (9 * rng.normal(size=(67, n)).astype(dtype) for n in (1031, width))
    x[0, :5] = np.nan, np.inf, -np.inf, 2.5, 6e4
    for got, expected in zip(declops.compile(chain)(x, y), chain(x, y), strict=True):
        assert_array_equal(got, expected, strict=True)


def plan_of(function, *arrays):
    (stage,) = declops.compile(function).graph(*arrays)._executable.stages
    assert isinstance(stage.work, Segment)
    return stage.work.lowered_for(arrays).plan


@pytest.mark.parametrize("axis", [None, 0, 1, 2, (1, 2)])
def test_a_broadcast_that_is_only_reduced_is_never_stored(axis):
    def total(x, y):
        apart = x[:, None] - y
        return ops.exp(-apart * apart).sum(axis)

    x = np.broadcast_to(1.0, (3000, 500))
    assert plan_of(total, x, x + 0).program.temporary_bytes(2) < 3000 * 3000 * 500 * 8 / 100


def test_the_temporary_memory_of_a_chain_does_not_grow():
    def chain(x, y):
        z = ops.tanh(x * y + 1)
        return z * z - ops.cast(x > y, dtype="float32"), z + x

    small, large = (plan_of(chain, *np.zeros((2, n), "float16")) for n in (10**5, 10**7))
    assert small.kernels == large.kernels == ("fused",)
    assert small.program.temporary_bytes(2) == large.program.temporary_bytes(2)


def test_several_arguments_are_updated_in_place_in_one_pass(rng):
    def step(w, m, grad):
        m *= 0.9
        m += 0.1 * grad
        w -= m / (1 + abs(m)) + 0.01 * w

    arrays = list(rng.normal(size=(3, 100_000)).copy())
    expected = [x.copy() for x in arrays]
    step(*expected)
    declops.compile(step)(*arrays)
    assert_array_equal(arrays, expected)


def test_a_stencil_reads_the_old_values(rng):
    def step(u):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
        return u * 2 + 1

    u = rng.normal(size=(300, 700))
    expected = u.copy()
    assert_array_equal(declops.compile(step)(u), step(expected))
    assert_array_equal(u, expected)
