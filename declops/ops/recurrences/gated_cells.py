"""The LSTM with peepholes and a projection, and the GRU: for one step, and for a sequence.

T is the number of steps, B the batch, I the features of the input and U the units; σ is the
logistic function. Every input has exactly the shape that is stated, and any size may be 0. Rows of
the batch are independent, so a NaN stays in its own row.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

import numpy as np

from declops.base.errors import Status, require
from declops.ops.common.checks import check_rank, check_shape
from declops.ops.recurrences import _through_time
from declops.ops.recurrences._lstm import GATES, Sizes, Weights, run_layer
from declops.ops.recurrences._recurrence import check_shapes, recurrent, run_gru
from declops.planning import Tensor, constant, empty
from declops.schema.annotations import Flag, Floats, Range, TArg
from declops.schema.splitting import by_batch

Clip: TypeAlias = Annotated[TArg, Range()]


def _as_one_step(rule: Callable[..., list[Any]]) -> Callable[..., list[Any]]:
    """The gradient rule of a cell, from that of its sequence."""

    def lifted(value: Any) -> Any:
        return tuple(map(lifted, value)) if isinstance(value, tuple) else value[None]

    def cell_rule(grad: Any, output: Any, x: Any, *others: Any, **arguments: Any) -> list[Any]:
        grad_x, *rest = rule(lifted(grad), lifted(output), x[None], *others, **arguments)
        return [grad_x[0], *rest]

    return cell_rule


def _width_of(state: Tensor, batch: int, name: str) -> int:
    check_rank(state, 2, name)
    check_shape(state, (batch, state.shape[1]), name)
    return state.shape[1]


def _lstm(
    x: Tensor,
    states: dict[str, Tensor],
    wx: Tensor,
    wh: Tensor,
    wc: Tensor,
    wp: Tensor,
    b: Tensor,
    peephole: bool,
    projection: bool,
    *,
    cell_clip: float,
    projection_clip: float,
    forget_bias: float,
) -> tuple[Tensor, Tensor]:
    steps, batch, features = x.shape
    outputs, units = (_width_of(state, batch, name) for name, state in states.items())
    check_shapes(
        wx=(wx, (features, 4 * units)),
        wh=(wh, (outputs, 4 * units)),
        wc=(wc, (3 * units,)),
        wp=(wp, (units, outputs)),
        b=(b, (4 * units,)),
    )
    message = f"h has {outputs} columns and c has {units}; without projection they must be equal"
    require(projection or outputs == units, Status.BAD_SHAPE, message)
    weights = Weights(
        w=wx.reshape([1, features, GATES, units]),
        u=wh.reshape([1, outputs, GATES, units]),
        peephole=wc if peephole else None,
        projection=wp[None] if projection else None,
    )
    bias = b.reshape([1, GATES, units])
    if forget_bias:
        bias = bias + constant(np.array([[0], [forget_bias], [0], [0]])).astype(x.dtype)
    h, c = empty([1, steps, batch, outputs], x.dtype), empty([1, steps + 1, batch, units], x.dtype)
    run_layer(
        Sizes(steps, batch, units, outputs, directions=1, starts_reversed=False),
        [x],
        weights,
        bias,
        lengths=None,
        first=list(states.values()),
        y=h,
        last=[empty(state.shape, x.dtype) for state in states.values()],
        c=c,
        cell_clip=abs(cell_clip) or math.inf,
        projection_clip=abs(projection_clip) or math.inf,
    )
    return h[0], c[0, 1:]


@recurrent(
    "lstmCell",
    outputs=["h", "c"],
    gradient=_as_one_step(_through_time.lstm),
    split=by_batch({0: 0, 1: 0, 2: 0}, {0: 0, 1: 0}),
)
def lstm_cell(
    x: Floats,
    h_prev: Floats,
    c_prev: Floats,
    wx: Floats,
    wh: Floats,
    wc: Floats,
    wp: Floats,
    b: Floats,
    *,
    cell_clip: Clip = 0.0,
    projection_clip: Clip = 0.0,
    forget_bias: TArg = 0.0,
    peephole: Flag = False,
    projection: Flag = False,
) -> tuple[Tensor, Tensor]:
    """One step of a long short-term memory.

        zi, zf, zg, zo = the four blocks of columns of  x @ wx + h_prev @ wh + b
        c = clip(σ(zf + pf * c_prev + forget_bias) * c_prev + σ(zi + pi * c_prev) * tanh(zg))
        h = σ(zo + po * c) * tanh(c),  and with `projection` then  clip(h @ wp)

    `x` is [B, I], `h_prev` [B, P], `c_prev` [B, U], `wx` [I, 4U], `wh` [P, 4U], `wp` [U, P] and `b`
    [4U]. `wc` is [3U], and holds pi, pf and po, which count only with `peephole`. Both `wc` and
    `wp` are needed even if unused, and without `projection` P is U. `cell_clip` and
    `projection_clip` limit the magnitude to their own, unless they are 0.

    libnd4j clips large negative values to the positive limit.

    >>> state, w = [[0.0]], np.zeros((1, 4))
    >>> ops.lstm_cell(state, state, [[8.0]], w, w, np.zeros(3), state, np.zeros(4))[1]
    array([[4.]])
    """
    check_rank(x, 2)
    h, c = _lstm(
        x[None],
        {"h_prev": h_prev, "c_prev": c_prev},
        wx,
        wh,
        wc,
        wp,
        b,
        peephole,
        projection,
        cell_clip=cell_clip,
        projection_clip=projection_clip,
        forget_bias=forget_bias,
    )
    return h[0], c[0]


@recurrent(
    outputs=["h", "c"],
    gradient=_through_time.lstm,
    split=by_batch({0: 1, 1: 0, 2: 0}, {0: 1, 1: 1}),
)
def lstm(
    x: Floats,
    h0: Floats,
    c0: Floats,
    wx: Floats,
    wh: Floats,
    wc: Floats,
    wp: Floats,
    b: Floats,
    *,
    cell_clip: Clip = 0.0,
    projection_clip: Clip = 0.0,
    forget_bias: TArg = 0.0,
    peephole: Flag = False,
    projection: Flag = False,
) -> tuple[Tensor, Tensor]:
    """`lstm_cell` for each step of `x`, which is [T, B, I]. Both results hold every step's state.

    The next step gets the states as they are after clipping and projection.

    libnd4j's clipping is wrong as in `lstm_cell`, and it fails on a batch of one.

    >>> x, state, w = np.zeros((3, 1, 1)), [[0.0]], np.zeros((1, 4))
    >>> ops.lstm(x, state, [[8.0]], w, w, np.zeros(3), state, np.zeros(4))[1].ravel()
    array([4., 2., 1.])
    """
    check_rank(x, 3)
    return _lstm(
        x,
        {"h0": h0, "c0": c0},
        wx,
        wh,
        wc,
        wp,
        b,
        peephole,
        projection,
        cell_clip=cell_clip,
        projection_clip=projection_clip,
        forget_bias=forget_bias,
    )


def _gru(x: Tensor, name: str, state: Tensor, wx: Tensor, wh: Tensor, b: Tensor) -> Tensor:
    _, batch, features = x.shape
    units = _width_of(state, batch, name)
    check_shapes(
        wx=(wx, (features, 3 * units)),
        wh=(wh, (units, 3 * units)),
        b=(b, (3 * units,)),
    )
    return run_gru(x, state, wx, wh, b)


@recurrent(
    "gruCell",
    outputs=["h"],
    gradient=_as_one_step(_through_time.gru),
    split=by_batch({0: 0, 1: 0}, {0: 0}),
)
def gru_cell(x: Floats, h_prev: Floats, wx: Floats, wh: Floats, b: Floats) -> Tensor:
    """One step of a gated recurrent unit.

        r = σ(x @ wx_r + h_prev @ wh_r + b_r)
        u = σ(x @ wx_u + h_prev @ wh_u + b_u)
        h = u * h_prev + (1 - u) * tanh(x @ wx_n + (r * h_prev) @ wh_n + b_n)

    `x` is [B, I] and `h_prev` [B, U]. `wx` [I, 3U], `wh` [U, 3U] and `b` [3U] have their blocks of
    columns in the order r, u, n. The reset gate acts before the product, unlike in PyTorch.

    >>> ops.gru_cell([[0.0]], [[8.0]], np.zeros((1, 3)), np.zeros((1, 3)), np.zeros(3))
    array([[4.]])
    """
    check_rank(x, 2)
    return _gru(x[None], "h_prev", h_prev, wx, wh, b)[0]


@recurrent(outputs=["h"], gradient=_through_time.gru, split=by_batch({0: 1, 1: 0}, {0: 1}))
def gru(x: Floats, h0: Floats, wx: Floats, wh: Floats, b: Floats) -> Tensor:
    """`gru_cell` for each step of `x`, which is [T, B, I]. The result holds every step's state.

    libnd4j's result is wrong for a batch of one.

    >>> w = np.zeros((1, 3))
    >>> ops.gru(np.zeros((3, 1, 1)), [[8.0]], w, w, np.zeros(3)).ravel()
    array([4., 2., 1.])
    """
    check_rank(x, 3)
    return _gru(x, "h0", h0, wx, wh, b)
