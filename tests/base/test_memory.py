"""Memory descriptors, blocked memory, reorder and the sum over mixed layouts."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from declops import Memory, MemoryDesc, OpError, ops
from declops.base.memory import desc_of

SHAPE = (2, 17, 5, 4)
LAYOUTS = ["nchw", "nhwc", "chwn", "f", "nChw8c", "nChw16c"]


@pytest.mark.parametrize(
    "spellings",
    [
        ["c", "nchw", "abcd", "oihw", (340, 20, 4, 1)],
        ["nhwc", "acdb", "ohwi", (340, 1, 68, 17)],
        ["f", "dcba"],
        ["nChw8c", "aBcd8b"],
    ],
)
def test_spellings_of_one_layout_are_equal(spellings):
    assert len({MemoryDesc(SHAPE, layout=layout) for layout in spellings}) == 1


def test_different_layouts_are_not():
    assert len({MemoryDesc(SHAPE, layout=layout) for layout in [*LAYOUTS, "any"]}) == 7


def test_the_queries():
    desc = MemoryDesc(SHAPE, layout="any")
    assert not desc.is_layout_fixed
    assert desc.with_layout("nChw8c").nbytes == 960 * 4
    assert desc.with_layout("nhwc").with_shape((1, 2, 3, 4)).strides == (24, 1, 8, 2)
    assert MemoryDesc((2, 3), layout=(1, 2)).with_shape((4, 5)) == MemoryDesc((4, 5), layout="f")
    assert MemoryDesc((2, 3), "int16", (10, 2)).nbytes == 30
    assert pickle.loads(pickle.dumps(desc)) == desc


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (((2, 3), "float32", "nhwc"), "has 4 axes"),
        ((SHAPE, "float32", "nchw8c"), "a oneDNN tag"),
        ((SHAPE, "float32", "nChw"), "a oneDNN tag"),
        (((2, 3), "float32", (1,)), "do not fit"),
        (((2, -3),), "negative"),
        (((2.5,),), "must hold integers"),
        (((2,), "complex64"), "the type must be"),
    ],
)
def test_a_bad_descriptor_is_refused(arguments, message):
    with pytest.raises(OpError, match=message):
        MemoryDesc(*arguments)


def test_blocked_data_lies_where_onednn_puts_it():
    x = np.arange(1, 681, dtype=np.float32).reshape(SHAPE)
    expected = np.zeros(960, np.float32)
    for n, c, h, w in np.ndindex(SHAPE):
        expected[(((n * 3 + c // 8) * 5 + h) * 4 + w) * 8 + c % 8] = x[n, c, h, w]
    assert_array_equal(ops.reorder(x, layout="nChw8c").buffer.ravel(), expected)


def test_blocked_weights_do_too():
    w = np.arange(1, 9 * 10 * 6 + 1, dtype=np.float32).reshape(9, 10, 2, 3)
    expected = np.zeros(16 * 16 * 6, np.float32)
    for o, i, y, x in np.ndindex(w.shape):
        expected[((((o // 8 * 2 + i // 8) * 2 + y) * 3 + x) * 8 + i % 8) * 8 + o % 8] = w[
            o, i, y, x
        ]
    assert_array_equal(ops.reorder(w, layout="OIhw8i8o").buffer.ravel(), expected)


@pytest.mark.parametrize(("first", "second"), list(itertools.product(LAYOUTS, repeat=2)))
def test_reorder_keeps_every_element(rng, first, second):
    x = rng.standard_normal(SHAPE, np.float32)
    source = ops.reorder(x, layout=first)
    result = ops.reorder(source, layout=second)
    assert desc_of(result) == MemoryDesc(SHAPE, layout=second)
    assert isinstance(result, Memory) == ("C" in second)
    assert_array_equal(np.asarray(result), x)


def test_reorder_saturates_and_takes_a_descriptor():
    x = np.full(SHAPE, 1024.0)
    for layout in "nhwc", "nChw8c":
        result = ops.reorder(x, layout=MemoryDesc(SHAPE, "int8", layout))
        assert_array_equal(np.asarray(result), np.full(SHAPE, 127, np.int8), strict=True)


def test_reorder_to_strides_with_gaps():
    result = ops.reorder([[1, 2, 3], [4, 5, 6]], layout=(10, 2))
    assert (result.strides, result.tolist()) == ((80, 16), [[1, 2, 3], [4, 5, 6]])
    for layout in (1, 1), (-3, 1), "any":
        with pytest.raises(OpError):
            ops.reorder(result, layout=layout)


def test_any_op_takes_a_memory_and_keeps_its_padding_zero(rng):
    x = rng.standard_normal(SHAPE)
    blocked = ops.reorder(x, layout="nChw8c")
    assert_array_equal(ops.relu(blocked), np.maximum(x, 0))
    assert ops.sigmoid(blocked, inplace=True) is blocked
    assert_allclose(np.asarray(blocked), 1 / (1 + np.exp(-x)))
    assert not blocked.buffer[:, -1, :, :, 1:].any()


def test_the_sum_of_c_and_f_order():
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert_array_equal(ops.scaled_sum(x, np.asfortranarray(10 * x)), [[0, 11, 22], [33, 44, 55]])


@pytest.mark.parametrize("shape", [SHAPE, (3, 32, 9, 11)])
@pytest.mark.parametrize(("first", "second"), list(itertools.product(LAYOUTS, repeat=2)))
def test_the_sum_over_mixed_layouts(rng, shape, first, second):
    x, y = rng.standard_normal((2, *shape))
    sources = ops.reorder(x, layout=first), ops.reorder(y, layout=second)
    result = ops.scaled_sum(*sources, scales=(2, -3))
    layout = second if "C" in second and "C" not in first else first
    assert desc_of(result) == MemoryDesc(shape, "float64", layout)
    assert_allclose(np.asarray(result), 2 * x - 3 * y, atol=1e-14)
    assert ops.scaled_sum(*sources, scales=(2, -3), inplace=True) is sources[0]
    assert_array_equal(np.asarray(sources[0]), np.asarray(result))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_an_infinite_scale_leaves_the_padding_zero(dtype):
    result = ops.scaled_sum(ops.reorder(np.ones(SHAPE, dtype), layout="nChw8c"), scales=np.inf)
    assert result.desc == MemoryDesc(SHAPE, dtype, "nChw8c")
    assert np.count_nonzero(result.buffer) == np.prod(SHAPE)


def test_what_the_sum_refuses():
    x = np.ones(3)
    for call in (
        lambda: ops.scaled_sum(),
        lambda: ops.scaled_sum(x, x, scales=[1]),
        lambda: ops.scaled_sum(x, x[:1]),
        lambda: ops.scaled_sum.primitive_desc([MemoryDesc((3,), layout="any")]),
    ):
        with pytest.raises(OpError):
            call()
