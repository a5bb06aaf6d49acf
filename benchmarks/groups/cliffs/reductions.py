"""Reductions, scans, sorting and counting."""

from collections.abc import Iterator

import numpy as np

from benchmarks.groups.cliffs.jobs import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    SINGLE,
    SIZE,
    WIDTH,
    X,
    along,
    indices,
    job,
    mask,
    values,
)
from benchmarks.row import Row


def jobs() -> Iterator[Iterator[Row]]:
    for ours, numpy, torch, dtypes in [
        ("reduce_sum", "sum", "sum", (*FLOATS, "int64")),
        ("reduce_mean", "mean", "mean", FLOATS),
        ("reduce_max", "max", "amax", NUMBERS),
        ("reduce_prod", "prod", "prod", SINGLE),
        ("reduce_variance", "var", None, FLOATS),
        ("reduce_norm2", "linalg.norm", "linalg.vector_norm", FLOATS),
        ("reduce_logsumexp", None, "logsumexp", FLOATS),
        ("argmax", "argmax", "argmax", NUMBERS),
        ("cumsum", "cumsum", "cumsum", (*FLOATS, "int64")),
        ("softmax", None, "softmax", FLOATS),
        ("log_softmax", None, "log_softmax", FLOATS),
        ("sort", "sort", None, NUMBERS),
    ]:
        for axis in 0, 1:
            calls = along(ours, axis=axis), along(numpy, axis=axis), along(torch, dim=axis)
            yield job(f"{ours} of axis {axis}", dtypes, [X], *calls)
    long = values(SIZE)
    yield job("reduce_sum of all", FLOATS, [long], "reduce_sum", "sum", "sum")
    yield job("reduce_max of all", NUMBERS, [long], "reduce_max", "max", "max")
    yield job("any", SINGLE, [mask(0)], "any", "any", "any")
    yield job("sort of all", NUMBERS, [long], "sort", "sort", None)
    stably = along("argsort", stable=True)
    yield job("argsort of rows", NUMBERS, [X], "argsort", stably, stably)
    yield job("argsort of all", NUMBERS, [long], "argsort", stably, stably)
    yield job("top_k", SINGLE, [X], along("top_k", k=50), None, along("topk", 50))
    yield job(
        "percentile of rows",
        FLOATS,
        [X],
        along("percentile", q=30, axis=1, interpolation=0),
        along("percentile", 30, axis=1, method="lower"),
        None,
    )
    yield job(
        "nth_element",
        NUMBERS,
        [X],
        along("nth_element", 300),
        lambda np, x: np.partition(x, 300)[:, 300],
        lambda torch, x: torch.kthvalue(x, 301).values,
    )
    yield job(
        "layer_norm",
        FLOATS,
        [X],
        "layer_norm",
        None,
        along("nn.functional.layer_norm", [WIDTH]),
    )
    yield job("bincount", (*INTEGERS, "int64"), [long], "bincount", "bincount", "bincount")
    yield job(
        "histogram",
        SINGLE,
        [long],
        along("histogram", bins=100),
        lambda np, x: np.histogram(x, 100)[0],
        along("histc", 100),
    )
    yield job(
        "confusion_matrix",
        ("int64",),
        [indices(10, SIZE)] * 2,
        along("confusion_matrix", num_classes=10),
        *[lambda m, x, y: m.bincount(x * 10 + y, minlength=100).reshape(10, 10)] * 2,
    )
    yield job(
        "segment_sum of a vector",
        FLOATS,
        [long, indices(1000, SIZE, ordered=True)],
        "segment_sum",
        lambda np, x, ids: np.bincount(ids, x),
        lambda _, x, ids: x.new_zeros(1000).index_add_(0, ids, x),
    )
    yield job(
        "searchsorted",
        ("int64",),
        [indices(SIZE, 10_000, ordered=True), indices(SIZE, SIZE)],
        *["searchsorted"] * 3,
    )
    yield job(
        "unique",
        ("int64",),
        [indices(10_000, SIZE)],
        lambda ops, x: np.sort(ops.unique(x)[0]),
        None,
        lambda torch, x: torch.unique(x, return_inverse=True)[0],
    )
    near_one = values(low=0.99, high=1.01)
    products = along("cumprod", axis=1), along("cumprod", 1), along("cumprod", 1)
    yield job("cumprod", FLOATS, [near_one], *products)
    yield job(
        "unsorted_segment_max",
        SINGLE,
        [values(20_000, 50), indices(100, 20_000)],
        along("unsorted_segment_max", num_segments=100),
        None,
        lambda _, x, ids: x.new_zeros(100, 50).index_reduce_(0, ids, x, "amax", include_self=False),
    )
    yield job(
        "unique of floats",
        SINGLE,
        [long],
        lambda ops, x: ops.sort(ops.unique(x)[0]),
        lambda np, x: np.unique(x, return_inverse=True)[0],
        None,
    )
    yield job(
        "listdiff",
        ("int64",),
        [indices(SIZE, SIZE), indices(SIZE, 10_000)],
        lambda ops, *x: ops.listdiff(*x)[0],
        lambda np, x, others: x[~np.isin(x, others)],
        None,
    )
    yield job(
        "choose",
        NUMBERS,
        [X],
        lambda ops, x: ops.choose(x, value=1, mode=">")[0],
        lambda _, x: x[x > 1],
        lambda _, x: x[x > 1],
    )
