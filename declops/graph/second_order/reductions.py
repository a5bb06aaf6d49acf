"""Reductions and running products."""

import math
from typing import Any

import numpy as np

from declops.graph.numpy_api.reductions import reduced_as_rows
from declops.graph.numpy_api.table import axes_of, contents, ops
from declops.graph.second_order.table import Seeded, definition, tangent, times

_PIECEWISE_LINEAR = "reduce_max", "reduce_min", "reduce_norm1", "reduce_norm_max", "percentile"


def _listed(x: Any, axis_input: Any, axis: Any) -> Any:
    if axis_input is None:
        return axis
    return tuple({int(k) % x.ndim for k in contents(axis_input).ravel()}) or None


@tangent(*[f"{name}_bp" for name in _PIECEWISE_LINEAR], is_flat=True)
def _weighted(kernel: Seeded, directions: Any, x: Any, **arguments: Any) -> Any:
    return times(directions[0], kernel.op(x, 1, **arguments)).sum(arguments["axis"])


def root(squares: Any, p: float = 2) -> Any:
    """Its gradient at 0 is 0, as a norm's is."""
    return np.where(squares == 0, 0, squares ** (1 / p))


@definition("reduce_sqnorm_bp")
def _squared_norm(x: Any, *, axis: Any, keepdims: bool) -> Any:
    return np.sum(x * x, axis)


@definition("reduce_norm2_bp")
def _euclidean_norm(x: Any, *, axis: Any, keepdims: bool) -> Any:
    return _norm(x, None, mode=1, p=None, axis=axis, keepdims=keepdims)


@definition("norm_bp")
def _norm(x: Any, axis_input: Any, *, mode: int, p: Any, axis: Any, keepdims: bool) -> Any:
    axis = _listed(x, axis_input, axis)
    if mode < 5:  # these modes fix the order
        p = {2: 1, 4: math.inf}.get(mode, 2)
    if math.isinf(p):
        return (np.max if p > 0 else np.min)(abs(x), axis)
    peak = ops.stop_gradient(np.max(abs(x), axis, keepdims=True, initial=0))
    unit = np.where(peak > 0, peak, 1)  # so that the powers fit
    powers = np.square(x / unit) if p == 2 else abs(x / unit) ** p
    return root(powers.sum(axis, keepdims=True), p) * unit


@definition("reduce_variance_bp")
def _variance(x: Any, *, axis: Any, keepdims: bool = False, bias_corrected: bool = False) -> Any:
    count = math.prod(x.shape[k] for k in axes_of(axis, x.ndim))
    return np.square(x - x.mean(axis, keepdims=True)).sum(axis) / max(count - bias_corrected, 1)


@definition("reduce_stdev_bp")
def _deviation(x: Any, **arguments: Any) -> Any:
    return root(_variance(x, **arguments))


@definition("moments_bp")
def _moments(x: Any, axis_input: Any, *, axis: Any, keepdims: bool) -> Any:
    axis = _listed(x, axis_input if axis is None else None, axis)
    return x.mean(axis), _variance(x, axis=axis)


@definition("sufficient_statistics_bp")
def _sums(x: Any, axes: Any, *, shift: float | None, keepdims: bool) -> Any:
    shifted, axis = x - (shift or 0), _listed(x, axes, None)
    return shifted.sum(axis), np.square(shifted).sum(axis)


def _running_products(x: Any, ids: Any = None) -> Any:
    """Along the first axis, and afresh where the ids change. No quotient, so zeros are safe."""
    for level in range(max(len(x) - 1, 0).bit_length()):
        reach = 1 << level
        earlier = x[:-reach]
        if ids is not None:
            earlier = np.where(ids[reach:] == ids[:-reach], earlier.T, 1).T
        x = np.concatenate([x[:reach], x[reach:] * earlier])
    return x


def _after_ones(x: Any) -> Any:
    return np.concatenate([np.ones((1, *x.shape[1:]), x.dtype), x])


@definition("reduce_prod_bp")
def _product(x: Any, *, axis: Any, keepdims: bool) -> Any:
    def pairwise(rows: Any) -> Any:
        factors = _after_ones(rows.T)
        while half := len(factors) // 2:
            factors = np.concatenate(
                [factors[:half] * factors[half : 2 * half], factors[2 * half :]]
            )
        return factors[0].T

    return reduced_as_rows(pairwise, x, axis, keepdims)


@definition("cumprod_bp")
def _cumprod(x: Any, axis_input: Any, *, exclusive: bool, reverse: bool, axis: Any) -> Any:
    axes = sorted(axes_of(_listed(x, axis_input, axis), x.ndim))
    moved, order = np.moveaxis(x, axes, range(len(axes))), slice(None, None, -1 if reverse else 1)
    lines = moved.reshape(math.prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :])[order]
    y = _running_products(_after_ones(lines)[:-1] if exclusive else lines)[order]
    return np.moveaxis(y.reshape(moved.shape), range(len(axes)), axes)


@tangent("product_by_id_bp")
def _products_by_id(kernel: Seeded, directions: Any, x: Any, ids: Any) -> Any:
    """Each element's direction, times the product of the others that have its id."""
    order = np.argsort(ids.ravel(), stable=True)
    ids, x, direction = (ops.gather(each, order) for each in (ids.ravel(), x, directions[0]))

    def before(x: Any, ids: Any) -> Any:
        follows = np.append([False], ids[1:] == ids[:-1])[: len(ids)]
        return np.where(follows, _after_ones(_running_products(x, ids))[:-1].T, 1).T

    terms = direction * before(x, ids) * before(x[::-1], ids[::-1])[::-1]
    return ops.unsorted_segment_sum(terms, ids, num_segments=kernel.seed_shape[0])
