"""What the ops that only move elements have in common."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np

from declops.layouts import Shape
from declops.planning import Tensor, integer_in, integers_in
from declops.registry import registry
from declops.signature import I_ARG, Range
from declops.splitting import Shapes, labelled
from declops.status import Status, require

Order: TypeAlias = Annotated[Literal["C", "F"], I_ARG]
Count: TypeAlias = Annotated[int, I_ARG, Range(0)]
Positive: TypeAlias = Annotated[int, I_ARG, Range(1)]

MAX_OUTPUTS = 1 << 16


def take_order_marker(i_args: Sequence[int]) -> tuple[dict[str, Any], Sequence[int]]:
    """The argument `order` if the list opens with minus the code of "c" or "f"; and the rest."""
    order = {-ord("c"): "C", -ord("f"): "F"}.get(i_args[0]) if i_args else None
    return ({"order": order}, i_args[1:]) if order else ({}, i_args)


def listed(argument: Shape | None, given: Any, name: str) -> Shape:
    """The argument; else the input that stands for it; else nothing. Gradient rules call this
    too, and their inputs may be arrays."""
    if argument is not None or given is None:
        return argument or ()
    if isinstance(given, Tensor):
        return integers_in(given, name)
    return tuple(map(int, np.ravel(given)))


def chosen_axis(argument: int | None, given: Any) -> int:
    """The argument; else the scalar input that stands for it; else 0."""
    if argument is None and isinstance(given, Tensor):
        return integer_in(given, "the axis input")
    return argument if argument is not None else (*listed(None, given, "axes"), 0)[0]


def along(axis: int, start: int | None, stop: int | None) -> tuple[slice, ...]:
    """The index that takes a range of one axis, which is counted from the front."""
    return (*[slice(None)] * axis, slice(start, stop))


def check_output_count(count: int) -> None:
    message = f"the call would have {count} outputs; the limit is {MAX_OUTPUTS}"
    require(count <= MAX_OUTPUTS, Status.BAD_PARAMS, message)


def zeros(shape: Sequence[int], like: Any) -> Any:
    """For gradient rules: zeros of the type of `like`, and traced if that is."""
    zero = registry["pad"]((like if like.ndim else like[None])[:0].reshape((0,)), [0, 1])
    return registry["tile_to_shape"](zero.reshape(()), shape=shape)


def or_zeros(grads: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
    """The gradients of several outputs, with zeros for those that were not used."""
    pairs = zip(grads, outputs, strict=True)
    return [zeros(y.shape, y) if grad is None else grad for grad, y in pairs]


def whole(shapes: Shapes) -> list[Any]:
    """The labels of arrays that cannot be cut."""
    return labelled(shapes, lambda axis, rank: None)
