"""Forward mode, and whole matrices of derivatives.

A pull-back is linear in its cotangent, so its own pull-back pushes tangents forward. That is why no
op has a rule for forward mode.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from declops.base import trees
from declops.base.errors import OpError, Status, require
from declops.graph.autodiff import is_floating
from declops.graph.differentiating import (
    Argnums,
    Linearized,
    gives_aux,
    linearize,
    matched,
    transformed,
)
from declops.graph.vectorizing import vmap
from declops.registry import registry

_Linear = Callable[[Sequence[Any]], Any]  # from leaves, of which None is zero, to a tree


def jvp(
    fn: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`fn(*primals)`, and its rate of change as the primals move along the tangents.

    >>> jvp(lambda x: x * x, (np.array([1.0, 2.0]),), (np.array([1.0, 10.0]),))[1]
    array([ 2., 40.])
    """
    are_listed = all(isinstance(each, list | tuple) for each in (primals, tangents))
    require(are_listed, Status.BAD_INPUT, "the primals and the tangents must be tuples or lists")
    found = linearize(fn, tuple(range(len(primals))), has_aux, primals, {})
    directions = matched("tangent", tangents, found.primals)
    return found.value, _push_forward(found)(directions), *found.aux


def jacobian(
    fn: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives the derivative of each element of `fn`'s result by each of an argument.

    It is nested like the result, and within that like the gradient. The result's axes come first.

    >>> jacobian(np.cumsum)(np.zeros(2))
    array([[1., 0.],
           [1., 1.]])
    """
    return transformed(_jacobian, fn, argnums, has_aux)


def hessian(
    fn: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The `jacobian` of the `jacobian`.

    >>> hessian(lambda x: x[0] * x[1] ** 2)(np.array([1.0, 3.0]))
    array([[0., 6.],
           [6., 2.]])
    """
    return jacobian(jacobian(fn, argnums, has_aux), argnums, has_aux)


def _push_forward(found: Linearized) -> _Linear:
    # Any point would do, but at 0 the rules would take a result to be unused.
    point = [registry["ones_as"](y) if is_floating(y) else None for y in trees.leaves(found.value)]
    transposed = linearize(found.pull_back, 0, False, [point], {})

    def push(directions: Sequence[Any]) -> Any:
        (changes,) = transposed.pull_back(directions)
        leaves, structure = trees.flatten(found.value)
        pairs = zip(changes, leaves, strict=True)
        zeros = registry["zeros_as"]
        return trees.unflatten(
            structure, [zeros(y) if t is None and y is not None else t for t, y in pairs]
        )

    return push


def _on_each_element(linear: _Linear, leaves: Sequence[Any], *, in_front: bool) -> list[Any]:
    """For each leaf, what its unit vectors give, with its axes in front or else behind."""

    def of_leaf(k: int, x: Any) -> Any:
        def of_unit(unit: Any) -> Any:
            return linear([unit if j == k else None for j in range(len(leaves))])

        def arranged(y: Any) -> Any:
            return y.reshape(x.shape + y.shape[1:] if in_front else y.shape[:-1] + x.shape)

        if not x.ndim:
            return of_unit(np.ones((), x.dtype))
        units = np.eye(x.size, dtype=x.dtype).reshape(x.size, *x.shape)
        return trees.tree_map(arranged, vmap(of_unit, out_axes=0 if in_front else -1)(units))

    return [None if x is None else of_leaf(k, x) for k, x in enumerate(leaves)]


def _rows(found: Linearized) -> list[Any]:
    """For each leaf of the value, its derivatives by the primals. By the shorter way."""
    (xs, structure), ys = trees.flatten(found.primals), trees.leaves(found.value)
    message = "only floats have derivatives, but the function returns something else"
    require(all(y is None or is_floating(y) for y in ys), Status.BAD_GRADIENTS, message)
    inputs, outputs = (sum(x.size for x in leaves if x is not None) for leaves in (xs, ys))
    if inputs < outputs:
        try:
            columns = _on_each_element(_push_forward(found), xs, in_front=False)
        except OpError as error:
            if error.status is not Status.BAD_GRADIENTS:  # else a user's `_bp` op has no gradient
                raise
        else:
            blocks = [[None] * len(ys) if each is None else trees.leaves(each) for each in columns]
            rows = zip(ys, *blocks, strict=True)
            return [y if y is None else trees.unflatten(structure, row) for y, *row in rows]
    return _on_each_element(found.pull_back, ys, in_front=True)


def _jacobian(fn: Callable[..., Any], argnums: Any, /, *args: Any, **kwargs: Any) -> Any:
    found = linearize(fn, argnums, gives_aux(fn), args, kwargs)
    rows = [row[0] if row and isinstance(argnums, int) else row for row in _rows(found)]
    matrix = trees.unflatten(trees.flatten(found.value)[1], rows)
    return (matrix, *found.aux) if found.aux else matrix
