"""The annotations of a declaration, and how its signature is read into a descriptor.

The Python type of an argument says what it accepts:

| annotation | accepts | positions |
|---|---|---|
| `float`, `int`, `bool` | one such value | 1 |
| `tuple[int, int]` and so on | that many integers, or one for all | that many |
| `tuple[int, ...]`, `tuple[float, ...]` | any number, or a bare one | all that remain |
| `Literal["a", "b"]` | one of these, or its place in the list | 1 |
| `DType` | what `numpy.dtype` takes, or libnd4j's code | 1 |

`T_ARG`, `I_ARG`, `B_ARG` or `D_ARG` gives it the next positions of that list. With none it is
named-only, and with several it can be given in any of those lists. With `AS_INPUT` it may also
follow the inputs as an array, which is read at once and wins over the lists. Numbers with
`SETTING` may reach the planner as a float64 tensor, so that a new value needs no new plan. With
`UNLESS_ZERO` too, a 0 stays a number, for which the planner can leave steps out.
"""

import inspect
import math
import numbers
import types
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import attrs
import numpy as np

from declops.base import dtypes
from declops.base.arrays import what_is_lost
from declops.base.scalars import are_int64, integer, real
from declops.planning import Tensor
from declops.planning.epilogue import Epilogue
from declops.schema.descriptor import Argument, InputKind, Operand

Floats: TypeAlias = Annotated[Tensor, InputKind.FLOATS]
Numbers: TypeAlias = Annotated[Tensor, InputKind.NUMBERS]
Promoted: TypeAlias = Annotated[Tensor, InputKind.PROMOTED]
Compared: TypeAlias = Annotated[Tensor, InputKind.COMPARED]
Raw: TypeAlias = Annotated[Tensor, InputKind.RAW]
Object: TypeAlias = Annotated[Any, InputKind.OBJECT]

T_ARG, I_ARG, B_ARG, D_ARG, NAMED = "t_args", "i_args", "b_args", "d_args", "named_args"
LISTS = T_ARG, I_ARG, B_ARG, D_ARG
AS_INPUT, SETTING, UNLESS_ZERO = "input_args", "settings", "unless_zero"
_MAX_VALUES = 1 << 20  # in a range or an array, which can stand for any number at no cost

TArg: TypeAlias = Annotated[float, T_ARG]
IArg: TypeAlias = Annotated[int, I_ARG]
IArgs: TypeAlias = Annotated[tuple[int, ...], I_ARG]
Flag: TypeAlias = Annotated[bool, I_ARG]
BArg: TypeAlias = Annotated[bool, B_ARG]
DArg: TypeAlias = Annotated[dtypes.DType, D_ARG]


class Range(NamedTuple):
    """The inclusive bounds of an argument, or of each of its values. NaN is outside any."""

    minimum: float = -math.inf
    maximum: float = math.inf


ABOVE_ZERO = math.ulp(0.0)
FINITE = Range(-float(np.finfo(np.float64).max), float(np.finfo(np.float64).max))


class Convert(NamedTuple):
    """How to read an argument of any other type. `function` raises TypeError or ValueError."""

    function: Callable[[Any], Any]
    type: str
    positions: int | None = 1


Setting: TypeAlias = Annotated[float | Tensor, T_ARG, Convert(real, "float"), SETTING]
SettingUnlessZero: TypeAlias = Annotated[Setting, UNLESS_ZERO]


def read_text(value: Any) -> str:
    text = value.item() if isinstance(value, np.ndarray | np.generic) else value
    if not isinstance(text, str | bytes):
        raise TypeError
    return text if isinstance(text, str) else text.decode()


def read_flag(value: Any) -> bool:
    return bool(integer(value))


Text: TypeAlias = Annotated[str, Convert(read_text, "str")]


def read_dtype(value: Any) -> dtypes.DType:
    if isinstance(value, numbers.Real):
        code = integer(value)
        return dtypes.bfloat16() if code == dtypes.BFLOAT16_CODE else dtypes.BY_CODE[code]
    if value is None:
        raise TypeError
    return dtypes.as_dtype(value)


def _count_of(values: dtypes.Array | range) -> int:
    return len(values) if isinstance(values, range) else math.prod(filter(None, values.shape))


def several(read: Callable[[Any], Any], count: int | None = None) -> Callable[[Any], Any]:
    """A reader of tuples, of `count` values or of any number. One value stands for all."""

    def convert(value: Any) -> tuple[Any, ...]:
        if isinstance(value, np.ndarray | range) and _count_of(value) > _MAX_VALUES:
            raise ValueError
        if isinstance(value, np.ndarray) and what_is_lost(value):
            raise TypeError
        value = value.tolist() if isinstance(value, np.ndarray) else value
        if not isinstance(value, list | tuple | range):
            return (read(value),) * (count or 1)
        if count not in (None, len(value)):
            raise ValueError
        return tuple(value) if read is integer and are_int64(value) else tuple(map(read, value))

    return convert


