"""Linear algebra and Fourier transforms."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.groups.cliffs.jobs import (
    SHAPE,
    SINGLE,
    SIZE,
    WIDTH,
    along,
    job,
    values,
)
from benchmarks.row import Row

WIDE = ("float32", "float64")


def _well_conditioned(*shape: int) -> Any:
    def make(rng: Any, dtype: str) -> Any:
        x = rng.standard_normal(shape) / (4 * shape[-1])
        return (x + x.mT + np.eye(shape[-1])).astype(dtype)

    return make


def jobs() -> Iterator[Iterator[Row]]:
    for shape in (300, 300), (2000, 8, 8):
        x, size = _well_conditioned(*shape), "x".join(map(str, shape))
        for name, ours, theirs in [
            ("inverse", "matrix_inverse", "inv"),
            ("determinant", "matrix_determinant", "det"),
            ("singular values", lambda ops, x: ops.svd(x)[0], "svdvals"),
            ("eigenvalues", lambda ops, x: ops.self_adjoint_eig(x, compute_v=False)[0], "eigvalsh"),
        ]:
            yield job(f"{name} of {size}", WIDE, [x], ours, *[f"linalg.{theirs}"] * 2)
        peers = [lambda m, x: abs(m.linalg.qr(x)[1])] * 2
        yield job(f"qr of {size}", WIDE, [x], lambda ops, x: abs(ops.qr(x)[1]), *peers)
        yield job(
            f"triangular_solve of {size}",
            WIDE,
            [x, values(*shape)],
            "triangular_solve",
            None,
            along("linalg.solve_triangular", upper=False),
        )
    solutions = [lambda m, a, b: m.linalg.lstsq(a, b)[0]] * 2
    yield job("lstsq", WIDE, [values(5000, 50), values(5000, 2)], "lstsq", *solutions)
    products = [("a batch of small", (5000, 8, 8), (5000, 8, 8)), ("by a vector", SHAPE, (WIDTH,))]
    for name, *shapes in [*products, ("of two vectors", (SIZE,), (SIZE,))]:
        yield job(f"matmul {name}", WIDE, [values(*each) for each in shapes], *["matmul"] * 3)
    yield job("trace", SINGLE, [values(10_000, 10, 10)], "trace", along("trace", 0, 1, 2), None)
    yield job(
        "rfft",
        WIDE,
        [values(1000, 1024)],
        "rfft",
        lambda np, x: np.fft.rfft(x).view(x.dtype).reshape(1000, -1, 2),
        lambda torch, x: torch.view_as_real(torch.fft.rfft(x)),
    )
