"""Fourier transforms, and their windows and filters."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from declops.base import dtypes
from declops.onnx.reading import dtype_of
from declops.onnx.table import (
    composite,
    number,
    operator,
    ops,
    padded,
    sized,
)

composite("BlackmanWindow HammingWindow HannWindow")


def _transformed(x: Any, length: int | None, axis: int, inverse: int, onesided: int) -> Any:
    """The last axis of x has a real part, and perhaps an imaginary one."""
    arguments = {"n": length, "axis": normalize_axis_index(axis, x.ndim)}
    sized([length or 0, x.size // max(x.shape[axis], 1)])
    if onesided and not inverse and x.shape[-1] == 1:
        return ops.rfft(x[..., 0], **arguments)
    x = padded(x, [(0, 0)] * (x.ndim - 1) + [(0, 2 - x.shape[-1])])
    if inverse:
        return ops.irfft(x, **arguments)[..., None] if onesided else ops.ifft(x, **arguments)
    y = ops.fft(x, **arguments)
    return np.take(y, np.arange(y.shape[axis] // 2 + 1), axis) if onesided else y


def _dft(x: Any, length: Any = None, axis: Any = 1, *, inverse: int = 0, onesided: int = 0) -> Any:
    return _transformed(
        x, None if length is None else number(length), number(axis), inverse, onesided
    )


operator("DFT")(_dft)
operator("DFT", since=20)(
    lambda x, length=None, axis=-2, **attributes: _dft(x, length, axis, **attributes)
)


@operator("STFT")
def short_time_transform(
    signal: Any, step: Any, window: Any = None, length: Any = None, *, onesided: int = 1
) -> Any:
    size = len(window) if length is None else number(length)
    starts = np.arange(0, signal.shape[1] - size + 1, number(step))
    sized([len(signal), len(starts), size])
    frames = ops.gather(
        signal if signal.ndim == 3 else signal[..., None], starts[:, None] + np.arange(size), axis=1
    )
    frames = frames if window is None else ops.multiply(frames, window[:, None])
    # Exporters write a phase with atan and `imaginary > 0`. There an exact 0 would give NaN, or -π
    # for the π that the model was trained with. So it becomes the least normal number.
    least = np.array([0, np.finfo(dtypes.widened(signal.dtype)).tiny], signal.dtype)
    return ops.add(_transformed(frames, None, 2, 0, onesided), least)


@operator("MelWeightMatrix")
def mel_weights(*inputs: Any, output_datatype: int = 1) -> Any:
    bands, length, rate, *edges = map(number, inputs)
    bins = np.arange(sized([length // 2 + 1, bands + 2])[0])[:, None]
    low, high = 2595 * np.log10(1 + np.array(edges) / 700)
    hertz = 700 * (10 ** (np.linspace(low, high, bands + 2, endpoint=False) / 2595) - 1)
    corners = (length + 1) * hertz // rate
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    slopes = np.where(bins < peak, (bins - left) / (peak - left), (right - bins) / (right - peak))
    return np.where(bins == peak, 1, slopes.clip(0)).astype(dtype_of(output_datatype))
