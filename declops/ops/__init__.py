"""Every op as a function: `ops.softmax(x, axis=0)`. Each module here declares one topic."""

import importlib as _importlib
import keyword as _keyword
import os as _os
from typing import Any as _Any

from declops.registry import did_you_mean as _did_you_mean
from declops.registry import registry as _registry

__all__: list[str] = []


def _gather() -> None:
    for file in sorted(_os.listdir(__path__[0])):
        if file.endswith(".py") and not file.startswith("_"):
            _importlib.import_module(f"{__name__}.{file.removesuffix('.py')}")
    for op in _registry.values():
        for name in {op.name, op.__name__.removesuffix("_")}:
            if not _keyword.iskeyword(name):
                assert name not in globals(), f"the module {name} is named like an op"
                globals()[name] = op
                __all__.append(name)
    _registry.reserved.update(globals())


def __getattr__(name: str) -> _Any:
    """A user's op. Tools probe modules for names like `__wrapped__`, which load no plug-in."""
    op = None if name.startswith("__") else _registry.find(name)
    if op and op.name == name:
        return op
    hint = f"; it is an alias of ops.{op.name}" if op else _did_you_mean(name, __all__)
    raise AttributeError(f"there is no op {name!r}{hint}")


_gather()
_registry.accept_plugins("declops.ops")
