"""An op, and the ways to call it."""

import importlib
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from types import NoneType
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import attrs
from numpy import generic, ndarray

from declops.base.cache import cached_attribute
from declops.base.errors import OpError, Status, naming, require
from declops.base.memory import MemoryDesc
from declops.base.op_table import name_hash, op_table
from declops.calls import binding, fast_path
from declops.calls.call import Call, RawCall, adapted, resolve
from declops.calls.dispatch import ambient, find_handler
from declops.calls.outputs import OutputBinding, hand_to_outputs, traced_outputs
from declops.calls.plans import find_plan, make_plan, settings_of
from declops.native import glue
from declops.schema.arguments import is_omitted, resolve_arguments, with_lists
from declops.schema.context import Context, OpArgsHolder, ResultSet, refuse
from declops.schema.descriptor import OpDescriptor
from declops.schema.expansion import expand
from declops.schema.signature import public_signature

if TYPE_CHECKING:
    from declops.primitives.primitive import PrimitiveDesc

_Result = TypeVar("_Result", covariant=True)
_OMITTED = ()


class Op(glue.FastCallable, Generic[_Result]):
    """A declared op. Call it with its inputs, then by name its arguments, `out`, `inplace`, `rng`.

    Called on tensors, inside another op's planner, it adds its steps to that op's plan.
    """

    def __init__(
        self,
        planner: Callable[..., _Result],
        name: str,
        describe: Callable[[], OpDescriptor],
        returns_one: bool,
    ) -> None:
        self.name = name
        self._planner = planner
        self._returns_one = returns_one
        self._describe = describe
        self.__name__ = self.__qualname__ = planner.__name__
        self.__doc__ = planner.__doc__
        self.__module__ = planner.__module__

    @property
    def _is_builtin(self) -> bool:
        return str(self.__module__).startswith("declops.ops.")

    @property
    def hash(self) -> int:
        return name_hash(self.name)

    @cached_attribute
    def descriptor(self) -> OpDescriptor:
        """Read from the declaration at first use, which keeps the import quick."""
        return self._describe()

    @cached_attribute
    def _input_names(self) -> frozenset[str]:
        return frozenset(operand.name for operand in self.descriptor.inputs)

    @cached_attribute
    def _leaf_names(self) -> frozenset[str]:
        return fast_path.leaf_names(self.descriptor)

    @property
    def __signature__(self) -> inspect.Signature:
        return public_signature(self.descriptor, self._returns_one)

    def __get__(self, instance: object, owner: object = None) -> Self:
        return self  # having this makes `help` show an op as a function

    @cached_attribute
    def _is_variadic(self) -> bool:
        return [operand.variadic for operand in self.descriptor.inputs] == [True]

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _look_up, (self.name, self.__module__)

    if TYPE_CHECKING:

        def __call__(self, /, *inputs: Any, **named: Any) -> _Result: ...

    def _call_slowly(self, inputs: Sequence[Any], keywords: Mapping[str, Any] | None = None) -> Any:
        """What `__call__` does when the fast path has no entry for the call."""
        if tracer := ambient.get():
            return self._present(tracer.call(self, inputs, keywords))
        return self._present(self._call_in_full(inputs, keywords))

    def _call_in_full(
        self, inputs: Sequence[Any], keywords: Mapping[str, Any] | None
    ) -> Sequence[Any]:
        if len(inputs) == 1 and type(inputs[0]) in (list, tuple) and self._spreads(inputs[0]):
            inputs = inputs[0]
        named = {**keywords} if keywords else {}  # the caller may own these
        out, inplace = named.pop("out", None), named.pop("inplace", False)
        rng = named.pop("rng", None)
        return _run_call(self, inputs, (), (), named, out, inplace, rng)

    def _present(self, results: Sequence[Any]) -> Any:
        return results[0] if self._returns_one else ResultSet(results)

    def _spreads(self, listed: Sequence[Any]) -> bool:
        """Whether this is NumPy's way to pass several arrays, as in `ops.concat([a, b])`."""
        return self._is_variadic and any(
            hasattr(x, "shape") and not isinstance(x, generic) for x in listed
        )

    def execute(
        self,
        inputs: Sequence[Any] | OpArgsHolder = (),
        t_args: Sequence[float] = (),
        i_args: Sequence[int] = (),
        *,
        b_args: Sequence[bool] = (),
        d_args: Sequence[Any] = (),
        outputs: Any = None,
        inplace: bool = False,
        rng: Any = None,
        **named: Any,
    ) -> ResultSet:
        """Run on a list of inputs, with arguments at libnd4j's positions or by name."""
        return execute_op(
            self, inputs, t_args, i_args, b_args, d_args, named, outputs, inplace, rng
        )

    def execute_context(self, ctx: Context) -> Status:
        """Run without raising on bad input: see `ctx.outputs`, or else `ctx.message`."""
        named = with_lists(ctx.named, ctx.b_args, ctx.d_args)
        call = ctx.inputs, ctx.t_args, ctx.i_args, named, ctx._supplied, ctx.inplace, ctx.rng
        try:
            ctx._outputs = ResultSet(_run_call(self, *call))
        except OpError as error:
            ctx._outputs = ctx._supplied
            return refuse(ctx, error.status, str(error))
        ctx.message = ""
        return Status.OK

    def validate_arguments(self, ctx: Context) -> Status:
        """Whether the context has the arguments that this op needs, with values that it takes."""
        named = {name: value for name, value in ctx.named.items() if name not in self._input_names}
        named = with_lists(named, ctx.b_args, ctx.d_args)
        try:
            resolve_arguments(self.descriptor, ctx.t_args, ctx.i_args, named)
        except OpError as error:
            return refuse(ctx, error.status, f"{self.name}: {error}")
        return Status.OK

    def calculate_output_shape(
        self,
        inputs: Sequence[Any],
        t_args: Sequence[float] = (),
        i_args: Sequence[int] = (),
        *,
        b_args: Sequence[bool] = (),
        d_args: Sequence[Any] = (),
        **named: Any,
    ) -> list[MemoryDesc | None]:
        """The outputs' descriptors, from arrays or from descriptors."""
        named = with_lists(named, b_args, d_args)
        with naming(self.name):
            return self._infer(self._resolve(RawCall(inputs, t_args, i_args, named)))

    def bind(
        self,
        inputs: Sequence[Any],
        t_args: Sequence[float] = (),
        i_args: Sequence[int] = (),
        *,
        b_args: Sequence[bool] = (),
        d_args: Sequence[Any] = (),
        outputs: Any = None,
        inplace: bool = False,
        rng: Any = None,
        **named: Any,
    ) -> Callable[[], ResultSet]:
        """A function that runs this call on the arrays' contents of the moment, always into the
        same `ResultSet`. Binding itself runs nothing."""
        named = with_lists(named, b_args, d_args)
        with naming(self.name):
            self._require_plan()
            raw = RawCall(inputs, t_args, i_args, named, outputs, inplace, rng)
            return binding.bind(self._resolve(raw), raw, self.execute)

    def primitive_desc(
        self, inputs: Sequence[Any], outputs: Any = None, *, tune: bool = False, **named: Any
    ) -> "PrimitiveDesc":
        """The plan for these descriptors, with every "any" resolved. `tune` times the candidate
        algorithms instead of trusting the heuristic."""
        from declops.primitives.primitive import describe_primitive  # late, for a quick import

        with naming(self.name):
            self._require_plan()
            return describe_primitive(self._resolve(RawCall(inputs, named=named)), outputs, tune)

    def _expand(self, inputs: Sequence[Any], arguments: Mapping[str, Any]) -> list[Any]:
        self._require_plan()
        return expand(self.descriptor, inputs, arguments)

    def _require_plan(self) -> None:
        message = (
            "it runs in Python and has no plan, so it cannot be bound, be a primitive or be used "
            "in a planner; call it directly, or within declops.compile"
        )
        require(self._has_plan, Status.BAD_INPUT, message)

    # What an op with a way of running of its own overrides.

    _has_plan = True

    def _resolve(self, raw: RawCall) -> Call:
        return resolve(self.descriptor, raw)

    def _infer(self, call: Call) -> list[MemoryDesc | None]:
        return list(make_plan(call.with_arrays(keep=MemoryDesc), shapes_only=True).outputs)

    def _run(self, raw: RawCall) -> Sequence[Any]:
        """The slow path, for any inputs and options."""
        if (plain := adapted(self.descriptor, raw)) is not raw:
            return _run_call(self, *plain[:-1])  # under a key of its own
        call, allocates = self._resolve(raw), raw.outputs is None and not raw.inplace
        if allocates and (made := _run_unplanned(call)) is not None:
            return made
        involved = call.inputs if allocates else [*call.inputs, *traced_outputs(raw.outputs)]
        if handler := find_handler(involved, is_stateful=self.descriptor.uses_rng):
            results = handler(self, call.inputs, call.arguments, raw.rng)
            return results if allocates else hand_to_outputs(call, raw, results)
        on_arrays = call.with_arrays()
        arrays = on_arrays.inputs
        if allocates and not raw.key and any(map(operator.is_not, call.inputs, arrays)):
            # Now that its inputs are arrays, the call may be on the fast path.
            return _run_call(self, arrays, (), (), _given_arguments(call), None, False, raw.rng)
        settings = settings_of(on_arrays, raw.named)
        plan, operands = find_plan(on_arrays, settings=settings), [*arrays, *settings.values()]
        if allocates:
            results, has_copies = plan.run(operands, raw.rng), False
        else:
            outputs = OutputBinding(plan, call, arrays, raw)
            plan.run_into(operands, outputs.written, raw.rng)
            results, has_copies = outputs.finish(), bool(outputs.copies)
        if raw.key:
            fast_path.remember(self, raw, on_arrays, plan, settings, has_copies=has_copies)
        return results


