"""Planning the layers of an LSTM: large products for all steps at once, around a time loop in C."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, prod
from typing import NamedTuple

from declops.base.dtypes import DType
from declops.base.layouts import round_up
from declops.ops.matrices.products import multiply_matrices
from declops.ops.recurrences._weights import step_weights, weight_fields
from declops.ops.reductions.reductions import reduce_sum
from declops.planning import Strided, Tensor, empty, launch
from declops.planning.kernels import lanes_of

GATES = 4


class Sizes(NamedTuple):
    """The struct of that name in sequence.h."""

    steps: int
    batch: int
    cells: int
    outputs: int
    directions: int
    starts_reversed: bool

    def is_reversed(self, direction: int) -> bool:
        return bool(direction) or self.starts_reversed


class Weights(NamedTuple):
    """One layer's, with the direction as their first axis."""

    w: Tensor  # [D, C, 4, H]
    u: Tensor  # [D, P, 4, H]
    peephole: Tensor | None
    projection: Tensor | None


class History(NamedTuple):
    """What training keeps of one layer. Slots t and t + 1 of a state lie either side of step t."""

    gates: Tensor
    c: Tensor
    h: Tensor

    @staticmethod
    def shapes(size: Sizes) -> list[tuple[int, ...]]:
        states = size.directions, size.steps + 1, size.batch
        gates = size.directions, size.steps, size.batch, GATES, size.cells
        return [gates, (*states, size.cells), (*states, size.outputs)]

    @classmethod
    def length(cls, size: Sizes) -> int:
        return sum(map(prod, cls.shapes(size)))

    @classmethod
    def within(cls, workspace: Tensor, size: Sizes, layer: int) -> History:
        rest, parts = workspace[layer * cls.length(size) :], []
        for shape in cls.shapes(size):
            parts.append(rest[: prod(shape)].reshape(shape))
            rest = rest[prod(shape) :]
        return cls(*parts)


def _join_gates(x: Tensor) -> Tensor:
    return x.reshape([*x.shape[:-2], GATES * x.shape[-1]])


def _as_rows(x: Tensor) -> Tensor:
    return x.reshape([x.shape[0] * x.shape[1], x.shape[2]])


def _padded_gates(cells: int, dtype: DType) -> int:
    return GATES * round_up(cells, lanes_of(dtype))


def _interleave(u: Tensor, depth: int) -> Tensor:
    directions, k, cells = u.shape[0], u.shape[1], u.shape[2] // GATES
    packed = empty([directions, k * _padded_gates(cells, u.dtype)], u.dtype)
    launch(
        "lstm_interleave",
        u.dtype,
        u=Strided(u),
        packed=packed,
        directions=directions,
        k=k,
        cells=cells,
        strides=u.strides,
        depth=depth,
    )
    return packed


def run_layer(
    size: Sizes,
    xs: Sequence[Tensor],
    weights: Weights,
    bias: Tensor | None,
    lengths: Tensor | None,
    first: Sequence[Tensor | None],
    *,
    y: Tensor,
    last: Sequence[Tensor],
    gates: Tensor | None = None,
    c: Tensor | None = None,
    h: Tensor | None = None,
    cell_clip: float = inf,
    projection_clip: float = inf,
    activations: Sequence[float] | None = None,
) -> None:
    """From each direction's input and the `first` h and c, fill `y` [D, T, N, P], the `last` h
    and c, and those parts of a `History` that are given. `activations` are as in activations.h."""
    dtype, rows = y.dtype, (size.directions, size.batch)
    if h is None:
        h = empty([size.directions, 2, size.batch, size.outputs], dtype)
    if c is None:
        c = empty([size.directions, 2, size.batch, size.cells], dtype)
    z = [
        multiply_matrices(
            _as_rows(x), _join_gates(weights.w[d]), bias=None if bias is None else bias[d].ravel()
        )
        for d, x in enumerate(xs)
    ]
    u = step_weights(_join_gates(weights.u), size.steps, size.batch, _interleave)
    r = step_weights(weights.projection, size.steps, size.batch)
    launch(
        "lstm_forward",
        dtype,
        z=z,
        peephole=weights.peephole,
        first_h=first[0],
        first_c=first[1],
        lengths=lengths,
        y=Strided(y),
        last_h=last[0],
        last_c=last[1],
        h=h,
        c=c,
        h_slots=h.shape[1],
        c_slots=c.shape[1],
        gates=gates,
        hu=empty([*rows, _padded_gates(size.cells, dtype)], dtype),
        m=None if weights.projection is None else empty([*rows, size.cells], dtype),
        sizes=list(size),
        y_strides=y.strides,
        cell_clip=cell_clip,
        projection_clip=projection_clip,
        activations=activations,
        **weight_fields(u=u, r=r),
    )


