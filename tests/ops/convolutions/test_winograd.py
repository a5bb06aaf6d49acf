"""Winograd's algorithm on data that its transforms would spoil."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import declops
from declops import ops

MARKERS = [1e3, -9999, 1e9, 1e30]


def windows(x, padding=0):
    margins = [(0, 0), (0, 0), (padding, padding), (padding, padding)]
    return sliding_window_view(np.pad(x.astype(float), margins), (3, 3), (2, 3))


def exact(x, w, padding=0, groups=1):
    pairs = zip(np.split(x, groups, 1), np.split(w.astype(float), groups), strict=True)
    parts = [
        np.einsum("nchwij,ocij->nohw", windows(a, padding), b, optimize=True) for a, b in pairs
    ]
    return np.concatenate(parts, 1)


def by(algorithm, op, *inputs, **arguments):
    desc = op.primitive_desc(inputs, **arguments)._with_choices({"algorithm": algorithm})
    assert algorithm in desc.implementation
    return declops.Primitive(desc).execute(inputs)[0]


@pytest.fixture(params=["winograd2", "winograd4"])
def algorithm(request):
    return request.param


@pytest.mark.parametrize("marker", MARKERS)
def test_a_marker_leaves_the_windows_without_it_alone(marker):
    x, w = np.ones((1, 32, 26, 26), np.float32), np.ones((32, 32, 3, 3), np.float32)
    x[0, 0, 5, 5] = marker
    assert_allclose(ops.conv2d(x, w), exact(x, w), 1e-5, 1e-3)


@pytest.mark.parametrize("marker", MARKERS)
@pytest.mark.parametrize(("channels", "groups", "padding"), [(35, 1, 0), (70, 1, 1), (32, 8, 2)])
def test_markers_anywhere(rng, threads, algorithm, marker, channels, groups, padding):
    x = rng.standard_normal((2, channels, 15, 18), np.float32)
    w = rng.standard_normal((channels, channels // groups, 3, 3), np.float32) / 8
    is_marked = rng.random(x.shape) < 0.02 / channels
    is_marked[0, :, 7, :9] = is_marked[1, :, -1, -1] = True
    x[is_marked] = marker
    clean = exact(is_marked, np.ones_like(w), padding, groups) == 0
    arguments = {"padding": padding, "groups": groups}
    found = by(algorithm, ops.convolution_forward, x, w, **arguments)
    assert_allclose(found[clean], exact(x, w, padding, groups)[clean], 0, 1e-3)
    assert (abs(found - exact(x, w, padding, groups)) <= 1e-3 + 1e-5 * abs(marker)).all()
    threads(5)
    assert_array_equal(by(algorithm, ops.convolution_forward, x, w, **arguments), found)


def test_a_marker_in_the_gradient_of_the_result(rng, algorithm):
    grad = rng.standard_normal((1, 32, 14, 14), np.float32)
    w = rng.standard_normal((32, 40, 3, 3), np.float32)
    grad[0, 3, 6, 6] = 1e9
    found = by(algorithm, ops.convolution_backward_data, grad, w, src_size=16)
    assert_allclose(found, exact(grad, w.swapaxes(0, 1)[..., ::-1, ::-1], 2), 1e-5, 1e-3)


def test_a_marker_beside_a_channel_of_another_scale(rng, algorithm):
    x = rng.standard_normal((1, 32, 14, 14), np.float32)
    w = rng.standard_normal((32, 32, 3, 3), np.float32)
    x[:, 0] *= 1e9
    w[:, 0] /= 1e9
    x[0, 1, 6, 6] = 1e9
    assert_allclose(by(algorithm, ops.convolution_forward, x, w), exact(x, w), 1e-5, 1e-3)


def test_a_marker_under_a_weight_of_0_and_on_a_background_of_0(algorithm):
    x, w = np.zeros((1, 32, 14, 14), np.float32), np.zeros((32, 32, 3, 3), np.float32)
    w[:, :, 1, 1], x[0, :, 6, 6] = 0.3, 1e9
    assert_allclose(by(algorithm, ops.convolution_forward, x, w), exact(x, w), 1e-5, 0)


def test_a_marker_in_a_volume(rng, algorithm):
    x = rng.standard_normal((1, 20, 4, 10, 10), np.float32)
    w = rng.standard_normal((24, 20, 3, 3, 3), np.float32)
    x[0, 2, 0, 4, 4] = 1e9
    slices = [sum(exact(x[:, :, d + k], w[:, :, k]) for k in range(3)) for d in range(2)]
    assert_allclose(by(algorithm, ops.convolution_forward, x, w), np.stack(slices, 2), 1e-5, 1e-3)


def test_a_masked_marker_leaves_the_gradient_of_the_weights_alone(rng):
    x = rng.standard_normal((2, 32, 14, 14), np.float32)
    grad = rng.standard_normal((2, 32, 12, 12), np.float32)
    x[0, :, 6, 6], grad[0, :, 4:7, 4:7], x[1, 5, 0, 0] = 1e9, 0, 1e9
    found = by("winograd4", ops.convolution_backward_weights, x, grad, kernel_size=3)
    assert_allclose(found, np.einsum("nchwij,nohw->ocij", windows(x), grad), 1e-5, 1e-3)


@pytest.mark.parametrize("kind", ["offset", "heavy tails", "rectified", "stripes"])
def test_hard_data_is_far_within_the_stated_bound(rng, algorithm, kind):
    x = rng.standard_normal((2, 64, 32, 32), np.float32)
    w = rng.standard_normal((64, 64, 3, 3), np.float32)
    w -= w.mean((1, 2, 3), keepdims=True)
    x = {
        "offset": x + 255,
        "heavy tails": x * np.exp(2 * x[:, :1]),
        "rectified": np.maximum(x - 1, 0),
        "stripes": np.sign(x) * np.float32([1, 30, 1, 1])[np.arange(32) % 4],
    }[kind]
    nearby = sliding_window_view(np.pad(abs(x), [(0, 0), (0, 0), (5, 5), (5, 5)]), (11, 11), (2, 3))
    bound = 1e-5 * exact(nearby.max((4, 5)), abs(w))
    assert (abs(by(algorithm, ops.convolution_forward, x, w) - exact(x, w)) <= bound).all()


@pytest.mark.parametrize("channels", [16, 512])
def test_the_stated_bound_holds_where_all_channels_round_alike(rng, algorithm, channels):
    x = np.repeat(rng.choice(np.float32([-0.7, 0.7]), (1, 1, 16, 16)), channels, 1)
    w = np.zeros((32, channels, 3, 3), np.float32)
    w[:, :, 0, 0] = rng.random((32, 1))
    error = abs(by(algorithm, ops.convolution_forward, x, w) - exact(x, w))
    assert (error <= 1.1e-5 * (channels + 40) * exact(abs(x), abs(w))).all()
