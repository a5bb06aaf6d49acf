"""Matrix products and dense layers.

The operands may have any strides, and a transposed view costs no copy. A sum over no terms is 0.
NaN propagates, also through a product with 0. Integers are multiplied exactly, and wrap on
overflow; bools give bools, as in NumPy. Results are in C order, and do not depend on the number of
threads.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from math import prod
from typing import Annotated, Any

from declops.base.errors import Status, require
from declops.base.layouts import Shape, broadcast_shapes, resolve_axis
from declops.declaration import declare
from declops.ops.common import gemm
from declops.ops.common.gradient_rules import unbroadcast
from declops.ops.common.moving import IsOne
from declops.ops.pointwise.rectified_activations import relu, relu_bp
from declops.ops.reductions.reductions import reduce_sum
from declops.planning import Tensor, elementwise, empty, full
from declops.planning.epilogue import NO_EPILOGUE, Epilogue
from declops.registry import registry
from declops.schema.annotations import I_ARG, Flag, IArg, Numbers, Range, Setting, TArg
from declops.schema.descriptor import Trait
from declops.schema.splitting import Shapes, Split

product = partial(declare, kind="matmul", bools="bool")


def multiply_matrices(
    x: Tensor, y: Tensor, bias: Tensor | None = None, epilogue: Epilogue = NO_EPILOGUE
) -> Tensor:
    """For planners: the epilogue of `x @ y + bias`, by the rules of `numpy.matmul`.

    The tensors have one type, which is not float16 or bool. `bias` is as long as a row of y.
    """
    for name, operand in ("x", x), ("y", y):
        require(operand.ndim > 0, Status.BAD_RANK, f"{name} is 0-d, but needs at least one axis")
    a, b = x[None] if x.ndim == 1 else x, y[:, None] if y.ndim == 1 else y
    (m, k), (rows, n) = a.shape[-2:], b.shape[-2:]
    message = f"{x.shape} @ {y.shape}: the first has {k} columns but the second has {rows} rows"
    require(k == rows, Status.BAD_SHAPE, message)
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    shape = batch + (m,) * (x.ndim > 1) + (n,) * (y.ndim > 1)
    if epilogue.is_undecided:
        return empty(shape, x.dtype)
    if y.ndim == 1:  # the result has no axis of columns
        column = multiply_matrices(x, b, bias, epilogue.viewed(lambda term: term[..., None]))
        return column[..., 0]
    epilogue = epilogue.with_bias(bias, shape, -1)
    if not k or 0 in shape:
        return epilogue.apply(full(shape, 0, x.dtype))
    a, b = a.broadcast_to([*batch, m, k]), b.broadcast_to([*batch, k, n])
    if not any(b.strides[:-2]) and ((tall := a.try_reshape([a.size // k, k])) is not None):
        a, b = tall, b[(0,) * len(batch)]
    return gemm.product(a, b, shape, epilogue)


def _as_rows(x: Any) -> Any:
    return x if x.ndim == 2 else x.reshape((prod(x.shape[:-1]), x.shape[-1]))


def _matmul_gradient(
    grad: Any,
    z: Any,
    x: Any,
    y: Any,
    *,
    transpose_x: bool,
    transpose_y: bool,
    transpose_z: bool,
    alpha: float,
    **_: Any,
) -> tuple[Any, Any]:
    grad = grad if alpha == 1 else grad * alpha
    flip_x, flip_y = transpose_x and x.ndim > 1, transpose_y and y.ndim > 1
    flip_z = transpose_z and min(x.ndim, y.ndim) > 1
    a, b = x, y
    if y.ndim == 1:
        b, grad = y[:, None], grad[..., None]
    if x.ndim == 1:
        a, grad = x[None], grad[..., None, :]
    grad_a = matmul(grad, b, transpose_x=flip_z, transpose_y=not flip_y, transpose_z=flip_x)
    grad_a = unbroadcast(grad_a, a)
    if b.ndim == 2 and not flip_x and not flip_z:  # the product itself can sum over the batch
        a, grad = _as_rows(a), _as_rows(grad)
    grad_b = matmul(a, grad, transpose_x=not flip_x, transpose_y=flip_z, transpose_z=flip_y)
    grad_b = unbroadcast(grad_b, b)
    return grad_a[0] if x.ndim == 1 else grad_a, grad_b[:, 0] if y.ndim == 1 else grad_b


def _matmul_split(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    def labels(rank: int, last: str, flag: str) -> tuple[int | str, ...]:
        flipped = arguments[flag] and len(last) == 2
        return *range(rank - len(last), 0, -1), *(last[::-1] if flipped else last)

    x, y, z = (len(shape or ()) for shape in (*inputs, *outputs))
    m, n = "m" * (x > 1), "n" * (y > 1)
    operands = [labels(x, m + "k", "transpose_x"), labels(y, "k" + n, "transpose_y")]
    return Split(operands, [labels(z, m + n, "transpose_z")], combine="add")


@product(
    aliases=["mMul", "mmul", "gemm", "gemv", "dot"],
    outputs=["z"],
    operator="@",
    gradient=_matmul_gradient,
    split=_matmul_split,
    traits=Trait.TAKES_EPILOGUE | Trait.KEEPS_LENGTHS,
)
def matmul(
    x: Numbers,
    y: Numbers,
    *,
    transpose_x: Flag = False,
    transpose_y: Flag = False,
    transpose_z: Flag = False,
    alpha: Setting = 1.0,
    beta: TArg = 0.0,
    epilogue: Epilogue = NO_EPILOGUE,
) -> Tensor:
    """The matrix product, as `numpy.matmul`.

        z[..., i, j] = alpha * sum over k of x[..., i, k] * y[..., k, j]

    The leading axes broadcast. A 1-D operand contributes no axis to the result, so two vectors give
    a 0-d one. Each flag swaps the last two axes of its array; it does nothing to a vector, and
    `transpose_z` does nothing if either operand is one. A 0-d operand is refused.

    libnd4j adds `beta` times what a supplied output held before. Here `beta` must be 0.

    >>> ops.matmul([[1, 2], [3, 4]], [10, 1])
    array([12, 34])
    """
    message = f"beta is {beta}, but an output is never read; add beta times the old array instead"
    require(beta == 0, Status.BAD_PARAMS, message)
    x = x.mT if transpose_x and x.ndim > 1 else x
    y = y.mT if transpose_y and y.ndim > 1 else y
    if transpose_z and min(x.ndim, y.ndim) > 1:
        x, y = y.mT, x.mT
    if isinstance(alpha, Tensor) or alpha != 1:
        return epilogue.apply(elementwise("multiply", multiply_matrices(x, y), alpha))
    return multiply_matrices(x, y, epilogue=epilogue)


def _dense(x: Tensor, weights: Tensor, bias: Tensor, epilogue: Epilogue) -> Tensor:
    message = f"weights has shape {weights.shape}, but must be a matrix"
    require(weights.ndim == 2, Status.BAD_RANK, message)
    n = weights.shape[1]
    is_vector = bias.shape in ((n,), (1, n), (n, 1)) or (bias.shape, n) == ((), 1)
    message = f"bias has shape {bias.shape}, but must be a vector with the {n} columns of weights"
    require(is_vector, Status.BAD_SHAPE, message)
    return multiply_matrices(x, weights, bias.ravel(), epilogue)


def _dense_gradient(
    grad: Any, y: Any, x: Any, weights: Any, bias: Any, *, transpose_weights: bool = False
) -> tuple[Any, Any, Any]:
    grad_x = matmul(grad, weights, transpose_y=not transpose_weights)
    grad_weights = matmul(
        _as_rows(x), _as_rows(grad), transpose_x=True, transpose_z=transpose_weights
    )
    grad_bias = reduce_sum(_as_rows(grad), axis=0)
    return grad_x, grad_weights, grad_bias.reshape(bias.shape)


def _dense_split(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    x, _, bias = (shape or () for shape in inputs)
    rows = tuple(range(len(x) - 1))
    columns = tuple("n" if length > 1 else None for length in bias)
    weights = ("n", None) if arguments.get("transpose_weights") else (None, "n")
    return Split([(*rows, None), weights, columns], [(*rows, "n")])


@product(gradient=_dense_gradient, split=_dense_split, traits=Trait.TAKES_EPILOGUE)
def xw_plus_b(
    x: Numbers,
    weights: Numbers,
    bias: Numbers,
    *,
    transpose_weights: IsOne = False,
    epilogue: Epilogue = NO_EPILOGUE,
) -> Tensor:
    """A dense layer.

        y = x @ weights + bias

    `x` is [..., K], `weights` is [K, N], or [N, K] with `transpose_weights`, and `y` is [..., N].
    `bias` is [N], [1, N] or [N, 1].

    For a 1-D `x`, libnd4j gives [1, N], with wrong values.

    >>> ops.xw_plus_b([1, 2], [[1, 0], [1, -1]], [10, 1])
    array([13, -1])
    """
    return _dense(x, weights.T if transpose_weights else weights, bias, epilogue)


@product(
    gradient=lambda grad, y, *inputs: _dense_gradient(relu_bp(y, grad), y, *inputs),
    split=_dense_split,
)
def relu_layer(x: Numbers, weights: Numbers, bias: Numbers) -> Tensor:
    """A dense layer and a rectifier, with the shapes of `xw_plus_b`.

        y = max(x @ weights + bias, 0)

    >>> ops.relu_layer([1, 2], [[1, 0], [1, -1]], [10, 1])
    array([13,  0])
    """
    return _dense(x, weights, bias, Epilogue(activation=relu))


def _unpack_axes(t_args: Sequence[float], i_args: Sequence[int]) -> dict[str, Any]:
    if not i_args:
        return {}
    n = i_args[0]
    is_whole = 0 <= n <= len(i_args) // 2 - 1 and i_args[n + 1] == n
    message = f"i_args must be n, n axes of x, n again and n axes of y, not {list(i_args)}"
    require(is_whole, Status.BAD_PARAMS, message)
    return {"axes_x": i_args[1 : n + 1], "axes_y": i_args[n + 2 : 2 * n + 2]}


def _summed_and_free(axes: Shape, rank: int, name: str) -> tuple[list[int], list[int]]:
    summed = [resolve_axis(axis, rank, f"an entry of {name}") for axis in axes]
    require(len(set(summed)) == len(summed), Status.BAD_PARAMS, f"{name} {axes} repeats an axis")
    return summed, [axis for axis in range(rank) if axis not in summed]


def _tensormmul_gradient(
    grad: Any, z: Any, x: Any, y: Any, *, axes_x: Shape, axes_y: Shape
) -> tuple[Any, Any]:
    def in_order(part: Any, axes: list[int]) -> Any:
        order = sorted(range(part.ndim), key=axes.__getitem__)
        return part if axes == sorted(axes) else registry["permute"].execute([part], (), order)[0]

    summed_x, free_x = _summed_and_free(axes_x, x.ndim, "axes_x")
    summed_y, free_y = _summed_and_free(axes_y, y.ndim, "axes_y")
    grad_x = tensormmul(grad, y, axes_x=range(len(free_x), z.ndim), axes_y=free_y)
    grad_y = tensormmul(x, grad, axes_x=free_x, axes_y=range(len(free_x)))
    pairs = list(zip(summed_x, summed_y, strict=True))
    return (
        in_order(grad_x, free_x + [of_x for of_x, _ in sorted(pairs, key=lambda pair: pair[1])]),
        in_order(grad_y, [of_y for _, of_y in sorted(pairs)] + free_y),
    )


def _tensormmul_split(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    operands, result = [], []
    for name, shape in zip(("axes_x", "axes_y"), inputs, strict=True):
        rank = len(shape or ())
        summed, free = _summed_and_free(arguments[name], rank, name)
        operands.append(tuple(summed.index(k) if k in summed else (name, k) for k in range(rank)))
        result += [(name, k) for k in free]
    return Split(operands, [tuple(result)], combine="add")


@product(
    aliases=["tensordot"],
    outputs=["z"],
    unpack=_unpack_axes,
    gradient=_tensormmul_gradient,
    split=_tensormmul_split,
)
def tensormmul(
    x: Numbers, y: Numbers, *, axes_x: tuple[int, ...], axes_y: tuple[int, ...]
) -> Tensor:
    """The sum of products over pairs of axes, as `numpy.tensordot`.

    `axes_x[k]` of `x` is summed against `axes_y[k]` of `y`, and must be as long. The result has the
    other axes of `x`, then those of `y`; with no pairs it is the outer product. As i_args, each
    list follows its length: n, `axes_x`, n, `axes_y`.

    In libnd4j, an input with no other axes contributes one of length 1.

    >>> ops.tensormmul([[1, 2], [3, 4]], [10, 1], axes_x=0, axes_y=0)
    array([13, 24])
    """
    summed_x, free_x = _summed_and_free(axes_x, x.ndim, "axes_x")
    summed_y, free_y = _summed_and_free(axes_y, y.ndim, "axes_y")
    of_x, of_y = [x.shape[k] for k in summed_x], [y.shape[k] for k in summed_y]
    message = f"axes_x have the lengths {of_x} but axes_y have {of_y}; they must match"
    same_count = len(of_x) == len(of_y)
    require(of_x == of_y, Status.BAD_SHAPE if same_count else Status.BAD_PARAMS, message)
    # The pairs may be taken in any order, and that of the larger operand's memory spares a copy.
    larger, summed = (x, summed_x) if x.size >= y.size else (y, summed_y)
    pairs = sorted(range(len(summed)), key=lambda k: larger.order.index(summed[k]))
    rows, columns = [x.shape[k] for k in free_x], [y.shape[k] for k in free_y]
    a = x.transpose(free_x + [summed_x[k] for k in pairs]).reshape([prod(rows), prod(of_x)])
    b = y.transpose([summed_y[k] for k in pairs] + free_y).reshape([prod(of_y), prod(columns)])
    return multiply_matrices(a, b).reshape(rows + columns)


def _factor(factors: Any, p: int) -> Any:
    count = prod(factors.shape)
    return factors.reshape((count,))[p if count > 1 else 0]


def _batched_gradient(
    grads: Sequence[Any], z: Any, alpha: Any, beta: Any, *matrices: Any, **arguments: Any
) -> list[Any]:
    count, length = len(grads), prod(alpha.shape)
    of_alpha, of_a, of_b = [], [], []
    for p, (grad, a, b) in enumerate(zip(grads, matrices[:count], matrices[count:], strict=True)):
        unscaled = matmul(grad, b, transpose_y=True)
        of_alpha.append(tensormmul(unscaled, a, axes_x=(0, 1), axes_y=(0, 1)))
        of_a.append(unscaled * _factor(alpha, p))
        of_b.append(matmul(a, grad, transpose_x=True) * _factor(alpha, p))
    if length == 1:
        grad_alpha = sum(of_alpha[1:], of_alpha[0])
    else:
        unused = registry["zeros_as"](alpha.reshape((length,))[count:])
        grad_alpha = registry["concat"](*[term[None] for term in of_alpha], unused, axis=0)
    return [grad_alpha.reshape(alpha.shape), None, *of_a, *of_b]


_Size = Annotated[int, I_ARG, Range(1)]
_STORAGE_CODES = (0, 1, 111, 112)


@product(outputs=["*products"], gradient=_batched_gradient)
def batched_gemm(
    alpha: Numbers,
    beta: Numbers,
    *matrices: Numbers,
    storage_a: IArg,
    storage_b: IArg,
    m: _Size,
    n: _Size,
    k: _Size,
    lda: _Size,
    ldb: _Size,
    ldc: _Size,
    batch_size: _Size,
) -> list[Tensor]:
    """Scaled products of separate matrices, with the arguments of BLAS.

        products[p] = alpha[p] * (a[p] @ b[p])

    `matrices` are the `batch_size` arrays `a`, each [m, k], and then as many `b`, each [k, n].
    `alpha` and `beta` are read flat, and hold one value for all or at least one for each. `beta`
    would scale a result that starts at zero, and has no effect. Nor have the storage flags (0 or
    111 by columns, 1 or 112 by rows) and the leading dimensions, since an array knows how it is
    stored. `matmul` on stacked matrices is simpler and faster.

    libnd4j's result is scrambled when a flag does not match the memory order, and it adds `beta`
    times the old contents of a supplied output.

    >>> i_args = [0, 0, 1, 1, 2, 1, 2, 1, 1]
    >>> ops.batched_gemm.execute([10, 0, [[1, 2]], [[3], [4]]], i_args=i_args)[0]
    array([[110]])
    """
    for name, code in ("storage_a", storage_a), ("storage_b", storage_b):
        message = f"{name} is {code}, but must be one of {_STORAGE_CODES}"
        require(code in _STORAGE_CODES, Status.BAD_PARAMS, message)
    count = batch_size
    message = f"there are {len(matrices)} matrices, but {count} products need {2 * count}"
    require(len(matrices) == 2 * count, Status.BAD_INPUT, message)
    for name, factors in ("alpha", alpha), ("beta", beta):
        message = f"{name} has {factors.size} values, but needs 1 or at least {count}"
        require(factors.size == 1 or factors.size >= count, Status.BAD_SHAPE, message)
    for p, matrix in enumerate(matrices):
        expected = (m, k) if p < count else (k, n)
        message = f"matrices[{p}] has shape {matrix.shape}, but must have {expected}"
        require(matrix.shape == expected, Status.BAD_SHAPE, message)
    return [(matrices[p] @ matrices[count + p]) * _factor(alpha, p) for p in range(count)]
