"""A check of values that runs with the graph."""

from typing import Annotated, Any

from declops.base.dtypes import INT64
from declops.base.errors import Status
from declops.declaration import declare
from declops.planning import Fault, Tensor, launch
from declops.schema.annotations import Convert, Raw
from declops.schema.descriptor import Trait


def _gradient(grad: Any, *_: Any, message: str) -> Any:
    return None, grad


@declare(gradient=_gradient, traits=Trait.INTERNAL)
def refused_where(
    condition: Raw, y: Raw, *, message: Annotated[str, Convert(str, "str")]
) -> Tensor:
    """`y`, unless an element of `condition` is true."""
    fault = Fault(Status.BAD_INPUT, lambda *_: message)
    flags = condition.astype(INT64)
    launch("check_whole", INT64, x=flags, count=flags.size, low=0, high=0, fault=fault)
    return y.copy()
