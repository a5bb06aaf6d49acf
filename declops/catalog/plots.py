"""Plots of the activations and their slopes, as SVG text that is the same on every machine."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.catalog.topics import NOTICE
from declops.op import Op
from declops.registry import registry
from declops.schema import splitting

_WIDTH, _HEIGHT, _MARGIN = 440, 240, 30
_INK, _VALUE, _SLOPE = "#767676", "#1f77b4", "#d95f02"  # legible on a light page and a dark one


def has_plot(op: Op[Any]) -> bool:
    descriptor = op.descriptor
    is_activation = (
        descriptor.topic.endswith("activations") and descriptor._split is splitting.elementwise
    )
    return is_activation and isinstance(descriptor.gradient, str)


def _path(x: Array, y: Array) -> str:
    """Pixel coordinates, with a gap at each jump, and no point in the middle of a straight line."""
    steps = np.diff(y, prepend=np.inf)
    jumps = abs(steps) > 8
    bends = abs(np.diff(steps, append=np.inf)) > 1e-6
    kept = np.flatnonzero(jumps | bends)
    return "".join(f"{'M' if jumps[k] else 'L'}{x[k] + 1e-6:.1f} {y[k] + 1e-6:.1f}" for k in kept)


def plot(op: Op[Any]) -> str:
    reach = 8 if op.name == "relu6" else 4
    x = np.linspace(-reach, reach, 200)
    curves = {_VALUE: op(x), _SLOPE: registry[str(op.descriptor.gradient)](x, 1.0)}
    low = math.floor(min(curve.min() for curve in curves.values()) + 0.05)
    high = math.ceil(max(curve.max() for curve in curves.values()) - 0.05)

    def across(value: Any) -> Any:
        return _MARGIN + (value + reach) / (2 * reach) * (_WIDTH - 2 * _MARGIN)

    def down(value: Any) -> Any:
        return _MARGIN + (high - value) / (high - low) * (_HEIGHT - 2 * _MARGIN)

    def elements() -> Iterator[str]:
        for tick in range(-reach, reach + 1, max(reach // 4, 1)):
            yield _rule(f"M{across(tick):.1f} {_MARGIN}V{_HEIGHT - _MARGIN}", tick)
            yield _label(across(tick), _HEIGHT - _MARGIN + 16, str(tick))
        step = math.ceil((high - low) / 6)
        for tick in range(-(-low // step) * step, high + 1, step):
            yield _rule(f"M{_MARGIN} {down(tick):.1f}H{_WIDTH - _MARGIN}", tick)
            yield _label(_MARGIN - 14, down(tick) + 4, str(tick))
        for colour, curve in curves.items():
            dashes = ' stroke-dasharray="5 3"' * (colour == _SLOPE)
            path = _path(across(x), down(curve))
            yield f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="2"{dashes}/>'
        yield _label(_WIDTH / 3, 18, f"— {op.name}(x)", _VALUE)
        yield _label(2 * _WIDTH / 3, 18, "- - slope", _SLOPE)

    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}"'
    style = 'font-family="sans-serif" font-size="12" text-anchor="middle"'
    return "\n".join([f"{head} {style}>", f"<!-- {NOTICE} -->", *elements(), "</svg>\n"])


def _rule(path: str, tick: int) -> str:
    return f'<path d="{path}" stroke="{_INK}" opacity="{0.2 if tick else 1}"/>'


def _label(x: float, y: float, text: str, colour: str = _INK) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" fill="{colour}">{text}</text>'
