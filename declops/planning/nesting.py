"""Loops and branches as steps: the runtime runs their parts as programs within the program."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from declops import native
from declops.base import dtypes
from declops.planning.plan import Plan, Update
from declops.planning.recording import Recording
from declops.planning.steps import Launch
from declops.planning.tensor import Tensor, empty
from declops.planning.view import Buffer

# It plans a part, from its inputs to its results.
Part: TypeAlias = Callable[[Sequence[Tensor]], Sequence[Tensor]]


def loop(
    condition: Part, body: Part, initial: Sequence[Tensor], captured: Sequence[Tensor]
) -> list[Tensor]:
    """The last state. Both parts take the state and then `captured`."""
    state, flag = [x.copy() for x in initial], empty([], dtypes.BOOL)
    inputs = [*state, *captured]

    def test(inputs: Sequence[Tensor]) -> list[Tensor]:
        return [_as_flag(*condition(inputs))]

    operands, count = [*inputs, flag], len(inputs)
    plans = _plan(test, operands, count, [count]), _plan(body, operands, count, range(len(state)))
    # It can always fail, since Ctrl-C stops it.
    _record("loop", native.lib.LOOP, plans, operands, flag, [*state, flag], can_fail=True)
    return state


def branch(
    predicate: Tensor,
    parts: tuple[Part, Part],
    initial: Sequence[Tensor],
    captured: Sequence[Tensor],
    results: Sequence[Tensor],
) -> list[Tensor]:
    """Run the first part if `predicate` is true, and else the second. Each takes the state and then
    `captured`, and gives the values of `results` and then the new state. So does this."""
    state = [x.copy() for x in initial]
    operands, count = [*state, *captured, *results], len(state) + len(captured)
    targets = [*range(count, len(operands)), *range(len(state))]
    plans = [_plan(part, operands, count, targets) for part in parts]
    can_fail, outputs = any(plan.can_fail for plan in plans), [*results, *state]
    _record("branch", native.lib.BRANCH, plans, operands, _as_flag(predicate), outputs, can_fail)
    return outputs


def _as_flag(predicate: Tensor) -> Tensor:
    return predicate.reshape([]).astype(dtypes.BOOL)


def _plan(part: Part, operands: Sequence[Tensor], count: int, targets: Sequence[int]) -> Plan:
    """The part takes the first `count` operands, and leaves its results in those of `targets`."""
    with Recording([None] * len(operands)) as recording:
        tensors = [
            Tensor(Buffer(operand=k), x.dtype, x.shape, x.strides) for k, x in enumerate(operands)
        ]
        pairs = zip(targets, part(tensors[:count]), strict=True)
        updates = [Update(tensors[k], y) for k, y in pairs if y is not tensors[k]]
    return Plan(recording, [], updates, is_atomic=False)


def _record(
    name: str,
    kind: int,
    plans: Sequence[Plan],
    operands: Sequence[Tensor],
    flag: Tensor,
    written: Sequence[Tensor],
    can_fail: bool,
) -> None:
    programs = [plan.program for plan in plans]
    frames = [empty([program.frame_bytes], dtypes.UINT8) for program in programs]
    addresses = [program.address for program in programs]
    launch = Launch(
        name,
        kind,
        fields={"parts": addresses, "frames": frames, "operands": operands, "flag": flag},
        reads=[x for x in (*operands, flag) if not any(x is y for y in written)],
        writes=[*written, *frames],
        scratch_bytes=max(program.scratch_bytes for program in programs),
        scratch_users=native.MAX_THREADS,
        parts=programs,
        can_fail=can_fail,
    )
    Recording.current().steps.append(launch.step())
