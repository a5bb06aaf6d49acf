"""The table, and the two ways into it.

A kernel's *seeds* are its inputs whose names start with "grad", and its others are the *primals*.
The gradients of its own outputs are the *directions*: each has the shape of a primal, or is None.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from declops.base.layouts import Shape, resolve_axes
from declops.graph.autodiff import function_vjp, placed
from declops.graph.op_calls import as_traced
from declops.graph.tracing import Translator
from declops.op import Op
from declops.ops.common.gradient_rules import masked, unbroadcast
from declops.schema.descriptor import InputKind, Operand
from declops.schema.inputs import operands_for

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Kernel(NamedTuple):
    op: Op[Any]
    arguments: Mapping[str, Any]
    translator: Translator

    def arguments_for(self, x: Any) -> Mapping[str, Any]:
        """With `axis` as NumPy takes it: without repeats, and with none for a 0-d array."""
        if (axis := self.arguments.get("axis")) is None:
            return self.arguments
        axes = resolve_axes(np.atleast_1d(axis).tolist(), x.ndim, repeats=True) if x.ndim else ()
        return {**self.arguments, "axis": axes[0] if axes and type(axis) is int else axes}

    def operands(self, inputs: Sequence[Any]) -> Sequence[Operand]:
        return operands_for(self.op.descriptor, len(inputs))

    def are_primals(self, inputs: Sequence[Any]) -> list[bool]:
        return [not each.name.startswith("grad") for each in self.operands(inputs)]


class Seeded(NamedTuple):
    """What a tangent knows of its kernel."""

    op: Any
    seed_shape: Shape


# rule(kernel, inputs, directions, wanted) gives a gradient or None for each input.
Rule: TypeAlias = Callable[[Kernel, Sequence[Any], Sequence[Any], Sequence[bool]], Sequence[Any]]
RULES: dict[str, Rule] = {}


def _traced(items: Sequence[Any]) -> list[Any]:
    return [as_traced(x) if type(x) is np.ndarray else x for x in items]


def _fitted(seed: Any, y: Any) -> Any:
    """A seed may have one element for all, and may keep or drop reduced axes."""
    if seed is None or seed.size == y.size:
        return seed if seed is None else seed.reshape(y.shape)
    return np.broadcast_to(seed.reshape(()) if seed.size == 1 else seed, y.shape)


def times(direction: Any, slope: Any) -> Any:
    """0 where the direction is, even if the slope is not finite."""
    return masked(direction * slope, direction)


def tangent(*names: str, is_flat: bool = False) -> Callable[[_Function], _Function]:
    """Enter `function(kernel, directions, *primals, **arguments)`, the change of the forward op's
    result along the directions. If it `is_flat`, that change does not vary with the primals.

    The kernel is the transpose of this, so the seed's gradient is the change itself, and the
    primals' gradients are those of the change.
    """

    def enter(function: _Function) -> _Function:
        def rule(kernel: Kernel, inputs: Any, directions: Any, wanted: Any) -> list[Any]:
            are_primals = kernel.are_primals(inputs)
            primals, seed = list(compress(inputs, are_primals)), inputs[are_primals.index(False)]

            def change(values: list[Any]) -> list[Any]:
                seeded, arguments = Seeded(kernel.op, seed.shape), kernel.arguments_for(inputs[0])
                return [function(seeded, directions, *values, **arguments)]

            varying = list(compress(wanted, are_primals))
            if is_flat or not any(varying):
                (y,), found = change(primals), [None] * len(inputs)
            else:
                (y,), backward = function_vjp(kernel.translator, change, primals, varying)
                found = placed(backward([_fitted(seed, y)]), are_primals)
            total = (
                y.sum() if seed.size == 1 else y if seed.size == y.size else unbroadcast(y, seed)
            )
            found[are_primals.index(False)] = total.reshape(seed.shape)
            return found

        RULES.update(dict.fromkeys(names, rule))
        return function

    return enter


def definition(*names: str) -> Callable[[_Function], _Function]:
    """Enter `function(*primals, **arguments)`, the forward op in simpler ones, with a result for
    each seed. The kernel's outputs must be the gradients of its float primals, in order."""

    def enter(function: _Function) -> _Function:
        def rule(kernel: Kernel, inputs: Any, directions: Any, wanted: Any) -> list[Any]:
            are_primals = kernel.are_primals(inputs)
            operands = compress(zip(kernel.operands(inputs), inputs, strict=True), are_primals)
            floats = {k: x for k, (each, x) in enumerate(operands) if each.kind is InputKind.FLOATS}
            if len(directions) < len(floats):  # no output stands for an absent input
                floats = {k: x for k, x in floats.items() if x is not None}
            along = {
                k: direction.reshape(x.shape)
                for (k, x), direction in zip(floats.items(), directions, strict=False)
                if x is not None and direction is not None
            }

            def forward(primals: list[Any]) -> Sequence[Any]:
                results = function(*_traced(primals), **kernel.arguments_for(inputs[0]))
                return results if isinstance(results, list | tuple) else [results]

            def decomposed(values: list[Any]) -> list[Any]:
                primals = list(compress(values, are_primals))
                seeds = [
                    x for x, is_primal in zip(values, are_primals, strict=True) if not is_primal
                ]
                varying = [k in along for k in range(len(primals))]
                results, backward = function_vjp(kernel.translator, forward, primals, varying)
                return list(compress(backward(list(map(_fitted, seeds, results))), varying))

            return function_vjp(kernel.translator, decomposed, inputs, wanted)[1]([*along.values()])

        RULES.update(dict.fromkeys(names, rule))
        return function

    return enter
