"""Resizing images of [N, H, W, C] or [H, W, C], as TensorFlow does.

`size` is (height, width), and may be the second input. With `s` the input's length over the
output's, output `j` lies at this position of the input:

| mode | position | |
|---|---|---|
| asymmetric | `j * s` | the default of the older resizes |
| half_pixel | `(j + ½) * s - ½` | |
| centre | `(j + ½) * s` | what `half_pixel` means for the nearest neighbour |
| `align_corners` | `j * s`, with 1 taken off both lengths | |

Beyond its edge, an image repeats its last pixel. A NaN reaches only the outputs in which it has a
weight. As in libnd4j, most results are float32 whatever the image is; `dtype` asks for another
type.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, Literal

from declops.base.dtypes import FLOAT32, FLOAT64, DType, is_float
from declops.base.errors import Status, require
from declops.base.layouts import Shape
from declops.calls.call import RawCall
from declops.declaration import declare
from declops.ops.images._resampling import Sampling, resample
from declops.planning import Tensor
from declops.schema.annotations import AS_INPUT, FINITE, I_ARG, BArg, Range, Raw, TArg
from declops.schema.arguments import read_list
from declops.schema.splitting import Shapes, Split

InputSize = Annotated[tuple[int, int], AS_INPUT, Range(1)]
Size = Annotated[InputSize, I_ARG]
Method = Annotated[
    Literal[
        "bilinear", "nearest", "bicubic", "area", "gaussian", "lanczos3", "lanczos5", "mitchell"
    ],
    I_ARG,
]
OlderMethod = Annotated[Literal["bilinear", "nearest", "bicubic", "area"], I_ARG, AS_INPUT]
Mode = Annotated[Literal["asymmetric", "half_pixel", "centre"] | None, I_ARG]
Rounding = Annotated[Literal["floor", "half_down", "half_up", "ceil"], I_ARG]


def _samplings(
    shape: Shape, size: Shape, keep_aspect: bool = False, **options: Any
) -> list[Sampling]:
    message = f"image has shape {shape}, but must have rank 3 or 4"
    require(len(shape) in (3, 4), Status.BAD_RANK, message)
    lengths = shape[-3:-1]
    require(min(lengths), Status.BAD_SHAPE, f"image has shape {shape}, and so no pixels to resize")
    if keep_aspect:
        scale = min(wanted / length for wanted, length in zip(size, lengths, strict=True))
        size = tuple(max(round(length * scale), 1) for length in lengths)
    return [Sampling(*each, **options) for each in zip(lengths, size, strict=True)]


def _older(
    shape: Shape, *, method: str, align_corners: bool, half_pixel: bool = False, **others: Any
) -> list[Sampling]:
    """As in `tf.compat.v1.image`."""
    message = "align_corners and half_pixel exclude each other"
    require(not (align_corners and half_pixel), Status.BAD_PARAMS, message)
    shifted = "centre" if method == "nearest" else "half_pixel"
    return _samplings(
        shape,
        method=method,
        mode="align_corners" if align_corners else shifted if half_pixel else "asymmetric",
        rounding="half_up" if align_corners else "floor",
        coefficient=-0.5 if half_pixel else -0.75,
        exclude_outside=half_pixel,
        **others,
    )


def _general(
    shape: Shape,
    *,
    method: str,
    mode: str | None,
    antialias: bool,
    exclude_outside: bool,
    **others: Any,
) -> list[Sampling]:
    usual = "centre" if method == "nearest" else "half_pixel"
    may_differ = method == "nearest" or (method == "bicubic" and not antialias)
    message = "only nearest, and bicubic without antialias, may change mode or exclude_outside"
    require(may_differ or (mode in (None, usual) and exclude_outside), Status.BAD_PARAMS, message)
    options: dict[str, Any] = {
        "mode": mode or usual,
        "antialias": antialias,
        "exclude_outside": exclude_outside and method != "area",
    }
    return _samplings(shape, method=method, **options, **others)


def _resized(image: Tensor, samplings: list[Sampling], dtype: DType) -> Tensor:
    if samplings[0].method != "nearest":
        image = image.astype(FLOAT64 if FLOAT64 in (image.dtype, dtype) else FLOAT32)
    return resample(image, samplings=samplings).astype(dtype)


def _by_image_and_channel(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    labels = ("image", None, None, "channel")[-len(inputs[0] or ()) :]
    return Split([labels], [labels])


def _resize(samplings: Callable[..., list[Sampling]], **options: Any) -> declare:
    def gradient(grad: Any, y: Any, image: Any, *, dtype: Any = None, **arguments: Any) -> Any:
        return resample(grad, samplings=samplings(image.shape, **arguments), transposed=True)

    return declare(gradient=gradient, split=_by_image_and_channel, **options)


@_resize(_general)
def image_resize(
    image: Raw,
    *,
    size: InputSize,
    method: Method = "bilinear",
    mode: Mode = None,
    rounding: Rounding = "floor",
    coefficient: Annotated[TArg, FINITE] = -0.5,
    keep_aspect: BArg = False,
    antialias: BArg = False,
    exclude_outside: BArg = True,
    dtype: DType | None = None,
) -> Tensor:
    """Resize by any method, as `tf.image.resize`. "nearest" keeps the type.

    `mode` defaults to "half_pixel", or for "nearest" to "centre", whose position is then rounded by
    `rounding`. `coefficient` is that of the cubic. `antialias` widens the filter of an axis that
    shrinks. `exclude_outside` gives the pixels beyond the edge no weight. `keep_aspect` gives the
    largest image of the same proportions that fits `size`.

    To keep the aspect, libnd4j keeps the height, and may exceed the width.

    >>> ops.image_resize([[[0], [4]]], (1, 4)).ravel()
    array([0., 1., 3., 4.], dtype=float32)
    """
    samplings = _general(
        image.shape,
        size=size,
        method=method,
        mode=mode,
        rounding=rounding,
        coefficient=coefficient,
        keep_aspect=keep_aspect,
        antialias=antialias,
        exclude_outside=exclude_outside,
    )
    return _resized(image, samplings, dtype or (image.dtype if method == "nearest" else FLOAT32))


_bilinear, _nearest, _bicubic, _area = (
    partial(_older, method=method) for method in ("bilinear", "nearest", "bicubic", "area")
)


@_resize(_bilinear)
def resize_bilinear(
    image: Raw, *, size: Size, align_corners: BArg = False, half_pixel: BArg = False
) -> Tensor:
    """Linear interpolation along both axes. Floats keep their type.

    >>> ops.resize_bilinear([[[0.0], [3.0]]], (1, 4), align_corners=True).ravel()
    array([0., 1., 2., 3.])
    """
    samplings = _bilinear(
        image.shape, size=size, align_corners=align_corners, half_pixel=half_pixel
    )
    return _resized(image, samplings, image.dtype if is_float(image.dtype) else FLOAT32)


@_resize(_nearest)
def resize_nearest_neighbor(
    image: Raw, *, size: Size, align_corners: BArg = False, half_pixel: BArg = False
) -> Tensor:
    """The pixel at each position, rounded down, or with `align_corners` to the nearest.

    >>> ops.resize_nearest_neighbor([[[1], [2]]], (1, 4)).ravel()
    array([1, 1, 2, 2])
    """
    samplings = _nearest(image.shape, size=size, align_corners=align_corners, half_pixel=half_pixel)
    return _resized(image, samplings, image.dtype)


@_resize(_bicubic)
def resize_bicubic(
    image: Raw,
    *,
    size: InputSize,
    align_corners: BArg = False,
    half_pixel: BArg = False,
    dtype: DType = FLOAT32,
) -> Tensor:
    """Keys' cubic interpolation, with the coefficient -0.75. With `half_pixel` that is -0.5, and
    the pixels beyond the edge have no weight.

    libnd4j refuses a side below 4.

    >>> ops.resize_bicubic([[[0], [32]]], (1, 4)).ravel()
    array([ 0., 16., 32., 35.], dtype=float32)
    """
    samplings = _bicubic(image.shape, size=size, align_corners=align_corners, half_pixel=half_pixel)
    return _resized(image, samplings, dtype)


@_resize(_area)
def resize_area(
    image: Raw, *, size: Size, align_corners: BArg = False, dtype: DType = FLOAT32
) -> Tensor:
    """The mean of the input between the position of each output and that of the next.

    >>> ops.resize_area([[[0], [3], [6]]], (1, 2)).ravel()
    array([1., 5.], dtype=float32)
    """
    return _resized(image, _area(image.shape, size=size, align_corners=align_corners), dtype)


def _method_first(raw: RawCall) -> RawCall:
    """If the size is an input, the i_args start at the method, so put a dummy size before them."""
    given = read_list(I_ARG, raw.i_args)
    return raw._replace(i_args=[1, 1, *given]) if given and len(raw.inputs) in (2, 3) else raw


@_resize(_older, adapt=_method_first)
def resize_images(
    image: Raw,
    *,
    size: Size,
    method: OlderMethod = "bilinear",
    align_corners: BArg = False,
    keep_aspect: BArg = False,
    dtype: DType = FLOAT32,
) -> Tensor:
    """One of the four resizes above, by `method`, which is the first i_arg if `size` is an input.

    `keep_aspect` is as in `image_resize`.

    >>> ops.resize_images([[[1], [2]]], (1, 4), method="nearest").ravel()
    array([1., 1., 2., 2.], dtype=float32)
    """
    samplings = _older(
        image.shape, size=size, method=method, align_corners=align_corners, keep_aspect=keep_aspect
    )
    return _resized(image, samplings, dtype)
