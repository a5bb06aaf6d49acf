"""Small, fast CPU ops for NumPy arrays, each declared once."""

from declops import ops, validators
from declops.array_list import NDArrayList
from declops.config import __version__, get_num_threads, set_num_threads, show_config
from declops.context import Context, OpArgsHolder, ResultSet
from declops.declaration import declare
from declops.generator import RandomGenerator
from declops.memory import Memory, MemoryDesc
from declops.op import execute
from declops.primitive import Primitive
from declops.registry import name_hash, registry
from declops.status import OpError, Status

__all__ = [
    "Context",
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
    "declare",
    "execute",
    "get_num_threads",
    "name_hash",
    "ops",
    "registry",
    "set_num_threads",
    "show_config",
    "validators",
]
