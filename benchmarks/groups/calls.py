"""The cost of a call, on an array too small for its kernel to matter."""

from functools import partial

from benchmarks.row import Row, normal

row = partial(Row, "calls", data=normal(16))


def _by_name(ops, x):
    from declops import execute

    return lambda: execute("relu", [x])


def _numpy_into(np, x):
    zeros, y = np.zeros_like(x), np.empty_like(x)
    return lambda: np.maximum(x, zeros, out=y)


ROWS = [
    row(
        "relu",
        declops=lambda ops, x: lambda: ops.relu(x),
        torch=lambda torch, x: lambda: torch.relu(x),
    ),
    row("relu by name", declops=_by_name, torch=lambda torch, x: lambda: torch.ops.aten.relu(x)),
    row("relu bound", declops=lambda ops, x: ops.relu.bind([x]), numpy=_numpy_into),
]


def _both(name, ours, theirs, *shapes):
    """A call of `ops` beside one of `torch`, each given as a function of that and the arrays."""
    return row(
        name,
        data=normal(*shapes),
        declops=lambda *given: partial(ours, *given),
        torch=lambda *given: partial(theirs, *given),
    )


SWEEP = [
    _both("relu 2x3x5", lambda o, x: o.relu(x), lambda t, x: t.relu(x), (2, 3, 5)),
    _both("relu 1000", lambda o, x: o.relu(x), lambda t, x: t.relu(x), 1000),
    _both("add", lambda o, x, y: o.add(x, y), lambda t, x, y: t.add(x, y), 16, 16),
    _both("add a number", lambda o, x: o.add(x, 1.5), lambda t, x: t.add(x, 1.5), 16),
    _both("add by keyword", lambda o, x, y: o.add(x, y=y), lambda t, x, y: t.add(x, other=y), 9, 9),
    _both("softmax 4x4", lambda o, x: o.softmax(x, axis=0), lambda t, x: t.softmax(x, 0), (4, 4)),
]
