"""Whose code a module is."""

import enum
import functools
import os
import sys
import types
from collections.abc import Mapping
from typing import Any

from declops.base.cache import per_type

_STANDARD_LIBRARY = (
    os.path.dirname(os.__file__) + os.sep,
    os.path.join(sys.base_exec_prefix, "DLLs") + os.sep,  # its extension modules, on Windows
)
_HEAP_TYPE = 1 << 9


class Author(enum.Enum):
    USER = enum.auto()  # or a package that is built on declops
    PYTHON = enum.auto()
    DECLOPS = enum.auto()
    LIBRARY = enum.auto()


def author_of_module(namespace: Mapping[str, Any]) -> Author:
    name, path = namespace.get("__name__") or "", namespace.get("__file__") or ""
    if name.partition(".")[0] == "declops":
        return Author.DECLOPS
    if "site-packages" in path or "dist-packages" in path:
        return Author.USER if _uses_declops(name.partition(".")[0]) else Author.LIBRARY
    is_standard = path.startswith(_STANDARD_LIBRARY) or name in sys.builtin_module_names
    return Author.PYTHON if is_standard else Author.USER


@per_type
def author_of_class(kind: type) -> Author:
    if kind.__module__ == "builtins" and kind.__flags__ & _HEAP_TYPE:  # it was made by `exec`
        return Author.USER
    module = sys.modules.get(kind.__module__)
    return author_of_module(vars(module)) if module else Author.USER


@functools.cache
def _uses_declops(package: str) -> bool:
    """Whether any of its modules has imported something of ours."""
    modules = [each for key, each in list(sys.modules.items()) if key.partition(".")[0] == package]
    values = [x for each in modules for x in list(getattr(each, "__dict__", {}).values())]
    homes = [vars(x).get("__name__") for x in values if type(x) is types.ModuleType]
    homes += [kind.__module__ for kind in {id(type(x)): type(x) for x in values}.values()]
    return any(isinstance(home, str) and home.partition(".")[0] == "declops" for home in homes)
