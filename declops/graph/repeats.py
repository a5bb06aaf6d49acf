"""Remembering the operation that a call became, so that a like call skips its checks when it is
traced, at any shapes. This is to tracing what the fast path is to plain calls.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from declops.base.arrays import PYTHON_SCALARS, is_ready
from declops.base.cache import Cache
from declops.graph.ir import Node, Operation
from declops.graph.traced import Kind, Traced
from declops.op import Op

_PLAIN = {*PYTHON_SCALARS, str, type(None)}
_OPTIONS = {"out", "inplace", "rng"}


class Repeat(NamedTuple):
    operation: Operation
    fixed: Sequence[Any]  # for each input of the node: a Python number as an array, or None
    has_fixed: bool

    def inputs(self, given: Sequence[Any]) -> Sequence[Any]:
        if not self.has_fixed:
            return given
        pairs = zip(given, self.fixed, strict=False)
        return [*[x if y is None else y for x, y in pairs], *self.fixed[len(given) :]]


_repeats: Cache[Repeat] = Cache(1 << 20)
find = _repeats.get


def _is_plain(value: Any) -> bool:
    """Whether its text says all about it."""
    return type(value) in _PLAIN or (type(value) is tuple and all(map(_is_plain, value)))


def key_of(op: Op[Any], inputs: Sequence[Any], keywords: Mapping[str, Any] | None) -> Hashable:
    """None unless the call has a traced input, and all with this key become one operation."""
    key: list[Any] = [op]
    is_traced = False
    for x in inputs:
        kind = type(x)
        if kind is Traced and x.kind is not Kind.NUMBER:
            key.append(x.aval.dtype)
            is_traced = True
        elif kind is np.ndarray and is_ready(x):
            key.append((x.dtype,))
        elif kind in PYTHON_SCALARS:
            key.append(repr(x))
        else:
            return None
    if keywords:
        if not (_OPTIONS.isdisjoint(keywords) and all(map(_is_plain, keywords.values()))):
            return None
        key.append(repr(keywords))
    return tuple(key) if is_traced else None


def remember(key: Hashable, op: Op[Any], inputs: Sequence[Any], node: Node) -> None:
    """If the node is the call itself, with its inputs in their places and then only absent ones."""
    operation, count = node.operation, len(inputs)
    if not (operation.is_pure and operation.name == op.name):
        return
    if [x is None for x in node.inputs] == [False] * count + [True] * (len(node.inputs) - count):
        fixed = [
            y if type(x) in PYTHON_SCALARS else None
            for x, y in zip(inputs, node.inputs, strict=False)
        ]
        has_fixed = len(node.inputs) > count or any(y is not None for y in fixed)
        _repeats.put(key, Repeat(operation, [*fixed, *node.inputs[count:]], has_fixed), 1024)
