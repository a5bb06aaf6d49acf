"""What the suite needs to be told about an op: sample calls, and an independent reference."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import attrs
import numpy as np

from declops.base.dtypes import Array


class Sample:
    """One call, written as for `ops.f(...)`: the inputs by position, the arguments by name.

    The suite varies the type of its float64 arrays, and differentiates with respect to them.
    """

    def __init__(self, *inputs: Any, **arguments: Any) -> None:
        self.inputs: list[Any] = [x if x is None else np.asarray(x) for x in inputs]
        self.arguments = arguments

    def __repr__(self) -> str:
        inputs = [repr(x) if x is None else f"{x.dtype}{list(x.shape)}" for x in self.inputs]
        return f"({', '.join(inputs + [f'{k}={v!r}' for k, v in self.arguments.items()])})"


class Draw:
    """Seeded random arrays for samples. `rng` is the NumPy generator behind them."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def normal(self, *shape: int) -> Array:
        return np.asarray(self.rng.standard_normal(shape))

    def uniform(self, low: float, high: float, *shape: int) -> Array:
        return np.asarray(self.rng.uniform(low, high, shape))

    def integers(self, low: int, high: int, *shape: int) -> Array:
        """int64 from `low` up to but without `high`."""
        return np.asarray(self.rng.integers(low, high, shape))


Samples: TypeAlias = Callable[[Draw], Iterable[Sample]]
_Function = TypeVar("_Function", bound=Callable[..., Any])


@attrs.frozen
class Case:
    samples: Samples
    reference: Callable[..., Any]
    tolerance: float = 1.0
    integers: bool = True
    extremes: bool = True
    judges: bool = False
    by_differences: bool = False
    has_slope: bool = True  # whether its declared gradient is its derivative


CASES: dict[str, Case] = {}


def reference(
    *names: str,
    samples: Samples,
    tolerance: float = 1.0,
    integers: bool = True,
    extremes: bool = True,
) -> Callable[[_Function], _Function]:
    """Register a function in NumPy as the definition of the ops named, or of the op of its name.

    It is called like the op's planner, with every argument, on arrays whose floats are float64.
    `tolerance` multiplies the error allowed, for ill-conditioned ops. With `integers` the samples
    also run rounded to integer types; turn it off where rounding takes them out of the domain.
    With `extremes` they also run in float32 near either end of its range, where a result that fits
    must not be lost on the way; turn it off for an op that sums products in their own type.
    The samples should include one that is large enough to be shared among threads.
    """

    def register(function: _Function) -> _Function:
        for name in names or [function.__name__.removesuffix("_")]:
            CASES[name] = Case(samples, function, tolerance, integers, extremes)
        return function

    return register


def judge(*names: str, samples: Samples) -> Callable[[_Function], _Function]:
    """As `reference`, for results that are random or not unique: the function gets the list of
    results before the inputs, and asserts what must hold of them."""

    def register(function: _Function) -> _Function:
        for name in names or [function.__name__.removesuffix("_")]:
            CASES[name] = Case(samples, function, integers=False, extremes=False, judges=True)
        return function

    return register


def straight_through(*names: str) -> None:
    """Note that the gradient of these ops passes through a rounding, whose slope is really 0."""
    for name in names:
        CASES[name] = attrs.evolve(CASES[name], has_slope=False)


def each_shape(
    shapes: Sequence[Sequence[int]], arrays: int = 1, *variants: Mapping[str, Any]
) -> Samples:
    """Samples of normal arrays that share a shape, with each set of arguments."""

    def samples(draw: Draw) -> Iterator[Sample]:
        for shape in shapes:
            for arguments in variants or [{}]:
                yield Sample(*[3 * draw.normal(*shape) for _ in range(arrays)], **arguments)

    return samples


# 0-d, empty, within a vector, across several with a tail, and shared among threads.
ELEMENTWISE_SHAPES = [(), (0, 3), (5,), (2, 3, 11), (131, 257)]


def between(low: float, high: float) -> Samples:
    """Samples for a function of one array whose domain is bounded."""
    return lambda draw: (Sample(draw.uniform(low, high, *shape)) for shape in ELEMENTWISE_SHAPES)
