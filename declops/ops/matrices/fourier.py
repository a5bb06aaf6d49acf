"""The discrete Fourier transforms, with the arguments of `numpy.fft`.

A complex array is one of floats with a last axis of length 2, for the real and the imaginary part.
`axis` does not count that one, so -1 is the axis before it. The input is cut or padded with zeros
to suit the length `n`. `norm` says which direction is divided by `n`, and "ortho" divides both by
its root.

NumPy does the work if `n` is over 16384, has a prime factor over 31, or is odd for a real array.
"""

from __future__ import annotations

from functools import partial
from math import prod
from typing import Annotated, Any, Literal

import numpy as np

from declops import native, ops
from declops.base.dtypes import Array
from declops.base.errors import Status, require
from declops.base.layouts import resolve_axis
from declops.declaration import declare
from declops.ops.common.moving import along
from declops.ops.movement.padding import padded
from declops.planning import Tensor, constant, empty, launch
from declops.planning.kernels import lanes_of
from declops.planning.numpy_calls import call_numpy
from declops.schema.annotations import Floats, IArg, Range

Length = Annotated[int | None, Range(1)]
Norm = Literal["backward", "ortho", "forward"]

_MAX_RADIX = native.constants("fourier").MAX_RADIX
_MAX_LENGTH = 1 << 14  # beyond it, a vector of lines is far larger than the caches

# The transpose of a transform is the opposite one, with the same factor.
_OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _radices(length: int) -> list[int] | None:
    """Its factors as the kernel takes them, if it can."""
    radices = []
    for radix in 4, 2, *range(3, _MAX_RADIX + 1, 2):
        while length % radix == 0:
            radices.append(radix)
            length //= radix
    return [*radices, 0] if length == 1 else None


def _roots(n: int, sign: int) -> Array:
    """Those of unity, as pairs. Whole quarters of a turn are taken apart, and so are exact."""
    quarters, rest = np.divmod(4 * np.arange(n), n)
    roots = np.exp(0.5j * np.pi * rest / n) * np.array([1, 1j, -1, -1j])[quarters]
    return np.stack([roots.real, sign * roots.imag], -1)


