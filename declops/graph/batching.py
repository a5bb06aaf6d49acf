"""Applying an op to many examples in one call. A mapped value has them along its first axis.

An op's rule here may decline. Then the examples are joined along an axis on which the op's split
rule says that it can be cut. If there is none, the op is applied to each in turn.
"""

import contextlib
import math
import string
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from declops.base.errors import OpError
from declops.base.layouts import Shape
from declops.graph.ir import Node
from declops.graph.numpy_api.table import ops
from declops.graph.op_calls import OpCall
from declops.graph.tracing import apply
from declops.ops.common import indexing
from declops.ops.common.reducing import reduced_axes
from declops.ops.movement._positions import flat_positions, on_axis
from declops.schema import splitting
from declops.schema.descriptor import Trait
from declops.schema.inputs import operands_for


class Batch(NamedTuple):
    call: OpCall
    inputs: Sequence[Any]
    are_mapped: Sequence[bool]
    size: int

    @property
    def shapes(self) -> list[Any]:
        """Of one example's inputs."""
        pairs = zip(self.inputs, self.are_mapped, strict=True)
        return [None if x is None else x.shape[is_mapped:] for x, is_mapped in pairs]

    @property
    def names(self) -> list[str]:
        return [each.name for each in operands_for(self.call.op.descriptor, len(self.inputs))]

    def aligned(self, k: int, rank: int) -> Any:
        """An input that broadcasts against examples of this rank."""
        x, shape = self.inputs[k], self.shapes[k]
        if not self.are_mapped[k] or len(shape) == rank:
            return x
        return x.reshape(self.size, *((1,) * rank + shape)[len(shape) :])

    def mapped(self, k: int, shape: Shape | None = None) -> Any:
        """An input with an axis of examples, whether it had one or not; stretched to `shape`."""
        if self.inputs[k] is None:
            return None
        shape = self.shapes[k] if shape is None else shape
        x, whole = self.aligned(k, len(shape)), (self.size, *shape)
        x = x.reshape(()) if x.ndim > len(shape) and not self.are_mapped[k] else x
        return x if x.shape == whole else np.broadcast_to(x, whole)

    def all_mapped(self) -> list[Any]:
        return [self.mapped(k) for k in range(len(self.inputs))]

    def run(self, *inputs: Any, **changes: Any) -> Sequence[Any]:
        return self.call.op.execute(inputs, **{**self.call.arguments, **changes})


# It gives the outputs, with their elements in the right order but in any shape; or None.
_Rule = Callable[[Batch], Sequence[Any] | None]
_RULES: dict[str, _Rule] = {}


def _batches(names: str) -> Callable[[_Rule], _Rule]:
    def enter(rule: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(names.split(), rule))
        return rule

    return enter


def apply_to_batch(node: Node, inputs: Sequence[Any], are_mapped: Sequence[bool]) -> list[Any]:
    call, size = node.operation, len(inputs[are_mapped.index(True)])
    avals = [y.aval for y in node.outputs]
    if not size:
        return [None if y.shape is None else np.empty((0, *y.shape), y.dtype) for y in avals]
    shapes = [y.shape for y in avals]
    if isinstance(call, OpCall) and (found := _in_one_call(Batch(call, inputs, are_mapped, size))):
        return [
            y if shape is None or y.shape == (size, *shape) else y.reshape(size, *shape)
            for y, shape in zip(found, shapes, strict=True)
        ]
    pairs = list(zip(inputs, are_mapped, strict=True))
    rows = [apply(call, [x[k, ...] if yes else x for x, yes in pairs]) for k in range(size)]
    return [
        None if shape is None else ops.stack(*ys) for shape, *ys in zip(shapes, *rows, strict=True)
    ]


def _in_one_call(batch: Batch) -> Sequence[Any] | None:
    descriptor = batch.call.op.descriptor
    rule = _RULES.get(descriptor.name) if batch.call.op._is_builtin else None
    if Trait.ELEMENTWISE in descriptor._traits:
        rule = _elementwise
    elif descriptor._split is splitting.elementwise_summed:
        rule = _gradient_of_broadcast
    for each in filter(None, [rule, descriptor._split and _joined]):
        with contextlib.suppress(OpError):  # if it is an example's own, the loop raises it again
            if found := each(batch):
                return found
    return None


def _joined(batch: Batch) -> Sequence[Any] | None:
    call, shapes = batch.call, batch.shapes
    results = [aval.shape for aval in call.avals]
    split = call.op.descriptor._split(shapes, results, call.arguments)  # type: ignore[misc]
    pairs = zip(split.inputs, batch.are_mapped, strict=True)
    holders = [labels or () for labels, is_mapped in pairs if is_mapped]
    holders += [
        labels or () for labels, y in zip(split.outputs, results, strict=True) if y is not None
    ]
    for label in holders[-1]:
        if label is None or any(labels.count(label) != 1 for labels in holders):
            continue
        axes = [
            labels.index(label) if label in (labels or ()) else None
            for labels in [*split.inputs, *split.outputs]
        ]
        lengths = [
            shape[axis]
            for shape, axis in zip(shapes + results, axes, strict=True)
            if axis is not None
        ]
        length = max(lengths)
        is_reduced = min(lengths[-len(results) :]) < length or (split.combine and length < 2)
        if not is_reduced:
            return _joined_along(batch, axes, length)
    return None


