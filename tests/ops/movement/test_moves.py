"""The ops that move elements: their kernels' edges, refusals and extreme arguments."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from declops import OpError, compile, execute, grad, ops

HUGE = 2**63 - 1
WIDTHS = ["uint8", "uint16", "uint32", "uint64"]


@pytest.mark.parametrize("dtype", WIDTHS)
def test_transposes_at_every_kind_of_edge(rng, dtype):
    room = rng.integers(0, 256, (2, 4200, 150), dtype)
    sides = [2, 3, 4, 7, 9, 15, 16, 17, 33, 64, 65, 143]
    for rows, columns in [*itertools.product(sides, sides), *itertools.product([4200], sides[:8])]:
        part = room[:, :rows, :columns]
        for x in part, part.copy(), part.swapaxes(1, 2).copy():
            assert_array_equal(ops.transpose(x, axis=(0, 2, 1)), x.swapaxes(1, 2), strict=True)


@pytest.mark.parametrize("dtype", WIDTHS)
def test_rows_of_every_short_length(rng, dtype):
    room, indices = rng.integers(0, 256, (50, 140), dtype), rng.integers(0, 50, 70)
    for x in (room[:, :length] for length in [*range(1, 20), 31, 32, 33, 63, 64, 65, 129]):
        assert_array_equal(ops.gather(x, indices), x[indices], strict=True)
        assert_array_equal(ops.concat(x, x[::-1], axis=1), np.hstack([x, x[::-1]]), strict=True)


def test_results_so_large_that_they_pass_the_caches_by(rng):
    x = rng.integers(0, 2**32, (2064, 3077), "uint32")
    assert np.array_equal(ops.transpose(x), x.T)
    indices = rng.integers(0, len(x), 100_000)
    assert np.array_equal(ops.gather(x[:, :64], indices), x[indices, :64])


@pytest.mark.parametrize("index", [3, -4, 2**32])
def test_a_bad_index_is_named_before_anything_is_written(index):
    out = np.zeros(2, np.int64)
    with pytest.raises(OpError, match=rf"gather: indices holds {index} .* \[0, 3\)"):
        ops.gather([10, 20, 30], [0, index], out=out)
    assert not out.any()


def test_concat_takes_an_empty_array():
    assert ops.concat(np.zeros((0, 3)), [[7, 8, 9]]).tolist() == [[7, 8, 9]]


@pytest.mark.parametrize(
    "call",
    [
        lambda: ops.unstack(np.zeros((2**40, 0))),
        lambda: ops.split(np.zeros(0), num_splits=HUGE),
        lambda: ops.tile([1, 2], reps=HUGE),
        lambda: ops.repeat([1, 2], repeats=(HUGE, 1), axis=0),
        lambda: ops.pad([1], [HUGE, HUGE]),
        lambda: ops.range(-1e308, 1e308, 1e-300),
        lambda: ops.onehot([1], depth=HUGE),
        lambda: ops.dynamic_stitch([HUGE], [1.0]),
        lambda: ops.confusion_matrix([2**61], [0]),
    ],
)
def test_a_huge_result_is_refused(call):
    with pytest.raises(OpError):
        call()


def test_range_is_exact_across_int64():
    assert ops.range(start=-HUGE, stop=HUGE, step=HUGE).tolist() == [-HUGE, 0]


def test_range_takes_each_bound_once():
    assert ops.range(1, 6, step=2).tolist() == [1, 3, 5]
    with pytest.raises(OpError, match="start came both"):
        ops.range(1, 6, start=2)


def test_unique_joins_zeros_and_keeps_nans_apart():
    values, inverse = ops.unique([-0.0, np.nan, 0.0, np.nan])
    assert inverse.tolist() == [0, 1, 0, 2]
    assert np.signbit(values[0])


def test_triu_clears_nan():
    assert ops.triu(np.full((2, 2), np.nan))[1, 0] == 0


def test_eye_joins_its_inputs_with_keywords_but_not_with_i_args():
    assert ops.eye(2, cols=3, batch_shape=4).shape == (4, 2, 3)
    assert execute("eye", [2], [], [5, 3, 4])[0].shape == (2, 2)


@pytest.mark.parametrize(("flag", "shape"), [(1, (1, 1, 2, 24)), (2, (1, 8, 2, 3))])
def test_only_1_means_channels_last(flag, shape):
    assert execute("space_to_depth", [np.ones((1, 2, 4, 6))], [], [2, flag])[0].shape == shape


def test_a_confusion_matrix_loses_no_weight():
    zeros = np.zeros(256, int)
    assert ops.confusion_matrix(zeros, zeros, np.ones(256, bool)).tolist() == [[True]]
    weights = np.float32([2**24, *[1] * 254, 0])
    assert ops.confusion_matrix(zeros, zeros, weights).tolist() == [[2**24 + 254]]


@pytest.mark.parametrize(
    "first",
    [
        lambda x: ops.unstack(x)[0],
        lambda x: ops.split(x, num_splits=3)[0],
        lambda x: ops.tear(x[:, None], axis=1)[0],
        lambda x: ops.dynamic_partition(x, [0, 1, 1], num_partitions=2)[0],
    ],
)
def test_unused_pieces_have_no_gradient(first):
    function = grad(lambda x: first(x).sum())
    for each in function, compile(function):
        assert each(np.ones(3)).tolist() == [1, 0, 0]


def test_an_infinite_gradient_reaches_only_the_value_that_was_used():
    def loss(on, off):
        return (ops.onehot([0], 2, on, off) * np.array([np.inf, 3])).sum()

    assert grad(loss, (0, 1))(np.array(1.0), np.array(1.0)) == (np.inf, 3)
    of_value = grad(lambda value: ops.fill_as([0.0], value).sum() * np.inf)(np.ones(2))
    assert of_value.tolist() == [np.inf, 0]


def test_a_repeated_position_is_no_permutation():
    with pytest.raises(OpError, match="holds 1 again at position 2"):
        ops.invert_permutation([1, 0, 1])


@pytest.mark.parametrize("dtype", WIDTHS)
def test_mirrored_rows_and_pixels(rng, dtype):
    for width, channels in itertools.product([1, 2, 3, 17, 64, 65, 1500], [1, 2, 3, 4, 5, 9, 17]):
        x = rng.integers(0, 256, (3, width, channels), dtype)
        for axis in 1, 2, (1, 2):
            assert_array_equal(ops.reverse(x, axis=axis), np.flip(x, axis), strict=True)


@pytest.mark.parametrize("count", [32, 33, 600])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_many_small_arrays_are_joined_and_cut(rng, count, axis):
    arrays = list(rng.standard_normal((count, 2, 3), "float32"))
    joined, stacked = ops.concat(arrays, axis=axis), ops.stack(arrays, axis=axis)
    assert_array_equal(joined, np.concatenate(arrays, axis), strict=True)
    assert_array_equal(stacked, np.stack(arrays, axis), strict=True)
    for whole, pieces in [
        (joined, ops.split(joined, num_splits=count, axis=axis)),
        (stacked, ops.unstack(stacked, axis=axis)),
    ]:
        assert_array_equal(np.array(list(pieces)), np.array(arrays), strict=True)
        assert all(x.flags.c_contiguous and not np.may_share_memory(x, whole) for x in pieces)
        assert whole.flags.c_contiguous


@pytest.mark.parametrize("join", [ops.concat, ops.stack])
def test_many_arrays_are_promoted_and_refused_as_few_are(join):
    arrays = [np.ones((1, 2), "int8")] * 50
    assert join([*arrays, np.ones((1, 2), "float16")]).dtype == "float16"
    for others, axis in ([np.ones((1, 3), "int8")], 0), ([], 3), ([], HUGE):
        with pytest.raises(OpError):
            join([*arrays, *others], axis=axis)
    with pytest.raises(OpError):
        join([np.ones(2, "complex64")] * 50)


def test_the_layers_of_a_long_vector_are_arrays():
    assert {(type(x), x.shape) for x in ops.unstack(np.arange(50))} == {(np.ndarray, ())}


def test_lin_space_has_the_type_of_a_lone_stop_input():
    y = ops.lin_space(stop_input=np.float64(0.1), start=0, num=3)
    assert_array_equal(y, np.linspace(0, 0.1, 3), strict=True)


@pytest.mark.parametrize("axis", [1, 2])
def test_many_single_columns_are_joined(axis):
    columns = list(np.arange(5 * 600, dtype="int16").reshape(5, 300, 2))
    assert (ops.stack(columns, axis=axis) == np.stack(columns, axis)).all()
    columns = [np.expand_dims(x, axis) for x in columns]
    joined = ops.concat(columns, axis=axis)
    assert joined.flags.c_contiguous and (joined == np.concatenate(columns, axis)).all()
