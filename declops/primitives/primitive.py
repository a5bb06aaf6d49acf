"""oneDNN's way to call: settle a plan from descriptors first, then execute it on arrays."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from declops import native
from declops.base import config
from declops.base.errors import OpError, Status, naming, require
from declops.base.layouts import dense_strides, is_dense
from declops.base.memory import MemoryDesc, strided_desc
from declops.base.rng import check_rng
from declops.calls.call import Call, RawCall
from declops.calls.outputs import OutputBinding, as_sequence, copy_into, is_as_described
from declops.calls.plans import Overrides, find_plan, make_plan
from declops.planning.allocation import allocator
from declops.planning.plan import Plan
from declops.primitives import blobs
from declops.primitives.tuning import fastest_choices
from declops.schema.context import ResultSet
from declops.schema.descriptor import OpDescriptor
from declops.schema.inputs import as_list, describe, operands_for


@attrs.frozen(repr=False)
class PrimitiveDesc:
    """A problem and the plan chosen for it. `inputs` has an entry for each one that was given."""

    _descriptor: OpDescriptor
    _arguments: Mapping[str, Any] = attrs.field(hash=False)
    outputs: tuple[MemoryDesc | None, ...]
    _arranged: tuple[MemoryDesc | None, ...]
    _plan: Plan = attrs.field(eq=False)
    _stand_ins: tuple[Any, ...] = attrs.field(eq=False)  # what was planned on

    engine = "cpu"

    def __repr__(self) -> str:
        signature = f"{list(self.inputs)} -> {list(self.outputs)}"
        return f"<PrimitiveDesc of {self._descriptor.name}: {signature}>"

    @property
    def inputs(self) -> tuple[MemoryDesc | None, ...]:
        given = [k for k, desc in enumerate(self._arranged) if desc]
        return self._arranged[: given[-1] + 1] if given else ()

    @property
    def kind(self) -> str:
        return self._descriptor.kind

    @property
    def implementation(self) -> str:
        """The instruction set, the choices made and the kernels used."""
        choices = [f"{name}={taken}" for name, taken in self._overrides.choices]
        return " ".join([native.isa, *choices, "+".join(dict.fromkeys(self._plan.kernels))]).strip()

    @property
    def scratchpad_size(self) -> int:
        """The bytes of temporary memory that a call takes, at the present number of threads."""
        return self._plan.program.temporary_bytes(config.get_num_threads())

    @property
    def _overrides(self) -> Overrides:
        choices = sorted((name, choice.taken) for name, choice in self._plan.choices.items())
        return Overrides(tuple(choices), self.outputs)

    def _with_choices(self, choices: Mapping[str, str]) -> "PrimitiveDesc":
        overrides = Overrides(tuple(choices.items()), self.outputs)
        plan = make_plan(self._call_on(self._stand_ins), overrides, shapes_only=True)
        return attrs.evolve(self, plan=plan)

    def _call_on(self, inputs: Sequence[Any]) -> Call:
        return Call(self._descriptor, inputs, self._arguments)

    def _problem(self) -> str:
        """A text that two descriptors share exactly if they describe one problem."""
        descs = [desc and desc._identity for desc in (*self._arranged, *self.outputs)]
        arguments = [(name, _condensed(value)) for name, value in sorted(self._arguments.items())]
        return repr((self._descriptor.name, descs, arguments))


def _condensed(value: Any) -> Any:
    """One spelling for `strides=2` and `strides=(2, 2)`."""
    return value[:1] if isinstance(value, tuple) and len(set(value)) == 1 else value


def describe_primitive(call: Call, outputs: Any, tune: bool) -> PrimitiveDesc:
    call = call.with_arrays(keep=MemoryDesc)
    preferred = make_plan(call, shapes_only=True).preferred_orders
    values = [_with_layout(call.descriptor, x, preferred.get(k)) for k, x in enumerate(call.inputs)]
    call = call._replace(inputs=values)
    plan = make_plan(call, shapes_only=True)
    wanted, descs = _wanted_outputs(plan.outputs, outputs), tuple(map(describe, values))
    desc = PrimitiveDesc(call.descriptor, call.arguments, wanted, descs, plan, tuple(values))
    return desc._with_choices(fastest_choices(call, wanted) if tune else {})


def _with_layout(descriptor: OpDescriptor, value: Any, order: Sequence[int] | None) -> Any:
    """A descriptor with its "any" resolved."""
    if not isinstance(value, MemoryDesc) or value.is_layout_fixed:
        return value
    message = "a source cannot have the layout 'any', since it is what decides the result's"
    require(descriptor.kind not in ("sum", "reorder"), Status.BAD_INPUT, message)
    order = order if order and len(order) == value.ndim else None
    return strided_desc(value.shape, value.dtype, dense_strides(value.shape, order))


def _wanted_outputs(
    natural: Sequence[MemoryDesc | None], given: Any
) -> tuple[MemoryDesc | None, ...]:
    if given is None:
        return tuple(natural)
    given = as_sequence(given)
    message = f"the op has {len(natural)} output(s), but {len(given)} were described"
    require(len(given) == len(natural), Status.BAD_OUTPUT, message)
    wanted = list(natural)
    for k, (found, desc) in enumerate(zip(natural, given, strict=True)):
        if found and desc is not None:
            fits = isinstance(desc, MemoryDesc) and desc.shape == found.shape
            message = f"output {k} is described as {desc!r}, but the result is {found}"
            require(fits and desc.dtype == found.dtype, Status.BAD_OUTPUT, message)
            wanted[k] = desc if desc.is_layout_fixed else found
    return tuple(wanted)


class Primitive:
    """A primitive descriptor made ready to execute.

    A `cache_blob` from another primitive of the same problem brings that one's plan. If it comes
    from another instruction set or version, a warning says so and the descriptor's plan stays.
    """

    def __init__(self, pd: PrimitiveDesc, cache_blob: bytes | None = None) -> None:
        if not isinstance(pd, PrimitiveDesc):
            message = f"a Primitive is made from op.primitive_desc(...), not {type(pd).__name__}"
            raise OpError(Status.BAD_PARAMS, message)
        with naming(pd._descriptor.name):
            self._desc = pd if cache_blob is None else _replanned(pd, cache_blob)
        self._plan: Plan | None = None

    @property
    def desc(self) -> PrimitiveDesc:
        return self._desc

    @property
    def kind(self) -> str:
        return self.desc.kind

    def cache_blob(self) -> bytes:
        """The chosen plan, for `Primitive(pd, cache_blob)` in this or another process."""
        return blobs.encode(self.desc._problem(), dict(self.desc._overrides.choices))

    def execute(self, inputs: Sequence[Any], outputs: Any = None, *, rng: Any = None) -> ResultSet:
        """Run on arrays of the described shapes and types. One in another layout is reordered."""
        with naming(self.desc._descriptor.name):
            check_rng(rng)
            call = self.desc._call_on(self._arrange(inputs))
            operands = operands_for(call.descriptor, len(call.inputs))
            triples = zip(operands, call.with_arrays().inputs, self.desc._arranged, strict=True)
            arrays = [_conformed(operand.name, x, wanted) for operand, x, wanted in triples]
            plan = self._plan_for(arrays)
            binding = OutputBinding(plan, call, arrays, RawCall(inputs, outputs=outputs))
            plan.run_into(arrays, binding.written, rng)
            return ResultSet(binding.finish())

    def _plan_for(self, arrays: Sequence[Any]) -> Plan:
        if self._plan:
            return self._plan
        desc = self._desc
        plan = find_plan(desc._call_on(arrays), desc._overrides)
        is_fixed = all(each is None or _is_compact(each) for each in desc._arranged)
        if is_fixed and plan.is_reusable and not plan.inputs_read:
            self._plan = plan
        return plan

    def _arrange(self, inputs: Any) -> list[Any]:
        """Absent inputs may be left out, since the descriptor knows which they are."""
        described = self.desc._arranged
        given = [x for x in as_list(inputs) if x is not None]
        count = sum(desc is not None for desc in described)
        message = f"the primitive has {count} input(s), but {len(given)} came"
        require(len(given) == count, Status.BAD_INPUT, message)
        return [desc and given.pop(0) for desc in described]


def _conformed(name: str, x: Any, wanted: MemoryDesc | None) -> Any:
    if wanted is None:
        return None
    if (x.shape, x.dtype) != (wanted.shape, wanted.dtype):
        found, expected = (f"{each.dtype} of shape {each.shape}" for each in (x, wanted))
        raise OpError(Status.BAD_INPUT, f"{name} is {found}, but the primitive is for {expected}")
    is_ready = is_as_described(x, wanted) or not _is_compact(wanted)
    return x if is_ready else copy_into(allocator(wanted)(), x)


def _is_compact(desc: MemoryDesc) -> bool:
    """Whether an input is reordered into this layout. One that is broadcast could not hold it, so
    for any with gaps, repeats or reversals the input is planned for in its own layout."""
    return desc.strides is None or is_dense(desc.shape, desc.strides)


def _replanned(desc: PrimitiveDesc, blob: Any) -> PrimitiveDesc:
    if contents := blobs.decode(blob, desc._problem()):
        replanned = desc._with_choices(contents.choices)
        if dict(replanned._overrides.choices) == contents.choices:
            return replanned
        message = f"the cache blob chooses {contents.choices}, which this problem does not offer"
        require(not contents.is_from_this_version, Status.BAD_PARAMS, message)
    message = "the cache blob is from another instruction set or version, so it is not used"
    warnings.warn(message, RuntimeWarning, stacklevel=3)
    return desc
