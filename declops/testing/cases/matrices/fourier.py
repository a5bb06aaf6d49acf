"""The Fourier transforms, by their sums."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference


def _samples(draw: Draw, *pair: int) -> Iterator[Sample]:
    for shape, axis, n, norm in [
        ((6,), -1, None, "backward"), ((5, 3), 0, None, "ortho"), ((2, 4, 3), -2, 7, "forward"),
        ((2, 9), 1, 4, "backward"),
    ]:  # fmt: skip
        yield Sample(draw.normal(*shape, *pair), axis=axis, n=n, norm=norm)


def _sums(z: Array, sign: int, axis: int, n: int | None, norm: str) -> Any:
    n = n or z.shape[axis]
    terms = np.moveaxis(z, axis, -1)[..., :n]
    turns = np.exp(sign * 2j * np.pi / n * np.outer(np.arange(terms.shape[-1]), np.arange(n)))
    divisor = n**0.5 if norm == "ortho" else n if (norm == "backward") == (sign > 0) else 1
    return np.moveaxis(terms @ turns / divisor, -1, axis)


def _pairs(z: Array) -> Any:
    return np.stack([z.real, z.imag], -1)


_complex = partial(reference, samples=lambda draw: _samples(draw, 2), extremes=False)
_complex("fft")(lambda x, **arguments: _pairs(_sums(x @ [1, 1j], -1, **arguments)))
_complex("ifft")(lambda x, **arguments: _pairs(_sums(x @ [1, 1j], 1, **arguments)))


@reference(samples=_samples, extremes=False)
def rfft(x: Array, *, axis: int, **arguments: Any) -> Any:
    z = _sums(x, -1, axis, **arguments)
    return _pairs(np.take(z, range(z.shape[axis] // 2 + 1), axis))


@_complex()
def irfft(x: Array, *, axis: int, n: int | None, norm: str) -> Any:
    z = np.moveaxis(x @ [1, 1j], axis, -1)
    n = n or 2 * (z.shape[-1] - 1)
    z = z[..., : n // 2 + 1]
    mirrored = z * [1 if 2 * k in (0, n) else 2 for k in range(z.shape[-1])]
    return np.moveaxis(_sums(mirrored, 1, -1, n, norm).real, -1, axis)
