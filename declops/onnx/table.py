"""The table from ONNX's operators to functions of ops, and what those functions share.

A function takes a node's inputs by position, with None for an absent one, and its attributes by
name. So an attribute that a later opset made an input is one parameter. An input is an array if it
is a constant or follows from shapes, and else it may be traced.
"""

import collections
import contextlib
import contextvars
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

import declops.ops
from declops.base.dtypes import Array
from declops.base.errors import Status, require
from declops.graph.refusals import ContentsNeeded
from declops.graph.traced import Traced
from declops.onnx.reading import supports, unquoted

NEWEST_OPSET = 29
MICROSOFT = "com.microsoft"
_MAX_ELEMENTS = 1 << 30  # of a tensor whose shape a model gives as numbers
_MAX_UNROLLED = 64

ops: Any = declops.ops

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Entry(NamedTuple):
    """Without a function, or if that gives NotImplemented, the schema's function body is used.

    `prepared` has, by position, what is first done to an input, given the `attributes`. For weights
    that is done once, at loading, and only its result is kept.
    """

    function: Callable[..., Any] | None
    since: int = 1
    prepared: Mapping[int, Callable[..., Any]] = {}
    is_random: bool = False


TABLE = collections.defaultdict[str, list[Entry]](list)  # by the name, after any domain


def operator(*names: str, **options: Any) -> Callable[[_Function], _Function]:
    """Enter a function. With a parameter `outputs`, it is told how many the node has."""

    def enter(function: _Function) -> _Function:
        for name in names:
            TABLE[name].append(Entry(function, **options))
        return function

    return enter


def microsoft(name: str, **options: Any) -> Callable[[_Function], _Function]:
    return operator(f"{MICROSOFT}.{name}", **options)


def same_as_ops(pairs: str) -> None:
    """Enter operators without attributes, each written as Operator=op."""

    def enter(name: str, op: str) -> None:
        operator(name)(lambda *inputs: getattr(ops, op)(*inputs))

    for pair in pairs.split():
        enter(*pair.split("="))


def composite(names: str) -> None:
    for name in names.split():
        TABLE[name].append(Entry(None))


def entry_for(name: str, opset: int) -> Entry:
    entries = [entry for entry in TABLE.get(name, ()) if entry.since <= opset]
    supports(entries, unquoted(name))
    return max(entries, key=lambda entry: entry.since)


def known(x: Any) -> Array:
    """The contents of what decides a shape. If they are traced, the node waits for the run."""
    return np.asarray(x.contents() if type(x) is Traced else x)


def integers(x: Any) -> list[int]:
    listed = np.array(x, np.int64) if type(x) is list else known(x)
    require(listed.size <= 1 << 16, Status.BAD_LENGTH, f"a list has {listed.size} elements")
    return list(map(int, listed.ravel().tolist()))


def number(x: Any) -> Any:
    return known(x).item()


_is_brief = contextvars.ContextVar("is_brief", default=False)


@contextlib.contextmanager
def unrolling_briefly() -> Iterator[None]:
    """Within this, a long loop is not written out in the trace, and waits for the run."""
    token = _is_brief.set(True)
    try:
        yield
    finally:
        _is_brief.reset(token)


def turns(count: int) -> Iterator[int]:
    """Those of a loop."""
    for turn in range(count):
        if turn == _MAX_UNROLLED and _is_brief.get():
            raise ContentsNeeded(Status.BAD_GRAPH, "the loop is too long to be traced")
        yield turn


def sized(shape: Iterable[int]) -> tuple[int, ...]:
    lengths = tuple(shape)
    message = f"the shape {lengths[:16]} is negative, or has over 2^30 elements"
    fits = min(lengths, default=0) >= 0 and math.prod(filter(None, lengths)) <= _MAX_ELEMENTS
    require(fits, Status.BAD_SHAPE, message)
    return lengths


def cast(x: Any, dtype: Any) -> Any:
    return x if x.dtype == dtype else ops.cast(x, dtype=dtype)


def on_axis(vector: Any, axis: int, rank: int) -> Any:
    """In the shape that broadcasts along that axis."""
    return vector.reshape(-1, *[1] * (rank - 1 - axis % rank))


def plus(x: Any, term: Any) -> Any:
    return x if term is None else ops.add(x, term)


def padded(x: Any, pairs: Sequence[Sequence[int]], value: Any = 0) -> Any:
    """A negative amount crops."""
    amounts = np.maximum(pairs, 0)
    if amounts.any():
        sized(map(int, amounts.sum(1) + x.shape))
        x = ops.pad(x, amounts, value=value)
    kept = x[(*[slice(-min(a, 0), min(b, 0) or None) for a, b in pairs], ...)]
    return x if kept.shape == x.shape else kept
