"""Attention, and the rotary embedding of its queries and keys.

The matrix of scores is never stored, either forwards or backwards, so memory grows only with the
lengths. The one exception is the gradient of a float mask.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np

from declops.base import dtypes
from declops.base.errors import Status, require
from declops.base.scalars import real
from declops.declaration import declare
from declops.ops.common.checks import check_min_rank
from declops.ops.common.gradient_rules import unbroadcast
from declops.ops.matrices._attending import Attention, attend, attention_gradients
from declops.ops.pointwise.trigonometry import cos, sin
from declops.planning import Tensor, constant, elementwise, empty
from declops.schema.annotations import FINITE, SETTING, Convert, Floats, Range, Raw
from declops.schema.descriptor import Trait
from declops.schema.splitting import Shapes, Split, labelled

Scale = Annotated[float | Tensor, Convert(real, "float"), FINITE, SETTING]


def _by_sample(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    def first(shapes: Shapes, rank: int) -> list[Any]:
        return labelled(shapes, lambda axis, own: 0 if (axis, own) == (0, rank) else None)

    return Split(
        [*first(inputs[:4], 4), *first(inputs[4:5], 1), *first(inputs[5:], 4)], first(outputs, 4)
    )


def _attention_gradient(grad: Any, y: Any, *inputs: Any, **arguments: Any) -> list[Any]:
    of_mask = Attention(*inputs, **arguments).mask_gradient(grad)
    return [*attention_bp(*inputs, grad, **arguments), of_mask]


@declare(gradient=_attention_gradient, split=_by_sample)
def attention(
    q: Floats,
    k: Floats,
    v: Floats,
    mask: Raw | None = None,
    lengths: Raw | None = None,
    *,
    causal: bool = False,
    scale: Scale | None = None,
) -> Tensor:
    """For each query, the mean of the values, weighted by how well their keys match it.

        y = softmax(scale * q @ kᵀ + mask) @ v

    `q` is [N, H, Tq, D], `k` is [N, G, Tk, D] and `v` is [N, G, Tk, E]. G divides H, and
    neighbouring heads share a group. `y` is [N, H, Tq, E]. `scale` defaults to 1 / √D.

    A bool `mask` keeps the scores where it is true, and a float one is added; it broadcasts to
    [N, H, Tq, Tk]. `lengths` [N] counts the valid keys, and the rest are never read. It is read at
    each run, so one graph serves a cache as it fills. With `causal`, the last query is at the last
    valid key, and none sees a later key than its own.

    A masked key has no effect, even if it is NaN. A query with no key gives zeros.

    >>> q, k, v = np.ones((1, 1, 3, 2)), np.ones((1, 1, 3, 2)), [[[[2.0], [4.0], [9.0]]]]
    >>> ops.attention(q, k, v, causal=True).ravel()
    array([2., 3., 5.])
    """
    return attend(Attention(q, k, v, mask, lengths, causal, scale))


@declare(outputs=["grad_q", "grad_k", "grad_v"], backward_of=attention, split=_by_sample)
def attention_bp(
    q: Floats,
    k: Floats,
    v: Floats,
    mask: Raw | None,
    lengths: Raw | None,
    grad: Floats,
    *,
    causal: bool,
    scale: Scale | None,
) -> list[Tensor]:
    """The gradients of `attention`.

    >>> ones = np.ones((1, 1, 2, 1))
    >>> ops.attention_bp(ones, ones, ones, ones, causal=True)[2].ravel()
    array([1.5, 0.5])
    """
    return attention_gradients(Attention(q, k, v, mask, lengths, causal, scale), grad)


def _literal_gradient(grad: Any, y: Any, *inputs: Any, **arguments: Any) -> list[Any]:
    of_mask = Attention(*inputs, **arguments).mask_gradient(grad)
    return [*literal_attention_bp(*inputs, grad, **arguments), of_mask]


@declare(gradient=_literal_gradient, split=_by_sample, traits=Trait.INTERNAL | Trait.KEEPS_LENGTHS)
def literal_attention(
    q: Floats, k: Floats, v: Floats, mask: Raw | None, *, scale: float, fill: float
) -> Tensor:
    """What a graph puts in place of attention that is written out in simple ops."""
    return attend(Attention(q, k, v, mask, scale=scale, fill=fill))


@declare(outputs=["grad_q", "grad_k", "grad_v"], traits=Trait.INTERNAL)
def literal_attention_bp(
    q: Floats, k: Floats, v: Floats, mask: Raw | None, grad: Floats, *, scale: float, fill: float
) -> list[Tensor]:
    return attention_gradients(Attention(q, k, v, mask, scale=scale, fill=fill), grad)


def _pairs(x: Any, interleaved: bool) -> tuple[Any, Any]:
    half = x.shape[-1] // 2
    return (x[..., ::2], x[..., 1::2]) if interleaved else (x[..., :half], x[..., half:])


def _frequencies(width: int, base: float) -> Any:
    return base ** (np.arange(0, width, 2) / -max(width, 1))


def _beside(x: Any, positions: Any) -> Any:
    """With an axis for each of x's."""
    *samples, times = positions.shape
    return positions.reshape((*samples, *[1] * (x.ndim - 2 - len(samples)), times, 1))


