"""The weighting and reduction that losses share: its planner, gradient and splitting rule."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from declops.base.errors import Status, require
from declops.base.layouts import Shape, broadcasts_to
from declops.ops.common.gradient_rules import masked, unbroadcast
from declops.ops.common.partials import Mean
from declops.ops.pointwise.arithmetic import assign, divide
from declops.ops.pointwise.comparisons import not_equals
from declops.ops.pointwise.conditions import where
from declops.ops.reductions.reductions import reduce_mean, reduce_sum
from declops.planning import Tensor, elementwise
from declops.registry import registry
from declops.schema.annotations import I_ARG
from declops.schema.descriptor import GradientRule
from declops.schema.splitting import Labels, Piece, Shapes, Split, SplitRule

Reduction: TypeAlias = Annotated[Literal["none", "sum", "weighted_mean", "mean"], I_ARG]

# The helpers that take `Any` serve planners and gradient rules alike.


def fitted(weights: Any, shape: Shape) -> Any:
    """The weights, so that they broadcast to losses of that shape."""
    if prod(weights.shape) == 1:
        return weights.reshape(())
    message = f"weights has shape {weights.shape}, but must broadcast to {shape} or be one element"
    require(broadcasts_to(weights.shape, shape), Status.BAD_SHAPE, message)
    return weights


def in_type_of(model: Any, *arrays: Any) -> list[Any]:
    """The inputs of a gradient rule, promoted as they were for the op that gave `model`."""
    return [x if x.dtype == model.dtype else assign(np.zeros((), model.dtype), x) for x in arrays]


def quotient_or_zero(dividend: Any, divisor: Any) -> Any:
    return where(divisor, divide(dividend, divisor), 0)


def counted(weights: Any) -> Any:
    """1 for each weight that is not 0."""
    return assign(weights, not_equals(weights, 0))


def _mean_weight(weights: Any, reduction: Reduction) -> Any:
    """The divisor, over the number of losses. Stretching the weights would not change it."""
    return reduce_mean(counted(weights) if reduction == "mean" else weights)


def _relative(weights: Any, reduction: Reduction) -> Any:
    """The weights, scaled so that the reduction is a plain mean of the weighted losses."""
    return quotient_or_zero(weights, _mean_weight(weights, reduction))


def weighted(losses: Tensor, weights: Tensor, reduction: Reduction) -> Tensor:
    return weighted_by("weighted", [losses], weights, reduction)


def weighted_by(
    formula: str, operands: Sequence[Tensor], weights: Tensor, reduction: Reduction
) -> Tensor:
    """The reduction of `formula(*operands, weight)`, where the operands have the losses' shape."""
    count, weights = operands[0].size, fitted(weights, operands[0].shape)
    if reduction == "none":
        return elementwise(formula, *operands, weights)
    if reduction == "sum" or not count:
        return reduce_sum(elementwise(formula, *operands, weights))
    # Each term is its share of the mean, and so fits if that does. A power of two adds no error.
    unit = 0.5 ** count.bit_length()
    total = reduce_sum(elementwise(formula, *operands, _relative(weights, reduction) * unit))
    return total / (count * unit)


def weighted_bp(losses: Any, weights: Any, grad: Any) -> tuple[Any, Any]:
    """The gradients of the losses and of their weights, which broadcast against each other."""
    grad = assign(assign(losses, weights), grad)
    grad_losses = unbroadcast(masked(grad * weights, weights), losses)
    return grad_losses, unbroadcast(masked(grad * losses, grad), weights)


def _as_given(weights: Any, rank: int) -> Any:
    return weights


def gradient(
    name: str,
    backward: Callable[..., tuple[Any, Any]],
    align: Callable[[Any, int], Any] = _as_given,
) -> GradientRule:
    """The rule of the weighted loss `name`. `backward(grad, predictions, labels, **arguments)` is
    that of its unweighted losses, and `align` does to the weights what its planner does."""

    def rule(grad: Any, loss: Any, *inputs: Any, reduction: Reduction, **arguments: Any) -> Any:
        predictions, given, labels = in_type_of(loss, *inputs)
        losses = registry[name](predictions, 1, labels, reduction="none", **arguments)
        weights = fitted(align(given, predictions.ndim), losses.shape)
        is_mean = reduction in ("mean", "weighted_mean") and prod(losses.shape)
        if is_mean:
            grad = grad / prod(losses.shape)
        if reduction == "weighted_mean":
            losses = losses - loss  # a weight is part of the divisor too
        shares = _relative(weights, reduction) if is_mean else weights
        grad_losses, grad_weights = weighted_bp(losses, shares, grad)
        if is_mean:
            grad_weights = quotient_or_zero(grad_weights, _mean_weight(weights, reduction))
        # A loss that sums over an axis has it at length 1, or lacks the last.
        mask = grad_losses if losses.ndim == predictions.ndim else grad_losses[..., None]
        grad_predictions, grad_labels = backward(grad_losses, predictions, labels, **arguments)
        return (
            masked(grad_predictions, mask),
            grad_weights.reshape(given.shape),
            masked(grad_labels, mask),
        )

    return rule


class _Quotient(NamedTuple):
    """Part of a mean loss: the mean of the weighted losses, and what that is to be divided by."""

    terms: Mean
    weights: Mean

    def join(self, other: _Quotient) -> _Quotient:
        return _Quotient(self.terms.join(other.terms), self.weights.join(other.weights))

    def result(self) -> Any:
        return quotient_or_zero(self.terms.result(), self.weights.result())


def _quotient(axes: Labels, piece: Piece) -> list[_Quotient]:
    """Works in float64, where a piece's losses cannot overflow for float32's sake."""
    predictions, weights, _ = inputs = [x.astype(np.float64) for x in piece.inputs]
    count = prod(length for axis, length in enumerate(predictions.shape) if axis in axes)
    summing = piece._replace(inputs=inputs, arguments={**piece.arguments, "reduction": "sum"})
    (total,) = summing.run()
    means = total / max(count, 1), _mean_weight(weights, piece.arguments["reduction"])
    return [_Quotient(*[Mean(count, np.array(mean if count else 0.0)) for mean in means])]


def split(axes_of_losses: Callable[[int, Mapping[str, Any]], Labels]) -> SplitRule:
    """`axes_of_losses(rank, arguments)` gives each axis of L the number that it has in the
    predictions, or None if it is not one of theirs."""

    def rule(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
        rank, weights_rank = len(inputs[0] or ()), len(inputs[1] or ())
        reduction, axes = arguments["reduction"], axes_of_losses(rank, arguments)
        whole = tuple(axis if axis in axes else None for axis in range(rank))
        aligned = ((None,) * weights_rank + axes)[len(axes) :]
        labels = [whole, whole if weights_rank == rank else aligned, whole]
        if reduction in ("none", "sum"):
            return Split(labels, [axes if reduction == "none" else ()], "add")
        return Split(labels, [()], partial(_quotient, axes))

    return rule
