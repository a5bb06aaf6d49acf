import pickle
import pkgutil

import attrs
import numpy as np
import pytest

import declops
from declops import name_hash, ops, registry
from declops.base.op_table import OpTable


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("softmax", -7532944577593734819),
        ("batch_to_space", 4972958717094383301),
        ("confusion_matrix", -1753118917708790255),
    ],
)
def test_hashes_are_those_of_libnd4j(name, expected):
    assert name_hash(name) == expected


def test_an_op_is_found_by_name_alias_or_the_hash_of_either():
    keys = ["tanh_bp", "TanhGrad", name_hash("tanh_bp"), np.int64(name_hash("TanhGrad"))]
    assert all(registry[key] is ops.tanh_bp for key in keys)


def test_iteration_gives_canonical_names_only():
    assert "tanh_bp" in list(registry)
    assert "TanhGrad" not in list(registry)
    assert len(registry) == len(set(registry))


def test_an_unknown_name_suggests_near_ones():
    with pytest.raises(KeyError, match="did you mean softmax"):
        declops.execute("sofmax", [[1.0]])
    with pytest.raises(AttributeError, match="did you mean softmax"):
        _ = ops.sofmax
    assert 12345 not in registry
    assert [] not in registry


def test_aliases_stay_out_of_ops_but_pythons_spelling_is_there():
    with pytest.raises(AttributeError, match=r"alias of ops\.identity"):
        _ = ops.linear
    assert ops.floor is ops.Floor is registry["Floor"]


def test_a_clash_registers_nothing():
    own = OpTable()
    own.add(ops.relu, ["rectifier"])
    with pytest.raises(ValueError, match="belongs to 'relu'"):
        own.add(ops.tanh, ["hyperbolic", "rectifier"])
    assert own.names == ["relu"]
    assert own.find("hyperbolic") is None


def test_ops_pickle_by_name():
    assert pickle.loads(pickle.dumps(ops.softmax)) is ops.softmax
    stored_by_0_1_0 = b"cdeclops.op\n_look_up\n(Vsoftmax\nVdeclops.ops.softmaxes\ntR."
    assert pickle.loads(stored_by_0_1_0) is ops.softmax


def test_the_descriptor_follows_from_the_signature_and_is_frozen():
    descriptor = ops.lrelu_bp.descriptor
    assert [each.name for each in descriptor.inputs] == ["x", "grad"]
    assert [(a.name, a.type, a.position, a.default) for a in descriptor.t_args] == [
        ("alpha", "float", 0, 0.01)
    ]
    with pytest.raises(attrs.exceptions.FrozenInstanceError):
        descriptor.allows_inplace = False


def test_topics_load_on_demand_however_an_op_is_asked_for(python):
    python("""
        import sys
        assert ops.lstm_cell.name == "lstmCell" and declops.registry["TanhGrad"].name == "tanh_bp"
        assert "declops.ops.stateful.lists" not in sys.modules
        assert declops.registry[4972958717094383301].name == "batch_to_space"
        assert "read_list" in dir(ops)
    """)


def test_no_family_is_named_like_an_op():
    assert {module.name for module in pkgutil.iter_modules(ops.__path__)}.isdisjoint(dir(ops))
