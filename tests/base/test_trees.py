import collections
import dataclasses
import operator

import attrs
import pytest

from declops import OpError, tree_map

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    first: object
    second: object


@attrs.define
class Checked:
    first: object = attrs.field(converter=lambda x: x)
    second: object


@pytest.mark.parametrize(
    "make",
    [
        lambda a, b: [a, (b, None)],
        lambda a, b: {"a": a, "b": {"c": b}},
        lambda a, b: collections.OrderedDict(z=a, y=b),
        lambda a, b: collections.defaultdict(list, a=a, b=b),
        Pair,
        Frozen,
        Checked,
    ],
)
def test_a_mapped_tree_is_of_the_same_kinds(make):
    found = tree_map(operator.sub, make(5, 7), make(1, 2))
    assert found == make(4, 5)
    assert repr(found) == repr(make(4, 5))


def test_the_order_of_keys_does_not_matter():
    assert tree_map(operator.sub, {"a": 5, "b": 7}, {"b": 2, "a": 1}) == {"a": 4, "b": 5}


def test_a_later_tree_may_be_deeper():
    assert tree_map(lambda x, pair: x * len(pair), [1, 2], [(0, 0), (0,)]) == [2, 2]


@pytest.mark.parametrize("other", [[1], {"a": 1, "b": 2}, 3, Frozen(1, 2)])
def test_trees_that_differ_are_refused(other):
    with pytest.raises(OpError, match="tree 2 is not nested as the first"):
        tree_map(operator.add, [1, 2], other)


def test_a_list_that_contains_itself_is_refused():
    cycle = []
    cycle.append(cycle)
    with pytest.raises(OpError, match="contains itself"):
        tree_map(abs, cycle)
