"""One sample of one op, as the checks run it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from declops.base.dtypes import Array, as_dtype, is_float
from declops.calls.call import RawCall, resolve
from declops.op import Op
from declops.schema.descriptor import InputKind
from declops.schema.inputs import PROMOTING, common_dtype, operands_for
from declops.testing.case import Case, Sample
from declops.testing.comparing import TOLERANCES, as_outputs, assert_close
from declops.testing.differences import DIFFERENCE_TOLERANCE, is_float64

SEED = 7
_MAX_VARIED_ELEMENTS = 20_000  # larger samples are there for the threads, and run in fewer types


class Trial:
    """One sample of one op."""

    def __init__(self, op: Op[Any], case: Case, sample: Sample) -> None:
        self.op, self.case = op, case
        call = resolve(op.descriptor, RawCall(sample.inputs, named=sample.arguments)).with_arrays()
        self.inputs, self.arguments = list(call.inputs), call.arguments
        self.operands = operands_for(op.descriptor, len(self.inputs))

    def run(self, inputs: Sequence[Any], **options: Any) -> list[Any]:
        rng = SEED if self.op.descriptor.uses_rng else None
        return as_outputs(self.op.execute(inputs, rng=rng, **options, **self.arguments))

    @functools.cached_property
    def results(self) -> list[Any]:
        return self.run(self.inputs)

    @property
    def is_small(self) -> bool:
        return sum(x.size for x in self.inputs if x is not None) <= _MAX_VARIED_ELEMENTS

    def tolerance(self, arrays: Sequence[Any]) -> float:
        names = [x.dtype.name for x in arrays if x is not None]
        return max(TOLERANCES.get(name, 0) for name in [*names, "float64"]) * self.case.tolerance

    def verify(self, inputs: Sequence[Any], results: Sequence[Any]) -> None:
        """Hold results against the reference."""
        exact = [self._widened(k, inputs) for k in range(len(inputs))]
        with np.errstate(all="ignore"):
            if self.case.judges:
                self.case.reference(results, *exact, **self.arguments)
                return
            expected = self.case.reference(*exact, **self.arguments)
        floor = TOLERANCES["float64"] * DIFFERENCE_TOLERANCE * self.case.by_differences
        assert_close(results, expected, max(self.tolerance([*inputs, *results]), floor))

    def _widened(self, k: int, inputs: Sequence[Any]) -> Any:
        x, kind = inputs[k], self.operands[k].kind
        if x is None:
            return None
        dtype = common_dtype(self.operands, inputs) if kind in PROMOTING else x.dtype
        if dtype.kind == "b" and kind is InputKind.NUMBERS:
            return x.astype(self.op.descriptor._bools)
        return x.astype(np.float64 if is_float(dtype) else dtype)

    def each(self, change: Callable[[Array], Any], arrays: Any = None) -> list[Any]:
        return [x if x is None else change(x) for x in (self.inputs if arrays is None else arrays)]

    def agree(self, results: Sequence[Any]) -> None:
        """Hold results of another form of the call against those of the plain one."""
        assert_close(results, self.results, self.tolerance(self.results))

    def retyped(self, dtype: str) -> list[Any]:
        """The inputs, with those of float64 rounded to another type."""

        def convert(x: Array) -> Array:
            if not is_float64(x):
                return x
            if "float" in dtype:
                return x.astype(as_dtype(dtype))
            whole = np.rint(np.nan_to_num(x, posinf=0, neginf=0))
            return np.asarray(whole if dtype.startswith("int") else abs(whole)).astype(dtype)

        with np.errstate(over="ignore", invalid="ignore"):
            return self.each(convert)