def _given_arguments(call: Call) -> dict[str, Any]:
    """Without the settings that have their defaults, which by keyword would become operands."""
    declared = call.descriptor._settings
    usual = {
        each.name for each in declared if repr(call.arguments[each.name]) == repr(each.default)
    }
    return {name: value for name, value in call.arguments.items() if name not in usual}


def _run_unplanned(call: Call) -> Sequence[Any] | None:
    run = call.descriptor._unplanned
    if run and set(map(type, call.inputs)) <= {ndarray, NoneType}:
        return run(call.inputs, **call.arguments)
    return None


def _run_call(op: Op[Any], /, *raw: Any) -> Sequence[Any]:
    """Run a call, given as the fields of a `RawCall` before its key. A repeated one is a look-up,
    an allocation and a run, all in one C call."""
    try:
        found = glue.repeat_call(op, *raw)
        if isinstance(found, tuple):
            return found
        # After a kernel's fault nothing is written, and the slow path finds it again and names it.
        return op._run(RawCall._make((*raw, found)))
    except OpError as error:
        error._op_name = error._op_name or op.name
        raise


def execute_op(
    op: Op[Any],
    inputs: Any,
    t_args: Any,
    i_args: Any,
    b_args: Any,
    d_args: Any,
    named: dict[str, Any],
    outputs: Any,
    inplace: Any,
    rng: Any,
) -> ResultSet:
    """`execute`, with nothing by keyword, which a small call would feel."""
    if isinstance(inputs, OpArgsHolder):
        is_alone = all(map(is_omitted, (t_args, i_args, b_args, d_args)))
        require(is_alone, Status.BAD_PARAMS, "the lists go in the OpArgsHolder, not beside it")
        inputs, t_args, i_args, b_args, d_args = attrs.astuple(inputs, recurse=False)
    if b_args is not _OMITTED or d_args is not _OMITTED:
        named = with_lists(named, b_args, d_args)
    return ResultSet(_run_call(op, inputs, t_args, i_args, named, outputs, inplace, rng))


def _look_up(name: str, module: str) -> Op[Any]:
    """Pickles name this function."""
    if op_table.find(name) is None:  # a user's op, in a worker that has not imported it yet
        importlib.import_module(module)
    op: Op[Any] = op_table.by_name[name]
    return op
