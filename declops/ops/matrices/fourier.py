"""The discrete Fourier transforms, with the arguments of `numpy.fft`, which does the work.

A complex array is one of floats with a last axis of length 2, for the real and the imaginary part.
`axis` does not count that one, so -1 is the axis before it. The input is cut or padded with zeros
to suit the length `n`. `norm` says which direction is divided by `n`, and "ortho" divides both by
its root.
"""

from __future__ import annotations

from functools import partial
from typing import Annotated, Any, Literal

import numpy as np

from declops import ops
from declops.base.dtypes import Array
from declops.base.errors import Status, require
from declops.base.layouts import resolve_axis
from declops.declaration import declare
from declops.ops.common.moving import along
from declops.planning import Tensor, empty
from declops.planning.numpy_calls import call_numpy
from declops.schema.annotations import Floats, IArg, Range

Length = Annotated[int | None, Range(1)]
Norm = Literal["backward", "ortho", "forward"]

transform = partial(declare, kernel="numpy")

# The transpose of a transform is the opposite one, with the same factor.
_OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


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


@transform(gradient=partial(_complex_gradient, "ifft"))
def fft(x: Floats, *, axis: IArg = -1, n: Length = None, norm: Norm = "backward") -> Tensor:
    """The transform of a complex array.

        y[k] = sum over j of x[j] * exp(-2πi * j * k / n)

    >>> ops.fft([[1, 0], [0, 2]])
    array([[ 1.,  2.],
           [ 1., -2.]])
    """
    return _transform("fft", x, n, axis, norm)


@transform(gradient=partial(_complex_gradient, "fft"))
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


@transform(gradient=_rfft_gradient)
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


@transform(gradient=_irfft_gradient)
def irfft(x: Floats, *, axis: IArg = -1, n: Length = None, norm: Norm = "backward") -> Tensor:
    """The inverse of `rfft`. For `m` terms, `n` defaults to `2 * (m - 1)`.

    >>> ops.irfft([[4, 0], [2, 0]])
    array([3., 1.])
    """
    return _transform("irfft", x, n, axis, norm)
