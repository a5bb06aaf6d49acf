"""The simple recurrent unit, whose gates do not depend on the state.

There are K features, in and out. `b` is [2K] or [1, 2K]: bf, then br. `mask` [B, K] holds factors
that are the same at every step, or is absent. With three linear maps z, uf and ur of
`xm = x[t] * mask`, a step is

    f = σ(uf + bf),   c[t] = f * c_prev + (1 - f) * z
    r = σ(ur + br),   h[t] = r * tanh(c[t]) + (1 - r) * xm

Every input has exactly the shape that is stated, and any size may be 0.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from declops.base.errors import Status, require
from declops.ops.common.checks import check_rank
from declops.ops.matrices.products import multiply_matrices
from declops.ops.movement.reshaping import permute
from declops.ops.recurrences import _through_time
from declops.ops.recurrences._recurrence import check_shapes, recurrent
from declops.ops.reductions.reductions import reduce_sum
from declops.planning import Tensor, empty, full, launch
from declops.planning.epilogue import Epilogue
from declops.schema.annotations import Floats
from declops.schema.splitting import by_batch


class _Sequence:
    """A checked call in the kernels' layout: `x` is [T, B, K] and `w` is [K, 3, K]."""

    def __init__(
        self,
        x: Tensor,
        w: Tensor,
        b: Tensor,
        c0: Tensor,
        mask: Tensor | None,
        *,
        bidirectional: bool = False,
    ) -> None:
        steps, batch, features = x.shape
        bias_shape = (1, 2 * features) if b.ndim == 2 else (2 * features,)
        check_shapes(b=(b, bias_shape), c0=(c0, (batch, features)), mask=(mask, (batch, features)))
        self.mask, self.bias_shape = mask, bias_shape
        self.x = x.contiguous() * mask if mask is not None else x.contiguous()
        self.w = w.reshape([features, 3 * features])
        bias = full([3 * features], 0, x.dtype)
        bias[features:].assign(b.ravel())
        self.fields: dict[str, Any] = {
            "x": self.x,
            "maps": multiply_matrices(self.x, self.w, bias=bias),
            "c0": c0,
            "scale": mask if bidirectional else None,
            "steps": steps,
            "batch": batch,
            "features": features,
            "forward": features // 2 if bidirectional else features,
        }

    def run(self) -> tuple[Tensor, Tensor]:
        h, c = (empty(self.x.shape, self.x.dtype) for _ in range(2))
        launch("sru", h.dtype, h=h, c=c, **self.fields)
        return h, c

    def backward(self, c: Tensor, grad_c: Tensor, grad_h: Tensor) -> list[Tensor]:
        """The gradients of x, of the maps [T, B, 3K], of b and of c0."""
        (steps, batch, features), dtype = self.x.shape, self.x.dtype
        check_shapes(grad_c=(grad_c, (batch, features)))
        carry, highway = empty(grad_c.shape, dtype).assign(grad_c), empty(self.x.shape, dtype)
        grad_maps = empty([steps, batch, 3 * features], dtype)
        launch(
            "sru_bp",
            dtype,
            c=c,
            grad_h=grad_h,
            carry=carry,
            grad_maps=grad_maps,
            highway=highway,
            **self.fields,
        )
        grad_x = multiply_matrices(grad_maps, self.w.mT, epilogue=Epilogue(residual=highway))
        grad_b = reduce_sum(grad_maps, axis=(0, 1))[features:].reshape(self.bias_shape)
        return [grad_x * self.mask if self.mask is not None else grad_x, grad_maps, grad_b, carry]


def _gradient_of_cell(grads: Any, outputs: Any, x: Any, c_prev: Any, w: Any, b: Any) -> Any:
    grad_h, grad_c = (grad[None] for grad in grads)
    grad_x, grad_w, grad_b, grad_c_prev = _through_time.sru(
        grad_h, grad_c, outputs[1][None], x[None], w, b, c_prev, None
    )
    return grad_x[0], grad_c_prev, grad_w, grad_b


@recurrent(
    "sruCell",
    outputs=["h", "c"],
    gradient=_gradient_of_cell,
    split=by_batch({0: 0, 1: 0}, {0: 0, 1: 0}),
)
def sru_cell(x: Floats, c_prev: Floats, w: Floats, b: Floats) -> tuple[Tensor, Tensor]:
    """One step, on `x` and `c_prev` of [B, K]. The maps are the three blocks of `x @ w`.

    >>> ops.sru_cell([[2.0]], [[8.0]], [[1.0, 0.0, 0.0]], [0.0, 0.0])[1]
    array([[5.]])
    """
    check_rank(x, 2)
    features = x.shape[1]
    check_shapes(c_prev=(c_prev, x.shape), w=(w, (features, 3 * features)))
    h, c = _Sequence(x[None], w, b, c_prev, None).run()
    return h[0], c[0]


