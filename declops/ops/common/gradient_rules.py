"""Parts of gradient rules. A rule's operands are arrays, traced values or tensors."""

from math import prod
from typing import Any

from declops import ops
from declops.declaration import declare
from declops.planning import Tensor, elementwise
from declops.schema.annotations import Floats
from declops.schema.descriptor import Trait


def no_gradient(*_: Any, **__: Any) -> None:
    """The rule of an op whose result is piecewise constant."""


def unbroadcast(grad: Any, like: Any) -> Any:
    """`grad` summed over the axes along which `like` was stretched."""
    return grad if grad.shape == like.shape else ops.tile_to_shape_bp(like, grad)


def _masked_gradient(grad: Any, y: Any, x: Any, mask: Any) -> Any:
    # A mask is often a gradient that is 0 only at this point, so its own gradient must get through.
    return ops.where(ops.boolean_or(ops.not_equals(mask, 0), ops.equals(x, y)), grad, 0)


@declare(gradient=_masked_gradient, traits=Trait.INTERNAL)
def masked(x: Floats, mask: Floats) -> Tensor:
    """`x`, a product with `mask`, as it would be if 0 times NaN or infinity were 0."""
    return elementwise("masked", x, mask)


def first_element_gradient(x: Any, terms: Any) -> Any:
    """The gradient of an optional input of which only the first element was read: there it is the
    sum of `terms`, and elsewhere 0."""
    if x is None:
        return None
    corner = (1,) * x.ndim
    return ops.slice_bp(x, ops.reduce_sum(terms).reshape(corner), begin=(0,) * x.ndim, size=corner)


def scattered_back(
    grad: Any, indices: Any, axis: int, length: int, allow_negative: bool = False
) -> Any:
    """The gradient of taking `indices` along an axis of this length."""
    before, after = grad.shape[:axis], grad.shape[axis + indices.ndim :]
    outer, inner = prod(before), prod(after)
    updates = grad.reshape((outer, indices.size, inner)).transpose((1, 0, 2))
    # A sum of nothing: a zero that is traced if `grad` is, so that a graph stores no table of them.
    zeros = ops.tile_to_shape(updates[:0].sum(), shape=(length, outer, inner))
    total: Any = ops.scatter_add(
        zeros, indices.reshape((indices.size,)), updates, allow_negative=allow_negative
    )
    return total.transpose((1, 0, 2)).reshape((*before, length, *after))
