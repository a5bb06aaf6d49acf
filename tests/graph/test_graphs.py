"""`compile`: tracing, constants, fusion and what a graph refuses."""

import array
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import declops
from declops import OpError, RandomGenerator, compile, grad, ops, value_and_grad
from declops.ops.common import gemm

X = np.array([[1.0, -2.0, 3.0], [-4.0, 5.0, 6.0]], np.float32)


@pytest.mark.parametrize(
    "expression",
    [
        "(x + 1) * (2 - x) / 3",
        "-x ** 2 + 2 ** x + abs(x)",
        "X + x @ x.T @ X",
        "(x < 1) * 1.0 + (x >= X) + (x == 3) + (x != 5) + (2 > x)",
        "x.reshape(3, 2)[::-1, 0]",
        "x.reshape(-1)[None, 1:5:2] * x.shape[1]",
        "x[-1, ..., None]",
        "x[0, 1]",
        "x[()]",
        "x[:, 5:]",
        "x.sum() + x.mean(0) * x.sum(-1, keepdims=True) + x.mean((0, 1))",
        "sum(row for row in x)",
        "x.astype('int32').transpose(1, 0)",
    ],
)
def test_operators_and_indexing_mean_what_they_do_in_numpy(expression):
    function = eval(f"lambda x: {expression}")
    assert_allclose(compile(function)(X), function(X), rtol=1e-6, strict=True)


def test_a_function_is_traced_once_for_each_signature():
    seen = []

    @compile
    def scale(x, factor, *, negate=False):
        seen.append(x.shape)
        return declops.execute("multiply", [x, -factor if negate else factor])[0]

    assert_array_equal(scale(X, 2.0), 2 * X, strict=True)
    assert_array_equal(scale(np.asfortranarray(X), 0.5), X / 2, strict=True)
    assert len(seen) == 1
    assert_array_equal(scale(X, 2.0, negate=True), -2 * X, strict=True)
    assert_array_equal(scale(X[0, ::-1].astype(">f8"), 3), 3.0 * X[0, ::-1])
    assert seen == [(2, 3), (2, 3), (3,)]


def test_a_buffer_is_traced_as_an_array():
    assert_array_equal(compile(ops.negative)(array.array("f", X[0])), -X[0], strict=True)


def test_arguments_and_results_may_be_nested():
    function = compile(lambda p, xs: {"sum": p["a"] + xs[0], "rest": [(xs[1][0] * p["b"], None)]})
    result = function({"a": X, "b": np.float32(2)}, [X, (X,)])
    assert list(result) == ["sum", "rest"]
    assert_array_equal(result["sum"], 2 * X)
    assert_array_equal(result["rest"][0][0], 2 * X)
    assert result["rest"][0][1] is None


def test_what_depends_only_on_constants_is_no_node():
    weights = np.ones((3, 2), np.float32)
    function = compile(lambda x: x @ ops.add(weights, weights) + weights[0])
    assert_array_equal(function(X), 2 * X @ weights + 1)
    assert "add" not in str(function.graph(X)).split("matmul")[0]


def test_a_shape_is_a_constant_while_tracing():
    function = compile(lambda x: ops.reshape(x, ops.shape_of(x)[::-1] * 1).T * ops.size(x))
    assert_array_equal(function(X), X.reshape(3, 2).T * 6)
    assert names_in(function.graph(X)) == ["reshape", "transpose", "multiply"]


def test_results_are_the_callers_own():
    constant = np.ones(2)

    def function(x):
        y = ops.relu(x)
        return x, x.T, y, y, y[0], constant

    results = [*compile(function)(X), X, constant]
    for k, first in enumerate(results[:-2]):
        assert first.flags.writeable
        assert not any(np.shares_memory(first, second) for second in results[k + 1 :])


def test_dead_nodes_are_dropped_and_the_rest_print_readably():
    def layer(x):
        ops.tanh(x)
        return ops.Scope(block, x)

    def block(x):
        return ops.softmax(ops.relu(x @ X.T), axis=0)

    assert str(compile(layer).graph(X)).splitlines() == [
        "layer(%0: float32[2, 3]):",
        "    scope block:",
        "        %1: float32[2, 2] = matmul(%0, constant float32[3, 2])",
        "        %2: float32[2, 2] = relu(%1)  # fused into %1",
        "        %3: float32[2, 2] = softmax(%2, axis=0)",
        "    return %3",
    ]


def test_a_profile_has_a_time_for_each_node():
    profile = compile(lambda x: ops.unique(ops.tanh(x))[0]).profile(X)
    assert [text.split("= ")[1].split("(")[0] for text, _ in profile] == ["tanh", "unique"]
    assert all(seconds > 0 for _, seconds in profile)


