"""Recurrent cells and networks, one step at a time."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference
from declops.testing.cases.pointwise.activations import sigmoid

# Steps, batch, features and units. The last two are shared among threads, by rows and by columns.
_SIZES = [(3, 2, 4, 5), (1, 1, 3, 19), (5, 13, 7, 70), (2, 1, 5, 260)]

# Whole-numbered weights saturate the gates and amplify every rounding.
recurrence = partial(reference, integers=False, extremes=False)


def _weights(draw: Draw, *shape: int) -> Any:
    return draw.normal(*shape) / np.sqrt(shape[0])


def _clipped(x: Array, limit: float) -> Array:
    return np.clip(x, -abs(limit), abs(limit)) if limit else x


def _lstm_samples(draw: Draw, cell: bool = False) -> Iterator[Sample]:
    everything = {"peephole": True, "projection": True, "cell_clip": 0.7, "projection_clip": -0.2}
    options: list[dict[str, Any]] = [
        everything,
        {"forget_bias": 1.0},
        everything,
        {"peephole": True},
    ]
    for (steps, batch, features, units), arguments in zip(_SIZES, options, strict=True):
        x, outputs = draw.normal(steps, batch, features), units - 2 * ("projection" in arguments)
        states = draw.normal(batch, outputs), draw.normal(batch, units)
        shapes = (features, 4 * units), (outputs, 4 * units), (3 * units,), (units, outputs)
        weights = [_weights(draw, *shape) for shape in shapes]
        yield Sample(x[0] if cell else x, *states, *weights, draw.normal(4 * units), **arguments)


@recurrence("lstmCell", samples=partial(_lstm_samples, cell=True))
def lstm_cell(
    x: Array,
    h: Array,
    c: Array,
    wx: Array,
    wh: Array,
    wc: Array,
    wp: Array,
    b: Array,
    **options: Any,
) -> Any:
    zi, zf, zg, zo = np.split(x @ wx + h @ wh + b, 4, axis=1)
    pi, pf, po = np.split(wc * options["peephole"], 3)
    c = sigmoid(zf + pf * c + options["forget_bias"]) * c + sigmoid(zi + pi * c) * np.tanh(zg)
    c = _clipped(c, options["cell_clip"])
    h = sigmoid(zo + po * c) * np.tanh(c)
    return _clipped(h @ wp, options["projection_clip"]) if options["projection"] else h, c


@recurrence(samples=_lstm_samples)
def lstm(x: Array, h: Array, c: Array, *weights: Array, **options: Any) -> Any:
    all_h, all_c = np.empty((len(x), *h.shape)), np.empty((len(x), *c.shape))
    for t, step in enumerate(x):
        all_h[t], all_c[t] = h, c = lstm_cell(step, h, c, *weights, **options)
    return all_h, all_c


def _gru_samples(draw: Draw, cell: bool = False) -> Iterator[Sample]:
    for steps, batch, features, units in _SIZES:
        x, h0 = draw.normal(steps, batch, features), draw.normal(batch, units)
        weights = [_weights(draw, rows, 3 * units) for rows in (features, units)]
        yield Sample(x[0] if cell else x, h0, *weights, draw.normal(3 * units))


@recurrence("gruCell", samples=partial(_gru_samples, cell=True))
def gru_cell(x: Array, h: Array, wx: Array, wh: Array, b: Array) -> Any:
    (xr, xu, xn), (wr, wu, wn) = np.split(x @ wx + b, 3, axis=1), np.split(wh, 3, axis=1)
    reset, update = sigmoid(xr + h @ wr), sigmoid(xu + h @ wu)
    return update * h + (1 - update) * np.tanh(xn + (reset * h) @ wn)


@recurrence(samples=_gru_samples)
def gru(x: Array, h: Array, *weights: Array) -> Array:
    all_h = np.empty((len(x), *h.shape))
    for t, step in enumerate(x):
        all_h[t] = h = gru_cell(step, h, *weights)
    return all_h


def _plain_samples(draw: Draw, directions: int, dynamic: bool = False) -> Iterator[Sample]:
    for k, (steps, batch, features, units) in enumerate([(4, 5, 2, 3), (3, 4, 1, 2), *_SIZES[:3]]):
        x, widths = draw.normal(steps, batch, features), (units, units + 1)[:directions]
        weights = [
            _weights(draw, *shape) for n in widths for shape in ((features, n), (n, n), (2 * n,))
        ]
        states = [draw.normal(batch, n) for n in widths] * (k % 2 == 0)
        lengths = [np.arange(batch) * 2 % (steps + 3)] * (k not in (2, 3))
        arguments = {"time_major": k == 1} if dynamic else {}
        x = x if arguments.get("time_major", True) else x.swapaxes(0, 1).copy()
        yield Sample(x, *weights, *states, *lengths, **arguments)


def _plain(x: Array, weights: Any, h0: Any, lengths: Any, order: int, time_major: bool) -> Any:
    x, (wx, wh, b) = x.swapaxes(0, 1) if time_major else x, weights
    h, final = np.zeros((*x.shape[:2], len(wh))), np.zeros((len(x), len(wh)))
    final += 0 if h0 is None else h0
    for row, sequence in enumerate(x):
        for t in range(len(sequence))[: None if lengths is None else lengths[row]][::order]:
            z = sequence[t] @ wx + final[row] @ wh + b[: len(wh)] + b[len(wh) :]
            h[row, t] = final[row] = np.tanh(z)
    return h.swapaxes(0, 1) if time_major else h, final


@recurrence("dynamic_rnn", samples=partial(_plain_samples, directions=1, dynamic=True))
@recurrence(samples=partial(_plain_samples, directions=1))
def static_rnn(x: Array, *inputs: Any, time_major: bool = True) -> Any:
    *weights, h0, lengths = inputs
    if h0 is not None and h0.ndim == 1:
        h0, lengths = None, h0
    return _plain(x, weights, h0, lengths, 1, time_major)


@recurrence(samples=partial(_plain_samples, directions=2, dynamic=True))
def dynamic_bidirectional_rnn(x: Array, *inputs: Any, time_major: bool) -> Any:
    *weights, h0_fw, h0_bw, lengths = inputs
    if h0_bw is None:
        h0_fw, lengths = None, h0_fw
    h_fw, final_fw = _plain(x, weights[:3], h0_fw, lengths, 1, time_major)
    h_bw, final_bw = _plain(x, weights[3:], h0_bw, lengths, -1, time_major)
    return h_fw, h_bw, final_fw, final_bw


@recurrence(samples=partial(_plain_samples, directions=2))
def static_bidirectional_rnn(*inputs: Any) -> Any:
    h_fw, h_bw, *finals = dynamic_bidirectional_rnn(*inputs, time_major=True)
    return np.concatenate([h_fw, h_bw], 2), *finals


def _sru_samples(
    draw: Draw, bidirectional: bool = False, backward: bool = False
) -> Iterator[Sample]:
    for k, (steps, batch, features) in enumerate([(3, 5, 4), (4, 1, 22), (12, 9, 70)]):
        shape = (steps, batch, features) if bidirectional else (batch, features, steps)
        w, b = _weights(draw, features, 3 * features), draw.normal(*[1] * (k % 2), 2 * features)
        state = partial(draw.normal, batch, features)
        given = [draw.normal(*shape), state(), draw.normal(*shape)] * backward
        yield Sample(
            draw.normal(*shape),
            w if bidirectional else w.T.copy(),
            b,
            state(),
            *given,
            *[state()] * (k != 1),
        )


class _Sru:
    """The equations on [T, B, K], with `w` as [K, 3, K]."""

    def __init__(self, x: Array, w: Array, b: Array, mask: Any, bidirectional: bool) -> None:
        steps, _, features = x.shape
        self.w, self.mask = w, 1 if mask is None else mask
        self.xm, self.scale = x * self.mask, self.mask if bidirectional else 1
        self.z, uf, ur = np.einsum("tbk,kgj->gtbj", self.xm, w)
        bf, br = b.reshape(2, features)
        self.f, self.r = sigmoid(uf + bf), sigmoid(ur + br)
        half = features // 2 if bidirectional else features
        self.tracks = [(range(steps), slice(half)), (range(steps)[::-1], slice(half, None))]

    def run(self, c0: Array) -> tuple[Array, Array]:
        c = np.empty(self.xm.shape)
        for times, part in self.tracks:
            state = c0[:, part]
            for t in times:
                f = self.f[t, :, part]
                c[t, :, part] = state = f * state + (1 - f) * self.z[t, :, part]
        return self.r * self.scale * np.tanh(c) + (1 - self.r) * self.xm, c

    def retrace(self, c0: Array, c: Array, grad_c: Array, grad_h: Array) -> tuple[Array, ...]:
        """The gradients of x, of the maps as [T, B, 3, K], of the flat b and of c0."""
        f, r, carry, c_prev = self.f, self.r, grad_c.copy(), np.empty(c.shape)
        d = grad_h * r * self.scale * (1 - np.tanh(c) ** 2)
        for times, part in self.tracks:
            for k, t in reversed(list(enumerate(times))):
                c_prev[t, :, part] = (c[times[k - 1]] if k else c0)[:, part]
                d[t, :, part] += carry[:, part]
                carry[:, part] = d[t, :, part] * f[t, :, part]
        of_r = grad_h * (self.scale * np.tanh(c) - self.xm) * r * (1 - r)
        du = np.stack([d * (1 - f), d * (c_prev - self.z) * f * (1 - f), of_r], 2)
        grad_x = (grad_h * (1 - r) + np.einsum("tbgj,kgj->tbk", du, self.w)) * self.mask
        return grad_x, du, du[:, :, 1:].sum((0, 1)).ravel(), carry


def _time_last(x: Array, w: Array, b: Array, mask: Any) -> _Sru:
    return _Sru(np.moveaxis(x, 2, 0), w.T.reshape(x.shape[1], 3, x.shape[1]), b, mask, False)


def _interleaved(x: Array, w: Array, b: Array, mask: Any) -> _Sru:
    return _Sru(x, w.reshape(len(w), len(w), 3).swapaxes(1, 2), b, mask, True)


@recurrence("sru", "sru_old", "sru_logic", samples=_sru_samples)
def sru(x: Array, w: Array, b: Array, c0: Array, mask: Any) -> Any:
    return [np.moveaxis(y, 0, 2) for y in _time_last(x, w, b, mask).run(c0)]


def _sru_cell_samples(draw: Draw) -> Iterator[Sample]:
    for batch, features in (2, 5), (90, 70):
        x, c_prev = draw.normal(2, batch, features)
        yield Sample(x, c_prev, _weights(draw, features, 3 * features), draw.normal(2 * features))


@recurrence("sruCell", samples=_sru_cell_samples)
def sru_cell(x: Array, c_prev: Array, w: Array, b: Array) -> Any:
    return [y[..., 0] for y in sru(x[..., None], w.T, b, c_prev, None)]


@recurrence(samples=partial(_sru_samples, bidirectional=True))
def sru_bi(x: Array, w: Array, b: Array, c0: Array, mask: Any) -> Any:
    return _interleaved(x, w, b, mask).run(c0)


@recurrence("sru_bp", "sru_bp_logic", samples=partial(_sru_samples, backward=True))
def sru_bp(
    x: Array, w: Array, b: Array, c0: Array, c: Array, grad_c: Array, grad_h: Array, mask: Any
) -> Any:
    unit = _time_last(x, w, b, mask)
    grad_x, du, grad_b, grad_c0 = unit.retrace(
        c0, np.moveaxis(c, 2, 0), grad_c, np.moveaxis(grad_h, 2, 0)
    )
    grad_w = np.einsum("tbgj,tbk->bgjk", du, unit.xm).reshape(len(x), *w.shape)
    return np.moveaxis(grad_x, 0, 2), grad_w, grad_b.reshape(b.shape), grad_c0


@recurrence(samples=partial(_sru_samples, bidirectional=True, backward=True))
def sru_bi_bp(
    x: Array, w: Array, b: Array, c0: Array, c: Array, grad_c: Array, grad_h: Array, mask: Any
) -> Any:
    unit = _interleaved(x, w, b, mask)
    grad_x, du, grad_b, grad_c0 = unit.retrace(c0, c, grad_c, grad_h)
    grad_w = np.einsum("tbk,tbgj->tkjg", unit.xm, du).reshape(len(x), *w.shape)
    return grad_x, grad_w, grad_b.reshape(b.shape), grad_c0
