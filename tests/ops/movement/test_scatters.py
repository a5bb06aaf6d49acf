"""Scatters: their order, their threads and their refusals."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from declops import OpError, ops


def test_threads_share_a_scatter_into_a_long_vector(rng, threads):
    threads(3)
    indices, updates = rng.integers(0, 200_000, 50_000), rng.standard_normal(50_000)
    y = ops.scatter_add(np.zeros(200_000), indices, updates)
    assert_array_equal(y, np.bincount(indices, updates, 200_000))


def test_the_last_update_wins():
    turns = np.arange(200_000)
    assert_array_equal(ops.scatter_upd([0, 0], turns % 2, turns), [199_998, 199_999])


@pytest.mark.parametrize("index", [3, -1, 1 << 32, 0.5, np.nan])
def test_a_bad_index_is_refused_before_any_write(index):
    x = np.float32([10, 20, 30])
    with pytest.raises(OpError, match=rf"scatter_add: indices holds {index} .* \[0, 3\)"):
        ops.scatter_add(x, [0, index], np.ones(2, np.float32), inplace=True)
    assert_array_equal(x, [10, 20, 30])


@pytest.mark.parametrize("rows", [10, 50_000])
def test_float16_rows_are_summed_in_float32_and_rounded_once(rng, rows):
    x, updates = np.full((rows, 3), 2048, "float16"), np.ones((400, 3), "float16")
    indices = rng.integers(0, 10, 400) * (rows // 10)
    expected = (x + np.bincount(indices, minlength=rows)[:, None]).astype("float16")
    assert_array_equal(ops.scatter_add(x, indices, updates), expected, strict=True)
    ops.scatter_add(x, indices, updates, inplace=True)
    assert_array_equal(x, expected)


def test_each_line_has_its_own_crowded_places():
    indices = np.repeat([[0], [-1], [1]], 100_000, 1)
    y = ops.put_along_axis(np.zeros((3, 4), "f4"), indices, np.float32(0.1), mode="add")
    assert np.allclose(y, 10_000 * np.eye(4)[[0, 3, 1]], rtol=1e-6)


def test_a_scatter_takes_the_highest_rank():
    y = ops.scatter_add(np.zeros((2, *[1] * 63)), [1], np.ones([1] * 64))
    assert y.ravel().tolist() == [0, 1]