@pytest.mark.parametrize("constant_weights", [True, False])
@pytest.mark.parametrize(
    ("layer", "fused"),
    [
        (lambda x, w, b: ops.relu(ops.convolution_forward(x, w, b, padding=1) + x), 2),
        (lambda x, w, b: ops.tanh(x + (ops.conv2d(x, w, padding=1) + b[:, None, None])), 3),
        (lambda x, w, b: ops.lrelu(ops.biasadd(ops.conv2d(x, w), b, axis=1), alpha=0.5), 2),
        (
            lambda x, w, b: ops.relu(
                ops.conv2d(x, w.transpose(2, 3, 1, 0), channels_last=True) + b
            ),
            2,
        ),
        (lambda x, w, b: ops.relu(x[0, 0] @ w[:, :, 0, 0] + b + x[1, 1]), 3),
        (lambda x, w, b: ops.relu(ops.xw_plus_b(x, w[:, :, 0, 0], b) + x), 2),
        (lambda x, w, b: ops.relu(ops.relu(x @ w[:, :, 0, 0]) + b), 1),
        (lambda x, w, b: ops.relu((x[0, 0] @ w[:, :, 0, 0]).T + b), 2),
        (lambda x, w, b: x @ w[:, :, 0, 0] + x + x[::-1], 1),
        (lambda x, w, b: ops.conv2d(x, w, b, padding=1) + b[:, None, None] + x + x[::-1], 2),
        (lambda x, w, b: x[0, 0] @ w[:, :, 0, 0] + x, 0),
        (lambda x, w, b: (y := ops.convolution_forward(x, w, b)) * ops.relu(y), 0),
        (lambda x, w, b: ops.relu(ops.convolution_forward(x, w, b)[:, 1:]), 0),
    ],
)
def test_fusion_changes_no_result(rng, layer, fused, constant_weights):
    x, w, b = (rng.standard_normal(shape) for shape in [(2, 8, 8, 8), (8, 8, 3, 3), (8,)])
    function = compile((lambda x: layer(x, w, b)) if constant_weights else layer)
    arguments = [x] if constant_weights else [x, w, b]
    assert_allclose(function(*arguments), layer(x, w, b), atol=1e-10)
    assert str(function.graph(*arguments)).count("fused") == fused


def test_many_threads_may_call_one_function():
    function = compile(lambda x: ops.reduce_sum(ops.relu(x) * 2))
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda k: function(np.full(50_000 + k % 3, k)), range(200)))
    assert results == [2 * k * (50_000 + k % 3) for k in range(200)]


def test_indices_are_checked_at_each_run():
    function = compile(lambda x, k: ops.gather(x, k) + 1)
    assert_array_equal(function(X, np.array(1)), X[1] + 1)
    with pytest.raises(OpError, match="gather: indices holds 2"):
        function(X, np.array(2))
    with pytest.raises(OpError, match="gather: indices holds 7"):
        compile(lambda x: ops.gather(x, [7]))(X)


def test_a_shape_that_depends_on_values_works_until_it_is_asked_for():
    function = compile(lambda x: ops.reduce_sum(ops.unique(x)[0] * 2) + x)
    assert_array_equal(function(np.array([1, 1, 2])), [7, 7, 8])
    assert_array_equal(function(np.array([1, 3, 2])), [13, 15, 14])
    with pytest.raises(OpError, match="result of unique"):
        compile(lambda x: ops.unique(x)[0].shape)(X)


def test_random_ops_draw_afresh_and_as_they_do_eagerly():
    fresh = compile(lambda: ops.random_normal([4]))
    assert not np.array_equal(fresh(), fresh())

    def noisy(x, rng):
        return ops.dropout(x, keep=0.5, rng=rng) + ops.randomuniform([50], rng=rng)

    compiled, first, second = compile(noisy), RandomGenerator(1), RandomGenerator(1)
    for _ in range(2):
        assert_array_equal(compiled(np.ones(50), first), noisy(np.ones(50), second))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x[0, 0] > 0 else -x, "Conditional"),
        (np.asarray, "no contents"),
        (lambda x: float(x[0, 0]), "no contents"),
        (np.fft.fft, r"ops\.fft"),
        (lambda x: x @ x, "matmul: .*3 columns"),
    ],
)
def test_what_tracing_refuses(function, message):
    with pytest.raises(OpError, match=message):
        compile(function)(X)


@compile
def doubled(x):
    return x + x


def test_compiled_functions_nest_and_pickle():
    assert_array_equal(compile(lambda x: doubled(doubled(x)))(X), 4 * X)
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    assert_array_equal(pickle.loads(pickle.dumps(compile(ops.relu)))(X), X.clip(0))


def names_in(graph):
    return re.findall(r"= (\w+)\(", str(graph))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32])
