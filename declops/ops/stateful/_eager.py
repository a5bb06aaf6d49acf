"""Ops that have no plan, because their inputs or results are lists and functions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from declops.base.errors import OpError, Status, require
from declops.base.memory import Memory, MemoryDesc, desc_of
from declops.calls import dispatch
from declops.calls.executor import check_options
from declops.calls.outputs import announce_writes, as_target, copy_into, requested_outputs
from declops.op import Op
from declops.schema.arguments import resolve_arguments
from declops.schema.context import Request
from declops.schema.expansion import call_planner
from declops.schema.inputs import arrange, as_arrays

_Result = TypeVar("_Result", covariant=True)


class EagerOp(Op[_Result]):
    """An op whose body runs at each call, on real values: an `Object` input as it was passed, and
    any other as an ndarray. Its results need not be arrays, so they cannot be described or
    written to `out=`."""

    _has_plan = False
    _gives_arrays = False

    def _arrange(self, inputs: Any, named: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        return arrange(self.descriptor, inputs, named)

    def _find_handler(self, values: Sequence[Any]) -> Callable[..., Sequence[Any]] | None:
        """What takes the call over, if anything does: see `dispatch.find_handler`."""
        return dispatch.find_handler(values, is_stateful=True)

    def _compute(self, values: Sequence[Any], arguments: Mapping[str, Any]) -> list[Any]:
        """The body's outputs for arranged inputs."""
        arrays = as_arrays(self.descriptor, values)
        return call_planner(
            self, [np.asarray(x) if type(x) is Memory else x for x in arrays], arguments
        )

    def _run(self, request: Request) -> Sequence[Any]:
        inputs, t_args, i_args, named, outputs, inplace, rng, _ = request
        values, named = self._arrange(inputs, named)
        arguments = resolve_arguments(self.descriptor, t_args, i_args, named)
        check_options(request)
        handler = self._find_handler(values)
        require(not inplace, Status.BAD_OUTPUT, "this op cannot run in place")
        if outputs is not None and (handler or not self._gives_arrays):
            raise OpError(Status.BAD_OUTPUT, "out= is only for results that are plain arrays")
        if handler:
            return handler(self, values, arguments, rng)
        results = self._compute(values, arguments)
        return results if outputs is None else self._deliver(results, outputs)

    def _deliver(self, results: Sequence[Any], outputs: Any) -> list[Any]:
        wishes = requested_outputs(self.descriptor, len(results), (), outputs, False)
        targets = [
            y if wish is None else as_target(wish, desc_of(y), f"output {k}")
            for k, (y, wish) in enumerate(zip(results, wishes, strict=True))
        ]
        delivered = list(map(copy_into, targets, results))
        announce_writes(wishes)
        return delivered

    def _infer(
        self, inputs: Sequence[Any], arguments: Mapping[str, Any]
    ) -> list[MemoryDesc | None]:
        message = "its result need not be an array, and so has no descriptor"
        require(self._gives_arrays, Status.BAD_OUTPUT, message)
        message = "the shapes depend on the inputs' values, so pass those and not descriptors"
        require(not any(isinstance(x, MemoryDesc) for x in inputs), Status.BAD_INPUT, message)
        return [desc_of(y) for y in self._compute(inputs, arguments)]


class EagerArrayOp(EagerOp[_Result]):
    """An eager op that changes nothing and gives only arrays."""

    _gives_arrays = True
