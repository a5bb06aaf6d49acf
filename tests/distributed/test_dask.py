"""Ops on Dask arrays."""

import dask
import dask.array as da
import numpy as np
import pytest
from dask.core import get_dependencies
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import declops
from declops import OpError, ops, registry
from declops.testing.case import CASES, Draw
from declops.testing.checks import Trial
from declops.testing.comparing import as_outputs, assert_close
from declops.testing.suite import load_builtin_cases

SPLITTABLE = [name for name in registry if registry[name].descriptor._split]


@pytest.fixture(autouse=True)
def one_task_at_a_time():
    with dask.config.set(scheduler="synchronous"):
        yield


def untouchable(shape, chunks, dtype=np.float32):
    """An array that fails the test if anything computes it."""
    meta = np.empty((0,) * len(shape), dtype)
    zeros = da.zeros(shape, chunks=chunks, dtype=dtype)
    return zeros.map_blocks(lambda _: pytest.fail("computed"), meta=meta)


def cut_anyhow(x, rng):
    """In two along up to three axes, at random places, and often next to the edge."""
    chunks = [(n,) for n in x.shape]
    for axis in rng.permutation([a for a, n in enumerate(x.shape) if n > 1])[:3]:
        first = int(rng.choice([1, rng.integers(1, x.shape[axis])]))
        chunks[axis] = first, x.shape[axis] - first
    return da.from_array(x, tuple(chunks), name=False)


def computed(results):
    results = list(results) if isinstance(results, declops.ResultSet) else [results]
    assert all(isinstance(y, da.Array | None) for y in results)
    arrays = as_outputs(dask.compute(*results))
    for lazy, y in zip(results, arrays, strict=True):
        assert y is None or (lazy.shape, lazy.dtype) == (y.shape, y.dtype)
    return arrays


@pytest.mark.parametrize("name", SPLITTABLE)
def test_any_chunks_give_the_plain_result(name, rng):
    load_builtin_cases()
    op, case, compared = registry[name], CASES[name], 0
    for sample in case.samples(Draw(0)):
        trial = Trial(op, case, sample)
        if sum(x.size for x in trial.inputs if x is not None) > 20_000 and compared:
            continue
        # An input that decides a shape must be NumPy's, and those are lists of integers.
        for is_lazy in lambda k, x: True, lambda k, x: k == 0 or x.dtype.kind == "f":
            inputs = [
                cut_anyhow(x, rng) if x is not None and is_lazy(k, x) else x
                for k, x in enumerate(trial.inputs)
            ]
            try:
                results = op.execute(inputs, **trial.arguments)
            except OpError as error:
                if "depend on the values" not in str(error) and not op.descriptor.uses_rng:
                    raise
                continue
            arrays = computed(results)
            trial.agree(arrays)
            assert trial.each(np.result_type, arrays) == trial.each(np.result_type, trial.results)
            compared += 1
            break
    assert compared or op.descriptor.uses_rng


def test_numpy_arrays_scalars_and_disagreeing_chunks_mix(rng):
    x, y = rng.standard_normal((2, 9, 8), np.float32)
    lazy = ops.add(da.from_array(x, (4, 3)), da.from_array(y, (2, 8)))
    row = y[0].copy()
    lazy = ops.multiply(2, ops.subtract(lazy, row))
    row[:] = 0
    assert lazy.dtype == np.float32
    assert_array_equal(lazy.compute(), 2 * (x + y - y[0]))


def test_chunks_are_kept_and_names_tell_calls_apart():
    x = da.ones((9, 8), chunks=(4, 3))
    assert ops.lrelu(x).chunks == x.chunks
    assert ops.lrelu(x).name == ops.lrelu(x).name != ops.lrelu(x, alpha=0.5).name
    assert ops.add(x, 1).name != ops.add(x, 2).name


