"""The resizes against Pillow's, and at values that are not numbers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from declops import ops

FILTERS = {"bilinear": Image.BILINEAR, "bicubic": Image.BICUBIC, "lanczos3": Image.LANCZOS}


@pytest.mark.parametrize("size", [(7, 50), (61, 9)])
@pytest.mark.parametrize("method", FILTERS)
def test_antialiasing_is_pillows(rng, method, size):
    x = rng.random((29, 37), np.float32)
    y = ops.image_resize(x[..., None], size, method=method, antialias=True)
    assert_allclose(y[..., 0], Image.fromarray(x).resize(size[::-1], FILTERS[method]), atol=1e-6)


@pytest.mark.parametrize("channels", [1, 3, 40])
def test_a_nan_reaches_only_what_it_weighs_on(channels):
    x = np.zeros((2, 1, 3, channels))
    x[0, 0, 1, 0] = np.nan
    expected = np.zeros((2, 1, 5, channels))
    expected[0, 0, 1:4, 0] = np.nan
    assert_array_equal(ops.resize_bilinear(x, (1, 5), align_corners=True), expected)


def test_nearest_positions_are_exact():
    for length, size in (14, 46), (26, 22), (1000, 3), (49, 7):
        y = ops.resize_nearest_neighbor(np.arange(length).reshape(1, -1, 1), (1, size))
        assert_array_equal(y.ravel(), np.arange(size) * length // size)
