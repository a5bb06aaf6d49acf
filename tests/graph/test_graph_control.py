"""Control flow inside a graph."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import declops
from declops import NDArrayList, OpError, compile, grad, ops

X = np.array([1.0, 2.0, 3.0], np.float32)


def test_a_conditional_decides_at_each_run_and_runs_one_branch():
    @compile
    def lookup(x, k):
        def inside(k):
            return {"value": ops.gather(x, k), "found": np.True_}

        def outside(k):
            return {"found": np.False_, "value": x[0] * 0}

        return ops.Conditional(k < 3, inside, outside, k)

    assert lookup(X, 1) == {"value": 2, "found": True}
    assert lookup(X, 7) == {"value": 0, "found": False}


def test_a_loop_runs_as_often_as_the_values_say():
    @compile
    def power(x, n):
        return ops.While(lambda k, y: k < n, lambda k, y: ops.Return(k + 1, y * x), 0, x)[1]

    assert_array_equal(power(X, 2), X**3, strict=True)
    result = power(X, 0)
    assert_array_equal(result, X)
    assert not np.shares_memory(result, X)


def test_loops_and_branches_nest():
    def step(n, count):
        is_even = ops.floormod(n, 2) == 0
        return ops.Conditional(is_even, lambda: ops.floordiv(n, 2), lambda: 3 * n + 1), count + 1

    collatz = compile(lambda n: declops.execute("While", [lambda n, _: n != 1, step, n, 0])[1])
    assert [collatz(n) for n in (1, 6, 27)] == [0, 8, 111]


def test_a_python_number_in_the_state_takes_the_type_of_what_it_meets():
    total = compile(lambda x: ops.While(lambda t: t < 5, lambda t: t + x[1], 0.0))
    assert_array_equal(total(X), np.float32(6), strict=True)


@pytest.mark.parametrize("make_list", [ops.create_list, NDArrayList])
def test_a_loop_fills_a_new_list_at_each_run(make_list):
    @compile
    def running_sums(x, n):
        items, sums = ops.unstack_list(x), make_list()

        def body(k, total):
            total = total + ops.read_list(items, k)
            ops.write_list(sums, total, k)
            return k + 1, total

        ops.While(lambda k, _: k < n, body, 0, x[0] * 0)
        return ops.stack_list(sums)

    assert_array_equal(running_sums(X, 3), [1, 3, 6])
    assert_array_equal(running_sums(X, 2), [1, 3])


def test_the_side_that_a_switch_does_not_take_is_absent():
    @compile
    def route(x, condition):
        off, on = ops.Switch(x, condition)
        return off - 1, ops.relu(on) + x

    off, on = route(X, np.True_)
    assert (off, on.tolist()) == (None, [2, 4, 6])
    off, on = route(X, np.False_)
    assert (off.tolist(), on) == ([0, 1, 2], None)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: ops.Conditional(x[0], lambda: x, lambda: x[1:]), r"float32\[2\] in the other"),
        (lambda x: ops.Conditional(x[0], lambda: x, lambda: (x, x)), "nested differently"),
        (lambda x: ops.Conditional(x, lambda: x, lambda: x), "must have one element"),
        (lambda x: ops.Conditional(x[0], x, x), "must be a function"),
        (lambda x: ops.While(lambda y: y[0] < 0, lambda y: y[1:], x), r"into float32\[2\]"),
        (lambda x: ops.While(lambda y: y[0] < 0, lambda y: (y, y), x), "returned 2"),
    ],
)
def test_what_control_flow_refuses_in_a_graph(function, message):
    with pytest.raises(OpError, match=message):
        compile(function)(X)


@pytest.mark.parametrize("wrap", [compile, lambda function: function])
def test_gradients_pass_through_branches_and_loops(wrap):
    def branching(x):
        return ops.reduce_sum(ops.Conditional(x[0] > 0, lambda y: y * x, lambda y: 3 * y, x))

    assert_allclose(wrap(grad(branching))(X), 2 * X)
    assert_allclose(wrap(grad(branching))(-X), [3, 3, 3])

    def looping(x, n):
        return ops.reduce_sum(ops.While(lambda k, y: k < n, lambda k, y: (k + 1, y * x), 0, x)[1])

    assert_allclose(wrap(grad(looping))(X, 3), 4 * X**3)
    assert_allclose(wrap(grad(looping))(X, 0), [1, 1, 1])


def test_a_gradient_through_a_list_is_refused_and_not_zero():
    def through_a_list(x):
        items = ops.create_list()
        ops.write_list(items, x, index=0)
        return ops.reduce_sum(ops.read_list(items, index=0))

    with pytest.raises(OpError, match="read_list has no gradient"):
        grad(through_a_list)(X)


def python_calls(function, *arguments):
    calls = []
    function(*arguments)
    sys.setprofile(lambda *_: calls.append(None))
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return len(calls)


def iterate(x, n):
    def body(k, y):
        return k + 1, ops.Conditional(y[0] > 1, lambda: y / 2, lambda: ops.tanh(y) + x)

    return ops.While(lambda k, _: k < n, body, 0, x)[1].sum()


@pytest.mark.parametrize("function", [iterate, grad(iterate)])
def test_a_turn_costs_no_python(function):
    compiled = compile(function)
    assert python_calls(compiled, X, 3) == python_calls(compiled, X, 300)


def test_the_gradient_of_a_loop_with_a_branch_is_its_slope():
    x, step = X.astype(float) / 3, np.array([1, -2, 3]) * 1e-6
    for n in range(6):
        expected = iterate(x + step, n) - iterate(x - step, n)
        assert_allclose(compile(grad(iterate))(x, n) @ (2 * step), expected, rtol=1e-6)


def test_a_fault_in_a_loop_names_its_op():
    def total(x, n):
        return ops.While(lambda k, t: k < n, lambda k, t: (k + 1, t + ops.gather(x, k)), 0, 0.0)[1]

    assert compile(total)(X, 3) == 6
    with pytest.raises(OpError, match="gather: indices holds 3"):
        compile(total)(X, 4)


@pytest.mark.posix
def test_an_endless_loop_can_be_interrupted(python):
    program = """
        import os, signal, threading
        forever = declops.compile(lambda x: ops.While(lambda y: y[0] == 0, lambda y: y * 2, x))
        forever(np.ones(1))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
            forever(np.zeros(1))
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert python(program).stdout == "interrupted\n"
