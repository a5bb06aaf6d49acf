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
