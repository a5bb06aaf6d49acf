"""Operators beside ONNX Runtime, in forms that ONNX's own cases leave out."""

# ruff: noqa: E501  (a case is one line)
import contextlib
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from onnx import helper, numpy_helper

import declops.onnx

RNG = np.random.default_rng(0)


def f(*shape):
    return RNG.standard_normal(shape, "float32")


def u8(*shape):
    return RNG.integers(0, 256, shape, "uint8")


def i8(*shape):
    """Of 7 bits, since ONNX Runtime's products of larger ones saturate on some processors."""
    return RNG.integers(-64, 64, shape, "int8")


def i32(values):
    return np.array(values, "int32")


def scale(*shape):
    return np.array(RNG.uniform(0.01, 0.02, shape), "float32")


def case(name, *inputs, outputs=1, opset=21, atol=1e-4, **attributes):
    """`outputs` is their number, or has 0 for each that is absent. "ms." is com.microsoft."""
    return pytest.param(name, inputs, outputs, opset, atol, attributes, id=name)


def codes(*shape):
    return u8(*shape), scale(), u8()


ANGLES = np.cos(turns := f(40, 8)), np.sin(turns)
KEPT = i32([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])
GROUPED = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
CASES = [
    case("Softmax", f(2, 3, 4), opset=11),
    case("Slice", f(5, 6), np.array([-9, 4]), np.array([-99, -99]), np.array([0, 1]), np.array([-1, -2])),
    case("Clip", f(9), opset=7, min=-0.5),
    case("Pad", f(3, 4), opset=7, pads=[1, -1, 0, 2], value=3.0),
    case("Upsample", f(1, 2, 3, 4), opset=7, scales=[1.0, 1, 2, 1.5], mode="linear"),
    case("Resize", f(2, 3, 9), None, np.float32([1, 1, 0.7]), mode="linear"),
    case("TopK", i32([[5, -(2**31), 5, 7]]), np.array([3]), largest=0, outputs=2),
    case("Div", i32([7, -7]), i32([-2, 2])),
    case("MaxPool", f(2, 3, 8, 9), kernel_shape=[3, 4], strides=[2, 3], pads=[0, 2, 2, 1], outputs=2),
    case("MaxPool", f(2, 3, 6, 7), kernel_shape=[2, 3], storage_order=1, outputs=2),
    case("AveragePool", f(2, 3, 10), kernel_shape=[4], strides=[3], pads=[1, 1], ceil_mode=1, count_include_pad=1),
    case("Conv", f(1, 4, 9), f(6, 2, 4), f(6), group=2, strides=[2], auto_pad="SAME_LOWER"),
    case("ConvTranspose", f(1, 4, 5, 4), f(4, 3, 3, 3), strides=[2, 3], auto_pad="SAME_LOWER"),
    case("LRN", f(1, 6, 2, 2), size=3, alpha=0.5),
    case("GridSample", f(1, 2, 4, 5), 2 * f(1, 3, 3, 2), mode="cubic", padding_mode="reflection"),
    case("STFT", f(2, 40, 1), np.array(5), f(12)),
    case("GRU", f(4, 2, 3), f(2, 15, 3), f(2, 15, 5), f(2, 30), i32([4, 2]), f(2, 2, 5), hidden_size=5, direction="bidirectional", linear_before_reset=1, outputs=2),
    case("LSTM", f(4, 2, 3), f(1, 20, 3), f(1, 20, 5), f(1, 40), i32([3, 4]), f(1, 2, 5), f(1, 2, 5), f(1, 15), hidden_size=5, direction="reverse", outputs=3),
    case("LSTM", f(4, 2, 3), f(1, 20, 3), f(1, 20, 5), f(1, 40), hidden_size=5, clip=0.5, input_forget=1, outputs=3),
    case("RNN", f(4, 2, 3), f(1, 5, 3), f(1, 5, 5), hidden_size=5, activations=["LeakyRelu"], activation_alpha=[0.3], outputs=2),
    case("QLinearConv", *codes(1, 4, 6, 6), i8(5, 4, 3, 3), scale(5), np.zeros(5, "int8"), 9 * scale(), u8(), i32(range(5)), pads=[1] * 4, atol=1),
    case("SimplifiedLayerNormalization", f(2, 3, 8), f(8)),
    case("ms.FastGelu", f(2, 8), f(8)),
    case("ms.BiasGelu", f(2, 8), f(8)),
    case("ms.QuickGelu", f(2, 8)),
    case("ms.FusedMatMul", f(3, 2, 4), f(2, 5, 4), transBatchA=1, transB=1, alpha=0.5),
    case("ms.SkipLayerNormalization", f(2, 3, 8), f(2, 3, 8), f(8), f(8), f(8), outputs=[1, 0, 0, 1]),
    case("ms.SkipSimplifiedLayerNormalization", f(2, 3, 8), f(2, 3, 8), f(8), outputs=[1, 0, 0, 1]),
    case("ms.EmbedLayerNormalization", 3 * KEPT, KEPT, f(4, 8), f(9, 8), f(2, 8), f(8), f(8), KEPT, outputs=3),
    case("ms.Attention", f(2, 5, 8), f(8, 24), f(24), i32([3, 5]), num_heads=2),
    case("ms.Attention", f(2, 5, 8), f(8, 24), f(24), i32([4, 5, 1, 2]), num_heads=2),
    case("ms.Attention", f(2, 5, 8), f(8, 20), f(20), KEPT, None, f(1, 2, 5, 5), num_heads=2, qkv_hidden_sizes=[8, 8, 4]),
    case("ms.Attention", f(2, 2, 8), f(8, 24), f(24), KEPT, f(2, 2, 2, 3, 4), num_heads=2, unidirectional=1, outputs=2),
    case("ms.QAttention", u8(2, 5, 8), i8(8, 24), f(24), scale(), scale(), KEPT, u8(), i8(), num_heads=2),
    case("ms.MultiHeadAttention", f(2, 3, 8), f(2, 5, 8), f(2, 5, 6), f(22), KEPT, num_heads=2),
    case("ms.MultiHeadAttention", *f(3, 2, 2, 8), None, None, None, *f(2, 2, 2, 3, 4), num_heads=2, unidirectional=1, outputs=3),
    case("ms.GroupQueryAttention", f(2, 5, 64), *f(2, 2, 5, 32), None, None, i32([4, 4]), i32(5), *ANGLES, do_rotary=1, **GROUPED),
    case("ms.GroupQueryAttention", f(2, 1, 128), None, None, *f(2, 2, 2, 6, 16), i32([6, 6]), i32(7), *ANGLES, do_rotary=1, rotary_interleaved=1, **GROUPED),
    case("ms.GroupQueryAttention", f(1, 3, 64), *f(2, 1, 3, 32), *f(2, 1, 2, 6, 16), i32([8]), i32(9), local_window_size=4, **GROUPED),
    case("ms.RotaryEmbedding", f(2, 3, 32), np.array([7]), *ANGLES),
    case("ms.RotaryEmbedding", f(2, 2, 3, 24), np.array([[1, 5, 9]] * 2), *ANGLES, interleaved=1, rotary_embedding_dim=16, num_heads=2),
    case("ms.MatMulNBits", f(1, 64), u8(5, 2, 16), scale(5, 2), K=64, N=5, block_size=32),
    case("ms.MatMulNBits", f(2, 9, 40), u8(5, 3, 8), scale(15), u8(10), None, f(5), K=40, N=5, block_size=16),
    case("ms.MatMulNBits", f(3, 64), u8(5, 2, 32), scale(5, 2), u8(5, 2), K=64, N=5, block_size=32, bits=8),
    case("ms.GatherBlockQuantized", u8(6, 16), np.array([[5, 0]]), scale(6, 2), block_size=16),
    case("ms.MatMulIntegerToFloat", u8(2, 3, 8), i8(8, 5), scale(), scale(5), u8(), i8(5), f(5)),
    case("ms.DynamicQuantizeMatMul", f(3, 8), i8(8, 5), scale(), None, f(5)),
    case("ms.QGemm", *codes(3, 8), i8(5, 8), scale(5), np.zeros(5, "int8"), i32(range(5)), transB=1),
    case("ms.QLinearAdd", *codes(3, 8), *codes(8), 2 * scale(), u8(), atol=1),
    case("ms.QLinearConcat", scale(), u8(), *codes(3, 2), *codes(3, 4), axis=1, atol=1),
    case("ms.QLinearGlobalAveragePool", *codes(1, 3, 4, 5), scale(), u8(), channels_last=1, atol=1),
    case("ms.DynamicQuantizeLSTM", f(3, 1, 4), i8(1, 4, 20), i8(1, 5, 20), f(1, 40), *[None] * 4, *[scale(1), np.zeros(1, "int8")] * 2, hidden_size=5, outputs=3, atol=0.02),
]  # fmt: skip


