import collections
import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import declops
from declops import Context, MemoryDesc, NDArrayList, OpError, Status, ops
from declops.ops.common.gradients import input_gradients


def contents(array_list):
    slots = range(len(array_list))
    return [array_list[k].tolist() if array_list.is_written(k) else None for k in slots]


def test_evaluate_gives_a_bool_and_raises_as_execute_does():
    assert ops.lt_scalar.evaluate([[[1]], 2]) is True
    assert ops.is_strictly_increasing.evaluate([[1, np.nan]]) is False
    assert ops.gt_scalar.execute_context(Context([1, 2])) == Status.OK
    assert not hasattr(ops.less, "evaluate")
    with pytest.raises(OpError, match="eq_scalar: x must have one element"):
        ops.eq_scalar.evaluate([[1, 1], 1])


@pytest.mark.parametrize("density", [0, 0.001, 0.5, 1])
@pytest.mark.parametrize("shape", [(3 * 4096,), (50, 1, 77, 13)])
def test_masks_of_any_density(shape, density):
    rng = np.random.default_rng(0)
    x = rng.random(shape)
    mask = x < density
    assert_array_equal(ops.Where(mask), np.argwhere(mask), strict=True)
    assert_array_equal(ops.choose(x, value=density, mode="<")[0], x[mask], strict=True)
    assert_array_equal(ops.where_np(mask, x, -x[mask]), np.where(mask, -x, x), strict=True)


def test_shapes_follow_the_values_from_call_to_call():
    condition = np.zeros(3)
    for count in range(4):
        condition[:count] = 1
        assert ops.Where(condition).shape == (count, 1)
    with pytest.raises(OpError, match="depend on"):
        ops.Where.bind([condition])


def test_where_np_counts_its_replacements_at_each_run_before_any_write():
    condition, out = np.array([1, 0, 1]), np.zeros(3)
    call = ops.where_np.bind([condition, np.ones(3), np.array([7.0, 8.0])], outputs=[out])
    assert call()[0].tolist() == [7, 1, 8]
    condition[1] = 1
    with pytest.raises(OpError, match="y has 2 elements, but condition has 3"):
        call()
    assert out.tolist() == [7, 1, 8]


def test_choose_meets_its_value_in_the_type_of_floats_only():
    def chosen(x, value, mode):
        return ops.choose(x, value=value, mode=mode)[0].tolist()

    assert chosen(np.float32([0.1]), 0.1, "==") == [np.float32(0.1)]
    assert chosen([1, 2], 1.5, ">") == [2]
    assert chosen([1, 2], 2.000001, "close") == [2]
    assert chosen([2**62, 2**62 + 1], 2**62 + 1, "close") == [2**62 + 1]
    assert chosen([2**62, 2**62 + 1], 2**62, ">") == [2**62 + 1]
    assert chosen(np.int8([-128, 127]), 127, "abs >") == [-128]
    assert chosen(np.uint8([0, 255]), -1, "abs >") == [0, 255]
    assert chosen([1, 2], np.inf, "<") == [1, 2]
    assert chosen([1, 2], np.nan, "not close") == [1, 2]


def test_firas_sparse_refuses_unknown_ids_and_has_a_gradient():
    for id_ in 4, 3.5, np.nan, 1e300:
        with pytest.raises(OpError, match=r"at \(0, 2\)"):
            ops.firas_sparse([[3, 1, id_, 1]], ids=[3])
    x, ids = np.array([[7.0, 10, 3, 20, -1, 5, 7, 99]]), {"ids": (3, 7, 3)}
    (found,) = input_gradients(ops.firas_sparse, [x], ids, [None], [np.array([[2.0, 4, 8]])])
    assert found.tolist() == [[0, 4, 0, 2, 0, 0, 0, 0]]


def test_a_list_copies_in_and_out():
    x, rows = np.zeros((2, 2)), NDArrayList()
    rows[0] = x[0]
    lists = [rows, ops.unstack_list(x), ops.split_list(x, [1]), ops.scatter_list(rows, [0, 1], x)]
    x += 1
    for each in lists:
        for array in each[0], ops.stack_list(each), ops.pick_list(each, [0]), next(iter(each)):
            assert not array.any()
            array += 1


@pytest.mark.parametrize(
    "duplicate", [ops.clone_list, copy.copy, copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))]
)
def test_copies_of_a_list_are_independent(duplicate):
    original = NDArrayList(2, expandable=False)
    original[0] = 1
    twin = duplicate(original)
    twin[1] = 2
    assert (contents(original), contents(twin), twin.expandable) == ([1, None], [1, 2], False)


def test_unwritten_slots_cost_nothing():
    huge = ops.write_list(NDArrayList(), 1.0, index=2**62)
    assert ops.size_list(ops.clone_list(huge)) == 2**62 + 1
    for call in ops.stack_list, ops.pick_list, min, lambda a: a.__setitem__(2**63 - 1, 1.0):
        with pytest.raises(OpError):
            call(huge)
    with pytest.raises(OpError, match="at most"):
        ops.unstack_list(np.empty((2**40, 0)))


