"""Hue and saturation."""

import colorsys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from declops import OpError, ops


def test_hue_agrees_with_colorsys(rng):
    pixels = rng.random((1, 50, 3))
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in pixels[0]]
    expected = [colorsys.hsv_to_rgb((h + 0.25) % 1, s, v) for h, s, v in hsv]
    assert_allclose(ops.adjust_hue(pixels, delta=1e9 + 0.25, channels_last=True)[0], expected)


@pytest.mark.parametrize("op", [ops.adjust_hue, ops.adjust_saturation])
def test_grey_pixels_are_copied_and_others_that_are_not_finite_become_nan(op):
    pixels = [[[-2, -2, -2], [1, np.nan, 0], [1, 0, -np.inf], [np.inf] * 3]]
    assert_array_equal(op(pixels, 0.5, channels_last=True)[0], [[-2] * 3] + [[np.nan] * 3] * 3)
    with pytest.raises(OpError, match="is inf, but must be finite"):
        op(pixels, np.inf, channels_last=True)
