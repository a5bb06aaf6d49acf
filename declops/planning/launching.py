"""How a planner puts C code into its plan: a kernel by its fields, or a formula by its operands."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from declops import native
from declops.base import dtypes, layouts
from declops.base.dtypes import DType
from declops.planning import kernels, loops
from declops.planning.recording import Choice, Recording
from declops.planning.tensor import Tensor, constant, empty


class Strided(NamedTuple):
    """A tensor that a kernel takes in its own layout, because other fields tell it the strides."""

    tensor: Tensor


def _as_read(x: Tensor) -> Tensor:
    """C code computes on bools as the bytes 0 and 1, but an array may have any byte for true.
    Ops that only move elements reinterpret them first, and so are spared this."""
    return x.astype(dtypes.UINT8).reinterpret(x.dtype) if x.dtype == dtypes.BOOL else x


def _placed(value: Any, field: kernels.Field) -> Any:
    if isinstance(value, Strided):
        return value.tensor
    if isinstance(value, Tensor):
        assert field.is_const or value.is_contiguous, f"{field.name} must be Strided"
        return _as_read(value).contiguous() if field.is_const else value
    if type(value) in (float, int) and field.type == "f64":
        return [value]
    has_tensors = type(value) in (list, tuple) and field.indirection > 1
    return [_placed(item, field) for item in value] if has_tensors else value


def launch(
    kernel: str | kernels.UserSymbol,
    dtype: DType,
    /,
    *,
    may_overwrite: Collection[str] = (),
    scratch_bytes: int = 0,
    scratch_users: int = native.MAX_THREADS,
    **fields: Any,
) -> None:
    """Run `KERNEL(kernel)`, as built for `dtype`, with a value for each of its fields.

    A pointer field takes a tensor, None, a list of either, or numbers. Tensors that are
    read are made contiguous first, unless they are `Strided`. A `Fault *` field takes a `Fault`.
    `may_overwrite` names the inputs whose very memory the kernel's output may be.
    `scratch_bytes` is what each thread finds at `declops_thread_scratch()`. If it is large, give
    as `scratch_users` the number of items of the parallel loop: no more threads than that use any.

    A kernel whose outputs are all empty is not called, unless it can report a fault.
    """
    values = {**fields}
    for field in kernels.fields_of(kernels.find_symbol("kernel", kernel, dtype).signature):
        if field.indirection and field.name in values:
            values[field.name] = _placed(values[field.name], field)
    replaceable = [values[name] for name in may_overwrite]
    replaceable = [v for each in replaceable for v in (each if type(each) is list else [each])]
    kernels.record(
        kernel,
        dtype,
        values,
        replaceable=replaceable,
        scratch_bytes=scratch_bytes,
        scratch_users=scratch_users,
    )


def elementwise(
    formula: str | kernels.UserSymbol,
    *operands: Tensor | float,
    dtype: DType | None = None,
    out: Tensor | None = None,
    cost: int = 1,
) -> Tensor:
    """`FORMULA(formula)` of operands that broadcast against each other.

    The first tensor's type is the formula's; but integers become float64 if they cannot hold one of
    the numbers. If it is a float, 0-d tensors are cast to it. The result has that type too unless
    `dtype` or `out` says otherwise, and is laid out like its largest operand. `cost` is the time of
    an element as a multiple of an addition's; it decides when threads pay.
    """
    element = next(x.dtype for x in operands if isinstance(x, Tensor))
    if not all(isinstance(x, Tensor) or dtypes.can_hold(element, x) for x in operands):
        element = dtypes.FLOAT64
        operands = tuple(x.astype(element) if isinstance(x, Tensor) else x for x in operands)
    tensors = [
        x if isinstance(x, Tensor) else constant(dtypes.cast_scalar(x, element)) for x in operands
    ]
    if dtypes.is_float(element):
        tensors = [x if x.shape else x.astype(element) for x in tensors]
    assert all(x.dtype == element for x in tensors), "the operands of a formula have one type"
    tensors = list(map(_as_read, tensors))
    if out is None:
        shape = layouts.broadcast_shapes(*[x.shape for x in tensors])
        stretched = [x.broadcast_to(shape) for x in tensors]
        leader = min(stretched, key=lambda x: layouts.moving_strides(shape, x.strides).count(0))
        out = empty(shape, dtype or element, leader.order)
    loops.apply_formula(formula, element, out, [_alongside(out, x) for x in tensors], cost)
    return out


def _alongside(result: Tensor, x: Tensor) -> Tensor:
    """A large operand that runs across the result is quicker transposed by tiles than gathered."""
    if x.shape != result.shape or x.size < 4096 or not x.is_dense or x.order == result.order:
        return x
    return empty(x.shape, x.dtype, result.order).assign(x)


def random_key(seed: int | None = None) -> Tensor:
    """Two uint64 that are new at each call, to key a kernel's draws. `rng=` overrides `seed`."""
    recording = Recording.current()
    recording.seeds.append(seed)
    return Tensor(recording.keys, dtypes.UINT64, (2,), (1,), 2 * (len(recording.seeds) - 1))


def choose(name: str, candidates: Sequence[str]) -> str:
    """One of several ways that all solve the problem: the first, unless tuning found a better."""
    recording = Recording.current()
    if name in recording.choices:  # a plan may hold several convolutions
        name += f" {len(recording.choices) + 1}"
    wanted = recording.overrides.get(name)
    taken = wanted if wanted and wanted in candidates else candidates[0]
    recording.choices[name] = Choice(taken, tuple(candidates))
    return taken
