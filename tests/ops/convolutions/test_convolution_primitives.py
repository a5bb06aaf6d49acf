"""Every algorithm of the convolution primitives, on random geometries and non-finite values."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pytest

import declops
from declops import OpError, Status, ops
from declops.ops.convolutions._algorithms import padding, passes
from declops.planning import Tensor
from declops.planning.epilogue import Epilogue
from declops.planning.plan import Plan
from declops.planning.recording import Recording
from declops.planning.view import Buffer
from declops.schema.arguments import resolve_arguments
from declops.schema.expansion import expand
from declops.testing.cases.convolutions import convolution_primitives as exact

TOLERANCES = {"float32": 1e-5, "float64": 1e-13}


@pytest.fixture(autouse=True)
def offer_every_algorithm(monkeypatch):
    monkeypatch.setattr(passes, "_HOPELESS", np.inf)


def by_each_algorithm(planner, *arrays):
    """The results of `planner(*tensors)`, under the name of each algorithm that it offers."""

    def run(overrides):
        with Recording(arrays) as recording:
            recording.overrides = overrides
            tensors = [
                Tensor(
                    Buffer(operand=k), x.dtype, x.shape, tuple(s // x.itemsize for s in x.strides)
                )
                for k, x in enumerate(arrays)
            ]
            results = planner(*tensors)
        plan = Plan(recording, results if isinstance(results, list | tuple) else [results])
        return plan.run(arrays), recording.choices.get("algorithm")

    results, choice = run({})
    if choice is None:
        return {"reference": results}
    return {name: run({"algorithm": name})[0] for name in choice.candidates}


def channels_last(x):
    return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)


def reversed_with_gaps(x):
    view = np.zeros([*x.shape[:-1], 2 * x.shape[-1]], x.dtype)[:, ::-1, ..., ::-2]
    view[...] = x
    return view


class Layer(NamedTuple):
    src: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    diff_dst: np.ndarray
    arguments: dict


def make_layer(rng, src_shape, weights_shape, dtype="float32", layout=channels_last, **arguments):
    window = resolve_arguments(ops.convolution_forward.descriptor, (), (), arguments)
    del window["activation"]
    counts = exact.window_counts(src_shape[2:], weights_shape[2:], **window)
    shapes = src_shape, weights_shape, weights_shape[:1], (src_shape[0], weights_shape[0], *counts)
    src, weights, bias, diff_dst = (rng.standard_normal(shape).astype(dtype) for shape in shapes)
    return Layer(layout(src), weights, bias, layout(diff_dst), window)


def random_layer(seed):
    rng = np.random.default_rng(seed)

    def pick(*values):
        return values[rng.integers(len(values))]

    rank, kind = pick(1, 2, 2, 2, 3), pick("any", "any", "3x3", "depthwise")
    groups, ins, outs = pick(1, 1, 2, 3), pick(1, 2, 3, 8, 17, 35), pick(1, 3, 8, 16, 21, 70)
    taps = [pick(1, 1, 2, 3, 4, 5) for _ in range(rank)]
    strides = [pick(1, 1, 2, 3, 4) for _ in range(rank)]
    if kind == "3x3":
        taps[-2:], strides[-2:] = [3] * min(rank, 2), [1] * min(rank, 2)
    if kind == "depthwise":
        groups, ins, outs = pick(1, 5, 16, 43), 1, pick(1, 1, 2)
    dilations = [pick(1, 1, 1, 2, 3) for _ in range(rank)]
    pads = [(pick(0, 0, 1, 2, 5), pick(0, 0, 1, 3)) for _ in range(rank)]
    lengths = [
        max((k - 1) * d + 1 - sum(p), 1) + pick(0, 1, 4, (300, 19, 6)[rank - 1])
        for k, d, p in zip(taps, dilations, pads, strict=True)
    ]
    layer = make_layer(
        rng,
        (pick(0, 1, 1, 1, 2, 2, 3), groups * ins, *lengths),
        (groups * outs, ins, *taps),
        pick("float32", "float32", "float64"),
        pick(channels_last, channels_last, np.asarray, reversed_with_gaps),
        strides=strides,
        padding=pads,
        dilations=dilations,
        groups=groups,
    )
    return layer._replace(
        weights=pick(np.asarray, channels_last, reversed_with_gaps)(layer.weights)
    )


def assert_matches(name, got, wanted):
    finite = np.isfinite(wanted)
    tolerance = TOLERANCES[got.dtype.name] * max(np.abs(wanted[finite]).max(initial=0), 1)
    np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance, err_msg=name)


def calls_of(layer):
    """For each pass: the op, its inputs and its arguments."""
    src, weights, bias, diff_dst, window = layer
    return [
        (ops.convolution_forward, [src, weights, bias], window | {"activation": "relu"}),
        (ops.convolution_backward_data, [diff_dst, weights], window | {"src_size": src.shape[2:]}),
        (
            ops.convolution_backward_weights,
            [src, diff_dst],
            window | {"kernel_size": weights.shape[2:]},
        ),
    ]


def results_of(op, inputs, arguments):
    return by_each_algorithm(lambda *tensors: expand(op.descriptor, tensors, arguments), *inputs)


def check_passes(layer):
    """Gives the algorithms that were tried."""
    tried = set()
    for op, inputs, arguments in calls_of(layer):
        with np.errstate(invalid="ignore"):
            wanted = getattr(exact, op.name)(*[x.astype(float) for x in inputs], **arguments)
        for name, results in results_of(op, inputs, arguments).items():
            tried.add(name)
            for got, expected in zip(results, [wanted] if op._returns_one else wanted, strict=True):
                assert_matches(f"{op.name} by {name}", got, expected)
    return tried


@pytest.mark.parametrize("seed", range(120))
def test_random_geometries(seed):
    check_passes(random_layer(seed))


@pytest.mark.parametrize("seed", range(500, 520))
def test_the_reference_kernel_by_itself(seed, monkeypatch):
    monkeypatch.setattr(passes, "_pick", lambda *_: None)
    assert check_passes(random_layer(seed)) == {"reference"}


@pytest.mark.parametrize("seed", range(600, 630))
def test_a_frame_that_is_padded_by_itself(seed, monkeypatch):
    monkeypatch.setattr(padding, "_pads_only_frame", lambda *_: True)
    check_passes(random_layer(seed))
    test_fused_residual(seed)


@pytest.mark.parametrize("seed", range(1000, 1060))
def test_non_finite_values_reach_only_their_own_sums(seed):
    layer, rng = random_layer(seed), np.random.default_rng(seed)
    spoilt = (layer.src, layer.weights, layer.diff_dst)[seed % 3]
    for value in [np.inf, -np.inf, np.nan] * bool(spoilt.size):
        spoilt[tuple(rng.integers(spoilt.shape))] = value
    check_passes(layer)


LARGE = {
    "many terms and columns": ((1, 300, 9, 8), (270, 300, 3, 3), {"padding": 1}),
    "many tiles": ((2, 20, 45, 50), (24, 20, 3, 3), {"padding": 1}),
    "first layer": ((1, 3, 120, 90), (20, 3, 7, 7), {"strides": 2, "padding": 3}),
    "patches": ((2, 3, 50, 50), (40, 3, 16, 16), {"strides": 16}),
    "pointwise": ((2, 256, 17, 17), (72, 256, 1, 1), {}),
    "depthwise": ((8, 67, 13, 14), (67, 1, 5, 5), {"padding": 2, "groups": 67}),
    "groups of 2": ((2, 6, 5, 11), (6, 2, 3, 2), {"padding": 1, "groups": 3}),
    "groups of 4": ((9, 68, 7, 19), (68, 4, 3, 3), {"padding": 1, "groups": 17}),
    "strided groups of 8": ((2, 40, 9, 10), (40, 8, 3, 5), {"strides": 2, "groups": 5}),
    "strided depthwise": ((7, 78, 15, 9), (78, 1, 3, 3), {"strides": 2, "groups": 78}),
    "small groups": ((2, 24, 11, 10), (30, 4, 3, 3), {"padding": 1, "groups": 6}),
    "few planes": ((2, 3, 30, 29), (22, 3, 3, 3), {"padding": 1}),
    "few pixels": ((2, 19, 5, 4), (50, 19, 3, 3), {"padding": 1}),
    "long signal": ((1, 2, 5000), (2, 1, 9), {"strides": 2, "groups": 2}),
    "volume": ((1, 20, 5, 9, 9), (20, 20, 3, 3, 3), {"padding": 1}),
}


@pytest.mark.parametrize("layout", [channels_last, np.asarray])
@pytest.mark.parametrize("name", LARGE)
def test_layers_of_several_blocks(name, layout):
    src, weights, arguments = LARGE[name]
    check_passes(make_layer(np.random.default_rng(0), src, weights, layout=layout, **arguments))


@pytest.mark.parametrize("layout", [channels_last, np.asarray])
@pytest.mark.parametrize("name", ["few planes", "few pixels"])
def test_padding_is_not_multiplied_by_an_infinity(name, layout):
    src, weights, arguments = LARGE[name]
    layer = make_layer(np.random.default_rng(0), src, weights, layout=layout, **arguments)
    layer.weights[-1, -1, 0, 0] = layer.diff_dst[-1, -1, 0, 0] = -np.inf
    check_passes(layer)


@pytest.mark.parametrize("name", LARGE)
def test_bits_do_not_depend_on_the_threads(name):
    src, weights, arguments = LARGE[name]
    calls = calls_of(make_layer(np.random.default_rng(0), src, weights, **arguments))
    original, found = declops.get_num_threads(), []
    try:
        for threads in 1, 3, 16:
            declops.set_num_threads(threads)
            found.append([results_of(*call) for call in calls])
    finally:
        declops.set_num_threads(original)
    np.testing.assert_equal(found[1:], found[:1] * 2)


def test_every_algorithm_is_offered_somewhere():
    layer = make_layer(np.random.default_rng(0), (1, 4, 6, 6), (4, 1, 3, 3), groups=4)
    assert check_passes(layer) == {"direct", "depthwise", "spreading", "winograd2", "winograd4"}


@pytest.mark.parametrize("seed", range(2000, 2090))
def test_fused_residual(seed):
    src, weights, bias, residual, window = random_layer(seed)
    wanted = exact.convolution_forward(src.astype(float), weights, bias, **window, activation=None)
    slope = 0.5 * (seed % 3)

    def fused(src, weights, bias, residual):
        Recording.current().prefers_channels_last = seed % 2
        epilogue = Epilogue(None, residual, partial(ops.lrelu, alpha=slope) if slope else ops.relu)
        return passes.convolve(src, weights, bias, **window, epilogue=epilogue)

    sums = wanted + residual
    for name, (got,) in by_each_algorithm(fused, src, weights, bias, residual).items():
        assert_matches(name, got, np.where(sums < 0, slope * sums, sums))
        assert np.moveaxis(got, 1, -1).flags.c_contiguous or not seed % 2


def test_overflow_within_winograd_does_not_show():
    layer = make_layer(np.random.default_rng(0), (1, 8, 8, 8), (8, 8, 3, 3))
    layer.src[...] = np.sign(layer.src) * 3e38
    layer.weights[...] *= 1e-3
    layer.diff_dst[...] *= 1e-3
    check_passes(layer)


def test_results_lie_like_the_data():
    src, weights = np.ones((2, 3, 5, 5)), np.ones((4, 3, 2, 2))
    for layout in np.asarray, channels_last:
        dst = ops.convolution_forward(layout(src), weights)
        diff_src = ops.convolution_backward_data(dst, weights, src_size=5)
        assert (dst.strides, diff_src.strides) == (layout(dst.copy()).strides, layout(src).strides)


def test_long_weight_sums_stay_accurate():
    src = np.full((16, 2, 1 << 16), 0.3, np.float32)
    op = ops.convolution_backward_weights
    for groups in 1, 2:
        arguments = resolve_arguments(op.descriptor, (), (), {"kernel_size": 1, "groups": groups})
        for diff_weights, diff_bias in results_of(op, [src, src], arguments).values():
            np.testing.assert_allclose(diff_weights, 0.09 * (1 << 20), 1e-5)
            np.testing.assert_allclose(diff_bias, 0.3 * (1 << 20), 1e-5)


@pytest.mark.parametrize(
    ("arguments", "wanted"),
    [
        ({"strides": (1 << 63) - 1}, [21]),
        ({"strides": 1 << 59, "padding": 1 << 59}, [0, 21, 0]),
        ({"dilations": 1 << 60, "padding": [(1 << 60, 0)]}, [10, 20, 30]),
    ],
)
def test_huge_steps(arguments, wanted):
    src, weights = np.array([[[1.0, 2, 3]]]), np.array([[[1.0, 10]]])
    dst = ops.convolution_forward(src, weights, **arguments)
    assert dst.ravel().tolist() == wanted
    diff_src = ops.convolution_backward_data(dst, weights, src_size=3, **arguments)
    diff_weights, _ = ops.convolution_backward_weights(src, dst, kernel_size=2, **arguments)
    assert (diff_src * src).sum() == (diff_weights * weights).sum() == (dst * dst).sum()


def test_an_image_of_only_padding_gives_the_bias():
    dst = ops.convolution_forward(np.ones((1, 1, 0)), [[[np.inf]]], [5.0], padding=1)
    assert dst.tolist() == [[[5, 5]]]


@pytest.mark.parametrize("activation", ["elu", "lrelu", "sigmoid"])
def test_any_activation_can_follow(activation):
    src, weights, bias, _, _ = make_layer(np.random.default_rng(0), (2, 3, 9), (4, 3, 2))
    wanted = declops.registry[activation](ops.convolution_forward(src, weights, bias))
    got = ops.convolution_forward(src, weights, bias, activation=activation)
    np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize(
    ("shapes", "arguments", "status", "words"),
    [
        ([(1, 1), (1, 1)], {}, Status.BAD_RANK, "1 to 3 spatial"),
        ([(1, 1, 4), (1, 1, 2, 2)], {}, Status.BAD_RANK, "ranks must match"),
        ([(1, 3, 4), (2, 4, 2)], {}, Status.BAD_SHAPE, "4 input channels, but src has 3"),
        ([(1, 3, 4), (2, 1, 2)], {"groups": 2}, Status.BAD_SHAPE, "3 channels of src"),
        ([(1, 1, 4), (0, 1, 2)], {}, Status.BAD_SHAPE, "must not be empty"),
        ([(1, 1, 4), (2, 1, 2), (3,)], {}, Status.BAD_SHAPE, r"bias has shape \(3,\)"),
        ([(1, 1, 6), (1, 1, 3)], {"strides": 4, "dilations": 3}, Status.BAD_SHAPE, "6 .* needs 7"),
        ([(1, 1, 4), (1, 1, 2)], {"strides": 0}, Status.BAD_PARAMS, "strides must be at least 1"),
        ([(1, 1, 4), (1, 1, 2)], {"strides": (1, 1)}, Status.BAD_PARAMS, "each of 1 axes"),
        ([(1, 1, 4), (1, 1, 2)], {"padding": [(0, -1)]}, Status.BAD_PARAMS, "not be negative"),
        ([(1, 1, 4), (1, 1, 2)], {"padding": 1 << 62}, Status.BAD_PARAMS, r"limit is 2\^61"),
        ([(1, 1, 4), (1, 1, 2)], {"padding": 1 << 58}, Status.BAD_SHAPE, "too large"),
        ([(1, 1, 4), (1, 1, 2)], {"activation": "rellu"}, Status.BAD_PARAMS, "did you mean relu"),
        ([(1, 1, 4), (1, 1, 2)], {"activation": "softmax"}, Status.BAD_PARAMS, "elementwise"),
    ],
)
def test_refusals(shapes, arguments, status, words):
    with pytest.raises(OpError, match=words) as caught:
        ops.convolution_forward(*map(np.ones, shapes), **arguments)
    assert caught.value.status == status


def test_diff_dst_must_have_the_shape_of_dst():
    src, weights, diff_dst = np.ones((2, 1, 5)), np.ones((1, 1, 2)), np.ones((2, 1, 3))
    with pytest.raises(OpError, match=r"\(2, 1, 3\), but the convolution gives \(2, 1, 4\)"):
        ops.convolution_backward_data(diff_dst, weights, src_size=5)
    with pytest.raises(OpError, match=r"\(1, 1, 3\), but the convolution gives \(2, 1, 3\)"):
        ops.convolution_backward_weights(src, diff_dst[:1], kernel_size=3)
