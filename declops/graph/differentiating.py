"""`grad` and `value_and_grad`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from declops.base.arrays import as_array
from declops.base.errors import Status, require
from declops.base.trees import flatten, unflatten
from declops.base.trees import leaves as leaves_of
from declops.graph.autodiff import in_type, is_floating, vjp
from declops.graph.cells import Cell
from declops.graph.effects import Effects, observe
from declops.graph.ir import Value
from declops.graph.numbers import Number
from declops.graph.rewrites import simplified
from declops.graph.traced import Traced, aval_of, kind_of
from declops.graph.tracing import active_tracer, current_tracer, is_symbolic, parameter_for
from declops.graph.translation import trace
from declops.graph.writing_back import Targets
from declops.registry import registry


def value_and_grad(
    fn: Callable[..., Any], argnums: int | Sequence[int] = 0
) -> Callable[..., tuple[Any, Any]]:
    """A function that gives `fn`'s result, a 0-d float, and its gradient.

    The gradient is nested like argument `argnums`, or is a tuple of such for a tuple. Wrap the
    function in `compile` to call it often.

    >>> value_and_grad(lambda x, y: x * x * y, argnums=(0, 1))(3.0, 2.0)
    (array(18.), (array(12.), array(9.)))
    """
    return _wrapping(fn, _value_and_grad, argnums)


def grad(fn: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """As `value_and_grad`, for the gradient alone.

    >>> grad(ops.tanh)(0.0)
    array(1.)
    """
    return _wrapping(fn, _grad, argnums)


def _wrapping(fn: Callable[..., Any], work: Callable[..., Any], argnums: Any) -> Callable[..., Any]:
    """A partial, since that can be pickled and a closure cannot."""
    require(callable(fn), Status.BAD_INPUT, f"grad needs a function, not {type(fn).__name__}")
    numbers = argnums if isinstance(argnums, list | tuple) else [argnums]
    message = f"argnums must be an int or a tuple, not {argnums!r}"
    require(all(type(k) is int for k in numbers), Status.BAD_PARAMS, message)
    return functools.update_wrapper(functools.partial(work, fn, argnums), fn, updated=())


def _grad(fn: Callable[..., Any], argnums: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _value_and_grad(fn, argnums, *args, **kwargs)[1]


def _value_and_grad(fn: Callable[..., Any], argnums: Any, /, *args: Any, **kwargs: Any) -> Any:
    numbers = [argnums] if isinstance(argnums, int) else argnums
    fits = all(-len(args) <= k < len(args) for k in numbers)
    require(fits, Status.BAD_PARAMS, f"argnums is {argnums}, but {len(args)} argument(s) came")
    positions = [k % len(args) for k in numbers]
    require(len(set(positions)) == len(positions), Status.BAD_PARAMS, "argnums has a repeat")
    chosen = tuple(args[k] for k in positions)
    given, structure = flatten(chosen)
    places = [k for k, leaf in enumerate(given) if leaf is not None]
    leaves = [_differentiable(given[k]) for k in places]
    seen: list[Effects] = []

    def nested(values: list[Any]) -> Any:
        pending = iter(values)
        return unflatten(structure, [leaf if leaf is None else next(pending) for leaf in given])

    def function(values: list[Any]) -> list[Any]:
        replaced = dict(zip(positions, tree := nested(values), strict=True))
        arguments = [replaced.get(k, x) for k, x in enumerate(args)]
        effects, outputs = observe(lambda: _as_value(fn(*arguments, **kwargs)), tree)
        seen.append(effects)
        return outputs

    parameters = [
        parameter_for(x)._replace(kind=kind_of(given[k]))
        for k, x in zip(places, leaves, strict=True)
    ]
    traced, captured, cells = trace(function, parameters)
    (effects,) = seen
    effects.check(chosen)
    written = [given[k] for k in effects.written]
    tracer = current_tracer()
    inputs = [*map(tracer.snapshot, leaves), *map(tracer.wrap, captured)] if tracer else leaves
    wanted = [True] * len(leaves) + [False] * len(captured)
    outputs, backward = vjp(simplified(traced), inputs, wanted)

    seeds: list[Any] = [None] * len(outputs)
    seeds[len(written)] = registry["ones_as"](_scalar(outputs[len(written)]))
    grads = [
        in_type(aval_of(x).dtype, grad) for x, grad in zip(leaves, backward(seeds), strict=True)
    ]
    owned = _separate([*grads, *outputs], leaves)
    grads, outputs = owned[: len(grads)], owned[len(grads) :]
    if written:
        _require_apart(written, (args, kwargs), captured, cells)
    for target, value in zip(written, outputs, strict=False):
        target[...] = value
    for cell, value in zip(cells, outputs[len(outputs) - len(cells) :], strict=True):
        active_tracer().write(cell, value.value)
    value = effects.deliver(outputs[len(written) : len(outputs) - len(cells)], chosen)
    return value, nested(grads)[0] if isinstance(argnums, int) else nested(grads)


def _differentiable(leaf: Any) -> Any:
    value = leaf if is_symbolic(leaf) else as_array(leaf, "an argument to differentiate")
    message = f"only floats have gradients, but an argument in argnums holds {aval_of(value)}"
    require(is_floating(value), Status.BAD_GRADIENTS, message)
    if type(value) is Number:
        return active_tracer().fed(value.prologue.compute(np.asarray, value))
    return value


def _scalar(result: Any) -> Any:
    aval = aval_of(result)
    is_scalar = aval.shape == () or (aval.shape is None and type(result) is Traced)
    found = type(result).__name__ if aval.shape is None else aval
    message = f"the function must return one 0-d float, not {found}; ops.reduce_sum makes one"
    require(is_scalar and is_floating(result), Status.BAD_GRADIENTS, message)
    return result


def _as_value(result: Any) -> Any:
    """The function's result, as an array of its own."""
    result = _differentiable(_scalar(result))
    return active_tracer().wrap(result.value) if type(result) is Traced else result


def _require_apart(
    written: list[Any], arguments: Any, captured: list[Value], cells: list[Cell]
) -> None:
    """The function saw each differentiated argument as an array of its own."""
    others = leaves_of(arguments)
    for x in written:
        others.pop([id(each) for each in others].index(id(x)))
    arrays = [x for x in written if type(x) is not Traced]
    Targets(arrays, [as_array(x, "an argument") for x in arrays], others)
    shared = [*cells, *(x.cell for x in [*written, *others] if type(x) is Traced)]
    is_apart = all(
        shared.count(x.cell) == 1 and x.cell.value not in captured
        for x in written
        if type(x) is Traced
    )
    message = (
        "a differentiated argument is written to, and the function also gets it in another way"
    )
    require(is_apart, Status.BAD_INPUT, f"{message}; pass a copy")


def _separate(results: list[Any], inputs: list[Any]) -> list[Any]:
    """Arrays of the caller's own: a rule may pass one gradient on to several inputs, or view it."""
    seen = set(map(id, inputs))
    owned = []
    for result in results:
        if type(result) is Traced:
            result = active_tracer().wrap(result.value)
        elif isinstance(result, np.ndarray | np.generic):
            array = np.asarray(result)
            is_shared = id(array) in seen or not (array.flags.owndata and array.flags.writeable)
            result = registry["identity"](array) if is_shared else array
        seen.add(id(result))
        owned.append(result)
    return owned
