"""Running a function on traced values, and noting the operations that it applies."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from declops.base.arrays import PYTHON_SCALARS
from declops.base.dtypes import DType
from declops.base.errors import OpError, Status
from declops.base.layouts import Shape
from declops.calls import dispatch
from declops.graph.ir import AbstractValue, Node, Operation, Trace, Value, look_up, values_in
from declops.op import Op
from declops.ops.common.indexing import getitem, plain_key
from declops.planning.symbolic import SymbolicArray, spread
from declops.registry import registry

# How a call, as (op, inputs, arguments, rng), becomes operations. It gives the call's outputs.
Translate: TypeAlias = Callable[[Op[Any], Sequence[Any], Mapping[str, Any], Any], Sequence[Any]]


class Traced(Value, SymbolicArray):
    """What a function gets in place of an array while it is compiled or differentiated."""

    __slots__ = ("tracer",)

    def __init__(self, aval: AbstractValue, origin: str, tracer: "Tracer") -> None:
        super().__init__(aval, origin)
        self.tracer = tracer

    def __declops_call__(
        self, op: Op[Any], inputs: Sequence[Any], arguments: Mapping[str, Any], rng: Any
    ) -> Sequence[Any]:
        tracer = current_tracer()
        if tracer is None:
            raise _escaped()
        return tracer.__declops_call__(op, inputs, arguments, rng)

    def __repr__(self) -> str:
        return f"<traced {self.aval}>"

    @property
    def shape(self) -> Shape:
        if self.aval.shape is None:
            message = f"the shape and type of this result of {self.origin} are known only when"
            raise OpError(Status.BAD_GRAPH, f"{message} the graph runs, since values decide them")
        return self.aval.shape

    @property
    def dtype(self) -> DType:
        assert self.shape is not None and self.aval.dtype is not None
        return self.aval.dtype

    def permuted(self, axes: Sequence[int]) -> Any:
        return registry["transpose"](self, axis=tuple(axes))

    def reshaped(self, shape: Sequence[int]) -> Any:
        return registry["reshape"](self, shape=tuple(shape))

    def broadcast_to(self, shape: Sequence[int]) -> Any:
        return registry["tile_to_shape"](self, shape=tuple(shape))

    def astype(self, dtype: Any) -> Any:
        return registry["cast"](self, dtype=dtype)

    def __getitem__(self, key: Any) -> Any:
        return getitem(self, key=plain_key(key))

    # These two do not ask for the shape, which may be known only when the graph runs.

    def reshape(self, *shape: Any) -> Any:
        return self.reshaped(spread(shape))

    def transpose(self, *axes: Any) -> Any:
        return self.permuted(spread(axes)) if axes else registry["transpose"](self)

    def __bool__(self) -> NoReturn:
        message = "a traced value is neither true nor false until the graph runs, so Python's"
        raise OpError(
            Status.BAD_GRAPH, f"{message} `if` cannot test it; use ops.Conditional or While"
        )

    def _refuse_contents(self, *_: Any, **__: Any) -> NoReturn:
        message = (
            "a traced value has no contents yet: compute on it with ops, and for a plain number"
        )
        raise OpError(Status.BAD_GRAPH, f"{message} let the function close over it instead")

    __array__ = __float__ = __int__ = __index__ = item = tolist = _refuse_contents


def _escaped() -> OpError:
    message = "a traced value was kept and used after its function returned; return it instead"
    return OpError(Status.BAD_GRAPH, message)


class Tracer:
    """The trace under way. A value of an enclosing one that it meets becomes a further input."""

    def __init__(self, translate: Translate) -> None:
        self._translate = translate
        self.outer = current_tracer()
        self.nodes: list[Node] = []
        self.captured: dict[Value, Traced] = {}
        self.lists: dict[int, tuple[Any, Traced]] = {}  # each closed-over list, and its copy
        self.scope: tuple[str, ...] = ()

    def __declops_call__(
        self, op: Op[Any], inputs: Sequence[Any], arguments: Mapping[str, Any], rng: Any
    ) -> Sequence[Any]:
        return self._translate(op, inputs, arguments, rng)

    def own(self, item: Any) -> Any:
        """A value of this trace, or a constant that nobody else can change."""
        if isinstance(item, np.ndarray):
            return _frozen(item)
        if not isinstance(item, Traced) or item.tracer is self:
            return item
        if self.outer is None:
            raise _escaped()
        if item not in self.captured:
            self.outer.own(item)
            self.captured[item] = Traced(item.aval, item.origin, self)
        return self.captured[item]

    def record(self, operation: Operation, inputs: Sequence[Any]) -> list[Traced]:
        inputs = list(map(self.own, inputs))
        outputs = [Traced(aval, operation.name, self) for aval in operation.infer(inputs)]
        self.nodes.append(Node(operation, inputs, outputs, self.scope))
        return outputs

    @contextlib.contextmanager
    def inside(self, *names: str) -> Iterator[None]:
        outside, self.scope = self.scope, (*self.scope, *names)
        try:
            yield
        finally:
            self.scope = outside


class _Frozen(bytearray):
    """The memory of a constant, whose type says that it need not be copied again."""


def _frozen(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    if isinstance(array.base, _Frozen):
        return array
    strides = np.empty_like(array).strides
    copy = np.ndarray(array.shape, array.dtype, _Frozen(array.nbytes), 0, strides)
    copy[...] = array
    copy.flags.writeable = False
    return copy


def current_tracer() -> Tracer | None:
    tracer: Tracer | None = dispatch.ambient.get()
    return tracer


def apply(operation: Operation, inputs: Sequence[Any]) -> Sequence[Any]:
    """Record the operation if it has to wait for the graph to run, and else run it now."""
    tracer = current_tracer()
    if tracer and (operation.is_stateful or values_in(inputs)):
        return tracer.record(operation, inputs)
    return operation.run(inputs)


def aval_of(item: Any) -> AbstractValue:
    if isinstance(item, Value):
        return item.aval
    if type(item) in PYTHON_SCALARS:
        return AbstractValue((), np.result_type(type(item)), is_weak=True)
    return (
        AbstractValue(item.shape, item.dtype)
        if isinstance(item, np.ndarray | np.generic)
        else AbstractValue()
    )


def trace_with(
    translate: Translate,
    function: Callable[[list[Any]], Sequence[Any]],
    avals: Sequence[AbstractValue],
) -> tuple[Trace, list[Value]]:
    """Trace a function from a list to a list. Also gives the values of enclosing traces that it
    used, which the trace takes as further inputs."""
    tracer = Tracer(translate)
    inputs = [Traced(aval, "an argument", tracer) for aval in avals]
    token = dispatch.ambient.set(tracer)
    try:
        outputs = list(map(tracer.own, function(inputs)))
    finally:
        dispatch.ambient.reset(token)
    whole = Trace([*inputs, *tracer.captured.values()], tracer.nodes, outputs)
    return whole.pruned(), list(tracer.captured)


def replay(traced: Trace, inputs: Sequence[Any]) -> dict[Value, Any]:
    """Apply a trace's operations to other inputs, be they arrays or traced. Gives every value."""
    known = dict(zip(traced.inputs, inputs, strict=True))
    for node in traced.nodes:
        with same_scope(node):
            outputs = apply(node.operation, look_up(node.inputs, known))
        known.update(zip(node.outputs, outputs, strict=True))
    return known


def same_scope(node: Node) -> contextlib.AbstractContextManager[None]:
    tracer = current_tracer()
    return tracer.inside(*node.scope) if tracer else contextlib.nullcontext()
