"""Reverse mode: `grad`, `value_and_grad` and `vjp`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from declops.base import trees
from declops.base.arrays import as_array
from declops.base.errors import OpError, Status, require
from declops.graph import autodiff
from declops.graph.autodiff import in_type, is_floating, placed
from declops.graph.cells import Cell
from declops.graph.effects import Effects, observe
from declops.graph.ir import Value
from declops.graph.numbers import Number, plain
from declops.graph.rewrites import simplified
from declops.graph.traced import Traced, aval_of, kind_of
from declops.graph.tracing import active_tracer, current_tracer, parameter_for
from declops.graph.translation import trace
from declops.graph.writing_back import Targets
from declops.registry import registry

Argnums = int | Sequence[int]


def value_and_grad(
    fn: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """A function that gives `fn`'s result, a 0-d float, and its gradient.

    The gradient is nested like argument `argnums`, or is a tuple of such for a tuple. With
    `has_aux`, `fn` returns a pair, whose second part is only passed on. Wrap the function in
    `compile` to call it often.

    >>> value_and_grad(lambda x, y: x * x * y, argnums=(0, 1))(3.0, 2.0)
    (array(18.), (array(12.), array(9.)))
    """
    return transformed(_value_and_grad, fn, argnums, has_aux)


def grad(fn: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """As `value_and_grad`, for the gradient alone; with `has_aux`, for that and the second part.

    >>> grad(np.tanh)(0.0), grad(grad(lambda x: x**3))(2.0)
    (array(1.), array(12.))
    """
    return transformed(_grad, fn, argnums, has_aux)


def vjp(fn: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fn(*primals)`, and a function from a gradient of that to a tuple of the primals' gradients.

    >>> y, pull_back = vjp(lambda x: x * x, np.array([1.0, 2.0]))
    >>> pull_back(np.array([1.0, 10.0]))
    (array([ 2., 40.]),)
    """
    found = linearize(fn, tuple(range(len(primals))), has_aux, primals, {}, is_kept=True)

    def pull_back(cotangent: Any) -> Any:
        return found.pull_back(matched("cotangent", cotangent, found.value))

    return found.value, pull_back, *found.aux


class _WithAux(functools.partial[Any]):
    """Marks a function that returns a pair."""


def gives_aux(fn: Callable[..., Any]) -> bool:
    return type(fn) is _WithAux


def transformed(
    work: Callable[..., Any], fn: Any, argnums: Any, has_aux: bool
) -> Callable[..., Any]:
    """A partial, since that can be pickled and a closure cannot. Pickles name `work`."""
    require_function(fn)
    numbers = argnums if isinstance(argnums, list | tuple) else [argnums]
    message = f"argnums must be an int or a tuple, not {argnums!r}"
    require(all(type(k) is int for k in numbers), Status.BAD_PARAMS, message)
    return functools.update_wrapper(
        functools.partial(work, _WithAux(fn) if has_aux else fn, argnums), fn, updated=()
    )


def require_function(fn: Any) -> None:
    require(
        callable(fn), Status.BAD_INPUT, f"a transform needs a function, not {type(fn).__name__}"
    )


def _grad(fn: Callable[..., Any], argnums: Any, /, *args: Any, **kwargs: Any) -> Any:
    result, gradient = _value_and_grad(fn, argnums, *args, **kwargs)
    return (gradient, result[1]) if gives_aux(fn) else gradient


def _value_and_grad(fn: Callable[..., Any], argnums: Any, /, *args: Any, **kwargs: Any) -> Any:
    value, aux, _, pull_back = linearize(fn, argnums, gives_aux(fn), args, kwargs, is_scalar=True)
    grads = pull_back([registry["ones_as"](_scalar(value))])
    return (value, *aux) if aux else value, grads[0] if isinstance(argnums, int) else grads


class Linearized(NamedTuple):
    """A function at a point. `pull_back` takes a gradient or None for each leaf of the value, and
    gives those of the primals."""

    value: Any
    aux: tuple[Any, ...]  # of one item, or empty
    primals: tuple[Any, ...]  # the arguments that are differentiated
    pull_back: Callable[[Sequence[Any]], Any]


