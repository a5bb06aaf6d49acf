"""The LSTM over whole sequences, one sample and one step at a time."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference


def draw_inputs(draw: Draw, sizes: tuple[int, ...], direction: str, extras: str) -> list[Any]:
    """For the sizes (T, N, C, L, H, P). Each letter of `extras` asks for an optional input:
    b(ias), h, c, v (peepholes), r (projection) or l(engths)."""
    steps, batch, channels, layers, cells, outputs = sizes
    stacks = layers, 1 + direction.startswith("bi")

    def weights(rows: int, *columns: int) -> Any:
        return draw.normal(*stacks, rows, *columns) / max(rows, 1) ** 0.5

    optional = {
        "b": draw.normal(*stacks, 4, cells),
        "h": draw.normal(*stacks, batch, outputs),
        "c": draw.normal(*stacks, batch, cells),
        "v": weights(3, cells),
        "r": weights(cells, outputs),
        "l": draw.integers(0, steps + 1, batch),
    }
    x = draw.normal(steps, batch, channels)
    chosen = [array if letter in extras else None for letter, array in optional.items()]
    return [x, weights(channels, 4, cells), weights(outputs, 4, cells), *chosen]


_SMALL = [
    ((3, 2, 4, 1, 5, 5), "left2right", ""),
    ((9, 3, 2, 2, 11, 2), "right2left", "bhcvrl"),
    ((4, 3, 5, 2, 5, 5), "bidirectional_concat", "bcl"),
    ((2, 1, 3, 1, 4, 7), "bidirectional_sum", "hvr"),
    ((0, 2, 3, 1, 4, 4), "right2left", "hc"),
]
_LARGE = (8, 3, 20, 1, 70, 70), "left2right", "bl"


def _forward_samples(draw: Draw) -> Iterator[Sample]:
    for sizes, direction, extras in [*_SMALL, _LARGE]:
        inputs = draw_inputs(draw, sizes, direction, extras)
        yield Sample(*inputs, direction=direction, training=sizes == _LARGE[0])


def _sigmoid(z: Array) -> Any:
    return 0.5 + 0.5 * np.tanh(z / 2)


def _path(direction: str, d: int, steps: int, length: int) -> list[tuple[int, int, int, bool]]:
    """For each step in turn: its time, the slots of its old and new states, and if it is taken."""
    if d or direction == "right2left":
        return [(t, t + 1, t, t < length) for t in reversed(range(steps))]
    return [(t, t, t + 1, t < length) for t in range(steps)]


def _history(workspace: Array, x: Array, u: Array, layer: int) -> list[Array]:
    """Views of the gates, of c and of h."""
    (steps, batch, _), (layers, directions, outputs, _, cells) = x.shape, u.shape
    slots = directions, steps + 1, batch
    shapes = [(directions, steps, batch, 4, cells), (*slots, cells), (*slots, outputs)]
    cuts = np.cumsum([np.prod(shape) for shape in shapes])
    parts = np.split(np.split(workspace, layers)[layer], cuts[:2])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def _or_zeros(x: Array | None, *shape: int) -> Array:
    return np.zeros(shape) if x is None else x.copy()


@reference(samples=_forward_samples, integers=False, extremes=False)
def lstm_forward(x: Array, w: Array, u: Array, *rest: Any, direction: str, training: bool) -> Any:
    (steps, batch, _), (layers, directions, outputs, _, cells) = x.shape, u.shape
    tails = (4, cells), (batch, outputs), (batch, cells), (3, cells)
    b, hs, cs, v = (_or_zeros(a, *u.shape[:2], *s) for a, s in zip(rest, tails, strict=False))
    r, lengths = rest[4:]
    ys = np.zeros((layers, directions, steps, batch, outputs))
    workspace = np.zeros(_workspace_size(x, u))
    for layer, d, n in product(range(layers), range(directions), range(batch)):
        at = layer, d
        gates, all_c, all_h = (a[d, :, n] for a in _history(workspace, x, u, layer))
        source, h, c = ys[layer - 1, d] if layer else x, hs[at][n], cs[at][n]
        all_h[:], all_c[:] = h, c
        for t, _, new, taken in _path(
            direction, d, steps, steps if lengths is None else lengths[n]
        ):
            if taken:
                z = np.tensordot(source[t, n], w[at], 1) + np.tensordot(h, u[at], 1) + b[at]
                i, f = _sigmoid(z[:2] + v[at][:2] * c)
                c = f * c + i * np.tanh(z[2])
                o = _sigmoid(z[3] + v[at][2] * c)
                h = o * np.tanh(c) if r is None else (o * np.tanh(c)) @ r[at]
                gates[t], ys[at][t, n] = (i, f, np.tanh(z[2]), o), h
            all_h[new], all_c[new] = h, c
        hs[at][n], cs[at][n] = h, c
    y = np.concatenate(ys[-1], -1) if direction.endswith("concat") else ys[-1].sum(0)
    return [y, hs, cs] + [workspace] * training


def _workspace_size(x: Array, u: Array) -> int:
    (steps, batch, _), (layers, directions, outputs, _, cells) = x.shape, u.shape
    return int(layers * directions * batch * (steps * 4 * cells + (steps + 1) * (cells + outputs)))


def _backward_samples(draw: Draw) -> Iterator[Sample]:
    for sizes, direction, extras in [*_SMALL, _LARGE]:
        inputs = draw_inputs(draw, sizes, direction, extras)
        *results, workspace = lstm_forward(*inputs, direction=direction, training=True)
        dy, dh, dc = (draw.normal(*y.shape) for y in results)
        ends = dh if "h" in extras else None, dc if "c" in extras else None
        yield Sample(*inputs[:3], workspace, dy, *ends, *inputs[6:], direction=direction)


@reference(samples=_backward_samples, integers=False, extremes=False)
def lstm_backward(
    x: Array, w: Array, u: Array, workspace: Array, dy: Array, *rest: Any, direction: str
) -> Any:
    (steps, batch, _), (layers, directions, outputs, _, cells) = x.shape, u.shape
    tails = (batch, outputs), (batch, cells), (3, cells)
    dhs, dcs, v = (_or_zeros(a, *u.shape[:2], *s) for a, s in zip(rest, tails, strict=False))
    r, lengths = rest[3:]
    dw, du, db, dv = (np.zeros(s) for s in (w.shape, u.shape, (*u.shape[:2], 4, cells), v.shape))
    dr, dxs = np.zeros((*u.shape[:2], cells, outputs)), np.zeros((layers + 1, directions, *x.shape))
    tops = np.split(dy, 2, -1) if direction.endswith("concat") else [dy, dy]
    for layer, d, n in product(reversed(range(layers)), range(directions), range(batch)):
        at, above = (layer, d), tops[d] if layer == layers - 1 else dxs[layer + 1, d]
        gates, c, h = (a[d, :, n] for a in _history(workspace, x, u, layer))
        below, dh, dc = _history(workspace, x, u, layer - 1)[2][d, :, n], dhs[at][n], dcs[at][n]
        path = _path(direction, d, steps, steps if lengths is None else lengths[n])
        for t, old, new, _ in reversed([step for step in path if step[3]]):
            (i, f, g, o), squashed, e = gates[t], np.tanh(c[new]), above[t, n] + dh
            dm = e if r is None else r[at] @ e
            dzo = dm * squashed * o * (1 - o)
            q = dc + dm * o * (1 - squashed**2) + dzo * v[at][2]
            dz = np.array([q * g * i * (1 - i), q * c[old] * f * (1 - f), q * i * (1 - g * g), dzo])
            dw[at] += np.multiply.outer(below[new] if layer else x[t, n], dz)
            du[at] += np.multiply.outer(h[old], dz)
            db[at] += dz
            dv[at] += dz[[0, 1, 3]] * c[[old, old, new]]
            dr[at] += np.outer(o * squashed, e)
            dxs[at][t, n], dh = np.tensordot(w[at], dz), np.tensordot(u[at], dz)
            dc = q * f + (dz[:2] * v[at][:2]).sum(0)
        dhs[at][n], dcs[at][n] = dh, dc
    optional = [None if given is None else found for given, found in ((rest[2], dv), (r, dr))]
    return [dxs[0].sum(0), dw, du, db, dhs, dcs, *optional]
