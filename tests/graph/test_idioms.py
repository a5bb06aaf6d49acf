"""Ops that are written out in simple ones are found, and give what the function gives."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import erf, expit

import declops
from declops import ops


def names(function, *inputs):
    graph = str(declops.compile(function).graph(*inputs))
    return [name for name in re.findall(r"= (\w+)\(", graph) if name not in ("getitem", "reshape")]


def check(function, inputs, atol=1e-5):
    with np.errstate(invalid="ignore"):
        assert_allclose(
            declops.compile(function)(*inputs), function(*inputs), 1e-4, atol, strict=True
        )


def mean(x):
    return x.mean(-1, keepdims=True)


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


ROOT = (2 / np.pi) ** 0.5
LAYERS = [
    (["silu"], lambda x, w: x * expit(x)),
    (["silu"], lambda x, w: x / (1 + np.exp(-x))),
    (["silu", "multiply"], lambda x, w: w * x * (1 / (np.exp(-x) + 1))),
    (["gelu"], lambda x, w: 0.5 * x * (1 + erf(x / 2**0.5))),
    (["gelu"], lambda x, w: x * (erf(x * 0.5**0.5) + 1) / 2),
    (["gelu"], lambda x, w: 0.5 * x * (1 + np.tanh(ROOT * (x + 0.044715 * x**3)))),
    (["gelu"], lambda x, w: x * (0.5 + 0.5 * np.tanh(x * ROOT * (1 + 0.044715 * x * x)))),
    (["softmax"], lambda x, w: softmax(x, 0)),
    (["rms_norm"], lambda x, w: x / np.sqrt(mean(x * x) + 1e-5)),
    (["rms_norm"], lambda x, w: w * (x * (mean(x**2) + 1e-6) ** -0.5)),
    (["rms_norm"], lambda x, w: x * w[None] / np.sqrt(np.square(x).sum(1, keepdims=True) / 16 + 1)),
    (["rms_norm", "add"], lambda x, w: x * np.reciprocal(np.sqrt(mean(x * x) + 0.1)) + w),
    (["layer_norm"], lambda x, w: w * (x - mean(x)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) + w),
    (["layer_norm"], lambda x, w: (x - mean(x)) / np.sqrt(mean((x - mean(x)) ** 2) + 0.1) * w),
]
NEAR_MISSES = [
    lambda x, w: x * expit(1.702 * x),
    lambda x, w: x / (2 + np.exp(-x)),
    lambda x, w: 0.5 * x * (1 + erf(x / 1.414)),
    lambda x, w: 0.5 * x * (1 - erf(x / 2**0.5)),
    lambda x, w: x / (np.sqrt(mean(x * x)) + 0.1),
    lambda x, w: x / np.sqrt((x * x).sum(-1, keepdims=True) + 0.1),
    lambda x, w: x / np.sqrt(x.var(-1, keepdims=True) + 0.1),
    lambda x, w: (x - mean(x)) / np.sqrt(x.var(-1, keepdims=True, ddof=1) + 0.1),
    lambda x, w: (x - x.mean(0, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 0.1),
    lambda x, w: np.exp(x) / np.exp(x).sum(-1, keepdims=True),
]


@pytest.fixture(params=["float32", "float64"])
def data(request, rng):
    return [(1 + rng.standard_normal(shape)).astype(request.param) for shape in ((16, 16), 16)]


@pytest.mark.parametrize(("expected", "function"), LAYERS)
def test_a_layer_is_found(data, expected, function):
    assert names(function, *data) == expected
    check(function, data)


@pytest.mark.parametrize("function", NEAR_MISSES)
def test_a_near_miss_is_left(data, function):
    assert {"silu", "gelu", "softmax", "rms_norm", "layer_norm"}.isdisjoint(names(function, *data))
    check(function, data)


BAND = np.tri(20, 23, 1, bool)
ATTENTIONS = [
    lambda q, k, v, m: softmax(q @ k.mT / 3) @ v,
    lambda q, k, v, m: ops.softmax((q * 0.3) @ k.swapaxes(2, 3) + m) @ v,
    lambda q, k, v, m: softmax(0.5 * ops.matmul(q, k, transpose_y=True) + m[0, 0] + m) @ v,
    lambda q, k, v, m: softmax(np.where(BAND, q @ k.mT, -np.inf)) @ v,
    lambda q, k, v, m: softmax(np.where(m[..., :1, :].mT[:, :, :20] > 0, -1e9, q @ k.mT * 0.2)) @ v,
    lambda q, k, v, m: softmax(q[0, 0] @ k[0, 0].T) @ v[0, 0],
    lambda q, k, v, m: softmax(q @ k[:, :1].mT + m) @ v[:, :1],
    lambda q, k, v, m: softmax(q[:, :, :1] @ k.mT) @ v,
    lambda q, k, v, m: v.mT @ softmax(k @ q.mT, -2),
    lambda q, k, v, m: np.einsum("bhqk,bhke->bqhe", softmax(np.einsum("bhqd,bhkd->bhqk", q, k)), v),
]


@pytest.fixture
def heads(rng):
    shapes = (2, 3, 20, 8), (2, 3, 23, 8), (2, 3, 23, 5), (2, 1, 1, 23)
    return [rng.standard_normal(shape) for shape in shapes]


@pytest.mark.parametrize("function", ATTENTIONS)
def test_attention_is_found(heads, rng, function):
    found = names(function, *heads)
    assert "literal_attention" in found and "softmax" not in found
    check(function, heads, 1e-12)

    def loss(*inputs):
        return (function(*inputs) ** 2).sum()

    directions = [rng.standard_normal(x.shape) for x in heads]
    ahead, behind = (
        loss(*[x + h * d for x, d in zip(heads, directions, strict=True)]) for h in (1e-6, -1e-6)
    )
    gradient = declops.grad(loss, (0, 1, 2, 3))
    slope = sum(map(np.vdot, gradient(*heads), directions))
    assert_allclose(slope, (ahead - behind) / 2e-6, 1e-6)
    assert "literal_attention_bp" in names(gradient, *heads)


@pytest.mark.parametrize("function", ATTENTIONS)
@pytest.mark.parametrize("poisoned", range(4))
def test_written_attention_keeps_its_nans(heads, function, poisoned):
    heads[poisoned][0, 0, -1] = -np.inf if poisoned == 3 else np.nan
    check(function, heads)


def test_weights_that_are_returned_are_left(heads):
    def function(q, k, v, m):
        weights = softmax(q @ k.mT)
        return weights @ v, weights

    assert names(function, *heads).count("matmul") == 2


def test_the_profile_has_totals_by_op(heads):
    profile = declops.compile(lambda q, k, v, m: q @ k.mT @ v + 1).profile(*heads)
    products = [seconds for text, seconds in profile if "= matmul" in text]
    assert len(products) == 2 and profile.by_op["matmul"] == sum(products)
    assert "By op" in repr(profile)


def by_channel(vector):
    return vector[:, None, None]


NORMALISATIONS = [
    lambda y, m, v, s, o: ops.batchnorm(y, m, v, s, o, axis=1),
    lambda y, m, v, s, o: ops.fused_batch_norm(y, s, o, m, v, channels_last=False)[0],
    lambda y, m, v, s, o: (y - by_channel(m)) / np.sqrt(by_channel(v)) * by_channel(s) + 1,
    lambda y, m, v, s, o: by_channel(o) - 2 * ops.batchnorm(y, by_channel(m), by_channel(v)),
    lambda y, m, v, s, o: y * s,  # along the rows, so it cannot join the weights
]


@pytest.mark.parametrize("normalise", NORMALISATIONS)
def test_a_batch_normalisation_joins_its_convolution(rng, normalise):
    x, w = rng.standard_normal((2, 16, 16, 16)), rng.standard_normal((16, 16, 3, 3))
    bias, *statistics = rng.uniform(1, 2, (5, 16))

    def block(x):
        return ops.relu(normalise(ops.conv2d(x, w, bias, padding=1), *statistics) + x)

    check(block, [x], 1e-9)
    _, _, *followers, _ = str(declops.compile(block).graph(x)).splitlines()
    assert all("fused into" in line for line in followers)