def test_calls_with_equal_scalars_of_different_meanings_stay_apart(dtype):
    def function(x):
        return [ops.multiply(x, scalar) for scalar in (0.0, -0.0, 0, False, 1, 1.0, True)]

    x = np.ones(3, dtype)
    for found, expected in zip(compile(function)(x), function(x), strict=True):
        assert (found.dtype, found.tobytes()) == (expected.dtype, expected.tobytes())


def test_a_repeated_call_is_made_once_but_a_random_one_is_not():
    function = compile(lambda x: (ops.tanh(x) * 2, ops.tanh(x) * 2, ops.tanh(x) * -2))
    assert names_in(function.graph(X)) == ["tanh", "multiply", "multiply"]
    first, second, third = function(X)
    assert_array_equal([first, second], [-third] * 2)
    assert not np.shares_memory(first, second)
    masks = compile(lambda x: [ops.dropout(x, keep=0.5) for _ in range(2)])(np.ones(100))
    assert not np.array_equal(*masks)


@pytest.mark.parametrize(
    ("activation", "window", "is_moved"),
    [
        (ops.tanh, {"kernel_size": 2, "strides": 2}, True),
        (ops.relu, {"kernel_size": 3, "strides": 2, "padding": "same"}, True),
        (ops.silu, {"kernel_size": 2, "strides": 2}, False),
        (ops.tanh, {"kernel_size": 2, "strides": 2, "padding": 2}, False),  # -inf in the corners
    ],
)
def test_a_maximum_is_taken_before_a_monotonic_activation(rng, activation, window, is_moved):
    def layer(x):
        return ops.maxpool2d(activation(x), **window)

    x, function = rng.standard_normal((2, 3, 7, 6)), compile(layer)
    assert_array_equal(function(x), layer(x))
    assert names_in(function.graph(x)).index("maxpool2d") == (not is_moved)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_a_gradient_convolves_once_and_keeps_the_channels_last(rng, activation):
    def loss(w, x):
        for _ in range(2):
            x = ops.convolution_forward(x, w, padding=1, activation=activation)
            x = ops.maxpool2d(x, kernel_size=2, strides=2)
        return ops.reduce_sum(x)

    w, x = rng.standard_normal((16, 16, 3, 3)) / 12, rng.standard_normal((2, 16, 16, 16))
    graph = compile(grad(loss, 1)).graph(w, x := x.transpose(0, 3, 1, 2))
    assert names_in(graph).count("convolution_forward") == 2
    assert "transpose" not in kernels_of(graph, w, x)
    step = 1e-6 * rng.standard_normal(x.shape)
    assert_allclose(np.vdot(graph(w, x), 2 * step), loss(w, x + step) - loss(w, x - step), 1e-5)


def kernels_of(graph, *arguments):
    ((segment, reads, _),) = graph._executable.stages
    return segment.lowered_for([arguments[k] for k in reads]).plan.kernels


