"""Every op that has been declared, under the hash of each of its names; and loading the others.

The built-in ops are imported one topic at a time, so that the import stays quick however many there
are. ops/index.txt, which `declops docs` writes, says which topic has which name. It only saves
time: for a name that it lacks, every topic is imported.
"""

import importlib
import keyword
import numbers
import threading
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from declops.base import plugins
from declops.base.forks import register_at_fork
from declops.base.numpy_names import NUMPY_NAMES

_Op: TypeAlias = Any  # `declops.op.Op`, which is built on the layers above this one

_OPS = Path(__file__).parents[1] / "ops"
_INDEX = [line.split() for line in (_OPS / "index.txt").read_text("utf-8").splitlines()[1:]]
_MODULE_OF = {name: module for module, *names in _INDEX for name in names}
_PLUGIN_GROUP = "declops.ops"

# A fork waits for this. A child that inherited a half-imported topic would wait for it for ever.
_importing = threading.RLock()
register_at_fork(
    before=_importing.acquire, after_in_parent=_importing.release, after_in_child=_importing.release
)

_MASK = (1 << 64) - 1


def _byte_table() -> Iterator[int]:
    state = 0x544B2FBACAAF1684
    for _ in range(256):
        for _ in range(31):
            state ^= state >> 7
            state ^= state << 11 & _MASK
            state ^= state >> 10
        yield state


_BYTE_TABLE = tuple(_byte_table())


def name_hash(name: str) -> int:
    """libnd4j's hash of an op's name.

    >>> name_hash("softmax")
    -7532944577593734819
    """
    state = 0xBB40E64DA205B064
    for byte in name.encode("utf-16-le", "surrogatepass"):  # in ASCII, a zero after each letter
        state = (state * 7664345821815920749 & _MASK) ^ _BYTE_TABLE[byte]
    return state - (state >> 63 << 64)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The end of a message that suggests near matches, or nothing if there are none."""
    import difflib

    by_lower_case = {name.lower(): name for name in sorted(known)}
    near = [by_lower_case[name] for name in difflib.get_close_matches(word.lower(), by_lower_case)]
    return f"; did you mean {' or '.join(near)}?" if near else ""


def hint_for(name: str, known: Iterable[str]) -> str:
    """The end of a message about an op's name that is not among those `known`."""
    if name in NUMPY_NAMES:
        return f"; for NumPy's {name}, use {NUMPY_NAMES[name]}"
    return did_you_mean(name, known)


def spellings(op: _Op) -> set[str]:
    """Its names in `ops`: its own, and Python's spelling of it."""
    names = {op.name, op.__name__.removesuffix("_")} if op._is_builtin else {op.name}
    return {name for name in names if not keyword.iskeyword(name)}


def _topics() -> list[str]:
    """The modules of `ops` that declare ops."""
    paths = (path.relative_to(_OPS).with_suffix("").parts for path in sorted(_OPS.rglob("*.py")))
    return [
        ".".join(parts)
        for parts in paths
        if parts[0] != "common" and not any(part.startswith("_") for part in parts)
    ]


class OpTable:
    """The ops that have been declared, and the means to load the others."""

    def __init__(self) -> None:
        self._by_hash: dict[int, _Op] = {}
        self.by_name: dict[str, _Op] = {}  # spares the hashing on a call by name
        self.names: list[str] = []
        self.by_operator: dict[str, _Op] = {}
        self.reserved: set[str] = set()  # what `ops` holds, so that no user's op is hidden there
        self._has_builtins = self._has_plugins = False

    def load_builtins(self, name: str | None = None) -> None:
        """Import the topic that has this name or operator, or else all."""
        with _importing:
            if name in _MODULE_OF:
                importlib.import_module(f"declops.ops.{_MODULE_OF[name]}")
            elif not self._has_builtins:
                for topic in _topics():
                    importlib.import_module(f"declops.ops.{topic}")
                self.reserved.update(path.stem for path in _OPS.iterdir() if path.suffix != ".txt")
                self.reserved.update(*[spellings(op) for op in self.loaded() if op._is_builtin])
                self._has_builtins = True

    def load_all(self) -> None:
        """The built-in ops, and those of other packages' entry points."""
        self.load_builtins()
        if not self._has_plugins and not plugins.is_loading():
            complaints = plugins.load(_PLUGIN_GROUP)
            self._has_plugins = True
            for complaint in complaints:
                warnings.warn(complaint, RuntimeWarning, stacklevel=3)

    def builtin_spelled(self, name: str) -> _Op | None:
        self.load_builtins(name)
        return next((op for op in self.loaded() if op._is_builtin and name in spellings(op)), None)

    def add(self, op: _Op, aliases: Iterable[str] = ()) -> None:
        """Register an op. If one of its names or hashes is taken, nothing is registered."""
        hashes: dict[int, str] = {}
        for name in op.name, *aliases:
            key = name_hash(name)
            if key in self._by_hash or key in hashes:
                owner = hashes.get(key) or self._by_hash[key].name
                raise ValueError(f"cannot register {name!r}: its hash {key} belongs to {owner!r}")
            hashes[key] = name
        self._by_hash.update(dict.fromkeys(hashes, op))
        self.by_name.update(dict.fromkeys(hashes.values(), op))
        self.names.append(op.name)

    def find(self, key: object) -> _Op | None:
        if isinstance(key, str) and key not in self.by_name:
            self.load_builtins(key)
        if self._find_loaded(key) is None:
            self.load_all()
        return self._find_loaded(key)

    def for_operator(self, symbol: str) -> _Op:
        if symbol not in self.by_operator:
            self.load_builtins(symbol)
        return self.by_operator[symbol]

    def loaded(self) -> list[_Op]:
        """The ops that have been declared so far."""
        return [self.by_name[name] for name in self.names.copy()]

    def _find_loaded(self, key: object) -> _Op | None:
        if isinstance(key, str):
            return self.by_name.get(key)
        return self._by_hash.get(int(key)) if isinstance(key, numbers.Integral) else None


op_table = OpTable()
