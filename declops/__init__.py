"""Small, fast CPU ops for NumPy arrays, each declared once.

The names in `__all__` are public, and docs/api.md lists their members. Other modules are internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

from declops import ops, validators
from declops.base import threadpools
from declops.base.array_list import NDArrayList
from declops.base.config import __version__, get_num_threads, set_num_threads, show_config
from declops.base.errors import OpError, Status
from declops.base.memory import Memory, MemoryDesc
from declops.base.op_table import name_hash
from declops.base.rng import RandomGenerator
from declops.base.trees import tree_map
from declops.declaration import declare
from declops.registry import execute, registry
from declops.schema.context import Context, OpArgsHolder, ResultSet

if TYPE_CHECKING:
    from declops import authoring, testing
    from declops.graph import (
        Graph,
        compile,
        grad,
        hessian,
        jacobian,
        jvp,
        value_and_grad,
        vjp,
        vmap,
    )
    from declops.primitives.primitive import Primitive

__all__ = [
    "Context",
    "Graph",
    "Memory",
    "MemoryDesc",
    "NDArrayList",
    "OpArgsHolder",
    "OpError",
    "Primitive",
    "RandomGenerator",
    "ResultSet",
    "Status",
    "__version__",
    "authoring",
    "compile",
    "declare",
    "execute",
    "get_num_threads",
    "grad",
    "hessian",
    "jacobian",
    "jvp",
    "name_hash",
    "ops",
    "registry",
    "set_num_threads",
    "show_config",
    "testing",
    "tree_map",
    "validators",
    "value_and_grad",
    "vjp",
    "vmap",
]

threadpools.announce()


def __getattr__(name: str) -> Any:
    """What not every program needs loads at first use, to keep the import quick."""
    if name in ("authoring", "onnx", "testing"):
        return importlib.import_module(f"declops.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'declops' has no attribute {name!r}")
    module = importlib.import_module(
        "declops.primitives.primitive" if name == "Primitive" else "declops.graph"
    )
    return globals().setdefault(name, getattr(module, name))


def __dir__() -> list[str]:
    return __all__