def test_empty_chunks_and_empty_arrays():
    x = da.from_array(np.arange(6.0), ((2, 0, 4),))
    assert ops.reduce_max(x).compute() == 5
    assert ops.reduce_mean(x).compute() == 2.5
    nothing = da.zeros((0, 6), chunks=(1, 2))
    assert ops.softmax(nothing, axis=1).compute().shape == (0, 6)
    assert np.isnan(ops.reduce_mean(nothing, axis=0).compute()).all()


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e6), (np.float64, 1e14)])
def test_a_variance_is_accurate_beside_a_large_mean(dtype, offset, rng):
    x = (offset + rng.standard_normal((400, 3))).astype(dtype)
    mean, variance = computed(ops.moments(da.from_array(x, (7, 2)), axis=0))
    exact = x.astype(np.float64) - offset
    assert_allclose(variance, exact.var(0), rtol=8 * np.finfo(dtype).eps)
    assert_allclose(mean, offset + exact.mean(0), rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    "values",
    [[3e38] * 4, [1e-30, 2e-30, 0, 0], [1e30, 0, 1e30, 0], [1, np.inf, 2, 3], [np.inf, 1, np.nan]],
)
@pytest.mark.parametrize("name", ["reduce_mean", "reduce_norm2", "reduce_variance", "moments"])
def test_reductions_overflow_no_sooner_than_the_plain_ones(name, values):
    x, op = np.array(values, np.float32), registry[name]
    for got, plain in zip(computed(op(da.from_array(x, 2))), as_outputs(op(x)), strict=True):
        assert_allclose(got, plain, rtol=1e-6)


@pytest.mark.parametrize("axis", [None, 1, (0, 2)])
@pytest.mark.parametrize("op", [ops.argmax, ops.argmin])
def test_the_first_of_equal_extremes_wins_and_so_does_a_nan(op, axis, rng):
    ties = rng.integers(0, 3, (5, 6, 4))
    for x in ties + (1 << 62), ties > 0, np.where(ties == 1, np.nan, ties):
        assert_array_equal(op(da.from_array(x, (2, 4, 1)), axis=axis).compute(), op(x, axis=axis))


def test_float16_is_rounded_only_at_the_end():
    x = da.from_array(np.array([6e4] * 4 + [-6e4] * 4 + [1], np.float16), 2)
    for y in ops.reduce_sum(x), ops.matmul(x, np.ones(9, np.float16)):
        assert y.compute() == 1 and y.compute().dtype == np.float16


def test_partial_results_join_by_a_tree():
    graph = dict(ops.reduce_sum(da.ones(200, chunks=1)).dask)
    assert max(len(get_dependencies(graph, key)) for key in graph) <= 4


def test_the_expression_back_end_works_too(python):
    program = """
        import dask.array as da
        x = np.arange(24.0).reshape(4, 6) % 7
        lazy = da.from_array(x, chunks=(3, 2))
        assert "_expr" in type(lazy).__module__
        for found, expected in [
            (ops.add(lazy, x[0]), x + x[0]),
            (ops.reduce_variance(lazy, axis=1), x.var(1)),
            (ops.argmax(lazy), x.argmax()),
            (ops.matmul(lazy, x.T), x @ x.T),
            (ops.cumsum(lazy, axis=1), x.cumsum(1)),
            (ops.reshape(lazy.rechunk(-1), shape=(2, 12)), x.reshape(2, 12)),
        ]:
            np.testing.assert_allclose(found.compute(), expected, strict=True)
    """
    python(program, DASK_ARRAY__QUERY_PLANNING="True")


def test_partial_results_stay_in_range():
    def lazy(*values, dtype=np.float32):
        return da.from_array(np.array(values, dtype), 2)

    assert_allclose(ops.reduce_prod(lazy(1e30, 1e30, 1e-30, 1e-30)).compute(), 1, 1e-6)
    assert_allclose(ops.reduce_prod(lazy(1e300, 1e300, 1e-300, 1e-300, dtype=float)).compute(), 1)
    assert ops.reduce_sum(lazy(3e38, 0, 3e38, 0, -3e38)).compute() == np.float32(3e38)
    errors = lazy(*[3e38] * 6)
    assert_allclose(ops.absolute_difference_loss(errors, 1, 0 * errors).compute(), 3e38, 1e-6)


def test_other_axes_shrink_when_one_must_be_whole():
    x = untouchable((40_000, 40_000), (2000, 2000))
    rows, columns = ops.softmax(x, axis=1).chunksize
    assert columns == 40_000 and rows * columns <= 2000 * 2000


def test_a_result_far_larger_than_its_inputs_is_cut():
    z = ops.add(untouchable((50_000, 1), -1), untouchable((50_000,), -1))
    assert np.prod(z.chunksize) * z.itemsize <= 128 << 20


def test_shrunken_chunks_give_the_same(rng):
    x, w = rng.standard_normal((30, 40)), rng.standard_normal((40, 50))
    with dask.config.set({"array.chunk-size": 800}):
        y = ops.softmax(ops.matmul(da.from_array(x, (15, 10)), w), axis=1)
    assert np.prod(y.chunksize) <= 150
    assert_allclose(y.compute(), ops.softmax(x @ w, axis=1), rtol=1e-11)


