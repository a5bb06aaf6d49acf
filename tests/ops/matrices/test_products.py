"""Matrix products: every method of the kernel, the fused epilogue, exactness and refusals."""

import numpy as np
import pytest

import declops
from declops import OpError, ops
from declops.ops.matrices.products import multiply_matrices
from declops.planning import constant
from declops.planning.epilogue import Epilogue
from declops.planning.plan import Plan
from declops.planning.recording import Recording
from declops.testing.checks import scattered

LENGTHS = [1, 2, 3, 4, 5, 7, 8, 12, 13, 16, 23, 31, 33, 64, 97, 130, 257, 530, 1100]
LAYOUTS = [np.copy, np.asfortranarray, scattered, lambda x: np.tile(x, 9)[:, : x.shape[1]]]


def whole_numbers(rng, *shape, dtype="float32"):
    """Their products and sums are exact in any order, so no tolerance can hide a lost term."""
    return rng.integers(-4, 5, shape).astype(dtype)


def random_operands(rng, dtype):
    m, k, n = rng.choice(LENGTHS, 3)
    x, y = whole_numbers(rng, m, k, dtype=dtype), whole_numbers(rng, k, n, dtype=dtype)
    return [LAYOUTS[rng.integers(len(LAYOUTS))](each) for each in (x, y)]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
def test_any_shapes_and_strides(dtype):
    rng = np.random.default_rng(0)
    for _ in range(150):
        x, y = random_operands(rng, dtype)
        z = ops.matmul(x, y)
        assert z.dtype == dtype and z.flags.c_contiguous
        np.testing.assert_array_equal(z, x.astype(float) @ y.astype(float))


def test_bits_do_not_depend_on_the_threads(threads):
    rng = np.random.default_rng(1)
    for _ in range(60):
        x, y = (each / np.float32(7) for each in random_operands(rng, "float32"))
        results = set()
        for count in 1, 2, 7:
            threads(count)
            results.add(ops.matmul(x, y).tobytes())
        assert len(results) == 1


@pytest.mark.parametrize("activation", [None, "relu", "cube"])
def test_constant_weights_with_an_epilogue(activation):
    rng = np.random.default_rng(2)
    for _ in range(40):
        x, y = random_operands(rng, "float64")
        bias, residual = (whole_numbers(rng, *s, y.shape[1], dtype=float) for s in ([], [len(x)]))
        with Recording([]) as recording:
            z = multiply_matrices(
                constant(x),
                constant(y.T).mT if rng.integers(2) else constant(y),
                constant(bias),
                Epilogue(None, constant(residual), activation and getattr(ops, activation)),
            )
        expected = x @ y + bias + residual
        expected = {None: expected, "relu": expected.clip(0), "cube": expected**3}[activation]
        np.testing.assert_array_equal(Plan(recording, [z]).run([])[0], expected)


@pytest.mark.parametrize(("m", "n"), [(1, 1), (2, 5), (9, 20)])
@pytest.mark.parametrize("layout", LAYOUTS[:2])
def test_long_sums_stay_accurate(m, n, layout):
    k = (1 << 22) // max(m, n)
    z = ops.matmul(layout(np.full((m, k), 0.3, "float32")), layout(np.ones((k, n), "float32")))
    np.testing.assert_allclose(z, k * float(np.float32(0.3)), rtol=1e-5)


def test_integers_are_exact_and_wrap():
    assert ops.matmul([2**53 + 1, 1], [3, 2]) == 3 * 2**53 + 5
    assert ops.matmul(np.int8([100, 100]), np.int8([1, 1])) == -56


@pytest.mark.parametrize("size", [1, 5, 67])
def test_nan_survives_zeros_and_the_rectifier(size):
    x = np.ones((size, size), "float32")
    x[-1, 0] = np.nan
    y = ops.relu_layer(x, np.zeros_like(x), -np.ones(size, "float32"))
    assert np.isnan(y[-1]).all() and not y[:-1].any()


@pytest.mark.parametrize(
    ("name", "shapes", "i_args", "message"),
    [
        ("matmul", [(), (2,)], [], "x is 0-d"),
        ("matmul", [(2, 3), (2, 3)], [], "3 columns but the second has 2 rows"),
        ("matmul", [(2, 1, 1), (3, 1, 1)], [], "do not broadcast"),
        ("xw_plus_b", [(2, 3), (3,), (1,)], [], "must be a matrix"),
        ("xw_plus_b", [(2, 3), (3, 4), (2, 2)], [], "must be a vector"),
        ("tensormmul", [(2,), (2,)], [2**62, 0], "i_args must be"),
        ("tensormmul", [(2, 2), (2, 2)], [2, 0, -2, 2, 0, 1], "repeats an axis"),
        ("tensormmul", [(2,), (3,)], [1, 0, 1, 0], "must match"),
        ("batched_gemm", [(), (), (1, 1), (1, 1)], [2, 0, 1, 1, 1, 1, 1, 1, 1], "storage_a"),
        ("batched_gemm", [(), (), (1, 1), (1, 1)], [0, 0, 1, 1, 1, 1, 1, 1, 2**62], "2 matrices"),
    ],
)
def test_refusals(name, shapes, i_args, message):
    with pytest.raises(OpError, match=message):
        declops.execute(name, [np.ones(shape) for shape in shapes], [], i_args)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize(("m", "k", "n"), [(13, 1100, 515), (20, 7, 80_001), (50, 30_001, 19)])
def test_a_large_factor_is_packed_while_it_is_multiplied(dtype, m, k, n):
    rng = np.random.default_rng(0)
    x, y = rng.integers(-3, 4, (m, k)).astype(dtype), rng.integers(-3, 4, (k, n)).astype(dtype)
    y.flags.writeable = False
    for z in ops.matmul(x, y), declops.compile(lambda x: x @ y)(x):
        assert (z == np.float64(x) @ np.float64(y)).all()
