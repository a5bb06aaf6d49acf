"""The LSTMs and the CTC loss, step by step."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from declops.graph.numpy_api.table import ops
from declops.graph.second_order.table import definition
from declops.ops.recurrences.lstm_layers import split_parameters

_ACTIVATIONS: dict[str, Callable[..., Any]] = {
    "affine": lambda alpha, beta, x: alpha * x + beta,
    "leaky_relu": lambda alpha, x: np.where(x < 0, alpha * x, x),
    "thresholded_relu": lambda alpha, x: np.where(x > alpha, x, 0),
    "scaled_tanh": lambda alpha, beta, x: alpha * np.tanh(beta * x),
    "hard_sigmoid": lambda x: ops.hardsigmoid(x),
    "elu": lambda alpha, x: ops.elu(x, alpha=alpha),
}


def _lstm(
    x: Any,
    arrays: Sequence[Any],
    lengths: Any,
    is_reversed: bool,
    activations: Sequence[Any] = (),
    clip: float = 0,
) -> tuple[Any, Any, Any]:
    """One layer in one direction, on [T, N, C]."""
    w, u, bias, h, c, peepholes, projection = arrays
    gate, candidate, output = activations or (ops.sigmoid, np.tanh, np.tanh)
    (steps, batch, _), cells = x.shape, u.size // max(4 * len(u), 1)
    w, u = w.reshape(len(w), 4 * cells), u.reshape(len(u), 4 * cells)
    h = np.zeros((batch, len(u)), x.dtype) if h is None else h
    c = np.zeros((batch, cells), x.dtype) if c is None else c
    pi, pf, po = (0, 0, 0) if peepholes is None else peepholes.reshape(3, cells)
    y = np.zeros_like(x, shape=(steps, batch, len(u)))
    rows = list(y)
    for t in range(steps)[:: -1 if is_reversed else 1]:
        is_running = True if lengths is None else lengths[:, None] > t
        z = np.where(is_running, x[t], 0) @ w + h @ u + (0 if bias is None else bias.ravel())
        zi, zf, zg, zo = np.split(z, 4, -1)
        new_c = gate(zf + pf * c) * c + gate(zi + pi * c) * candidate(zg)
        new_c = np.clip(new_c, -clip, clip) if clip else new_c
        new_h = gate(zo + po * new_c) * output(new_c)
        new_h = new_h if projection is None else new_h @ projection
        h, c = np.where(is_running, new_h, h), np.where(is_running, new_c, c)
        rows[t] = np.where(is_running, new_h, 0)
    return np.stack(rows) if rows else y, h, c


def _at(index: Any, arrays: Sequence[Any]) -> list[Any]:
    return [None if x is None else x[index] for x in arrays]


@definition("lstm_forward_bp")
def _lstm_forward(x: Any, *inputs: Any, direction: str) -> Any:
    *arrays, lengths, _ = inputs
    layers, directions = arrays[0].shape[:2]
    ys, last = [x] * directions, []
    for layer, d in np.ndindex(layers, directions):
        is_reversed = bool(d) or direction == "right2left"
        ys[d], *states = _lstm(ys[d], _at((layer, d), arrays), lengths, is_reversed)
        last.append(states)
    y = ys[0] + ys[1] if direction == "bidirectional_sum" else np.concatenate(ys, -1)
    return y, *(np.stack(each) for each in zip(*last, strict=True))


@definition("lstm_layer_gradients")
def _lstm_layer(x: Any, *inputs: Any, arguments: Any) -> Any:
    (wx, wr, bias, lengths, h0, c0, peepholes), options = inputs, dict(arguments)
    layout, direction = options["layout"].replace("D", ""), options["direction"]
    names = [options[f"{role}_activation"] for role in ("gate", "candidate", "output")]
    activations = [
        functools.partial(_ACTIVATIONS.get(name) or getattr(ops, name), *own)
        for name, own in zip(names, split_parameters(names, options["parameters"]), strict=True)
    ]
    if lengths is not None:  # a sample of no steps ends in a state of zeros
        h0, c0 = (None if s is None else np.where(lengths[:, None] > 0, s, 0) for s in (h0, c0))
    x, arrays = x.transpose([*map(layout.index, "TNC")]), [wx, wr, bias, h0, c0, peepholes, None]
    sides = {False: 0, True: 1} if wr.ndim == 3 else {direction == "backward": ...}
    runs = [
        _lstm(x, _at(index, arrays), lengths, is_reversed, activations, options["cell_clip"])
        for is_reversed, index in sides.items()
    ]
    ys, h, c = zip(*runs, strict=True)
    if direction == "stack":
        return np.stack(ys, 1), np.stack(h), np.stack(c)
    y = ys[0] + ys[1] if direction == "sum" else np.concatenate(ys, -1)
    return y.transpose([*map("TNC".index, layout)]), np.stack(h), np.stack(c)


@definition("ctc_loss_bp")
def _ctc_loss(labels: Any, x: Any, label_lengths: Any, lengths: Any, *, blank: int) -> Any:
    """The forward recursion, over the labels with a blank before and after each."""
    (batch, steps, classes), width = x.shape, labels.shape[1]
    counts = label_lengths.astype(int)[:, None]
    states = np.full((batch, 2 * width + 1), blank % classes, like=x)
    states[:, 1::2] = np.where(np.arange(width) < counts, labels.astype(int), blank % classes)

    def earlier(y: Any, places: int, fill: Any = -np.inf) -> Any:
        return np.pad(y, [(0, 0), (places, 0)], constant_values=fill)[:, : y.shape[1]]

    may_skip = states != earlier(states, 2, -1)
    paths = np.full(states.shape, -np.inf, x.dtype, like=x)
    paths[:, 0] = 0
    for t in range(steps):
        skipping = np.where(may_skip, earlier(paths, 2), -np.inf)
        arriving = np.logaddexp(np.logaddexp(paths, earlier(paths, 1)), skipping)
        emitted = np.take_along_axis(x[:, t], states, 1)
        paths = np.where(lengths[:, None] > t, arriving + emitted, paths)
    total = np.take_along_axis(np.logaddexp(paths, earlier(paths, 1)), 2 * counts, 1)
    return np.where(np.isinf(total), np.inf, -total)
