"""Python numbers among the arguments of a compiled function."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from declops import OpError, compile, ops

X = np.array([1.0, 2.0, 3.0], np.float32)


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except (ArithmeticError, ValueError, IndexError):
        return "refused"


@pytest.mark.parametrize(
    ("expression", "numbers", "graphs"),
    [
        ("x * (n * n)", [2, 2**32, 2**40], 1),
        ("x * n ** -1", [2, 4], 1),
        ("x * 2 ** n", [2, 3, -1], 2),
        ("x * (1 - 0.9 ** n) ** 0.5", [1, 2, 1000], 1),
        ("x + n // 2 + n % 2 + (n << 1) + abs(-n)", [-3, 4], 1),
        ("x * np.sqrt(n) + np.float16(1) * n", [2.0, 3.0], 1),
        ("x * pow(n, 2, 5)", [2, 4], 1),
        ("x / n", [3, 0.5, 7], 2),
        ("x * (1 / n)", [4, 0, 5], 1),
        ("ops.add(np.uint8([1]), n)", [3, 300, -1, 255], 1),
        ("x.astype('int8') + n", [3, 300], 1),
        ("x.astype('int8') < n", [3, 300, 2], None),
        ("x[n]", [0, -1, 3, 2], 1),
        ("x[:n]", [1, 2, 1], 2),
        ("x[n : n + 2]", [0, 1, 2], 2),
        ("x if n > 2 else -x", [1, 2, 3, 4], 2),
        ("sum(x for _ in range(n))", [1, 2], 2),
        ("x * math.exp(n)", [0.5, 1.5], 2),
        ("x * max(n, 2)", [0, 1, 3, 4], 2),
        ("x * [5, 6][n]", [0, 1], 2),
        ("x * isinstance(n, float)", [1, 1.0], 2),
        ("ops.reshape(x, [n, -1])", [1, 3], 2),
        ("x.reshape(n, -1).sum(n - 1)", [1], 1),
        ("ops.lrelu(-x, alpha=n)", [0.5, 0.25], None),
        ("ops.reduce_sum(x[None], axis=n)", [0, 1], 2),
        ("ops.tile(x, reps=(n,))", [1, 2], 2),
        ("np.ones(n) * x[0]", [1, 2], 2),
        ("n + 1", [1, 2**70, 0.5], 2),
        ("n > 1", [1, 2], 1),
        ("x * n", [np.float64(2), np.float64(3), np.int8(2), True], 3),
        ("1 / ops.multiply(x, n)", [0.0, -0.0], 1),
    ],
)
def test_a_number_means_what_it_does_in_a_plain_call(expression, numbers, graphs):
    plain = eval(f"lambda x, n: {expression}", {"np": np, "ops": ops, "math": math})
    compiled = compile(plain)
    for n in numbers:
        with np.errstate(all="ignore"):
            found, expected = outcome(compiled, X, n), outcome(plain, X, n)
        assert type(found) is type(expected)
        if isinstance(expected, np.ndarray):
            assert_allclose(found, expected, rtol=1e-6, strict=True)
        else:
            assert found == expected
    assert graphs in (None, len(compiled._graphs))


def test_a_float_whose_value_is_always_needed_earns_a_warning():
    function = compile(lambda x, t: x * math.cos(t))
    with pytest.warns(RuntimeWarning, match="the value of a float argument is needed"):
        for t in np.linspace(0, 1, 12).tolist():
            assert_allclose(function(X, t), X * math.cos(t))


def test_a_graph_refuses_a_number_that_would_take_another_way():
    graph = compile(lambda x, n: x[:n]).graph(X, 2)
    assert_array_equal(graph(X, 2), [1, 2])
    with pytest.raises(OpError, match="other shapes, types or values"):
        graph(X, 1)


def test_a_python_int_in_a_loop_never_wraps_around():
    doubling = compile(lambda n: ops.While(lambda k, y: k < n, lambda k, y: (k + 1, 2 * y), 0, 1))
    assert doubling(62) == (62, 2**62)
    with pytest.raises(OpError, match="a Python int has reached"):
        doubling(70)
