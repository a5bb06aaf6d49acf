"""Products with weights that stay narrow, and bfloat16 as a type."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import declops
from declops import OpError, ops

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
HALVES = pytest.mark.parametrize("dtype", [np.dtype("float16"), BFLOAT16], ids=str)
ROWS = [1, 2, 3, 5, 9, 10, 33, 200, 390]


def read_only(x):
    x.flags.writeable = False
    return x


def assert_product(got, x, w):
    """To the rounding of float32, beside the sum of the terms' sizes."""
    x, w = np.float64(x), np.float64(w)
    assert got.dtype == np.float32
    assert (abs(got - x @ w) <= 1e-6 * (abs(x) @ abs(w))).all()


def widens(kernels):
    return not {"elementwise", "fused"}.isdisjoint(kernels)


@pytest.mark.parametrize("dtype", ["float16", BFLOAT16, "float32"], ids=str)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("k", "n"), [(33, 1001), (777, 97), (400, 208)])
def test_products(rng, plan_of, dtype, order, k, n):
    w = rng.standard_normal((k, n)).astype(dtype, order=order)
    for m in ROWS:
        x = rng.standard_normal((m, k), "float32")
        assert_product(ops.matmul(x, w), x, w)
        assert_product(ops.matmul(w.T, x.T), w.T, x.T)
        assert not widens(plan_of(ops.matmul, x, w).kernels)


@HALVES
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("m", [1, 4, 50])
def test_the_epilogue_is_kept(rng, dtype, order, m):
    w = read_only(rng.standard_normal((64, 100)).astype(dtype, order=order))
    bias = read_only(rng.standard_normal(100).astype(dtype))
    x, residual = (rng.standard_normal((m, n), "float32") for n in (64, 100))
    layer = declops.compile(lambda x, residual: np.tanh(np.dot(x, w) + bias + residual))
    expected = np.tanh(x @ np.float64(w) + np.float64(bias) + residual)
    assert_allclose(layer(x, residual), expected, atol=2e-5)
    assert str(layer.graph(x, residual)).count("fused into") == 3


