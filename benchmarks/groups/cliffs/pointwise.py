"""Elementwise functions, arithmetic and casts."""

from collections.abc import Iterator

from benchmarks.groups.cliffs.jobs import (
    FLOATS,
    FRACTION,
    HEIGHT,
    INTEGERS,
    NUMBERS,
    POSITIVE,
    SINGLE,
    SIZE,
    WIDTH,
    X,
    along,
    job,
    mask,
    values,
)
from benchmarks.row import Row


def jobs() -> Iterator[Iterator[Row]]:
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
    for name, torch in ("hardtanh", "hardtanh"), ("lrelu", "leaky_relu"):
        yield job(name, FLOATS, [X], name, None, f"nn.functional.{torch}")
    yield job("ndtri", SINGLE, [values(low=0.001, high=0.999)], "ndtri", None, "special.ndtri")
    yield job("igamma", SINGLE, [POSITIVE] * 2, "igamma", None, "igamma")
    yield job("equals", NUMBERS, [X, X], "equals", "equal", "eq")
    yield job("mod", NUMBERS, [X, X], "mod", "fmod", "fmod")
    shifts = [along(name, 1) for name in ("shift_bits", "left_shift", "bitwise_left_shift")]
    yield job("shift_bits", INTEGERS, [X], *shifts)
    packs = along("compare_and_bitpack", 1), lambda np, x: np.packbits(x > 1, -1)
    yield job("compare_and_bitpack", NUMBERS, [X], *packs, None)
    casts = along("cast", dtype="uint8"), lambda _, x: x.astype("uint8"), lambda _, x: x.byte()
    yield job("cast to uint8", FLOATS, [POSITIVE], *casts)
