"""Every op, under the hash of each of its names."""

import numbers
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from declops.base import plugins

if TYPE_CHECKING:
    from declops.op import Op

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


class OpTable:
    """The ops that have been declared, and the means to load the others."""

    def __init__(self) -> None:
        self._by_hash: dict[int, Op[Any]] = {}
        self.by_name: dict[str, Op[Any]] = {}  # spares the hashing on a call by name
        self.names: list[str] = []
        self.by_operator: dict[str, Op[Any]] = {}
        self.reserved: set[str] = set()  # what `ops` holds, so that no user's op is hidden there
        # Declares the built-in op of a name or an operator or, for any other value, all of them.
        self.load_builtins: Callable[[str | None], None] = lambda name: None
        self.numpy_names: Mapping[str, str] = {}  # the ops for what NumPy calls otherwise
        self._unloaded_groups: list[str] = []

    def accept_plugins(self, group: str) -> None:
        """Load the entry points of this group when an op is not found, or all are listed."""
        self._unloaded_groups.append(group)

    def load_all(self) -> None:
        self.load_builtins(None)
        if (groups := self._unloaded_groups.copy()) and not plugins.is_loading():
            complaints = [complaint for group in groups for complaint in plugins.load(group)]
            self._unloaded_groups = []
            for complaint in complaints:
                warnings.warn(complaint, RuntimeWarning, stacklevel=3)

    def add(self, op: "Op[Any]", aliases: Iterable[str] = ()) -> None:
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

    def find(self, key: object) -> "Op[Any] | None":
        if isinstance(key, str) and key not in self.by_name:
            self.load_builtins(key)
        if self._find_loaded(key) is None:
            self.load_all()
        return self._find_loaded(key)

    def hint_for(self, name: str, known: Iterable[str]) -> str:
        """The end of a message about a name that is not among those `known`."""
        if name in self.numpy_names:
            return f"; for NumPy's {name}, use {self.numpy_names[name]}"
        return did_you_mean(name, known)

    def for_operator(self, symbol: str) -> "Op[Any]":
        if symbol not in self.by_operator:
            self.load_builtins(symbol)
        return self.by_operator[symbol]

    def loaded(self) -> list["Op[Any]"]:
        """The ops that have been declared so far."""
        return [self.by_name[name] for name in self.names.copy()]

    def _find_loaded(self, key: object) -> "Op[Any] | None":
        if isinstance(key, str):
            return self.by_name.get(key)
        return self._by_hash.get(int(key)) if isinstance(key, numbers.Integral) else None


class Registry(Mapping[Any, "Op[Any]"]):
    """A mapping from a name, an alias or the hash of either to the op. It iterates over names."""

    def __getitem__(self, key: str | int) -> "Op[Any]":
        op = op_table.by_name.get(key) if type(key) is str else None
        if op is None and (op := op_table.find(key)) is None:
            hint = op_table.hint_for(key, op_table.by_name) if isinstance(key, str) else ""
            raise KeyError(f"there is no op {key!r}{hint}")
        return op

    def __contains__(self, key: object) -> bool:
        return op_table.find(key) is not None

    def __iter__(self) -> Iterator[str]:
        op_table.load_all()
        return iter(sorted(op_table.names, key=str.lower))

    def __len__(self) -> int:
        op_table.load_all()
        return len(op_table.names)

    def __repr__(self) -> str:
        return f"<registry of {len(self)} ops>"


op_table = OpTable()
registry = Registry()
