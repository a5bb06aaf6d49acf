"""Attention and rotary embeddings, as ONNX and as ONNX Runtime have them."""

import math
from typing import Any

import numpy as np

from declops.onnx.operators.layers import by_columns
from declops.onnx.operators.quantization import matmul_to_float
from declops.onnx.operators.shapes import split
from declops.onnx.reading import supports
from declops.onnx.table import (
    cast,
    composite,
    microsoft,
    number,
    operator,
    ops,
    padded,
    plus,
)

composite("LinearAttention")


def _heads(x: Any, count: int) -> Any:
    """[N, T, H * D] as [N, H, T, D]."""
    return x if x.ndim == 4 else x.reshape(*x.shape[:2], count, x.shape[2] // count).swapaxes(1, 2)


def _joined(y: Any) -> Any:
    batch, heads, times, width = y.shape
    return y.swapaxes(1, 2).reshape(batch, times, heads * width)


def _after(past: Any, x: Any) -> Any:
    return x if past is None else ops.concat(past, x, axis=2)


@operator("Attention")
def attention(
    q: Any,
    k: Any,
    v: Any,
    mask: Any = None,
    past_k: Any = None,
    past_v: Any = None,
    lengths: Any = None,
    *,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    is_causal: int = 0,
    scale: float | None = None,
    softcap: float = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    qk_matmul_output_mode: int = 0,
    softmax_precision: int = 0,
    outputs: int,
) -> Any:
    keys, values = _after(past_k, _heads(k, kv_num_heads)), _after(past_v, _heads(v, kv_num_heads))
    is_aligned = not is_causal or lengths is not None or q.shape[-2] == k.shape[-2]
    is_plain = not softcap and max(left_window_size, right_window_size) < 0 and outputs < 4
    fits = mask is None or (mask.shape[-1:] == keys.shape[2:3] and mask.dtype.kind not in "iu")
    if not (is_aligned and is_plain and fits):
        return NotImplemented
    y = ops.attention(
        _heads(q, q_num_heads), keys, values, mask, lengths, causal=bool(is_causal), scale=scale
    )
    return cast(y if q.ndim == 4 else _joined(y), q.dtype), keys, values


def _rotated(x: Any, cosines: Any, sines: Any, interleaved: int) -> Any:
    """The first features of [N, H, T, D], by angles [N, T, pairs]."""
    half, cosines, sines = cosines.shape[-1], cosines[:, None], sines[:, None]
    turning = x[..., : 2 * half]
    if interleaved:
        a, b = turning[..., ::2], turning[..., 1::2]
    else:
        a, b = x[..., :half], turning[..., half:]
    pairs = a * cosines - b * sines, a * sines + b * cosines
    parts = [ops.stack(*pairs, axis=-1).reshape(turning.shape)] if interleaved else pairs
    return ops.concat(*parts, x[..., 2 * half :], axis=-1)


@operator("RotaryEmbedding")
def rotary_embedding(
    x: Any,
    cosines: Any,
    sines: Any,
    positions: Any = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Any:
    heads = _heads(x, num_heads)
    angles = [
        each if positions is None else ops.gather(each, positions) for each in (cosines, sines)
    ]
    half = (rotary_embedding_dim or heads.shape[3]) // 2
    y = _rotated(heads, angles[0][..., :half], angles[1][..., :half], interleaved)
    return y if x.ndim == 4 else _joined(y)


@microsoft("RotaryEmbedding")
def rotary_embedding_from(
    x: Any,
    positions: Any,
    cosines: Any,
    sines: Any,
    *,
    num_heads: int = 0,
    scale: float = 1,
    is_packed_batching: int = 0,
    **attributes: Any,
) -> Any:
    supports(
        scale == 1 and not is_packed_batching, "RotaryEmbedding with a scale or packed batches"
    )
    if positions.size == 1:  # that of the first token
        positions = ops.add(positions.reshape(1, 1), np.arange(x.shape[-2]))
    num_heads = num_heads or x.shape[-1] // (2 * cosines.shape[1])
    return rotary_embedding(x, cosines, sines, positions, num_heads=num_heads, **attributes)


def _padding_term(mask: Any, q: Any, keys: int, value: float) -> Any:
    """From the ends of the keys, perhaps followed by their starts; or from ones to keep."""
    batch, places = len(q), np.arange(keys)
    if mask.ndim == 1:
        supports(len(mask) in (batch, 2 * batch), "a mask of this shape")
        is_kept = ops.less(places, mask[:batch, None])
        if len(mask) > batch:
            is_kept = ops.boolean_and(is_kept, ops.greater_equal(places, mask[batch:, None]))
        mask = is_kept
    supports(mask.ndim <= 3, "a mask of four axes")
    return ops.where(mask.reshape(batch, 1, -1, keys), np.zeros((), q.dtype), value)


def _attended(
    q: Any, k: Any, v: Any, mask: Any, bias: Any, scale: float, causal: int, value: float
) -> Any:
    term = bias if mask is None else plus(_padding_term(mask, q, k.shape[2], value), bias)
    return _joined(ops.attention(q, k, v, term, causal=bool(causal), scale=scale or None))


@microsoft("MultiHeadAttention")
def multi_head_attention(
    q: Any,
    k: Any = None,
    v: Any = None,
    bias: Any = None,
    mask: Any = None,
    term: Any = None,
    past_k: Any = None,
    past_v: Any = None,
    *,
    num_heads: int,
    scale: float = 0,
    unidirectional: int = 0,
    mask_filter_value: float = -10000,
) -> Any:
    supports(v is not None, "MultiHeadAttention of packed inputs")
    if bias is not None:
        width = q.shape[2]
        q = ops.add(q, bias[:width])
        if k.ndim == 3:  # keys and values that come as heads have their biases already
            k, v = ops.add(k, bias[width : 2 * width]), ops.add(v, bias[2 * width :])
    k, v = _after(past_k, _heads(k, num_heads)), _after(past_v, _heads(v, num_heads))
    y = _attended(_heads(q, num_heads), k, v, mask, term, scale, unidirectional, mask_filter_value)
    return y, k, v


def _self_attention(
    projected: Any,
    mask: Any,
    past: Any,
    term: Any = None,
    *,
    qkv_hidden_sizes: Any = None,
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
    outputs: int,
    **attributes: Any,
) -> Any:
    supports(
        not do_rotary and not past_present_share_buffer,
        "Attention with do_rotary or a shared buffer",
    )
    q, k, v = split(projected, qkv_hidden_sizes, axis=-1, outputs=3)
    pasts = (None, None) if past is None else past
    y, k, v = multi_head_attention(q, k, v, None, mask, term, *pasts, **attributes)
    return y, ops.stack(k, v) if outputs > 1 else None


@microsoft("Attention", prepared={1: by_columns})
def projecting_attention(
    x: Any,
    weights: Any,
    bias: Any = None,
    mask: Any = None,
    past: Any = None,
    term: Any = None,
    *,
    outputs: int,
    **attributes: Any,
) -> Any:
    return _self_attention(
        plus(ops.matmul(x, weights), bias), mask, past, term, outputs=outputs, **attributes
    )


@microsoft("QAttention", prepared={1: by_columns})
def quantized_attention(
    x: Any,
    weights: Any,
    bias: Any,
    x_scale: Any,
    w_scale: Any,
    mask: Any = None,
    x_zero: Any = None,
    w_zero: Any = None,
    past: Any = None,
    *,
    outputs: int,
    **attributes: Any,
) -> Any:
    projected = matmul_to_float(x, weights, x_scale, w_scale, x_zero, w_zero, bias)
    return _self_attention(projected, mask, past, outputs=outputs, **attributes)


@microsoft("GroupQueryAttention")
def group_query_attention(
    q: Any,
    k: Any,
    v: Any,
    past_k: Any,
    past_v: Any,
    last: Any,
    total: Any,
    cosines: Any = None,
    sines: Any = None,
    positions: Any = None,
    term: Any = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    local_window_size: int = -1,
    softcap: float = 0,
    smooth_softmax: int = 0,
) -> Any:
    """`last` is the position of each sample's last key. A prompt starts at 0, and may be padded."""
    supports(
        not softcap and smooth_softmax <= 0, "GroupQueryAttention with softcap or smooth_softmax"
    )
    if k is None:
        counts = [num_heads, kv_num_heads, kv_num_heads]
        q, k, v = split(_heads(q, sum(counts)), counts, axis=1, outputs=3)
    q, k, v = _heads(q, num_heads), _heads(k, kv_num_heads), _heads(v, kv_num_heads)
    (batch, _, count, _), total = q.shape, number(total)
    ends = (
        np.full(batch, count) if count == total else ops.add(cast(last, np.int64).reshape(batch), 1)
    )
    places = ops.add(ends[:, None], np.arange(-count, 0))
    if do_rotary:
        angles = [
            ops.gather(each, places if positions is None else positions)
            for each in (cosines, sines)
        ]
        q, k = (_rotated(x, angles[0], angles[1], rotary_interleaved) for x in (q, k))

    def present(past: Any, x: Any) -> Any:
        past = x[:, :, :0] if past is None else past
        room = padded(past, [(0, 0), (0, 0), (0, max(total - past.shape[2], 0)), (0, 0)])
        return ops.put_along_axis(
            room, np.broadcast_to(places[:, None, :, None], x.shape), x, axis=2
        )

    k, v = present(past_k, k), present(past_v, v)
    if local_window_size >= 0:
        is_near = ops.greater(
            np.arange(total), ops.subtract(places, local_window_size)[:, None, :, None]
        )
        term = is_near if term is None else ops.where(is_near, term, -math.inf)
    y = ops.attention(
        q, k[:, :, :total], v[:, :, :total], term, ends, causal=True, scale=scale or None
    )
    return _joined(y), k, v


@microsoft("EmbedLayerNormalization")
def embed_and_normalise(
    tokens: Any,
    segments: Any,
    by_token: Any,
    by_position: Any,
    by_segment: Any,
    scale: Any,
    offset: Any,
    mask: Any = None,
    positions: Any = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> Any:
    placed = (
        by_position[: tokens.shape[1]] if positions is None else ops.gather(by_position, positions)
    )
    total = ops.add(ops.gather(by_token, tokens), placed)
    if segments is not None:
        total = ops.add(total, ops.gather(by_segment, segments))
    if mask is None:
        lengths = np.zeros(len(tokens), np.int32)
    else:
        lengths = cast(ops.reduce_sum(mask, axis=1), np.int32)
    return ops.layer_norm(total, scale, offset, epsilon=epsilon), lengths, total
