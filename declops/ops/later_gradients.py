"""The gradient ops of libnd4j's later releases.

They are here for ported graphs, and each is derived from the rule that `declops.grad` uses. A `_bp`
op takes the inputs and arguments of its forward op, and then `grad`, which has the shape of the
output or is 0-d. A loss's `_grad` op takes no `grad`, and gives the gradients of the sum of its
losses. The results are the gradients of the inputs that came, but for indices and masks.
"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any, cast

import attrs

from declops.calls.call import RawCall
from declops.declaration import declare
from declops.ops.common.deriving import derived_gradients
from declops.planning import full
from declops.registry import registry
from declops.schema.annotations import Floats, Raw, spelling_of
from declops.schema.descriptor import InputKind, Operand
from declops.schema.inputs import operands_for

_GRAD = Operand("grad", kind=InputKind.FLOATS)
_GRADS = Operand("grads", variadic=True, kind=InputKind.FLOATS)


def _signature(operands: Sequence[Operand], differentiated: Sequence[Operand]) -> inspect.Signature:
    parameters = []
    kind: Any = inspect.Parameter.POSITIONAL_OR_KEYWORD
    for each in operands:
        hint: Any = Floats if each in (*differentiated, _GRAD, _GRADS) else Raw
        own = inspect.Parameter.VAR_POSITIONAL if each.variadic else kind
        parameters.append(
            inspect.Parameter(each.name, own, annotation=hint | None if each.optional else hint)
        )
        kind = inspect.Parameter.KEYWORD_ONLY if each.variadic else kind
    return inspect.Signature(parameters)


def _derive(
    of: str,
    call: str,
    result: Any,
    *,
    name: str | None = None,
    seeds: Operand | None = _GRAD,
    also: Sequence[str] = (),
    setup: str = "",
) -> None:
    """Declare the gradient op of another. `call` and its first `result` are its example.

    `seeds` is the input for the outputs' gradients, and `also` names raw inputs that get a result.
    """
    forward, name = registry[of], name or f"{of}_{'bp' if seeds else 'grad'}"
    descriptor = forward.descriptor
    declared = descriptor.inputs
    differentiated = [
        each for each in declared if each.kind is not InputKind.RAW or each.name in also
    ]
    place = len(declared) - (declared[-1].name == "mask")  # attention's mask comes after `grad`
    operands = [*declared[:place], *([seeds] if seeds else []), *declared[place:]]
    outputs = [spelling_of(attrs.evolve(x, name=f"grad_{x.name}")) for x in differentiated]
    returns_one = len(outputs) == 1 and outputs[0].isidentifier()

    def planner(*given: Any, **arguments: Any) -> Any:
        inputs, grads = list(given), []
        if declared[0].variadic:
            grads = [arguments.pop("grad")]
        elif seeds:
            end = len(given) - len(declared[place:])
            inputs, grads = [*given[:place], *given[end:]], list(given[place:end])
        else:
            grads = [full([], 1, given[declared.index(differentiated[0])].dtype)]
        gradients = derived_gradients(forward, inputs, arguments, grads)
        pairs = zip(gradients, operands_for(descriptor, len(inputs)), strict=True)
        found = [grad for grad, each in pairs if grad is not None and each in differentiated]
        return found[0] if returns_one else found

    def adapt(raw: RawCall) -> RawCall:
        """Arguments that the forward op takes as inputs stand before `grad`, but are read after
        it."""
        if descriptor._adapt:
            return cast(RawCall, descriptor._adapt(raw))
        if not descriptor._input_args or len(raw.inputs) <= len(operands):
            return raw
        return raw._replace(inputs=[*raw.inputs[:place], raw.inputs[-1], *raw.inputs[place:-1]])

    first = "" if returns_one else "[0]"
    example = f">>> {setup}\n" * bool(setup) + f">>> ops.{name}({call}){first}.tolist()\n{result}"
    planner.__doc__ = f"The gradients of `{of}`.\n\n{example}"
    planner.__name__ = name
    vars(planner)["__signature__"] = _signature(operands, differentiated)
    declare(
        outputs=outputs,
        kernel="composite",
        rng=descriptor.uses_rng,
        adapt=adapt,
        backward_of=forward,
        obscure=True,
    )(planner)


_derive("Pow", "[3], [2], [1]", [6.0])
_derive("matmul", "[1, 2], [3, 4], 10", [30.0, 40.0])
_derive("tensormmul", "[1, 2], [3, 4], 10, axes_x=0, axes_y=0", [30.0, 40.0])
_derive("xw_plus_b", "[1, 2], [[3], [4]], [0], [10]", [30.0, 40.0])
_derive("dropout", "[1, 2], [3, 4], keep=1", [3.0, 4.0])
_derive("clipbyavgnorm", "[4, 0], [1, 1], norm=1", [0.0, 0.5])
_derive("standardize", "[1, 1, 5, 5], [2, 0, 0, 0], axis=0", [0.5, -0.5, 0.0, 0.0])
_derive("mergeadd", "[1], [2], [6]", [6.0])
_derive("mergeavg", "[1], [2], [6]", [3.0])
_derive("mergemax", "[1, 3], [2, 2], [6, 7]", [0.0, 7.0])
_derive(
    "dynamic_partition",
    "[0, 0], [1, 0], [5], [6], num_partitions=2",
    [6.0, 5.0],
    seeds=_GRADS,
    also=["x"],
)

for _how, _result in [
    ("sum", [6.0, 6.0]), ("mean", [3.0, 3.0]), ("prod", [18.0, 12.0]), ("max", [0.0, 6.0]),
    ("min", [6.0, 0.0]),
]:  # fmt: skip
    _derive(f"segment_{_how}", "[2, 3], [0, 0], [6]", _result)
    _derive(f"unsorted_segment_{_how}", "[2, 3], [0, 0], [6], num_segments=1", _result)
_derive("unsorted_segment_sqrt_n", "[1, 2, 3, 4], [0, 0, 0, 0], [6], num_segments=1", [3.0] * 4)

_ONE = "x = np.ones((1, 1, 1))"
_derive("dot_product_attention", "x, [[[0, 2]]] - x, [[[0, 0]]], x", [[[0.0]]], setup=_ONE)
_derive("multi_head_dot_product_attention", "x, x, x, x, x, x, x[0], x", [[[0.0]]], setup=_ONE)
_derive("gru", "0 * x, [[0]], [[0, 0, 2]], [[0, 0, 0]], [0, 0, 0], x", [[[1.0]]], setup=_ONE)
_WEIGHTS = "x, w = np.zeros((1, 1, 1)), [[0, 0, 8, 0]]"
_derive(
    "lstmLayer",
    "x, w, w, *[None] * 5, x + 1",
    [[[2.0]]],
    seeds=_GRADS,
    also=["lengths"],
    setup=_WEIGHTS,
)
_derive("lstmLayerCell", "[0], w, w, [0], [0], [1]", [2.0], name="lstmLayerCellBp", setup=_WEIGHTS)

for _loss, _call, _result in [
    ("absolute_difference_loss", "[3], 1, [1]", [1.0]),
    ("cosine_distance_loss", "[3], 1, [2]", [-2.0]),
    ("hinge_loss", "[0], 1, [1]", [-1.0]),
    ("huber_loss", "[3], 1, [1]", [1.0]),
    ("log_loss", "[0.5], 1, [1], epsilon=0", [-2.0]),
    ("log_poisson_loss", "[0], 1, [3]", [-2.0]),
    ("mean_sqerr_loss", "[3], 1, [1]", [4.0]),
    ("sigm_cross_entropy_loss", "[0], 1, [1]", [-0.5]),
    ("softmax_cross_entropy_loss", "[0, 0], 1, [1, 0]", [-0.5, 0.5]),
    ("softmax_cross_entropy_loss_with_logits", "[0, 0], [1, 0]", [-0.5, 0.5]),
    ("sparse_softmax_cross_entropy_loss_with_logits", "0, [0, 0]", [-0.5, 0.5]),
]:
    _derive(_loss, _call, _result, seeds=None)
_derive(
    "mean_pairwssqerr_loss", "[[1, 3]], 1, [[0, 0]], reduction='sum'", [[-8.0, 8.0]], seeds=None
)
_derive("ctc_loss", "[[1]], [[[-1, -1]]], [1], [1]", [[[0.0, -1.0]]], seeds=None)