def test_a_single_chunk_runs_as_one_task():
    x = np.arange(6).reshape(2, 3)
    assert ops.reshape.descriptor._split is None
    assert_array_equal(ops.reshape(da.from_array(x, -1), shape=(3, 2)).compute(), x.reshape(3, 2))


def test_a_random_op_draws_once_and_at_the_call():
    x = np.ones(100)
    lazy = da.from_array(x, -1)
    assert_array_equal(
        ops.dropout(lazy, rng=3, keep=0.5).compute(), ops.dropout(x, rng=3, keep=0.5)
    )
    first, second = ops.dropout(lazy, keep=0.5), ops.dropout(lazy, keep=0.5)
    assert_array_equal(first.compute(), first.compute())
    assert not np.array_equal(*dask.compute(first, second))


X = untouchable((6, 4), 2)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ops.softmax(untouchable((10**9,), 10**7)), "softmax: x .* whole along the axes"),
        (lambda: ops.reshape(X, shape=(4, 6)), "cannot be split, but x has 6 chunks"),
        (lambda: ops.dropout(X, keep=0.5), "one random stream"),
        (lambda: ops.relu(X[X > 0]), "unknown size"),
        (lambda: ops.unique(X.ravel().rechunk(-1)), "depend on the values"),
        (lambda: ops.relu(da.ma.masked_less(X, 0)), "masked"),
        (lambda: ops.relu(untouchable((3,), 1, complex)), "complex"),
        (lambda: ops.matmul(X, X), r"matmul: .*\(6, 4\)"),
        (lambda: ops.softmax(X, axis=2), "softmax: .*axis"),
        (lambda: ops.lrelu(X, alpha=X[0, 0]), "alpha must be"),
        (lambda: ops.relu(X, out=np.empty((6, 4), np.float32)), "out= and inplace="),
        (lambda: ops.relu(X, inplace=True), "out= and inplace="),
        (lambda: ops.relu(np.ones((6, 4), np.float32), out=X), "must be an array"),
        (lambda: ops.relu([X, X]), "holds a Dask array"),
        (lambda: ops.relu.bind([X]), "is a Dask array"),
        (lambda: ops.is_non_decreasing.evaluate([X.rechunk(-1)]), "answer is lazy"),
        (lambda: declops.compile(ops.relu)(X), "is a Dask array"),
        (lambda: declops.compile(lambda y: ops.add(X, y))(np.ones(4)), "traced"),
        (lambda: declops.compile(lambda y: ops.add(y, X))(np.ones(4)), "is a Dask array"),
        (lambda: declops.grad(ops.reduce_sum)(X), "is a Dask array"),
    ],
)
def test_refusals_come_at_the_call_and_compute_nothing(call, words):
    with pytest.raises(OpError, match=words):
        call()


def test_dask_is_imported_only_by_its_users(python):
    python("import sys; ops.add([1.0], 2); assert 'dask' not in sys.modules")


def test_a_cluster_of_two_processes(rng):
    images, weights = rng.standard_normal((8, 3, 9, 9)), rng.standard_normal((4, 3, 3, 3))
    steps, w, u = (rng.standard_normal(s) for s in [(5, 8, 3), (1, 1, 3, 4, 2), (1, 1, 2, 4, 2)])

    def model(images, steps):
        y = ops.convolution_forward(images, weights, activation="relu")
        return [
            *ops.convolution_backward_weights(images, y, kernel_size=3),
            *ops.moments(ops.softmax(y, axis=1), axis=(0, 2)),
            ops.argmax(y),
            ops.reduce_norm2(ops.matmul(y, y), axis=0),
            *ops.lstm_forward(steps, w, u),
        ]

    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        lazy = model(da.from_array(images, (3, 2, 5, 9)), da.from_array(steps, (2, 3, 3)))
        assert_close(client.compute(lazy, sync=True), model(images, steps), 1e-11)
        with pytest.raises(OpError, match=r"gather: .*9"):
            client.compute(ops.gather([1.0], da.from_array(np.array([0, 9]), 1)), sync=True)


@pytest.mark.linux
def test_a_worker_keeps_few_spare_blocks(python):
    python("""
        import mmap, types
        import dask.array as da, distributed

        worker = types.SimpleNamespace(memory_manager=types.SimpleNamespace(memory_limit=80e6))
        resident = lambda: int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE
        lazy = ops.relu(da.ones(4, chunks=2))
        before = resident()
        held = [ops.relu(np.broadcast_to(1.0, 1 << 20)) for _ in range(16)]
        del held
        assert resident() > before + 100e6
        distributed.get_worker = lambda: worker
        before = resident()
        lazy.compute(scheduler="synchronous")
        assert resident() < before - 80e6
    """)
