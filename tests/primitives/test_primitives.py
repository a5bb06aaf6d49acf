"""Primitive descriptors, primitives and cache blobs."""

import hashlib
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from declops import Memory, MemoryDesc, OpError, Primitive, native, ops, registry
from declops.base.memory import desc_of
from declops.ops.stateful._eager import EagerOp
from declops.testing import Draw
from declops.testing.case import CASES
from declops.testing.comparing import assert_identical
from declops.testing.suite import load_builtin_cases

SHAPES = (2, 16, 12, 12), (24, 16, 3, 3)


def described(layout="c", outputs=None, padding=1, **options):
    inputs = [MemoryDesc(shape, layout=layout) for shape in SHAPES]
    return ops.convolution_forward.primitive_desc(inputs, outputs, padding=padding, **options)


@pytest.fixture
def arrays(rng):
    return [rng.standard_normal(shape, np.float32) for shape in SHAPES]


def by_definition(src, weights):
    padded = np.pad(src.astype(float), [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    return np.einsum("nchwij,ocij->nohw", windows, weights)


def test_any_is_resolved_and_the_queries_answer(arrays):
    desc = described("any", [MemoryDesc((2, 24, 12, 12), layout="any")])
    assert desc.inputs[0] == MemoryDesc(SHAPES[0], layout="nhwc")
    assert all(each.is_layout_fixed for each in (*desc.inputs, *desc.outputs))
    assert (len(desc.inputs), desc.kind, desc.engine) == (2, "convolution", "cpu")
    assert desc.implementation.startswith(native.isa)
    assert desc.scratchpad_size > 0
    reordered = [ops.reorder(x, layout=each) for x, each in zip(arrays, desc.inputs, strict=True)]
    (result,) = Primitive(desc).execute(reordered)
    assert desc_of(result) == desc.outputs[0]
    assert_allclose(result, by_definition(*arrays), atol=1e-3)


def test_blocked_data_in_and_out(arrays):
    inputs = [ops.reorder(arrays[0], layout="nChw8c"), ops.reorder(arrays[1], layout="OIhw8i8o")]
    wanted = MemoryDesc((2, 24, 12, 12), layout="nChw16c")
    descs = [x.desc for x in inputs]
    desc = ops.convolution_forward.primitive_desc(descs, [wanted], padding=1, activation="sigmoid")
    expected, supplied = 1 / (1 + np.exp(-by_definition(*arrays))), Memory(wanted)
    for results in Primitive(desc).execute(inputs), Primitive(desc).execute(arrays, [supplied]):
        assert results[0].desc == wanted
        assert_allclose(np.asarray(results[0]), expected, atol=1e-3)
        assert not results[0].buffer[:, 1, :, :, 8:].any()
    assert results[0] is supplied


@pytest.mark.parametrize("layout", [(0, 1), (1, 1), (-3, 1), (8, 2)])
def test_any_described_strides_take_an_array_in_another_layout(layout):
    x = np.arange(6.0).reshape(2, 3)
    primitive = Primitive(ops.negative.primitive_desc([MemoryDesc(x.shape, x.dtype, layout)]))
    for each in x, np.asfortranarray(x), np.broadcast_to(x[1], x.shape):
        assert_array_equal(primitive.execute([each])[0], -each)


def test_reversed_strides_can_be_tuned_for(arrays):
    arrays[0] = arrays[0][:, ::-1]
    descs = [desc_of(x) for x in arrays]
    primitive = Primitive(ops.convolution_forward.primitive_desc(descs, padding=1, tune=True))
    assert_allclose(primitive.execute(arrays)[0], by_definition(*arrays), atol=1e-3)


def test_values_that_would_change_the_described_result_are_refused():
    primitive = Primitive(ops.reshape.primitive_desc([MemoryDesc([6], "float64"), [2, 3]]))
    assert primitive.execute([np.ones(6), [2, -1]])[0].shape == (2, 3)
    with pytest.raises(OpError, match="output 0 is described as"):
        primitive.execute([np.ones(6), [3, 2]])


def test_an_op_without_a_plan_says_so():
    for refused in ops.read_list.bind, ops.While.primitive_desc, ops.get_seed.bind:
        with pytest.raises(OpError, match=f"{refused.__self__.name}: .*no plan.*call it directly"):
            refused([])


def test_arrays_that_do_not_match_are_refused(arrays):
    primitive, (src, weights) = Primitive(described()), arrays
    for inputs in [src], [src[:1], weights], [src.astype(float), weights]:
        with pytest.raises(OpError, match="primitive"):
            primitive.execute(inputs)
    with pytest.raises(OpError, match="output 0 is described as"):
        described(outputs=[MemoryDesc((2, 24, 10, 10))])


@pytest.mark.parametrize(
    "op", [op for op in registry.values() if not isinstance(op, EagerOp)], ids=repr
)
def test_every_planned_op_has_a_primitive(op):
    load_builtin_cases()
    sample = next(iter(CASES[op.name].samples(Draw(0))))
    desc = op.primitive_desc(sample.inputs, **sample.arguments)
    results = Primitive(desc, Primitive(desc).cache_blob()).execute(sample.inputs, rng=1)
    assert_identical(results, op.execute(sample.inputs, rng=1, **sample.arguments))


def resealed(blob, version=1, **changes):
    """A blob with a sound checksum and other contents, by the documented format."""
    body = json.loads(blob[44:-32]) | changes
    content = blob[:8] + version.to_bytes(4, "little") + blob[12:44] + json.dumps(body).encode()
    return content + hashlib.sha256(content).digest()


def test_a_blob_carries_the_tuned_plan_to_another_process(python, arrays, tmp_path):
    tuned = Primitive(described(tune=True))
    np.savez(tmp_path / "data", *arrays, tuned.execute(arrays)[0])
    python(f"""
        *arrays, expected = np.load({str(tmp_path / "data.npz")!r}).values()
        desc = ops.convolution_forward.primitive_desc(arrays, padding=(1, 1))
        primitive = declops.Primitive(desc, {tuned.cache_blob()!r})
        assert primitive.desc.implementation == {tuned.desc.implementation!r}
        assert (primitive.execute(arrays)[0] == expected).all()
    """)


def test_a_blob_wins_over_the_heuristic_and_the_cache(arrays):
    default = Primitive(described())
    usual = default.execute(arrays)[0]
    taken = json.loads(default.cache_blob()[44:-32])["choices"]["algorithm"]
    other = next(c for c in described()._plan.choices["algorithm"].candidates if c != taken)
    overridden = Primitive(
        described(), resealed(default.cache_blob(), choices={"algorithm": other})
    )
    assert f"algorithm={other}" in overridden.desc.implementation
    assert not np.array_equal(overridden.execute(arrays)[0], usual)
    assert_allclose(overridden.execute(arrays)[0], by_definition(*arrays), atol=1e-3)
    assert_array_equal(Primitive(described()).execute(arrays)[0], usual)


@pytest.mark.parametrize(
    "change",
    [{"isa": "other"}, {"library": "99.0", "choices": {"algorithm": "new"}}, {"version": 2}],
)
def test_a_blob_from_elsewhere_replans_with_a_warning(change):
    blob = Primitive(described()).cache_blob()
    with pytest.warns(RuntimeWarning, match="another instruction set or version"):
        assert Primitive(described(), resealed(blob, **change)).cache_blob() == blob


def test_a_blob_that_version_0_1_0_stored_still_opens(arrays):
    stored = bytes.fromhex(
        "4445434c4f5053000100000077d94a57a0e038d2204afe1915fbc9abd43fa1961d4edb9b08413a769cde6405"
        "7b2263686f69636573223a207b22616c676f726974686d223a2022646972656374227d2c2022697361223a20"
        "226e656f6e222c20226c696272617279223a2022302e312e30227dca2c13b9418f84e78a0efc64a66ed0e4cb"
        "6c5152486655e64c0cb967ac1d3355"
    )
    primitive = Primitive(described(), resealed(stored, isa=native.isa))
    assert "algorithm=direct" in primitive.desc.implementation
    assert_allclose(primitive.execute(arrays)[0], by_definition(*arrays), atol=1e-3)


def test_a_blob_for_another_problem_is_refused():
    with pytest.raises(OpError, match="another problem"):
        Primitive(described(padding=0), Primitive(described()).cache_blob())


def test_every_truncation_and_every_changed_byte_is_refused():
    desc = described()
    blob = Primitive(desc).cache_blob()
    for k in range(len(blob)):
        for damaged in blob[:k], blob[:k] + bytes([blob[k] ^ 1]) + blob[k + 1 :]:
            with pytest.raises(OpError):
                Primitive(desc, damaged)


anything = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["algorithm", "x"]), inner)
    ),
    max_leaves=4,
)


@given(anything)
def test_a_sound_checksum_does_not_excuse_the_fields(choices):
    desc = described()
    with pytest.raises(OpError):
        Primitive(desc, resealed(Primitive(desc).cache_blob(), choices=choices))


@pytest.mark.linux
def test_resident_memory_stays_flat_over_thousands_of_shapes(python):
    python("""
        import pathlib
        def resident_after(widths):
            for width in widths:
                x = np.ones((2, 16, 8, width), np.float32)
                declops.execute("conv2d", [x, weights], [], [3, 3, 1, 1, 0, 0, 1, 1, 0])
            return int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * 4096
        weights = np.ones((16, 16, 3, 3), np.float32)
        first = resident_after(range(8, 2056, 2))
        assert resident_after(range(9, 2056, 2)) - first < 24 << 20
    """)
