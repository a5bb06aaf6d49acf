"""The gradient that passes straight through the rounding."""

import numpy as np
from numpy.testing import assert_array_equal

import declops
from declops import ops


def test_what_is_clipped_passes_its_gradient_to_the_bound():
    def total(inputs):
        return (
            ops.fake_quant_with_min_max_vars(*inputs, bits=2) * np.array([1.0, 10, 100, 1000])
        ).sum()

    of_x, of_low, of_high = declops.grad(total)(
        [np.array([-5, 0.3, 1.6, 9]), np.array(-1.0), np.array(2.0)]
    )
    assert_array_equal(of_x, [0, 10, 100, 0])
    assert (of_low, of_high) == (1, 1000)
