"""libnd4j's attention, in which the features come before the time. New code wants `attention`.

A `mask` is [batch, keys], with 1 for a key to keep; the scores of the others are lowered by 10⁹.
With `scaled`, the scores are divided by the root of the number of features.
"""

from __future__ import annotations

from functools import partial
from math import sqrt
from typing import Any

from declops.base.errors import Status, require
from declops.declaration import declare
from declops.ops.common.checks import check_rank, check_shape
from declops.ops.matrices.attention import attention, attention_bp
from declops.ops.matrices.einsum import einsum
from declops.ops.matrices.products import matmul
from declops.ops.reductions.softmaxes import softmax
from declops.planning import Tensor
from declops.schema.annotations import Flag, Floats, Raw
from declops.schema.splitting import by_batch

attending = partial(declare, outputs=["y", "weights?"], kernel="composite")

_MASKED = 1e9


def _scale(query: Any, scaled: bool) -> float:
    return 1 / sqrt(query.shape[-2] or 1) if scaled else 1.0


def _additive_mask(mask: Any, dtype: Any) -> Any:
    return (mask.astype(dtype) - 1) * _MASKED


def _weights(query: Any, key: Any, mask: Any, scaled: bool) -> Any:
    scores = matmul(key, query * _scale(query, scaled), transpose_x=True)
    if mask is not None:
        shape = len(mask), *[1] * (query.ndim - 3), key.shape[-1], 1
        scores = scores + _additive_mask(mask, scores.dtype).reshape(shape)
    return softmax(scores, axis=-2)


def _by_time(x: Any) -> Any:
    return (x if x.ndim == 4 else x[:, None]).mT


def _by_feature(y: Any, like: Any) -> Any:
    return (y if like.ndim == 4 else y[:, 0]).mT


def _for_attention(query: Any, key: Any, value: Any, mask: Any) -> list[Any]:
    term = None if mask is None else _additive_mask(mask, query.dtype)[:, None, None]
    return [*map(_by_time, (query, key, value)), term]


def _attention_gradient(
    grads: Any,
    outputs: Any,
    query: Any,
    key: Any,
    value: Any,
    mask: Any,
    *,
    scaled: bool,
    with_weights: bool,
) -> Any:
    scale = _scale(query, scaled)
    if not with_weights:
        operands = _for_attention(query, key, value, mask)
        found = attention_bp(*operands, None, _by_time(grads[0]), scale=scale)
        return [_by_feature(each, query) for each in found]
    weights = outputs[1]
    of_weights = matmul(value, grads[0], transpose_x=True) + grads[1]
    of_scores = weights * (of_weights - (weights * of_weights).sum(-2, keepdims=True))
    of_key = matmul(query * scale, of_scores, transpose_y=True)
    return (key * scale) @ of_scores, of_key, matmul(grads[0], weights, transpose_y=True)


@attending(gradient=_attention_gradient, split=by_batch({0: 0, 1: 0, 2: 0, 3: 0}, {0: 0, 1: 0}))
def dot_product_attention(
    query: Floats,
    key: Floats,
    value: Floats,
    mask: Raw | None = None,
    *,
    scaled: Flag = True,
    with_weights: Flag = False,
) -> list[Tensor]:
    """For each query, the mean of the values, weighted by how well their keys match it.

        weights = softmax(keyᵀ @ query, over the keys),  y = value @ weights

    `query` is [batch, d, queries], `key` [batch, d, keys] and `value` [batch, e, keys], all with or
    without an axis of heads after the batch. `y` is [batch, e, queries].

    >>> ops.dot_product_attention([[[0]]], [[[1, 2, 3]]], [[[2, 4, 9]]], [[1, 1, 0]])[0]
    array([[[3.]]])
    """
    message = f"query has shape {query.shape}, but must have rank 3 or 4"
    require(query.ndim in (3, 4), Status.BAD_RANK, message)
    check_rank(value, query.ndim, "value")
    keys = value.shape[-1]
    check_shape(key, (*query.shape[:-1], keys), "key")
    check_shape(value, query.shape[:-2] + value.shape[-2:], "value")
    if mask is not None:
        check_shape(mask, (len(query), keys), "mask")
    if with_weights:
        weights = _weights(query, key, mask, scaled)
        return [value @ weights, weights]
    y = attention(*_for_attention(query, key, value, mask), scale=_scale(query, scaled))
    return [_by_feature(y, query).contiguous()]


def _heads(inputs: Any, projections: Any) -> list[Any]:
    return [einsum("hdf,nft->nhdt", w, x) for x, w in zip(inputs, projections, strict=True)]


def _multi_head_gradient(grads: Any, outputs: Any, *operands: Any, **arguments: Any) -> Any:
    inputs, projections, (output_weights, mask) = operands[:3], operands[3:6], operands[6:]
    heads = _heads(inputs, projections)
    attended = dot_product_attention(*heads, mask, **arguments)
    by_head = output_weights.reshape((*projections[2].shape[:2], output_weights.shape[1]))
    seeds = einsum("heo,not->nhet", by_head, grads[0]), *grads[1:]
    of_heads = _attention_gradient(seeds, attended, heads[0], heads[1], heads[2], mask, **arguments)
    return (
        *[einsum("hdf,nhdt->nft", w, g) for w, g in zip(projections, of_heads, strict=True)],
        *[einsum("nft,nhdt->hdf", x, g) for x, g in zip(inputs, of_heads, strict=True)],
        einsum("nhet,not->heo", attended[0], grads[0]).reshape(output_weights.shape),
    )


@attending(gradient=_multi_head_gradient, split=by_batch({0: 0, 1: 0, 2: 0, 7: 0}, {0: 0, 1: 0}))
def multi_head_dot_product_attention(
    query: Floats,
    key: Floats,
    value: Floats,
    query_weights: Floats,
    key_weights: Floats,
    value_weights: Floats,
    output_weights: Floats,
    mask: Raw | None = None,
    *,
    scaled: Flag = True,
    with_weights: Flag = False,
) -> list[Tensor]:
    """`dot_product_attention` between projections of its inputs, and a projection of the result.

    Each of the first three is [batch, features, time], and its weights are [heads, size, features].
    `output_weights` is [heads * the size of a value, outputs], and `y` is [batch, outputs,
    queries].

    >>> one = np.ones((1, 1, 1))
    >>> ops.multi_head_dot_product_attention(one, one, one, one, one, 2 * one, [[5.0]])[0]
    array([[[10.]]])
    """
    inputs = {"query": query, "key": key, "value": value}
    projections = query_weights, key_weights, value_weights
    for (name, x), weights in zip(inputs.items(), projections, strict=True):
        check_rank(x, 3, name)
        check_rank(weights, 3, f"{name}_weights")
        check_shape(weights, (*weights.shape[:2], x.shape[1]), f"{name}_weights")
    heads = _heads(inputs.values(), projections)
    attended, *rest = dot_product_attention(*heads, mask, scaled=scaled, with_weights=with_weights)
    batch, count, size, queries = attended.shape
    check_rank(output_weights, 2, "output_weights")
    check_shape(output_weights, (count * size, output_weights.shape[1]), "output_weights")
    return [output_weights.T @ attended.reshape(batch, count * size, queries), *rest]
