"""Backpropagation through time, as gradient rules on sequences of [T, B, ...].

The states of all steps are outputs, so the gates of all steps can be recomputed at once. Only the
linear recurrence of the gradients goes step by step.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from declops.base.errors import Status, require
from declops.ops.matrices.products import matmul
from declops.ops.movement.joining import concat, stack
from declops.ops.pointwise.conditions import select
from declops.ops.pointwise.identities import zeros_as
from declops.ops.pointwise.sigmoid_activations import sigmoid, tanh
from declops.ops.reductions.reductions import reduce_sum

_MAX_STEPS = 1 << 16  # each is planned on its own


def _blocks(x: Any, count: int) -> list[Any]:
    width = x.shape[-1] // count
    return [x[..., k * width : (k + 1) * width] for k in range(count)]


def _previous(first: Any, states: Any) -> Any:
    """The state before each step."""
    return concat(first[None], states, axis=0)[:-1]


def _times_transposed(grad: Any, w: Any) -> Any:
    return matmul(grad, w, transpose_y=True)


def _outer_sum(x: Any, grad: Any) -> Any:
    """The gradient of the weights in `x @ weights`, over all steps."""
    x, grad = (each.reshape((prod(each.shape[:2]), each.shape[2])) for each in (x, grad))
    return matmul(x, grad, transpose_x=True)


def _total(x: Any) -> Any:
    return reduce_sum(x, axis=(0, 1))


def _scan_back(
    step: Callable[[int, Any], tuple[Any, Any]], carry: Any, like: Any
) -> tuple[Any, Any]:
    """Run `carry, result = step(t, carry)` from the last step to the first. Gives the final carry,
    and the results in order of time and in the shape of `like`."""
    steps, results = like.shape[0] if prod(like.shape) else 0, []
    message = (
        f"this gradient goes through {_MAX_STEPS} steps at most, not {steps}; cut the sequence"
    )
    require(steps <= _MAX_STEPS, Status.BAD_SHAPE, message)
    for t in reversed(range(steps)):
        carry, result = step(t, carry)
        results.append(result)
    return carry, stack(*results[::-1]) if results else like


def _where_running(running: Any, sequence: Any) -> Any:
    """`sequence`, with zeros at the steps and rows that `running` rules out."""
    rows = sequence.reshape((prod(running.shape), sequence.shape[2]))
    return select(running.reshape(rows.shape[:1]), rows, zeros_as(rows)).reshape(sequence.shape)


def plain(
    grad_h: Any,
    grad_final: Any,
    h: Any,
    x: Any,
    wx: Any,
    wh: Any,
    h0: Any,
    lengths: Any,
    *,
    backward: bool = False,
) -> list[Any]:
    """The gradients of x, wx, wh, b and h0."""
    time = slice(None, None, -1 if backward else 1)
    zeros = zeros_as(reduce_sum(h, axis=0))
    h, x, grad_h = h[time], x[time], grad_h[time]
    first = zeros if h0 is None else h0
    running, states = None, h
    if lengths is not None:
        running = lengths > np.arange(h.shape[0])[time, None]
        x = _where_running(running, x)  # the padding may be NaN
        if backward:  # a row that has yet to start holds its first state, but shows zeros
            states = h + _where_running(running < 1, zeros_as(h) + first)
    slope = 1 - h * h

    def step(t: int, carry: Any) -> tuple[Any, Any]:
        grad_z = (grad_h[t] + carry) * slope[t]
        if running is None:
            return _times_transposed(grad_z, wh), grad_z
        grad_z = select(running[t], grad_z, zeros)
        return select(running[t], _times_transposed(grad_z, wh), carry), grad_z

    grad_h0, grad_z = _scan_back(step, grad_final, h)
    return [
        _times_transposed(grad_z, wx)[time],
        _outer_sum(x, grad_z),
        _outer_sum(_previous(first, states), grad_z),
        concat(*[_total(grad_z)] * 2),
        None if h0 is None else grad_h0,
    ]


def gru(grad_h: Any, h: Any, x: Any, h0: Any, wx: Any, wh: Any, b: Any) -> list[Any]:
    units, h_prev, inputs = h.shape[2], _previous(h0, h), matmul(x, wx) + b
    w_gates, w_candidate = wh[:, : 2 * units], wh[:, 2 * units :]
    reset, update = _blocks(sigmoid(inputs[..., : 2 * units] + matmul(h_prev, w_gates)), 2)
    exposed = reset * h_prev
    candidate = tanh(inputs[..., 2 * units :] + matmul(exposed, w_candidate))
    to_candidate = (1 - update) * (1 - candidate * candidate)
    to_update, to_reset = (h_prev - candidate) * update * (1 - update), exposed * (1 - reset)

    def step(t: int, carry: Any) -> tuple[Any, Any]:
        grad = grad_h[t] + carry
        grad_candidate = grad * to_candidate[t]
        grad_exposed = _times_transposed(grad_candidate, w_candidate)
        grad_gates = concat(grad_exposed * to_reset[t], grad * to_update[t], axis=1)
        carry = grad * update[t] + grad_exposed * reset[t] + _times_transposed(grad_gates, w_gates)
        return carry, concat(grad_gates, grad_candidate, axis=1)

    grad_h0, grad_z = _scan_back(step, zeros_as(h0), inputs)
    grad_w_gates = _outer_sum(h_prev, grad_z[..., : 2 * units])
    grad_w_candidate = _outer_sum(exposed, grad_z[..., 2 * units :])
    grad_wh = concat(grad_w_gates, grad_w_candidate, axis=1)
    return [_times_transposed(grad_z, wx), grad_h0, _outer_sum(x, grad_z), grad_wh, _total(grad_z)]


def lstm(
    grads: Any,
    states: Any,
    x: Any,
    h0: Any,
    c0: Any,
    wx: Any,
    wh: Any,
    wc: Any,
    wp: Any,
    b: Any,
    *,
    cell_clip: float,
    projection_clip: float,
    forget_bias: float,
    peephole: bool,
    projection: bool,
    direct: Any = None,
) -> list[Any]:
    """`direct` is what reaches the gates' inputs from outside the recurrence, if anything does.

    `to_a` is a slope with respect to a, known for all steps; `of_a` is a's gradient at one.
    """
    (h, c), (grad_h, grad_c) = states, grads
    h_prev, c_prev, width = _previous(h0, h), _previous(c0, c), 4 * c.shape[2]
    z = matmul(x, wx) + matmul(h_prev, wh) + b
    zi, zf, zg, zo = _blocks(z, 4)
    pi, pf, po = _blocks(wc, 3)
    if peephole:
        zi, zf, zo = zi + pi * c_prev, zf + pf * c_prev, zo + po * c
    i, f, g, o, squashed = sigmoid(zi), sigmoid(zf + forget_bias), tanh(zg), sigmoid(zo), tanh(c)
    to_zi, to_zf, to_zg = g * i * (1 - i), c_prev * f * (1 - f), i * (1 - g * g)
    to_zo, to_c, to_c_prev = squashed * o * (1 - o), o * (1 - squashed * squashed), f
    if peephole:
        to_c, to_c_prev = to_c + to_zo * po, f + to_zi * pi + to_zf * pf
    if direct is not None:
        direct_i, direct_f, _, direct_o = _blocks(direct, 4)
        grad_c = grad_c + direct_o * po if peephole else grad_c
        direct_c_prev = direct_i * pi + direct_f * pf if peephole else zeros_as(c)

    def step(t: int, carry: Any) -> tuple[Any, Any]:
        of_h = of_shown = grad_h[t] + carry[0]
        if projection:
            of_h = of_h * (abs(h[t]) < abs(projection_clip)) if projection_clip else of_h
            of_shown = _times_transposed(of_h, wp)
        of_c = grad_c[t] + carry[1] + of_shown * to_c[t]
        of_c = of_c * (abs(c[t]) < abs(cell_clip)) if cell_clip else of_c
        of_gates = of_c * to_zi[t], of_c * to_zf[t], of_c * to_zg[t], of_shown * to_zo[t]
        of_z, of_c_prev = concat(*of_gates, axis=1), of_c * to_c_prev[t]
        if direct is not None:
            of_z, of_c_prev = of_z + direct[t], of_c_prev + direct_c_prev[t]
        return (_times_transposed(of_z, wh), of_c_prev), concat(of_z, of_h, axis=1)

    (grad_h0, grad_c0), found = _scan_back(step, (zeros_as(h0), zeros_as(c0)), concat(z, h, axis=2))
    grad_z, grad_projected = found[..., :width], found[..., width:]
    grad_zi, grad_zf, _, grad_zo = _blocks(grad_z, 4)
    grad_wc = None
    if peephole:
        grad_wc = _total(concat(grad_zi * c_prev, grad_zf * c_prev, grad_zo * c, axis=2))
    return [
        _times_transposed(grad_z, wx),
        grad_h0,
        grad_c0,
        _outer_sum(x, grad_z),
        _outer_sum(h_prev, grad_z),
        grad_wc,
        _outer_sum(o * squashed, grad_projected) if projection else None,
        _total(grad_z),
    ]


def sru(
    grad_h: Any,
    grad_c: Any,
    c: Any,
    x: Any,
    w: Any,
    b: Any,
    c0: Any,
    mask: Any,
    *,
    bidirectional: bool = False,
) -> list[Any]:
    """The gradients of x, w, b, c0 and mask, where `w` is [K, 3K] in three blocks of columns.

    Unlike `sru_bp`, this takes the gradient of every state and gives that of the mask.
    """
    half = x.shape[2] // 2

    def in_own_order(sequence: Any) -> Any:
        """Between the order of time and that in which each feature is computed."""
        if not bidirectional:
            return sequence
        return concat(sequence[..., :half], sequence[::-1, :, half:], axis=2)

    masked = x if mask is None else x * mask
    scale = mask if bidirectional and mask is not None else 1
    z, uf, ur = _blocks(matmul(masked, w), 3)
    bf, br = _blocks(b.reshape(b.shape[-1:]), 2)
    f, r, squashed = sigmoid(uf + bf), sigmoid(ur + br), tanh(c)
    arriving = in_own_order(grad_c + grad_h * r * scale * (1 - squashed * squashed))
    kept = in_own_order(f)

    def step(t: int, carry: Any) -> tuple[Any, Any]:
        total = arriving[t] + carry
        return total * kept[t], total

    grad_c0, totals = _scan_back(step, zeros_as(c0), c)
    grad_z, highway = in_own_order(totals) * (1 - f), grad_h * (1 - r)
    c_prev = in_own_order(_previous(c0, in_own_order(c)))
    grad_uf, grad_ur = grad_z * f * (c_prev - z), highway * r * (scale * squashed - masked)
    grad_gates = concat(grad_uf, grad_ur, axis=2)
    grad_maps = concat(grad_z, grad_gates, axis=2)
    grad_x = highway + _times_transposed(grad_maps, w)
    shared = [_outer_sum(masked, grad_maps), _total(grad_gates).reshape(b.shape), grad_c0]
    if mask is None:
        return [grad_x, *shared]
    grad_mask = grad_x * x + grad_h * r * squashed if bidirectional else grad_x * x
    return [grad_x * mask, *shared, reduce_sum(grad_mask, axis=0)]
