"""Control flow: ops that take Python functions among their inputs.

On arrays they run at once. Operands, state and results are arrays, `NDArrayList`s, or trees of
these, and an array result that would share memory with an operand is a copy. A predicate is a
`bool` or an array of one element, true if it is not zero. Exceptions from the functions pass
through. `execute` gives the members of a tuple as the outputs, and any other result as the only
one.

In libnd4j, these are markers for its graph executor, which name scopes by number.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from declops.base.arrays import as_array
from declops.base.errors import OpError, Status, require
from declops.base.trees import leaves, tree_map
from declops.calls.call import Call, RawCall
from declops.declaration import declare
from declops.ops.stateful._eager import EagerOp
from declops.schema.annotations import Object


class _LogicOp(EagerOp[Any]):
    """Its body gives one tree of results. So does a handler, as its only output."""

    def _find_handler(self, values: Sequence[Any]) -> Callable[..., Sequence[Any]] | None:
        return super()._find_handler(leaves(values))

    def _compute(self, call: Call) -> list[Any]:
        operands = [x for x in leaves(call.inputs) if isinstance(x, np.ndarray)]

        def unshared(y: Any) -> Any:
            is_array = isinstance(y, np.ndarray)
            shared = is_array and any(y is x or np.may_share_memory(y, x) for x in operands)
            return y.copy() if shared else y

        return [tree_map(unshared, self._planner(*call.inputs))]

    def __call__(
        self, /, *inputs: Any, out: Any = None, inplace: bool = False, rng: Any = None, **named: Any
    ) -> Any:
        try:
            return super()._run(RawCall(inputs, (), (), named, out, inplace, rng))[0]
        except OpError as error:  # one from within the functions keeps its own op's name
            error._op_name = error._op_name or self.name
            raise

    def _run(self, raw: RawCall) -> Sequence[Any]:
        (result,) = super()._run(raw)
        return result if isinstance(result, tuple) else [result]


logic = partial(declare, family="logic", kernel="composite", outputs=["*results"], op_type=_LogicOp)


def require_functions(**functions: Any) -> None:
    for name, function in functions.items():
        if not callable(function):
            message = f"{name} must be a function, not {type(function).__name__}"
            raise OpError(Status.BAD_INPUT, message)


def _is_true(predicate: Any, name: str) -> bool:
    array = as_array(predicate, name)
    if array.size != 1:
        raise OpError(Status.BAD_SHAPE, f"{name} must have one element, not shape {array.shape}")
    return bool(array)


def next_state(result: Any, state: Sequence[Any]) -> tuple[Any, ...]:
    """What the body of a loop returned, as a tuple of as many values as it took."""
    is_sequence = isinstance(result, list | tuple)
    if len(state) == 1 and result is not None and isinstance(state[0], list | tuple):
        return (result,)
    values = tuple(result) if is_sequence else () if result is None else (result,)
    if len(values) != len(state):
        message = f"body_fn took {len(state)} value(s), but returned {len(values)}"
        raise OpError(Status.BAD_INPUT, message)
    return values


def _bare_if_one(values: tuple[Any, ...]) -> Any:
    return values[0] if len(values) == 1 else values


@logic("Conditional", aliases=["cond"])
def conditional(pred: Object, true_fn: Object, false_fn: Object, *operands: Object) -> Any:
    """`true_fn(*operands)` if `pred` is true, else `false_fn(*operands)`. The other does not run.

    >>> ops.Conditional(False, ops.add, ops.subtract, [5, 6], 1)
    array([4, 5])
    """
    require_functions(true_fn=true_fn, false_fn=false_fn)
    return (true_fn if _is_true(pred, "pred") else false_fn)(*operands)


@logic("While", aliases=["while"])
def while_(cond_fn: Object, body_fn: Object, *state: Object) -> Any:
    """The last state, of a loop that replaces it by `body_fn(*state)` while `cond_fn(*state)`.

    The body and the op return one state value bare, and several as a tuple.

    >>> ops.While(lambda x: x < 100, lambda x: ops.multiply(x, 2), np.array(3))
    array(192)
    """
    require_functions(cond_fn=cond_fn, body_fn=body_fn)
    require(state, Status.BAD_INPUT, "at least one state value is needed")
    while _is_true(cond_fn(*state), "the result of cond_fn"):
        state = next_state(body_fn(*state), state)
    return _bare_if_one(state)


@logic("Scope", aliases=["scope"])
def scope(fn: Object, *operands: Object) -> Any:
    """`fn(*operands)`. In a graph it groups the nodes of `fn` under that function's name.

    >>> ops.Scope(ops.add, [5, 6], 1)
    array([6, 7])
    """
    require_functions(fn=fn)
    return fn(*operands)


@logic("Return", aliases=["return"])
def return_(*values: Object) -> Any:
    """Its one value, or a tuple of several: `return ops.Return(a, b)` means `return a, b`.

    >>> ops.Return(np.array(1), np.array(2))
    (array(1), array(2))
    """
    require(values, Status.BAD_INPUT, "at least one value is needed")
    return _bare_if_one(values)
