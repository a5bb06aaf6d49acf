"""What a matrix product or a convolution does to its sums before it stores them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple, TypeAlias

from declops.base.dtypes import DType
from declops.base.layouts import Shape, moving_strides
from declops.planning.kernels import Struct, find_symbol, lanes_of
from declops.planning.launching import Strided
from declops.planning.recording import Recording
from declops.planning.tensor import Tensor, empty

Activation: TypeAlias = Callable[[Tensor], Tensor]

_RECTIFIER = Struct([0, 0])


class Epilogue(NamedTuple):
    """activation(sums * scale + bias + residual), where any part may be missing.

    An op takes one if its planner has the parameter `epilogue: Epilogue = NO_EPILOGUE`, which is no
    argument of the op. There the terms have the shape of the result, and may be broadcast views.
    The activation must keep a NaN, by which some kernels mark the sums that need a fix-up.
    """

    bias: Tensor | None = None
    residual: Tensor | None = None
    activation: Activation | None = None
    scale: Tensor | None = None  # only for an op that SCALES_WEIGHTS
    is_undecided: bool = False  # so only the shape is wanted: the product is planned once fused

    def apply(self, sums: Tensor) -> Tensor:
        """As steps of its own."""
        sums = sums if self.scale is None else sums * self.scale
        for term in self.bias, self.residual:
            sums = sums if term is None else sums + term
        return self.activation(sums) if self.activation else sums

    def viewed(self, view: Callable[[Tensor], Tensor]) -> Epilogue:
        """The epilogue of `view(result)`."""
        terms = self.bias, self.residual, self.scale
        bias, residual, scale = (None if x is None else view(x) for x in terms)
        return self._replace(bias=bias, residual=residual, scale=scale)

    def with_bias(self, bias: Tensor | None, shape: Shape, axis: int) -> Epilogue:
        """As kernels take it, for a result of this shape: the bias is a vector along `axis`, and
        includes the op's own. A term that varies along another axis is part of the residual."""
        vectors, others = [] if bias is None else [bias], []
        for term in self.bias, self.residual:
            if term is not None:
                vector = as_vector(term.broadcast_to(shape), axis)
                if vector is not None and (not vectors or prod(shape) > shape[axis]):
                    vectors.append(vector)
                else:
                    others.append(term.broadcast_to(shape))
        return Epilogue(_total(vectors), _total(others), self.activation)

    def split(self, dtype: DType, run: int) -> tuple[Epilogue, Epilogue]:
        """What a kernel can do if it finishes `run` adjacent sums at a time, and what follows."""
        formula = self.activation and _as_formula(self.activation, dtype)
        # Calling a formula for each short run would take longer than a second pass.
        if formula is _RECTIFIER or (formula and run >= 2 * lanes_of(dtype)):
            return self, NO_EPILOGUE
        return self._replace(activation=None), Epilogue(activation=self.activation)

    def fields(self, dtype: DType) -> dict[str, Any]:
        """For `EPILOGUE_OF` in epilogue.h. The residual must be laid out like the result."""
        return {
            "bias": self.bias,
            "residual": None if self.residual is None else Strided(self.residual),
            "activation": self.activation and _as_formula(self.activation, dtype),
        }


NO_EPILOGUE = Epilogue()


def as_vector(x: Tensor, axis: int) -> Tensor | None:
    """Its values along the axis, if it is broadcast along all others."""
    rows = x.moveaxis(axis, -1)
    is_vector = rows.size and not any(moving_strides(rows.shape[:-1], rows.strides[:-1]))
    return rows[(0,) * (rows.ndim - 1)] if is_vector else None


def _total(terms: Sequence[Tensor]) -> Tensor | None:
    return functools.reduce(operator.add, terms) if terms else None


@functools.lru_cache(maxsize=64)
def _as_formula(activation: Activation, dtype: DType) -> Struct | None:
    """The `Activation` of epilogue.h, if the function's plan is one formula of x and numbers."""
    with Recording([]) as probe:
        x = empty([2], dtype)
        y = activation(x)
    launches = [step.launch for step in probe.steps]
    if len(launches) != 1 or y.dtype != dtype or "formula" not in launches[0].fields:
        return None
    formula, (first, *others) = launches[0].fields["formula"], launches[0].reads
    if formula == find_symbol("formula", "rectify", dtype).address:
        return _RECTIFIER
    numbers = [float(each.buffer.value.item()) for each in others if each.buffer.value is not None]
    fits = first.buffer is x.buffer and len(numbers) == len(others)
    return Struct([formula, len(numbers), *numbers]) if fits else None
