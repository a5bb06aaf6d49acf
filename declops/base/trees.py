"""Trees: nested lists, tuples, dicts and records, as a list of leaves and a hashable structure.

A record is an instance of a dataclass or of an attrs class. It is rebuilt without calling its
`__init__`, so converters and `__post_init__` run only when the user makes one.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from numpy import ndarray

from declops.base.cache import per_type
from declops.base.errors import OpError, Status

# None for a leaf. For a node: its type, its keys, its children, and a defaultdict's factory.
Structure: TypeAlias = tuple[Any, tuple[Any, ...], tuple["Structure", ...], Any] | None
Contents: TypeAlias = tuple[tuple[Any, ...], Sequence[Any]]  # keys, if it has any, and children


@per_type
def _fields_of(kind: Any) -> tuple[str, ...] | None:
    if kind.__module__.startswith("declops."):  # a descriptor, say, is one value
        return None
    if hasattr(kind, "__attrs_attrs__"):
        return tuple(field.name for field in kind.__attrs_attrs__)
    if hasattr(kind, "__dataclass_fields__"):
        import dataclasses  # it is loaded by now

        return tuple(field.name for field in dataclasses.fields(kind))
    return None


def is_node(item: Any) -> bool:
    return isinstance(item, list | tuple | dict) or _fields_of(type(item)) is not None


def contents(node: Any) -> Contents:
    if isinstance(node, list | tuple):
        return (), node
    if isinstance(node, dict):
        return tuple(node), [*node.values()]
    names = dict.fromkeys([*(_fields_of(type(node)) or ()), *getattr(node, "__dict__", ())])
    keys = tuple(name for name in names if hasattr(node, name))
    return keys, [getattr(node, name) for name in keys]


def refill(node: Any, keys: Sequence[Any], children: Sequence[Any]) -> None:
    """Give a list, a dict or a record other contents."""
    if isinstance(node, list):
        node[:] = children
    elif isinstance(node, dict):
        base: Any = OrderedDict if isinstance(node, OrderedDict) else dict
        base.clear(node)
        for key, child in zip(keys, children, strict=True):
            base.__setitem__(node, key, child)
    else:
        for name in getattr(node, "__dict__", {}).keys() - set(keys):
            object.__delattr__(node, name)
        for name, child in zip(keys, children, strict=True):
            object.__setattr__(node, name, child)


def flatten(tree: Any, whole: Container[int] = ()) -> tuple[list[Any], Structure]:
    """A node whose `id` is in `whole` counts as a leaf."""
    leaves: list[Any] = []
    try:
        return leaves, _gather((tree,), leaves, whole)[0]
    except RecursionError:
        raise OpError(Status.BAD_INPUT, "a list, dict or record contains itself") from None


def _gather(
    items: Iterable[Any], leaves: list[Any], whole: Container[int]
) -> tuple[Structure, ...]:
    structures: list[Structure] = []
    structure: Structure
    for item in items:  # every compiled call comes here, so the usual types go first
        kind = type(item)
        if kind is ndarray or (whole and id(item) in whole):
            structure = None
        elif kind is tuple or kind is list:
            structure = kind, (), _gather(item, leaves, whole), None
        elif kind is dict:
            structure = kind, tuple(item), _gather(item.values(), leaves, whole), None
        elif is_node(item):
            keys, children = contents(item)
            factory = item.default_factory if isinstance(item, defaultdict) else None
            structure = kind, keys, _gather(children, leaves, whole), factory
        else:
            structure = None
        structures.append(structure)
        if structure is None:
            leaves.append(item)
    return tuple(structures)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children, factory = structure
    values = [_build(child, leaves) if child else next(leaves) for child in children]
    if kind is tuple or kind is list:
        return kind(values)
    if kind is dict:
        return dict(zip(keys, values, strict=True))
    if issubclass(kind, list | tuple):
        return kind(*values) if hasattr(kind, "_fields") else kind(values)
    node = (dict if issubclass(kind, dict) else object).__new__(kind)
    refill(node, keys, values)
    if factory:
        node.default_factory = factory
    return node


def leaves(tree: Any) -> list[Any]:
    return flatten(tree)[0]


def parts(tree: Any) -> list[Any]:
    """Every node and leaf, each before its children."""
    if not is_node(tree):
        return [tree]
    return [tree, *(part for child in contents(tree)[1] for part in parts(child))]


def leaves_like(structure: Structure, tree: Any, *, deeper: bool = False) -> list[Any] | None:
    """The leaves of `tree` in the order of `structure`, or None if it is built differently.

    The order of keys does not matter, nor whether a sequence is a list or a tuple. With `deeper`,
    a whole subtree may stand for a leaf.
    """
    if structure is None:
        return [tree] if deeper or not is_node(tree) else None
    kind, keys, children, _ = structure
    like = next((each for each in ((list, tuple), dict) if issubclass(kind, each)), kind)
    if not isinstance(tree, like):
        return None
    names, values = contents(tree)
    if len(values) != len(children) or set(names) != set(keys):
        return None
    if names != keys:
        values = list(map(dict(zip(names, values, strict=True)).__getitem__, keys))
    found = [leaves_like(*pair, deeper=deeper) for pair in zip(children, values, strict=True)]
    if any(each is None for each in found):
        return None
    return [leaf for each in found for leaf in each or ()]


def tree_map(fn: Callable[..., Any], tree: Any, /, *others: Any) -> Any:
    """A tree like the first, of `fn` applied to the leaves that stand at one place in all.

    Trees are lists, tuples, dicts, namedtuples, dataclasses and attrs classes. `None` stays `None`.

    >>> tree_map(lambda p, g: p - g, {"w": [3, 4], "b": None}, {"w": [1, 1], "b": None})
    {'w': [2, 3], 'b': None}
    """
    first, structure = flatten(tree)
    columns = [first]
    for k, other in enumerate(others, 2):
        if (column := leaves_like(structure, other, deeper=True)) is None:
            raise OpError(Status.BAD_INPUT, f"tree_map: tree {k} is not nested as the first is")
        columns.append(column)
    rows = zip(*columns, strict=True)
    return unflatten(structure, [None if row[0] is None else fn(*row) for row in rows])
