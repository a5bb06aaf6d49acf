"""Losses with one value for each element. Nothing is summed, so `labels` gives the shape."""

from __future__ import annotations

import math
from typing import Any

from declops.base.errors import Status, require
from declops.declaration import declare
from declops.ops.common.elementwise import TRANSCENDENTAL
from declops.ops.common.gradient_rules import masked
from declops.ops.pointwise.elementary import exp, log
from declops.ops.pointwise.rectified_activations import softplus
from declops.ops.pointwise.sigmoid_activations import sigmoid
from declops.ops.reductions.reductions import reduce_sum
from declops.planning import Tensor, elementwise
from declops.schema import splitting
from declops.schema.annotations import Flag, Floats
from declops.validators import on, validate_input_dimensions_match


def _poisson_gradient(
    grad: Any, loss: Any, labels: Any, log_rates: Any, *, compute_full_loss: bool
) -> tuple[Any, Any]:
    by_labels = log(labels) + 0.5 / labels - log_rates if compute_full_loss else -log_rates
    return grad * by_labels, grad * (exp(log_rates) - labels)


@declare(
    family="configurable",
    outputs=["loss"],
    validators=[validate_input_dimensions_match],
    inplace=True,
    gradient=_poisson_gradient,
    split=splitting.elementwise,
)
def log_poison_loss(
    labels: Floats, log_rates: Floats, *, compute_full_loss: Flag = False
) -> Tensor:
    """The Poisson negative log-likelihood of counts, given the logarithms of their rates.

        loss = exp(log_rates) - labels * log_rates

    The full loss adds Stirling's estimate of `log(z!)` for each label `z`, which is
    `z log(z) - z + log(2πz) / 2`; that is taken as 0 at `z = 0`, and is NaN below.

    libnd4j's full loss is NaN where a label is 0.

    >>> ops.log_poison_loss([0.0, 3.0], [0.0, 0.0])
    array([1., 1.])
    """
    loss = elementwise("poisson_loss", log_rates, labels, cost=TRANSCENDENTAL)
    if compute_full_loss:
        return loss + elementwise("stirling", labels, cost=TRANSCENDENTAL)
    return loss


def _cross_entropy_gradient(
    grad: Any, loss: Any, labels: Any, logits: Any, pos_weight: Any
) -> tuple[Any, Any, Any]:
    count = math.prod(pos_weight.shape)
    weight = pos_weight.reshape(() if count == 1 else (count,))
    if_positive = softplus(-logits)
    by_logits = (1 - labels) * sigmoid(logits) - weight * labels * sigmoid(-logits)
    rows = math.prod(grad.shape) // max(count, 1)
    terms = masked(grad * labels * if_positive, grad).reshape((rows, count))
    grad_weight = reduce_sum(terms, axis=0).reshape(pos_weight.shape)
    by_labels = weight * if_positive - softplus(logits)
    return masked(grad * by_labels, grad), masked(grad * by_logits, grad), grad_weight


@declare(
    family="plain",
    outputs=["loss"],
    validators=[on(validate_input_dimensions_match, "labels", "logits")],
    inplace=True,
    gradient=_cross_entropy_gradient,
    split=splitting.of_first(2, splitting.except_last(1)),
)
def weighted_cross_entropy_with_logits(
    labels: Floats, logits: Floats, pos_weight: Floats
) -> Tensor:
    """Binary cross entropy in which the positive class has a weight.

        loss = (1 - labels) * softplus(logits) + pos_weight * labels * softplus(-logits)

    `pos_weight` has one element, or one for each position along the last axis. Nothing overflows
    on the way to a finite loss.

    >>> ops.weighted_cross_entropy_with_logits([0.0, 1.0], [1000.0, -1000.0], 3.0)
    array([1000., 3000.])
    """
    length = labels.shape[-1] if labels.ndim else 1
    message = f"pos_weight has {pos_weight.size} elements, but must have 1 or {length}"
    require(pos_weight.size in (1, length), Status.BAD_SHAPE, message)
    weight = pos_weight.reshape([]) if pos_weight.size == 1 else pos_weight.ravel()
    return elementwise("weighted_cross_entropy", logits, labels, weight, cost=2 * TRANSCENDENTAL)
