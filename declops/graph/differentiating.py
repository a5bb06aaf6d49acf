"""`grad` and `value_and_grad`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from declops.base.arrays import as_array
from declops.base.errors import Status, require
from declops.base.trees import flatten, unflatten
from declops.graph.autodiff import in_type, is_floating, vjp
from declops.graph.control import trace
from declops.graph.ir import Value
from declops.graph.rewrites import simplified
from declops.graph.tracing import aval_of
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
    given, structure = flatten(tuple(args[k] for k in positions))
    leaves = [_differentiable(leaf) for leaf in given if leaf is not None]

    def nested(values: list[Any]) -> Any:
        pending = iter(values)
        return unflatten(structure, [leaf if leaf is None else next(pending) for leaf in given])

    def function(values: list[Any]) -> list[Any]:
        replaced = dict(zip(positions, nested(values), strict=True))
        return [_scalar(fn(*[replaced.get(k, x) for k, x in enumerate(args)], **kwargs))]

    traced, captured = trace(function, list(map(aval_of, leaves)))
    wanted = [True] * len(leaves) + [False] * len(captured)
    (value,), backward = vjp(simplified(traced), [*leaves, *captured], wanted)
    grads = backward([registry["ones_as"](_scalar(value))])
    grads = [in_type(aval_of(x).dtype, grad) for x, grad in zip(leaves, grads, strict=True)]
    value, *grads = _separate([value, *grads], leaves)
    return value, nested(grads)[0] if isinstance(argnums, int) else nested(grads)


def _differentiable(leaf: Any) -> Any:
    value = leaf if isinstance(leaf, Value) else as_array(leaf, "an argument to differentiate")
    message = f"only floats have gradients, but an argument in argnums holds {aval_of(value)}"
    require(is_floating(value), Status.BAD_GRADIENTS, message)
    return value


def _scalar(result: Any) -> Any:
    aval = aval_of(result)
    is_scalar = aval.shape == () or (aval.shape is None and isinstance(result, Value))
    found = type(result).__name__ if aval.shape is None else aval
    message = f"the function must return one 0-d float, not {found}; ops.reduce_sum makes one"
    require(is_scalar and is_floating(result), Status.BAD_GRADIENTS, message)
    return result


def _separate(results: list[Any], inputs: list[Any]) -> list[Any]:
    """Arrays of the caller's own: a rule may pass one gradient on to several inputs, or view it."""
    seen = set(map(id, inputs))
    owned = []
    for result in results:
        if not isinstance(result, Value):
            array = np.asarray(result)
            is_shared = id(array) in seen or not (array.flags.owndata and array.flags.writeable)
            result = registry["identity"](array) if is_shared else array
        seen.add(id(result))
        owned.append(result)
    return owned
