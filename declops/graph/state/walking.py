"""Finding what a function can reach: its cells, the globals and attributes that its code names,
the containers among these, and in the same way the user's functions that it finds.

Libraries' code is not read. So of an object that it may work on, every attribute is watched.
"""

import collections
import contextlib
import functools
import io
import itertools
import random
import sys
import types
import weakref
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from declops.base import trees
from declops.base.array_list import NDArrayList
from declops.base.cache import per_type
from declops.base.memory import Memory
from declops.base.rng import RandomGenerator
from declops.graph.constants import is_read_only
from declops.graph.state.bytecode import names_in
from declops.graph.state.libraries import Author, author_of_class, author_of_module
from declops.graph.state.watches import Check, Watch
from declops.native import glue

GENERATORS = np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random

_IMMUTABLE = {type(None), bool, int, float, complex, str, bytes, range, types.EllipsisType}
_LOGS = {bool, int, float, str, list, set, dict, itertools.count, collections.deque}
_LOGS |= {collections.Counter, collections.defaultdict}
_CONSTRUCTORS = {"__init__", "__new__", "__post_init__", "__attrs_post_init__"}
# They are implied by no expression on an object, or are rarely more than a way to name every field.
_IDLE = {"__repr__", "__str__", "__del__", "__getstate__", "__setstate__", "__init_subclass__"}
# They mark another library's tensor, a data frame, an array.array, and a bytearray or memoryview.
_ARRAY_METHODS = "__dlpack__", "to_numpy", "buffer_info", "hex"


def attributes_of(owner: Any) -> dict[str, Any]:
    """Those that it holds itself, in its dict and its slots."""
    found = dict(vars(owner)) if hasattr(type(owner), "__dict__") and _has_dict(owner) else {}
    for name, slot in _slots_of(type(owner)).items():
        with contextlib.suppress(AttributeError, ValueError):
            found[name] = slot.__get__(owner)
    return found


def _has_dict(owner: Any) -> bool:
    return type(owner).__dictoffset__ != 0


@per_type
def _slots_of(kind: Any) -> dict[str, Any]:
    if kind is types.CellType:
        return {"cell_contents": kind.cell_contents}
    members = [
        pair for base in kind.__mro__ if "__slots__" in vars(base) for pair in vars(base).items()
    ]
    return {name: slot for name, slot in members if type(slot) is types.MemberDescriptorType}


def _items_of(container: Any) -> tuple[Any, ...]:
    return tuple(
        itertools.chain(*container.items()) if isinstance(container, Mapping) else container
    )


def _checksum_of(array: Any) -> tuple[int]:
    """Of another library's array."""
    return (glue.checksum(np.asarray(array.detach() if hasattr(array, "detach") else array)),)


def _weakly(owner: Any) -> Any:
    """A graph must not keep alive the object that it is a method of."""
    return weakref.proxy(owner) if type(owner).__weakrefoffset__ else owner


