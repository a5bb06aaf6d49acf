"""Every function in the table, against NumPy and SciPy themselves."""

import ast
import itertools
import re
import warnings

import numpy as np
import pytest
import scipy.special
from numpy.testing import overrides
from numpy_cases import ANY_TYPE, FLOATS

import declops
from declops.base import trees
from declops.graph.numpy_api import dispatch, table

pytestmark = pytest.mark.portable
TOLERANCES = {"float16": 2e-2, "float32": 2e-4, "float64": 1e-10}


def arrays_for(dtype, seed=0):
    rng = np.random.default_rng(seed)

    def draw(*shape):
        z = np.asarray(rng.normal(size=shape))
        if np.dtype(dtype).kind == "f":
            return z.astype(dtype)
        return np.asarray(
            z > 0 if dtype == "bool" else np.rint(2 * z) % 5 if dtype[0] == "u" else np.rint(2 * z)
        ).astype(dtype)

    shapes = {
        "x": (3, 4),
        "y": (3, 4),
        "t": (2, 3, 4),
        "v": (4,),
        "w": (4,),
        "u": (7,),
        "s": (),
        "q": (4, 4),
    }
    found = {name: draw(*shape) for name, shape in shapes.items()}
    found["p"] = (found["q"] @ found["q"].T + 4 * np.eye(4)).astype(dtype)
    found["n"] = draw(3, 4)
    if found["n"].dtype.kind == "f":
        found["n"][[0, 1], [1, 3]] = np.nan
    mask = rng.random((3, 4)) < 0.5
    mask[0, 0], mask[1, 0] = True, False
    return found | {"i": rng.integers(-3, 3, 5), "j": rng.integers(0, 3, (3, 4)), "m": mask}


def function_of(line):
    """It takes the arrays that the line names, as a dict."""
    *statements, result = line.split("; ")
    names = sorted(set(re.findall(r"(?<![\w.\"])[xytvwusqpnijm](?![\w\"=])", line)))
    body = [*(f"{name} = arrays['{name}']" for name in names), *statements, f"return {result}"]
    scope = {"np": np}
    exec("def function(arrays):\n    " + "\n    ".join(body), scope)
    return scope["function"], names


def uses_in(text):
    """A line of only expressions is cut into those."""
    for line in text.strip().replace(";\n", "; ").splitlines():
        parts = [] if ";" in line else getattr(ast.parse(line, mode="eval").body, "elts", [])
        yield from map(ast.unparse, parts) if parts else [line]


def assert_same(got, expected, tolerance):
    (ours, our_nesting), (theirs, nesting) = trees.flatten(got), trees.flatten(expected)
    assert our_nesting == nesting
    for a, b in zip(ours, theirs, strict=True):
        assert type(a) is type(b) or {type(a), type(b)} == {np.intc, np.int32}  # as on Windows
        a, b = np.asarray(a), np.asarray(b)
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        if b.dtype.kind == "f":
            allowed = max(tolerance, TOLERANCES[b.dtype.name])
            np.testing.assert_allclose(a, b, rtol=allowed, atol=allowed)
        else:
            np.testing.assert_array_equal(a, b)


def quietly(function, *arguments):
    with warnings.catch_warnings(action="ignore"):
        return function(*arguments)


def check(use, dtype):
    function, names = function_of(use.replace("'", '"'))
    compiled = declops.compile(function)
    for seed in range(2):  # the second runs the same graph
        ours, theirs = ({name: arrays_for(dtype, seed)[name] for name in names} for _ in range(2))
        try:
            expected = quietly(function, theirs)
        except (TypeError, ValueError):
            if dtype == "float64" and not re.search(r"[&|^~]|<<|>>|bitwise", use):
                raise
            return
        assert_same((quietly(compiled, ours), ours), (expected, theirs), TOLERANCES.get(dtype, 0))


