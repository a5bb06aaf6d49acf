"""Seeded random programs, compiled against plain: values, types and what becomes of arguments."""

import copy
import random
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

from declops import OpError, compile, grad, ops

SIDE = 4
NUMBERS = ["n", "s", "2", "0.5", "(n * s)", "(n // 2)", "(s ** -n)", "state.rate", "(n > 1)"]
# From a square matrix: squares, vectors and scalars.
SQUARES = ["{}", "{}.T", "{}[::-1]", "{}[:, ::-1]", "{}.reshape(2, 2, 4).reshape(4, 4)", "{}[...]"]
VECTORS = [
    "{}[1]", "{}[:, -1]", "{}[n]", "{}[:, i[()]]", "{}[i]", "{}.reshape(-1)[n : n + 4]",
    "{}.ravel()[2 * i : 2 * i + 4]", "{}.reshape(-1)[::4]", "{}.T[n, ::-1]", "{}[None, 2][0]",
    "{}.sum(0)", "{}.reshape(2, 8)[1, i : i + 4]",
]  # fmt: skip
SCALARS = ["{}[1, 2]", "{}[n, i]", "{}.sum()", "{}[0][-1]"]


class State:
    rate = 0.25


class Writer:
    """Writes a function of the squares a, b and c, the int n, the float s, and the 0-d array i."""

    def __init__(self, seed, operators):
        self.random, self.operators = random.Random(seed), operators
        self.squares, self.vectors, self.lines = ["a", "b", "c"], [], []

    def pick(self, *options):
        return self.random.choice([each for group in options for each in group])

    def view(self, *forms):
        return self.pick(*forms).format(self.pick(self.squares))

    def operand(self):
        return self.pick(
            [self.view(VECTORS), self.view(SCALARS), self.pick(NUMBERS), "state.row"], self.vectors
        )

    def square(self):
        first, symbol = self.view(SQUARES), self.pick(self.operators)
        other = self.pick([self.view(SQUARES), self.operand()])
        options = [f"({first} {symbol} {other})", f"({other} {symbol} {first})"]
        calls = [f"ops.maximum({first}, {other})", f"{first}.copy()", f"ops.identity({first})"]
        return self.pick(options * 3, calls, [f"({first} @ {self.view(SQUARES)})"])

    def statement(self):
        name, symbol = f"v{len(self.lines)}", self.pick(self.operators)
        target, key = self.pick(self.squares), self.pick(["1", "n", "i", ":, i", "n, ::-1", "..."])
        # Never a bare view: NumPy's own `x[1] = x[:, 3]` reads an element that it has overwritten.
        value = f"1 * {self.operand()}"
        match self.random.randrange(10):
            case 0 | 1:
                line = f"{name} = {self.pick([self.square(), self.view(SQUARES)])}"
                self.squares.append(name)
            case 2:
                line = f"{name} = {self.view(VECTORS, SCALARS)}"
                self.vectors.append(name)
            case 3:
                line = f"{self.pick(self.squares, self.vectors)} {symbol}= {self.operand()}"
            case 4:
                line = f"{target} {symbol}= {self.view(SQUARES)}"
            case 5:
                line = f"{self.view(SQUARES)}[{key}] {self.pick([f'{symbol}=', '='])} {value}"
            case 6:
                line = f"ops.add({target}, {self.view(VECTORS)}, out={self.view(SQUARES)})"
            case 7:
                write = f"{target}.__setitem__(k, {value})"
                line = f"ops.While(lambda k: k < n, lambda k: ({write}, k + 1)[1], 0)"
            case 8:
                line = f"{target}[1:] = {self.view(SQUARES)}[:-1]"
            case _:
                write = f"{target}.__setitem__(np.s_[{key}], {value})"
                line = f"ops.Conditional(i > 1, lambda: {write}, lambda: None)"
        self.lines.append(line)

    def source(self):
        for _ in range(self.random.randrange(3, 12)):
            self.statement()
        results = self.random.sample(self.squares + self.vectors, 3)
        return "\n    ".join(["def program(a, b, c, n, s, i):", *self.lines, "results = "]) + (
            f"{', '.join(results)}, {self.pick(NUMBERS)}\n    return results"
        )


