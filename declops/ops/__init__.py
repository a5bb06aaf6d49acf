"""Every op as a function: `ops.softmax(x, axis=0)`.

Each module here declares one topic, and is imported when one of its ops is first wanted.
"""

from typing import Any as _Any

from declops.base.numpy_names import NUMPY_NAMES as _NUMPY_NAMES
from declops.ops import _loading
from declops.registry import op_table as _op_table
from declops.registry import registry as _registry

_op_table.load_builtins = _loading.load_topics
_op_table.numpy_names = _NUMPY_NAMES
_op_table.accept_plugins("declops.ops")


def __dir__() -> list[str]:
    return sorted(name for op in _registry.values() for name in _loading.spellings(op))


def __getattr__(name: str) -> _Any:
    if name == "__all__":
        return __dir__()
    # The import system and other tools probe for names, and should not make everything load.
    if name.startswith("_") or name in _loading.TOPICS:
        raise AttributeError(f"module 'declops.ops' has no attribute {name!r}")
    op = _loading.builtin_named(name)
    if op:
        globals()[name] = op
        return op
    op = _op_table.find(name)
    if op and op.name == name:
        return op
    hint = f"; it is an alias of ops.{op.name}" if op else ""
    if not op or name in _NUMPY_NAMES:
        hint = _op_table.hint_for(name, __dir__())
    raise AttributeError(f"there is no op {name!r}{hint}")
