"""The resizes, as products with dense matrices that are built one output at a time."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, Samples, reference


def _keys(a: float, x: float) -> float:
    return (a + 2) * x**3 - (a + 3) * x**2 + 1 if x <= 1 else a * (x**3 - 5 * x**2 + 8 * x - 4)


def _mitchell(x: float) -> float:
    return (
        7 / 6 * x**3 - 2 * x**2 + 8 / 9
        if x < 1
        else -7 / 18 * x**3 + 2 * x**2 - 10 / 3 * x + 16 / 9
    )


def _filter(method: str, coefficient: float) -> tuple[float, Callable[[float], Any]]:
    if method.startswith("lanczos"):
        return int(method[-1]), lambda x: np.sinc(x) * np.sinc(x / int(method[-1]))
    if method == "gaussian":
        return 1.5, lambda x: math.exp(-(x**2) / (2 * 0.5**2))
    if method == "bilinear":
        return 1, lambda x: 1 - x
    return 2, _mitchell if method == "mitchell" else partial(_keys, coefficient)


def _row(j: int, length: int, size: int, *, method: str, mode: str, **options: Any) -> Any:
    step = (
        Fraction(length - 1, size - 1) if mode == "align" and size > 1 else Fraction(length, size)
    )
    half, row = Fraction(1, 2), np.zeros(length)
    at = {"half_pixel": (j + half) * step - half, "centre": (j + half) * step}.get(mode, j * step)
    if method == "nearest" or length == 1:
        rounded = {"floor": math.floor(at), "ceil": math.ceil(at), "half_up": math.floor(at + half)}
        row[min(max(rounded.get(options["rounding"], math.ceil(at - half)), 0), length - 1)] = 1
        return row
    for k in range(-6 * length, 7 * length):
        if method == "area":
            weight = max(min(k + 1, float((j + 1) * step)) - max(k, float(j * step)), 0)
        else:
            radius, function = _filter(method, options["coefficient"])
            distance = float(abs(k - at) / (max(step, Fraction(1)) if options["antialias"] else 1))
            counts = distance < radius and (0 <= k < length or not options["exclude_outside"])
            weight = function(distance) if counts else 0
        row[min(max(k, 0), length - 1)] += weight
    return row / row.sum()


def _resize(image: Array, *, size: Any, keep_aspect: bool = False, **options: Any) -> Any:
    lengths = image.shape[-3:-1]
    if keep_aspect:
        size = np.round(np.multiply(lengths, np.divide(size, lengths).min())).astype(int).tolist()
    rows, columns = (
        np.array([_row(j, n, m, **options) for j in range(m)])
        for n, m in zip(lengths, size, strict=True)
    )
    return np.einsum("ih,jw,...hwc->...ijc", rows, columns, image.astype(float), optimize=True)


def _samples(*variants: dict[str, Any]) -> Samples:
    def samples(draw: Draw) -> Iterator[Sample]:
        geometries = [
            ((2, 4, 7, 3), (9, 3)),
            ((6, 1, 5), (4, 2)),
            ((1, 3, 5, 1), (1, 10)),
            ((5, 3, 2), (5, 4)),
        ]
        for k, arguments in enumerate(variants * (1 + 4 // len(variants))):
            shape, size = geometries[k % 4]
            yield Sample(3 * draw.normal(*shape), size=size, **arguments)
        yield Sample(draw.normal(30, 13, 17, 4), size=(20, 23), **variants[0])

    return samples


_WIDE = {"dtype": "float64"}
_FILTERS = "bilinear", "bicubic", "area", "gaussian", "lanczos3", "lanczos5", "mitchell"
_GENERAL: list[dict[str, Any]] = [
    *({"method": method, "antialias": flag} | _WIDE for method, flag in product(_FILTERS, (0, 1))),
    {"method": "bicubic", "mode": "asymmetric", "coefficient": -0.75, "exclude_outside": False},
    {"method": "nearest"},
    *({"method": "nearest", "mode": "half_pixel", "rounding": k} for k in range(4)),
    {"keep_aspect": True},
]


@reference(samples=_samples(*_GENERAL))
def image_resize(image: Array, *, mode: str | None, **options: Any) -> Any:
    return _resize(
        image,
        mode=mode or ("centre" if options["method"] == "nearest" else "half_pixel"),
        **options,
    )


def _older(
    image: Array, *, method: str, align_corners: bool, half_pixel: bool = False, **options: Any
) -> Any:
    mode = "align" if align_corners else "asymmetric"
    if half_pixel:
        mode = "centre" if method == "nearest" else "half_pixel"
    options |= {"rounding": "half_up" if align_corners else "floor", "antialias": False}
    options |= {
        "coefficient": -0.5 if half_pixel else -0.75,
        "exclude_outside": half_pixel and method == "bicubic",
    }
    return _resize(image, method=method, mode=mode, **options)


_MODES: list[dict[str, Any]] = [{}, {"align_corners": True}, {"half_pixel": True}]
reference("resize_bilinear", samples=_samples(*_MODES))(partial(_older, method="bilinear"))
reference("resize_nearest_neighbor", samples=_samples(*_MODES))(partial(_older, method="nearest"))
reference("resize_bicubic", samples=_samples(*[each | _WIDE for each in _MODES], {}))(
    partial(_older, method="bicubic")
)
reference("resize_area", samples=_samples(_WIDE, _MODES[1], _MODES[1] | _WIDE))(
    partial(_older, method="area")
)
reference(
    "resize_images",
    samples=_samples(*[{"method": k % 4, "align_corners": k % 3} | _WIDE for k in range(7)]),
)(_older)
