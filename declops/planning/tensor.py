"""Tensor: the symbolic array that a planner works on."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from declops.base import dtypes, layouts
from declops.base.dtypes import Array, DType
from declops.base.errors import OpError, Status
from declops.planning import loops
from declops.planning.plan import Plan
from declops.planning.recording import Recording, ValuesNeeded
from declops.planning.steps import Step, needed_steps
from declops.planning.symbolic import SymbolicArray
from declops.planning.view import Buffer, View


class Tensor(View, SymbolicArray):
    """An array with a shape, a type and strides, but as yet no contents.

    Calling an op, an operator or a kernel on tensors adds steps to the plan that is being made.
    A planner may return any tensor, and writes only to those that it made with `empty`.
    """

    __slots__ = ()

    def __declops_call__(
        self, op: Any, inputs: Sequence[Any], arguments: Mapping[str, Any], rng: Any
    ) -> Sequence[Any]:
        results: Sequence[Any] = op._expand(inputs, arguments)
        return results

    def __bool__(self) -> NoReturn:
        raise OpError(
            Status.BAD_INPUT,
            "a planner's tensor has no contents yet, so Python's `if` cannot test it; select with "
            "ops.where, and test an optional input with `is not None`",
        )

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a planner's tensor has no contents yet; use ops on it, or call_numpy")

    def assign(self, source: "Tensor | float") -> "Tensor":
        """Fill this view from `source`, broadcast and converted as by a cast."""
        if not isinstance(source, Tensor):
            source = constant(dtypes.cast_scalar(source, self.dtype))
        if dtypes.is_half(source.dtype) and self.dtype not in (source.dtype, dtypes.FLOAT32):
            source = source.astype(dtypes.FLOAT32)
        loops.convert(self, source)
        return self

    def copy(self, dtype: DType | None = None) -> "Tensor":
        """A new tensor whose axes lie in the same order."""
        return empty(self.shape, dtype or self.dtype, self.order).assign(self)

    def astype(self, dtype: DTypeLike) -> "Tensor":
        """This tensor if it has that type, else a converted copy that is broadcast as this is."""
        dtype = dtype if isinstance(dtype, np.dtype) else dtypes.as_dtype(dtype)
        if dtype == self.dtype:
            return self
        distinct = tuple(slice(None if stride else 1) for stride in self.strides)
        converted = self[distinct].copy(dtype).broadcast_to(self.shape)
        if dtype == dtypes.FLOAT32 and dtypes.is_half(self.dtype) and self[distinct].is_dense:
            converted.buffer.narrow = self
        if self.storage and not self.storage.view.buffer.is_temporary:
            converted.storage = self.storage  # a planner may follow the layout that came in
        return converted

    def contiguous(self) -> "Tensor":
        """This tensor if it is in C order without gaps, else such a copy."""
        return self if self.is_contiguous else empty(self.shape, self.dtype).assign(self)

    def laid_out(self, order: Sequence[int]) -> "Tensor":
        """This tensor if it is dense with its axes in `order`, slowest first; else such a copy.

        For an input, this is also the layout that "any" resolves to.
        """
        if self.buffer.operand is not None:
            Recording.current().preferred_orders.setdefault(self.buffer.operand, tuple(order))
        return self.transpose(order).contiguous().untranspose(order)

    def reshaped(self, shape: Sequence[int]) -> "Tensor":
        """A view if that is possible, and else a copy."""
        view = self.try_reshape(shape)
        return self.contiguous().reshaped(shape) if view is None else view

    @property
    def is_constant(self) -> bool:
        """Whether the plan owns the contents, as with a compiled function's weights. A step that
        reads only constants runs once, while planning, so packing them costs nothing."""
        return self.buffer.is_constant

    @property
    def is_known(self) -> bool:
        """Whether `values` can be had: not if it stems from a mere descriptor or is random."""
        recording = Recording.current()
        arrays = [*recording.arrays, None]
        known = all(arrays[operand] is not None for operand in self._operands())
        recording.lacks_values |= not known
        return known

    def values(self, *, decides_shape: bool = True) -> Array:
        """The contents, computed now. The plan then holds for these contents only.

        If they decide no output's shape, say so, and do without them if not `is_known`.
        """
        if not self.is_known:
            message = "the shapes depend on an input's values, so pass that input as an array"
            raise ValuesNeeded(Status.BAD_INPUT, message)
        recording, operands = Recording.current(), self._operands()
        recording.inputs_read |= operands
        recording.shapes_depend_on_values |= decides_shape and bool(operands)
        if (operand := self.buffer.operand) is not None and not self.offset:
            whole = recording.arrays[operand]
            layout = self.dtype, self.shape, tuple(s * self.dtype.itemsize for s in self.strides)
            if whole is not None and (whole.dtype, whole.shape, whole.strides) == layout:
                return recording.take_reading(lambda arrays: arrays[operand].copy())
        evaluation = Recording(recording.arrays)
        evaluation.steps = self._steps()
        plan = Plan(evaluation, [self])

        def read(arrays: Sequence[Any]) -> Array:
            used = [x if k in operands else None for k, x in enumerate(arrays)]
            result: Array = plan.run(used)[0]
            return result

        return recording.take_reading(read, plan.nbytes) if operands else read(recording.arrays)

    def _steps(self) -> list[Step]:
        if not self.buffer.is_temporary:
            return []
        return needed_steps(Recording.current().steps, [self], all_checks=False)

    def _operands(self) -> set[int]:
        buffers = [self.buffer, *(buffer for step in self._steps() for buffer in step.reads)]
        return {buffer.operand for buffer in buffers if buffer.operand is not None}


def shapes_only() -> bool:
    """Whether the plan is wanted only for its outputs' shapes, so that values may be missing."""
    recording = Recording.current()
    recording.lacks_values |= recording.shapes_only
    return recording.shapes_only


def empty(shape: Sequence[int], dtype: DTypeLike, order: Sequence[int] | None = None) -> Tensor:
    """A new, unwritten tensor. `order` lists its axes from slowest to fastest."""
    dtype = dtype if isinstance(dtype, np.dtype) else dtypes.as_dtype(dtype)
    layouts.check_size(shape, dtype.itemsize)
    buffer = Buffer(math.prod(shape) * dtype.itemsize)
    return Tensor(buffer, dtype, tuple(shape), layouts.dense_strides(shape, order))


def full(shape: Sequence[int], value: float, dtype: DType) -> Tensor:
    """A new tensor of one value, which may be written to."""
    return empty(shape, dtype).assign(value)


def constant(value: Any, dtype: DType | None = None) -> Tensor:
    """A copy of `value`, which the plan keeps."""
    array = np.array(value, dtype, order="C")
    strides = layouts.dense_strides(array.shape)
    return Tensor(Buffer(array.nbytes, value=array), array.dtype, array.shape, strides)
