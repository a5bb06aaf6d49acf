"""The weighting and reduction that losses share: its planner, gradient and splitting rule."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from math import prod
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from declops.descriptor import GradientRule
from declops.layouts import Shape, broadcasts_to
from declops.ops.arithmetic import assign, divide, multiply
from declops.ops.arithmetic_gradients import multiply_bp
from declops.ops.comparisons import not_equals
from declops.ops.conditions import select
from declops.ops.reductions import reduce_mean, reduce_sum
from declops.planning import Tensor
from declops.registry import registry
from declops.signature import I_ARG
from declops.splitting import Labels, Piece, Shapes, Split, SplitRule
from declops.status import Status, require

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
    quotient = divide(dividend, divisor)
    return select(divisor, quotient, assign(quotient, 0))


def counted(weights: Any) -> Any:
    """1 for each weight that is not 0."""
    return assign(weights, not_equals(weights, 0))


def _mean_weight(weights: Any, reduction: Reduction) -> Any:
    """The divisor, over the number of losses. Stretching the weights would not change it."""
    return reduce_mean(counted(weights) if reduction == "mean" else weights)


def weighted(losses: Tensor, weights: Tensor, reduction: Reduction) -> Tensor:
    weights = fitted(weights, losses.shape)
    if reduction == "none":
        return multiply(losses, weights)
    if reduction == "sum" or not losses.size:
        return reduce_sum(losses * weights)
    # A quotient of means stays finite where the sums would not.
    mean: Tensor = quotient_or_zero(reduce_mean(losses * weights), _mean_weight(weights, reduction))
    return mean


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
        if reduction in ("mean", "weighted_mean") and prod(losses.shape):
            grad = quotient_or_zero(grad, _mean_weight(weights, reduction) * prod(losses.shape))
        if reduction == "weighted_mean":
            losses = losses - loss  # a weight is part of the divisor too
        grad_losses, grad_weights = multiply_bp(losses, weights, grad)
        grad_predictions, grad_labels = backward(grad_losses, predictions, labels, **arguments)
        return grad_predictions, grad_weights.reshape(given.shape), grad_labels

    return rule


class _Quotient(NamedTuple):
    """Part of a mean loss: the sum of the weighted losses, and what that is to be divided by."""

    total: float
    divisor: float

    def join(self, other: _Quotient) -> _Quotient:
        return _Quotient(self.total + other.total, self.divisor + other.divisor)

    def result(self) -> Any:
        return quotient_or_zero(self.total, self.divisor)


def _quotient(axes: Labels, piece: Piece) -> list[_Quotient]:
    predictions, weights = piece.inputs[:2]
    count = prod(length for axis, length in enumerate(predictions.shape) if axis in axes)
    (total,) = piece._replace(arguments={**piece.arguments, "reduction": "sum"}).run()
    mean_weight = float(_mean_weight(weights, piece.arguments["reduction"])) if count else 0.0
    return [_Quotient(float(total), count * mean_weight)]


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