def _joined_along(batch: Batch, axes: Sequence[int | None], length: int) -> list[Any]:
    """`axes` has one for each input and then each output. An example has `length` along it."""
    inputs = list(batch.inputs)
    for k, shape in enumerate(batch.shapes):
        if (axis := axes[k]) is not None:
            before, after = shape[:axis], shape[axis + 1 :]
            x = np.moveaxis(batch.mapped(k, (*before, length, *after)), 0, axis)
            inputs[k] = x.reshape(*before, batch.size * length, *after)
    outputs = []
    for y, axis in zip(batch.run(*inputs), axes[len(inputs) :], strict=True):
        if axis is not None:
            apart = y.reshape(*y.shape[:axis], batch.size, length, *y.shape[axis + 1 :])
            y = np.moveaxis(apart, axis, 0)
        outputs.append(y)
    return outputs


@_batches("masked")
def _elementwise(batch: Batch) -> Sequence[Any]:
    shape, places = batch.call.avals[0].shape or (), range(len(batch.inputs))
    if batch.call.op.descriptor.family == "broadcastable":
        return batch.run(*[batch.aligned(k, len(shape)) for k in places])
    return batch.run(*[batch.mapped(k, shape) for k in places])


@_batches("igamma_bp")
def _gradient_of_broadcast(batch: Batch) -> Sequence[Any]:
    """Each example has gradients of its own, for what the examples share too."""
    whole = np.broadcast_shapes(*batch.shapes)
    shapes = [(1,) * (len(whole) - len(shape)) + shape for shape in batch.shapes]
    return batch.run(*map(batch.mapped, range(len(shapes)), [*shapes[:-1], whole]))


@_batches("""copy refused_where on_axis flat_positions toggle_bits crelu crelu_bp top_k top_k_bp
nth_element matrix_diag matrix_diag_part matrix_set_diag matrix_band_part cholesky lu logdet svd qr
log_matrix_determinant matrix_inverse matrix_determinant self_adjoint_eig eig sqrtm cross""")
def _with_leading_axes(batch: Batch) -> Sequence[Any] | None:
    if batch.names[1:] == ["n_input"] and batch.inputs[1] is not None:
        return None
    return batch.run(*batch.all_mapped())


@_batches("triu triu_bp tril")
def _triangles(batch: Batch) -> Sequence[Any] | None:
    return batch.run(*batch.all_mapped()) if min(map(len, batch.shapes)) > 1 else None


@_batches("solve triangular_solve")
def _solve(batch: Batch) -> Sequence[Any]:
    (a, b), rank = batch.inputs, max(map(len, batch.shapes))
    if batch.are_mapped[0]:
        return batch.run(batch.aligned(0, rank), batch.aligned(1, rank))
    *leading, columns = batch.shapes[1]  # more right-hand sides for one factorisation
    (y,) = batch.run(a, np.moveaxis(b, 0, -2).reshape(*leading, batch.size * columns))
    return [np.moveaxis(y.reshape(*y.shape[:-1], batch.size, columns), -2, 0)]


# Axes.


def _shifted(axis: Any) -> Any:
    return axis + (axis >= 0) if isinstance(axis, int) else tuple(map(_shifted, axis))


def _has_listing_input(batch: Batch) -> bool:
    pairs = zip(batch.names, batch.inputs, strict=True)
    return any(name.endswith("_input") and x is not None for name, x in pairs)


@_batches("""concat stack unstack split softmax softmax_bp log_softmax log_softmax_bp sort argsort
take_along_axis put_along_axis roll repeat reverse""")
def _along_axis(batch: Batch) -> Sequence[Any] | None:
    axis = batch.call.arguments["axis"]
    ranks = {len(shape) for shape in batch.shapes if shape is not None}
    if axis is None or axis == () or _has_listing_input(batch) or len(ranks) > 1:
        return None
    if ranks == {0} and batch.call.name != "stack":
        return None
    return batch.run(*batch.all_mapped(), axis=_shifted(axis))


_REDUCTIONS = "sum mean prod max min variance stdev norm1 norm2 sqnorm norm_max"


