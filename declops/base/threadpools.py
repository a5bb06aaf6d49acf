"""Makes the pool known to threadpoolctl, if and when the program imports that."""

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from declops.base import config
from declops.native import MAX_THREADS


def _register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # before version 3.2
        return

    class DeclopsController(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "declops"
        filename_prefixes = ("libdeclops_runtime",)

        def get_num_threads(self) -> int:
            return config.get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            config.set_num_threads(min(max(num_threads, 1), MAX_THREADS))

        def get_version(self) -> str:
            return config.__version__

    threadpoolctl.register(DeclopsController)


class _Watcher:
    """An import hook for that one module. threadpoolctl has no entry points, and importing it
    ourselves would take time and set KMP_DUPLICATE_LIB_OK for the whole process."""

    _is_searching = False

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != "threadpoolctl" or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec and spec.loader:
            spec.loader = _Loader(spec, spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands before the real loader until the module has run."""

    def __init__(self, spec: ModuleSpec, loader: Any) -> None:
        self._spec, self._loader = spec, loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        _register(module)


def announce() -> None:
    if module := sys.modules.get("threadpoolctl"):
        _register(module)
    else:
        sys.meta_path.insert(0, _Watcher())