def model_of(name, inputs, outputs, opset, attributes, constants):
    """A model of one node, and its feeds."""
    names = ["" if x is None else f"x{k}" for k, x in enumerate(inputs)]
    present = [1] * outputs if type(outputs) is int else outputs
    results = [f"y{k}" * yes for k, yes in enumerate(present)]
    domain = "com.microsoft" * name.startswith("ms.")
    node = helper.make_node(name.removeprefix("ms."), names, results, domain=domain, **attributes)
    arrays = {key: np.asarray(x) for key, x in zip(names, inputs, strict=True) if key}
    feeds = {"x0": arrays["x0"]} if constants else arrays
    graph = helper.make_graph(
        [node],
        name,
        [
            helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for key, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(key) for key in results if key],
        [numpy_helper.from_array(x, key) for key, x in arrays.items() if key not in feeds],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


@pytest.mark.parametrize("constants", [False, True], ids=["fed", "constant"])
@pytest.mark.parametrize(("name", "inputs", "outputs", "opset", "atol", "attributes"), CASES)
def test_beside_onnx_runtime(name, inputs, outputs, opset, atol, attributes, constants):
    model, feeds = model_of(name, inputs, outputs, opset, attributes, constants)
    session = pytest.importorskip("onnxruntime").InferenceSession(model.SerializeToString())
    expected = session.run(None, feeds)
    for got, wanted in zip(declops.onnx.load(model).run(None, feeds), expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        assert_allclose(np.float64(got), wanted, 1e-4, atol)


EXTREMES = [0, -1, 3, 2**31, 2**62, -(2**63)]


def spoiled(inputs, attributes):
    """Each input absent, of another shape or with extreme values; and each attribute extreme."""
    for k, x in enumerate(inputs):
        x = np.asarray(0 if x is None else x)
        others = [x[None], x.ravel(), x.ravel()[:0], x.astype(bool), np.atleast_1d(x)[..., 1:]]
        others += [np.full(x.shape, value).astype(x.dtype) for value in EXTREMES]
        for other in others + [None] * (k > 0):
            yield [*inputs[:k], other, *inputs[k + 1 :]], attributes
    for key, value in attributes.items():
        for extreme in [*EXTREMES, np.nan, "?"]:
            yield (
                inputs,
                attributes | {key: [extreme] * len(value) if type(value) is list else extreme},
            )


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize(("name", "inputs", "outputs", "opset", "atol", "attributes"), CASES)
def test_a_spoiled_node_gives_a_result_or_an_op_error(
    name, inputs, outputs, opset, atol, attributes
):
    for k, (arrays, named) in enumerate(spoiled(inputs, attributes)):
        model, feeds = model_of(name, arrays, outputs, opset, named, constants=k % 2)
        with (
            warnings.catch_warnings(action="error"),
            contextlib.suppress(declops.OpError, MemoryError),
        ):
            declops.onnx.load(model).run(None, feeds)