@HALVES
@pytest.mark.parametrize(
    ("channels", "side", "kernel"), [(32, 20, 3), (32, 5, 3), (19, 17, 1), (3, 30, 5), (48, 6, 1)]
)
def test_convolutions(rng, dtype, channels, side, kernel):
    x = rng.standard_normal((2, side, side, channels), "float32").transpose(0, 3, 1, 2)
    x[0, 0, 0, 0] = np.inf
    w = rng.standard_normal((40, channels, kernel, kernel)).astype(dtype)
    for each in w, w.copy("F"):
        expected = ops.conv2d(x, np.float32(each), padding=kernel // 2)
        assert_array_equal(ops.conv2d(x, each, padding=kernel // 2), expected)


@HALVES
def test_every_number_is_widened_exactly(dtype):
    every = np.arange(1 << 16, dtype="uint16").view(dtype)
    with np.errstate(invalid="ignore"):
        assert_array_equal(ops.cast(every, dtype="float32"), every.astype("float32"))


@HALVES
def test_rounding_is_to_nearest_even(rng, dtype):
    bits = rng.integers(0, 1 << 32, 1 << 16, "uint32")
    x = np.concatenate([bits, bits & ~np.uint32(0xFFF), bits & ~np.uint32(0x7FFF)]).view("float32")
    with np.errstate(over="ignore", invalid="ignore"):
        assert_array_equal(np.float32(ops.cast(x, dtype=dtype)), np.float32(x.astype(dtype)))


def test_wide_numbers_are_rounded_once():
    assert ops.cast(1 + 2.0**-8 + 2.0**-40, dtype="bfloat16") == 1 + 2.0**-7
    assert ops.cast(np.int32(2**30 + 2**22 + 1), dtype=17) == 2**30 + 2**23


@pytest.mark.parametrize(
    ("other", "expected"),
    [(0.5, BFLOAT16), (3, BFLOAT16), (np.int8(1), BFLOAT16), (np.float16(1), "float32"),
     (np.float32(1), "float32"), (np.int64(1), "float64")],
)  # fmt: skip
def test_promotion(other, expected):
    x = np.array([1e20, 2], BFLOAT16)
    assert ops.multiply(x, other).dtype == expected
    assert declops.compile(lambda x: ops.multiply(x, other))(x).dtype == expected


@pytest.mark.parametrize(
    "function",
    [lambda x: x @ x.T, lambda x: np.dot(x, x.T), lambda x: np.clip(x, -1, 1), lambda x: x * x + x],
)
def test_compiled_bfloat16_has_numpys_types(function):
    x = np.array([[1, -3], [0.5, 2]], BFLOAT16)
    assert_array_equal(declops.compile(function)(x), function(x), strict=True)


def test_the_gradient_of_bfloat16_is_bfloat16():
    x = np.array([1, -3], BFLOAT16)
    gradient = declops.grad(lambda x: (x * x).sum())(x)
    assert (gradient.dtype, gradient.tolist()) == (BFLOAT16, [2, -6])


def test_bfloat16_comes_through_dlpack():
    class Exporter:
        """NumPy exports the bits, and the capsule's type code is then set to DLPack's bfloat."""

        def __dlpack__(self, **_):
            import ctypes

            capsule = np.array([1.5, -2], BFLOAT16).view("uint16").__dlpack__()
            pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
            tensor = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
            ctypes.c_uint8.from_address(tensor + 20).value = 4
            return capsule

    y = ops.relu(Exporter())
    assert (y.dtype, y.tolist()) == (BFLOAT16, [1.5, 0])


def test_ml_dtypes_is_imported_only_when_needed(python):
    python("import sys; ops.relu(np.float16(1)); assert 'ml_dtypes' not in sys.modules")


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize(
    ("k", "block"),
    [(576, 32), (160, 32), (192, 64), (512, 128), (640, 256), (256, 16), (801, 48), (31, 32)],
)
def test_quantised_products(rng, bits, k, block):
    codes, scales, layout = packed = ops.quantize(
        rng.standard_normal((101, k)), bits=bits, block=block
    )
    w = ops.dequantize(*packed).T
    for m, own in itertools.product(ROWS, [scales, scales.view(BFLOAT16)]):
        x = rng.standard_normal((m, k), "float32") * np.float32(10 ** rng.uniform(-2, 2, k))
        assert_product(ops.quantized_matmul(x, codes, own, layout), x, w)


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("size", [1e-33, 1e-20, 1e30])
def test_quantised_products_of_any_size(rng, bits, size):
    packed = ops.quantize(rng.standard_normal((8, 128)) * size, bits=bits)
    x, w = np.float32(rng.standard_normal(128) / size), ops.dequantize(*packed).T
    assert_product(ops.quantized_matmul(x, *packed), x, w)
    x[5] = np.inf
    with np.errstate(invalid="ignore"):
        assert_array_equal(ops.quantized_matmul(x, *packed), x @ w)


@pytest.mark.parametrize("bits", [8, 4])
def test_the_packed_form(rng, bits):
    w = rng.standard_normal((6, 64), "float32")
    w[1], w[2, 3], w[3, 0] = 0, 0, np.finfo("float32").max
    packed = ops.quantize(w, bits=bits, block=16)
    restored = ops.dequantize(*packed)
    assert 8 * sum(part.nbytes for part in packed) <= (bits + 1) * w.size
    assert np.isfinite(restored).all() and not restored[1].any() and restored[2, 3] == 0
    assert_array_equal(ops.dequantize(*(part[[4, 0]] for part in packed)), restored[[4, 0]])


def test_the_gradient_of_float_scales(rng):
    codes, scales, layout = ops.quantize(rng.standard_normal((3, 40)))
    x, scales = rng.standard_normal(40), np.float32(scales.view(BFLOAT16))
    gradient = declops.grad(lambda s: ops.quantized_matmul(x, codes, s, layout).sum())(scales)
    assert_allclose(gradient, np.add.reduceat(codes * x, [0, 32], axis=1), 1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.quantize([[1], [np.nan]]), "row 1 of w is not finite"),
        (lambda: ops.quantize([[1]], bits=5), "8 or 4"),
        (lambda: ops.quantize([[1]], block=24), "multiple of 16"),
        (lambda: ops.quantized_matmul([1, 2], *ops.quantize([[1]])), "x has shape"),
        (lambda: ops.dequantize(*ops.quantize([[1]])[::-1]), "layout has shape"),
        (lambda: ops.matmul_integer([[1]], [[1]]), "int8 or uint8"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(OpError, match=message):
        call()


@pytest.mark.parametrize("m", [1, 4, 50])
@pytest.mark.parametrize("types", [*itertools.product(["int8", "uint8"], repeat=2)], ids=str)
def test_products_of_bytes_do_not_saturate(m, types):
    first, second = map(np.iinfo, types)
    for a, b in itertools.product((first.min, first.max), (second.min, second.max)):
        z = ops.matmul_integer(np.full((m, 1001), a, types[0]), np.full((1001, 7), b, types[1]))
        assert_array_equal(z, np.full((m, 7), 1001 * a * b, "int32"), strict=True)


@pytest.mark.parametrize("types", [*itertools.product(["int8", "uint8"], repeat=2)], ids=str)
@pytest.mark.parametrize(("m", "k", "n"), [(1, 3, 1), (5, 64, 70), (15, 2103, 1031), (260, 9, 33)])
def test_zero_points_are_taken_off_exactly(types, m, k, n):
    rng = np.random.default_rng(0)
    x, x_zero = np.split(rng.integers(0, 256, (m, k + 1)).astype(types[0]), [k], 1)
    y, y_zero = np.split(read_only(rng.integers(0, 256, (k + 1, n)).astype(types[1])), [k])
    compiled = declops.compile(lambda x, *zeros: ops.matmul_integer(x, y, *zeros))
    for zeros in (x_zero, y_zero), (x_zero[0, 0], None), (None, y_zero[0, 0]):
        a, b = (
            np.float64(each) - (0 if z is None else z)
            for each, z in zip((x, y), zeros, strict=True)
        )
        for z in ops.matmul_integer(x, y, *zeros), compiled(x, *zeros):
            assert_array_equal(z, np.int32(a @ b), strict=True)
