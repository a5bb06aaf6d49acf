"""What the recurrent ops share, and the planners of the loops over time in
kernels/recurrent/cells.c. Sequences are [T, B, ...]."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from declops.base.layouts import Shape
from declops.declaration import declare
from declops.ops.common import gemm
from declops.ops.common.checks import check_shape
from declops.ops.matrices.products import multiply_matrices
from declops.planning import Strided, Tensor, as_indices, empty, launch

recurrent = partial(declare, kind="rnn")


def check_shapes(**expected: tuple[Tensor | None, Shape]) -> None:
    """Refuse any of the named inputs that is present with another shape."""
    for name, (x, shape) in expected.items():
        if x is not None:
            check_shape(x, shape, name)


def _factors(steps: int, batch: int, **matrices: Tensor | None) -> dict[str, Any]:
    """A kernel's fields for weights that multiply a state at every step; see `Layout` in C."""
    fields: dict[str, Any] = {"scratch_bytes": 0}
    for name, w in matrices.items():
        source, blocking = w, gemm.Blocking(gemm.Method.SMALL, 0)
        if w is not None and w.size and batch:
            state = empty([batch, w.shape[0]], w.dtype)
            if steps > 1 or w.is_constant:
                blocking = gemm.packed_blocking(state, w)
                source = gemm.pack(w[None], blocking)
            else:
                packing = gemm.packed_blocking(state, w, gemm.Method.PACKING)
                blocking = gemm.blocking_in_place(state, w) or packing
            fields["scratch_bytes"] = max(fields["scratch_bytes"], blocking.scratch_bytes(w.dtype))
        fields[name] = None if source is None else Strided(source)
        fields[f"{name}_layout"] = [*w.shape, *w.strides, *blocking] if w is not None else None
    return fields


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
        **_factors(steps, batch, wh=wh),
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
        **_factors(steps, batch, w_gates=wh[:, : 2 * units], w_candidate=wh[:, 2 * units :]),
    )
    return h


def run_lstm(
    x: Tensor,
    h0: Tensor,
    c0: Tensor,
    wx: Tensor,
    wh: Tensor,
    wc: Tensor | None,
    wp: Tensor | None,
    b: Tensor,
    *,
    cell_clip: float,
    projection_clip: float,
    forget_bias: float,
) -> tuple[Tensor, Tensor]:
    steps, (batch, units) = x.shape[0], c0.shape
    h, c = empty([steps, *h0.shape], x.dtype), empty([steps, *c0.shape], x.dtype)
    launch(
        "peephole_lstm",
        x.dtype,
        inputs=multiply_matrices(x, wx, bias=b),
        h0=h0,
        c0=c0,
        peepholes=wc,
        sums=empty([batch, 4 * units], x.dtype),
        h=h,
        c=c,
        steps=steps,
        batch=batch,
        units=units,
        outputs=h0.shape[1],
        cell_clip=abs(cell_clip) or math.inf,
        projection_clip=abs(projection_clip) or math.inf,
        forget_bias=forget_bias,
        **_factors(steps, batch, wh=wh, wp=wp),
    )
    return h, c
