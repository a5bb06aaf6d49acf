"""Planning attention and its gradient, for the kernels in `matrices/attention/`."""

from __future__ import annotations

from math import inf, sqrt
from typing import Any, NamedTuple

import numpy as np

from declops.base import dtypes
from declops.base.errors import Status, require
from declops.base.layouts import Shape, broadcasts_to, round_up
from declops.ops.common.checks import check_rank, check_shape
from declops.ops.common.elementwise import typed_like
from declops.ops.common.gradient_rules import masked, unbroadcast
from declops.ops.matrices.products import matmul
from declops.ops.pointwise.conditions import where
from declops.ops.reductions.reductions import reduce_max
from declops.ops.reductions.softmaxes import softmax
from declops.planning import Strided, Tensor, as_indices, empty, full, launch
from declops.planning.formats import as_stored, float_format
from declops.planning.kernels import Struct, constants_for

# The tiles of a gradient are dealt out until there are about so many tasks, whatever the threads.
_TASKS = 8


class Attention(NamedTuple):
    """The operands of `ops.attention`, as tensors or else as any arrays.

    With a `fill`, it is to do just what `softmax(scores) @ v` does: a false mask puts that in place
    of the score, a masked NaN spreads, and a query with no key gives NaN.
    """

    q: Any
    k: Any
    v: Any
    mask: Any = None
    lengths: Any = None
    causal: bool = False
    scale: Tensor | float | None = None
    fill: float | None = None

    @property
    def factor(self) -> Tensor | float:
        return 1 / sqrt(self.q.shape[-1] or 1) if self.scale is None else self.scale

    @property
    def scores_shape(self) -> Shape:
        return *self.q.shape[:3], self.k.shape[2]

    @property
    def shape(self) -> Shape:
        return *self.q.shape[:3], self.v.shape[3]

    def for_each_head(self, x: Any) -> Any:
        """Keys or values as [N, H, ...]."""
        (batch, groups, *rest), heads = x.shape, self.q.shape[1]
        shape = batch, groups, heads // max(groups, 1), *rest
        spread = np.broadcast_to if type(x) is np.ndarray else type(x).broadcast_to
        return spread(x[:, :, None], shape).reshape((batch, heads, *rest))

    def weights(self) -> Any:
        """The whole matrix of them, in simple ops."""
        _, _, queries, keys = self.scores_shape
        scores = matmul(
            self.q * typed_like(self.q, self.factor), self.for_each_head(self.k), transpose_y=True
        )
        hidden = -inf if self.fill is None else self.fill
        if self.mask is not None and self.mask.dtype == dtypes.BOOL:
            scores = where(self.mask, scores, hidden)
        elif self.mask is not None:
            scores = scores + self.mask.astype(scores.dtype)
        if self.fill is not None or not keys:
            return softmax(scores, axis=-1)
        length = keys if self.lengths is None else self.lengths.reshape((len(self.q), 1, 1, 1))
        later = np.arange(queries)[::-1, None] * self.causal
        scores = where(np.arange(keys) + later < length, scores, -inf)
        is_blind = reduce_max(scores, axis=-1, keepdims=True) == -inf
        return where(is_blind, 0, softmax(where(is_blind, 0, scores), axis=-1))

    def mask_gradient(self, grad: Any) -> Any:
        """Unlike the others, it goes by way of all the weights."""
        if self.mask is None or not dtypes.is_float(self.mask.dtype):
            return None
        weights = self.weights()
        change = masked(matmul(grad, self.for_each_head(self.v), transpose_y=True), weights)
        mean = (weights * change).sum(-1, keepdims=True)
        return unbroadcast(weights * (change - mean), self.mask)


def _checked(call: Attention) -> Attention:
    q, k, v, mask, lengths = call[:5]
    for name, x in ("q", q), ("k", k), ("v", v):
        check_rank(x, 4, name)
    (batch, heads, _, width), (groups, keys) = q.shape, k.shape[1:3]
    check_shape(k, (batch, groups, keys, width), "k")
    check_shape(v, (batch, groups, keys, v.shape[3]), "v")
    message = f"q has {heads} heads, which the {groups} of k and v must divide"
    require(heads % groups == 0 if groups else not heads, Status.BAD_SHAPE, message)
    if lengths is not None:
        check_shape(lengths, (batch,), "lengths")
        lengths = as_indices(lengths, "lengths", 0, keys)
    if mask is not None:
        message = f"mask holds {mask.dtype}; give bools to keep scores, or floats to add to them"
        is_bool = mask.dtype == dtypes.BOOL
        require(is_bool or dtypes.is_float(mask.dtype), Status.BAD_INPUT, message)
        message = f"mask has shape {mask.shape}, but must broadcast to {call.scores_shape}"
        require(broadcasts_to(mask.shape, call.scores_shape), Status.BAD_SHAPE, message)
        mask = mask if is_bool else mask.astype(q.dtype)
        mask = mask if mask.ndim == 0 or mask.strides[-1] == 0 else _with_rows(mask)
        mask = mask.broadcast_to(call.scores_shape)
    if not width:  # all products are 0
        q, k = (full([1], 0, x.dtype).broadcast_to((*x.shape[:3], 1)) for x in (q, k))
    return call._replace(
        q=_with_rows(q), k=_with_rows(k), v=_with_rows(v), mask=mask, lengths=lengths
    )


