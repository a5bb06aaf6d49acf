"""Ops that are linear in each input, or that only choose among its elements."""

import functools
import operator
from typing import Any

import numpy as np

from declops.graph.numpy_api.table import ops
from declops.graph.second_order.table import Seeded, definition, tangent
from declops.registry import registry

_WINDOWS = "avgpool2d", "avgpool3d", "avgpool3dnew", "im2col"
_MOVES = "slice", "strided_slice", "triu", "reduce_sum", "reduce_mean"
_CONVOLUTIONS = (
    "conv1d",
    "conv2d",
    "conv3dnew",
    "depthwise_conv2d",
    "sconv2d",
    "deconv2d",
    "deconv3d",
)


def _forward(kernel: Seeded, *inputs: Any, **arguments: Any) -> Any:
    op = registry[kernel.op.name.removesuffix("_bp")]
    own = {each.name for each in op.descriptor.arguments} - {"pad_value"}
    return op.execute(inputs, **{name: x for name, x in arguments.items() if name in own})[0]


def _total(terms: list[Any]) -> Any:
    return functools.reduce(operator.add, terms)


@tangent(*[f"{name}_bp" for name in _WINDOWS + _MOVES], is_flat=True)
def _linear(kernel: Seeded, directions: Any, x: Any, *others: Any, **arguments: Any) -> Any:
    return _forward(kernel, directions[0], *others, **arguments)


@tangent(*[f"{name}_bp" for name in _CONVOLUTIONS])
def _multilinear(kernel: Seeded, directions: Any, *primals: Any, **arguments: Any) -> Any:
    """The last input is a bias, which the others do not multiply."""
    given = [x for x in primals if x is not None]
    count = len(given) - (len(given) > 2 and given[-1].ndim < 3)
    factors, moved = given[:count], [x for x in directions if x is not None]
    places = [k for k, x in enumerate(directions[:count]) if x is not None]
    terms = [[*factors[:k], directions[k], *factors[k + 1 :]] for k in places]
    terms = terms or [[np.zeros_like(factors[0]), *factors[1:]]]
    terms[0] += moved[len(places) :]
    return _total([_forward(kernel, *term, **arguments) for term in terms])


@tangent("fullconv3d_bp")
def _fullconv3d_input(
    kernel: Seeded, directions: Any, x: Any, weights: Any, *_: Any, **arguments: Any
) -> Any:
    return ops.fullconv3d(directions[0], weights, **{**arguments, "use_bias": False})


@tangent("fullconv3d_grad")
def _fullconv3d_weights(
    kernel: Seeded, directions: Any, x: Any, *_: Any, scale: float, **arguments: Any
) -> Any:
    weights, bias = directions
    if weights is None:
        return np.broadcast_to(scale * bias.reshape(-1, 1, 1, 1), kernel.seed_shape)
    return scale * ops.fullconv3d(x, weights, bias, **{**arguments, "use_bias": bias is not None})


@tangent("tile_to_shape_bp", is_flat=True)
def _broadcast(kernel: Seeded, directions: Any, x: Any, **_: Any) -> Any:
    return ops.tile_to_shape(directions[0], shape=kernel.seed_shape)


@tangent("tile_bp", "upsampling2d_bp", "upsampling3d_bp", is_flat=True)
def _copies(kernel: Seeded, directions: Any, x: Any, *_: Any, **__: Any) -> Any:
    counts = [n // max(length, 1) for n, length in zip(kernel.seed_shape, x.shape, strict=True)]
    if kernel.op.name == "tile_bp":
        return np.tile(directions[0], counts)
    y = directions[0]
    for axis, count in enumerate(counts):
        y = y if count == 1 else np.repeat(y, count, axis)
    return y


def _chosen(choose: Any, direction: Any, x: Any) -> Any:
    """Given the ranks of the elements, the op that chooses tells which it has chosen."""
    order = np.argsort(-x.ravel(), stable=True)
    ranks = np.argsort(order).reshape(x.shape)
    winners = -choose(-ranks.astype(float))
    padded = np.append(ops.gather(direction.ravel(), order), np.zeros(1, direction.dtype))
    return ops.gather(padded, np.minimum(winners, x.size))  # a window may be all padding


@tangent("maxpool2d_bp", "maxpool3dnew_bp", "maxpool3d_bp", is_flat=True)
def _maxima(kernel: Seeded, directions: Any, x: Any, *_: Any, **arguments: Any) -> Any:
    return _chosen(functools.partial(_forward, kernel, **arguments), directions[0], x)


@tangent("top_k_bp", is_flat=True)
def _top_k(kernel: Seeded, directions: Any, x: Any, **arguments: Any) -> Any:
    return ops.take_along_axis(directions[0], ops.top_k(x, **arguments)[1], axis=-1)


@definition("pnormpool2d_bp")
def _norms(x: Any, *, p: float, unused: Any, **window: Any) -> Any:
    return ops.avgpool2d(abs(x) ** p, divisor_mode=2, **window) ** (1 / p)
