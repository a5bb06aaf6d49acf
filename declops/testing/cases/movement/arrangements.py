"""Generators, diagonals, sets and blocks."""

from typing import Any

import numpy as np

from declops.testing.cases.movement.moves import LARGE, MANY, SMALL, define, given
from declops.testing.differences import gradient_of

define("fill", lambda shape, x, **_: np.full(given(shape, ()), x), ([2, 3], ()))
define("create", lambda shape, **_: np.zeros(given(shape, ())), ([2, 3], {"order": "F"}))
define(
    "lin_space",
    lambda first, last, start, stop, num, dtype: np.linspace(
        float(start if first is None else first), float(stop if last is None else last), num
    ),
    *[((), (), {"num": num}) for num in (0, 1, 2, 9)],
    ({"start": -3, "stop": 0.5, "num": 40000},),
)
define(
    "range",
    lambda start, stop, step, dtype: np.arange(start, stop, step),
    ({"start": 7, "stop": -40000, "step": -1},),
    ({"start": 0.5, "stop": 3.1, "step": 0.25},),
)
define(
    "eye",
    lambda rows, cols, batch_shape, **_: np.eye(rows, cols) * np.ones((*batch_shape, 1, 1)),
    ({"rows": 2, "cols": 3, "batch_shape": (1, 2), "order": "F"},),
)
define(
    "tri",
    lambda rows, cols, diagonal, dtype: np.tri(rows, cols, diagonal),
    *[({"rows": 3, "cols": 4, "diagonal": k},) for k in (-9, -1, 0, 2, 9)],
)
define("diag", lambda x: np.diag(x.ravel()).reshape(x.shape * 2), ((2, 3),))
define("diag_part", lambda x: np.einsum("ijij->ij", x), ((2, 3, 2, 3),))
define(
    "matrix_diag",
    lambda x: np.where(np.eye(x.shape[-1]), x[..., None], np.zeros_like(x[..., None])),
    (SMALL,),
)
define("matrix_diag_part", lambda x: x.diagonal(0, -2, -1), (SMALL,))
define(
    "triu",
    lambda x, diagonal: np.triu(x, diagonal),
    ((5,),),
    (SMALL, {"diagonal": -1}),
    (LARGE, {"diagonal": 3}),
)
gradient_of("triu")
define(
    "tril",
    lambda x, diagonal: np.tril(x, diagonal),
    ((5,),),
    (SMALL, {"diagonal": -1}),
    (LARGE, {"diagonal": 3}),
)


def _band_part(x: Any, lower: int, upper: int) -> Any:
    x = x if lower < 0 else np.triu(x, -lower)
    return x if upper < 0 else np.tril(x, upper)


define(
    "matrix_band_part",
    _band_part,
    *[(SMALL, {"lower": lower, "upper": upper}) for lower, upper in ((0, 1), (-1, 0), (9, -1))],
    (LARGE, {"lower": 20, "upper": 3}),
)


def _unique(x: Any) -> list[Any]:
    numbers: dict[Any, int] = {}
    inverse = np.array([numbers.setdefault(v, len(numbers)) for v in x.ravel().tolist()], np.int64)
    return [np.array(list(numbers), x.dtype), inverse, np.bincount(inverse)]


def _listdiff(x: Any, exclude: Any) -> list[Any]:
    positions = np.flatnonzero(~np.isin(x, exclude))
    return [x.ravel()[positions], positions]


def _stitch(first: Any, second: Any, *data: Any) -> Any:
    rows = max(first.max(initial=-1), second.max(initial=-1)) + 1
    y = np.zeros((rows, *data[0].shape[first.ndim :]), data[0].dtype)
    y[first], y[second] = data
    return y


