"""Every op as a function: `ops.softmax(x, axis=0)`.

Each folder here is a family, and each module in it declares one topic, which is imported when one
of its ops is first wanted.
"""

from typing import Any as _Any

from declops.base import op_table as _table
from declops.base.numpy_names import NUMPY_NAMES as _NUMPY_NAMES


def __dir__() -> list[str]:
    _table.op_table.load_all()
    return sorted(name for op in _table.op_table.loaded() for name in _table.spellings(op))


def __getattr__(name: str) -> _Any:
    if name == "__all__":
        return __dir__()
    if name.startswith("_"):  # tools probe for such names, and should not make everything load
        raise AttributeError(f"module 'declops.ops' has no attribute {name!r}")
    if op := _table.op_table.builtin_spelled(name):
        globals()[name] = op
        return op
    op = _table.op_table.find(name)
    if op and op.name == name:
        return op
    if op and name not in _NUMPY_NAMES:
        raise AttributeError(f"there is no op {name!r}; it is an alias of ops.{op.name}")
    raise AttributeError(f"there is no op {name!r}{_table.hint_for(name, __dir__())}")