def _time_last(x: Tensor, w: Tensor, b: Tensor, c0: Tensor, mask: Tensor | None) -> _Sequence:
    check_rank(x, 3)
    features = x.shape[1]
    check_shapes(w=(w, (3 * features, features)))
    return _Sequence(x.moveaxis(2, 0), w.mT, b, c0, mask)


def _gradient_of_sru(grads: Any, outputs: Any, x: Any, w: Any, *others: Any) -> Any:
    grad_h, grad_c, c, x = (permute(each, axis=(2, 0, 1)) for each in (*grads, outputs[1], x))
    grad_x, grad_w, *rest = _through_time.sru(grad_h, grad_c, c, x, w.T, *others)
    return permute(grad_x, axis=(1, 2, 0)), grad_w.T, *rest


_forward = partial(
    recurrent,
    outputs=["h", "c"],
    gradient=_gradient_of_sru,
    split=by_batch({0: 0, 3: 0, 4: 0}, {0: 0, 1: 0}),
)
_backward = partial(recurrent, outputs=["grad_x", "grad_w", "grad_b", "grad_c0"], inplace=True)
_split_backward = by_batch(
    {0: 0} | dict.fromkeys(range(3, 8), 0), {0: 0, 1: 0, 3: 0}, combine="add"
)


@_forward()
def sru(
    x: Floats, w: Floats, b: Floats, c0: Floats, mask: Floats | None = None
) -> tuple[Tensor, Tensor]:
    """The unit over a sequence with the time last: `x`, `h` and `c` are [B, K, T].

    `w` is [3K, K], and the maps are the three blocks of `xm @ w.T`. `c0` is [B, K].

    >>> ops.sru([[[2.0, 1.0]]], [[1.0], [0.0], [0.0]], [0.0, 0.0], [[8.0]])[1]
    array([[[5., 3.]]])
    """
    h, c = _time_last(x, w, b, c0, mask).run()
    return h.moveaxis(0, 2).contiguous(), c.moveaxis(0, 2).contiguous()


@_forward(kernel="composite", obscure=True)
def sru_old(
    x: Floats, w: Floats, b: Floats, c0: Floats, mask: Floats | None = None
) -> tuple[Tensor, Tensor]:
    """The same as `sru`.

    libnd4j takes the maps of the unmasked `x`, unlike its `sru` and gradients.

    >>> ops.sru_old([[[2.0, 1.0]]], [[1.0], [0.0], [0.0]], [0.0, 0.0], [[8.0]])[1]
    array([[[5., 3.]]])
    """
    return sru(x, w, b, c0, mask)


@_forward(kernel="composite", obscure=True)
def sru_logic(
    x: Floats, w: Floats, b: Floats, c0: Floats, mask: Floats | None = None
) -> tuple[Tensor, Tensor]:
    """The same as `sru`.

    libnd4j takes the maps of the unmasked `x`, unlike its `sru` and gradients.

    >>> ops.sru_logic([[[2.0, 1.0]]], [[1.0], [0.0], [0.0]], [0.0, 0.0], [[8.0]])[1]
    array([[[5., 3.]]])
    """
    return sru(x, w, b, c0, mask)


@_backward(split=_split_backward)
def sru_bp(
    x: Floats,
    w: Floats,
    b: Floats,
    c0: Floats,
    c: Floats,
    grad_c: Floats,
    grad_h: Floats,
    mask: Floats | None = None,
) -> list[Tensor]:
    """The gradients of `sru`, given its states `c`, which are used as they come.

    `grad_h` is [B, K, T], and `grad_c` [B, K] belongs to the last state. `grad_w` is [B, 3K, K]:
    one gradient for each row of the batch, whose sum is that of `w`.

    libnd4j's `grad_b` is [1, 2K] whatever the shape of `b`.

    >>> x, w, c = [[[2.0]]], [[1.0], [0.0], [0.0]], [[[5.0]]]
    >>> ops.sru_bp(x, w, [0.0, 0.0], [[8.0]], c, [[1.0]], [[[0.0]]])[1].ravel()
    array([1., 3., 0.])
    """
    sequence = _time_last(x, w, b, c0, mask)
    check_shapes(c=(c, x.shape), grad_h=(grad_h, x.shape))
    grad_x, grad_maps, *rest = sequence.backward(c.moveaxis(2, 0), grad_c, grad_h.moveaxis(2, 0))
    grad_w = grad_maps.moveaxis(0, 2) @ sequence.x.moveaxis(0, 1)
    return [grad_x.moveaxis(0, 2).contiguous(), grad_w, *rest]


