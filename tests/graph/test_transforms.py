"""`vjp`, `jvp`, `jacobian`, `hessian` and `vmap`, alone and within each other."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from declops import (
    OpError,
    RandomGenerator,
    compile,
    grad,
    hessian,
    jacobian,
    jvp,
    ops,
    value_and_grad,
    vjp,
    vmap,
)

pytestmark = pytest.mark.portable
RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(5, 3)), RNG.normal(size=(3, 4))
either_way = pytest.mark.parametrize("wrap", [lambda f: f, compile], ids=["plain", "compiled"])


def by_differences(function, x, step=1e-5):
    units = np.eye(x.size).reshape(-1, *x.shape)
    columns = np.array([function(x + step * e) - function(x - step * e) for e in units]) / (
        2 * step
    )
    return np.moveaxis(columns, 0, -1).reshape(columns.shape[1:] + x.shape)


@either_way
def test_derivatives_of_high_order(wrap):
    function = lambda x: np.sin(2 * x) + x**3 + np.tanh(x)  # noqa: E731
    t = np.tanh(0.3)
    tanh = [
        1 - t**2,
        -2 * t * (1 - t**2),
        -2 * (1 - t**2) * (1 - 3 * t**2),
        8 * t * (1 - t**2) * (2 - 3 * t**2),
    ]
    for order, cubic in enumerate([0.27, 1.8, 6, 0], 1):
        function = grad(function)
        sine = 2**order * np.sin(0.6 + order * np.pi / 2)
        assert_allclose(wrap(function)(0.3), sine + cubic + tanh[order - 1])


@either_way
def test_aux_is_passed_on(wrap):
    def loss(x):
        return (x * x).sum(), {"mean": x.mean(), "name": "loss", "signs": x > 0}

    (value, aux), gradient = wrap(value_and_grad(loss, has_aux=True))(X)
    assert_allclose([value, aux["mean"]], [(X * X).sum(), X.mean()])
    assert aux["name"] == "loss" and aux["signs"].dtype == bool
    assert_allclose(gradient, 2 * X)
    assert wrap(grad(loss, has_aux=True))(X)[1].keys() == aux.keys()
    assert wrap(hessian(loss, has_aux=True))(X[0])[1].keys() == aux.keys()
    with pytest.raises(OpError, match="must return a pair"):
        wrap(grad(np.sum, has_aux=True))(X)


@either_way
def test_vjp_and_jvp_take_trees(wrap):
    def function(p, x):
        return {"y": np.exp(x) @ p["w"], "count": (x > 0).sum(), "none": None}

    seed = RNG.normal(size=(5, 4))
    of_p, of_x = wrap(lambda p, x: vjp(function, p, x)[1]({"y": seed, "count": 0, "none": None}))(
        {"w": W}, X
    )
    assert_allclose(of_p["w"], np.exp(X).T @ seed)
    assert_allclose(of_x, seed @ W.T * np.exp(X))
    value, change = wrap(lambda p, x: jvp(function, (p, x), ({"w": 2 * W}, X)))({"w": W}, X)
    assert_allclose(change["y"], 2 * np.exp(X) @ W + (np.exp(X) * X) @ W)
    assert (value["count"], change["count"], change["none"]) == ((X > 0).sum(), 0, None)


def test_a_pull_back_outlives_changes_to_what_it_took_and_gave():
    x = X.copy()
    y, pull_back = vjp(lambda x: np.exp(x * x), x)
    x[...] = y[...] = 0
    for scale in 1, 2:
        assert_allclose(pull_back(np.full_like(X, scale))[0], scale * 2 * X * np.exp(X * X))
    seed = np.ones(3)
    assert not np.shares_memory(vjp(lambda x: x, X[0])[1](seed)[0], seed)
    with pytest.raises(
        OpError, match=r"cotangent of float64\[3\] came for a value of float64\[5, 3\]"
    ):
        pull_back(seed)


def masked_logs(x):
    return np.log(x[x > 0]).sum() * x


def sorted_selection(x):
    return np.sort(x[x > -1] ** 3)[:2] * x[0, 0]


def loop(x):
    return ops.While(lambda k, y: k < 3, lambda k, y: (k + 1, np.sin(y) * x), 0, x)[1]


def branch(x):
    return ops.Conditional(x.sum() > 0, lambda: x**3, lambda: np.exp(x))


def writes(x):
    y = np.zeros_like(x)
    y[0] = x[1] ** 2
    y[:, [0, 2]] += np.cos(x[:, :2])
    return y * x


FUNCTIONS = [
    lambda x: np.tanh(x @ W),
    lambda x: ops.softmax(x) * x.std(),
    lambda x: np.linalg.solve(x.T @ x + np.eye(3), x[0]),
    lambda x: np.linalg.cholesky(x @ x.T + np.eye(2)),
    lambda x: np.where(x > 0, np.sqrt(x), 0) ** 3,
    lambda x: x[np.argmax(x[:, 0])] ** 2 * x.prod(),
    masked_logs,
    sorted_selection,
    loop,
    branch,
    writes,
]


@either_way
@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_jacobians_and_hessians_agree_with_differences(function, wrap):
    x = X[:2]
    if function is sorted_selection and wrap is compile:  # whose result has no known shape
        function = lambda x: np.zeros_like(x, shape=2).__iadd__(sorted_selection(x))  # noqa: E731
    first = by_differences(function, x)
    assert_allclose(wrap(jacobian(function))(x), first, atol=1e-6)
    assert_allclose(
        wrap(lambda x: jvp(function, [x], [X[2:4]])[1])(x), np.tensordot(first, X[2:4]), atol=1e-6
    )
    second = by_differences(lambda x: by_differences(function, x, 1e-4), x, 1e-4)
    assert_allclose(wrap(hessian(function))(x), second, rtol=1e-3, atol=1e-4)


def test_a_jacobian_is_nested_as_the_result_and_then_the_arguments():
    found = jacobian(lambda a, b: {"sum": a["v"] + b, "outer": np.outer(a["v"], a["v"])}, (0, 1))(
        {"v": X[0]}, 2.0
    )
    assert_array_equal(found["sum"][0]["v"], np.eye(3))
    assert_array_equal(found["sum"][1], np.ones(3))
    assert (found["outer"][0]["v"].shape, found["outer"][1].shape) == ((3, 3, 3), (3, 3))
    assert jacobian(np.exp)(X[0].astype("f4")).dtype == "f4"


def test_plain_grad_follows_pythons_control_flow():
    def function(x):
        while abs(x) > 1:
            x = x / 2
        return x**2 if x > 0 else np.arange(3.0)[(x < 0).astype(int)] * x * int(x - 1)

    assert_allclose([grad(function)(3.0), grad(function)(-3.0)], [2 * 0.75 / 4, -0.25])
    assert_allclose(grad(grad(function))(3.0), 2 / 16)
    assert_allclose(vmap(grad(function))(np.array([3.0, -3.0])), [2 * 0.75 / 4, -0.25])
    with pytest.raises(OpError, match="cannot be tested by `if`"):
        compile(grad(function))(3.0)


@either_way
@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_vmap_gives_what_a_loop_gives(function, wrap):
    xs = RNG.normal(size=(4, 2, 3)) / 2
    assert_allclose(wrap(vmap(function))(xs), [function(x) for x in xs], atol=1e-12)
    gradient = grad(lambda x: function(x).sum())
    expected = [gradient(x) for x in xs]
    assert_allclose(wrap(vmap(gradient))(xs), expected, atol=1e-12)
    assert_allclose(wrap(grad(lambda xs: vmap(function)(xs).sum()))(xs), expected, atol=1e-12)


def indexed_write(x, i):
    y = x.copy()
    y[i] = y[0] * 2
    np.add.at(y, i, 1)
    return y


INDEXERS = [
    lambda x, i: x[i],
    lambda x, i: x[:, i],
    lambda x, i: x[i, i],
    lambda x, i: x[i[0]],
    lambda x, i: x[i[0], i[1]],
    lambda x, i: x[::-1][:, i[0]],
    lambda x, i: np.take_along_axis(x, i[None], 1),
    indexed_write,
]


@pytest.mark.parametrize("function", INDEXERS)
@pytest.mark.parametrize("in_axes", [(0, 0), (0, None), (None, 0)])
def test_vmap_takes_mapped_indices(function, in_axes):
    xs, indices = (
        RNG.normal(size=(6, 4, 3)),
        np.array([RNG.permutation(3)[:2] - 2 for _ in range(6)]),
    )
    given = [
        each if axis == 0 else each[0] for each, axis in zip((xs, indices), in_axes, strict=True)
    ]
    rows = [each if axis == 0 else [each] * 6 for each, axis in zip(given, in_axes, strict=True)]
    for each in function, grad(lambda x, i: np.sin(function(x, np.asarray(i, like=x))).sum()):
        assert_allclose(compile(vmap(each, in_axes))(*given), [*map(each, *rows)])


def test_vmap_takes_axes_anywhere_and_as_trees():
    function = vmap(
        lambda p, *, shift: (p["x"] @ p["w"] + shift, {"w": p["w"]}),
        ({"x": -1, "w": None},),
        (1, None),
    )
    y, same = function({"x": X.T, "w": W}, shift=np.arange(5.0))
    assert_allclose(y, (X @ W + np.arange(5)[:, None]).T)
    assert_array_equal(same["w"], W)
    assert not np.shares_memory(same["w"], W) and not np.shares_memory(vmap(lambda x: x)(X), X)
    distances = vmap(vmap(lambda a, b: np.linalg.norm(a - b), (None, 0)), (0, None))(X, X[:2])
    assert_allclose(distances, np.linalg.norm(X[:, None] - X[:2], axis=-1))
    assert vmap(np.sum)(X[:0]).shape == (0,)
    assert_array_equal(vmap(lambda x: 1)(X), np.ones(5, int))


def test_the_graph_of_a_vmap_does_not_grow_with_the_batch():
    def loss(w, x, label):
        logits = np.tanh(x @ w)
        return np.log(np.exp(logits).sum()) - logits[label] + np.abs(np.diff(np.sort(x))).max()

    per_example = compile(vmap(grad(loss, (0, 1)), (None, 0, 0)))
    sizes = {
        str(per_example.graph(W, np.ones((n, 3)), np.zeros(n, int))).count("\n") for n in (5, 50)
    }
    assert len(sizes) == 1


@either_way
def test_examples_take_turns_where_they_write_or_draw(wrap):
    def double(row):
        row *= 2
        return row.sum()

    x = X.copy()
    assert_allclose(wrap(vmap(double))(x), 2 * X.sum(1))
    assert_array_equal(x, 2 * X)
    drop = lambda row, rng: ops.dropout(row, keep=0.5, rng=rng)  # noqa: E731
    rng = RandomGenerator(1)
    assert_array_equal(
        wrap(vmap(drop, (0, None)))(X, RandomGenerator(1)), [drop(row, rng) for row in X]
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vmap(np.add)(X, W), r"one length, but their lengths are \[3, 5\]"),
        (lambda: vmap(np.add, (0,))(X, X), "not nested as"),
        (lambda: vmap(np.exp, 2)(X), "no axis of the shape"),
        (lambda: vmap(np.exp, 0, None)(X), "may differ between examples"),
        (lambda: vmap(np.exp, "0"), "must hold ints"),
        (lambda: jvp(np.exp, X, X), "tuples or lists"),
        (lambda: jvp(np.exp, (X,), (W,)), "a tangent of"),
        (lambda: jacobian(np.argsort)(X), "only floats"),
    ],
)
def test_bad_calls_are_refused(call, message):
    with pytest.raises(OpError, match=message):
        call()


@pytest.mark.parametrize("order", [*itertools.permutations(["compile", "jacobian", "vmap"])])
def test_transforms_nest_in_any_order(order):
    function = np.sin
    for name in order:
        function = {"compile": compile, "jacobian": jacobian, "vmap": vmap}[name](function)
    expected = (
        np.cos(X[0]) if order.index("jacobian") < order.index("vmap") else np.diag(np.cos(X[0]))
    )
    assert_allclose(pickle.loads(pickle.dumps(function))(X[0]), expected)
