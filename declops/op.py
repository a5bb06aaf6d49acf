"""An op, and the ways to call it."""

import importlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from numpy import generic

from declops.base.cache import cached_attribute
from declops.base.errors import OpError, Status, naming, require
from declops.base.memory import MemoryDesc
from declops.calls import binding, executor
from declops.calls.executor import execute as _execute
from declops.calls.fast_path import Repeatable
from declops.registry import name_hash, registry
from declops.schema.arguments import resolve_arguments
from declops.schema.context import Context, OpArgsHolder, Request, ResultSet, refuse
from declops.schema.descriptor import OpDescriptor
from declops.schema.expansion import expand, require_plan
from declops.schema.inputs import arrange, as_arrays
from declops.schema.signature import public_signature

if TYPE_CHECKING:
    from declops.primitives.primitive import PrimitiveDesc

_Result = TypeVar("_Result", covariant=True)


class Op(Repeatable, Generic[_Result]):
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

    def _call_anew(self, inputs: Sequence[Any], keywords: Mapping[str, Any] | None = None) -> Any:
        """What `__call__` does when it finds no shortcut."""
        if len(inputs) == 1 and type(inputs[0]) in (list, tuple) and self._spreads(inputs[0]):
            inputs = inputs[0]
        named = {**keywords} if keywords else {}  # the caller may own these
        out, inplace = named.pop("out", None), named.pop("inplace", False)
        rng = named.pop("rng", None)
        return self._present(_execute(self, inputs, (), (), named, out, inplace, rng))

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
        outputs: Any = None,
        inplace: bool = False,
        rng: Any = None,
        **named: Any,
    ) -> ResultSet:
        """Run on a list of inputs, with arguments at libnd4j's positions or by name."""
        if isinstance(inputs, OpArgsHolder):
            inputs, t_args, i_args = _unpacked(inputs, t_args, i_args)
        return ResultSet(_execute(self, inputs, t_args, i_args, named, outputs, inplace, rng))

    def execute_context(self, ctx: Context) -> Status:
        """Run without raising on bad input: see `ctx.outputs`, or else `ctx.message`."""
        call = ctx.inputs, ctx.t_args, ctx.i_args, ctx.named, ctx._supplied, ctx.inplace, ctx.rng
        try:
            ctx._outputs = ResultSet(_execute(self, *call))
        except OpError as error:
            ctx._outputs = ctx._supplied
            return refuse(ctx, error.status, str(error))
        ctx.message = ""
        return Status.OK

    def validate_arguments(self, ctx: Context) -> Status:
        """Whether the context has the arguments that this op needs, with values that it takes."""
        named = {name: value for name, value in ctx.named.items() if name not in self._input_names}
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
        **named: Any,
    ) -> list[MemoryDesc | None]:
        """The outputs' descriptors, from arrays or from descriptors."""
        with naming(self.name):
            values, named = arrange(self.descriptor, inputs, named)
            arguments = resolve_arguments(self.descriptor, t_args, i_args, named)
            return self._infer(as_arrays(self.descriptor, values, keep=MemoryDesc), arguments)

    def bind(
        self,
        inputs: Sequence[Any],
        t_args: Sequence[float] = (),
        i_args: Sequence[int] = (),
        *,
        outputs: Any = None,
        inplace: bool = False,
        rng: Any = None,
        **named: Any,
    ) -> Callable[[], ResultSet]:
        """A function that runs this call on the arrays' contents of the moment, always into the
        same `ResultSet`. Binding itself runs nothing."""
        with naming(self.name):
            require_plan(self)
            return binding.bind(self, Request(inputs, t_args, i_args, named, outputs, inplace, rng))

    def primitive_desc(
        self, inputs: Sequence[Any], outputs: Any = None, *, tune: bool = False, **named: Any
    ) -> "PrimitiveDesc":
        """The plan for these descriptors, with every "any" resolved. `tune` times the candidate
        algorithms instead of trusting the heuristic."""
        from declops.primitives.primitive import describe_primitive

        with naming(self.name):
            require_plan(self)
            return describe_primitive(self, inputs, outputs, tune, named)

    _expand = expand  # for `Recording`, which cannot import it

    # What an op with a way of running of its own overrides.

    _has_plan = True
    _run = executor.run

    def _infer(
        self, inputs: Sequence[Any], arguments: Mapping[str, Any]
    ) -> list[MemoryDesc | None]:
        return list(executor.make_plan(self, inputs, arguments, shapes_only=True).outputs)


def _unpacked(holder: OpArgsHolder, t_args: Any, i_args: Any) -> tuple[Any, Any, Any]:
    is_alone = all(isinstance(each, list | tuple | None) and not each for each in (t_args, i_args))
    require(is_alone, Status.BAD_PARAMS, "t_args and i_args go in the OpArgsHolder, not beside it")
    return holder.inputs, holder.t_args, holder.i_args


def _look_up(name: str, module: str) -> Op[Any]:
    if name not in registry:  # a user's op, in a worker that has not imported it yet
        importlib.import_module(module)
    return registry[name]


def execute(
    name: str | int,
    inputs: Sequence[Any] | OpArgsHolder = (),
    t_args: Sequence[float] = (),
    i_args: Sequence[int] = (),
    *,
    outputs: Any = None,
    inplace: bool = False,
    rng: Any = None,
    **named: Any,
) -> ResultSet:
    """Run the op that has this name, alias or hash.

    >>> execute("lrelu", [[-10.0, 5.0]], [0.1])[0]
    array([-1.,  5.])
    """
    if isinstance(inputs, OpArgsHolder):
        inputs, t_args, i_args = _unpacked(inputs, t_args, i_args)
    return ResultSet(_execute(registry[name], inputs, t_args, i_args, named, outputs, inplace, rng))
