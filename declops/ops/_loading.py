"""Importing topics on demand, so that the import stays quick however many ops there are.

index.txt, which `declops docs` writes, says which topic has which name. It only saves time: for a
name that it lacks, every topic is imported.
"""

import functools
import importlib
import keyword
import os
import threading
from typing import Any

from declops.op import Op
from declops.registry import op_table

_FOLDER = os.path.dirname(__file__)

TOPICS = sorted(n[:-3] for n in os.listdir(_FOLDER) if n.endswith(".py") and n[0].isalpha())

with open(os.path.join(_FOLDER, "index.txt"), encoding="utf-8") as _index:
    _lines = [line.split() for line in _index if not line.startswith("#")]
_TOPIC_OF = {name: topic for topic, *names in _lines for name in names if topic in TOPICS}

# A fork waits for this. A child that inherited a half-imported topic would wait for it for ever.
_importing = threading.RLock()
os.register_at_fork(
    before=_importing.acquire, after_in_parent=_importing.release, after_in_child=_importing.release
)


def spellings(op: Op[Any]) -> set[str]:
    """Its names in `ops`: its own, and Python's spelling of it."""
    names = {op.name, op.__name__.removesuffix("_")} if op._is_builtin else {op.name}
    return {name for name in names if not keyword.iskeyword(name)}


@functools.cache
def _load_all() -> None:
    for topic in TOPICS:
        importlib.import_module(f"declops.ops.{topic}")
    op_table.reserved.update(TOPICS, *[spellings(op) for op in op_table.loaded() if op._is_builtin])


def load_topics(name: str | None) -> None:
    """Import the topic that has this name or operator, or else all."""
    with _importing:
        if name in _TOPIC_OF:
            importlib.import_module(f"declops.ops.{_TOPIC_OF[name]}")
        else:
            _load_all()


def builtin_named(name: str) -> Op[Any] | None:
    load_topics(name)
    return next((op for op in op_table.loaded() if op._is_builtin and name in spellings(op)), None)