class Walk:
    def __init__(self, roots: Iterable[Any]) -> None:
        self.watches: list[Watch] = []
        self.objects: dict[int, Any] = {}  # all that it can read
        self.stores: list[Any] = []  # where it could leave something: owners and containers
        self.read: set[str] = {".__wrapped__"}
        self._logged: set[str] = set()
        self._is_reflective = False
        self._owners: dict[int, Any] = {}  # of attributes
        self._noted: set[tuple[int, Any]] = set()
        self._pending = [(root, getattr(root, "__name__", type(root).__name__)) for root in roots]
        while self._pending:
            while self._pending:
                self._visit(*self._pending.pop())
            for owner in list(self._owners.values()):  # the code so far may name more of them
                self._visit_attributes(owner)
        self.stores += self._owners.values()

    def _watch(self, check: Check, owner: Any, key: Any, expected: Any, name: str) -> None:
        self.watches.append(Watch(check, owner, key, expected, name))

    def _follow(
        self, check: Check, owner: Any, key: str, value: Any, name: str, place: int
    ) -> None:
        """Watch a variable or an attribute, of the object whose id is `place`, and go on to it."""
        if (place, key) not in self._noted:
            self._noted.add((place, key))
            self._watch(check, owner, key, value, name)
            self._pending.append((value, name))

    def _never_holds(self, name: str) -> None:
        self._watch(Check.NO_ITEM, [None], None, None, name)

    def _is_read(
        self, name: str, value: Any, read: Collection[str], logged: Collection[str]
    ) -> bool:
        if name in logged and type(value) in _LOGS:
            self.stores.append(value)
            return name in read
        return name in read or name in logged

    def _visit(self, item: Any, name: str) -> None:
        kind = type(item)
        if kind in _IMMUTABLE or id(item) in self.objects:
            return
        self.objects[id(item)] = item
        if isinstance(item, np.ndarray):
            if is_read_only(item):
                self._watch(Check.HEADER, item, None, glue.header_hash(item), name)
            else:
                self._watch(Check.CHECKSUM, item, None, glue.checksum(item), name)
            if kind is np.ndarray:
                return
        elif kind is types.FunctionType:
            self._visit_function(item)
        elif (
            kind is types.ModuleType and author_of_module(vars(item)) is not Author.USER
        ) or isinstance(item, (np.generic, np.dtype, np.ufunc, RandomGenerator, *GENERATORS)):
            return
        elif isinstance(item, type):
            self._visit_class(item, is_called=True)
            return
        else:
            self._visit_contents(item, name)
            if kind in (list, tuple, dict):
                return
        self._owners[id(item)] = item

    def _visit_function(self, function: Any) -> None:
        names, namespace = names_in(function.__code__), function.__globals__
        author = author_of_module(namespace)
        cells = function.__closure__ or ()
        for variable, cell in zip(function.__code__.co_freevars, cells, strict=True):
            self.stores.append(cell)
            for key, value in attributes_of(cell).items():
                if self._is_read(f"${variable}", value, names.read, names.logged):
                    self._follow(Check.ATTRIBUTE, cell, key, value, variable, id(cell))
        if author is not Author.USER:
            return
        self.read |= names.read
        self._logged |= names.logged
        self._is_reflective |= names.is_reflective
        if names.takes_entropy:
            self._never_holds("the system's entropy")
        for key in "__code__", "__defaults__", "__kwdefaults__":
            if value := getattr(function, key):
                self._follow(
                    Check.ATTRIBUTE, _weakly(function), key, value, function.__name__, id(function)
                )
        self.stores.append(namespace)
        for name in sorted(names.read | names.logged):
            if name.startswith("import:"):
                self._pending.append((sys.modules.get(name.removeprefix("import:")), name))
            is_global = name[0] == "$" and (key := name[1:]) in namespace
            if is_global and self._is_read(name, namespace[key], names.read, names.logged):
                self._follow(Check.ITEM, namespace, key, namespace[key], key, id(namespace))

    def _visit_contents(self, item: Any, name: str) -> None:
        kind = type(item)
        is_users = author_of_class(kind) is Author.USER
        inner: Iterable[Any] = ()
        if kind in (list, dict):
            self._watch(Check.CONTENTS, item, None, inner := _items_of(item), name)
            self.stores.append(item)
        elif isinstance(item, tuple | frozenset):
            inner = item
        elif isinstance(item, Memory | NDArrayList):
            inner = [item._buffer] if isinstance(item, Memory) else [vars(item)]
        elif isinstance(item, functools.partial):
            inner = item.func, item.args, item.keywords
        elif isinstance(item, property):
            inner = item.fget, item.fset
        elif isinstance(item, functools.cached_property | functools.partialmethod):
            inner = [item.func]
        elif isinstance(item, weakref.ref):
            inner = [item()]
        elif kind in (
            types.MethodType,
            types.BuiltinMethodType,
            types.MethodWrapperType,
            classmethod,
            staticmethod,
        ):
            inner = getattr(item, "__func__", None), getattr(item, "__self__", None)
        elif not is_users and any(hasattr(kind, each) for each in _ARRAY_METHODS):
            with contextlib.suppress(TypeError, ValueError, RuntimeError):  # NumPy cannot read it
                self._watch(Check.CALL, item, _checksum_of, _checksum_of(item), name)
        elif isinstance(item, list | dict | set | collections.deque) or (
            isinstance(item, Collection) and author_of_class(kind) is Author.PYTHON
        ):
            self._watch(Check.CALL, item, _items_of, inner := _items_of(item), name)
            self.stores.append(item)
        elif hasattr(kind, "__next__") and not is_users and not isinstance(item, io.IOBase):
            self._never_holds(name)  # nothing tells how far an iterator has come
        self._pending += [(each, name) for each in inner if type(each) not in _IMMUTABLE]

    def _visit_class(
        self, kind: type, *, is_called: bool = False, everything: bool = False
    ) -> list[str]:
        """Gives the names that it found."""
        if is_called:
            self._owners[id(kind)] = kind
        found = []
        for base in kind.__mro__:
            for key, value in vars(base).items() if author_of_class(base) is Author.USER else ():
                if key.startswith("__"):
                    is_implied = type(value) is types.FunctionType and key not in _IDLE
                    is_used = is_implied and (is_called or key not in _CONSTRUCTORS)
                else:
                    is_used = everything and f".{key}" not in self._logged
                if is_used or self._is_read(f".{key}", value, self.read, self._logged):
                    self._follow(Check.ITEM, vars(base), key, value, key, id(base))
                    found.append(key)
        return found

    def _visit_attributes(self, owner: Any) -> None:
        if isinstance(owner, type):
            self._visit_class(owner, is_called=True, everything=self._is_reflective)
            return
        authors, has_dict = set(map(author_of_class, type(owner).__mro__)), _has_dict(owner)
        own = attributes_of(owner)
        if Author.DECLOPS in authors and Author.USER not in authors:
            self._pending += [
                (own[key], key)
                for key in own.keys() & {"__wrapped__"}
                if id(own[key]) not in self.objects
            ]
            return
        is_foreign = Author.LIBRARY in authors
        everything = is_foreign or self._is_reflective or trees.is_node(owner)
        inherited = self._visit_class(type(owner), everything=is_foreign or self._is_reflective)
        count = len(self.watches)
        for key, value in own.items():
            is_implied = everything and not key.startswith("__") and f".{key}" not in self._logged
            if is_implied or self._is_read(f".{key}", value, self.read, self._logged):
                is_slot = not has_dict or key not in vars(owner)
                place = (Check.ATTRIBUTE, _weakly(owner)) if is_slot else (Check.ITEM, vars(owner))
                self._follow(*place, key, value, key, id(owner))
        if not has_dict:
            return
        for key in inherited:  # the object might get one of its own
            if not key.startswith("__") and key not in own and (id(owner), key) not in self._noted:
                self._noted.add((id(owner), key))
                self._watch(Check.NO_ITEM, vars(owner), key, None, key)
        note = id(owner), self._is_reflective
        if (len(self.watches) > count or self._is_reflective) and note not in self._noted:
            self._noted.add(note)
            name = type(owner).__name__
            self._watch(Check.ATTRIBUTE, _weakly(owner), "__dict__", vars(owner), name)
            if self._is_reflective:
                self._watch(Check.CALL, vars(owner), tuple, tuple(vars(owner)), name)
