"""Python's integers in a loop's state. They are int64 there, and are refused if they outgrow it."""

from typing import Annotated

import numpy as np

from declops.base import dtypes
from declops.base.dtypes import DType
from declops.base.errors import Status
from declops.base.op_table import op_table
from declops.declaration import declare
from declops.planning import Fault, Tensor, launch
from declops.schema.annotations import Convert, Raw
from declops.schema.descriptor import Trait


def _require_fit(x: Tensor, dtype: DType) -> None:
    limits, checked = np.iinfo(dtype), x.dtype

    def message(position: int, bits: int) -> str:
        value = np.array(bits).view(checked)
        return f"a Python int has reached {value:.0f}, which {dtype} cannot hold"

    low, high = limits.min, min(limits.max, np.iinfo(dtypes.INT64).max)
    fault = Fault(Status.BAD_INPUT, message)
    launch("check_whole", checked, x=x, count=1, low=low, high=high, fault=fault)


@declare(traits=Trait.INTERNAL)
def exactly(x: Raw, y: Raw, *, symbol: Annotated[str, Convert(str, "str")]) -> Tensor:
    """An operator on two int64, which must not wrap around."""
    op = op_table.for_operator(symbol)
    result: Tensor = op(x, y)
    _require_fit(op(x.astype(dtypes.FLOAT64), y.astype(dtypes.FLOAT64)), dtypes.INT64)
    return result


@declare(traits=Trait.INTERNAL)
def narrowed(x: Raw, *, dtype: DType) -> Tensor:
    """An int64 in another integer type, which must hold it."""
    _require_fit(x, dtype)
    return x.astype(dtype)