def _rope_gradient(
    grad: Any, y: Any, x: Any, positions: Any, *, base: float, interleaved: bool
) -> tuple[Any, Any]:
    back = -positions.astype(dtypes.FLOAT64)
    grad_x = rope(grad, back, base=base, interleaved=interleaved)
    if not dtypes.is_float(positions.dtype):
        return grad_x, None
    (a, b), (of_a, of_b) = _pairs(y, interleaved), _pairs(grad, interleaved)
    of_angles = (a * of_b - b * of_a) * _frequencies(x.shape[-1], base)
    return grad_x, unbroadcast(of_angles, _beside(x, positions)).reshape(positions.shape)


def _split_rope(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    rank, own = (len(shape or ()) for shape in inputs)
    labels = *range(rank - 1), None
    return Split([labels, (0, rank - 2)[-own:]], [labels])


@declare(gradient=_rope_gradient, split=_split_rope)
def rope(
    x: Floats,
    positions: Raw,
    *,
    base: Annotated[float, Range(1, FINITE.maximum)] = 10000.0,
    interleaved: bool = False,
) -> Tensor:
    """The rotary embedding: each pair of features is turned in proportion to its position.

        (a, b) becomes (a cos θ - b sin θ, a sin θ + b cos θ),  θ = position / base^(2j / D)

    `x` is [..., T, D], with D even. `positions` is [T], or [N, T] where N is the first axis of `x`.
    Pair j is the elements j and j + D/2; or 2j and 2j + 1 if `interleaved`. The angles are float64,
    so they stay accurate at any position.

    >>> ops.rope([[1.0, 0.0], [1.0, 0.0]], [0, 1])
    array([[1.        , 0.        ],
           [0.54030231, 0.84147098]])
    """
    check_min_rank(x, 2)
    times, width = x.shape[-2:]
    require(width % 2 == 0, Status.BAD_SHAPE, f"x has {width} features, but needs an even number")
    shapes = [(times,), *[(len(x), times), (1, times)] * (x.ndim > 2)]
    expected = " or ".join(map(str, shapes[:2]))
    message = f"positions has shape {positions.shape}, but must have {expected}"
    require(positions.shape in shapes, Status.BAD_SHAPE, message)
    y = empty(x.shape, x.dtype, x.order)
    if not y.size:
        return y
    angles = _beside(x, positions).astype(dtypes.FLOAT64) * constant(_frequencies(width, base))
    cosines, sines = cos(angles).astype(x.dtype), sin(angles).astype(x.dtype)
    (a, b), (first, second) = _pairs(x, interleaved), _pairs(y, interleaved)
    elementwise("difference_of_products", a, cosines, b, sines, out=first)
    elementwise("sum_of_products", a, sines, b, cosines, out=second)
    return y
