"""The derived gradient ops, by differences of their forward ops, which have references of their
own."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.base.op_table import op_table
from declops.registry import registry
from declops.schema.inputs import arrange, operands_for
from declops.testing.case import CASES, Case, Draw, Sample
from declops.testing.differences import MAX_ELEMENTS, gradient_by_differences
from declops.testing.trial import SEED


def _define(name: str) -> None:
    op, forward = registry[name], registry[re.sub("(_bp|Bp|_grad)$", "", name)]
    takes_several = any(each.name == "grads" for each in op.descriptor.inputs)
    wanted = [each.name.removeprefix("grad_") for each in op.descriptor.outputs]
    has_mask = forward.descriptor.inputs[-1].name == "mask"

    def run(inputs: Sequence[Any], arguments: Any) -> list[Array]:
        return list(
            forward.execute(inputs, rng=SEED if forward.descriptor.uses_rng else None, **arguments)
        )

    def samples(draw: Draw) -> Iterator[Sample]:
        for sample in CASES[forward.name].samples(draw):
            inputs, _ = arrange(forward.descriptor, sample.inputs, {})
            # A mean jumps where a weight leaves 0.
            has_slope = "weights" not in wanted or np.all(inputs[wanted.index("weights")])
            if has_slope and sum(x.size for x in inputs if x is not None) <= MAX_ELEMENTS:
                outputs = run(inputs, sample.arguments)[: None if takes_several else 1]
                grads = [] if name.endswith("_grad") else [draw.normal(*y.shape) for y in outputs]
                place = len(inputs) - has_mask
                yield Sample(*inputs[:place], *grads, *inputs[place:], **sample.arguments)

    def differences(*arrays: Any, **arguments: Any) -> list[Array]:
        pairs = list(zip(operands_for(op.descriptor, len(arrays)), arrays, strict=True))
        grads = [x for each, x in pairs if each.name in ("grad", "grads")] or [1.0]
        given = [(each.name, x) for each, x in pairs if each.name not in ("grad", "grads")]
        # Lengths stay whole, and have a gradient of zeros.
        return [
            np.zeros(x.shape)
            if role == "lengths"
            else gradient_by_differences(
                lambda moved: run(moved, arguments), [x for _, x in given], grads, k
            )
            for k, (role, x) in enumerate(given)
            if role in wanted and x is not None
        ]

    CASES[name] = Case(samples, differences, integers=False, extremes=False, by_differences=True)


op_table.load_all()
for _op in op_table.loaded():
    if _op.__module__ == "declops.ops.later_gradients":
        _define(_op.name)
