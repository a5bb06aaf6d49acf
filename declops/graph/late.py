"""Functions that are put off until the graph runs, because they need to see values."""

from collections.abc import Callable, Mapping, Sequence
from itertools import compress, islice
from typing import Any, NamedTuple

import numpy as np

from declops.base import trees
from declops.base.dtypes import is_float
from declops.base.errors import OpError, Status
from declops.graph.autodiff import function_vjp, placed
from declops.graph.effects import as_kind
from declops.graph.ir import AbstractValue, Operation
from declops.graph.traced import Kind, Traced, aval_of, kind_of
from declops.graph.tracing import ListFunction, Translator, apply, current_tracer, is_symbolic


class _Late(Operation):
    """Its function takes arrays, and for its gradient traced values whose contents are known."""

    def __init__(
        self, name: str, function: ListFunction, avals: list[AbstractValue], translator: Translator
    ) -> None:
        self.name, self._function, self._avals = name, function, avals
        self._translator = translator

    def infer(self, inputs: Sequence[Any]) -> list[AbstractValue]:
        return self._avals

    def run(self, inputs: Sequence[Any]) -> Sequence[Any]:
        return _results(self._function, inputs, self._avals)

    def gradients(
        self,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        grads: Sequence[Any],
        wanted: list[bool],
    ) -> Sequence[Any]:
        return late_gradients(self.name, self._translator, self._function, inputs, grads, wanted)


def _results(
    function: ListFunction, inputs: Sequence[Any], avals: list[AbstractValue]
) -> list[Any]:
    pairs = zip(function(list(inputs)), avals, strict=True)
    return [y if y is None else np.array(y, aval.dtype) for y, aval in pairs]


def late(
    name: str, function: ListFunction, inputs: Sequence[Any], avals: list[AbstractValue]
) -> Sequence[Any]:
    if tracer := current_tracer():
        return apply(_Late(name, function, avals, tracer.translator), inputs)
    return _results(function, inputs, avals)


def late_rule(
    name: str,
    rule: ListFunction,
    inputs: Sequence[Any],
    others: Sequence[Any],
    wanted: Sequence[bool],
) -> list[Any]:
    """Put off a rule that takes the inputs and the others, and gives a gradient or None for each
    input. If a wanted input turns out to be absent, so is its gradient."""

    def dense(values: list[Any]) -> list[Any]:
        pairs = compress(zip(values, rule(values), strict=False), wanted)
        return [np.zeros_like(x) if grad is None and x is not None else grad for x, grad in pairs]

    avals = [aval_of(x).of_gradient for x in compress(inputs, wanted)]
    return placed(late(f"gradient of {name}", dense, [*inputs, *others], avals), wanted)


def late_gradients(
    name: str,
    translator: Translator,
    function: ListFunction,
    inputs: Sequence[Any],
    grads: Sequence[Any],
    wanted: Sequence[bool],
) -> list[Any]:
    """The gradients of a function that can be traced only with contents."""
    count = len(wanted)

    def rule(values: list[Any]) -> list[Any]:
        given, seeds = values[:count], values[count:]
        dtypes = [aval_of(x).dtype for x in given]
        floats = [
            yes and t is not None and is_float(t) for t, yes in zip(dtypes, wanted, strict=True)
        ]
        return function_vjp(translator, function, given, floats)[1](seeds)

    return late_rule(name, rule, inputs, grads, wanted)


def _parts_of(leaf: Any) -> tuple[Any, ...]:
    return (leaf.start, leaf.stop, leaf.step) if type(leaf) is slice else (leaf,)


def put_off(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], like: Any
) -> Any:
    """A call of one of NumPy's functions. `like` is a tree with a leaf for each of its results; if
    that is traced, it also tells the result's shape and type."""
    leaves, structure = trees.flatten((args, kwargs))
    parts = [part for leaf in leaves for part in _parts_of(leaf)]
    inputs = {k: x for k, x in enumerate(parts) if is_symbolic(x) or type(x) is np.ndarray}
    samples, nesting = trees.flatten(like)
    kinds = {k: kind_of(x) for k, x in inputs.items()}
    fixed = [None if k in inputs else x for k, x in enumerate(parts)]
    call = _Call(function, structure, [type(x) is slice for x in leaves], fixed, kinds, nesting)
    avals = [y.aval if type(y) is Traced else AbstractValue() for y in samples]
    outputs = late(function.__name__, call.on, [*inputs.values()], avals)
    return trees.unflatten(nesting, map(as_kind, outputs, map(kind_of, samples)))


class _Call(NamedTuple):
    """It holds no traced value, since a graph keeps it."""

    function: Callable[..., Any]
    structure: trees.Structure
    is_slice: list[bool]  # for each leaf
    fixed: list[Any]  # the leaves' parts, with None for each input
    kinds: dict[int, Kind]  # of the inputs, by their places among those
    nesting: trees.Structure  # of the results

    def on(self, values: list[Any]) -> list[Any]:
        given = dict(zip(self.kinds, map(as_kind, values, self.kinds.values()), strict=True))
        parts = (given.get(k, x) for k, x in enumerate(self.fixed))
        leaves = [slice(*islice(parts, 3)) if yes else next(parts) for yes in self.is_slice]
        args, kwargs = trees.unflatten(self.structure, leaves)
        results = trees.leaves_like(self.nesting, self.function(*args, **kwargs))
        if results is None:
            message = f"the number of the results of {self.function.__name__} depends on values"
            raise OpError(Status.BAD_GRAPH, message)
        return results
