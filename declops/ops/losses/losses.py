"""Losses, weighted and reduced.

The inputs are predictions or logits, weights and labels, in that order. Predictions `p` and labels
`z` have one shape, and a label may be any number. An op first forms its losses `L`. The weights
broadcast to the shape of `L`, or have one element, and may be negative; stretched to that shape
they are `W`. Then `reduction` says what is returned:

    0  "none"           W * L
    1  "sum"            sum(W * L)
    2  "weighted_mean"  sum(W * L) / sum(W)
    3  "mean"           sum(W * L) / count_nonzero(W)

A weight of 0 masks its loss, even a NaN, and a divisor of 0 gives 0. Otherwise NaN propagates; but
a label factor of 0 times an infinite logarithm is 0.

libnd4j gives a reduced loss as `[1, 1]`, has no defaults for the arguments, and wants several
weights to have the full rank.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from math import prod
from typing import Any

from declops.base.errors import Status, require
from declops.base.layouts import resolve_axis
from declops.declaration import declare
from declops.ops.common.checks import check_min_rank, check_shape
from declops.ops.common.elementwise import TRANSCENDENTAL, is_zero, typed_like
from declops.ops.common.gradient_rules import masked
from declops.ops.losses import _weighting as weighting
from declops.ops.losses._weighting import (
    Reduction,
    in_type_of,
    quotient_or_zero,
    weighted,
    weighted_by,
)
from declops.ops.movement.coordinate_scatters import put_along_axis
from declops.ops.movement.indexing import take_along_axis
from declops.ops.pointwise.arithmetic import assign, divide, minimum, squaredsubtract
from declops.ops.pointwise.arithmetic_gradients import minimum_bp, multiply_bp, squaredsubtract_bp
from declops.ops.pointwise.conditions import select, where
from declops.ops.pointwise.elementary import abs_bp, exp, log
from declops.ops.pointwise.sigmoid_activations import sigmoid
from declops.ops.reductions.reductions import reduce_mean, reduce_sum
from declops.ops.reductions.softmaxes import (
    Variant,
    along_lines,
    log_softmax,
    log_softmax_bp,
    softmax,
)
from declops.ops.reductions.statistics import reduce_variance, reduce_variance_bp
from declops.planning import Tensor, as_indices, elementwise, full
from declops.schema import splitting
from declops.schema.annotations import Flag, Floats, IArg, Raw, Setting, SettingUnlessZero
from declops.schema.splitting import Labels, Shapes, Split
from declops.validators import on, validate_input_dimensions_match

loss = partial(
    declare,
    outputs=["loss"],
    validators=[on(validate_input_dimensions_match, "predictions", "logits", "labels")],
)


def elementwise_loss(name: str, backward: Callable[..., tuple[Any, Any]]) -> declare:
    split = weighting.split(lambda rank, _: tuple(range(rank)))
    return loss(name, gradient=weighting.gradient(name, backward), split=split)


def _opposite(grad_predictions: Any) -> tuple[Any, Any]:
    """Both gradients of a loss that depends on p - z alone."""
    return grad_predictions, -grad_predictions


def _smoothed(labels: Any, smoothing: Setting, classes: int) -> Any:
    if is_zero(smoothing) or not classes:
        return labels
    return labels * typed_like(labels, 1 - smoothing) + typed_like(labels, smoothing / classes)


@elementwise_loss("absolute_difference_loss", lambda grad, p, z: _opposite(abs_bp(p - z, grad)))
def absolute_difference_loss(
    predictions: Floats, weights: Floats, labels: Floats, *, reduction: Reduction = "mean"
) -> Tensor:
    """The absolute error.

        L = |p - z|

    >>> ops.absolute_difference_loss([1, 2, 9], [1, 1, 0], [0, 4, 0])
    array(1.5)
    """
    return weighted(elementwise("absolute_difference", predictions, labels), weights, reduction)


@elementwise_loss("mean_sqerr_loss", lambda grad, p, z: squaredsubtract_bp(p, z, grad))
def mean_sqerr_loss(
    predictions: Floats, weights: Floats, labels: Floats, *, reduction: Reduction = "mean"
) -> Tensor:
    """The squared error.

        L = (p - z)²

    >>> ops.mean_sqerr_loss([1, 2], 1, [0, 5])
    array(5.)
    """
    return weighted_by("weighted_square", [predictions, labels], weights, reduction)


def _huber_backward(grad: Any, p: Any, z: Any, *, delta: float) -> tuple[Any, Any]:
    return _opposite(abs_bp(p - z, grad * minimum(abs(p - z), delta)))


@elementwise_loss("huber_loss", _huber_backward)
def huber_loss(
    predictions: Floats,
    weights: Floats,
    labels: Floats,
    *,
    delta: Setting = 1.0,
    reduction: Reduction = "mean",
) -> Tensor:
    """An error that is squared near 0 and linear further out.

        L = e² / 2 if e <= delta, else delta * (e - delta / 2),  e = |p - z|

    >>> ops.huber_loss([0.5, 3.0], 1, [0, 0], reduction="none")
    array([0.125, 2.5  ])
    """
    return weighted(elementwise("huber", predictions, labels, delta), weights, reduction)


def _hinge_backward(grad: Any, p: Any, z: Any) -> tuple[Any, Any]:
    sign = 2 * z - 1
    inside = -minimum_bp(1, sign * p, grad)[1]
    return inside * sign, 2 * inside * p


@elementwise_loss("hinge_loss", _hinge_backward)
def hinge_loss(
    logits: Floats, weights: Floats, labels: Floats, *, reduction: Reduction = "mean"
) -> Tensor:
    """How far a logit falls short of a margin of 1, for labels of 0 and 1.

        L = max(0, 1 - (2z - 1) * p)

    libnd4j turns NaN into 0.

    >>> ops.hinge_loss([2.0, 0.25, 0.25], 1, [1, 1, 0], reduction="none")
    array([0.  , 0.75, 1.25])
    """
    return weighted(elementwise("hinge", logits, labels), weights, reduction)


def _log_backward(grad: Any, p: Any, z: Any, *, epsilon: float) -> tuple[Any, Any]:
    def slope(label: Any, probability: Any) -> Any:
        return select(label, divide(label, probability), label)  # a label of 0 adds nothing

    yes, no = p + epsilon, 1 - p + epsilon
    return grad * (slope(1 - z, no) - slope(z, yes)), grad * (log(no) - log(yes))


@elementwise_loss("log_loss", _log_backward)
def log_loss(
    predictions: Floats,
    weights: Floats,
    labels: Floats,
    *,
    epsilon: Setting = 1e-7,
    reduction: Reduction = "mean",
) -> Tensor:
    """The binary cross entropy of probabilities, which are not clipped.

        L = -z * log(p + epsilon) - (1 - z) * log(1 - p + epsilon)

    >>> ops.log_loss([1.0, 1 / np.e], 1, [1, 1], epsilon=0, reduction="none")
    array([0., 1.])
    """
    losses = elementwise("log_loss", predictions, labels, epsilon, cost=2 * TRANSCENDENTAL)
    return weighted(losses, weights, reduction)


def _sigmoid_backward(grad: Any, p: Any, z: Any, *, label_smoothing: float) -> tuple[Any, Any]:
    z = _smoothed(z, label_smoothing, 2)
    # This is sigmoid(p) - z, without its cancellation at a confident, right prediction.
    slope = (1 - z) * sigmoid(p) - z * sigmoid(-p)
    return grad * slope, grad * p * (label_smoothing - 1)


@elementwise_loss("sigm_cross_entropy_loss", _sigmoid_backward)
def sigm_cross_entropy_loss(
    logits: Floats,
    weights: Floats,
    labels: Floats,
    *,
    label_smoothing: SettingUnlessZero = 0.0,
    reduction: Reduction = "mean",
) -> Tensor:
    """The binary cross entropy of logits, which may be of any size.

        L = z' * softplus(-p) + (1 - z') * softplus(p)
        z' = z * (1 - label_smoothing) + label_smoothing / 2

    >>> ops.sigm_cross_entropy_loss([1000.0, 1000.0], 1, [1, 0], reduction="none")
    array([   0., 1000.])
    """
    labels = _smoothed(labels, label_smoothing, 2)
    losses = elementwise("sigmoid_cross_entropy", logits, labels, cost=2 * TRANSCENDENTAL)
    return weighted(losses, weights, reduction)


def _poisson_backward(grad: Any, p: Any, z: Any, *, compute_full_loss: bool) -> tuple[Any, Any]:
    by_labels = where(z > 1, log(z) + 0.5 / z, 0) - p if compute_full_loss else -p
    return grad * (exp(p) - z), grad * by_labels


@elementwise_loss("log_poisson_loss", _poisson_backward)
def log_poisson_loss(
    logits: Floats,
    weights: Floats,
    labels: Floats,
    *,
    reduction: Reduction = "mean",
    compute_full_loss: Flag = False,
) -> Tensor:
    """The Poisson negative log-likelihood of counts, given the logarithms of their rates.

        L = exp(p) - z * p

    The full loss adds Stirling's estimate of `log(z!)` for the labels above 1.

    >>> ops.log_poisson_loss([0.0, 0.0], 1, [0, 3], reduction="sum")
    array(2.)
    """
    losses = elementwise("poisson_loss", logits, labels, cost=TRANSCENDENTAL)
    if compute_full_loss:
        losses = losses + where(labels > 1, elementwise("stirling", labels, cost=TRANSCENDENTAL), 0)
    return weighted(losses, weights, reduction)


def _other_axes(rank: int, arguments: Mapping[str, Any]) -> Labels:
    along = resolve_axis(arguments["axis"], rank)
    return tuple(None if axis == along else axis for axis in range(rank))


@loss(
    kernel="composite",
    gradient=weighting.gradient(
        "cosine_distance_loss", lambda grad, p, z, axis: multiply_bp(p, z, -grad)
    ),
    split=weighting.split(_other_axes),
)
def cosine_distance_loss(
    predictions: Floats,
    weights: Floats,
    labels: Floats,
    *,
    reduction: Reduction = "mean",
    axis: IArg = -1,
) -> Tensor:
    """One minus the dot product of vectors that are taken to have length 1 already.

        L = 1 - sum(p * z)

    `L` keeps `axis`, at length 1, so the weights cannot vary along it.

    >>> ops.cosine_distance_loss([[1, 0], [0, 1]], 1, [[1, 0], [1, 0]], reduction="none")
    array([[0.],
           [1.]])
    """
    axis = resolve_axis(axis, predictions.ndim)
    cosines = reduce_sum(predictions * labels, axis=axis, keepdims=True)
    return weighted(1 - cosines, weights, reduction)


def _softmax_backward(grad: Any, p: Any, z: Any, *, axis: int = -1) -> tuple[Any, Any]:
    axis %= p.ndim
    descent = -grad.reshape((*p.shape[:axis], 1, *p.shape[axis + 1 :]))
    return log_softmax_bp(p, z * descent, axis=axis), log_softmax(p, axis=axis) * descent


def _split_lines(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    axes = _other_axes(len(inputs[0] or ()), arguments)
    return Split([axes, axes], [tuple(axis for axis in axes if axis is not None)])


@loss(
    gradient=lambda grad, loss, p, z, axis: _softmax_backward(
        grad, *in_type_of(loss, p, z), axis=axis
    ),
    split=_split_lines,
)
def softmax_cross_entropy_loss_with_logits(
    logits: Floats, labels: Floats, *, axis: IArg = -1
) -> Tensor:
    """The cross entropy of each line of logits along the class axis, with no weights.

        loss = sum(z * (logsumexp(p) - p))

    The result lacks `axis`. The labels of a line need not sum to 1. A logit of -inf under a label
    of 0 adds nothing; a line that holds +inf, or only -inf, gives NaN; and an empty one gives 0.

    libnd4j takes the logarithm of the softmax, which may have underflowed.

    >>> ops.softmax_cross_entropy_loss_with_logits([[0, 1000], [0, 1000]], [[1, 0], [0, 1]])
    array([1000.,    0.])
    """
    return along_lines(Variant.CROSS_ENTROPY, logits, (axis,), labels)[0].moveaxis(axis, 0)[0]


def _sparse_gradient(grad: Any, loss: Any, labels: Any, logits: Any) -> Any:
    grad = grad[..., None]
    shares = masked(softmax(logits) * grad, grad)
    return None, put_along_axis(shares, labels[..., None], -grad, mode="add")


@declare(outputs=["loss"], gradient=_sparse_gradient, split=splitting.leading(0))
def sparse_softmax_cross_entropy_loss_with_logits(labels: Raw, logits: Floats) -> Tensor:
    """The cross entropy of logits [..., classes] whose `labels` [...] are the numbers of classes.

        loss = logsumexp(p) - p[label]

    A label that is no class is refused.

    libnd4j takes the logarithm of the softmax, which may have underflowed.

    >>> ops.sparse_softmax_cross_entropy_loss_with_logits([0, 1], [[0, 1000], [0, 1000]])
    array([1000.,    0.])
    """
    check_min_rank(logits, 1, "logits")
    check_shape(labels, logits.shape[:-1], "labels")
    classes = as_indices(labels, "labels", 0, logits.shape[-1] - 1)[..., None]
    rest, peak = along_lines(Variant.LOG_SUM_EXP, logits, (-1,))
    return (peak - take_along_axis(logits, classes) + rest)[..., 0]


def _without_class_axis(weights: Any, rank: int) -> Any:
    if weights.ndim != rank:
        return weights
    message = f"weights has shape {weights.shape}; at the rank of logits, the last length must be 1"
    require(weights.shape[-1] == 1, Status.BAD_SHAPE, message)
    return weights.reshape(weights.shape[:-1])


def _smoothed_backward(grad: Any, p: Any, z: Any, *, label_smoothing: float) -> tuple[Any, Any]:
    grad_p, grad_z = _softmax_backward(grad, p, _smoothed(z, label_smoothing, p.shape[-1]))
    return grad_p, grad_z * (1 - label_smoothing)


@loss(
    kernel="composite",
    gradient=weighting.gradient(
        "softmax_cross_entropy_loss", _smoothed_backward, _without_class_axis
    ),
    split=weighting.split(lambda rank, _: tuple(range(rank - 1))),
)
def softmax_cross_entropy_loss(
    logits: Floats,
    weights: Floats,
    labels: Floats,
    *,
    label_smoothing: SettingUnlessZero = 0.0,
    reduction: Reduction = "mean",
) -> Tensor:
    """The cross entropy of logits whose last axis holds the classes.

        L = softmax_cross_entropy_loss_with_logits(p, z')
        z' = z * (1 - label_smoothing) + label_smoothing / classes

    `L` lacks the class axis. Weights of the rank of `logits` have that axis, at length 1: for
    logits `[batch, classes]`, both `[batch]` and `[batch, 1]` weigh the rows.

    libnd4j pads `L` to rank 2, and counts the classes along axis 1.

    >>> ops.softmax_cross_entropy_loss([[0, 1000], [0, 1000]], 1, [[1, 0], [0, 1]])
    array(500.)
    """
    check_min_rank(logits, 1, "logits")
    labels = _smoothed(labels, label_smoothing, logits.shape[-1])
    losses = softmax_cross_entropy_loss_with_logits(logits, labels)
    return weighted(losses, _without_class_axis(weights, logits.ndim), reduction)


def _pairwise(errors: Any, weights: Any) -> tuple[Any, Any, Any]:
    """L; and for each sample its size over n, or else 0, and its mean error."""

    def mean(x: Any) -> Any:
        return reduce_mean(x, axis=tuple(range(1, x.ndim)), keepdims=True)

    share, centre = mean(assign(errors, weighting.counted(weights))), mean(errors)
    ratio = quotient_or_zero(1, share)
    # Taken about the mean, the sums do not cancel where the errors have a large common part.
    losses = 2 * ratio * (mean(squaredsubtract(errors, centre)) + (1 - ratio) * centre * centre)
    return select(share, losses, share), ratio, centre


def _over_samples(errors: Any) -> dict[str, Any]:
    return {"axis": tuple(range(1, errors.ndim)), "keepdims": True, "bias_corrected": True}


_reduced_pairwise_gradient = weighting.gradient(
    "mean_pairwssqerr_loss",
    lambda grad, p, z: _opposite(reduce_variance_bp(p - z, 4 * grad, **_over_samples(p))),
)


def _pairwise_gradient(grad: Any, loss: Any, *inputs: Any, reduction: str | None) -> Any:
    if reduction:
        return _reduced_pairwise_gradient(grad, loss, *inputs, reduction=reduction)
    p, given, z = in_type_of(loss, *inputs)
    if not prod(p.shape):
        return assign(p, 0), assign(given, 0), assign(z, 0)
    errors, weights = p - z, weighting.fitted(given, p.shape)
    losses, ratio, centre = _pairwise(errors, weights)
    grad_losses, grad_weights = weighting.weighted_bp(losses, weights, grad)
    grad_p = grad_losses * ratio * (4 / prod(p.shape[1:])) * (errors - ratio * centre)
    grad_p = masked(grad_p, grad_losses)
    return grad_p, grad_weights.reshape(given.shape), -grad_p


def _split_batch(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    if arguments["reduction"]:
        rule = weighting.split(lambda rank, _: (0, *[None] * (rank - 1)))
        return rule(inputs, outputs, arguments)
    weights = {1: 0} if len(inputs[1] or ()) == len(inputs[0] or ()) else {}
    return splitting.by_batch({0: 0, 2: 0} | weights, {}, "add")(inputs, outputs, arguments)


@loss(kernel="composite", gradient=_pairwise_gradient, split=_split_batch)
def mean_pairwssqerr_loss(
    predictions: Floats, weights: Floats, labels: Floats, *, reduction: Reduction | None = None
) -> Tensor:
    """The squared error of the differences between pairs of elements, within each sample.

        L[b] = 2 * (sum(d²) / n - (sum(d) / n)²),  d = p[b] - z[b]
        loss = sum(L * weights)

    Axis 0 is the batch. The weights broadcast to the predictions, and `n` counts those of the
    sample that are not 0; if none, `L[b]` is 0. The sums take in the whole sample all the same.
    In the last line `L` is `[batch, 1, ...]` and the weights are as given, so a full array of
    them counts `L[b]` by their sum over the sample.

    With a `reduction`, it is libnd4j's later form. `L` is weighted and reduced as any other loss,
    and is four times the bias-corrected variance of `d`.

    >>> ops.mean_pairwssqerr_loss([[1, 3], [5, 5]], 1, [[0, 0], [0, 0]])
    array(2.)
    """
    check_min_rank(predictions, 1, "predictions")
    if reduction:
        variances = reduce_variance(predictions - labels, **_over_samples(predictions))
        return weighted(4 * variances, weights, reduction)
    weights = weighting.fitted(weights, predictions.shape)
    if not predictions.size:
        return full([], 0, predictions.dtype)
    return reduce_sum(elementwise("weighted", _pairwise(predictions - labels, weights)[0], weights))
