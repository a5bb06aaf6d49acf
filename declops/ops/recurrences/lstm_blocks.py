"""TensorFlow's block LSTM, which shows all that its cells compute.

With N samples, C features and H cells, the states `c` and `h` are [N, H]. `weights` is [C + H, 4H]
and multiplies `x` and `h` side by side. Its columns, and those of the `bias` [4H], are in the order
input gate, candidate, forget gate, output gate. The peepholes [H] count only with `peephole`.

    i = σ(zi + wi * c),  g = tanh(zg),  f = σ(zf + wf * c + forget_bias)
    c' = clip(f * c + i * g),  o = σ(zo + wo * c'),  h' = o * tanh(c')
"""

from __future__ import annotations

from functools import partial
from math import inf
from typing import Annotated, Any, Literal

import numpy as np

from declops.ops.common.checks import check_rank
from declops.ops.movement.joining import concat
from declops.ops.pointwise.sigmoid_activations import tanh
from declops.ops.recurrences import _through_time
from declops.ops.recurrences._lstm import GATES, History, Sizes, Weights, run_layer
from declops.ops.recurrences._recurrence import check_shapes, recurrent, relaid
from declops.planning import Tensor, empty
from declops.schema.annotations import I_ARG, Flag, Floats, Range, Raw, TArg

Clip = Annotated[TArg, Range()]
Layout = Annotated[Literal["TNC", "NCT", "NTC"], I_ARG]

block = partial(recurrent, outputs=["i", "c", "f", "o", "candidate", "tanh_c", "h"])


def _swapped(columns: Any) -> Any:
    """Between this order of the gates and the usual one."""
    width = columns.shape[-1] // GATES
    return concat(*[columns[..., k * width : (k + 1) * width] for k in (0, 2, 1, 3)], axis=-1)


def _run(
    x: Tensor, *inputs: Tensor, peephole: bool, forget_bias: float, cell_clip: float
) -> list[Tensor]:
    c, h, weights, wi, wf, wo, bias = inputs
    check_rank(c, 2, "c")
    (steps, batch, features), cells = x.shape, c.shape[1]
    check_shapes(c=(c, (batch, cells)), h=(h, c.shape), bias=(bias, (GATES * cells,)))
    check_shapes(weights=(weights, (features + cells, GATES * cells)))
    check_shapes(wi=(wi, (cells,)), wf=(wf, (cells,)), wo=(wo, (cells,)))
    size = Sizes(steps, batch, cells, cells, directions=1, starts_reversed=False)
    both = _swapped(weights).reshape(1, features + cells, GATES, cells)
    gates, states, _ = (empty(shape, x.dtype) for shape in History.shapes(size))
    y = empty([1, steps, batch, cells], x.dtype)
    peepholes = concat(wi, wf, wo) if peephole else None
    offsets = np.array([[0], [forget_bias], [0], [0]], x.dtype)
    run_layer(
        size,
        [x],
        Weights(both[:, :features], both[:, features:], peepholes, projection=None),
        _swapped(bias).reshape(1, GATES, cells) + offsets,
        lengths=None,
        first=[h, c],
        y=y,
        last=[empty(c.shape, x.dtype) for _ in range(2)],
        gates=gates,
        c=states,
        cell_clip=cell_clip if cell_clip > 0 else inf,
    )
    (i, f, g, o), c = gates[0].moveaxis(2, 0), states[0, 1:]
    return [i, c, f, o, g, tanh(c), y[0]]


def _gradients(
    grads: Any, outputs: Any, x: Any, *inputs: Any, cell_clip: float, **arguments: Any
) -> list[Any]:
    (i, c, f, o, g, squashed, h), (of_i, of_c, of_f, of_o, of_g, of_squashed, of_h) = outputs, grads
    c0, h0, weights, *peepholes, bias = inputs
    direct = of_i * i * (1 - i), of_f * f * (1 - f), of_g * (1 - g * g), of_o * o * (1 - o)
    both, features, cells = _swapped(weights), x.shape[2], c.shape[2]
    of_x, of_h0, of_c0, of_wx, of_wh, of_wc, _, of_bias = _through_time.lstm(
        (of_h, of_c + of_squashed * (1 - squashed * squashed)),
        (h, c),
        *(x, h0, c0, both[:features], both[features:], concat(*peepholes), None, _swapped(bias)),
        cell_clip=max(cell_clip, 0),
        projection=False,
        projection_clip=0,
        direct=concat(*direct, axis=2),
        **arguments,
    )
    of_peepholes = [None] * 3 if of_wc is None else of_wc.reshape((3, cells))
    return [of_x, of_c0, of_h0, _swapped(concat(of_wx, of_wh)), *of_peepholes, _swapped(of_bias)]


def _cell_gradient(grads: Any, outputs: Any, x: Any, *inputs: Any, **arguments: Any) -> Any:
    lifted = [[y[None] for y in each] for each in (grads, outputs)]
    of_x, *others = _gradients(lifted[0], lifted[1], x[None], *inputs, **arguments)
    return of_x[0], *others


@block("lstmBlockCell", gradient=_cell_gradient)
def lstm_block_cell(
    x: Floats,
    c: Floats,
    h: Floats,
    weights: Floats,
    wi: Floats,
    wf: Floats,
    wo: Floats,
    bias: Floats,
    *,
    forget_bias: TArg = 0.0,
    cell_clip: Clip = 0.0,
    peephole: Flag = False,
) -> list[Tensor]:
    """One step, for `x` of [N, C]. `cell_clip` limits the magnitude of `c'` if it is above 0.

    >>> state, w, p = [[0.0]], np.zeros((2, 4)), [0.0]
    >>> ops.lstm_block_cell(state, [[8.0]], state, w, p, p, p, np.zeros(4))[1]
    array([[4.]])
    """
    check_rank(x, 2)
    inputs = x[None], c, h, weights, wi, wf, wo, bias
    results = _run(*inputs, peephole=peephole, forget_bias=forget_bias, cell_clip=cell_clip)
    return [y[0] for y in results]


def _block_gradient(
    grads: Any, outputs: Any, _: Any, x: Any, *inputs: Any, layout: str, **arguments: Any
) -> Any:
    grads, outputs = ([relaid(y, layout, "TNC") for y in each] for each in (grads, outputs))
    of_x, *others = _gradients(grads, outputs, relaid(x, layout, "TNC"), *inputs, **arguments)
    return None, relaid(of_x, "TNC", layout), *others


@block("lstmBlock", gradient=_block_gradient)
def lstm_block(
    max_length: Raw,
    x: Floats,
    c: Floats,
    h: Floats,
    weights: Floats,
    wi: Floats,
    wf: Floats,
    wo: Floats,
    bias: Floats,
    *,
    forget_bias: TArg = 0.0,
    cell_clip: Clip = 0.0,
    peephole: Flag = False,
    layout: Layout = "TNC",
) -> list[Tensor]:
    """`lstm_block_cell` for each of the T steps of `x`. The results have the `layout` of `x`.

    `max_length` is not read.

    >>> x, w, p = np.zeros((3, 1, 1)), np.zeros((2, 4)), [0.0]
    >>> ops.lstm_block(3, x, [[8.0]], x[0], w, p, p, p, np.zeros(4))[1].ravel()
    array([4., 2., 1.])
    """
    check_rank(x, 3)
    inputs = relaid(x, layout, "TNC"), c, h, weights, wi, wf, wo, bias
    results = _run(*inputs, peephole=peephole, forget_bias=forget_bias, cell_clip=cell_clip)
    return [relaid(y, "TNC", layout) for y in results]
