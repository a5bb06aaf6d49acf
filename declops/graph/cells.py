"""The memory of a traced array. A write gives it a new value, which all its views then see."""

import functools
from typing import Any, Literal, TypeAlias

from declops.base import dtypes
from declops.base.errors import OpError, Status
from declops.base.layouts import Shape, dense_strides
from declops.graph.ir import Level, Value
from declops.ops.common.indexing import view_by
from declops.planning.view import Buffer, View

# How the array would lie in a plain call, which decides whether a reshape is a view.
Strides: TypeAlias = Shape | Literal["c"] | None


@functools.lru_cache(maxsize=256)
def view_along(shape: Shape, strides: Strides, path: tuple[Any, ...]) -> View | None:
    """None if NumPy would have to copy. If the strides are not known, gaps keep the axes apart."""
    if not isinstance(strides, tuple):
        strides = dense_strides(shape if strides else [2 * length + 1 for length in shape])
    view: View | None = View(Buffer(), dtypes.UINT8, shape, strides)
    for step in path:
        view = view and view_by(view, step)
    return view


@functools.lru_cache(maxsize=256)
def is_in_c_order(shape: Shape, strides: Strides, path: tuple[Any, ...]) -> bool:
    view = view_along(shape, strides, path)
    return view is not None and view.is_contiguous


class Cell:
    __slots__ = ("_aliases", "_doubt", "_value", "aval", "level", "refusal", "strides")

    def __init__(self, value: Value, level: Level, strides: Strides = None) -> None:
        self._value, self.aval = value, value.aval
        self.level = level  # where it was made
        self.strides = strides
        self.refusal: str | None = None  # why it cannot be written
        self._doubt: str | None = None  # why it cannot be read any more
        self._aliases: dict[Cell, str] | None = None

    @property
    def value(self) -> Value:
        if self._doubt:
            message = f"this array may or may not have been changed, by a write to {self._doubt}"
            raise OpError(
                Status.BAD_GRAPH, f"{message}; write to a .copy(), or to the array itself"
            )
        return self._value

    def write(self, value: Value) -> None:
        if self.refusal:
            raise OpError(Status.BAD_GRAPH, self.refusal)
        self._value = value
        for alias, cause in (self._aliases or {}).items():
            alias.doubt(cause)

    def restore(self, value: Value) -> None:
        """Undo the writes of a branch or of a loop's body, which its node will make."""
        self._value = value

    def doubt(self, cause: str) -> None:
        self._doubt = cause

    def may_be(self, other: "Cell", cause: str) -> None:
        """Note that only a run could tell whether the two are the same memory. After a write to
        one of them, the other can no longer be read."""
        self.refusal = self.refusal or other.refusal
        for alias in [other, *(other._aliases or ())]:
            if alias is not self:
                self._aliases = (self._aliases or {}) | {alias: cause}
                alias._aliases = (alias._aliases or {}) | {self: cause}
