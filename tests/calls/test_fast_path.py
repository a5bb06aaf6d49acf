"""A repeated call skips the executor. It must still do all that a first one does."""

import functools
import gc
import itertools
import sys
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import declops
from declops import OpError, RandomGenerator, ops
from declops.op import Op

X, Y = np.float32([[1, -2], [-3, 4]]), np.float32([[5, 6], [7, 8]])
dropout = functools.partial(ops.dropout, keep=0.5)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda: ops.negative(X), -X),
        (lambda: ops.subtract(X.T, Y[::-1]), X.T - Y[::-1]),
        (lambda: ops.subtract(3, X), 3 - X),
        (lambda: ops.subtract(X, np.float64(0.1)), X - np.float64(0.1)),
        (lambda: ops.subtract(y=X, x=0.1), 0.1 - X),
        (lambda: ops.subtract(X, Y, out=np.empty_like(X)), X - Y),
        (lambda: ops.relu_bp(X.copy(), grad=Y, inplace=True), Y * (X > 0)),
        (lambda: ops.concat([X, Y], axis=1), np.hstack([X, Y])),
        (lambda: ops.cast(X, dtype=np.int8), X.astype(np.int8)),
        (lambda: ops.cast(X, dtype=np.dtype(np.int16)), X.astype(np.int16)),
        (lambda: ops.dropout(X, keep=1 - 1e-9), X),
        (lambda: ops.top_k(X, k=1)[1], np.array([[0], [1]])),
        (lambda: ops.negative(np.ones((300, 1000))), -np.ones((300, 1000))),
        (lambda: declops.execute("lrelu", [X], [2], [])[0], np.where(X > 0, X, 2 * X)),
    ],
)
def test_these_take_the_fast_path(call, expected, monkeypatch):
    first = call()
    monkeypatch.setattr(Op, "_run", lambda *_: pytest.fail("it went the long way"))
    second = call()
    assert_array_equal(first, expected, strict=True)
    assert_array_equal(second, expected, strict=True)
    assert first.strides == second.strides
    assert not np.shares_memory(first, second)


def test_a_plan_that_reads_values_has_a_fast_path_for_each(monkeypatch):
    x, begin, size = np.arange(9), np.array([0]), np.array([0])

    def try_all():
        for begin[0], size[0], last in itertools.product([0, 2], [1, 3], [3, 5.0]):
            assert_array_equal(ops.slice(x, begin, size), x[begin[0] :][: size[0]])
            assert_array_equal(ops.sequence_mask(size, last), [np.arange(last) < size])

    try_all()
    try_all()
    monkeypatch.setattr(Op, "_run", lambda *_: pytest.fail("it went the long way"))
    try_all()


def test_values_that_are_not_adjacent_are_not_mistaken_for_their_neighbours():
    for rows in [2, 2, 2, 3, 3, 2]:
        shape = np.array([-1, 7, rows])[::2]
        assert ops.reshape(np.zeros(6), shape).shape == (6 // rows, rows)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "uint64", "float16", "float32"])
@pytest.mark.parametrize(("op", "function"), [(ops.maximum, np.maximum), (ops.less, np.less)])
@pytest.mark.parametrize("step", [1, -1])
def test_each_python_number_is_converted_anew(op, function, dtype, step):
    x = np.ones(3 + step, dtype)
    numbers = [False, True, 0, 2, -1, 256, 2**63, 0.5, -0.1, 1e10, 1e300, np.nan]
    for number in numbers[::step] * 2:
        if x.dtype.kind == "b" and number == 2**63:  # which NumPy does not compare
            continue
        try:
            with np.errstate(all="ignore"):
                expected = function(x, number)
        except OverflowError:
            with pytest.raises(OpError, match="cannot hold"):
                op(x, number)
        else:
            assert_array_equal(op(x, number), expected)


def test_outputs_of_one_layout_may_overlap_differently_from_call_to_call():
    for x_start, y_start, out_start in [*itertools.product([0, 1, 99, 100, 200], repeat=3)] * 2:
        for step in 1, -1:
            memory = np.arange(300.0) ** 2
            x, y, out = (memory[k : k + 100] for k in (x_start, y_start, out_start))
            expected = x - y[::step]
            assert ops.subtract(x, y[::step], out=out) is out
            assert_array_equal(out, expected)


def test_earlier_results_serve_as_outputs():
    results = ops.top_k(Y, k=1)
    for _ in range(2):
        assert ops.top_k(X, k=1, out=results)[0] is results[0]
        assert_array_equal(results, [[[1], [4]], [[0], [1]]])


def test_an_output_that_has_become_read_only_is_refused():
    out = np.empty_like(X)
    ops.negative(X, out=out)
    out.flags.writeable = False
    with pytest.raises(OpError, match="read-only"):
        ops.negative(Y, out=out)
    assert_array_equal(out, -X)


def test_indices_and_seeds_are_checked_at_each_call():
    assert [ops.gather(X[0], k) for k in (0, 1)] == [1, -2]
    with pytest.raises(OpError, match="gather: indices holds 2"):
        ops.gather(X[0], 2)
    for op, arguments in (ops.dropout, {"keep": 0.5}), (ops.relu, {}):
        op(X, rng=1, **arguments)
        with pytest.raises(OpError, match=f"{op.name}: a seed must be"):
            op(X, rng=2**64, **arguments)


def test_a_generator_advances_once_a_call():
    x, first, second = np.ones(77), RandomGenerator(3), RandomGenerator(3)
    for _ in range(3):  # a list takes the slow path
        assert_array_equal(dropout(x, rng=first), dropout(list(x), rng=second))


def test_a_random_call_on_constants_is_still_traced():
    x = np.ones(78)
    dropout(x)
    function = declops.compile(lambda: dropout(x))
    assert not np.array_equal(function(), function())


def test_calls_too_long_for_a_key_work():
    for _ in range(2):
        assert_array_equal(ops.mergeadd(*[X] * 100), 100 * X)
        assert ops.relu.execute([X], [0] * 1000)[0].min() == 0
        assert ops.add(x := np.ones([1] * 64), x, out=x) is x


def test_no_array_is_kept_and_no_reference_is_lost():
    x, out = np.ones(79), np.ones(79)
    counts = sys.getrefcount(x), sys.getrefcount(out)
    for _ in range(3):
        ops.add(x, y=x, out=out)
        ops.add(x, 1e400)
    gc.collect()
    assert (sys.getrefcount(x), sys.getrefcount(out)) == counts
    results = [weakref.ref(ops.add(x, x)) for _ in range(2)]
    assert [result() for result in results] == [None, None]


def test_other_threads_run_during_a_repeated_call():
    x, go, ticks = np.ones((700, 700)), threading.Event(), []
    ops.matmul(x, x)
    thread = threading.Thread(target=lambda: ticks.append(go.wait()))
    thread.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that only a call that releases the GIL lets it run
    try:
        go.set()
        assert any(ops.matmul(x, x).size and ticks for _ in range(200))
    finally:
        sys.setswitchinterval(interval)
        thread.join()
