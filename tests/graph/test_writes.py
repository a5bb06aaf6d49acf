"""Writing to traced values: through views, into the caller's arrays, and in place."""

import dataclasses
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from declops import OpError, compile, grad, ops


def matrix():
    return np.arange(12.0).reshape(3, 4)


def load(body):
    namespace = {"np": np, "ops": ops}
    exec(f"def function(x, i):\n    {body.replace('; ', chr(10) + '    ')}", namespace)
    return namespace["function"]


WRITES = [
    "x += 1; return x * 2",
    "y = skip = ops.relu(x); y *= 3; return y + skip",
    "row = x[1]; x *= 2; return row + 0",
    "x.T[::2] -= x[:, 0]; return x.sum(0)",
    "x[i] = 0; x[:, i] += x[:, i - 1]; return x.sum(1)",
    "x.reshape(-1)[i : i + 3] = x[:, 0] ** 2; return x * x",
    "old = x[0, 0]; x[0, 0] = -1; return old * x",
    "old = x.copy(); x[1:] = x[:-1]; return old * x",
    "ops.tanh(x[0], out=x[2]); return x * x",
    "ops.sigmoid(x, inplace=True); return x * x",
    "np.multiply(x, x, out=x); return x + 1",
    "y = ops.zeros_as(x); y[i] = x[0] * x[1]; y[..., -1] = 3; return y",
    "ops.While(lambda k: k < i, lambda k: (x[k + 1].__imul__(x[k]), k + 1)[1], 0); return x + 0",
    "ops.Conditional(i > 1, lambda: x.__imul__(x), lambda: x); return x + 0",
]  # fmt: skip
LAYOUTS = [
    matrix,
    lambda: np.asfortranarray(matrix()),
    lambda: np.arange(48.0).reshape(6, 8)[::-2, ::2],
    lambda: matrix().astype(">f8"),
]


@pytest.mark.parametrize("make", LAYOUTS)
@pytest.mark.parametrize("body", WRITES)
def test_a_write_reaches_what_it_does_in_numpy(body, make):
    plain = load(body)
    compiled = compile(plain)
    for i in np.array(1), np.array(2):
        ours, theirs = make(), make()
        assert_allclose(compiled(ours, i), plain(theirs, i))
        assert_allclose(ours, theirs, strict=True)


@pytest.mark.parametrize("transform", [compile, lambda function: function])
@pytest.mark.parametrize("body", WRITES)
def test_a_write_has_a_gradient(rng, body, transform):
    def loss(x, i):
        return ops.sin(program(x / 10 - 0.25, i)).sum()

    program, i, step = load(body), np.array(2), 1e-6 * rng.standard_normal((3, 4))
    expected = loss(matrix() + step, i) - loss(matrix() - step, i)
    assert_allclose(np.vdot(transform(grad(loss))(matrix(), i), 2 * step), expected, rtol=1e-5)


def test_an_optimiser_updates_the_callers_parameters():
    @compile
    def descend(parameters, gradients):
        for p, g in zip(parameters, gradients, strict=True):
            p -= g
        return parameters

    parameters = [np.ones(2), np.ones(3, np.float32)]
    assert descend(parameters, [0.25, np.full(3, 2.0)]) is parameters
    assert [p.tolist() for p in parameters] == [[0.75] * 2, [-1] * 3]


@dataclasses.dataclass
class Counter:
    total: np.ndarray
    steps: int


def test_changes_to_containers_reach_the_callers_own():
    @compile
    def advance(counter, table, log):
        counter.total, counter.steps = counter.total + table.pop("x"), counter.steps + 1
        table["y"] = -counter.total
        log.append(counter.steps)

    counter = Counter(np.zeros(2), 0)
    for _ in range(2):
        advance(counter, table := {"x": np.ones(2)}, log := [])
    assert (counter.total.tolist(), counter.steps, log) == ([2, 2], 2, [2])
    assert {key: x.tolist() for key, x in table.items()} == {"y": [-2, -2]}


