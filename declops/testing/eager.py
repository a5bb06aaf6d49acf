"""The checks of an eager op, whose inputs and results may be lists and functions.

Its reference sees an `NDArrayList` as a Python list with None for each unwritten slot, and gives
one in the same form, as a `Slots`.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from declops.base.array_list import NDArrayList
from declops.base.dtypes import Array
from declops.base.errors import OpError
from declops.base.trees import leaves, tree_map
from declops.calls.call import RawCall
from declops.ops.stateful._eager import EagerOp
from declops.testing.case import Case, Sample
from declops.testing.checks import scattered
from declops.testing.comparing import TOLERANCES, assert_close, expect


class Slots(list[Any]):
    """What an `NDArrayList` holds. In a sample it stands for an expandable one."""

    @classmethod
    def of(cls, array_list: NDArrayList) -> "Slots":
        return cls(
            array_list[k] if array_list.is_written(k) else None for k in range(len(array_list))
        )

    def build(self) -> NDArrayList:
        array_list = NDArrayList(len(self))
        for index, x in enumerate(self):
            if x is not None:
                array_list[index] = x
        return array_list


class ObjectSample(Sample):
    """A sample whose inputs are kept as they are."""

    def __init__(self, *inputs: Any, **arguments: Any) -> None:
        self.inputs, self.arguments = list(inputs), arguments

    def __repr__(self) -> str:
        return repr((*[type(x).__name__ for x in self.inputs], self.arguments))


def _modelled(tree: Any) -> Any:
    return tree_map(lambda x: Slots.of(x) if isinstance(x, NDArrayList) else x, tree)


def _assert_same(found: Any, expected: Any) -> None:
    structure, wanted = (repr(tree_map(lambda _: 0, tree)) for tree in (found, expected))
    expect(structure == wanted, f"the structure is {structure}, expected {wanted}")
    for got, value in zip(leaves(found), leaves(expected), strict=True):
        if isinstance(value, np.ndarray):
            expect(got.dtype == value.dtype, f"a result is {got.dtype}, expected {value.dtype}")
            assert_close(got, value, TOLERANCES.get(value.dtype.name, 0))
        else:
            expect(got == value, f"a result is {got!r}, expected {value!r}")


class EagerTrial:
    """One sample of one eager op."""

    def __init__(self, op: EagerOp[Any], case: Case, sample: Sample) -> None:
        self.op, self.case, self.sample = op, case, sample

    def inputs(self, change: Callable[[Array], Array] = np.copy) -> tuple[list[Any], list[Any]]:
        """Fresh inputs with each array changed: for the reference, and for the op."""

        def fresh() -> list[Any]:
            tree = self.sample.inputs
            return list(tree_map(lambda x: change(x) if isinstance(x, np.ndarray) else x, tree))

        return fresh(), [x.build() if isinstance(x, Slots) else x for x in fresh()]

    def verify(self, change: Callable[[Array], Array]) -> None:
        models, inputs = self.inputs(change)
        results = list(self.op.execute(inputs, **self.sample.arguments))
        call = self.op._resolve(RawCall(copy.deepcopy(models), named=self.sample.arguments))
        expected = self.case.reference(*call.inputs, **call.arguments)
        _assert_same(_modelled(results), list(expected) if type(expected) is tuple else [expected])
        for x, model in zip(inputs, models, strict=True):
            if not (isinstance(x, NDArrayList) and any(x is y for y in results)):
                _assert_same(_modelled(x), model)
        given, made = (_arrays_in(tree) for tree in (inputs, results))
        shared = any(np.may_share_memory(x, y) for x in given for y in made)
        expect(not shared, "a result shares memory with an input")


def _arrays_in(tree: Sequence[Any]) -> list[Array]:
    return [x for x in leaves(tree) if isinstance(x, np.ndarray)]


def check_dtypes(trial: EagerTrial) -> None:
    for dtype in "float32", "float16", *["int64", "int8"] * trial.case.integers:
        trial.verify(lambda x, dtype=dtype: x.astype(dtype) if x.dtype == np.float64 else x)  # type: ignore[misc]


def check_outputs(trial: EagerTrial) -> None:
    """Arrays can be described and written to `out=`; for anything else both are refused."""
    op, inputs, arguments = trial.op, trial.inputs()[1], trial.sample.arguments
    results = op.execute(trial.inputs()[1], **arguments)
    if not op._gives_arrays:
        try:
            op.execute(inputs, outputs=[np.empty(0)] * len(results), **arguments)
        except OpError:
            return _assert_same(_modelled(inputs), trial.inputs()[0])
        expect(False, "out= was accepted")
    described = [
        desc and (desc.shape, desc.dtype) for desc in op.calculate_output_shape(inputs, **arguments)
    ]
    expect(described == [(y.shape, y.dtype) for y in results], f"inferred {described}")
    outputs = [scattered(np.ones_like(y)) for y in results]
    op.execute(inputs, outputs=outputs, **arguments)
    return _assert_same(outputs, list(results))


EAGER_CHECKS: Mapping[str, Callable[[EagerTrial], bool | None]] = {
    "values": lambda trial: trial.verify(np.copy),
    "dtypes": check_dtypes,
    "strides": lambda trial: trial.verify(scattered),
    "outputs": check_outputs,
}
