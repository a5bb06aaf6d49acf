"""Reverse-mode differentiation of a trace."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

from declops.base.dtypes import DType, is_float
from declops.graph.ir import Trace, Value, look_up, values_in
from declops.graph.traced import aval_of
from declops.graph.tracing import (
    ListFunction,
    Translator,
    current_tracer,
    parameter_for,
    replay,
    same_scope,
    trace_with,
)
from declops.registry import registry


def is_floating(item: Any) -> bool:
    """Whether it is a float, or of a type that is not known yet and so may be one."""
    dtype = aval_of(item).dtype
    return item is not None and (dtype is None or is_float(dtype))


def vjp(
    traced: Trace, inputs: Sequence[Any], wanted: Sequence[bool]
) -> tuple[list[Any], Callable[[Sequence[Any]], list[Any]]]:
    """The trace's outputs, and a function from their gradients to those of the wanted inputs.

    On arrays this computes, and on traced values it records.
    """
    known = replay(traced, inputs)
    targets = [value for value, yes in zip(traced.inputs, wanted, strict=True) if yes]
    varying, is_in_a_list = set(targets), False
    for node in traced.nodes:
        if not varying.isdisjoint(values_in(node.inputs)):
            varying.update(value for value in node.outputs if is_floating(known[value]))
            is_in_a_list |= node.operation.uses_lists
        elif is_in_a_list and node.operation.uses_lists:  # it may read what was put there
            varying.update(value for value in node.outputs if is_floating(known[value]))

    def backward(seeds: Sequence[Any]) -> list[Any]:
        totals: dict[Value, Any] = {}

        def add(items: Sequence[Any], grads: Sequence[Any]) -> None:
            for item, grad in zip(items, grads, strict=True):
                if grad is not None and isinstance(item, Value) and item in varying:
                    grad = _as_gradient_of(known[item], grad)
                    totals[item] = registry["add"](totals[item], grad) if item in totals else grad

        def total_or_zero(value: Value) -> Any:
            if value in totals or not is_floating(known[value]):
                return totals.get(value)
            return _as_gradient_of(known[value], registry["zeros_as"](known[value]))

        add(traced.outputs, seeds)
        for node in reversed(traced.nodes):
            if any(value in totals for value in node.outputs):
                needs = [isinstance(x, Value) and x in varying for x in node.inputs]
                with same_scope(node):
                    given, made = look_up(node.inputs, known), look_up(node.outputs, known)
                    total = totals.get if node.operation.skips_zeros else total_or_zero
                    grads = list(map(total, node.outputs))
                    add(node.inputs, node.operation.gradients(given, made, grads, needs))
        return list(map(total_or_zero, targets))

    return look_up(traced.outputs, known), backward


def function_vjp(
    translator: Translator, function: ListFunction, inputs: Sequence[Any], wanted: Sequence[bool]
) -> tuple[list[Any], Callable[[Sequence[Any]], list[Any]]]:
    """As `vjp`, for a function that is yet to be traced. Other inputs than the wanted get None."""
    primals = list(compress(inputs, wanted))

    def of_primals(values: list[Any]) -> Sequence[Any]:
        pending = iter(values)
        return function(
            [next(pending) if yes else x for x, yes in zip(inputs, wanted, strict=True)]
        )

    parameters = list(map(parameter_for, primals))
    traced, captured, _ = trace_with(translator, of_primals, parameters, primals)
    others = list(map(tracer.wrap, captured)) if (tracer := current_tracer()) else []
    outputs, backward = vjp(traced, primals + others, [True] * len(primals) + [False] * len(others))
    return outputs, lambda grads: placed(backward(grads), wanted)


def placed(items: Sequence[Any], places: Sequence[bool]) -> list[Any]:
    """Undo `itertools.compress`, with None in the gaps."""
    pending = iter(items)
    return [next(pending) if yes else None for yes in places]


def _as_gradient_of(value: Any, grad: Any) -> Any:
    return in_type(aval_of(value).of_gradient.dtype, grad)


def in_type(dtype: DType | None, grad: Any) -> Any:
    is_other = dtype is not None and dtype != aval_of(grad).dtype
    return registry["cast"](grad, dtype=dtype) if is_other else grad
