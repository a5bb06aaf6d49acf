"""What is declared about an op. Calls, docs, the catalog and the tests all read it."""

import enum
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import attrs

from declops.schema.context import Validator
from declops.schema.splitting import SplitRule

_REQUIRED: Any = inspect.Parameter.empty

Family: TypeAlias = Literal[
    "plain", "configurable", "divergent", "custom", "broadcastable", "reduction", "boolean",
    "list", "logic",
]  # fmt: skip
# What an op on `Numbers` makes of bools: int8; int64, for an op that counts them; or bools again,
# for a sum of products, which is then an "or" of "ands".
Bools: TypeAlias = Literal["int8", "int64", "bool"]
KernelKind: TypeAlias = Literal["native", "composite", "numpy"]

# rule(grad, output, *inputs, **arguments) gives the gradient of each input, or None where nothing
# flows back. With several outputs, `grad` and `output` are tuples. A rule uses only ops and
# operators, so that it works on arrays and on traced values alike.
GradientRule: TypeAlias = Callable[..., Any]

# unpack(t_args, i_args) gives arguments by name, where positions do not simply follow each other.
Unpack: TypeAlias = Callable[[Sequence[float], Sequence[int]], Mapping[str, Any]]

# unplanned(inputs, **arguments) gives the results for ndarrays, or None to leave it to a plan.
Unplanned: TypeAlias = Callable[..., Sequence[Any] | None]

# adapt(raw call) rewrites a call whose inputs are not where the declaration has them. It returns
# any other call, such as its own result, itself.
Adapt: TypeAlias = Callable[[Any], Any]


class InputKind(enum.StrEnum):
    """How an input's type is settled before the planner sees it."""

    FLOATS = "floats"  # promoted; integers and bool become float64, float16 is computed in float32
    NUMBERS = "numbers"  # promoted; bool becomes int8, float16 is computed in float32
    PROMOTED = "promoted"  # promoted, and otherwise kept
    COMPARED = "compared"  # kept; a Python scalar takes the others' type if that can hold it
    RAW = "raw"  # kept, and no part of the promotion
    OBJECT = "object"  # no array, or not only: passed as it is to an eager op


class Trait(enum.Flag):
    """What the executor and the compiler may assume of an op."""

    __hash__ = object.__hash__  # Enum's is Python code, and the compiler asks at every node

    NONE = 0
    ELEMENTWISE = enum.auto()  # each element of a result depends on those at its position alone
    KEEPS_LENGTHS = enum.auto()  # it asks only which are equal, and its results have no others
    TAKES_EPILOGUE = enum.auto()  # its planner can add terms to its result, and activate that
    SCALES_WEIGHTS = enum.auto()  # and can multiply its result by constants, first of all
    ACTIVATION = enum.auto()  # a function of one array that keeps NaN, and so may be in an epilogue
    ADDITION = enum.auto()  # x + y; if it has an `axis`, y is a vector along that axis of x
    MULTIPLICATION = enum.auto()
    TRANSPOSE = enum.auto()  # it reorders the axes as its `axis` says, or else reverses them
    MONOTONIC = enum.auto()  # it never decreases, whatever its arguments
    LINEAR = enum.auto()  # its gradient does not depend on its inputs' values
    MAX_POOL = enum.auto()
    WORKSPACE = enum.auto()  # with `training=True` it gives the same results, and then a workspace
    KEEPS_HALVES = enum.auto()  # its planner gets 16-bit floats as they are
    WRAPS_INTO_INPUT_TYPE = enum.auto()  # a widened integer result may be written to a narrow `out`
    READS_SHAPES_ONLY = enum.auto()  # so a trace has its results at once
    INTERNAL = enum.auto()  # not in the registry: only other ops and gradient rules call it


@attrs.frozen
class Operand:
    """An input or an output. A variadic one stands for any number of arrays."""

    name: str
    optional: bool = False
    variadic: bool = False
    kind: InputKind = InputKind.RAW


@attrs.frozen
class Argument:
    """An argument at its position in one of the four lists, or one that is only given by name."""

    name: str
    type: str
    default: Any
    position: int | None
    count: int | None  # the positions that it takes; None is all that remain
    minimum: float | None
    maximum: float | None
    _convert: Callable[[Any], Any] = attrs.field(repr=False, eq=False)
    choices: tuple[Any, ...] = ()
    _plans_zero: bool = attrs.field(default=False, repr=False)

    @property
    def required(self) -> bool:
        return self.default is _REQUIRED


@attrs.frozen(kw_only=True, eq=False)
class OpDescriptor:
    """Everything that is declared about an op. The layers below `Op` work on this alone."""

    name: str
    hash: int
    family: Family
    topic: str
    kind: str
    aliases: tuple[str, ...]
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    t_args: tuple[Argument, ...]
    i_args: tuple[Argument, ...]
    b_args: tuple[Argument, ...]
    d_args: tuple[Argument, ...]
    named_args: tuple[Argument, ...]
    arguments: tuple[Argument, ...] = attrs.field(repr=False)  # the planner's, in its order
    _input_args: tuple[Argument, ...] = attrs.field(repr=False)  # those that may follow the inputs
    _settings: tuple[Argument, ...] = attrs.field(repr=False)  # those that a plan reads as it runs
    validators: tuple[Validator, ...]
    allows_inplace: bool
    uses_rng: bool
    kernel: KernelKind
    gradient: str | GradientRule | None
    _split: SplitRule | None = attrs.field(repr=False)
    _unpack: Unpack | None = attrs.field(repr=False)
    _unplanned: Unplanned | None = attrs.field(repr=False)
    _adapt: Adapt | None = attrs.field(repr=False)
    _dtype_kinds: str | None = attrs.field(repr=False)
    _bools: Bools = attrs.field(repr=False)
    _traits: Trait = attrs.field(repr=False)
    _planner: Callable[..., Any] = attrs.field(repr=False)
    _returns_one: bool = attrs.field(repr=False)  # a bare result, and not a sequence
    obscure: bool
    doc: str = attrs.field(repr=False)
