"""`vmap`: a function is traced for one example, and its nodes are applied to all."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from declops.base import trees
from declops.base.errors import OpError, Status, require
from declops.graph.batching import apply_to_batch
from declops.graph.differentiating import require_function, separate
from declops.graph.effects import Snapshot
from declops.graph.ir import AbstractValue, Trace, Value, look_up, values_in
from declops.graph.numpy_api.table import asarray, implements
from declops.graph.refusals import ContentsNeeded
from declops.graph.rewrites import simplified
from declops.graph.traced import Kind
from declops.graph.tracing import Parameter, apply, current_tracer, same_scope
from declops.graph.translation import trace
from declops.registry import registry


def vmap(fn: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """A function that applies `fn` along an axis of its arguments, and stacks the results.

    `in_axes` is that axis, or None for what all examples share; or a tuple with one such for each
    argument, or for its parts. Keyword arguments are mapped along axis 0. `out_axes` places the
    axis in the results.

    >>> vmap(np.dot, in_axes=(0, None))(np.array([[1, 2], [3, 4]]), np.array([1, 10]))
    array([21, 43])
    """
    require_function(fn)
    fits = all(axis is None or type(axis) is int for axis in trees.leaves((in_axes, out_axes)))
    require(fits, Status.BAD_PARAMS, "in_axes and out_axes must hold ints and None")
    return functools.update_wrapper(functools.partial(_vmap, fn, in_axes, out_axes), fn, updated=())


def _axis_for_each_leaf(name: str, axes: Any, tree: Any) -> list[int | None]:
    """`axes` is a tree like it, in which one leaf may stand for a whole part."""

    def spread(axes: Any, tree: Any) -> list[int | None]:
        if not trees.is_node(tree) or not trees.is_node(axes):
            require(not trees.is_node(axes), Status.BAD_PARAMS, message)
            return [axes] * len(trees.leaves(tree))
        keys, children = trees.contents(tree)
        outline = type(tree), keys, (None,) * len(children), None
        if (parts := trees.leaves_like(outline, axes, deeper=True)) is None:
            raise OpError(Status.BAD_PARAMS, message)
        return [axis for pair in zip(parts, children, strict=True) for axis in spread(*pair)]

    message = f"{name} is {axes}, which is not nested as the values that it is for"
    return spread(axes, tree)


def _resolved(name: str, axis: int, shape: Sequence[int]) -> int:
    message = f"{name} holds {axis}, which is no axis of the shape {tuple(shape)}"
    require(-len(shape) <= axis < len(shape), Status.BAD_PARAMS, message)
    return axis % len(shape)


def _in_front(x: Any, axis: int) -> Any:
    return np.moveaxis(x, axis, 0) if _resolved("in_axes", axis, x.shape) else x


def _vmap(fn: Callable[..., Any], in_axes: Any, out_axes: Any, /, *args: Any, **kwargs: Any) -> Any:
    leaves, structure = trees.flatten((args, kwargs))
    axes = _axis_for_each_leaf("in_axes", in_axes, args) + [0] * len(trees.leaves(kwargs))
    pairs = enumerate(zip(leaves, axes, strict=True))
    mapped = {
        k: _in_front(asarray(x), axis)
        for k, (x, axis) in pairs
        if x is not None and axis is not None
    }
    sizes = sorted({len(x) for x in mapped.values()})
    message = f"vmap needs mapped axes of one length, but their lengths are {sizes}"
    require(len(sizes) == 1, Status.BAD_SHAPE, message)
    results: list[Any] = []

    def on_example(values: Sequence[Any]) -> list[Any]:
        own = dict(zip(mapped, values, strict=True))
        args, kwargs = trees.unflatten(structure, [own.get(k, x) for k, x in enumerate(leaves)])
        ys, nesting = trees.flatten(fn(*args, **kwargs))
        results.append(nesting)
        return [y if y is None else asarray(y) for y in ys]

    inputs = list(mapped.values())
    outputs, are_mapped = _batched(on_example, inputs) or _looped(on_example, inputs)
    message = "the function's results are not nested alike for all examples"
    require(all(each == results[-1] for each in results), Status.BAD_GRAPH, message)
    out_axes = _axis_for_each_leaf("out_axes", out_axes, trees.unflatten(results[-1], outputs))
    placed = map(functools.partial(_placed, sizes[0]), outputs, are_mapped, out_axes)
    return trees.unflatten(results[-1], separate(list(placed), [*leaves, *inputs]))


def _placed(size: int, y: Any, is_mapped: bool, axis: int | None) -> Any:
    if y is None or axis is None:
        message = "out_axes is None for a result that may differ between examples"
        require(not is_mapped, Status.BAD_PARAMS, message)
        return y
    y = y if is_mapped else registry["tile_to_shape"](y, shape=(size, *y.shape))
    return np.moveaxis(y, 0, axis) if axis and _resolved("out_axes", axis, y.shape) else y


_Results = tuple[list[Any], list[bool]]  # the outputs, and which have an axis of examples


def _looped(function: Callable[..., list[Any]], inputs: Sequence[Any]) -> _Results:
    message = "vmap has to loop over the examples of this function, and there are none"
    require(len(inputs[0]), Status.BAD_SHAPE, message)
    rows = [
        [y if y is None else y.copy() for y in function(xs)] for xs in zip(*inputs, strict=True)
    ]
    outputs = [None if ys[0] is None else np.stack(ys) for ys in zip(*rows, strict=True)]
    return outputs, [y is not None for y in outputs]


def _batched(function: Callable[..., list[Any]], inputs: Sequence[Any]) -> _Results | None:
    """None if the examples have to take turns: the function writes to what outlives it, draws, or
    needs values."""
    writes = []

    def observed(values: list[Any]) -> list[Any]:
        before, outputs = Snapshot(values), function(values)
        writes.extend(before.written())
        return outputs

    kinds = [Kind.ARRAY if x.ndim > 1 else Kind.SCALAR for x in inputs]
    parameters = [
        Parameter(AbstractValue(x.shape[1:], x.dtype), k)
        for x, k in zip(inputs, kinds, strict=True)
    ]
    try:
        traced, captured, cells = trace(observed, parameters)
    except ContentsNeeded:
        return None
    mapped = _dependents(traced := simplified(traced), len(inputs))
    has_side_effects = any(node.operation.has_side_effects for node in traced.nodes)
    if writes or cells or has_side_effects or not all(value.aval.is_static for value in mapped):
        return None
    others = map(tracer.wrap, captured) if (tracer := current_tracer()) else ()
    known = dict(zip(traced.inputs, [*inputs, *others], strict=True))
    for node in traced.nodes:
        given, are_mapped = look_up(node.inputs, known), _among(mapped, node.inputs)
        with same_scope(node):
            made = (
                apply_to_batch(node, given, are_mapped)
                if any(are_mapped)
                else apply(node.operation, given)
            )
        known.update(zip(node.outputs, made, strict=True))
    return look_up(traced.outputs, known), _among(mapped, traced.outputs)


def _dependents(traced: Trace, count: int) -> set[Value]:
    """Of the first inputs. An optional output that is absent has no shape, and no reader."""
    found = set(traced.inputs[:count])
    read = set(values_in(traced.outputs))
    read.update(x for node in traced.nodes for x in values_in(node.inputs))
    for node in traced.nodes:
        if not found.isdisjoint(values_in(node.inputs)):
            found.update(read.intersection(node.outputs))
    return found


def _among(values: set[Value], items: Sequence[Any]) -> list[bool]:
    return [type(x) is Value and x in values for x in items]


@implements()
def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any
) -> Any:
    axis = normalize_axis_index(axis, arr.ndim)
    lines = np.moveaxis(arr, axis, -1)
    on_lines = vmap(lambda line: asarray(func1d(line, *args, **kwargs)))
    y = on_lines(lines.reshape(-1, lines.shape[-1]))
    own = range(arr.ndim - 1, arr.ndim + y.ndim - 2)
    return np.moveaxis(y.reshape(lines.shape[:-1] + y.shape[1:]), own, range(axis, axis + len(own)))
