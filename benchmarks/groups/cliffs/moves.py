"""Moving elements, and writing them to their places."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from benchmarks.groups.cliffs.jobs import (
    FLOATS,
    HEIGHT,
    SHAPE,
    SINGLE,
    SIZE,
    WIDTH,
    Job,
    X,
    along,
    indices,
    job,
    mask,
    values,
)
from benchmarks.row import Row


def _copied(function: Callable[..., Any]) -> tuple[Job, Job]:
    """A view, which both peers must copy to give what an op does."""
    return lambda np, x: function(np, x).copy(), lambda torch, x: function(torch, x).contiguous()


def jobs() -> Iterator[Iterator[Row]]:
    sizes, image = ("float32", "float16", "uint8"), values(1080, 1920, 3)
    yield job("transpose", sizes, [X], "transpose", *_copied(lambda _, x: x.T))
    planar = _copied(lambda m, x: m.moveaxis(x, 2, 0))
    yield job("image to planes", sizes, [image], along("permute", axis=(2, 0, 1)), *planar)
    pixels = _copied(lambda m, x: m.moveaxis(x, 0, 2))
    planes = values(3, 1080, 1920)
    yield job("planes to image", sizes, [planes], along("permute", axis=(1, 2, 0)), *pixels)
    for name, x, axis in ("rows", X, 1), ("an image", image, 1), ("channels", image, 2):
        flips = _copied(partial(lambda axis, m, x: m.flip(x, (axis,)), axis))
        yield job(f"reverse {name}", sizes, [x], along("reverse", axis=axis), *flips)
    halved = along("strided_slice", begin=(0, 0), end=SHAPE, strides=(1, 2))
    yield job("every other column", sizes, [X], halved, *_copied(lambda _, x: x[:, ::2]))
    yield job("roll", sizes, [X], along("roll", 7, axis=1), *[along("roll", 7, 1)] * 2)
    yield job("tile", sizes, [X], along("tile", reps=(2, 2)), *[along("tile", (2, 2))] * 2)
    yield job("tril", sizes, [X], *["tril"] * 3)
    margins = along("pad", [[2, 2], [2, 2]])
    yield job("pad", sizes, [X], margins, margins, along("nn.functional.pad", [2] * 4))
    for name in "concat", "stack":
        joins = [lambda m, *xs, name=name: getattr(m, name)(xs, axis=1)] * 3
        yield job(f"{name} of columns", sizes, [values(SIZE // 4, 1)] * 4, *joins)
        yield job(f"{name} of many", SINGLE, [values(1, 100)] * 8000, *joins)
    yield job(
        "unstack into many",
        SINGLE,
        [values(2000, 500)],
        "unstack",
        lambda _, x: [row.copy() for row in x],
        "unbind_copy",
    )
    counts = [k % 4 for k in range(HEIGHT)]
    yield job(
        "repeat rows, each by its count",
        SINGLE,
        [X],
        along("repeat", repeats=counts, axis=0),
        along("repeat", counts, 0),
        lambda torch, x: x.repeat_interleave(torch.tensor(counts), 0),
    )
    for axis in 0, 1:
        yield job(
            f"gather along axis {axis}",
            sizes,
            [X, indices(1000, 1000)],
            along("gather", axis=axis),
            along("take", axis),
            lambda _, x, chosen, axis=axis: x.index_select(axis, chosen),
        )
    takes = *[along("take_along_axis", axis=1)] * 2, along("take_along_dim", 1)
    yield job("take_along_axis", sizes, [X, indices(WIDTH, *SHAPE)], *takes)
    for share in 0.001, 0.5:
        yield job(f"Where, {share:.1%} true", ("bool",), [mask(share)], "Where", *["argwhere"] * 2)
    yield job(
        "onehot",
        ("int64",),
        [indices(100, 10_000)],
        along("onehot", depth=100),
        None,
        along("nn.functional.one_hot", 100),
    )
    table = [values(50_000, 64), indices(50_000, 512), values(512, 64)]
    yield job(
        "scatter_add of a few rows, in place",
        FLOATS,
        table,
        along("scatter_add", inplace=True),
        None,
        lambda _, x, chosen, rows: x.index_add_(0, chosen, rows),
    )
    yield job(
        "scatter_add of elements",
        (*FLOATS, "int32"),
        [values(10_000), indices(10_000, SIZE), values(SIZE)],
        "scatter_add",
        None,
        lambda _, x, chosen, terms: x.index_add(0, chosen, terms),
    )
    yield job("matmul", (*FLOATS, "int32"), [values(300, 300)] * 2, *["matmul"] * 3)
    mirrored = along("mirror_pad", [[9, 9], [9, 9]]), along("pad", 9, "reflect")
    yield job("mirror_pad", sizes, [X], *mirrored, None)
    picks = [lambda _, x, at: x[at[:, 0], at[:, 1]]] * 2
    yield job("gather_nd", sizes, [X, indices(1000, 500_000, 2)], "gather_nd", *picks)
    yield job(
        "embedding_lookup",
        sizes,
        [values(30_000, 128), indices(30_000, 64, 128)],
        "embedding_lookup",
        along("take", 0),
        lambda torch, x, at: torch.embedding(x, at),
    )
    yield job(
        "put_along_axis",
        SINGLE,
        [X, indices(WIDTH, *SHAPE), X],
        along("put_along_axis", mode="add"),
        None,
        lambda _, x, at, terms: x.scatter_add(1, at, terms),
    )
    yield job("matrix_diag", SINGLE, [values(100, 100)], "matrix_diag", None, "diag_embed")
    yield job("meshgrid", SINGLE, [values(1000)] * 2, "meshgrid", "meshgrid", None)
    yield job(
        "invert_permutation",
        ("int64",),
        [lambda rng, _: rng.permutation(SIZE)],
        "invert_permutation",
        None,
        lambda torch, p: torch.empty_like(p).scatter_(0, p, torch.arange(SIZE)),
    )
