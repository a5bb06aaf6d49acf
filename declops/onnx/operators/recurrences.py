"""Recurrent layers."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from declops.graph.traced import Traced
from declops.onnx.operators.elementwise import hard_sigmoid
from declops.onnx.operators.quantization import dequantized
from declops.onnx.table import (
    microsoft,
    operator,
    ops,
    plus,
)

_ACTIVATIONS: dict[str, tuple[tuple[float, ...], Callable[..., Any]]] = {
    "relu": ((), lambda x: ops.relu(x)),
    "tanh": ((), lambda x: ops.tanh(x)),
    "sigmoid": ((), lambda x: ops.sigmoid(x)),
    "softsign": ((), lambda x: ops.softsign(x)),
    "softplus": ((), lambda x: ops.softplus(x)),
    "leakyrelu": ((0.01,), lambda x, alpha: ops.lrelu(x, alpha=alpha)),
    "thresholdedrelu": ((1,), lambda x, alpha: ops.thresholdedrelu(x, theta=alpha)),
    "elu": ((1,), lambda x, alpha: ops.elu(x, alpha=alpha)),
    "affine": ((1, 0), lambda x, alpha, beta: x * alpha + beta),
    "scaledtanh": ((1, 1), lambda x, alpha, beta: ops.tanh(x * beta) * alpha),
    "hardsigmoid": ((0.2, 0.5), lambda x, alpha, beta: hard_sigmoid(x, alpha=alpha, beta=beta)),
}
_DIRECTIONS = {
    "forward": "left2right",
    "reverse": "right2left",
    "bidirectional": "bidirectional_concat",
}


class _Layer(NamedTuple):
    """The attributes that all three share."""

    hidden_size: int = 0
    direction: str = "forward"
    layout: int = 0
    clip: float | None = None
    activations: Sequence[str] = ()
    activation_alpha: Sequence[float] = ()
    activation_beta: Sequence[float] = ()

    def by_time(self, x: Any) -> Any:
        return x.swapaxes(0, 1) if self.layout and x is not None else x

    def results(self, steps: Any, *states: Any) -> list[Any]:
        """From [T, D, N, H], and [D, N, H]."""
        return [steps.transpose(2, 0, 1, 3) if self.layout else steps, *map(self.by_time, states)]

    def functions(self, *defaults: str) -> list[Callable[[Any], Any]]:
        """Those of both directions. Each takes as many of the parameters as it needs."""
        given = iter(self.activation_alpha), iter(self.activation_beta)

        def made(name: str) -> Callable[[Any], Any]:
            usual, function = _ACTIVATIONS[name.lower()]
            numbers = [next(own, each) for own, each in zip(given, usual, strict=False)]
            if (limit := self.clip) is None:
                return lambda x: function(x, *numbers)
            return lambda x: function(
                ops.clipbyvalue(x, min_value=-limit, max_value=limit), *numbers
            )

        return list(map(made, self.activations or defaults * 2))

    def run(
        self, cell: Callable[..., Any], x: Any, w: Any, r: Any, lengths: Any, *states: Any
    ) -> Any:
        """`cell(direction, x @ w.T, *states)` gives the next states; the first is the output."""
        x, found = self.by_time(x), []
        zeros = np.zeros((len(w), x.shape[1], r.shape[2]), x.dtype)
        states = tuple(zeros if each is None else self.by_time(each) for each in states)
        for d in range(len(w)):
            inputs = ops.matmul(x, w[d], transpose_y=True)
            is_reversed = d == 1 or self.direction == "reverse"
            own_cell, initial = functools.partial(cell, d), [each[d] for each in states]
            found.append(_through_time(own_cell, inputs, initial, lengths, is_reversed))
        steps, *lasts = zip(*found, strict=True)
        return self.results(ops.stack(*steps, axis=1), *[ops.stack(*each) for each in lasts])


def _through_time(
    cell: Callable[..., Any], inputs: Any, states: Sequence[Any], lengths: Any, is_reversed: bool
) -> Any:
    # The loop is traced if anything in it is. A trial step shows whether the weights are.
    involved = inputs, lengths, *states, *cell(inputs[0], *states)
    like = next((x for x in involved if type(x) is Traced), inputs)
    inputs, count = np.asarray(inputs, like=like), len(inputs)

    def step(turn: Any, outputs: Any, *before: Any) -> Any:
        t = count - 1 - turn if is_reversed else turn
        after = cell(inputs[t], *before)
        if lengths is None:
            outputs[t] = after[0]
            return turn + 1, outputs, *after
        is_running = ops.less(t, lengths)[:, None]
        outputs[t] = ops.where(is_running, after[0], 0)
        kept = [ops.where(is_running, *pair) for pair in zip(after, before, strict=True)]
        return turn + 1, outputs, *kept

    outputs = np.zeros((count, *states[0].shape), inputs.dtype, like=like)
    return ops.While(lambda turn, *_: turn < count, step, 0, outputs, *states)[1:]


def _biases(bias: Any, w: Any) -> Any:
    """[D, 2, gates * H]: those of the input, and of the state."""
    return (
        np.zeros((len(w), 2, w.shape[1]), w.dtype) if bias is None else bias.reshape(len(w), 2, -1)
    )


@operator("RNN")
def rnn(
    x: Any, w: Any, r: Any, bias: Any = None, lengths: Any = None, h: Any = None, **attributes: Any
) -> Any:
    layer, bias = _Layer(**attributes), _biases(bias, w).sum(1)
    f = layer.functions("tanh")
    return layer.run(
        lambda d, x, h: [f[d](ops.matmul(h, r[d].T) + bias[d] + x)], x, w, r, lengths, h
    )


@operator("GRU")
def gru(
    x: Any,
    w: Any,
    r: Any,
    bias: Any = None,
    lengths: Any = None,
    h: Any = None,
    *,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> Any:
    layer, bias, size = _Layer(**attributes), _biases(bias, w), r.shape[2]
    f = layer.functions("sigmoid", "tanh")

    def cell(d: int, x: Any, h: Any) -> list[Any]:
        def recurrent(h: Any, rows: slice) -> Any:
            return ops.matmul(h, r[d, rows].T) + bias[d, 1, rows]

        x, gating, rest = x + bias[d, 0], slice(2 * size), slice(2 * size, None)
        gates = f[2 * d](recurrent(h, gating) + x[:, gating])
        update, reset = gates[:, :size], gates[:, size:]
        kept = reset * recurrent(h, rest) if linear_before_reset else recurrent(reset * h, rest)
        return [(1 - update) * f[2 * d + 1](kept + x[:, rest]) + update * h]

    return layer.run(cell, x, w, r, lengths, h)


def _in_our_order(weights: Any, attributes: Any = None) -> Any:
    """The gates i, o, f, g along the second axis, as i, f, g, o."""
    gates = weights.reshape(len(weights), 4, -1, *weights.shape[2:])
    return ops.gather(gates, [0, 2, 3, 1], axis=1).reshape(weights.shape)


def _joined_bias(bias: Any, attributes: Any = None) -> Any:
    return _in_our_order(bias.reshape(len(bias), 2, -1).sum(1))


@operator("LSTM", prepared={1: _in_our_order, 2: _in_our_order, 3: _joined_bias})
def lstm(
    x: Any,
    w: Any,
    r: Any,
    bias: Any = None,
    lengths: Any = None,
    h: Any = None,
    c: Any = None,
    peepholes: Any = None,
    *,
    input_forget: int = 0,
    **attributes: Any,
) -> Any:
    layer, count, size = _Layer(**attributes), len(w), r.shape[2]
    if peepholes is not None:
        peepholes = ops.gather(peepholes.reshape(count, 3, size), [0, 2, 1], axis=1)
    usual = ["sigmoid", "tanh", "tanh"]
    is_usual = [name.lower() for name in layer.activations] in ([], usual * count)
    if is_usual and layer.clip is None and not input_forget:
        weights = [each.mT.reshape(1, count, -1, 4, size) for each in (w, r)]
        bias = None if bias is None else bias.reshape(count, 4, size)
        others = [
            each if each is None else each[None]
            for each in (bias, *map(layer.by_time, (h, c)), peepholes)
        ]
        steps, h, c = ops.lstm_forward(
            layer.by_time(x),
            *weights,
            *others,
            None,
            lengths,
            direction=_DIRECTIONS[layer.direction],
        )[:3]
        return layer.results(
            steps.reshape(*steps.shape[:2], count, size).swapaxes(1, 2), h[0], c[0]
        )
    f, last = layer.functions(*usual), layer._replace(clip=None).functions(*usual)

    def cell(d: int, x: Any, h: Any, c: Any) -> list[Any]:
        def gate(k: int, c: Any) -> Any:
            return f[3 * d](sums[:, k] + (0 if peepholes is None else peepholes[d, min(k, 2)] * c))

        sums = plus(ops.matmul(h, r[d].T) + x, None if bias is None else bias[d])
        sums = sums.reshape(-1, 4, size)
        entering = gate(0, c)
        c = (1 - entering if input_forget else gate(1, c)) * c + entering * f[3 * d + 1](sums[:, 2])
        return [gate(3, c) * last[3 * d + 2](c), c]

    return layer.run(cell, x, w, r, lengths, h, c)


@microsoft("DynamicQuantizeLSTM")
def quantized_lstm(x: Any, w: Any, r: Any, bias: Any, *others: Any, **attributes: Any) -> Any:
    """The weights are dequantised, and the input is not rounded."""
    *states, w_scale, w_zero, r_scale, r_zero = others
    w, r = (
        _in_our_order(dequantized(codes.mT, *[each.reshape(len(w), -1, 1) for each in pair]))
        for codes, pair in ((w, (w_scale, w_zero)), (r, (r_scale, r_zero)))
    )
    return lstm(x, w, r, None if bias is None else _joined_bias(bias), *states, **attributes)
