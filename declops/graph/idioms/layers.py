"""SiLU, GELU, softmax, and the layer and RMS norms."""

import functools
from collections.abc import Callable, Iterable
from math import pi, prod, sqrt
from typing import Any

import numpy as np

from declops.base.layouts import Shape
from declops.graph.idioms.reading import (
    ONE,
    Match,
    Monomial,
    Polynomial,
    Reader,
    Writer,
    are_close,
    power,
    times,
)
from declops.graph.ir import Node, Value, shape_of
from declops.graph.op_calls import call_of
from declops.registry import registry

_MIN_NORMALISED = 8  # shorter rows are quicker as a chain of simple steps


def _best(at: Callable[[Node], Match | None], nodes: Iterable[Node]) -> Match | None:
    """The match with the least left over, and of equals the one that replaces the most."""
    best = None
    for match in filter(None, map(at, reversed([*nodes]))):
        best = match if not best or match.leftover < best.leftover else best
        if not best.leftover:
            break
    return best


def _variable(reader: Reader, polynomial: Polynomial, dtype: Any) -> Value | None:
    keys = {key for monomial in polynomial for key, _ in monomial}
    x = reader.items[keys.pop()] if len(keys) == 1 else None
    return x if type(x) is Value and x.aval.dtype == dtype else None


def _activation(
    reader: Reader, start: Node, form: Polynomial, write: Callable[[Writer], Value]
) -> Match | None:
    """Where what follows `start` is `form` times some other factors."""
    dtype = start.outputs[0].aval.dtype
    leading = max(form, key=len)

    def at(node: Node) -> Match | None:
        found = reader.result(node)
        longest = max(found, key=len)
        others, number = times(longest, leading, -1), found[longest] / form[leading]
        expected = {times(monomial, others): factor * number for monomial, factor in form.items()}
        if any(exponent != 1 for _, exponent in others) or not are_close(found, expected, dtype):
            return None
        factors = [reader.items[key] for key, _ in others]
        if number != 1:
            factors.append(np.array(number, dtype))
        multiply = registry["multiply"]
        return Match(
            node.outputs[0],
            lambda add: functools.reduce(functools.partial(add, multiply), factors, write(add)),
            len(factors),
        )

    return _best(at, reader.onward(start.outputs[0]))


def _gelu(reader: Reader, start: Node) -> Match | None:
    (gate,), argument = start.outputs, reader.operand(start)
    if not (x := _variable(reader, argument, gate.aval.dtype)):
        return None
    approximate, expected = "none", {power(x): sqrt(0.5)}
    if start.name == "tanh":
        approximate = "tanh"
        expected = {power(x): sqrt(2 / pi), power(x, 3): 0.044715 * sqrt(2 / pi)}
    if not are_close(argument, expected, gate.aval.dtype):
        return None
    form = {power(x): 0.5, power(x) | power(gate): 0.5}
    return _activation(
        reader, start, form, lambda add: add(registry["gelu"], x, approximate=approximate)
    )


def _silu(reader: Reader, start: Node) -> Match | None:
    argument, gate = reader.operand(start), power(start.outputs[0])
    x = _variable(reader, argument, start.outputs[0].aval.dtype)
    if not x or argument != {power(x): 1 if start.name == "sigmoid" else -1}:
        return None
    if start.name == "exp":
        total = next(reader.onward(start.outputs[0]), None)
        if not total or reader.result(total) != {ONE: 1, gate: 1}:
            return None
        gate = power(total.outputs[0], -1)
    return _activation(reader, start, {power(x) | gate: 1}, lambda add: add(registry["silu"], x))


def _softmax(reader: Reader, start: Node) -> Match | None:
    """Only with the maximum taken off, since without that large numbers give NaN."""
    powers = start.inputs[0]
    raising = reader.maker(powers, "exp")
    x, axes = reader.minus_own("reduce_max", raising and raising.inputs[0])
    if not axes or len(axes) > 1 or reader.reduced_axes(start) != axes or reader.users(powers) != 2:
        return None
    for node in reader.onward(start.outputs[0]):
        if reader.result(node) == {power(powers) | power(start.outputs[0], -1): 1}:
            return Match(node.outputs[0], lambda add: add(registry["softmax"], x, axis=axes[0]))
    return None


def _parameter(reader: Reader, monomial: Monomial, shape: Shape) -> Any:
    """The item, if the monomial is one that varies along just the normalised axes."""
    if [exponent for _, exponent in monomial] != [1]:
        return None
    item = reader.items[min(monomial)[0]]
    own = shape_of(item)
    return item if own[-len(shape) :] == shape and prod(own) == prod(shape) else None


def _norm(reader: Reader, start: Node) -> Match | None:
    (spread,), axes, whole = start.outputs, reader.reduced_axes(start), shape_of(start.inputs[0])
    shape = whole[axes[0] :] if axes else ()
    if not axes or len(shape) != len(axes) or prod(shape) < _MIN_NORMALISED:
        return None
    dtype, squares, share = spread.aval.dtype, reader.operand(start), 1.0
    if start.name == "reduce_variance":
        if call_of(start).arguments["bias_corrected"]:
            return None
        x, deviations = start.inputs[0], None
    else:
        x = deviations = _variable(reader, squares, dtype)
        if not x or squares != {power(x, 2): 1}:
            return None
        share = 1 if start.name == "reduce_mean" else 1 / prod(shape)
    nodes = list(reader.onward(spread))
    if not (total := next((node for node in nodes if ONE in reader.result(node)), None)):
        return None
    epsilon = (under_root := reader.result(total))[ONE]
    if epsilon <= 0 or not are_close(under_root, {ONE: epsilon, power(spread): share}, dtype):
        return None

    def is_normalised(item: Any) -> bool:
        origin, own = reader.minus_own("reduce_mean", item)
        return item is deviations if deviations else origin is x and own == axes

    def at(node: Node) -> Match | None:
        found, root = reader.result(node), power(total.outputs[0], -0.5)
        main, *rest = sorted(found, key=lambda monomial: not root <= monomial)
        top = next((reader.items[key] for key, _ in main if is_normalised(reader.items[key])), None)
        is_unscaled = len(rest) <= 1 and set(found.values()) == {1}
        if top is None or not root | power(top) <= main or not is_unscaled:
            return None
        origin, own = reader.minus_own("reduce_mean", top)
        name, source = ("layer_norm", origin) if own == axes else ("rms_norm", top)
        terms = [main - root - power(top), *rest]
        parameters = [_parameter(reader, each, shape) for each in terms]
        is_lost = any(term and item is None for term, item in zip(terms, parameters, strict=True))
        if is_lost or (rest and (name == "rms_norm" or not rest[0])):
            return None

        def write(add: Writer) -> None:
            flat = [y if y is None else add.view(y, ("reshape", shape)) for y in parameters]
            add(registry[name], source, *flat, axis=axes, epsilon=epsilon)

        return Match(node.outputs[0], write)

    return _best(at, nodes)


IDIOMS: dict[str, Callable[[Reader, Node], Match | None]] = {
    "erf": _gelu,
    "tanh": _gelu,
    "sigmoid": _silu,
    "exp": _silu,
    "reduce_mean": _norm,
    "reduce_variance": _norm,
    "reduce_sum": lambda reader, start: _softmax(reader, start) or _norm(reader, start),
}
