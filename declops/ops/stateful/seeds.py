"""Setting and reading the seed of a generator.

Both ops act on the `RandomGenerator` that is given as `rng=`, or else on the process's default one,
and give its seed as a 0-d int64. Any other kind of `rng=` is refused.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from declops.base import dtypes
from declops.base.arrays import as_array
from declops.base.errors import OpError, Status, require
from declops.base.memory import MemoryDesc
from declops.base.rng import RandomGenerator, default_generator
from declops.base.scalars import integer
from declops.calls.call import Call, RawCall
from declops.declaration import declare
from declops.ops.stateful._eager import EagerArrayOp
from declops.schema.annotations import IArg, Object


class _SeedOp(EagerArrayOp[Any]):
    """An op whose body gives the generator's new seed, or None to leave it as it is."""

    def _run(self, raw: RawCall) -> Sequence[Any]:
        rng = raw.rng
        generator = default_generator if rng is None else rng
        message = f"rng must be a RandomGenerator, not {type(rng).__name__}"
        require(isinstance(generator, RandomGenerator), Status.BAD_RNG, message)
        (new_seed,) = super()._run(raw._replace(outputs=None))
        message = "a generator's seed cannot be set or read by way of traced or lazy values"
        require(new_seed is None or isinstance(new_seed, int), Status.BAD_INPUT, message)
        seed = generator._seed if new_seed is None else new_seed
        result = np.array(seed % (1 << 64), np.uint64).astype(np.int64)
        results = self._write_outputs([result], raw.outputs)
        if new_seed is not None:  # only now, when nothing can be refused any more
            generator._reseed(new_seed)
        return results

    def _infer(self, call: Call) -> list[MemoryDesc | None]:
        if not any(isinstance(x, MemoryDesc) for x in call.inputs):
            self._compute(call)
        return [MemoryDesc((), dtypes.INT64)]


seed_op = partial(declare, op_type=_SeedOp, outputs=["seed"], rng=True, kernel="numpy")


@seed_op()
def set_seed(seed_input: Object | None = None, *, seed: IArg | None = None) -> Any:
    """Put the generator in the state of a new `RandomGenerator(seed)`.

    The seed is any int64. It is an argument, or else an input of one element.

    libnd4j's output is a `[1, 1]` float that is never written.

    >>> ops.set_seed(42, rng=declops.RandomGenerator())
    array(42)
    """
    if seed is not None:
        return seed
    require(seed_input is not None, Status.BAD_PARAMS, "the argument seed is missing")
    array = as_array(seed_input, "seed_input")
    try:
        return integer(array)
    except (TypeError, ValueError, OverflowError):
        message = f"seed_input must be one whole number within int64, not {array!r}"
        raise OpError(Status.BAD_INPUT, message) from None


@seed_op()
def get_seed(*ignored: Object) -> Any:
    """The seed that the generator was made with or last set to. The generator does not advance.

    libnd4j's output is a `[1, 1]` float.

    >>> ops.get_seed(rng=declops.RandomGenerator(7))
    array(7)
    """
    return None
