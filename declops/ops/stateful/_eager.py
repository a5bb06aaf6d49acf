"""Ops that have no plan, because their inputs or results are lists and functions."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from declops.base.errors import OpError, Status, require
from declops.base.memory import Memory, MemoryDesc, desc_of
from declops.calls import dispatch
from declops.calls.call import Call, RawCall
from declops.calls.outputs import announce_writes, as_target, copy_into, requested_outputs
from declops.op import Op
from declops.schema.expansion import call_planner

_Result = TypeVar("_Result", covariant=True)


class EagerOp(Op[_Result]):
    """An op whose body runs at each call, on real values: an `Object` input as it was passed, and
    any other as an ndarray. Its results need not be arrays, so they cannot be described or
    written to `out=`."""

    _has_plan = False
    _gives_arrays = False

    def _find_handler(self, values: Sequence[Any]) -> Callable[..., Sequence[Any]] | None:
        """What takes the call over, if anything does: see `dispatch.find_handler`."""
        return dispatch.find_handler(values, is_stateful=True)

    def _compute(self, call: Call) -> list[Any]:
        """The body's outputs."""
        arrays = [np.asarray(x) if type(x) is Memory else x for x in call.with_arrays().inputs]
        return call_planner(self.descriptor, arrays, call.arguments)

    def _run(self, raw: RawCall) -> Sequence[Any]:
        call, outputs = self._resolve(raw), raw.outputs
        handler = self._find_handler(call.inputs)
        require(not raw.inplace, Status.BAD_OUTPUT, "this op cannot run in place")
        if outputs is not None and (handler or not self._gives_arrays):
            raise OpError(Status.BAD_OUTPUT, "out= is only for results that are plain arrays")
        if handler:
            return handler(self, call.inputs, call.arguments, raw.rng)
        results = self._compute(call)
        return results if outputs is None else self._write_outputs(results, outputs)

    def _write_outputs(self, results: Sequence[Any], outputs: Any) -> list[Any]:
        requested = requested_outputs(self.descriptor, len(results), (), outputs, False)
        targets = [
            y if supplied is None else as_target(supplied, desc_of(y), f"output {k}")
            for k, (y, supplied) in enumerate(zip(results, requested, strict=True))
        ]
        written = list(map(copy_into, targets, results))
        announce_writes(requested)
        return written

    def _infer(self, call: Call) -> list[MemoryDesc | None]:
        message = "its result need not be an array, and so has no descriptor"
        require(self._gives_arrays, Status.BAD_OUTPUT, message)
        message = "the shapes depend on the inputs' values, so pass those and not descriptors"
        require(not any(isinstance(x, MemoryDesc) for x in call.inputs), Status.BAD_INPUT, message)
        return [desc_of(y) for y in self._compute(call)]


class EagerArrayOp(EagerOp[_Result]):
    """An eager op that changes nothing and gives only arrays."""

    _gives_arrays = True
