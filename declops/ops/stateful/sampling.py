"""Draws from distributions whose parameters are arrays.

`rng=` is as for `random_normal`, and a `seed` other than 0 serves where there is none. A parameter
outside its range is refused. The result has the list `shape`, and then the shape of the parameters.
"""

from __future__ import annotations

from math import inf
from typing import Annotated

from declops.base.dtypes import FLOAT64, INT64, DType, floating
from declops.base.errors import Status, require
from declops.base.layouts import broadcast_shapes, resolve_axis
from declops.declaration import declare
from declops.ops.common.checks import as_index_type, check_rank, require_all
from declops.ops.common.gradient_rules import no_gradient
from declops.ops.pointwise.comparisons import boolean_and
from declops.ops.reductions.scans import cumsum
from declops.ops.reductions.softmaxes import softmax
from declops.planning import Tensor, empty, integers_in, launch, random_key
from declops.schema.annotations import AS_INPUT, I_ARG, DArg, IArg, Promoted, Range, Raw


def _sample(kernel: str, shape: Tensor, parameters: Tensor, seed: int) -> Tensor:
    y = empty(integers_in(shape, "shape") + parameters.shape, FLOAT64)
    key = random_key(seed or None)
    launch(
        kernel,
        FLOAT64,
        parameters=parameters.astype(FLOAT64),
        y=y,
        count=y.size,
        period=parameters.size,
        key=key,
    )
    return y


def _require_positive(x: Tensor, name: str) -> None:
    require_all(boolean_and(x > 0, x < inf), f"{name} must be positive and finite")


@declare(rng=True)
def random_gamma(
    shape: Raw,
    alpha: Promoted,
    rate: Promoted | None = None,
    *,
    seed: IArg = 0,
    dtype: DArg | None = None,
) -> Tensor:
    """Gamma values, whose mean is `alpha / rate`. The two broadcast, and the rate defaults to 1.

    The type defaults to theirs, or to float64 if that is no float.

    >>> ops.random_gamma([10000], [2.0, 8.0], 2.0, rng=1).mean(0).round(1)
    array([1., 4.])
    """
    _require_positive(alpha, "alpha")
    if rate is not None:
        _require_positive(rate, "rate")
        alpha = alpha.broadcast_to(broadcast_shapes(alpha.shape, rate.shape))
    y = _sample("sample_gamma", shape, alpha, seed)
    return (y if rate is None else y / rate).astype(dtype or floating(alpha.dtype))


@declare(rng=True, gradient=no_gradient)
def random_poisson(shape: Raw, rate: Raw, *, seed: IArg = 0, dtype: DArg | None = None) -> Tensor:
    """Poisson counts, whose mean is `rate`, and by default in its type.

    >>> ops.random_poisson([10000], [0.5, 3.0], rng=1).mean(0).round(1)
    array([0.5, 3. ])
    """
    require_all(boolean_and(rate >= 0, rate < inf), "rate must be finite, and not negative")
    return _sample("sample_poisson", shape, rate, seed).astype(dtype or rate.dtype)


@declare(rng=True, outputs=["classes"])
def random_multinomial(
    logits: Raw,
    *,
    count: Annotated[int, AS_INPUT, Range(0)],
    batch_axis: IArg = 1,
    dtype: Annotated[DType, I_ARG] = INT64,
) -> Tensor:
    """For each member of a batch, `count` classes drawn by the softmax of its logits.

    `logits` is a matrix, and the draws take the place of its classes. By default, as in libnd4j,
    the batch is axis 1. A class at -inf is never drawn.

    libnd4j is wrong for negative logits.

    >>> ops.random_multinomial([[-np.inf, -5.0, -np.inf]], 4, batch_axis=0)
    array([[1, 1, 1, 1]])
    """
    check_rank(logits, 2, "logits")
    is_transposed = resolve_axis(batch_axis, 2, "batch_axis") == 1
    rows = (logits.T if is_transposed else logits).astype(FLOAT64)
    batch, classes = rows.shape
    require(classes, Status.BAD_SHAPE, f"logits has shape {logits.shape}, and so no classes")
    totals, y = cumsum(softmax(rows), axis=1), empty([batch, count], INT64)
    require_all(totals[:, -1] > 0, "the logits hold a NaN or +inf, or only -inf")
    launch(
        "sample_classes",
        FLOAT64,
        totals=totals,
        y=y,
        count=y.size,
        draws=count,
        classes=classes,
        key=random_key(),
    )
    return as_index_type((y.T if is_transposed else y).contiguous(), dtype, classes)