def _by_kernel(name: str, x: Tensor, y: Tensor, n: int, norm: str, radices: list[int]) -> None:
    """Along the last axis, not counting that of the pairs."""
    is_inverse, is_real, axis = name[0] == "i", "r" in name, x.ndim - 1 - (name != "rfft")
    length = n // 2 + 1 if name == "irfft" else n
    x = x[along(axis, None, length)]
    x = padded(x, [(0, length - size if k == axis else 0) for k, size in enumerate(x.shape)])
    sign, divides = 1 if is_inverse else -1, is_inverse == (norm == "backward")
    lines, lanes = prod(x.shape[:axis]), lanes_of(x.dtype)
    launch(
        "fourier",
        x.dtype,
        x=x,
        y=y,
        lines=lines,
        n=n,
        roots=constant(_roots(n, sign), x.dtype),
        sign=sign,
        radices=radices,
        is_real=is_real,
        scale=n**-0.5 if norm == "ortho" else 1 / n if divides else 1,
        scratch_bytes=4 * ((n // 2 if is_real else n) + lanes) * native.vector_bytes,
        scratch_users=-(-lines // lanes),
    )


def _transform(name: str, x: Tensor, n: int | None, axis: int, norm: str) -> Tensor:
    takes_pairs, gives_pairs = name != "rfft", name != "irfft"
    message = f"x has shape {x.shape}, but must end in an axis of length 2: real and imaginary"
    require(not takes_pairs or x.shape[-1:] == (2,), Status.BAD_SHAPE, message)
    shape = list(x.shape[: x.ndim - takes_pairs])
    axis = resolve_axis(axis, len(shape))
    n = n or (shape[axis] if gives_pairs else 2 * (shape[axis] - 1))
    message = f"x has shape {x.shape}, so a transform along axis {axis} would have no points"
    require(n > 0 and shape[axis] > 0, Status.BAD_SHAPE, message)
    shape[axis] = n if takes_pairs else n // 2 + 1
    length, is_odd = divmod(n, 1 if takes_pairs and gives_pairs else 2)
    if n <= _MAX_LENGTH and not is_odd and (radices := _radices(length)):
        last = len(shape) - 1
        y = empty([*shape[:axis], *shape[axis + 1 :], shape[axis], *[2] * gives_pairs], x.dtype)
        _by_kernel(name, x.moveaxis(axis, last), y, n, norm, radices)
        return y.moveaxis(last, axis).contiguous()

    def run(a: Array) -> Array:
        a = np.ascontiguousarray(a).view(f"c{2 * a.itemsize}")[..., 0] if takes_pairs else a
        with np.errstate(all="ignore"):
            y: Array = getattr(np.fft, name)(a, n, axis, norm)
        return y[..., None].view(y.real.dtype) if gives_pairs else y

    return call_numpy(run, x, like=empty(shape + [2] * gives_pairs, x.dtype))


def _fitted(grad: Any, x: Any, axis: int) -> Any:
    """Undo the cutting or padding of `x`."""
    kept = grad[along(axis, None, x.shape[axis])]
    return ops.pad(kept, [(0, n - m) for n, m in zip(x.shape, kept.shape, strict=True)])


def _complex_gradient(
    opposite: str, grad: Any, y: Any, x: Any, *, n: Any, axis: int, norm: str
) -> Any:
    found = getattr(ops, opposite)(grad, axis=axis, norm=_OPPOSITE[norm])
    return _fitted(found, x, axis % (x.ndim - 1))


@declare(gradient=partial(_complex_gradient, "ifft"))
def fft(x: Floats, *, axis: IArg = -1, n: Length = None, norm: Norm = "backward") -> Tensor:
    """The transform of a complex array.

        y[k] = sum over j of x[j] * exp(-2πi * j * k / n)

    >>> ops.fft([[1, 0], [0, 2]])
    array([[ 1.,  2.],
           [ 1., -2.]])
    """
    return _transform("fft", x, n, axis, norm)


@declare(gradient=partial(_complex_gradient, "fft"))
def ifft(x: Floats, *, axis: IArg = -1, n: Length = None, norm: Norm = "backward") -> Tensor:
    """The inverse of `fft`.

    >>> ops.ifft([[1, 2], [1, -2]])
    array([[1., 0.],
           [0., 2.]])
    """
    return _transform("ifft", x, n, axis, norm)


def _rfft_gradient(grad: Any, y: Any, x: Any, *, n: Any, axis: int, norm: str) -> Any:
    found = ifft(grad, axis=axis, n=n or x.shape[axis], norm=_OPPOSITE[norm])
    return _fitted(found[..., 0], x, axis % x.ndim)


@declare(gradient=_rfft_gradient)
def rfft(x: Floats, *, axis: IArg = -1, n: Length = None, norm: Norm = "backward") -> Tensor:
    """The first `n // 2 + 1` terms of the transform of a real array. The others are their mirror.

    >>> ops.rfft([3, 1])
    array([[4., 0.],
           [2., 0.]])
    """
    return _transform("rfft", x, n, axis, norm)


def _irfft_gradient(grad: Any, y: Any, x: Any, *, n: Any, axis: int, norm: str) -> Any:
    axis %= y.ndim
    terms = np.arange(y.shape[axis] // 2 + 1).reshape(-1, *[1] * (y.ndim - axis))
    uses = np.where(2 * terms % y.shape[axis], 2, 1).astype(grad.dtype)  # with their mirrors
    return _fitted(rfft(grad, axis=axis, norm=_OPPOSITE[norm]) * uses, x, axis)


@declare(gradient=_irfft_gradient)
def irfft(x: Floats, *, axis: IArg = -1, n: Length = None, norm: Norm = "backward") -> Tensor:
    """The inverse of `rfft`. For `m` terms, `n` defaults to `2 * (m - 1)`.

    >>> ops.irfft([[4, 0], [2, 0]])
    array([3., 1.])
    """
    return _transform("irfft", x, n, axis, norm)