def arguments(rng, dtypes):
    layouts = [
        lambda x: x[:SIDE, :SIDE].copy(),
        lambda x: x[:SIDE, :SIDE].copy().T,
        lambda x: x[::2, ::2],
    ]
    squares = [
        layouts[rng.choice(3, p=[0.7, 0.15, 0.15])](rng.integers(1, 4, (8, 8)).astype(dtype))
        for dtype in dtypes
    ]
    return [
        *squares,
        int(rng.integers(SIDE)),
        float(rng.choice([0.5, 2])),
        np.array(rng.integers(SIDE)),
    ]


def twice(seed, dtypes):
    return (arguments(np.random.default_rng(seed), dtypes) for _ in range(2))


def load(source, state):
    namespace = {"np": np, "ops": ops, "state": state}
    exec(source, namespace)
    return namespace["program"]


def new_state():
    state = State()
    state.row = np.arange(SIDE, dtype=np.int8)
    return state


def outcomes(seed):
    """For each of a few calls of one program: whether it was "equal", "refused" or "invalid"."""
    rng, state = np.random.default_rng(seed), new_state()
    source = Writer(seed, "+-*").source()
    plain = load(source, state)
    compiled = compile(plain)
    dtypes = rng.choice(["float64", "float32", "int64", "int16"], 3, p=[0.6, 0.2, 0.1, 0.1])
    for call in range(4):
        ours, theirs = twice([seed, call], dtypes)
        if call == 2:
            state.rate, state.row[1] = 3, 5
        try:
            with warnings.catch_warnings(action="error"):
                expected = plain(*theirs)
        except (TypeError, ValueError, OverflowError, RuntimeWarning):
            yield "invalid"
            continue
        before = copy.deepcopy(ours)
        try:
            found = compiled(*ours)
        except OpError as error:
            assert "may or may not" in str(error), f"{error}\n{source}"
            found, expected, theirs = (), (), before
        for x, y in zip([*found, *ours], [*expected, *theirs], strict=True):
            assert type(x) is type(y), source
            assert_allclose(x, y, rtol=1e-5, strict=True, err_msg=source)
        yield "equal" if found else "refused"


@pytest.mark.parametrize("batch", range(6))
def test_a_compiled_program_does_what_it_does(batch):
    found = [each for seed in range(40 * batch, 40 * batch + 40) for each in outcomes(seed)]
    assert found.count("equal") > 0.4 * len(found)
    assert found.count("refused") < 0.05 * len(found)


def check_gradient(seed, transform):
    program = load(Writer(seed, "+-").source().replace("maximum", "multiply"), new_state())
    rng = np.random.default_rng(seed)
    *squares, n, s, i = arguments(rng, ["float64"] * 3)
    x, direction = np.stack(squares), rng.standard_normal((3, SIDE, SIDE))

    def loss(x, n, i):
        x = x.copy()
        results = program(*x, n, s, i)[:3]
        return sum((y * y).sum() for y in [*results, x])

    try:
        expected = (loss(x + 1e-5 * direction, n, i) - loss(x - 1e-5 * direction, n, i)) / 2e-5
        found = transform(grad(loss))(x, n, i)
    except ValueError as error:
        if isinstance(error, OpError) and "may or may not" not in str(error):
            raise
        return False
    assert_allclose(np.vdot(found, direction), expected, rtol=1e-5, atol=1e-8 * loss(x, n, i))
    return True


@pytest.mark.parametrize("transform", [compile, lambda function: function])
def test_the_gradient_of_a_program_is_its_slope(transform):
    assert sum(check_gradient(seed, transform) for seed in range(40)) > 30