def _with_rows(x: Tensor) -> Tensor:
    if x.strides[-1] == 1 or x.shape[-1] == 1:
        return x
    distinct = x[(*[slice(None if stride else 1) for stride in x.strides[:-1]], ...)]
    return distinct.contiguous().broadcast_to(x.shape)


def _fields(call: Attention, y: Tensor) -> dict[str, Any]:
    """For `Attention` in attention.h."""
    q, k, v, mask = call[:4]
    sizes = len(q), k.shape[1], q.shape[1] // k.shape[1], q.shape[2], *k.shape[2:], v.shape[3]
    has_bool_mask = mask is not None and mask.dtype == dtypes.BOOL
    kinds = int(call.causal), int(has_bool_mask), float_format(k), float_format(v)
    strides = [stride for x in (q, k, v, y) for stride in x.strides[:3]]
    strides += [0] * 4 if mask is None else mask.strides
    fill = -inf if call.fill is None else float(call.fill)
    numbers = int(call.fill is not None), fill
    arrays = {"q": q, "k": k, "v": v, "mask": mask}
    return {
        **{name: None if x is None else Strided(x) for name, x in arrays.items()},
        "lengths": call.lengths,
        "scale": call.factor,
        "problem": Struct([*sizes, *kinds, *strides, *numbers]),
    }


def _widths(call: Attention) -> int:
    """Of a key and a value in scratch memory."""
    return sum(round_up(x.shape[3], 64 // call.q.dtype.itemsize) for x in (call.k, call.v))


def attend(call: Attention) -> Tensor:
    """The result is laid out as q is, so that joining the heads again costs nothing."""
    call = _checked(call)
    dtype, (batch, groups, keys, width) = call.q.dtype, call.v.shape
    if not keys or 0 in call.shape:
        return full(call.shape, 0, dtype)
    y = empty(call.shape, dtype, [*(axis for axis in call.q.order if axis != 3), 3])
    fields = _fields(call._replace(k=as_stored(call.k), v=as_stored(call.v)), y)
    fields |= {"y": Strided(y), "grad": None}
    rows, few = call.q.shape[1] // groups * call.q.shape[2], constants_for("attention_few", dtype)
    if rows <= few.FEW_ROWS:
        count = -(-keys // few.CHUNK)
        parts = empty([batch, groups, count, rows, width + 2], dtype)
        room = (2 * rows * few.CHUNK + (rows + few.BLOCK) * _widths(call)) * dtype.itemsize
        launch(
            "attention_by_chunks",
            dtype,
            **fields,
            parts=parts,
            part_count=count,
            scratch_bytes=room,
        )
        return y
    tile, tiles = constants_for("attention_tiles", dtype), constants_for("attention_forward", dtype)
    room = tile.KEYS * tile.QUERIES + (tile.KEYS + tiles.TILES * tile.QUERIES) * _widths(call)
    launch(
        "attention", dtype, **fields, parts=None, part_count=0, scratch_bytes=room * dtype.itemsize
    )
    return y


def attention_gradients(call: Attention, grad: Tensor) -> list[Tensor]:
    """Those of q, k and v."""
    given, call = call, _checked(call)
    check_shape(grad, call.shape if grad.ndim else (), "grad")
    dtype, (batch, groups, keys, width) = call.q.dtype, call.k.shape
    if not keys or 0 in call.shape:
        return [full(x.shape, 0, dtype) for x in given[:3]]
    grad, tile = _with_rows(grad.broadcast_to(call.shape)), constants_for("attention_tiles", dtype)
    rows = call.q.shape[1] // groups * call.q.shape[2]
    tiles = -(-rows // tile.QUERIES)
    count = max(min(_TASKS // (batch * groups), tiles // 2), 1)
    grad_q = empty(call.q.shape, dtype)
    parts = empty([batch, groups, count, keys, width + call.v.shape[3]], dtype)
    room = 2 * tile.QUERIES * keys + (3 * tile.QUERIES + tile.KEYS) * _widths(call)
    launch(
        "attention_bp",
        dtype,
        **_fields(call, grad),
        grad=Strided(grad),
        y=grad_q,
        parts=parts,
        part_count=count,
        scratch_bytes=room * dtype.itemsize,
        scratch_users=batch * groups * count,
    )
    sums = parts[:, :, 0] if count == 1 else parts.sum(2)
    asked = given.q.shape[3]  # `_checked` widens a width of 0 to 1
    return [grad_q[..., :asked], sums[..., :asked], sums[..., width:]]