def test_constant_weights_are_packed_while_planning(rng):
    x, w, u = (rng.standard_normal(s) for s in [(1, 4, 32, 32), (32, 4, 3, 3), (30, 64)])

    def layers(x, w, u):
        return ops.conv2d(x, w) @ u

    assert any("pack" in name for name in kernels_of(compile(layers).graph(x, w, u), x, w, u))
    assert not any(
        "pack" in name for name in kernels_of(compile(lambda x: layers(x, w, u)).graph(x), x)
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("columns", [64, 75])
@pytest.mark.parametrize(
    "activation",
    [ops.tanh, ops.gelu, ops.silu, ops.relu6, lambda x: ops.lrelu(x, alpha=0.3)],
)
def test_any_activation_is_applied_as_the_sums_are_stored(rng, activation, columns, dtype):
    shapes = [(50, 40), (40, columns), columns, (2, 5, 9, 9), (columns, 5, 3, 3)]
    x, w, b, images, filters = (rng.standard_normal(shape).astype(dtype) for shape in shapes)
    for product, operands in (ops.xw_plus_b, (x, w, b)), (ops.conv2d, (images, filters, b)):
        plain, fused = compile(product), compile(lambda *xs: activation(product(*xs)))  # noqa: B023
        assert_array_equal(fused(*operands), activation(plain(*operands)))
        steps = [kernels_of(each.graph(*operands), *operands) for each in (plain, fused)]
        assert steps[0] == steps[1]


@pytest.mark.parametrize(
    ("images", "filters", "arguments"),
    [
        ((2, 64, 15, 13), (72, 64, 3, 3), {"padding": 1}),  # Winograd, with ragged tiles
        ((1, 64, 21, 21), (64, 64, 3, 3), {"dilations": 2}),
        ((2, 35, 9, 70), (35, 1, 3, 3), {"groups": 35, "padding": 1}),
        ((2, 6, 9, 9), (70, 3, 3, 3), {"groups": 2, "strides": 2}),
        ((1, 8, 5, 5), (300, 8, 1, 1), {}),
    ],
)
@pytest.mark.parametrize("outlier", [1, 1e30, np.inf])
def test_every_convolution_activates_each_sum_once(rng, images, filters, arguments, outlier):
    x, w = (rng.standard_normal(shape, "float32") for shape in (images, filters))
    x[0, 0, 4, 4] = outlier

    def convolve(x, w):
        return ops.convolution_forward(x, w, **arguments)

    fused = compile(lambda x, w: ops.softplus(convolve(x, w)))
    assert_array_equal(fused(x, w), ops.softplus(compile(convolve)(x, w)))


def test_a_product_is_planned_once_for_all_layers_and_for_shapes_that_do_not_reach_it(
    rng, monkeypatch
):
    x, w, b = (rng.standard_normal(shape) for shape in [(5, 17), (17, 17), 17])
    product, planned = gemm.product, []
    monkeypatch.setattr(gemm, "product", lambda *given: planned.append(1) or product(*given))

    def layers(x, w, b, other):
        for _ in range(3):
            x = ops.relu(x @ w + b)
        return x.sum() + other.sum()

    function = compile(layers)
    for length in 2, 3:
        assert_allclose(function(x, w, b, np.ones(length)), layers(x, w, b, np.ones(length)))
    assert len(planned) == 1


def test_a_gradient_does_not_keep_a_layer_from_fusing():
    function = compile(grad(lambda w, b: ops.reduce_sum(ops.relu(X @ w + b) ** 2)))
    w, b = X.T, X[0, :2]
    assert_allclose(function(w, b), X.T @ (2 * np.maximum(X @ w + b, 0)))
    assert str(function.graph(w, b)).count("fused") == 2


def test_the_gradient_of_an_lstm_runs_it_forwards_once(rng):
    x, w = rng.standard_normal((3, 2, 5)), rng.standard_normal((1, 1, 5, 4, 5))
    function = value_and_grad(lambda x, w: ops.reduce_sum(ops.lstm_forward(x, w, w)[0]))
    assert kernels_of(compile(function).graph(x, w), x, w).count("lstm_forward") == 1
    assert_allclose(compile(function)(x, w)[0], function(x, w)[0])


# Each takes two images of one shape, weights and a bias.
TANGLED_LAYERS = [
    lambda x, y, w, b: ops.conv2d(x, w, padding=1),
    lambda x, y, w, b: ops.convolution_forward(x, w, b, padding=1, activation="tanh"),
    lambda x, y, w, b: x @ w[:, :, 0, 0],
    lambda x, y, w, b: x + y,
    lambda x, y, w, b: x + b,
    lambda x, y, w, b: x + b[:, None, None],
    lambda x, y, w, b: ops.relu(x),
    lambda x, y, w, b: ops.tanh(x) * y,
    lambda x, y, w, b: ops.softmax(x, axis=1),
    lambda x, y, w, b: x.transpose(0, 2, 1, 3),
    lambda x, y, w, b: x[:, ::-1] - x,
    lambda x, y, w, b: ops.dropout(x, keep=0.75, rng=5),
]


@pytest.mark.parametrize("seed", range(16))
def test_a_random_tangle_of_layers_compiles_to_what_it_computes(seed):
    rng = np.random.default_rng(seed)
    choices = rng.integers([len(TANGLED_LAYERS), 2, 4], size=(12, 3))
    x, w, b, weights = (rng.standard_normal(s) / 3 for s in [(2, 4, 4, 4), (4, 4, 3, 3), 4, 128])

    def loss(x, w, b):
        made = [x] * 4
        for layer, first, second in choices:
            made.append(TANGLED_LAYERS[layer](made[-1 - first], made[-1 - second], w, b))
        return (made[-1] * made[-2]).reshape(-1) @ weights

    assert_allclose(compile(lambda x: loss(x, w, b))(x), loss(x, w, b), atol=1e-10)
    both = value_and_grad(loss, (0, 1, 2))
    for found, expected in zip(compile(both)(x, w, b)[1], both(x, w, b)[1], strict=True):
        assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize("seed", range(4))
def test_the_room_of_dead_values_is_joined_and_used_again(seed):
    order = np.random.default_rng(seed).permutation(40)

    def function(x):
        parts = [ops.tanh(x[: 64 * (k + 1)]) for k in range(40)]  # all alive at once
        total = sum(parts[k].sum() for k in order)
        return (x * total).sum()  # as large as all the parts

    x, graph = np.ones(64 * 820), compile(function).graph(np.ones(64 * 820))
    assert_allclose(graph(x), np.tanh(1) * x.size**2)
    ((segment, _, _),) = graph._executable.stages
    assert segment.lowered_for([x]).plan.program.arena_bytes < 1.1 * x.nbytes
