"""What the workers run."""

import contextlib
import functools
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from dask.base import tokenize

from declops.base import dtypes
from declops.base.dtypes import Array, DType
from declops.base.errors import naming
from declops.base.layouts import Shape
from declops.base.rng import Replay, replaying
from declops.distributed.cutting import Chunks
from declops.native import lib
from declops.op import Op
from declops.schema.inputs import PROMOTING, as_arrays, common_dtype, operands_for
from declops.schema.splitting import Combine, Piece, partials

_SPARE_SHARE = 1 / 8  # of a worker's memory limit


@attrs.frozen(eq=False)
class Job:
    """What the pieces of one call have in common."""

    op: Op[Any]
    arguments: Mapping[str, Any]
    constants: Sequence[Array | None]  # the inputs, less those that come as chunks
    lazy: Sequence[int]  # the positions of those
    whole: Shape  # of the first input
    first_chunks: tuple[Chunks, ...]  # and how it is cut
    combine: Combine | None
    keys: Array | None  # of a random op; drawn once, so that computing again gives the same

    def __dask_tokenize__(self) -> Any:
        call = self.op.name, repr(self.arguments), self.constants, self.lazy, self.keys
        return tokenize(call, self.first_chunks, bool(self.combine))

    def __call__(self, *blocks: Any) -> tuple[Any, ...]:
        """Each output's part: an array or, if any are combined, a Partial. The blocks are the lazy
        inputs' chunks and then, for combining, the first input's chunk number on each axis."""
        _respect_memory_limit()
        inputs = list(self.constants)
        for k, block in zip(self.lazy, blocks, strict=False):
            (inputs[k],) = _unnested(block)
        numbers = zip(self.first_chunks, blocks[len(self.lazy) :], strict=False)
        start = tuple(sum(lengths[: _number(block)]) for lengths, block in numbers)
        with naming(self.op.name):
            inputs = as_arrays(self.op.descriptor, inputs)
        piece = Piece(self.op, inputs, self.arguments, start, self.whole)
        if self.combine:
            return tuple(partials(piece._replace(inputs=self._widened(inputs)), self.combine))
        replay = Replay(None)
        replay.keys = self.keys
        with replaying(replay):
            return tuple(piece.run())

    def _widened(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """A 16-bit float is rounded to once, at the end, as in the uncut call."""
        operands = operands_for(self.op.descriptor, len(inputs))
        if not dtypes.is_half(common_dtype(operands, inputs)):
            return inputs
        return [
            x.astype(dtypes.FLOAT32) if x is not None and operand.kind in PROMOTING else x
            for operand, x in zip(operands, inputs, strict=True)
        ]


def _unnested(blocks: Any) -> list[Any]:
    """Dask passes a list for each axis that a task does not keep."""
    return [x for each in blocks for x in _unnested(each)] if type(blocks) is list else [blocks]


def _number(block: Any) -> int:
    return int(np.ravel(block)[0])


def join(parts: Any, **_: Any) -> Any:
    return functools.reduce(lambda a, b: a.join(b), _unnested(parts))


def finish(chunks: Sequence[Chunks], dtype: DType, parts: Any, *numbers: Any) -> Array:
    """The output's chunk that has these numbers."""
    (part,) = _unnested(parts)
    with np.errstate(over="ignore"):
        y = np.asarray(part if isinstance(part, np.ndarray) else part.result(), dtype)
    # `squeeze` also drops an axis that is 1 long only in this chunk.
    return y.reshape([lengths[_number(n)] for lengths, n in zip(chunks, numbers, strict=True)])


def _respect_memory_limit() -> None:
    """A worker can neither spill nor free the runtime's spare blocks, and would pause for good if
    they filled its memory."""
    if distributed := sys.modules.get("distributed"):
        with contextlib.suppress(ValueError):  # this is no worker
            if limit := distributed.get_worker().memory_manager.memory_limit:
                lib.declops_limit_spare_bytes(int(limit * _SPARE_SHARE))
