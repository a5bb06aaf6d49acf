"""Matrix products and dense layers."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference

# Vectors, empty sums, broadcast batches, and then shapes that call for each method of the kernel.
_SHAPES = [
    ((5,), (5,)), ((4,), (2, 4, 3)), ((2, 3, 4), (4,)), ((3, 0), (0, 2)), ((0, 3), (3, 2)),
    ((2, 1, 3, 4), (5, 4, 2)), ((2, 7, 9), (9, 21)), ((5, 40), (40, 1)), ((2, 300), (300, 530)),
    ((67, 290), (290, 150)), ((3, 17000), (17000, 4)), ((700, 3, 5), (700, 5, 3)),
]  # fmt: skip


def _matmul_samples(draw: Draw) -> Iterator[Sample]:
    for first, second in _SHAPES:
        yield Sample(draw.normal(*first), draw.normal(*second))
    for flip_x, flip_y, flip_z in list(product([False, True], repeat=3))[1:]:
        x, y = draw.normal(2, *(3, 4)[:: 1 - 2 * flip_x]), draw.normal(*(4, 5)[:: 1 - 2 * flip_y])
        yield Sample(x, y, transpose_x=flip_x, transpose_y=flip_y, transpose_z=flip_z)
    yield Sample(draw.normal(3), draw.normal(2, 3), transpose_x=1, transpose_y=1, transpose_z=1)
    yield Sample(draw.normal(3, 4), draw.normal(4, 2), alpha=3)


@reference(samples=_matmul_samples)
def matmul(
    x: Array,
    y: Array,
    *,
    transpose_x: bool,
    transpose_y: bool,
    transpose_z: bool,
    alpha: float,
    beta: float,
) -> Any:
    z = (x.mT if transpose_x and x.ndim > 1 else x) @ (y.mT if transpose_y and y.ndim > 1 else y)
    z = z if alpha == 1 else z * z.dtype.type(alpha)
    return z.mT if transpose_z and min(x.ndim, y.ndim) > 1 else z


def _dense_samples(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw.normal(4), draw.normal(4, 3), draw.normal(1, 3))
    yield Sample(draw.normal(2, 3, 4), draw.normal(4, 5), draw.normal(5, 1))
    yield Sample(draw.normal(3, 2), draw.normal(2, 1), draw.normal())
    yield Sample(draw.normal(9, 20), draw.normal(20, 37), draw.normal(37))
    yield Sample(draw.normal(50, 600), draw.normal(600, 70), draw.normal(70))


def _either_layout(draw: Draw) -> Iterator[Sample]:
    yield from _dense_samples(draw)
    yield Sample(draw.normal(2, 3, 4), draw.normal(5, 4), draw.normal(5), transpose_weights=1)


@reference(samples=_either_layout)
def xw_plus_b(x: Array, weights: Array, bias: Array, *, transpose_weights: bool = False) -> Any:
    return x @ (weights.T if transpose_weights else weights) + bias.ravel()


@reference(samples=_dense_samples)
def relu_layer(x: Array, weights: Array, bias: Array) -> Any:
    return np.maximum(xw_plus_b(x, weights, bias), 0)


def _tensormmul_samples(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw.normal(2, 3), draw.normal(4), axes_x=(), axes_y=())
    yield Sample(draw.normal(4), draw.normal(3, 4, 2), axes_x=0, axes_y=-2)
    yield Sample(draw.normal(2, 3), draw.normal(3, 2), axes_x=(0, 1), axes_y=(1, 0))
    yield Sample(draw.normal(3, 5, 4, 2), draw.normal(4, 6, 3), axes_x=(2, 0), axes_y=(0, 2))
    yield Sample(draw.normal(40, 20, 30), draw.normal(50, 30, 20), axes_x=(1, 2), axes_y=(2, 1))


@reference(samples=_tensormmul_samples)
def tensormmul(x: Array, y: Array, *, axes_x: Any, axes_y: Any) -> Any:
    return np.tensordot(x, y, (axes_x, axes_y))


def _batched_samples(draw: Draw) -> Iterator[Sample]:
    for count, factors, m, n, k in (2, 1, 3, 4, 5), (3, 4, 2, 7, 1), (1, 1, 70, 80, 150):
        a, b = draw.normal(count, m, k), draw.normal(count, k, n)
        sizes = {"m": m, "n": n, "k": k, "lda": m, "ldb": k, "ldc": m, "batch_size": count}
        alpha, beta = draw.normal(2, factors)
        yield Sample(alpha, beta, *a, *b, storage_a=111, storage_b=1, **sizes)


@reference(samples=_batched_samples)
def batched_gemm(alpha: Array, beta: Array, *matrices: Array, batch_size: int, **rest: int) -> Any:
    factors = np.resize(alpha, batch_size)
    return [factors[p] * (matrices[p] @ matrices[batch_size + p]) for p in range(batch_size)]


_EQUATIONS: dict[str, Any] = {
    "ij,jk": [(3, 4), (4, 5)], "ii": [(4, 4)], "iji->ij": [(3, 2, 3)], "ba": [(2, 3)],
    "i,j,->ji": [(2,), (3,), ()], "ij,ij->i": [(5, 7), (5, 7)], "ij,ij->": [(5, 1), (1, 7)],
    "...ij,...kj->...ki": [(2, 1, 3, 4), (5, 2, 4)], "ijk,kl->l": [(2, 3, 4), (4, 2)],
    "a...b,b...->a...": [(2, 3, 4), (4, 3)], "ab,bc,cd,de->ae": [(2, 6), (6, 3), (3, 7), (7, 2)],
    "ab,bc,cd,de,ef,fa,a": [(2, 3), (3, 2)] * 3 + [(2,)], "ij,j": [(3, 0), (0,)],
    "bqhd,bkhd->bhqk": [(3, 40, 4, 32), (3, 50, 4, 32)],
}  # fmt: skip


def _einsum_samples(draw: Draw) -> Iterator[Sample]:
    for subscripts, shapes in _EQUATIONS.items():
        yield Sample(*[draw.normal(*shape) for shape in shapes], subscripts=subscripts)


@reference(samples=_einsum_samples, extremes=False)
def einsum(*operands: Array, subscripts: str) -> Any:
    return np.einsum(subscripts, *operands)
