"""Fourier transforms of every kind of length, against NumPy's in extended precision."""

import numpy as np
import pytest

from declops import ops


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("n", [1, 2, 3, 4, 6, 15, 32, 37, 62, 98, 400, 1024, 2 * 11 * 13, 1 << 14])
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft"])
def test_the_error_is_that_of_a_few_roundings(name, n, dtype, rng):
    x = rng.standard_normal((19, n) if name == "rfft" else (19, n, 2)).astype(dtype)
    wide = x.astype(np.longdouble)
    exact = getattr(np.fft, name)(wide if name == "rfft" else wide @ [1, 1j], n)
    y = getattr(ops, name)(x, n=n)
    assert y.dtype == dtype
    error = np.linalg.norm((y if name == "irfft" else y @ [1, 1j]) - exact)
    assert error <= 4 * np.finfo(dtype).eps * np.linalg.norm(exact)


def test_a_line_is_untouched_by_its_neighbours(rng):
    x = rng.standard_normal((3, 40), "float32")
    alone = ops.rfft(x[1])
    x[0], x[2] = np.nan, 1e30
    assert (ops.rfft(x)[1] == alone).all()
