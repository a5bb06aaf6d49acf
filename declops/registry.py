"""Finding and running an op by its name, an alias or a hash."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from declops.base.op_table import hint_for, op_table
from declops.op import Op, execute_op
from declops.schema.context import OpArgsHolder, ResultSet


class Registry(Mapping[Any, Op[Any]]):
    """A mapping from a name, an alias or the hash of either to the op. It iterates over names."""

    def __getitem__(self, key: str | int) -> Op[Any]:
        op: Op[Any] | None = op_table.by_name.get(key) if type(key) is str else None
        if op is None and (op := op_table.find(key)) is None:
            hint = hint_for(key, op_table.by_name) if isinstance(key, str) else ""
            raise KeyError(f"there is no op {key!r}{hint}")
        return op

    def __contains__(self, key: object) -> bool:
        return op_table.find(key) is not None

    def __iter__(self) -> Iterator[str]:
        op_table.load_all()
        return iter(sorted(op_table.names, key=str.lower))

    def __len__(self) -> int:
        op_table.load_all()
        return len(op_table.names)

    def __repr__(self) -> str:
        return f"<registry of {len(self)} ops>"


registry = Registry()


def execute(
    name: str | int,
    inputs: Sequence[Any] | OpArgsHolder = (),
    t_args: Sequence[float] = (),
    i_args: Sequence[int] = (),
    *,
    b_args: Sequence[bool] = (),
    d_args: Sequence[Any] = (),
    outputs: Any = None,
    inplace: bool = False,
    rng: Any = None,
    **named: Any,
) -> ResultSet:
    """Run the op that has this name, alias or hash.

    >>> execute("lrelu", [[-10.0, 5.0]], [0.1])[0]
    array([-1.,  5.])
    """
    return execute_op(
        registry[name], inputs, t_args, i_args, b_args, d_args, named, outputs, inplace, rng
    )