@pytest.mark.skipif(sys.platform == "win32", reason="it protects pages with mprotect")
@pytest.mark.parametrize("make_position", ["int", "np.array"])
def test_a_small_write_into_a_large_array_touches_nothing_else(python, make_position):
    program = f"""
        import ctypes, mmap

        @declops.compile
        def attend(cache, row, k):
            cache[k] = row
            cache[k + 1 : k + 3] += 2
            return cache[k - 1 : k + 3].sum(1)

        cache = np.frombuffer(mmap.mmap(-1, 64 * mmap.PAGESIZE)).reshape(-1, 8)
        rest = ctypes.c_void_p(cache.ctypes.data + mmap.PAGESIZE)
        assert not ctypes.CDLL(None).mprotect(rest, 63 * mmap.PAGESIZE, 0)
        for k in 5, 6:
            print(attend(cache, np.ones(8), {make_position}(k)).tolist())
        print(len(attend._graphs))
    """
    assert python(program).stdout.splitlines() == [
        "[0.0, 8.0, 16.0, 16.0]",
        "[8.0, 8.0, 32.0, 16.0]",
        "1",
    ]


@pytest.mark.parametrize(
    "body",
    [
        "x += 1; return ops.gather(x, i)",
        "x[0] = 9; x[i] = 9",
        "x += 1; return ops.gather(x, x[0, 0] * i)",
        "x += 1; return ops.gather(ops.unique(x)[0], i * i)",
        "ops.While(lambda k: k < i, lambda k: x.__setitem__(k, 1) or k + 1, 0)",
    ],
)
def test_a_failed_call_has_changed_no_argument(body):
    x = matrix()
    with pytest.raises(OpError):
        compile(load(body))(x, np.array(7))
    assert_array_equal(x, matrix())


def test_arguments_that_overlap_are_right_or_refused():
    @compile
    def bump(x, y):
        x += 1
        return x + y

    whole = np.zeros((2, 4))
    assert_array_equal(bump(whole[0], whole[1]), [1] * 4)
    assert_array_equal(bump(whole[:, ::2], whole[:, 1::2]), [[3, 3], [1, 1]])
    before = whole.copy()
    for function, arguments in (
        (bump, [whole, whole[::-1]]),
        (compile(lambda x: bump(x, whole)), [whole]),
    ):
        with pytest.raises(OpError, match="overlaps another"):
            function(*arguments)
    assert_array_equal(whole, before)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("np.zeros(4).__iadd__(x[0])", "cannot be written into a plain array"),
        ("np.zeros((3, 4))[0] = x[0]", "no contents"),
        ("ops.exp(x, out=np.zeros((3, 4)))", "plain array"),
        ("i += 0.5", "cannot be written into int64"),
        ("x[0] += x", "cannot be written into"),
        ("x[i : i + 3] = 0", "must have 3 element"),
    ],
)
def test_a_write_that_cannot_be_honoured_is_refused(body, message):
    with pytest.raises(OpError, match=message):
        compile(load(body))(matrix(), np.array(1))


def test_a_read_only_argument_is_not_written():
    with pytest.raises(OpError, match="read-only"):
        compile(load("x += 1"))(np.frombuffer(bytes(8)), 0)


def test_profiling_leaves_the_arguments_alone():
    x = matrix()
    compile(load("x += i")).profile(x, 1)
    assert_array_equal(x, matrix())


POSITIONS = [0, 2, 3, 4, -1, -3, -4, -5, 2**31, 2**62, 2**63 - 1, -(2**63)]


@pytest.mark.parametrize(
    "body",
    [
        "x[i] = 7",
        "x[:, i] += 1",
        "x[i, i] = x[0, 0]",
        "x[::-1][i] *= 2",
        "x[i : i + 2] = 7",
        "x[i, 1:] = x[0, :3]",
        "x[i[None]] = 7",
        "np.add.at(x, (i[None], 0), 1)",
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, for i + 2
def test_a_write_at_a_hostile_position_is_numpys_or_is_refused(body):
    function = load(body)
    compiled, accepted = compile(function), 0
    for position in map(np.array, POSITIONS):
        surroundings, expected = np.zeros((9, 4)), np.zeros((9, 4))
        surroundings[3:6] = expected[3:6] = matrix()
        try:
            compiled(surroundings[3:6], position)
        except OpError:
            pass
        else:
            function(expected[3:6], position)
            accepted += 1
        assert_array_equal(surroundings, expected)
    assert accepted >= 2