@pytest.mark.parametrize("use", [*uses_in(ANY_TYPE)])
def test_a_use_gives_numpys_values_types_and_writes(use):
    for dtype in "float64", "float32", "float16", "int64", "int32", "uint8", "bool":
        check(use, dtype)


@pytest.mark.parametrize("use", [*uses_in(FLOATS)])
def test_a_use_on_floats_does_too(use):
    for dtype in "float64", "float32":
        check(use, dtype)


@pytest.mark.parametrize("use", [*uses_in(ANY_TYPE + FLOATS.lstrip())])
def test_a_uses_gradient_agrees_with_differences(use):
    function, names = function_of(use.replace("'", '"'))
    arrays = {name: arrays_for("float64")[name] for name in names}
    point = {name: x for name, x in arrays.items() if x.dtype.kind == "f"}

    def total(floats):
        results = trees.leaves(function({name: x.copy() for name, x in (arrays | floats).items()}))
        ys = [y for y in results if getattr(y, "dtype", None) == np.float64]
        return sum((np.sin(np.where(np.isfinite(y), y, 0)).sum() for y in ys), np.float64(0))

    rng = np.random.default_rng(1)
    direction = {name: rng.normal(size=x.shape) for name, x in point.items()}
    try:
        ahead, behind = (
            quietly(
                total, {name: np.asarray(x + step * direction[name]) for name, x in point.items()}
            )
            for step in (1e-6, -1e-6)
        )
    except TypeError:
        assert re.search(r"[&|^~]|<<|>>|bitwise", use)
        return

    def traced_total(floats):
        return total(
            floats
            | {name: np.asarray(x, like=like) for name, x in arrays.items() if name not in floats}
        )

    def loss(floats, anchor):
        nonlocal like
        like = anchor
        value, like = traced_total(floats), None
        return value

    like = None
    gradient, _ = quietly(declops.grad(loss, (0, 1)), point, np.zeros(1))
    slope = sum(np.nansum(gradient[name] * direction[name]) for name in point)
    assert slope == pytest.approx((ahead - behind) / 2e-6, rel=1e-5, abs=1e-6)


def ufuncs_in_the_table():
    for name in sorted(table.TABLE):
        module, _, own = name.rpartition(".")
        function = getattr({"numpy": np, "scipy.special": scipy.special}.get(module), own, None)
        function = (
            getattr(scipy.special._ufuncs, "_zeta", None)
            if name == "scipy.special.zeta"
            else function
        )
        if isinstance(function, np.ufunc):
            yield pytest.param(function, id=name)


def settled(y, ufunc):
    """Beta has both signs around a pole."""
    return np.where(np.isinf(y), np.inf, y)[()] if ufunc is scipy.special.beta else y


SPECIAL_VALUES = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -2.5, 1e-12, 30.0, -7.0, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("ufunc", [*ufuncs_in_the_table()])
def test_a_ufunc_has_numpys_values_and_types(ufunc):
    compiled = declops.compile(lambda *xs: settled(ufunc(*xs), ufunc))
    kinds = "float64", "float32", "float16", "int64", "int8", "uint16", "bool"
    for dtypes in itertools.product(kinds, repeat=min(ufunc.nin, 2)):
        xs = [
            arrays_for(dtype, k)["q"] for k, dtype in enumerate((*dtypes, "float32")[: ufunc.nin])
        ]
        if (
            re.search("divide|remainder|mod|power|shift|reciprocal", ufunc.__name__)
            and xs[-1].dtype.kind != "f"
        ):
            xs[-1] = np.maximum(xs[-1], np.ones_like(xs[-1]))
        operands = [
            xs,
            *([xs[0], number] for number in (2, 1.5) if ufunc.nin == 2 and not ufunc.signature),
        ]
        for each in operands:
            try:
                expected = quietly(ufunc, *each)
            except TypeError:
                continue
            assert_same(
                compiled(*each),
                settled(expected, ufunc),
                max(TOLERANCES.get(dtype, 0) for dtype in dtypes),
            )