class StepGradients(NamedTuple):
    """Of every step, as [D, T, N, ...] with zeros beyond the lengths."""

    dz: Tensor  # the gradient of the gates' inputs
    m: Tensor | None  # the projection's operand
    e: Tensor | None  # the gradient of its result


def run_layer_backwards(
    size: Sizes,
    dys: Sequence[Tensor],
    weights: Weights,
    history: History,
    lengths: Tensor | None,
    last: Sequence[Tensor | None],
    *,
    first: Sequence[Tensor],
    cell_clip: float = inf,
    activations: Sequence[float] | None = None,
) -> StepGradients:
    """From the gradients of each direction's output and of the `last` h and c, fill those of the
    `first`. The `dys` have the same strides, and contiguous rows."""
    dtype, rows = history.h.dtype, (size.directions, size.batch)
    steps = size.directions, size.steps, size.batch
    found = StepGradients(
        empty([*steps, GATES, size.cells], dtype),
        None if weights.projection is None else empty([*steps, size.cells], dtype),
        None if weights.projection is None else empty([*steps, size.outputs], dtype),
    )
    u = step_weights(_join_gates(weights.u).mT, size.steps, size.batch)
    projection = None if weights.projection is None else weights.projection.mT
    r = step_weights(projection, size.steps, size.batch)
    launch(
        "lstm_backward",
        dtype,
        gates=history.gates,
        c=history.c,
        peephole=weights.peephole,
        dy=list(map(Strided, dys)),
        last_dh=last[0],
        last_dc=last[1],
        lengths=lengths,
        first_dh=first[0],
        dc=first[1],
        dh=empty([2, *rows, size.outputs], dtype),
        dm=empty([*rows, size.cells], dtype),
        **found._asdict(),
        sizes=list(size),
        dy_strides=dys[0].strides,
        cell_clip=cell_clip,
        activations=activations,
        **weight_fields(u=u, r=r),
    )
    return found


def states_around(states: Tensor, size: Sizes, direction: int) -> tuple[Tensor, Tensor]:
    """From a history's h or c, the states before and after each step."""
    left, right = states[direction, :-1], states[direction, 1:]
    return (right, left) if size.is_reversed(direction) else (left, right)


def _trimmed(x: Tensor, lengths: Tensor | None) -> Tensor:
    """[T, N, C] with zeros beyond the lengths, where a product with a zero dz might be NaN."""
    if lengths is None:
        return x
    y, (steps, batch, width) = empty(x.shape, x.dtype), x.shape
    launch("lstm_trim", x.dtype, x=x, lengths=lengths, y=y, steps=steps, batch=batch, width=width)
    return y


def input_gradient(found: StepGradients, weights: Weights, direction: int) -> Tensor:
    return _join_gates(found.dz[direction]) @ _join_gates(weights.w[direction]).mT


def weight_gradients(
    size: Sizes,
    x: Tensor,
    found: StepGradients,
    history: History,
    lengths: Tensor | None,
    direction: int,
) -> list[Tensor | None]:
    """Those of one direction's W, U, bias, peepholes and projection. Unused ones cost nothing."""
    dz, (old_h, _) = found.dz[direction], states_around(history.h, size, direction)
    dz_rows = _as_rows(_join_gates(dz))
    of_w, of_u = (_as_rows(_trimmed(a, lengths)).mT @ dz_rows for a in (x, old_h))
    old_c, c = (_trimmed(each, lengths) for each in states_around(history.c, size, direction))
    of_peephole = empty([3, size.cells], dz.dtype)
    for row, (gate, seen) in enumerate([(0, old_c), (1, old_c), (3, c)]):
        of_peephole[row].assign(reduce_sum(dz[:, :, gate] * seen, axis=(0, 1)))
    m, e = (None if each is None else _as_rows(each[direction]) for each in (found.m, found.e))
    of_projection = None if m is None or e is None else m.mT @ e
    return [of_w, of_u, reduce_sum(dz_rows, axis=0), of_peephole, of_projection]
