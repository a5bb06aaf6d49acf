"""Recording a call of a C kernel, checked against the fields that the kernel declares."""

import functools
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from declops import native
from declops.base.dtypes import DType, c_name
from declops.base.layouts import round_up
from declops.planning.recording import Recording
from declops.planning.steps import Launch
from declops.planning.view import View

_FIELD = re.compile(r"\s*(const )?(\w+)\b ?((?:\* ?(?:const )?)*)(\w+)\s*")


class Field(NamedTuple):
    name: str
    type: str
    indirection: int
    is_const: bool


@functools.cache
def fields_of(signature: str) -> tuple[Field, ...]:
    fields = []
    for text in signature.removesuffix(";").split(";"):
        match = _FIELD.fullmatch(text)
        if not match or not (match[3] or match[2] in ("i64", "f64")):
            raise TypeError(f"a kernel's field is one i64, f64 or pointer, not {text!r}")
        fields.append(Field(match[4], match[2], match[3].count("*"), bool(match[1])))
    return tuple(fields)


class Struct(tuple[int | float, ...]):
    """For an `i64 *` field that the kernel casts to a struct: ints become i64, and floats f64."""

    __slots__ = ()


class UserSymbol(NamedTuple):
    """A kernel or a formula of a user's. `find(kind, name, element)` looks in its library alone."""

    name: str
    find: Callable[[str, str, str], native.Symbol]

    def __str__(self) -> str:
        return self.name


def find_symbol(kind: str, name: str | UserSymbol, dtype: DType) -> native.Symbol:
    """The "kernel" or the "formula" of this name, as built for `dtype`."""
    if isinstance(name, UserSymbol):
        return name.find(kind, name.name, c_name(dtype))
    return native.find_symbol(f"{kind}_{name}_{c_name(dtype)}")


def lanes_of(dtype: DType) -> int:
    return native.vector_bytes // dtype.itemsize


def constants_for(group: str, dtype: DType) -> SimpleNamespace:
    """Those that the kernels for `dtype` export."""
    return native.constants(group, c_name(dtype))


def record(
    name: str | UserSymbol,
    dtype: DType,
    values: Mapping[str, Any],
    *,
    replaceable: Sequence[View] = (),
    scratch_bytes: int = 0,
    scratch_users: int = native.MAX_THREADS,
    is_copy: bool = False,
) -> None:
    """Note a call of `KERNEL(name)` for `dtype`. Views are passed without a copy."""
    symbol = find_symbol("kernel", name, dtype)
    fields = fields_of(symbol.signature)
    if len(values) != len(fields) or any(field.name not in values for field in fields):
        raise TypeError(f"the kernel {name} takes ({symbol.signature}), not {list(values)}")
    reads: list[View] = []
    writes: list[View] = []
    packed, fault = {}, None
    for field in fields:
        value = values[field.name]
        if not field.indirection:
            value = float(value) if field.type == "f64" else operator.index(value)
        elif field.type == "Fault":
            fault = value
        elif isinstance(value, View) or (value is not None and field.indirection > 1):
            (reads if field.is_const else writes).extend(_views_in(value, field, c_name(dtype)))
        elif value is not None:
            value = _numbers_in(value, field)
        packed[field.name] = value
    if not all(view.buffer.is_temporary for view in writes):
        raise TypeError(f"the kernel {name} may write only to new tensors; inputs must be const")
    if fault or any(view.size for view in writes):
        scratch = round_up(scratch_bytes, 64), scratch_users
        launch = Launch(
            str(name), symbol.address, packed, reads, writes, replaceable, *scratch, fault, is_copy
        )
        Recording.current().steps.append(launch.step())


def _views_in(value: Any, field: Field, element: str) -> list[View]:
    views = [value] if isinstance(value, View) else [item for item in value if item is not None]
    expected = element if field.type == "T" else field.type
    for view in views:
        if not isinstance(view, View):
            raise TypeError(f"the field {field.name} takes a list of tensors, not of {view!r}")
        if expected != "void" and expected != c_name(view.dtype):
            raise TypeError(f"the field {field.name} points to {expected}, not to {view.dtype}")
    return views


def _numbers_in(values: Sequence[Any], field: Field) -> list[Any]:
    if field.type not in ("i64", "f64"):
        raise TypeError(f"the field {field.name} needs a tensor; only i64 and f64 take lists")
    if isinstance(values, Struct):
        return list(values)
    return list(map(float if field.type == "f64" else operator.index, values))
