"""Calls as libnd4j 1.0.0-M2.1 makes them: by name, with all four lists by position."""

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose
from scipy import linalg, special, stats

import declops
from declops import OpError

rng = np.random.default_rng(0)
X, W, CUBE = rng.normal(size=(3, 4)), rng.normal(size=(4, 2)), rng.normal(size=(2, 3, 4))
A, V3, V4 = X[:, :3] + 3 * np.eye(3), rng.uniform(1, 2, 3), rng.uniform(1, 2, 4)
IMAGE, MIX = rng.normal(size=(1, 4, 2, 2)), rng.normal(size=(4, 3))
ROW = np.arange(1.0, 6).reshape(1, 1, 5)
MIXED = np.einsum("nchw,co->nohw", IMAGE, MIX)
POINT = [1, 1, 1, 1, 0, 0, 1, 1, 0, 0]  # a kernel of 1x1, with the channels first
T, F = True, False


def call(name, inputs, expected, t=(), i=(), b=(), d=()):
    return pytest.param(
        name, inputs, {"t_args": t, "i_args": i, "b_args": b, "d_args": d}, expected, id=name
    )


def eye_like(x):
    return np.eye(x.shape[-1])


CALLS = [
    call("reduce_sum", [CUBE, [0, 2]], CUBE.sum((0, 2), keepdims=True), b=[T]),
    call("reduce_max", [CUBE, []], CUBE.max(), t=[1], b=[F]),
    call("reduce_mean_bp", [X, V3, [1]], np.tile(V3[:, None] / 4, 4)),
    call("reduce_stdev", [X, 1], X.std(1, ddof=1), b=[F, T]),
    call(
        "reduce_logsumexp",
        [X - [[0], [2000], [0]], [1]],
        special.logsumexp(X, 1, keepdims=True) - [[0], [2000], [0]],
        t=[1],
    ),
    call(
        "reduce_logsumexp",
        [[[-inf, -inf], [inf, 0], [inf, inf], [nan, inf]]],
        [-inf, inf, inf, nan],
        i=[1],
    ),
    call("moments", [X], (X.mean(0, keepdims=True), X.var(0, keepdims=True)), i=[0], b=[T]),
    call("argamax", [np.int8([127, -128])], np.int32([1]), b=[T], d=[9]),
    call("top_k", [[3, 7, 9], 2], ([7, 9], [1, 2]), b=[F]),
    call("nth_element", [[3, nan, 1, 2], 1], 3.0, i=[1]),
    call("standardize", [X, [1]], stats.zscore(X, 1)),
    call("standardize", [np.full(7, 0.1)], np.zeros(7), i=[0]),
    call("histogram", [np.float32(X)], np.histogram(np.float32(X), 7)[0], i=[7]),
    call("histogram_fixed_width", [[-9, 1, 9], [0, 3], 3], [1, 1, 1]),
    call("bincount", [[0, 2, 2], 4, 9], [1, 0, 2, 0]),
    call("bincount", [[0, 2, 2], [1.0, 2, 3], 0, 2], [1.0, 0]),
    call("bincount", [[0, 2, 2]], np.int32([1, 0, 2]), i=[0, 9, 9]),
    call(
        "batchnorm",
        [CUBE, V3, V3, V3],
        (CUBE - V3[:, None]) * V3[:, None] ** 0.5,
        t=[0],
        i=[1, 0, 1],
    ),
    call(
        "layer_norm",
        [CUBE / 1e4, V3, V3],
        stats.zscore(CUBE, 2) * V3[:, None] + V3[:, None],
        i=[2],
        b=[T],
    ),
    call("layer_norm", [np.ones((2, 4)), V4, V4], np.tile(V4, (2, 1)), i=[1], b=[F]),
    call("clipbynorm", [[3.0, 4.0], 1], [0.6, 0.8]),
    call("clipbyvalue", [X, -0.5, 0.5], X.clip(-0.5, 0.5)),
    call("concat", [X, X, 1], np.hstack([X, X]), b=[T]),
    call("concat", [X, X], np.hstack([X, X]), i=[1], b=[F]),
    call("concat_bp", [X[:, :1], X[:, 1:], X, [1]], (X[:, :1], X[:, 1:]), b=[T]),
    call("matmul", [X, W], 2.5 * X @ W, t=[2.5, 0]),
    call("matmul", [[1, 2], [3, 4]], 5.5, t=[0.5]),
    call("xw_plus_b", [X, W.T, [1, 2]], X @ W + [1, 2], i=[1]),
    call("biasadd", [A[None], V3], A[None] + V3[:, None], b=[T]),
    call("biasadd_bp", [A[None], V3, A[None]], (A[None], A.sum(1)), b=[T]),
    call("elu", [-V3], 2 * np.expm1(-V3), t=[2]),
    call("cast", [X], np.float32(X), d=[5]),
    call("pad", [[1, 2], [[1, 0]], 7], [7, 1, 2]),
    call("roll", [X, [1, 2], [0, 1]], np.roll(X, (1, 2), (0, 1))),
    call("roll", [X, 5], np.roll(X, 5)),
    call("range", [], np.int8([1, 2]), i=[1, 3], d=[7]),
    call("fill", [[2]], np.int32([7, 7]), i=[7], d=[9]),
    call("gather", [X, [2]], X[[2]], i=[0], b=[T]),
    call("scatter_add", [[1, 2], [1], [5]], [1, 7], b=[T, T]),
    call("onehot", [[1]], np.int8([[0, 1]]), i=[-1, 2], d=[7]),
    call("tri", [], np.tri(2, dtype=bool), i=[2], d=[1]),
    call("confusion_matrix", [[0, 1], [1, 1]], np.float32([[0, 1], [0, 1]]), d=[5]),
    call("shape_of", [X], np.int32([3, 4]), i=[9]),
    call("mergemaxindex", [[1, 9], [5, 2]], np.int32([1, 0]), i=[9]),
    call("eye", [], np.eye(2, dtype="float32"), t=[5], i=[2]),
    call("sequence_mask", [[1]], np.float32([[1, 0]]), i=[2, 5]),
    call(
        "space_to_batch",
        [np.ones((1, 1, 1, 1)), [[1, 0], [1, 0]]],
        np.reshape([0.0, 0, 0, 1], (4, 1, 1, 1)),
        i=[2],
    ),
    call(
        "batch_to_space",
        [np.arange(4).reshape(4, 1, 1, 1), [[1, 0], [0, 0]]],
        [[[[2], [3]]]],
        i=[2],
    ),
    call("conv2d", [IMAGE, MIX[None, None]], MIXED, i=[*POINT, 0]),
    call("conv2d", [IMAGE, MIX.T[:, None, None]], MIXED, i=[*POINT, 2]),
    call("deconv2d", [IMAGE, MIX.T[None, None]], MIXED, i=[*POINT, 0]),
    call("pointwise_conv2d", [IMAGE, MIX[None, None]], MIXED, i=[0, 0]),
    call(
        "depthwise_conv2d",
        [IMAGE, V4.reshape(1, 1, 4, 1)],
        IMAGE * V4[:, None, None],
        i=[*POINT, 0],
    ),
    call("conv1d", [ROW, [[[10.0]], [[1.0]]]], [[[1.0, 2, 13, 24, 35]]], i=[2, 1, 0, 2, 2, 0]),
    call("conv1d", [ROW, [[[10.0, 1.0]]]], [[[13.0, 24, 35]]], i=[2, 1, 0, 2, 0, 0, 1]),
    call("mean_pairwssqerr_loss", [X, 1, 0 * X], 4 * X.var(1, ddof=1).sum(), i=[1]),
    call("triangular_solve", [A, X], linalg.solve_triangular(A, X, trans=1), b=[F, T]),
    call("lstsq", [X.T, W], linalg.solve(X @ X.T + 2 * eye_like(A), X @ W), t=[2]),
    call("sqrtm", [A], linalg.sqrtm(A)),
    call("flatten", [X, V3], np.append(X.T, V3), i=[102]),
    call("create", [[2]], np.int16([0, 0]), i=[99, 8], b=[T]),
    call("lin_space", [], np.float32([1, 1.5, 2]), t=[1, 2], i=[3]),
    call("band_part", [X, -1, 0], np.tril(X)),
    call(
        "unsorted_segment_max",
        [np.float32([-inf, 2]), [0, 2]],
        np.float32([-inf, np.finfo("f4").min, 2]),
        i=[3],
    ),
    call("unsorted_segment_sum_bp", [V3, [1, 0, 1], 2, [5, 6]], [6.0, 5, 6]),
    call("standardize_bp", [[1, 1, 5, 5], [0], [2, 0, 0, 0]], [0.5, -0.5, 0, 0]),
    call("resize_images", [[[[1], [2]]], [1, 4]], np.float32([[[1], [1], [2], [2]]]), i=[1]),
    call("resize_images", [[[[1], [2]]]], np.float32([[[1], [1.5], [2]]]), i=[1, 3, 0], b=[T]),
    call("resize_images", [[[[1], [2]]], [1, 4], 1], np.float32([[[1], [1], [2], [2]]])),
    call("image_resize", [np.ones((2, 8, 1)), [4, 4]], np.ones((1, 4, 1), "float32"), b=[T]),
    call("non_max_suppression", [[[0, 0, 2, 2], [0, 0, 2, 3]], [1, 2], 5, 0.7, 0], [1, 0]),
    call(
        "lstmLayerCell",
        [[1], [[0] * 4], [[0] * 4], [0], [8], [0] * 3],
        ([2.0], [4.0]),
        t=[0],
        i=[2, 0, 1],
        b=[F, T],
    ),
    call(
        "lstmLayer",
        [np.ones((2, 2, 1)), [[0] * 4], [[0] * 4], [2, 0], [[8], [8]]],
        [[2.0], [0]],
        t=[0],
        i=[0, 0, 2, 0, 0],
        b=[F, T, F, T, F, F, F, T],
    ),
    call(
        "lstmLayer_bp",
        [[[[0]]], [[0] * 4], [[0] * 4], [[8]], [[1]]],
        ([[[0.0]]], [[0.0] * 4], [[0.0] * 4], [[0.5]]),
        t=[0],
        i=[0, 0, 2, 0, 0],
        b=[F, F, F, T, F, F, F, T],
    ),
]