@_batches(" ".join(f"reduce_{name} reduce_{name}_bp" for name in _REDUCTIONS.split()))
@_batches("reduce_logsumexp any all")
def _reduction(batch: Batch) -> Sequence[Any] | None:
    shape, inputs = batch.shapes[0], batch.all_mapped()
    axes = reduced_axes(batch.call.arguments["axis"], len(shape))
    if batch.names[-1] == "grad":
        kept = [1 if axis in axes else length for axis, length in enumerate(shape)]
        own = [1] * len(shape) if math.prod(batch.shapes[-1]) == 1 else kept
        inputs[-1] = np.broadcast_to(inputs[-1].reshape(batch.size, *own), (batch.size, *kept))
    return None if _has_listing_input(batch) else batch.run(*inputs, axis=_shifted(axes))


@_batches("argmax argmin cumsum cumprod cumprod_bp")
def _over_axes(batch: Batch) -> Sequence[Any] | None:
    axis = batch.call.arguments["axis"]
    axes = range(len(batch.shapes[0])) if axis is None else axis
    if not axes or _has_listing_input(batch):
        return None
    return batch.run(*batch.all_mapped(), axis=_shifted(axes))


@_batches("layer_norm")
def _with_shared_parameters(batch: Batch) -> Sequence[Any] | None:
    if any(batch.are_mapped[1:]) or batch.call.arguments["channels_first"]:
        return None
    return batch.run(*batch.inputs, axis=_shifted(batch.call.arguments["axis"]))


# Shapes.


@_batches("reshape squeeze expand_dims")
def _reshape(batch: Batch) -> Sequence[Any] | None:
    return [batch.mapped(0)] if batch.call.arguments.get("order", "C") == "C" else None


@_batches("transpose permute")
def _transpose(batch: Batch) -> Sequence[Any] | None:
    axes = batch.call.arguments["axis"] or range(len(batch.shapes[0]))[::-1]
    return (
        None if _has_listing_input(batch) else batch.run(batch.inputs[0], axis=(0, *_shifted(axes)))
    )


@_batches("tile_to_shape")
def _broadcast(batch: Batch) -> Sequence[Any]:
    return [batch.mapped(0, batch.call.avals[0].shape)]


@_batches("tile")
def _tile(batch: Batch) -> Sequence[Any] | None:
    reps = batch.call.arguments["reps"]
    return None if reps is None else batch.run(batch.mapped(0), reps=(1, *reps))


@_batches("pad")
def _pad(batch: Batch) -> Sequence[Any] | None:
    x, widths, *others = batch.inputs
    if any(batch.are_mapped[1:]) or type(widths) is not np.ndarray:
        return None
    return batch.run(x, np.vstack([[0, 0], widths.reshape(-1, 2)]), *others)


# Products.


def _einsum(batch: Batch, terms: Sequence[str], result: str, operands: Sequence[Any]) -> Any:
    letter = next(each for each in string.ascii_letters if each not in "".join(terms))
    terms = [
        letter * is_mapped + term for term, is_mapped in zip(terms, batch.are_mapped, strict=True)
    ]
    return ops.einsum(*operands, subscripts=f"{','.join(terms)}->{letter}{result}")


@_batches("einsum")
def _any_product(batch: Batch) -> Sequence[Any]:
    given, arrow, result = batch.call.arguments["subscripts"].replace(" ", "").partition("->")
    if not arrow:
        result = "..." + "".join(sorted(x for x in given if x.isalpha() and given.count(x) == 1))
    return [_einsum(batch, given.split(","), result, batch.inputs)]


@_batches("matmul")
def _matmul(batch: Batch) -> Sequence[Any] | None:
    options, (first, second) = batch.call.arguments, map(len, batch.shapes)
    if options.get("activation") or options["transpose_z"] or options["alpha"] != 1:
        return None
    x = "k" if first == 1 else "...ki" if options["transpose_x"] else "...ik"
    y = "k" if second == 1 else "...jk" if options["transpose_y"] else "...kj"
    return [_einsum(batch, [x, y], "..." + "i" * (first > 1) + "j" * (second > 1), batch.inputs)]


@_batches("tensormmul")
def _tensordot(batch: Batch) -> Sequence[Any]:
    first, second = map(len, batch.shapes)
    x, y = list(string.ascii_letters[:first]), list(string.ascii_letters[first : first + second])
    for i, j in zip(batch.call.arguments["axes_x"], batch.call.arguments["axes_y"], strict=True):
        y[j] = x[i]
    result = "".join(letter for letter in x + y if (letter in x) != (letter in y))
    return [_einsum(batch, ["".join(x), "".join(y)], result, batch.inputs)]


# Indices.


def _rows(batch: Batch, x: Any, indices: Any) -> tuple[Any, Any]:
    """All examples' rows in one array, and each example's indices into that."""
    length, allow_negative = x.shape[1], batch.call.arguments["allow_negative"]
    positions = on_axis(indices, length=length, allow_negative=allow_negative)
    starts = np.arange(batch.size).reshape(-1, *[1] * (indices.ndim - 1)) * length
    return x.reshape(batch.size * length, *x.shape[2:]), positions + starts


