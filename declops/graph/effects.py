"""What a function does to its arguments and gives back: noted on their stand-ins while it is
traced, and then done to the caller's own."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from declops.base import trees
from declops.base.errors import Status, require
from declops.graph.traced import Kind, Traced, kind_of


class Effects(NamedTuple):
    """The function's outputs are the last values of the arrays that it has written, and then the
    new leaves of one tree: its result, and the children of each node that it has changed.

    If it changes any argument, then an argument in that tree is the caller's own, and no copy.
    """

    written: list[int]  # among the arguments' leaves
    changed: dict[int, tuple[Any, ...]]  # the new keys, by the place among the arguments' parts
    structure: trees.Structure
    kinds: dict[int, Kind]  # of the new leaves that are no arrays
    given: dict[int, int]  # for each other leaf, its place among the arguments' parts

    def check(self, arguments: Any) -> None:
        parts = trees.parts(arguments)
        is_alone = all(sum(each is parts[k] for each in parts) == 1 for k in self.changed)
        message = "the function changes a list, dict or record that is in its arguments twice"
        require(is_alone, Status.BAD_INPUT, f"{message}; pass a copy for one of them")

    def deliver(self, outputs: Sequence[Any], arguments: Any) -> Any:
        """The result, given the outputs that follow the written arrays."""
        leaves = list(outputs)
        for k, kind in self.kinds.items():
            leaves[k] = as_kind(leaves[k], kind)
        parts = trees.parts(arguments) if self.changed or self.given else []
        for k, place in self.given.items():
            leaves.insert(k, parts[place])
        if not self.changed:
            return trees.unflatten(self.structure, leaves)
        result, *children = trees.unflatten(self.structure, leaves)
        for (k, keys), values in zip(self.changed.items(), children, strict=True):
            trees.refill(parts[k], keys, values)
        return result


def as_kind(output: Any, kind: Kind) -> Any:
    if kind is Kind.ARRAY:
        return output
    if type(output) is Traced:
        output.kind = kind
    elif isinstance(output, np.ndarray) and not output.ndim:
        return output.item() if kind is Kind.NUMBER else output[()]
    return output


class Snapshot:
    """A tree of stand-ins as it is now, to tell later what has been done to it."""

    def __init__(self, tree: Any) -> None:
        self.parts = trees.parts(tree)
        self.leaves = [x for x in self.parts if not trees.is_node(x)]
        self._values = {k: x.value for k, x in enumerate(self.leaves) if type(x) is Traced}
        nodes = {k: trees.contents(x) for k, x in enumerate(self.parts) if trees.is_node(x)}
        self._contents = {k: (keys, list(children)) for k, (keys, children) in nodes.items()}

    def written(self) -> list[int]:
        """Among the leaves."""
        return [k for k, before in self._values.items() if self.leaves[k].value is not before]

    def changed(self) -> dict[int, trees.Contents]:
        """The nodes that have other children, by their places among the parts."""
        found = {}
        for k, (keys, children) in self._contents.items():
            now = trees.contents(self.parts[k])
            if now[0] != keys or list(map(id, now[1])) != list(map(id, children)):
                found[k] = now
        return found


def observe(call: Callable[[], Any], arguments: Any) -> tuple[Effects, list[Any]]:
    """Make a call on a tree of stand-ins. Also gives its outputs."""
    before = Snapshot(arguments)
    result = call()
    written, changed = before.written(), before.changed()
    places = {id(part): k for k, part in enumerate(before.parts)} if written or changed else {}
    children = [list(each) for _, each in changed.values()]
    found, structure = trees.flatten([result, *children] if changed else result, places)
    given = {k: places[id(x)] for k, x in enumerate(found) if id(x) in places}
    new = [x for x in found if id(x) not in places]
    kinds = {k: kind_of(x) for k, x in enumerate(new) if kind_of(x) is not Kind.ARRAY}
    keys = {k: each for k, (each, _) in changed.items()}
    outputs = [before.leaves[k] for k in written] + new
    return Effects(written, keys, structure, kinds, given), outputs
