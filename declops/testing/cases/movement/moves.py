"""Reshaping, joining, slicing, padding, tiling and indexing."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference
from declops.testing.differences import gradient_of


def define(names: str, function: Callable[..., Any], *calls: tuple[Any, ...]) -> None:
    """A call lists its inputs, a tuple being the shape of a normal array; then any arguments."""

    def sample(draw: Draw, call: tuple[Any, ...]) -> Sample:
        *inputs, arguments = call if isinstance(call[-1], dict) else (*call, {})
        arrays = [3 * draw.normal(*x) if isinstance(x, tuple) else x for x in inputs]
        return Sample(*arrays, **arguments)

    reference(*names.split(), samples=lambda draw: [sample(draw, c) for c in calls])(function)


def given(array: Any, otherwise: Any) -> Any:
    return otherwise if array is None else tuple(array.ravel().tolist())


SMALL, LARGE = (2, 3, 4), (131, 257)
MANY = np.arange(3000) * 7 % 131

define("shape_of", lambda x, dtype: np.array(x.shape), (SMALL, {"dtype": "int32"}), ((),))
define("shapes_of", lambda *xs: [np.array(x.shape, np.int64) for x in xs], (SMALL, (5,)))
define("size_at", lambda x, axis: np.array(x.shape[axis]), (SMALL, {"axis": -1}))
define("rank", lambda x: np.array(x.ndim), (SMALL,))
define("size", lambda x: np.array(x.size), (SMALL,))
define(
    "broadcast_dynamic_shape",
    lambda a, b: np.array(np.broadcast_shapes(given(a, ()), given(b, ())), np.int64),
    ([5, 1, 3], [0, 1]),
)
define(
    "reshape",
    lambda x, sizes, order, shape: x.reshape(given(sizes, shape), order=order),
    (SMALL, [4, -1]),
    (SMALL, {"shape": (6, 4), "order": "F"}),
    (LARGE, {"shape": (-1, 131), "order": "F"}),
)
define(
    "flatten_2d",
    lambda x, axis: x.reshape(
        np.prod(x.shape[:axis], dtype=int), np.prod(x.shape[axis:], dtype=int)
    ),
    *[(SMALL, {"axis": axis}) for axis in (-1, 0, 1, 3)],
)
define("reshapeas", lambda x, y: x.reshape(y.shape), (SMALL, (12, 2)))
define("expand_dims", lambda x, _, axis: np.expand_dims(x, axis), (SMALL, {"axis": -2}))
define("squeeze", lambda x, _, axis: x.squeeze(axis), ((1, 3, 1),), ((1, 3, 1), {"axis": -1}))
define(
    "transpose permute",
    lambda x, axes, axis: x.transpose(given(axes, axis) or None),
    (LARGE,),
    (SMALL, [1, -1, 0]),
    *[((2, n, 9, 19), {"axis": (0, 2, 3, 1)}) for n in (2, 3, 4, 5, 17)],
    *[((2, 9, 19, n), {"axis": (0, 3, 1, 2)}) for n in (2, 3, 4, 5, 17)],
)
define("order", lambda x, fortran: x, (SMALL,), (LARGE, {"fortran": 1}))
define("identity_n expose", lambda *xs: list(xs), (SMALL, (5,)))

define(
    "concat",
    lambda *xs, axis: np.concatenate(xs, axis),
    ((2, 3), (2, 0), (2, 5), {"axis": -1}),
    (LARGE, LARGE),
)
gradient_of("concat")
define(
    "flatten",
    lambda *xs, order: np.concatenate([x.ravel(order) for x in xs]),
    (SMALL, (), (5, 2), {"order": "F"}),
    (LARGE, SMALL),
)
define("stack", lambda *xs, axis: np.stack(xs, axis), (SMALL, SMALL, {"axis": -2}), (LARGE, LARGE))
define("parallel_stack", lambda *xs: np.stack(xs), (SMALL, SMALL))
define("unstack", lambda x, axis: list(np.moveaxis(x, axis, 0)), (SMALL, {"axis": 1}))
define(
    "split",
    lambda x, _, num_splits, axis: np.split(x, num_splits, axis),
    (SMALL, {"num_splits": 2, "axis": -1}),
)
define(
    "split_v",
    lambda x, sizes, _, axis: np.split(x, np.cumsum(sizes)[:-1], axis),
    (SMALL, [1, 0, -1], {"axis": 2}),
)
define(
    "tear",
    lambda x, axis: [x[i, :, k] for i in range(x.shape[0]) for k in range(x.shape[2])],
    (SMALL, {"axis": 1}),
)

define(
    "slice",
    lambda x, *_, begin, size: x[
        tuple(slice(b, None if n < 0 else b + n) for b, n in zip(begin, size, strict=True))
    ],
    (SMALL, {"begin": (1, 0, 1), "size": (1, 2, -1)}),
    (LARGE, {"begin": (1, 2), "size": (-1, -1)}),
)
gradient_of("slice")

_INDEX = np.s_[-1, None, ..., :0:-2]
_SPELLED = {
    "begin": (-1, 0, 0, 0), "end": (0, 0, 0, 0), "strides": (1, 1, 1, -2),
    "shrink_axis_mask": 1, "new_axis_mask": 2, "ellipsis_mask": 4, "begin_mask": 8,
}  # fmt: skip


def _spread(x: Any, grad: Any, *_: Any, **__: Any) -> Any:
    grad_x = np.zeros(x.shape, grad.dtype)
    grad_x[_INDEX] = grad
    return grad_x


define("strided_slice", lambda x, *_, **__: x[_INDEX], (SMALL, _SPELLED))
define("strided_slice_bp", _spread, (SMALL, (1, 3, 2), _SPELLED))
define(
    "reverse_bp",
    lambda x, _, grad, axis: np.flip(grad, axis or None),
    (SMALL, SMALL),
    (SMALL, SMALL, {"axis": (0, -1)}),
)


def _reverse_sequence(x: Any, lengths: Any, seq_axis: int, batch_axis: int) -> Any:
    y = x.copy()
    for sequence, n in zip(np.moveaxis(y, (batch_axis, seq_axis), (0, 1)), lengths, strict=True):
        sequence[:n] = sequence[:n][::-1].copy()
    return y


define(
    "reverse_sequence",
    _reverse_sequence,
    (SMALL, [4, 2], {"seq_axis": 2}),
    (SMALL, [0, 3, 2, 1], {"seq_axis": 1, "batch_axis": 2}),
    (LARGE, MANY[:131], {"seq_axis": 1}),
)


def _pad(x: Any, padding: Any, mode: Any, value: float = 0) -> Any:
    return np.pad(x, padding, mode, **{"constant_values": value} if mode == "constant" else {})


_MARGINS = [[1, 0], [2, 2], [0, 3]]
define(
    "pad",
    _pad,
    *[(SMALL, _MARGINS, {"mode": m, "value": 1}) for m in ("constant", "reflect", "symmetric")],
    (LARGE, [[130, 1], [2, 3]], {"mode": "reflect"}),
)
define(
    "mirror_pad",
    lambda x, padding, symmetric: _pad(x, padding, "symmetric" if symmetric else "reflect"),
    (SMALL, _MARGINS),
    (SMALL, _MARGINS, {"symmetric": True}),
)

define("tile", lambda x, _, reps: np.tile(x, reps), (SMALL, {"reps": (2, 1, 3)}))
gradient_of("tile")
define(
    "tile_to_shape broadcast_to",
    lambda x, shape: np.broadcast_to(x, shape),
    ((3, 1), {"shape": SMALL}),
)
gradient_of("tile_to_shape")
define(
    "repeat",
    np.repeat,
    (SMALL, {"repeats": 3, "axis": -1}),
    (SMALL, {"repeats": (2, 0, 1), "axis": 1}),
)
define(
    "gather",
    lambda x, indices, _, axis, **__: np.take(x, indices, axis),
    *[((2, 3, n), [[2, 0], [2, 1]], {"axis": 1}) for n in (1, 2, 3, 5, 9, 17, 33, 70)],
    (SMALL, 1, {"axis": -1}),
    (SMALL, [-3, 2, -1], {"axis": 1, "allow_negative": True}),
    ((131, 20), MANY),
    ((3, 9000), [2, 0, 2]),
)
define("embedding_lookup", lambda table, indices, **_: table[indices], (SMALL, [[1], [0], [1]]))
define(
    "gather_nd",
    lambda x, indices, **_: x[tuple(np.moveaxis(indices, -1, 0))] if indices.shape[-1] else x[None],
    (SMALL, [[1, 2]]),
    (SMALL, [[-1, 2], [0, -3]], {"allow_negative": True}),
    (LARGE, MANY.reshape(-1, 3)[:, :1]),
)
define(
    "take_along_axis",
    np.take_along_axis,
    (SMALL, [[[2], [-3], [2], [0]]], {"axis": 1}),
    ((1, 4), [[3, 0], [-1, 1]]),
    (LARGE, MANY[: 131 * 20].reshape(131, 20)),
)


def _shape_pairs(draw: Draw) -> Iterator[Sample]:
    for pair in [((2, 3, 1), (4,)), ((), (1, 5)), ((1, 0, 1), (3, 1, 1)), ((2,), (2,))]:
        yield Sample(*[np.array(shape, int) for shape in pair])


@reference(samples=_shape_pairs)
def broadcastgradientargs(x_shape: Array, y_shape: Array) -> Any:
    shapes = [shape.ravel().tolist() for shape in (x_shape, y_shape)]
    result = np.broadcast_shapes(*shapes)
    padded = [[-1] * (len(result) - len(shape)) + shape for shape in shapes]
    return [np.flatnonzero(np.not_equal(shape, result)) for shape in padded]