@pytest.mark.parametrize("ufunc", [*ufuncs_in_the_table()])
def test_a_ufunc_has_numpys_special_values(ufunc):
    if (
        "d" * ufunc.nin not in [types[: ufunc.nin] for types in ufunc.types]
        or ufunc.nin > 2
        or ufunc.signature
    ):
        return
    # SciPy's values at infinities, and beside NaN, are often accidents of its formulas.
    is_settled = hasattr(np, ufunc.__name__) or (
        ufunc.nin == 1 and ufunc is not scipy.special.gammaln
    )
    xs = np.meshgrid(*[[x for x in SPECIAL_VALUES if is_settled or np.isfinite(x)]] * ufunc.nin)
    assert_same(
        declops.compile(lambda *xs: settled(ufunc(*xs), ufunc))(*xs),
        settled(quietly(ufunc, *xs), ufunc),
        0,
    )


def test_every_entry_is_tried(monkeypatch):
    tried = {each.id for each in ufuncs_in_the_table()}

    def name_of(function):
        tried.add(name := table.name_of(function))
        return name

    monkeypatch.setattr(dispatch, "name_of", name_of)
    for use in uses_in(ANY_TYPE + FLOATS.lstrip()):
        function, names = function_of(use.replace("'", '"'))
        arrays = arrays_for("int64" if re.search(r"[&|^~]|<<|>>|bitwise", use) else "float64")
        quietly(declops.compile(function).graph, {name: arrays[name] for name in names})
    assert table.TABLE.keys() - tried <= {"numpy.matvec", "numpy.vecmat"}  # NumPy 2.2's


def test_every_entry_for_numpy_is_one_that_can_be_overridden():
    functions = (
        overrides.get_overridable_numpy_array_functions() | overrides.get_overridable_numpy_ufuncs()
    )
    known = {table.name_of(each) for each in functions}
    own = {name for name in table.TABLE if name.startswith("numpy.") and ".ufunc." not in name}
    assert own - known <= {"numpy.matvec", "numpy.vecmat"}


@pytest.mark.parametrize(
    ("function", "points"),
    [
        (scipy.special.ndtri, np.r_[np.logspace(-300, -1, 60), 0.5 + np.logspace(-15, -0.31, 40)]),
        (scipy.special.erfinv, np.r_[np.logspace(-300, -0.1, 60), np.logspace(-15, -1, 40) - 1]),
        (scipy.special.log_ndtr, np.r_[-np.logspace(-3, 8, 90), np.linspace(0, 30, 40)]),
        (lambda b: scipy.special.betaln(2.5, b), np.logspace(7, 15, 9)),
    ],
)
def test_special_functions_keep_their_digits_in_the_tails(function, points):
    np.testing.assert_allclose(declops.compile(function)(points), function(points), rtol=1e-12)


@pytest.mark.parametrize("source", [np.array([1.5]), 1.5])
def test_copyto_refuses_the_casts_that_numpy_refuses(source):
    for function in np.copyto, declops.compile(np.copyto):
        with pytest.raises(TypeError, match="same_kind"):
            function(np.zeros(1, int), source)


def test_a_variance_in_integers_is_refused():
    with pytest.raises(declops.OpError, match="a variance in integers"):
        declops.compile(lambda x: np.var(x, dtype=int))(np.arange(4))


@pytest.mark.parametrize(
    "function", [lambda x: np.diff(x, -1), lambda x: np.gradient(x, edge_order=3)]
)
def test_orders_that_numpy_refuses(function):
    for each in function, declops.compile(function):
        with pytest.raises(ValueError, match="order"):
            each(np.arange(9.0))


def test_a_cross_product_in_the_plane():
    """Later versions of NumPy have dropped it."""
    assert declops.compile(np.cross)(np.array([2.0, 3.0]), np.array([5.0, 7.0])) == 2 * 7 - 3 * 5