define("unique", lambda x: _unique(x)[:2], (SMALL,), (MANY,))
define("unique_with_counts", _unique, (SMALL,), (MANY,))
define("listdiff", _listdiff, (SMALL, (5,)), (MANY, MANY[:40]))
define(
    "dynamic_partition",
    lambda x, keys, num_partitions: [x[keys == p] for p in range(num_partitions)],
    (SMALL, [[0, 3, 0], [1, 0, 3]], {"num_partitions": 4}),
)
define("dynamic_stitch", _stitch, ([4, 0], [[0], [2], [5]], (2, 7), (3, 1, 7)))


def _space_to_batch(x: Any, *_: Any, block_shape: Any, padding: Any) -> Any:
    x, (h, w) = np.pad(x, [(0, 0), padding[:2], padding[2:], (0, 0)]), block_shape
    return np.concatenate([x[:, u::h, v::w] for u, v in np.ndindex(h, w)])


def _batch_to_space(x: Any, *_: Any, block_shape: Any, crops: Any) -> Any:
    (h, w), (top, bottom, left, right) = block_shape, crops
    y = np.zeros((len(x) // (h * w), x.shape[1] * h, x.shape[2] * w, x.shape[3]), x.dtype)
    for (u, v), part in zip(np.ndindex(h, w), np.split(x, h * w), strict=True):
        y[:, u::h, v::w] = part
    return y[:, top : y.shape[1] - bottom, left : y.shape[2] - right]


def _space_to_depth(x: Any, block_size: int, channels_last: bool) -> Any:
    x, b = x if channels_last else np.moveaxis(x, 1, 3), block_size
    y = np.concatenate([x[:, u::b, v::b] for u, v in np.ndindex(b, b)], 3)
    return y if channels_last else np.moveaxis(y, 3, 1)


def _depth_to_space(x: Any, block_size: int, channels_last: bool) -> Any:
    x, b = x if channels_last else np.moveaxis(x, 1, 3), block_size
    y = _batch_to_space(np.concatenate(np.split(x, b * b, 3)), block_shape=(b, b), crops=(0,) * 4)
    return y if channels_last else np.moveaxis(y, 3, 1)


def _patches(x: Any, kernel_size: Any, strides: Any, dilations: Any, same: bool) -> Any:
    spans = (np.array(kernel_size) - 1) * dilations + 1
    if same:
        sizes = np.array(x.shape[1:3])
        extra = np.maximum((-(-sizes // strides) - 1) * strides + spans - sizes, 0)
        x = np.pad(x, [(0, 0), *[(n // 2, n - n // 2) for n in extra], (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(x, tuple(spans), (1, 2))  # type: ignore[call-overload,unused-ignore]
    taps = windows[:, :: strides[0], :: strides[1], :, :: dilations[0], :: dilations[1]]
    return np.moveaxis(taps, 3, 5).reshape(*taps.shape[:3], -1)


_BLOCKS, _MARGINS = {"block_shape": (2, 3)}, (1, 0, 1, 1)
define("space_to_batch", _space_to_batch, ((2, 3, 4, 2), _BLOCKS | {"padding": _MARGINS}))
define("batch_to_space", _batch_to_space, ((12, 2, 2, 3), _BLOCKS | {"crops": _MARGINS}))

_LISTS = [2, 3], [[1, 0], [1, 1]]
define(
    "space_to_batch_nd",
    lambda x, blocks, padding: _space_to_batch(x, block_shape=blocks, padding=padding.ravel()),
    ((2, 3, 4, 2), *_LISTS),
)
define(
    "batch_to_space_nd",
    lambda x, blocks, crops: _batch_to_space(x, block_shape=blocks, crops=crops.ravel()),
    ((12, 2, 2, 3), *_LISTS),
)
_LAYOUTS = [((2, 4, 6, 8), {"block_size": 2, "channels_last": flag}) for flag in (0, 1)]
define("space_to_depth", _space_to_depth, *_LAYOUTS)
define("depth_to_space", _depth_to_space, *_LAYOUTS)
_WINDOW = {"kernel_size": (2, 3), "strides": (2, 1), "dilations": (1, 2)}
define("extract_image_patches", _patches, *[((2, 5, 6, 3), _WINDOW | {"same": s}) for s in (0, 1)])
