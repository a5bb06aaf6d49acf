"""Every op that NumPy or PyTorch has too, on a large input of each usual type, to show up any
that is far behind. The other groups have the convolutions, recurrences and factorisations."""

from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from benchmarks.row import Row

HEIGHT, WIDTH = SHAPE = 1000, 1000
SIZE = HEIGHT * WIDTH
SINGLE, FLOATS, INTEGERS = ("float32",), ("float32", "float16", "float64"), ("int32", "uint8")
NUMBERS = FLOATS + INTEGERS

Maker = Callable[[np.random.Generator, str], Any]
Job = str | Callable[..., Any] | None  # a function's name, or a function of the module and arrays


def values(*shape: int, low: float | None = None, high: float = 100, scale: float = 1) -> Maker:
    """Normal floats, unless they have bounds; and integers of 1 to 100."""

    def make(rng: np.random.Generator, dtype: str) -> Any:
        if low is None and dtype in FLOATS:
            return (scale * rng.standard_normal(shape or SHAPE)).astype(dtype)
        return rng.uniform(1 if low is None else low, high, shape or SHAPE).astype(dtype)

    return make


def indices(end: int, *shape: int, ordered: bool = False) -> Maker:
    arrange = np.sort if ordered else np.asarray
    return lambda rng, _: arrange(rng.integers(0, end, shape))


def mask(share: float) -> Maker:
    return lambda rng, _: rng.random(SHAPE) < share


def job(
    name: str, dtypes: tuple[str, ...], inputs: list[Maker], ours: Job, numpy: Job, torch: Job
) -> Iterator[Row]:
    def prepared(function: Any) -> Callable[..., Any]:
        if isinstance(function, str):
            return lambda module, *arrays: partial(attrgetter(function)(module), *arrays)
        return lambda module, *arrays: partial(function, module, *arrays)

    calls = {"declops": ours, "numpy": numpy, "torch": torch}
    libraries = {library: prepared(call) for library, call in calls.items() if call}
    for dtype in dtypes:
        data = partial(lambda dtype, rng: [make(rng, dtype) for make in inputs], dtype)
        # NumPy adds float16 in float16, so only the shapes of such results are compared.
        tolerance = None if dtype == "float16" else 1e-3
        yield Row("cliffs", f"{name}, {dtype}", data, tolerance=tolerance, **libraries)


X, POSITIVE, FRACTION = values(), values(low=0.1, high=20), values(low=-0.99, high=0.99)