def _one_of(choices: tuple[Any, ...]) -> Callable[[Any], Any]:
    def convert(value: Any) -> Any:
        if isinstance(value, str):
            return choices[choices.index(value)]
        return dict(enumerate(choices))[integer(value)]

    return convert


_SCALARS: dict[Any, Convert] = {
    float: Convert(real, "float"),
    int: Convert(integer, "int"),
    bool: Convert(read_flag, "bool"),
    dtypes.DType: Convert(read_dtype, "dtype"),
}


def _converter(hint: Any) -> Convert:
    members = typing.get_args(hint)
    if typing.get_origin(hint) is Literal:
        return Convert(_one_of(members), " | ".join(map(repr, members)))
    if typing.get_origin(hint) is tuple:
        each, count = _SCALARS[members[0]], None if members[-1] is ... else len(members)
        listed = ", ".join([each.type] * count if count else [each.type, "..."])
        return Convert(several(each.function, count), f"{each.type} | tuple[{listed}]", count)
    return _SCALARS[hint]


class _Annotation(NamedTuple):
    hint: Any
    markers: tuple[Any, ...]
    may_be_none: bool

    def marker(self, kind: type) -> Any:
        return next((marker for marker in self.markers if isinstance(marker, kind)), None)


def _dissect(hint: Any) -> _Annotation:
    """Peel `Annotated` and `| None`, however they are nested."""
    origin, members = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        inner = _dissect(members[0])
        return inner._replace(markers=members[1:] + inner.markers)
    if origin in (typing.Union, types.UnionType) and type(None) in members:
        return _dissect(members[0])._replace(may_be_none=True)
    return _Annotation(hint, (), False)


def read_parameters(
    planner: Callable[..., Any], idle_b_args: Sequence[str] = (), with_arguments: bool = True
) -> Iterator[tuple[str, Operand | Argument]]:
    """Each parameter, with the name of each of the descriptor's lists that it belongs to."""
    for k, name in enumerate(idle_b_args):
        yield B_ARG, Argument(name, "bool", False, k, 1, None, None, read_flag)
    next_position = dict.fromkeys(LISTS, 0) | {B_ARG: len(idle_b_args)}
    try:
        parameters = inspect.signature(planner, eval_str=True).parameters
    except (NameError, AttributeError, SyntaxError) as error:
        raise TypeError(f"an annotation cannot be read: {error}") from None
    for name, parameter in parameters.items():
        annotation = _dissect(parameter.annotation)
        if kind := annotation.marker(InputKind):
            variadic = parameter.kind is parameter.VAR_POSITIONAL
            yield "inputs", Operand(name, annotation.may_be_none, variadic, kind)
            continue
        is_read = with_arguments or SETTING in annotation.markers
        if not is_read or annotation.hint is Epilogue:  # only the compiler passes that
            continue
        if parameter.kind is not parameter.KEYWORD_ONLY:
            raise TypeError(f"{name} must be an input (Floats, Numbers, Raw), or be keyword-only")
        try:
            convert = annotation.marker(Convert) or _converter(annotation.hint)
        except (LookupError, TypeError):
            kinds = "float, int, bool, a tuple of one of them, or a Literal"
            raise TypeError(f"the argument {name} must be annotated as {kinds}") from None
        low, high = annotation.marker(Range) or (None, None)
        is_choice = typing.get_origin(annotation.hint) is Literal
        argument = Argument(
            name=name,
            type=convert.type + " | None" * annotation.may_be_none,
            default=parameter.default,
            position=None,
            count=convert.positions,
            minimum=low,
            maximum=high,
            convert=convert.function,
            choices=typing.get_args(annotation.hint) if is_choice else (),
            plans_zero=UNLESS_ZERO in annotation.markers,
        )
        sources = [source for source in LISTS if source in annotation.markers]
        for source in sources:
            yield source, attrs.evolve(argument, position=next_position[source])
            next_position[source] += convert.positions or 0
        if not sources:
            yield NAMED, argument
        if AS_INPUT in annotation.markers:
            yield AS_INPUT, argument
        if SETTING in annotation.markers:
            yield SETTING, argument


def read_output(spelling: str) -> Operand:
    """An output as `declare` spells it: "y", "y?" if it may be absent, "*pieces" for any number."""
    return Operand(spelling.strip("*?"), spelling.endswith("?"), spelling.startswith("*"))


def spelling_of(operand: Operand) -> str:
    """The inverse of `read_output`, for inputs too."""
    return "*" * operand.variadic + operand.name + "?" * operand.optional
