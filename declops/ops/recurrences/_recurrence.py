"""What the recurrent ops share, and the planners of cells.c. Sequences are [T, B, ...]."""

from __future__ import annotations

from functools import partial
from typing import Any

from declops.base.layouts import Shape
from declops.declaration import declare
from declops.ops.common.checks import check_shape
from declops.ops.matrices.products import multiply_matrices
from declops.ops.recurrences._weights import step_weights, weight_fields
from declops.planning import Strided, Tensor, as_indices, empty, launch

recurrent = partial(declare, kind="rnn")


def check_shapes(**expected: tuple[Tensor | None, Shape]) -> None:
    """Refuse any of the named inputs that is present with another shape."""
    for name, (x, shape) in expected.items():
        if x is not None:
            check_shape(x, shape, name)


def relaid(x: Any, source: str, target: str) -> Any:
    """A view in another layout, each of which has a letter for an axis."""
    return x.transpose(tuple(map(source.index, target)))


def run_plain(
    x: Tensor,
    wx: Tensor,
    wh: Tensor,
    b: Tensor,
    h0: Tensor | None,
    lengths: Tensor | None,
    h: Tensor,
    *,
    backward: bool,
) -> Tensor:
    """Fill `h`, whose units are neighbours in memory, and give the final state."""
    steps, batch, units = h.shape
    order = (1, 0, 2) if x.order[0] == 1 else (0, 1, 2)  # spares a copy of a batch-major x
    inputs = multiply_matrices(x.transpose(order), wx, bias=b[:units] + b[units:])
    inputs = inputs.contiguous().transpose(order)
    state = empty([batch, units], x.dtype).assign(0 if h0 is None else h0)
    launch(
        "plain_rnn",
        x.dtype,
        inputs=Strided(inputs),
        lengths=None if lengths is None else as_indices(lengths, "lengths", low=0),
        state=state,
        sums=empty(state.shape, x.dtype),
        h=Strided(h),
        input_strides=inputs.strides[:2],
        h_strides=h.strides[:2],
        steps=steps,
        batch=batch,
        units=units,
        backward=backward,
        **weight_fields(wh=step_weights(wh[None], steps, batch)),
    )
    return state


def run_gru(x: Tensor, h0: Tensor, wx: Tensor, wh: Tensor, b: Tensor) -> Tensor:
    steps, (batch, units) = x.shape[0], h0.shape
    h = empty([steps, batch, units], x.dtype)
    launch(
        "gru",
        x.dtype,
        inputs=multiply_matrices(x, wx, bias=b),
        h0=h0,
        sums=empty([batch, 3 * units], x.dtype),
        h=h,
        steps=steps,
        batch=batch,
        units=units,
        **weight_fields(
            w_gates=step_weights(wh[None, :, : 2 * units], steps, batch),
            w_candidate=step_weights(wh[None, :, 2 * units :], steps, batch),
        ),
    )
    return h
