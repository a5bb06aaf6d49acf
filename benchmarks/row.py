"""A row of the benchmark: one job, as each library's best user would write it."""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from benchmarks import groups

LIBRARIES = ("declops", "torch", "onnxruntime", "openvino", "jax", "numexpr", "numpy")


class Variant(NamedTuple):
    """A call to time. `view` turns its result into the arrays and layout that declops gives."""

    call: Callable[[], Any]
    view: Callable[[Any], Any] = lambda result: result


class Row:
    """`data(rng)` makes the arrays. Each library's function gets its module (`declops.ops` for
    declops) and those arrays in its own type, and gives a call, a Variant, or a list of these of
    which the fastest counts. `flops` or `nbytes` is the work that the job cannot do without."""

    def __init__(
        self,
        group: str,
        name: str,
        data: Callable[[np.random.Generator], Sequence[Any]],
        *,
        tolerance: float | None = 1e-3,
        flops: float = 0,
        nbytes: float = 0,
        **libraries: Callable[..., Any],
    ) -> None:
        assert set(libraries) <= set(LIBRARIES)
        self.group, self.name, self.data, self.libraries = group, name, data, libraries
        self.tolerance = tolerance  # None for random results, of which only shapes are compared
        self.flops, self.nbytes = flops, nbytes

    @property
    def title(self) -> str:
        return f"{self.group}: {self.name}"


def normal(*shapes: Any, dtype: str = "float32") -> Callable[[np.random.Generator], list[Any]]:
    return lambda rng: [rng.standard_normal(shape, dtype) for shape in shapes]


def read_only(array: Any) -> Any:
    """A copy that a compiled function takes as a constant."""
    array = array.copy("K")
    array.flags.writeable = False
    return array


def all_rows(sweep: bool = False) -> list[Row]:
    """Each module's ROWS, or its SWEEP: the same jobs on other shapes, to show up any cliff."""
    names = [module.name for module in pkgutil.iter_modules(groups.__path__)]
    modules = [importlib.import_module(f"{groups.__name__}.{name}") for name in names]
    return [row for module in modules for row in getattr(module, "SWEEP" if sweep else "ROWS", [])]
