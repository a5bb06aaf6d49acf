"""`declare`: the decorator that makes an op of a planner."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from declops.base.op_table import name_hash, op_table
from declops.op import Op
from declops.schema.annotations import AS_INPUT, LISTS, NAMED, SETTING, read_output, read_parameters
from declops.schema.context import Validator
from declops.schema.descriptor import (
    Adapt,
    Bools,
    Family,
    GradientRule,
    KernelKind,
    OpDescriptor,
    Trait,
    Unpack,
    Unplanned,
)
from declops.schema.splitting import SplitRule, elementwise
from declops.schema.validation import validate_declaration

_Result = TypeVar("_Result")


class declare:
    """Declare an op. The function's signature gives its inputs and arguments, its docstring the
    manual page, and its body is the planner: it runs once for each kind of call, on tensors.
    `declops.authoring` has what a planner needs. A mistake in the declaration raises TypeError or
    ValueError, and then nothing is registered.

    Args:
        name: the op's name, if that is not the function's.
        aliases: other names that the registry knows it by.
        outputs: their names; "y?" may be absent and "*pieces" is any number. The planner returns
            one tensor if there is exactly one plain name, and otherwise a sequence.
        validators: checks that run before the planner.
        inplace: whether `inplace=True` may write the results over the first inputs.
        kernel: "native" if it launches C code of its own, "composite" if it only calls other ops,
            "numpy" if NumPy does the work.
        gradient: an op, or the name of one already declared, that takes this op's inputs, then the
            output's gradient, and the same arguments; or a rule `(grad, output, *inputs,
            **arguments)`. Either gives the gradients of the inputs, in their order.
        split: along which axes the op can be cut into independent calls.

    The others are for the built-in ops, and are not public:
        family: libnd4j's class of op.
        kind: oneDNN's kind of primitive, if it has one for this op.
        rng: whether it draws random numbers.
        unpack: how t_args and i_args map to names, if they do not simply follow each other.
        unplanned: what runs a call on so many small arrays that planning would not pay.
        adapt: what rewrites a call whose inputs are not where the declaration has them.
        idle_b_args: the first b_args, if the planner has no use for them.
        operator: the Python operator that means this op on symbolic arrays.
        dtype_kinds: NumPy's letters for the types it works in, if its inputs' kinds do not say.
        bools: what `Numbers` inputs that are all bool count as.
        traits: what the executor and the compiler may assume of it.
        backward_of: for a `_bp` op, the op whose arguments it takes. Its planner receives them
            by name, and does not declare them again.
        obscure: for test ops and superseded variants, which the docs keep out of the way.
        op_type: a subclass of `Op`, for a family that has methods or a way of running of its own.
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        aliases: Sequence[str] = (),
        family: Family = "custom",
        kind: str | None = None,
        outputs: Sequence[str] = ("y",),
        validators: Sequence[Validator] = (),
        inplace: bool = False,
        rng: bool = False,
        kernel: KernelKind = "native",
        gradient: str | Op[Any] | GradientRule | None = None,
        split: SplitRule | None = None,
        unpack: Unpack | None = None,
        unplanned: Unplanned | None = None,
        adapt: Adapt | None = None,
        idle_b_args: Sequence[str] = (),
        operator: str | None = None,
        dtype_kinds: str | None = None,
        bools: Bools = "int8",
        traits: Trait = Trait.NONE,
        backward_of: Op[Any] | None = None,
        obscure: bool = False,
        op_type: type[Op[Any]] = Op,
    ) -> None:
        if not isinstance(name, str | None):
            raise TypeError(f"declare takes a name, not {name!r}; write @declare(), with brackets")
        if isinstance(aliases, str) or isinstance(outputs, str):
            raise TypeError("aliases and outputs are lists of names, not strings")
        self._name = name
        self._op_type = op_type
        self._kind = kind
        self._forward = backward_of
        self._operator = operator
        self._outputs = outputs
        self._idle_b_args = idle_b_args
        self._fields: dict[str, Any] = {
            "aliases": tuple(aliases),
            "family": family,
            "validators": tuple(validators),
            "allows_inplace": inplace,
            "uses_rng": rng,
            "kernel": kernel,
            "gradient": gradient.name if isinstance(gradient, Op) else gradient,
            "split": split,
            "unpack": unpack,
            "unplanned": unplanned,
            "adapt": adapt,
            "dtype_kinds": dtype_kinds,
            "bools": bools,
            "traits": traits | (Trait.ELEMENTWISE if split is elementwise else Trait.NONE),
            "obscure": obscure,
        }

    def __call__(self, planner: Callable[..., _Result]) -> Op[_Result]:
        name = self._name or planner.__name__.removesuffix("_")
        returns_one = len(self._outputs) == 1 and self._outputs[0].isidentifier()
        op: Op[_Result] = self._op_type(planner, name, lambda: self._describe(op), returns_one)
        if Trait.INTERNAL in self._fields["traits"]:
            return op
        if not op._is_builtin:  # the tests validate those, which keeps the import quick
            op_table.load_builtins()  # so that a clash with any of them shows now
            validate_declaration(name, lambda: op.descriptor)
        if self._operator in op_table.by_operator:
            raise ValueError(f"cannot declare {name!r}: the operator {self._operator} is taken")
        op_table.add(op, self._fields["aliases"])
        if self._operator:
            op_table.by_operator[self._operator] = op
        return op

    def _describe(self, op: Op[Any]) -> OpDescriptor:
        planner, name = op._planner, op.name
        parameters = list(read_parameters(planner, self._idle_b_args, self._forward is None))
        lists: dict[str, Any] = {
            wanted: tuple(parameter for source, parameter in parameters if source == wanted)
            for wanted in ("inputs", *LISTS, NAMED, AS_INPUT, SETTING)
        }
        arguments: dict[str, Any] = {}
        for source, each in parameters:
            if source != "inputs" and each.name not in self._idle_b_args:
                arguments.setdefault(each.name, each)
        lists["arguments"] = tuple(arguments.values())
        if self._forward:
            forward = self._forward.descriptor
            lists |= {name: getattr(forward, name) for name in (*LISTS, NAMED, "arguments")}
            lists[AS_INPUT] = forward._input_args
            own = {each.name for each in lists[SETTING]}
            lists[SETTING] = tuple(each for each in forward._settings if each.name in own)
            lists["unpack"] = self._fields["unpack"] or forward._unpack
        return OpDescriptor(
            name=name,
            hash=name_hash(name),
            topic=planner.__module__.rpartition(".")[2] if op._is_builtin else "custom",
            kind=self._kind or name,
            outputs=tuple(map(read_output, self._outputs)),
            doc=inspect.cleandoc(planner.__doc__ or ""),
            planner=planner,
            returns_one=op._returns_one,
            **self._fields | lists,
        )