def linearize(
    fn: Callable[..., Any],
    argnums: Argnums,
    has_aux: bool,
    args: Sequence[Any],
    kwargs: Any,
    *,
    is_scalar: bool = False,
    is_kept: bool = False,
) -> Linearized:
    """If it `is_kept`, the caller may write to arguments and results before pulling back."""
    require_function(fn)
    positions = _positions(argnums, len(args))
    chosen = tuple(args[k] for k in positions)
    given, structure = trees.flatten(chosen)
    is_present = [leaf is not None for leaf in given]
    leaves = [_differentiable(leaf) for leaf in given if leaf is not None]
    seen: list[Effects] = []

    def nested(values: Sequence[Any]) -> Any:
        return trees.unflatten(structure, placed(values, is_present))

    def call(arguments: list[Any]) -> Any:
        result = fn(*arguments, **kwargs)
        value, *aux = _pair(result) if has_aux else [result]
        return trees.tree_map(_own_array, _scalar(value) if is_scalar else value), *aux

    def function(values: list[Any]) -> list[Any]:
        replaced = dict(zip(positions, tree := nested(values), strict=True))
        effects, outputs = observe(
            lambda: call([replaced.get(k, x) for k, x in enumerate(args)]), tree
        )
        seen.append(effects)
        return outputs

    kinds = [kind_of(leaf) for leaf in given if leaf is not None]
    parameters = [
        parameter_for(x)._replace(kind=kind) for x, kind in zip(leaves, kinds, strict=True)
    ]
    traced, captured, cells = trace(function, parameters, leaves)
    (effects,) = seen
    effects.check(chosen)
    written = [given[k] for k in effects.written]
    if written:
        _require_apart(written, (args, kwargs), captured, cells)
    tracer, is_exposed = current_tracer(), is_kept or bool(written)
    inputs = [x.copy("K") if is_exposed and type(x) is np.ndarray else x for x in leaves]
    inputs = [*map(tracer.snapshot, inputs), *map(tracer.wrap, captured)] if tracer else inputs
    wanted = [True] * len(leaves) + [False] * len(captured)
    made, backward = autodiff.vjp(simplified(traced), inputs, wanted)

    outputs = separate(made, [*inputs, *made] if is_kept else inputs)
    for target, y in zip(written, outputs, strict=False):
        target[...] = y
    for cell, y in zip(cells, outputs[len(outputs) - len(cells) :], strict=True):
        active_tracer().write(cell, y.value)
    value, *aux = effects.deliver(outputs[len(written) : len(outputs) - len(cells)], chosen)
    dtypes = [aval_of(x).dtype for x in leaves]

    def pull_back(seeds: Sequence[Any]) -> Any:
        every = [*[None] * len(written), *seeds]
        grads = map(in_type, dtypes, backward(every + [None] * (len(made) - len(every))))
        return nested(separate(list(grads), [*inputs, *seeds]))

    return Linearized(value, (*aux,), nested(leaves), pull_back)


def _positions(argnums: Argnums, count: int) -> list[int]:
    numbers = [argnums] if isinstance(argnums, int) else argnums
    fits = all(-count <= k < count for k in numbers)
    require(fits, Status.BAD_PARAMS, f"argnums is {argnums}, but {count} argument(s) came")
    positions = [k % count for k in numbers]
    require(len(set(positions)) == len(positions), Status.BAD_PARAMS, "argnums has a repeat")
    return positions


def _pair(result: Any) -> Any:
    message = "with has_aux the function must return a pair: its value, and the rest"
    require(isinstance(result, list | tuple) and len(result) == 2, Status.BAD_GRADIENTS, message)
    return result


def matched(name: str, tree: Any, like: Any) -> list[Any]:
    """The leaves of a tree that must have the shapes of another's, in the types of those."""
    others, structure = trees.flatten(like)
    if (leaves := trees.leaves_like(structure, tree)) is None:
        raise OpError(Status.BAD_INPUT, f"the {name} is not nested as the value that it belongs to")
    found: list[Any] = []
    for leaf, other in zip(leaves, others, strict=True):
        if leaf is None or not is_floating(other):
            found.append(None)
            continue
        x, (shape, dtype, _) = _as_value(leaf, f"a {name}"), aval_of(other)
        message = f"a {name} of {aval_of(x)} came for a value of {aval_of(other)}"
        require(shape is None or aval_of(x).shape in (None, shape), Status.BAD_SHAPE, message)
        found.append(in_type(dtype, x))
    return found


def _as_value(leaf: Any, name: str) -> Any:
    if type(leaf) is Number and leaf.is_live:
        return active_tracer().fed(leaf.prologue.compute(np.asarray, leaf))
    return leaf if type(leaf) is Traced else as_array(plain(leaf), name)


def _differentiable(leaf: Any) -> Any:
    value = _as_value(leaf, "an argument to differentiate")
    message = f"only floats have gradients, but an argument in argnums holds {aval_of(value)}"
    require(is_floating(value), Status.BAD_GRADIENTS, message)
    return value


def _scalar(result: Any) -> Any:
    aval = aval_of(result)
    is_scalar = aval.shape == () or (aval.shape is None and type(result) is Traced)
    found = type(result).__name__ if aval.shape is None else aval
    message = f"the function must return one 0-d float, not {found}; .sum() makes one"
    require(is_scalar and is_floating(result), Status.BAD_GRADIENTS, message)
    return result


def _own_array(leaf: Any) -> Any:
    y = _as_value(leaf, "a result")
    return active_tracer().wrap(y.value) if type(y) is Traced else y


def _require_apart(
    written: list[Any], arguments: Any, captured: list[Value], cells: list[Cell]
) -> None:
    """The function saw each differentiated argument as an array of its own."""
    others = trees.leaves(arguments)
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


def separate(results: list[Any], inputs: list[Any]) -> list[Any]:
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
