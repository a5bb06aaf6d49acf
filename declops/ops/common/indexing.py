"""NumPy's basic indexing as an op, for traced values. A planner's tensor has it as a view."""

import operator
from typing import Annotated, Any, TypeAlias

import numpy as np

from declops.base.errors import OpError, Status
from declops.declaration import declare
from declops.planning import Tensor, full
from declops.schema.annotations import Convert, Raw
from declops.schema.descriptor import Trait


def plain_key(key: Any) -> tuple[Any, ...]:
    """An index in values that a call can be keyed by: a slice is a tuple, and ... is text."""

    def plain(entry: Any) -> Any:
        if isinstance(entry, slice):
            parts = entry.start, entry.stop, entry.step
            return tuple(part if part is None else operator.index(part) for part in parts)
        if entry is None or entry is ...:
            return entry and "..."
        if type(entry) is not int and not isinstance(entry, np.integer):
            message = (
                "a traced value takes integers, slices, None and ... as indices; see ops.gather"
            )
            raise OpError(Status.BAD_GRAPH, message)
        return int(entry)

    return tuple(map(plain, key if isinstance(key, tuple) else (key,)))


Key: TypeAlias = Annotated[Any, Convert(tuple, "tuple")]


def _view(x: Tensor, key: Key) -> Tensor:
    entries = [
        slice(*each) if type(each) is tuple else ... if each == "..." else each for each in key
    ]
    try:
        return x[tuple(entries)]
    except (IndexError, TypeError, ValueError):
        raise OpError(
            Status.BAD_PARAMS, f"{entries} is no index into the shape {x.shape}"
        ) from None


def _getitem_gradient(grad: Any, y: Any, x: Any, *, key: Key) -> Any:
    return getitem_bp(grad, shape=x.shape, key=key)


@declare(gradient=_getitem_gradient, traits=Trait.INTERNAL)
def getitem(x: Raw, *, key: Key) -> Tensor:
    return _view(x, key)


@declare(gradient=lambda outer, y, grad, shape, key: getitem(outer, key=key), traits=Trait.INTERNAL)
def getitem_bp(grad: Raw, *, shape: tuple[int, ...], key: Key) -> Tensor:
    grad_x = full(shape, 0, grad.dtype)
    _view(grad_x, key).assign(grad)
    return grad_x
