"""Taking traced values out of the places where a function has left them."""

import collections
import contextlib
import copy
from collections.abc import Iterable, Iterator
from typing import Any

from declops.base import trees
from declops.graph.state.walking import attributes_of
from declops.graph.traced import Traced


def _holds_traced(item: Any) -> bool:
    return any(type(leaf) is Traced for leaf in trees.leaves(item))


def _contents(store: Any) -> Any:
    if isinstance(store, list | dict | collections.deque):
        return dict(store) if isinstance(store, dict) else copy.copy(store)
    return attributes_of(store)


def _undo(store: Any, before: Any) -> None:
    now = _contents(store)
    if not isinstance(before, dict):
        if _holds_traced(list(now)):
            store.clear()
            store.extend(before)
        return
    for key, value in now.items():
        if value is before.get(key) or not _holds_traced(value):
            continue
        if isinstance(store, dict) and key in before:
            store.update({key: before[key]})
        elif isinstance(store, dict):
            store.pop(key)
        elif key in before:
            (type if isinstance(store, type) else object).__setattr__(store, key, before[key])
        else:
            delattr(store, key)


@contextlib.contextmanager
def undoing_escapes(stores: Iterable[Any]) -> Iterator[None]:
    """If tracing fails, what now holds a traced value gets back what it held."""
    saved = [(store, _contents(store)) for store in {id(each): each for each in stores}.values()]
    try:
        yield
    except BaseException:
        for store, before in saved:
            _undo(store, before)
        raise
