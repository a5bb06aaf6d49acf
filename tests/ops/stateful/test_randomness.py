"""The generator's bits against an independent Philox, and the distributions made from them."""

import collections
import math

import numpy as np
import pytest
from scipy import stats

import declops
from declops import OpError, RandomGenerator, Status, ops

WORD = 0xFFFFFFFF
SEED = 0x299F31D0A4093822


def philox(counter, key):
    (a, b, c, d), (k0, k1) = counter, key
    for _ in range(10):
        p, q = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = q >> 32 ^ b ^ k0, q & WORD, p >> 32 ^ d ^ k1, p & WORD
        k0, k1 = k0 + 0x9E3779B9 & WORD, k1 + 0xBB67AE85 & WORD
    return a, b, c, d


def stream(dtype, count, seed=SEED, draw=0, first=0):
    blocks = range(first, first + math.ceil(count * np.dtype(dtype).itemsize / 16))
    words = [philox((b & WORD, b >> 32, draw, 0), (seed & WORD, seed >> 32)) for b in blocks]
    return np.array(words, np.uint32).ravel().view(dtype)[:count]


@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [
        ((0, 0, 0, 0), (0, 0), (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
        ((WORD,) * 4, (WORD,) * 2, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
        (
            (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
            (0xA4093822, 0x299F31D0),
            (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
        ),
    ],
)
def test_the_reference_gives_the_known_answers_of_random123(counter, key, expected):
    assert philox(counter, key) == expected


def test_uniform_values_are_the_leading_bits_of_the_stream():
    rng = RandomGenerator(SEED)
    singles = ops.randomuniform([5001], dtype="float32", rng=rng)
    doubles = ops.randomuniform([1500], rng=rng)
    assert np.array_equal(singles * 2.0**24, stream(np.uint32, 5001) >> 8)
    assert np.array_equal(doubles * 2.0**52, stream(np.uint64, 1500, draw=1) >> 12)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_mask_compares_64_bits_with_the_probability(dtype):
    leading = stream(np.uint16, 9001).astype(int)
    rest = int(stream(np.uint64, 1, first=(1 << 63) + 8500)[0]) / 2**64
    for nudge in -1e-6, 1e-6:
        keep = (leading[8500] + rest + nudge) / 2**16
        kept = ops.dropout(np.ones(9001, dtype), keep=keep, rng=SEED) != 0
        decided = leading != leading[8500]
        assert np.array_equal(kept[decided], leading[decided] < leading[8500])
        assert kept[8500] == (nudge > 0)


def test_permutations_and_offsets_follow_the_stream():
    expected = []
    for k, bits in enumerate(stream(np.uint64, 300).tolist()):
        place = bits * (k + 1) >> 64
        expected.append(k)
        expected[k], expected[place] = expected[place], k
    assert ops.random_shuffle(np.arange(300), rng=SEED).tolist() == expected
    row, column = (bits * 99 >> 64 for bits in stream(np.uint64, 2).tolist())
    x = np.arange(10000).reshape(100, 100)
    assert ops.random_crop(x, [2, 2], rng=SEED)[0, 0] == x[row, column]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("op", "arguments", "law"),
    [
        (ops.randomuniform, {"low": -1, "high": 3}, stats.uniform(-1, 4)),
        (ops.random_normal, {"mean": 2, "stddev": 3}, stats.norm(2, 3)),
        (ops.random_exponential, {"rate": 4}, stats.expon(0, 0.25)),
    ],
)
def test_values_have_their_distribution_and_are_independent(op, arguments, law, dtype):
    ranks = law.cdf(op([200_000], dtype=dtype, rng=1, **arguments).astype(float))
    assert stats.kstest(ranks, "uniform").pvalue > 1e-3
    for lag in 1, 16, 1024:
        pairs = ranks[: 2 * lag * (ranks.size // (2 * lag))].reshape(-1, 2, lag)
        counts = np.histogram2d(pairs[:, 0].ravel(), pairs[:, 1].ravel(), 10, [(0, 1)] * 2)[0]
        assert stats.chisquare(counts.ravel()).pvalue > 1e-3


def test_every_order_and_every_offset_is_equally_likely():
    rng, x = RandomGenerator(3), np.arange(12).reshape(4, 3)
    orders = collections.Counter(ops.random_shuffle(x, rng=rng).tobytes() for _ in range(1200))
    shape = np.array([2, 2])
    corners = collections.Counter(ops.random_crop(x, shape, rng=rng)[0, 0] for _ in range(600))
    for counts, possible in (orders, 24), (corners, 6):
        assert len(counts) == possible
        assert stats.chisquare(list(counts.values())).pvalue > 1e-3


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [
        (0, 1, "float16"),
        (1e7, 1e7 + 2, "float32"),
        (0.1, 0.7, "float16"),
        (-1e308, 1e308, "float64"),
    ],
)
def test_uniform_values_stay_in_range_after_rounding(low, high, dtype):
    y = ops.randomuniform([50_000], low=low, high=high, dtype=dtype, rng=2)
    assert low <= float(y.min()) < float(y.max()) < high
    assert (y < high).all()


def test_degenerate_distributions_are_exact():
    assert (ops.randomuniform([99], low=0.1, high=0.1) == 0.1).all()
    assert (ops.random_normal([99], mean=3, stddev=0) == 3).all()
    assert not ops.random_bernoulli([300_000], p=0, rng=1).any()
    assert ops.random_bernoulli([300_000], p=1, rng=1).all()
    assert ops.randomuniform(np.float32([2])).dtype == np.float32


def test_a_dropped_element_is_zero_even_if_nan():
    for noise_shape in None, [67]:
        y = ops.dropout(np.full(67, np.nan), noise_shape, keep=0.5, seed=42)
        assert np.array_equal(np.isnan(y), ops.dropout(np.ones(67), keep=0.5, rng=42) == 2)
        assert not y[~np.isnan(y)].any()


X = np.ones(200, np.float32)


def through_context(rng):
    ctx = declops.Context([X], [0.5], rng=rng)
    assert ops.dropout.execute_context(ctx) == Status.OK
    return ctx.outputs[0]


def through_primitive(rng):
    desc = ops.dropout.primitive_desc([declops.MemoryDesc(X.shape)], keep=0.5)
    return declops.Primitive(desc).execute([X], rng=rng)[0]


WAYS = [
    lambda rng: ops.dropout(X, keep=0.5, rng=rng),
    lambda rng: ops.dropout(X.copy(), keep=0.5, inplace=True, rng=rng),
    lambda rng: ops.dropout(X, keep=0.5, out=np.empty_like(X), rng=rng),
    lambda rng: declops.execute("dropout", [X], [0.5], rng=rng)[0],
    lambda rng: ops.dropout.execute(declops.OpArgsHolder([X], [0.5]), rng=rng)[0],
    lambda rng: ops.dropout.bind([X], [0.5], rng=rng)()[0],
    through_context,
    through_primitive,
]


@pytest.mark.parametrize("call", WAYS)
def test_every_way_to_call_takes_every_kind_of_rng(call):
    assert np.array_equal(call(5), WAYS[0](RandomGenerator(5)))
    assert not np.array_equal(call(None), call(None))
    for make in RandomGenerator, np.random.default_rng:
        rng, twin = make(5), make(5)
        first, second = call(rng), call(rng)
        assert not np.array_equal(first, second)
        assert np.array_equal([first, second], [WAYS[0](twin), WAYS[0](twin)])


@pytest.mark.parametrize(
    "call",
    [
        lambda rng: ops.dropout(X, keep=0, rng=rng),
        lambda rng: ops.dropout(X, [3], keep=0.5, rng=rng),
        lambda rng: ops.dropout(X, keep=0.5, out=np.empty(3), rng=rng),
        lambda rng: ops.random_normal([-1], rng=rng),
        lambda rng: ops.random_normal([2], dtype="int32", rng=rng),
        lambda rng: ops.random_crop(X, [201], rng=rng),
        lambda rng: ops.set_seed(1.5, rng=rng),
        lambda rng: ops.set_seed(1, out=np.empty(3), rng=rng),
    ],
)
def test_a_refused_call_leaves_the_generator_alone(call):
    rng = RandomGenerator(5)
    with pytest.raises(OpError):
        call(rng)
    assert np.array_equal(WAYS[0](rng), WAYS[0](5))


def test_seeds_can_be_set_and_read():
    for rng in RandomGenerator(), None:
        assert ops.set_seed(seed=-9, rng=rng) == -9
        ops.set_seed.calculate_output_shape([], seed=1)
        assert ops.get_seed(rng=rng) == -9
        assert np.array_equal(WAYS[0](rng), WAYS[0](-9))
    with pytest.raises(OpError) as refusal:
        ops.get_seed(rng=3)
    assert refusal.value.status == Status.BAD_RNG
