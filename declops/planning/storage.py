"""Moving tensors into and out of the layout of a memory descriptor."""

from declops.base import layouts
from declops.base.errors import Status, require
from declops.base.memory import MemoryDesc
from declops.planning.recording import Recording
from declops.planning.tensor import Tensor, empty, full
from declops.planning.view import Buffer, Storage


def operand_tensor(desc: MemoryDesc, operand: int) -> Tensor:
    """An input of the call. One in a blocked layout is unblocked by the first step to read it."""
    shape = desc._blocking.buffer_shape(desc.shape) if desc._blocking else desc.shape
    strides = desc.strides or layouts.dense_strides(shape)
    stored = Tensor(Buffer(operand=operand), desc.dtype, shape, strides)
    Recording.current().has_blocks |= bool(desc._blocking)
    return from_blocks(stored, desc) if desc._blocking else stored


def from_blocks(blocks: Tensor, desc: MemoryDesc) -> Tensor:
    """The logical tensor of a buffer. A result that it makes comes as a `Memory`."""
    tag = desc._blocking
    assert tag
    # Blocked axes go last, where the elements of a block stay together.
    order = sorted(tag.order, key=lambda axis: axis in dict(tag.blocks))
    padded = empty(tag.padded_shape(desc.shape), desc.dtype, order)
    split = blocks.transpose(tag.logical_axes())
    padded.reshape(split.shape).assign(split)
    logical = padded[tuple(map(slice, desc.shape))]
    logical.storage = Storage(desc, blocks)
    return logical


def as_blocks(x: Tensor, desc: MemoryDesc) -> Tensor:
    """`x` in the shape of the buffer of `desc`, with any strides. Only padding needs a copy."""
    tag = desc._blocking
    assert tag
    if x.storage and x.storage.desc == desc:
        assert isinstance(x.storage.view, Tensor)
        return x.storage.view
    if (padded_shape := tag.padded_shape(x.shape)) != x.shape:
        padded = full(padded_shape, 0, x.dtype)
        padded[tuple(map(slice, x.shape))].assign(x)
        x = padded
    axes, shape = tag.logical_axes(), tag.buffer_shape(desc.shape)
    return x.reshape([shape[axis] for axis in axes]).untranspose(axes)


def stored_as(x: Tensor, desc: MemoryDesc) -> Tensor:
    """`x` as a result with the type and layout of `desc`."""
    if desc._blocking:
        blocks = as_blocks(x, desc)
        return from_blocks(empty(blocks.shape, desc.dtype).assign(blocks), desc)
    assert desc.strides is not None
    if layouts.is_dense(desc.shape, desc.strides):
        order = layouts.memory_order(desc.shape, desc.strides)
        if x.dtype == desc.dtype and x.is_dense and x.order == order and not x.storage:
            return x if x.buffer.is_temporary and x.is_whole else x.copy()
        return empty(desc.shape, desc.dtype, order).assign(x)
    _check_gapped(desc.shape, desc.strides)
    room = empty([desc.nbytes // desc.dtype.itemsize], desc.dtype)
    result = room.restrided(desc.shape, desc.strides).assign(x)
    result.storage = Storage(desc, result)
    return result


def _check_gapped(shape: layouts.Shape, strides: layouts.Shape) -> None:
    span = 1
    for stride, length in sorted(zip(strides, shape, strict=True)):
        message = f"the strides {strides} of a new array must be positive and must not overlap"
        require(length == 1 or stride >= span, Status.BAD_PARAMS, message)
        span += stride * (length - 1)
