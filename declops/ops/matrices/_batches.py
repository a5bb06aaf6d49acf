"""What the ops on batches of matrices have in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.base.errors import OpError, Status, require
from declops.declaration import declare
from declops.ops.common.checks import check_min_rank
from declops.planning import Tensor, empty
from declops.planning.numpy_calls import call_numpy
from declops.schema import splitting

on_matrices = partial(declare, split=splitting.leading(2))


def check_matrices(x: Tensor, name: str = "x", *, square: bool = False) -> None:
    check_min_rank(x, 2, name)
    message = f"{name} has shape {x.shape}, but its matrices must be square"
    require(not square or x.shape[-1] == x.shape[-2], Status.BAD_SHAPE, message)


def which_matrix(name: str, batch: Sequence[int], position: int) -> str:
    """For a message, as in x[2, 0]."""
    return f"{name}{list(map(int, np.unravel_index(position, batch)))}" if batch else name


def by_lapack(
    function: Callable[[Array], Sequence[Array]], x: Any, *tails: Sequence[int]
) -> list[Any]:
    """The results of a function of [count, m, n], where each has the shape `tail` for one matrix.

    A matrix that holds a NaN or an infinity gets NaN in all of them. `x` is a tensor, or an array
    that is not empty.
    """
    batch = x.shape[:-2]
    shapes = [(*batch, *tail) for tail in tails]

    def run(matrices: Array) -> list[Array]:
        spoiled = ~np.isfinite(matrices).all((-2, -1))
        matrices[spoiled] = 0  # on which LAPACK would fail, or never return
        try:
            with np.errstate(all="ignore"):
                results = function(matrices)
        except np.linalg.LinAlgError as error:
            raise OpError(Status.KERNEL_FAILURE, f"LAPACK failed: {error}") from None
        for result in results:
            result[spoiled] = np.nan
        return list(map(np.reshape, results, shapes))

    matrices = x.reshape(prod(batch), *x.shape[-2:])  # numpy.linalg cannot take every rank
    if isinstance(x, np.ndarray):
        return [np.asarray(y, x.dtype, "C") for y in run(matrices.copy())]
    outputs = [empty(shape, x.dtype) for shape in shapes]
    return call_numpy(run, matrices, like=outputs) if any(y.size for y in outputs) else outputs
