"""One job in each library, on inputs of several types."""

from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from benchmarks.row import Row

HEIGHT, WIDTH = SHAPE = 1000, 1000
SIZE = HEIGHT * WIDTH
SINGLE, FLOATS, INTEGERS = ("float32",), ("float32", "float16", "float64"), ("int32", "uint8")
NUMBERS = FLOATS + INTEGERS

Maker = Callable[[np.random.Generator, str], Any]
Job = str | Callable[..., Any] | None  # a function's name, or a function of the module and arrays


def values(*shape: int, low: float | None = None, high: float = 100, scale: float = 1) -> Maker:
    """Normal floats, unless they have bounds; and integers of 1 to 100."""

    def make(rng: np.random.Generator, dtype: str) -> Any:
        if low is None and dtype in FLOATS:
            return (scale * rng.standard_normal(shape or SHAPE)).astype(dtype)
        return rng.uniform(1 if low is None else low, high, shape or SHAPE).astype(dtype)

    return make


def indices(end: int, *shape: int, ordered: bool = False) -> Maker:
    arrange = np.sort if ordered else np.asarray
    return lambda rng, _: arrange(rng.integers(0, end, shape))


def mask(share: float) -> Maker:
    return lambda rng, _: rng.random(SHAPE) < share


def job(
    name: str,
    dtypes: tuple[str, ...],
    inputs: list[Maker],
    ours: Job,
    numpy: Job,
    torch: Job,
    *,
    is_random: bool = False,
) -> Iterator[Row]:
    def prepared(function: Any) -> Callable[..., Any]:
        if isinstance(function, str):
            return lambda module, *arrays: partial(attrgetter(function)(module), *arrays)
        return lambda module, *arrays: partial(function, module, *arrays)

    calls = {"declops": ours, "numpy": numpy, "torch": torch}
    libraries = {library: prepared(call) for library, call in calls.items() if call}
    for dtype in dtypes:
        data = partial(lambda dtype, rng: [make(rng, dtype) for make in inputs], dtype)
        # NumPy adds float16 in float16, so only the shapes of such results are compared.
        tolerance = None if dtype == "float16" or is_random else 1e-3
        yield Row("cliffs", f"{name}, {dtype}", data, tolerance=tolerance, **libraries)


X, POSITIVE, FRACTION = values(), values(low=0.1, high=20), values(low=-0.99, high=0.99)


def along(name: str | None, *arguments: Any, **keywords: Any) -> Job:
    return name and (lambda module, *x: attrgetter(name)(module)(*x, *arguments, **keywords))