@_batches("gather")
def _gather(batch: Batch) -> Sequence[Any] | None:
    x, indices, axis_input = batch.inputs
    if indices is None or axis_input is not None:
        return None
    axis = batch.call.arguments["axis"] % len(batch.shapes[0])
    if not batch.are_mapped[1]:
        return batch.run(x, indices, axis=axis + 1)
    if not batch.are_mapped[0]:
        return [np.moveaxis(batch.run(x, indices)[0], axis, 0)]
    y, own = ops.gather(*_rows(batch, np.moveaxis(x, axis + 1, 1), indices)), range(1, indices.ndim)
    return [np.moveaxis(y, own, [axis + k for k in own])]


@_batches("gather_nd")
def _gather_nd(batch: Batch) -> Sequence[Any]:
    shape, depth = batch.shapes[0], batch.shapes[1][-1]
    positions = flat_positions(batch.mapped(1), shape=shape, **batch.call.arguments)
    x = batch.inputs[0].reshape(
        *[batch.size] * batch.are_mapped[0], math.prod(shape[:depth]), *shape[depth:]
    )
    return [
        ops.gather(*_rows(batch, x, positions)) if batch.are_mapped[0] else ops.gather(x, positions)
    ]


@_batches("scatter_add scatter_sub scatter_mul scatter_div scatter_max scatter_min scatter_upd")
def _scatter(batch: Batch) -> Sequence[Any] | None:
    x, indices, updates = batch.all_mapped()
    if updates.shape != indices.shape + x.shape[2:] or x.ndim < 2:
        return None
    rows, positions = _rows(batch, x, indices)
    return batch.run(rows, positions.ravel(), updates.reshape(positions.size, *x.shape[2:]))


@_batches("along_axis")
def _positions_along_axis(batch: Batch) -> Sequence[Any]:
    shape, axis = (batch.call.arguments[name] for name in ("shape", "axis"))
    return batch.run(*batch.inputs, shape=(1, *shape), axis=_shifted(axis))


def _shifted_path(path: Any, size: int) -> Any:
    def shifted(kind: str, first: Any, *rest: Any) -> Any:
        in_front = {"index": (None,) * 3, "permute": 0, "reshape": size}
        if kind == "window":
            return kind, first + 1, *rest
        return kind, (in_front[kind], *(_shifted(first) if kind == "permute" else first))

    return tuple(shifted(*step) for step in path)


def _picks(batch: Batch, rank: int) -> dict[int, Any] | None:
    """By axis, each example's position, if the windows come first and none is a slice."""
    count = len(batch.inputs) - 1
    windows = batch.call.arguments["path"][:count]
    axes = [step[1] + 1 for step in windows if step[0] == "window" and not step[3]]
    if len(set(axes)) < count:
        return None
    return {axis: batch.mapped(k + 1).reshape(-1, *[1] * rank) for k, axis in enumerate(axes)}


@_batches("getitem")
def _getitem(batch: Batch) -> Sequence[Any] | None:
    path = _shifted_path(batch.call.arguments["path"], batch.size)
    if not any(batch.are_mapped[1:]):
        return batch.run(*batch.inputs, path=path)
    if not (picks := _picks(batch, len(batch.shapes[0]))):
        return None
    x = batch.inputs[0] if batch.are_mapped[0] else batch.inputs[0][None]
    for axis, positions in picks.items():
        x = ops.take_along_axis(x, positions, axis=axis)
    return batch.run(x, path=path[len(picks) :])


@_batches("getitem_bp")
def _getitem_bp(batch: Batch) -> Sequence[Any] | None:
    shape = batch.size, *batch.call.arguments["shape"]
    path = _shifted_path(batch.call.arguments["path"], batch.size)
    if not any(batch.are_mapped[1:]):
        return batch.run(*batch.inputs, shape=shape, path=path)
    if not (picks := _picks(batch, len(shape) - 1)):
        return None
    narrow = tuple(1 if axis in picks else length for axis, length in enumerate(shape))
    (y,) = batch.run(batch.mapped(0), shape=narrow, path=path[len(picks) :])
    for axis, positions in picks.items():
        line = np.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - 1 - axis))
        y = ops.where(on_axis(positions, length=shape[axis], allow_negative=True) == line, y, 0)
    return [y]


@_batches("setitem")
def _setitem(batch: Batch) -> Sequence[Any] | None:
    if any(batch.are_mapped[2:]):
        return None
    x, positions = batch.mapped(0), batch.inputs[2:]
    path = _shifted_path(batch.call.arguments["path"], batch.size)
    rank = indexing.getitem(x, *positions, path=path).ndim - 1
    return batch.run(x, batch.aligned(1, rank), *positions, path=path)