@pytest.mark.parametrize(
    "call",
    [
        lambda a: a[1],
        lambda a: a[-1],
        lambda a: a[0.5],
        lambda a: a[:1],
        lambda a: ops.write_list(a, [[1, 2]]),
        lambda a: ops.write_list(a, [[1, 2]], index=3),
        lambda a: ops.write_list(a, [[1, 2]], [0, 1]),
        lambda a: ops.write_list(a, [[1.0, 2.0]], index=1),
        lambda a: ops.write_list(a, [1, 2], index=1),
        lambda a: ops.write_list(a, [[1, 2, 3]], index=1),
        lambda a: ops.write_list(a, a, index=1),
        lambda a: ops.write_list(a, [[1, 2]], index=1, out=np.empty(2)),
        lambda a: ops.write_list(a, [[1, 2]], index=1, inplace=True),
        lambda a: ops.write_list.calculate_output_shape([a, [[1, 2]]], index=1),
        lambda a: ops.scatter_list(a, [1, 3], [[[1, 2]]] * 2),
        lambda a: ops.scatter_list(a, [1, -1], [[[1, 2]]] * 2),
        lambda a: ops.scatter_list(a, [1], [[[1, 2]]] * 2),
        lambda a: ops.split_list(a, [[1, 2]] * 4, [1, 1, 1, 1]),
        lambda a: ops.gather_list(a, [0, 2]),
        lambda a: ops.gather_list(a, [np.nan]),
        lambda a: ops.gather_list.calculate_output_shape([a, MemoryDesc([1], "int64")]),
        lambda a: ops.size_list.bind([a]),
        lambda a: ops.stack_list(NDArrayList()),
        lambda a: ops.pick_list(ops.unstack_list([1, 2])),
        lambda a: ops.relu(a),
        lambda a: ops.Conditional(a, abs, abs, 1),
    ],
)
def test_a_refusal_leaves_the_list_as_it_was(call):
    rows = NDArrayList(3, expandable=False)
    rows[0], rows[2] = [[5, 6]], [[7, 8], [9, 9]]
    before = contents(rows)
    with pytest.raises(OpError):
        call(rows)
    assert contents(rows) == before


def test_an_empty_list_remembers_its_shape():
    nothing = ops.unstack_list(np.empty((0, 4, 3), "f4"))
    assert_array_equal(ops.stack_list(nothing), np.empty((0, 4, 3), "f4"), strict=True)
    assert ops.pick_list(nothing).shape == (0, 3)


def test_a_loop_fills_the_list_in_its_state():
    def body(k, squares):
        return ops.Return(ops.add(k, 1), ops.write_list(squares, ops.square(k), k))

    given = NDArrayList()
    count, squares = ops.While(lambda k, _: ops.lt_scalar(k, 4), body, np.array(0), given)
    assert (count, contents(squares)) == (4, [0, 1, 4, 9])
    assert squares is given


def test_logic_ops_keep_the_structure_of_results_and_copy_operands():
    Pair, x = collections.namedtuple("Pair", "first rest"), np.ones(2)
    result = ops.Scope(lambda nest: Pair(nest["x"], [nest["x"][:1]]), {"x": x})
    assert type(result.rest) is list
    assert not any(np.shares_memory(x, y) for y in (result.first, *result.rest))
    assert type(ops.Scope(lambda: (x,))) is tuple
    assert ops.While(lambda pair: pair[0] < 3, lambda pair: (pair[0] + 1, 7), (0, 0)) == (3, 7)
    assert len(declops.execute("cond", [True, lambda: (x, x), pytest.fail])) == 2


@pytest.mark.parametrize(
    "call",
    [
        lambda: ops.Conditional(True, abs, 3, 1),
        lambda: ops.Conditional([1, 1], abs, abs, 1),
        lambda: ops.While(bool, abs),
        lambda: ops.While(lambda x: None, abs, 1),
        lambda: ops.While(bool, lambda x: (x, x), 1),
        lambda: ops.While(bool, lambda x: None, 1),
        lambda: ops.While(max, lambda a, b: np.ones(2), 1, 2),
        lambda: ops.Return(),
        lambda: ops.Return(np.ones(1), out=np.ones(1)),
    ],
)
def test_logic_refusals(call):
    with pytest.raises(OpError, match=r"^(Conditional|While|Return): "):
        call()


def test_exceptions_of_the_functions_pass_through():
    with pytest.raises(ZeroDivisionError):
        ops.Scope(lambda: 1 / 0)
    with pytest.raises(OpError, match=r"^add: "):
        ops.Scope(ops.add, np.ones(2), np.ones(3))


def test_an_input_can_take_an_eager_call_over():
    class Symbolic:
        def __declops_call__(self, op, inputs, arguments, rng):
            return [(op.name, len(inputs), arguments)]

    assert ops.read_list(Symbolic(), index=1) == ("read_list", 3, {"index": 1})
    assert ops.Scope(pytest.fail, {"deep": [Symbolic()]}) == ("Scope", 2, {})


def test_switch_leaves_the_dead_output_alone():
    outputs = np.zeros(2), np.zeros(2)
    assert ops.Switch([1.0, 2.0], np.nan, out=outputs)[0] is None
    assert_array_equal(outputs, [[0, 0], [1, 2]])