@pytest.mark.parametrize(("name", "inputs", "lists", "expected"), CALLS)
def test_a_call_has_its_later_meaning(name, inputs, lists, expected):
    inputs = list(map(np.asarray, inputs))
    for _ in range(2):  # the second time, the call may be on the fast path
        results = declops.execute(name, inputs, **lists)
        for y, wanted in zip(
            results, expected if type(expected) is tuple else [expected], strict=True
        ):
            assert_allclose(y, np.asarray(wanted), 1e-9, 1e-12, strict=True)


@pytest.mark.parametrize(
    ("name", "inputs", "lists", "message"),
    [
        call("matmul", [X, W], "beta is 1.0", t=[1, 1]),
        call("conv1d", [ROW, ROW], "must be 0, 1 or 2", i=[5, 1, 0, 1, 3, 0]),
        call("gruCell", [X] * 6, "but 6 came"),
        call("reduce_dot_bp", [X, X, 1], "the b_args are", b=[T]),
        call("randomuniform", [[2]], "dtype must be", i=[9]),
        call("image_resize", [CUBE, [2, 2]], "may change mode", i=[0, 0]),
        call("resize_bilinear", [CUBE, [2, 2]], "exclude each other", b=[T, T]),
        call("lstmLayer", [CUBE, X, X], "go together", t=[0], i=[3, 0, 2, 0, 0]),
        call(
            "lstmLayerCell",
            [[1], [[0] * 4], [[0] * 4], [0], [8]],
            "needs 1 more",
            t=[0, 1],
            i=[3, 0, 0],
        ),
    ],
)
def test_or_it_is_refused(name, inputs, lists, message):
    with pytest.raises(OpError, match=message):
        declops.execute(name, inputs, **lists)


def test_a_uniform_draw_takes_its_bounds_and_seed():
    first, second = (
        declops.execute("randomuniform", [[99], 5, 6], [], [5, 3])[0] for _ in range(2)
    )
    assert first.dtype == np.float32 and (first == second).all() and (first // 1 == 5).all()


def test_lists_take_their_size_and_axis():
    assert len(declops.execute("create_list", [3, [2]], b_args=[T])[0]) == 3
    assert_allclose(list(declops.execute("unstack_list", [X], [], [1])[0]), X.T)


@pytest.mark.parametrize("options", [{"rng": 5}, {"seed": 5}])
def test_the_gradient_of_dropout_has_its_mask(options):
    ones = np.ones(200)
    (grad,) = declops.execute("dropout_bp", [ones, ones], [0.5], **options)
    assert_allclose(grad, declops.execute("dropout", [ones], [0.5], **options)[0])
