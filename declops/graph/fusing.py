"""Folding a bias, a residual and an activation into the product that they follow.

This works on tensors, not on nodes, so it also finds the convolution inside `conv2d`. A product is
simply planned again with the addition; the steps of the first attempt are then dead, and dropped.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from declops.base import dtypes
from declops.base.layouts import broadcasts_to
from declops.op import Op
from declops.ops.convolutions._algorithms.passes import convolve, data_gradient
from declops.ops.matrices.products import multiply_matrices
from declops.planning import Tensor
from declops.planning.recording import Recording
from declops.planning.view import Buffer
from declops.schema.descriptor import Trait


class _Product(NamedTuple):
    """`make(*operands, **options)` gave `result`, whose bias runs along `channel_axis`."""

    make: Any
    operands: Sequence[Tensor]
    options: Mapping[str, Any]
    channel_axis: int
    result: Tensor


class FusingRecording(Recording):
    """A recording that remembers the products that nothing has been fused into yet."""

    def __init__(self, arrays: Sequence[None]) -> None:
        super().__init__(arrays)
        self.products: dict[Buffer, _Product] = {}

    def inline(self, op: Any, inputs: Sequence[Any], arguments: Mapping[str, Any]) -> Any:
        results = super().inline(op, inputs, arguments)  # which also checks the call
        given = [x for x in inputs if x is not None]
        types = {x.dtype if isinstance(x, Tensor) else None for x in given}
        if types not in ({dtypes.FLOAT32}, {dtypes.FLOAT64}):
            return results
        if op.name == "convolution_forward":
            options = {**arguments, "bias": inputs[2], "channels_last": True}
            return [self._plan(convolve, inputs[:2], options, 1)]
        if op.name == "convolution_backward_data":  # whose `diff_dst` may come from a dense layer
            return [data_gradient(*inputs, **arguments, channels_last=True)]
        if op.name == "xw_plus_b" and inputs[0].ndim > 1:
            return [self._plan(multiply_matrices, inputs[:2], {"bias": inputs[2].ravel()}, -1)]
        if op.name == "matmul" and min(x.ndim for x in inputs) > 1 and not arguments["transpose_z"]:
            flags = arguments["transpose_x"], arguments["transpose_y"]
            operands = [x.mT if flag else x for x, flag in zip(inputs, flags, strict=True)]
            return [self._plan(multiply_matrices, operands, {}, -1)]
        return results

    def _plan(self, make: Any, operands: Sequence[Tensor], options: Any, axis: int) -> Tensor:
        result: Tensor = make(*operands, **options)
        if not options.get("activation"):
            self.products[result.buffer] = _Product(make, operands, options, axis, result)
        return result

    def share(self, tensor: Tensor) -> None:
        """Note that something else reads this tensor too, so that it has to exist as it is."""
        self.products.pop(tensor.buffer, None)

    def fuse(
        self, op: Op[Any], inputs: Sequence[Any], arguments: Mapping[str, Any]
    ) -> tuple[Tensor, Tensor] | None:
        """If the op can be part of a product, the input that the product gave, and the result."""
        for x, *others in (inputs, inputs[::-1]) if op.name == "add" else (inputs,) * bool(inputs):
            product = self.products.get(x.buffer) if isinstance(x, Tensor) else None
            axes = product and _permutation(product.result, x)
            if (
                product
                and axes
                and (addition := _addition(op, x, others, arguments, product, axes))
            ):
                del self.products[x.buffer]
                options = {**product.options, **addition}
                fused = self._plan(product.make, product.operands, options, product.channel_axis)
                return x, fused.transpose(axes)
        return None


def _permutation(whole: Tensor, view: Tensor) -> list[int] | None:
    """The axes for which `view` is `whole.transpose(axes)`, if there are any."""
    if (view.offset, view.dtype, view.ndim) != (whole.offset, whole.dtype, whole.ndim):
        return None
    unused: list[Any] = list(zip(whole.shape, whole.strides, strict=True))
    axes = []
    for axis in zip(view.shape, view.strides, strict=True):
        if axis not in unused:
            return None
        axes.append(unused.index(axis))
        unused[axes[-1]] = None
    return axes


def _addition(
    op: Op[Any],
    x: Tensor,
    others: Sequence[Any],
    arguments: Mapping[str, Any],
    product: _Product,
    axes: Sequence[int],
) -> dict[str, Any] | None:
    """The option that makes the product do the op's work."""
    about = op.descriptor
    if Trait.ACTIVATION in about._traits:
        has_defaults = all(arguments[each.name] == each.default for each in about.arguments)
        return {"activation": op.name} if has_defaults else None
    if op.name not in ("add", "biasadd") or product.options.get("residual") is not None:
        return None
    (term,) = others
    if not isinstance(term, Tensor) or term.dtype != x.dtype or term.buffer is x.buffer:
        return None
    if op.name == "biasadd":
        term = term.ravel()[(..., *[None] * (x.ndim - 1 - arguments["axis"] % x.ndim))]
    if not broadcasts_to(term.shape, x.shape):
        return None
    term = term.broadcast_to(x.shape).untranspose(axes)
    along = term.moveaxis(product.channel_axis, -1)
    if term.size and not any(along.strides[:-1]) and product.options.get("bias") is None:
        return {"bias": along[(0,) * (x.ndim - 1)]}
    return {"residual": term}
