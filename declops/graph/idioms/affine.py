"""What scales and shifts a convolution's result by constants, such as a batch normalisation, as one
multiplication and one addition. The epilogue then takes those into the weights and the bias."""

from typing import Any

import numpy as np

from declops.base.layouts import is_vector
from declops.graph.constants import as_constant
from declops.graph.idioms.reading import Match, Reader, Writer
from declops.graph.ir import Node, Value, shape_of
from declops.graph.op_calls import call_of
from declops.registry import registry


def _normalisation(node: Node, rank: int) -> tuple[Any, Any] | None:
    """The factor and the offset of one by given statistics."""
    arguments, (_, *given) = call_of(node).arguments, node.inputs
    if node.name == "fused_batch_norm":
        given, axes = given[2:] + given[:2], [-1 if arguments["channels_last"] else 1]
        epsilon = max(arguments["epsilon"], 1.001e-5)
    elif arguments["apply_scale"] is None and arguments["apply_offset"] is None:
        axes, epsilon = arguments["axis"], arguments["epsilon"]
    else:
        return None
    if given[0] is None or len(axes or ()) > 1:
        return None
    shape = (-1, *[1] * (rank - 1 - axes[0] % rank)) if axes else None
    mean, variance, scale, offset = (
        default if x is None else x.astype(float).reshape(shape or x.shape)
        for x, default in zip(given, (0, 1, 1, 0), strict=True)
    )
    factor = scale / np.sqrt(variance + epsilon)
    return factor, offset - mean * factor


def _step(node: Node, x: Value) -> tuple[Any, Any] | None:
    """If the node gives x * factor + offset for constants, those."""
    others = [each for each in node.inputs if each is not x]
    are_constants = len(others) == len(node.inputs) - 1 and Value not in map(type, others)
    if not are_constants or node.outputs[0].aval != x.aval:
        return None
    is_first = node.inputs[0] is x
    if node.name in ("batchnorm", "fused_batch_norm"):
        return _normalisation(node, len(shape_of(x))) if is_first else None
    is_arithmetic = node.name in ("add", "subtract", "multiply", "divide")
    if not (is_arithmetic and is_vector(np.shape(others[0]))):
        return None
    other = others[0].astype(float)
    if node.name == "divide":
        return (1 / other, 0) if is_first else None
    difference = (1, -other) if is_first else (-1, other)
    return {"add": (1, other), "subtract": difference, "multiply": (other, 0)}[node.name]


def _scaled(reader: Reader, start: Node) -> Match | None:
    (sums,), factor, offset, names = start.outputs, 1, 0, []
    if type(start.inputs[1]) is not np.ndarray:
        return None
    last = sums
    with np.errstate(all="ignore"):
        for node in reader.onward(sums):
            if not (step := _step(node, last)):
                break
            following = factor * step[0], offset * step[0] + step[1]
            is_finite = all(np.isfinite(np.asarray(x, sums.aval.dtype)).all() for x in following)
            if not (is_finite and all(is_vector(np.shape(x)) for x in following)):
                break
            (factor, offset), last = following, node.outputs[0]
            names.append(node.name)
    if " ".join(names) in ("", "multiply", "add", "multiply add"):  # as an epilogue takes them
        return None

    def write(add: Writer) -> None:
        scale, shift = (as_constant(np.asarray(x, sums.aval.dtype)) for x in (factor, offset))
        add(registry["add"], add(registry["multiply"], sums, scale), shift)

    return Match(last, write)


_CONVOLUTIONS = "convolution_forward conv1d conv2d conv3dnew depthwise_conv2d pointwise_conv2d"
IDIOMS = dict.fromkeys(_CONVOLUTIONS.split(), _scaled)
