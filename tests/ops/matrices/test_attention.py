"""Attention at the edges of its tiles and chunks, and what a mask must keep out."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import declops
from declops import OpError, ops
from declops.testing.cases.matrices import attention as reference


def operands(rng, heads, groups, queries, keys, width=8, values=8, dtype="float32"):
    shapes = (heads, queries, width), (groups, keys, width), (groups, keys, values)
    return [rng.standard_normal((2, *shape)).astype(dtype) for shape in shapes]


def masks(rng, heads, queries, keys):
    yield None
    yield rng.random((2, 1, 1, keys)) < 0.7
    yield rng.random((queries, 1)) < 0.7
    yield abs(np.arange(queries)[:, None] - np.arange(keys)) < 9
    yield rng.standard_normal((keys, queries, heads)).T
    yield np.where(rng.random((queries, keys)) < 0.5, 0, np.finfo("float32").min)


@pytest.mark.parametrize("queries", [1, 2, 7, 33, 131])
@pytest.mark.parametrize("keys", [1, 17, 97, 260])
def test_every_mask_at_every_edge(rng, queries, keys):
    q, k, v = operands(rng, 4, 2, queries, keys, *rng.choice([1, 5, 16, 40], 2))
    grad, wide = rng.standard_normal((*q.shape[:3], v.shape[3]), "float32"), np.float64
    for mask, causal in itertools.product(masks(rng, 4, queries, keys), [False, True]):
        if mask is not None and mask.min() < -1e30:  # a row of these alone absorbs its scores
            mask[:, 0] = 0
        rest = mask, rng.integers(0, keys + 1, 2) if rng.random() < 0.5 else None
        exact = {"causal": causal, "scale": None}
        expected = reference.attention(*map(wide, (q, k, v)), *rest, **exact)
        assert_allclose(ops.attention(q, k, v, *rest, causal=causal), expected, atol=2e-5)
        expected = reference.attention_bp(*map(wide, (q, k, v)), *rest, wide(grad), **exact)
        for got, wanted in zip(
            ops.attention_bp(q, k, v, *rest, grad, causal=causal), expected, strict=True
        ):
            assert_allclose(got, wanted, 1e-4, 1e-4)


@pytest.mark.parametrize("queries", [1, 3, 70])
@pytest.mark.parametrize("garbage", [np.nan, np.inf])
@pytest.mark.parametrize("how", ["mask", "float mask", "lengths"])
def test_a_masked_key_has_no_effect(rng, queries, garbage, how):
    q, k, v = operands(rng, 2, 2, queries, 120)
    keep = np.arange(120) < 101
    hiding = {
        "mask": {"mask": keep},
        "float mask": {"mask": np.where(keep, 0, -np.inf)},
        "lengths": {"lengths": [101, 101]},
    }[how]
    both = declops.value_and_grad(lambda *xs: (ops.attention(*xs, **hiding) ** 2).sum(), (0, 1, 2))
    value, grads = both(q, k, v)
    k[:, :, 101:] = v[:, :, 101:] = garbage
    dirty_value, dirty_grads = both(q, k, v)
    assert_allclose(dirty_value, value, 1e-5)
    for got, wanted in zip(dirty_grads, grads, strict=True):
        assert_allclose(got, wanted, 1e-4, 1e-5)


@pytest.mark.parametrize("length", [3, 90])
def test_a_nan_reaches_just_the_later_queries(rng, length):
    q, k, v = operands(rng, 1, 1, length, length)
    v[0, 0, length - 2, 1] = k[1, 0, length - 2, 1] = np.nan
    expected = np.zeros(q.shape, bool)
    expected[0, 0, -2:, 1] = expected[1, 0, -2:] = True
    assert_array_equal(np.isnan(ops.attention(q, k, v, causal=True)), expected)


@pytest.mark.parametrize("queries", [1, 40])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_narrow_cache_is_read_as_it_is(rng, plan_of, queries, dtype):
    q, *cache = operands(rng, 2, 1, queries, 300, 24, 19)
    cache = [x.astype(dtype) for x in cache]
    assert_array_equal(ops.attention(q, *cache), ops.attention(q, *map(np.float32, cache)))
    assert len(plan_of(ops.attention, q, *cache).kernels) == 1


def test_one_graph_serves_a_cache_as_it_fills(rng):
    q, k, v = operands(rng, 2, 1, 1, 9)
    step = declops.compile(lambda q, k, v, lengths: ops.attention(q, k, v, lengths=lengths))
    graph = step.graph(q, k, v, np.array([1, 1]))
    for n in range(1, 10):
        expected = ops.attention(q, k[:, :, :n], v[:, :, :n])
        assert_allclose(graph(q, k, v, np.array([n, n])), expected, 1e-5, 1e-6)


def test_huge_scores_do_not_overflow():
    q, k = np.float32([[[[1e18]] * 9]]), np.float32([[[[1e18], [2e18], [-1e18]]]])
    assert_array_equal(ops.attention(q, k, np.float32([[[[1], [2], [3]]]])), np.full(q.shape, 2))


@pytest.mark.parametrize("queries", [1, 20])
def test_huge_values_do_not_overflow(queries):
    q, k = np.zeros((1, 1, queries, 4), "float32"), np.zeros((1, 1, 300, 4), "float32")
    assert_allclose(ops.attention(q, k, k + 3e38), 3e38, 1e-5)


def test_no_step_holds_all_the_scores(plan_of):
    x = np.broadcast_to(np.float32(0), (1, 1, 1 << 14, 8)).copy()
    for op, inputs in (ops.attention, [x] * 3), (ops.attention_bp, [x] * 4):
        assert plan_of(op, *inputs).program.arena_bytes < 32 * x.nbytes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mask": np.ones((3, 5), int)}, "give bools"),
        ({"mask": np.ones((5, 3), bool)}, "must broadcast to"),
        ({"lengths": [5, 6]}, "lengths holds 6"),
        ({"k": np.ones((2, 3, 5, 8)), "v": np.ones((2, 3, 5, 8))}, "must divide"),
        ({"v": np.ones((2, 2, 4, 8))}, "v has shape"),
    ],
)
def test_refusals(rng, change, message):
    given = dict(zip("qkv", operands(rng, 4, 2, 3, 5), strict=True))
    with pytest.raises(OpError, match=message):
        ops.attention(**given | change)


def test_rope_is_accurate_at_far_positions():
    angle = 10**7 / 10000**0.5
    y = ops.rope(np.float32([[0, 1, 0, 0]]), [10**7])
    assert_allclose(y, [[0, np.cos(angle), 0, np.sin(angle)]], atol=1e-7)
