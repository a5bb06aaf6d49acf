"""Local response normalisation: each element is damped by the squares of its neighbouring channels.

A NaN or a huge value affects only the windows that hold it. The arithmetic is in float64, and where
the base of the power is not positive the result is what IEEE arithmetic makes of the formula.
"""

from __future__ import annotations

from functools import partial
from typing import Annotated, Any, TypeAlias

import numpy as np

from declops import ops
from declops.base import dtypes
from declops.declaration import declare
from declops.ops.common.checks import check_min_rank
from declops.ops.common.slices import slices_over
from declops.planning import Tensor, launch
from declops.schema import splitting
from declops.schema.annotations import Floats, IArg, Range, Setting, TArg
from declops.validators import validate_input_4d, validate_input_dimensions_match

Radius: TypeAlias = Annotated[IArg, Range(0)]

over_last_axis = partial(
    declare,
    family="configurable",
    inplace=True,
    validators=[validate_input_4d, validate_input_dimensions_match],
    split=splitting.except_last(1),
)

# Short rows are worked on together, about this many elements at a time.
_BATCH_ELEMENTS = 512


def _normalise(
    x: Tensor, grad: Tensor | None, axis: int, depth: int, outputs: int = 1, **constants: Any
) -> list[Tensor]:
    """The first `outputs` of the result, the base of the power and the power."""
    rows = slices_over(x, [axis], as_rows=True)
    depth = min(depth, max(rows.length - 1, 0))
    pitch = rows.length + depth
    batch = max(_BATCH_ELEMENTS // max(pitch, 1), 1)
    results = [rows.empty(x.dtype) for _ in range(outputs)]
    y, base, scale = [*results, None, None][:3]
    launch(
        "local_response",
        dtypes.FLOAT64,
        x=rows.collapse(x),
        grad=None if grad is None else rows.collapse(grad),
        y=y,
        base=base,
        scale=scale,
        single=x.dtype == dtypes.FLOAT32,
        rows=rows.outer,
        channels=rows.length,
        depth=depth,
        batch=batch,
        **constants,
        may_overwrite=["x"],
        scratch_bytes=5 * (batch * pitch + depth + 16) * dtypes.FLOAT64.itemsize,
        scratch_users=rows.outer,
    )
    return [rows.restore(each) for each in results]


@over_last_axis(aliases=["local_response_normalization"], gradient="lrn_bp")
def lrn(
    x: Floats, *, bias: Setting = 1.0, alpha: Setting = 1.0, beta: Setting = 0.5, depth: Radius = 5
) -> Tensor:
    """Local response normalisation over the last of four axes.

        y[c] = x[c] * s[c]^-beta,  s[c] = bias + alpha * sum(x[c - depth .. c + depth]²)

    `depth` is a radius, and `alpha` is not divided by the size of the window.

    >>> ops.lrn([[[[3.0, 4.0]]]], bias=0, depth=1)
    array([[[[0.6, 0.8]]]])
    """
    return _normalise(x, None, -1, depth, bias=bias, alpha=alpha, beta=beta)[0]


@over_last_axis(outputs=["grad_x"], backward_of=lrn)
def lrn_bp(
    x: Floats, grad: Floats, *, bias: Setting, alpha: Setting, beta: Setting, depth: int
) -> Tensor:
    """The gradient of `lrn`. The sum is over the window of each channel.

        grad_x = grad * s^-beta - 2 * alpha * beta * x * sum(grad * x * s^(-beta - 1))

    libnd4j works on axis 1, with half the radius and another formula.

    >>> ops.lrn_bp([[[[2.0, 0.0]]]], [[[[1.0, 1.0]]]], bias=0, depth=1)
    array([[[[0. , 0.5]]]])
    """
    return _normalise(x, grad, -1, depth, bias=bias, alpha=alpha, beta=beta)[0]


def _radius(window_size: float, channels: int) -> int:
    return int(max(min(window_size, channels), 0) // 2)


def _old_gradient(
    grads: Any, outputs: Any, x: Any, *, alpha: float, beta: float, bias: float, window_size: float
) -> Any:
    (grad_y, grad_base, grad_scale), (_, base, scale) = grads, outputs
    by_base = grad_base - beta * (grad_scale + grad_y * x) * scale / base
    batch, channels, *pixels = x.shape
    distances = abs(np.subtract.outer(range(channels), range(channels)))
    windows = (distances <= _radius(window_size, channels)).astype(base.dtype)
    sums = ops.matmul(windows, by_base.reshape((batch, channels, int(np.prod(pixels)))))
    return grad_y * scale + 2 * alpha * x * sums.reshape(x.shape)


@declare(
    aliases=["LRN"],
    outputs=["y", "unit_scale", "scale"],
    inplace=True,
    split=lambda inputs, outputs, _: splitting.except_axis(inputs, outputs, {"axis": 1}),
    gradient=_old_gradient,
    obscure=True,
)
def lrn_old(
    x: Floats,
    *,
    alpha: Setting = 1.0,
    beta: Setting = 0.5,
    bias: Setting = 1.0,
    window_size: Annotated[TArg, Range()] = 5.0,
) -> list[Tensor]:
    """Local response normalisation over axis 1, with its intermediate values.

        unit_scale = bias + alpha * sum(x²),  scale = unit_scale^-beta,  y = x * scale

    The window reaches `min(window_size, channels) // 2` channels to each side.

    libnd4j adds the centre of the window without squaring it.

    >>> ops.lrn_old([[3.0, 4.0]], bias=0)
    ResultSet([array([[0.6, 0.8]]), array([[25., 25.]]), array([[0.2, 0.2]])])
    """
    check_min_rank(x, 2)
    depth = _radius(window_size, x.shape[1])
    results = _normalise(x, None, 1, depth, 3, bias=bias, alpha=alpha, beta=beta)
    return [each.laid_out(x.order) for each in results]
