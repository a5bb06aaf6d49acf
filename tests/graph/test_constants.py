"""The arrays that graphs hold on to."""

import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

from declops import compile, ops


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.fixture
def allocated():
    """A function that gives the bytes that have been allocated since, and are still there."""
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()


@pytest.mark.parametrize(("prepare", "copies"), [(read_only, 1), (np.asarray, 2)])
def test_weights_are_packed_once_for_all_uses_and_graphs(rng, allocated, prepare, copies):
    w = prepare(rng.standard_normal((1024, 1024), "float32") / 32)
    ops.tanh(ops.matmul(w[:9], w))  # imports the ops
    start = allocated()

    def layers(x):
        for _ in range(3):
            x = ops.tanh(x @ w[:])
        return x

    functions = compile(layers), compile(lambda x: x @ w.T.T)
    for rows in 9, 20, 33:
        x = rng.standard_normal((rows, 1024), "float32")
        assert_allclose(functions[0](x), layers(x), atol=1e-4)
        assert_allclose(functions[1](x), x @ w, atol=1e-4)
    assert allocated() - start < (copies + 0.5) * w.nbytes
    del functions
    assert allocated() - start < 0.5 * w.nbytes


def test_a_read_only_array_is_not_copied(rng, allocated):
    table = read_only(rng.standard_normal((4096, 256)))
    function, start = compile(lambda k: ops.gather(table, k) + table[7]), allocated()
    assert_allclose(function(np.array([3, 1])), table[[3, 1]] + table[7])
    assert allocated() - start < table.nbytes / 4


def test_weights_that_have_been_replaced_are_freed(rng):
    weights = {"w": read_only(rng.standard_normal((64, 64)))}
    function, old = compile(lambda x: x @ weights["w"]), weakref.ref(weights["w"])
    for rows in 9, 10:
        function(np.ones((rows, 64)))
    weights["w"] = read_only(np.eye(64))
    assert_allclose(function(np.ones((9, 64))), 1)
    assert old() is None


def test_new_weights_at_an_old_address_are_packed_anew(rng):
    x = rng.standard_normal((16, 64))
    for factor in range(4):
        w = read_only(factor * np.eye(64))
        assert_allclose(compile(lambda x, w=w: x @ w)(x), factor * x)
        del w
