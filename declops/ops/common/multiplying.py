"""Products of many floats, and their gradients, which stay in range wherever the result does."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from declops.base.layouts import Shape
from declops.declaration import declare
from declops.ops.common.moving import take
from declops.ops.common.slices import slices_over
from declops.planning import Tensor, as_indices, elementwise, empty, launch
from declops.schema.annotations import Floats, Raw
from declops.schema.descriptor import Trait

_COST = 4
_SHORT_ROW = 64  # a shorter row is quicker to transpose than to multiply across a vector's lanes


class Product(NamedTuple):
    """`mantissa * 2**exponent`, times 0 and infinity so many times. A NaN counts as one of each."""

    mantissa: Tensor
    exponent: Tensor
    zeros: Tensor
    infinities: Tensor

    def value(self) -> Tensor:
        return elementwise("product_value", *self, cost=_COST)

    def gradient(self, factor: Tensor, grad: Tensor) -> Tensor:
        """That of one of its factors: `grad` times the product of the others."""
        return elementwise("product_of_others", *self, factor, grad, cost=2 * _COST)


_PARTS = range(len(Product._fields))


def product_over(x: Tensor, axes: Shape) -> Product:
    """The products over these axes, which stay at length 1."""
    slices = slices_over(x, axes)
    factors = slices.collapse(x)
    if slices.inner == 1 and slices.length < _SHORT_ROW:
        factors = factors.transpose([2, 1, 0])
    outer, length, inner = factors.shape
    parts = empty([len(_PARTS), outer, inner], x.dtype)
    launch(
        "product_parts", x.dtype, x=factors, parts=parts, outer=outer, length=length, inner=inner
    )
    return Product(*[slices.reduced.restore(parts[k]) for k in _PARTS])


def product_by_id(x: Tensor, ids: Tensor, count: int) -> Product:
    """Row `s` is the product of the rows of `x` whose id is `s`. The int64 ids must be valid."""
    rows, *rest = x.shape
    parts = empty([len(_PARTS), count, *rest], x.dtype)
    launch(
        "product_parts_by_id",
        x.dtype,
        x=x,
        ids=ids,
        parts=parts,
        rows=rows,
        groups=count,
        width=prod(rest),
    )
    return Product(*[parts[k] for k in _PARTS])


@declare(outputs=Product._fields, traits=Trait.INTERNAL)
def product_parts(x: Floats, *, axis: tuple[int, ...]) -> Product:
    """`product_over` as an op."""
    return product_over(x, axis)


@declare(traits=Trait.INTERNAL)
def product_by_id_bp(x: Floats, ids: Raw, grad: Floats) -> Tensor:
    """The gradient of `product_by_id`, for rules."""
    ids = as_indices(ids.ravel(), "ids", 0, grad.shape[0] - 1)
    products = product_by_id(x, ids, grad.shape[0])
    return Product(*[take(part, ids) for part in products]).gradient(x, take(grad, ids))