@_backward(split=_split_backward, kernel="composite", obscure=True)
def sru_bp_logic(
    x: Floats,
    w: Floats,
    b: Floats,
    c0: Floats,
    c: Floats,
    grad_c: Floats,
    grad_h: Floats,
    mask: Floats | None = None,
) -> list[Tensor]:
    """The same as `sru_bp`.

    >>> x, w, c = [[[2.0]]], [[1.0], [0.0], [0.0]], [[[5.0]]]
    >>> ops.sru_bp_logic(x, w, [0.0, 0.0], [[8.0]], c, [[1.0]], [[[0.0]]])[3]
    array([[0.5]])
    """
    return list(sru_bp(x, w, b, c0, c, grad_c, grad_h, mask))


def _bidirectional(x: Tensor, w: Tensor, b: Tensor, c0: Tensor, mask: Tensor | None) -> _Sequence:
    check_rank(x, 3)
    features = x.shape[2]
    message = f"x has {features} features, but needs an even number, half for each direction"
    require(features % 2 == 0, Status.BAD_SHAPE, message)
    check_shapes(w=(w, (features, 3 * features)))
    return _Sequence(x, w.reshape([features, features, 3]).mT, b, c0, mask, bidirectional=True)


def _gradient_of_sru_bi(grads: Any, outputs: Any, x: Any, w: Any, *others: Any) -> Any:
    def regrouped(matrix: Any, *groups: int) -> Any:
        return permute(matrix.reshape((features, *groups)), axis=(0, 2, 1)).reshape(w.shape)

    (grad_h, grad_c), features = grads, x.shape[2]
    grad_x, grad_w, *rest = _through_time.sru(
        grad_h, grad_c, outputs[1], x, regrouped(w, features, 3), *others, bidirectional=True
    )
    return grad_x, regrouped(grad_w, 3, features), *rest


@_forward(
    inplace=True, gradient=_gradient_of_sru_bi, split=by_batch({0: 1, 3: 0, 4: 0}, {0: 1, 1: 1})
)
def sru_bi(
    x: Floats, w: Floats, b: Floats, c0: Floats, mask: Floats | None = None
) -> tuple[Tensor, Tensor]:
    """The unit in two directions, with the time first: `x`, `h` and `c` are [T, B, K].

    The first half of the features run forward in time and the second half backward, so K is even.
    `w` is [K, 3K], and feature j has the columns 3j, 3j + 1 and 3j + 2 of `xm @ w` for its maps.
    Here `mask` also multiplies `tanh(c)`.

    libnd4j overwrites `x`, and crashes without a mask.

    >>> ops.sru_bi(np.zeros((2, 1, 2)), np.zeros((2, 6)), np.zeros(4), [[8.0, 8.0]])[1][:, 0]
    array([[4., 2.],
           [2., 4.]])
    """
    return _bidirectional(x, w, b, c0, mask).run()


@_backward(split=by_batch({0: 1, 3: 0, 4: 1, 5: 0, 6: 1, 7: 0}, {0: 1, 3: 0}, combine="add"))
def sru_bi_bp(
    x: Floats,
    w: Floats,
    b: Floats,
    c0: Floats,
    c: Floats,
    grad_c: Floats,
    grad_h: Floats,
    mask: Floats | None = None,
) -> list[Tensor]:
    """The gradients of `sru_bi`, given its states `c`, which are used as they come.

    `grad_h` is [T, B, K], and `grad_c` [B, K] belongs to the last state that each feature computes.
    `grad_w` is [T, K, 3K]: one gradient for each step, whose sum is that of `w`.

    libnd4j's `grad_x` lacks the term through `w` and the mask, its `grad_b` is scrambled for a
    batch above 1, and it crashes without a mask.

    >>> x, w, b, c0 = np.zeros((2, 1, 2)), np.zeros((2, 6)), np.zeros(4), np.zeros((1, 2))
    >>> ops.sru_bi_bp(x, w, b, c0, x, [[4.0, 8.0]], x)[3]
    array([[1., 2.]])
    """
    sequence = _bidirectional(x, w, b, c0, mask)
    check_shapes(c=(c, x.shape), grad_h=(grad_h, x.shape))
    grad_x, grad_maps, *rest = sequence.backward(c, grad_c, grad_h)
    interleaved = grad_maps.reshape([*x.shape[:2], 3, x.shape[2]]).mT.reshape(grad_maps.shape)
    return [grad_x, sequence.x.mT @ interleaved, *rest]