def _pointwise() -> Iterator[Iterator[Row]]:
    names = "sin cos tan arctan sinh cosh tanh arcsinh exp exp2 expm1 ceil trunc signbit isnan"
    domains = dict.fromkeys([*names.split(), "isinf", "isfinite"], X)
    domains |= dict.fromkeys(["log", "log2", "log10", "sqrt"], POSITIVE)
    domains |= dict.fromkeys(["arcsin", "arccos", "arctanh"], FRACTION)
    for name, x in (domains | {"arccosh": values(low=1)}).items():
        yield job(name, FLOATS, [x], name, name, name)
    for name in "abs", "negative", "sign", "square":
        yield job(name, NUMBERS, [X], name, name, name)
    for name in "erf", "erfc", "ndtr", "log_ndtr":
        yield job(name, SINGLE, [X], name, None, f"special.{name}")
    for name in "relu", "relu6", "elu", "selu", "gelu", "silu", "sigmoid", "softplus", "softsign":
        yield job(name, FLOATS, [X], name, None, f"nn.functional.{name}")
    yield job("floor", FLOATS, [X], "Floor", "floor", "floor")
    yield job("rint", FLOATS, [X], "rint", "rint", "round")
    yield job("log1p", FLOATS, [POSITIVE], "Log1p", "log1p", "log1p")
    yield job("cbrt", FLOATS, [X], "cbrt", "cbrt", None)
    yield job("erfinv", FLOATS, [FRACTION], "erfinv", None, "erfinv")
    yield job("lgamma", FLOATS, [POSITIVE], "lgamma", None, "lgamma")
    yield job("digamma", FLOATS, [POSITIVE], "digamma", None, "digamma")
    yield job("sin near 1e6", SINGLE, [values(low=9e5, high=1e6)], "sin", "sin", "sin")
    yield job("exp that underflows", SINGLE, [values(low=-200, high=-80)], "exp", "exp", "exp")
    yield job("gelu of wide values", SINGLE, [values(scale=10)], "gelu", None, "nn.functional.gelu")
    yield job(
        "polygamma",
        SINGLE,
        [POSITIVE],
        lambda ops, x: ops.polygamma(1, x),
        None,
        lambda torch, x: torch.polygamma(1, x),
    )

    for name in "add", "subtract", "multiply", "maximum", "less", "greater_equal":
        yield job(name, NUMBERS, [X, X], name, name, name)
    for name in "divide", "hypot", "copysign", "logaddexp":
        yield job(name, FLOATS, [X, X], name, name, name)
    for name in "bitwise_and", "bitwise_xor":
        yield job(name, INTEGERS, [X, X], name, name, name)
    yield job("add a row", NUMBERS, [X, values(WIDTH)], "add", "add", "add")
    yield job("add a column", NUMBERS, [X, values(HEIGHT, 1)], "add", "add", "add")
    yield job("add to pixels", NUMBERS, [values(SIZE // 3, 3), values(3)], "add", "add", "add")
    yield job("floordiv", NUMBERS, [X, X], "floordiv", "floor_divide", "floor_divide")
    yield job("floormod", NUMBERS, [X, X], "floormod", "remainder", "remainder")
    yield job("power", FLOATS, [POSITIVE, FRACTION], "power", "power", "pow")
    yield job("atan2", FLOATS, [X, X], "tf_atan2", "arctan2", "atan2")
    yield job("select", NUMBERS, [mask(0.5), X, X], "select", "where", "where")
    yield job("boolean_and", SINGLE, [mask(0.5)] * 2, "boolean_and", "logical_and", "logical_and")
    clips = [lambda m, x, f=f: getattr(m, f)(x, 1, 50) for f in ("clipbyvalue", "clip", "clip")]
    yield job("clip", NUMBERS, [X], *clips)
    for to in "float32", "float16", "int64":
        yield job(
            f"cast to {to}",
            tuple(dtype for dtype in NUMBERS if dtype != to),
            [POSITIVE],
            lambda ops, x, to=to: ops.cast(x, dtype=to),
            lambda _, x, to=to: x.astype(to),
            lambda torch, x, to=to: x.to(getattr(torch, to)),
        )


def _along(name: str | None, *arguments: Any, **keywords: Any) -> Job:
    return name and (lambda module, *x: attrgetter(name)(module)(*x, *arguments, **keywords))


def _reductions() -> Iterator[Iterator[Row]]:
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
            calls = _along(ours, axis=axis), _along(numpy, axis=axis), _along(torch, dim=axis)
            yield job(f"{ours} of axis {axis}", dtypes, [X], *calls)
    long = values(SIZE)
    yield job("reduce_sum of all", FLOATS, [long], "reduce_sum", "sum", "sum")
    yield job("reduce_max of all", NUMBERS, [long], "reduce_max", "max", "max")
    yield job("any", SINGLE, [mask(0)], "any", "any", "any")
    yield job("sort of all", NUMBERS, [long], "sort", "sort", None)
    stably = _along("argsort", stable=True)
    yield job("argsort of rows", NUMBERS, [X], "argsort", stably, stably)
    yield job("argsort of all", NUMBERS, [long], "argsort", stably, stably)
    yield job("top_k", SINGLE, [X], _along("top_k", k=50), None, _along("topk", 50))
    yield job(
        "percentile of rows",
        FLOATS,
        [X],
        _along("percentile", q=30, axis=1, interpolation=0),
        _along("percentile", 30, axis=1, method="lower"),
        None,
    )
    yield job(
        "nth_element",
        NUMBERS,
        [X],
        _along("nth_element", 300),
        lambda np, x: np.partition(x, 300)[:, 300],
        lambda torch, x: torch.kthvalue(x, 301).values,
    )
    yield job(
        "layer_norm",
        FLOATS,
        [X],
        "layer_norm",
        None,
        _along("nn.functional.layer_norm", [WIDTH]),
    )
    yield job("bincount", (*INTEGERS, "int64"), [long], "bincount", "bincount", "bincount")
    yield job(
        "histogram",
        SINGLE,
        [long],
        _along("histogram", bins=100),
        lambda np, x: np.histogram(x, 100)[0],
        _along("histc", 100),
    )
    yield job(
        "confusion_matrix",
        ("int64",),
        [indices(10, SIZE)] * 2,
        _along("confusion_matrix", num_classes=10),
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


def _copied(function: Callable[..., Any]) -> tuple[Job, Job]:
    """A view, which both peers must copy to give what an op does."""
    return lambda np, x: function(np, x).copy(), lambda torch, x: function(torch, x).contiguous()


def _moves() -> Iterator[Iterator[Row]]:
    sizes, image = ("float32", "float16", "uint8"), values(1080, 1920, 3)
    yield job("transpose", sizes, [X], "transpose", *_copied(lambda _, x: x.T))
    planar = _copied(lambda m, x: m.moveaxis(x, 2, 0))
    yield job("image to planes", sizes, [image], _along("permute", axis=(2, 0, 1)), *planar)
    pixels = _copied(lambda m, x: m.moveaxis(x, 0, 2))
    planes = values(3, 1080, 1920)
    yield job("planes to image", sizes, [planes], _along("permute", axis=(1, 2, 0)), *pixels)
    for name, x, axis in ("rows", X, 1), ("an image", image, 1), ("channels", image, 2):
        flips = _copied(partial(lambda axis, m, x: m.flip(x, (axis,)), axis))
        yield job(f"reverse {name}", sizes, [x], _along("reverse", axis=axis), *flips)
    halved = _along("strided_slice", begin=(0, 0), end=SHAPE, strides=(1, 2))
    yield job("every other column", sizes, [X], halved, *_copied(lambda _, x: x[:, ::2]))
    yield job("roll", sizes, [X], _along("roll", 7, axis=1), *[_along("roll", 7, 1)] * 2)
    yield job("tile", sizes, [X], _along("tile", reps=(2, 2)), *[_along("tile", (2, 2))] * 2)
    yield job("tril", sizes, [X], *["tril"] * 3)
    margins = _along("pad", [[2, 2], [2, 2]])
    yield job("pad", sizes, [X], margins, margins, _along("nn.functional.pad", [2] * 4))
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
        _along("repeat", repeats=counts, axis=0),
        _along("repeat", counts, 0),
        lambda torch, x: x.repeat_interleave(torch.tensor(counts), 0),
    )
    for axis in 0, 1:
        yield job(
            f"gather along axis {axis}",
            sizes,
            [X, indices(1000, 1000)],
            _along("gather", axis=axis),
            _along("take", axis),
            lambda _, x, chosen, axis=axis: x.index_select(axis, chosen),
        )
    takes = *[_along("take_along_axis", axis=1)] * 2, _along("take_along_dim", 1)
    yield job("take_along_axis", sizes, [X, indices(WIDTH, *SHAPE)], *takes)
    for share in 0.001, 0.5:
        yield job(f"Where, {share:.1%} true", ("bool",), [mask(share)], "Where", *["argwhere"] * 2)
    yield job(
        "onehot",
        ("int64",),
        [indices(100, 10_000)],
        _along("onehot", depth=100),
        None,
        _along("nn.functional.one_hot", 100),
    )
    table = [values(50_000, 64), indices(50_000, 512), values(512, 64)]
    yield job(
        "scatter_add of a few rows, in place",
        FLOATS,
        table,
        _along("scatter_add", inplace=True),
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


ROWS = [row for family in (_pointwise, _reductions, _moves) for rows in family() for row in rows]
