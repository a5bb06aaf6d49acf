"""`grad` and `value_and_grad`. Each op's own gradient is checked by the validation suite."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import declops
from declops import OpError, compile, grad, ops, value_and_grad

X = np.array([1.0, -2.0, 3.0], np.float32)


@pytest.fixture(params=["eager", "compiled outside", "compiled inside"])
def differentiate(request):
    return {
        "eager": value_and_grad,
        "compiled outside": lambda *given: compile(value_and_grad(*given)),
        "compiled inside": lambda fn, *argnums: value_and_grad(compile(fn), *argnums),
    }[request.param]


def test_a_perceptron_against_backpropagation_by_hand(differentiate, rng):
    x, w, b = rng.standard_normal((5, 3)), rng.standard_normal((3, 4)), rng.standard_normal(4)

    def loss(layer, x):
        return ops.reduce_mean(ops.tanh(x @ layer["w"] + layer["b"]) ** 2)

    value, (of_layer, of_x) = differentiate(loss, (0, 1))({"w": w, "b": b}, x)
    y = np.tanh(x @ w + b)
    delta = 2 * y * (1 - y**2) / y.size
    assert_allclose(value, np.mean(y**2))
    assert_allclose(of_layer["w"], x.T @ delta)
    assert_allclose(of_layer["b"], delta.sum(0))
    assert_allclose(of_x, delta @ w.T)


def test_gradients_have_their_arguments_types_and_are_separate_arrays(differentiate):
    function = differentiate(lambda a, b, c, unused: ops.reduce_sum(a + b + c), (0, 1, 2, -1))
    _, grads = function(X, X.astype(float), X.astype(float), X)
    for found, expected in zip(grads, [X**0, np.ones(3), np.ones(3), 0 * X], strict=True):
        assert_array_equal(found, expected, strict=True)
    assert not np.shares_memory(grads[1], grads[2])


def test_nothing_flows_through_stop_gradient_or_a_comparison(differentiate):
    _, found = differentiate(lambda x: ops.reduce_sum(ops.stop_gradient(x) * x * (x > 0)))(X)
    assert_array_equal(found, [1, 0, 3])


def test_nothing_flows_below_a_floor_that_its_type_rounds_up(differentiate):
    _, found = differentiate(lambda x: ops.reduce_sum(ops.relu(x, min_value=0.3)))(np.float16(X))
    assert_array_equal(found, [1, 0, 1])


def test_an_absent_parameter_stays_absent(differentiate):
    _, found = differentiate(lambda layer: layer["w"] @ X)({"b": None, "w": X})
    assert found["b"] is None
    assert_array_equal(found["w"], X)


def test_a_compiled_gradient_pickles():
    assert_array_equal(pickle.loads(pickle.dumps(compile(grad(ops.reduce_sum))))(X), [1, 1, 1])


def test_slices_and_repeated_uses_add_up(differentiate):
    _, found = differentiate(lambda x: ops.reduce_sum(x[1:] * x[:-1]) + x[0])(X)
    assert_array_equal(found, [-1, 4, -2])


def test_an_optional_input_keeps_its_place_behind_an_absent_one(differentiate):
    _, found = differentiate(lambda x: ops.slice(x, size_input=[2], begin=1).sum())(X)
    assert_array_equal(found, [0, 1, 1])


def test_a_python_scalar_beside_a_result_whose_type_the_trace_cannot_know(differentiate):
    def function(x):
        values = ops.unique(x)[0]
        return ops.axpy(values, values, 2.0).sum()

    assert_array_equal(differentiate(function)(X)[1], [3, 3, 3])


def test_dropouts_gradient_has_the_mask_of_its_value(differentiate):
    function = differentiate(lambda x: ops.reduce_sum(ops.dropout(x, keep=0.5)))
    x = 2.0 ** np.arange(40)
    (value, first), (_, second) = function(x), function(x)
    assert value == first @ x
    assert not np.array_equal(first, second)


def test_an_inner_gradient_does_not_confuse_the_outer_variable_with_its_own():
    # The inner gradient is x, so the outer function is x @ x.
    assert_array_equal(grad(lambda x: x @ grad(lambda y: x @ y)(x))(X), 2 * X)


def test_an_eager_gradient_sees_the_present_contents_of_what_it_closes_over():
    weights = X.copy()
    function = grad(lambda x: x @ weights)
    function(X)
    weights[0] = 7
    assert_array_equal(function(X), [7, -2, 3])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: grad(lambda x: ops.reduce_sum(ops.sgd_updater(x, learning_rate=1)))(X),
            "sgd_updater has no gradient",
        ),
        (lambda: grad(ops.relu)(X), r"one 0-d float, not float32\[3\]"),
        (lambda: grad(lambda x: (x[0], x[1]))(X), "not tuple"),
        (lambda: grad(ops.reduce_sum)(np.arange(3)), "only floats have gradients"),
        (lambda: grad(ops.reduce_sum, 1)(X), "1 argument"),
        (lambda: grad(X), "needs a function"),
        (lambda: grad(ops.reduce_sum, "x"), "argnums must be"),
    ],
)
def test_what_has_no_gradient_is_an_error(call, message):
    with pytest.raises(OpError, match=message):
        call()


@pytest.mark.parametrize("transform", [lambda f: f, declops.compile])
def test_float16_gradients_are_rounded_once(transform):
    p = np.full((256, 256), 8, np.float16)
    found = transform(declops.grad(lambda p: ops.mean_sqerr_loss(p, 1, 0 * p)))(p)
    assert_array_equal(found, np.full_like(p, 2**-12), strict=True)
    # On the way, 2^-26 is too small for float16, and exp(12) too large.
    found = transform(declops.grad(lambda p: (p * 1024).mean() / 1024))(p)
    assert_array_equal(found, np.full_like(p, 2**-16), strict=True)
    found = transform(declops.grad(lambda x: ops.exp(x) / 64))(np.float16(12))
    assert found == np.float16(np.exp(12) / 64)


@pytest.mark.parametrize("transform", [lambda f: f, declops.compile])
@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (lambda x: ops.where(x > 0, ops.sqrt(x), 3 * x).sum(), [-9, 4], [3, 0.25]),
        (lambda x: ops.log(x)[1], [0, 4], [0, 0.25]),
        (lambda x: ops.tanh(ops.relu(ops.sqrt(x)))[1], [-1, 1e6], [0, 0]),
        (lambda x: (x[:1] / np.array([0.0, 2.0]))[1], [3, 0], [0.5, 0]),
        (lambda x: ops.prelu(np.array([[np.nan], [-2]]), x[:1])[1, 0], [3, 0], [-2, 0]),
        (lambda x: ops.crelu(ops.log(x))[1], [-1, 4], [0, 0.25]),
        (lambda x: ops.sqrt(ops.segment_max(x, [0, 0]))[0], [-1, 0], [0, np.inf]),
        (lambda x: ops.sqrt(x).sum(), [-1, 4], [np.nan, 0.25]),
    ],
)
def test_what_is_not_selected_has_no_part_in_a_gradient(transform, function, x, expected):
    assert_array_equal(transform(declops.grad(function))(np.array(x, float)), expected)


def test_a_gradient_of_0_still_has_a_derivative():
    assert declops.grad(declops.grad(lambda x: ops.square(ops.expm1(x))))(0.0) == 2


def test_a_polynomial_has_a_second_derivative():
    assert grad(grad(lambda x: x * x * x - 5 * x * x + x))(2.0) == 6 * 2 - 10
