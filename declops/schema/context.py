"""What goes into a call and what comes out of it."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import attrs

from declops.base.errors import Status


class ResultSet(tuple[Any, ...]):
    """The outputs of a call. An absent output is None."""

    __slots__ = ()

    status = Status.OK  # a call that fails raises

    def __repr__(self) -> str:
        return f"ResultSet({list(self)!r})"


@attrs.frozen(eq=False)
class OpArgsHolder:
    """Inputs and positional arguments, kept together for `op.execute`."""

    inputs: Sequence[Any]
    t_args: Sequence[float] = ()
    i_args: Sequence[int] = ()
    b_args: Sequence[bool] = ()
    d_args: Sequence[Any] = ()


class Context:
    """One call, for `op.execute_context`, which leaves `outputs` or else a `message` here.

    Arrays that the caller puts in `outputs` are written to. Those that a run allocated are not:
    the next run makes new ones.
    """

    def __init__(
        self,
        inputs: Sequence[Any],
        t_args: Sequence[float] = (),
        i_args: Sequence[int] = (),
        *,
        b_args: Sequence[bool] = (),
        d_args: Sequence[Any] = (),
        outputs: Sequence[Any] | None = None,
        inplace: bool = False,
        rng: Any = None,
        **named: Any,
    ) -> None:
        self.inputs = inputs
        self.t_args = t_args
        self.i_args = i_args
        self.b_args = b_args
        self.d_args = d_args
        self.named = named
        self.inplace = inplace
        self.rng = rng
        self.message = ""
        self.outputs = outputs

    @property
    def outputs(self) -> Any:
        return self._outputs

    @outputs.setter
    def outputs(self, supplied: Sequence[Any] | None) -> None:
        self._outputs = self._supplied = supplied


def refuse(ctx: Context, status: Status, message: str) -> Status:
    """Record why a validator or a run failed."""
    ctx.message = message
    return status


class NamedContext(Context):
    """A context whose inputs have the names that their op gave them."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__([value for _, value in pairs])
        self.names = [name for name, _ in pairs]


Validator: TypeAlias = Callable[[Context], Status]
