"""The LSTM over whole sequences, and its gradient, in oneDNN's layouts.

With T steps, N samples, C input channels, L layers, H cells, P outputs (H without a projection),
and D = 2 directions in the bidirectional modes and otherwise 1:

| array | shape |
|---|---|
| `src_layer` | [T, N, C] |
| `weights_layer` (W), `weights_iter` (U) | [L, D, C, 4, H], [L, D, P, 4, H] |
| `bias` (b), `weights_peephole` (V) | [L, D, 4, H], [L, D, 3, H] |
| `weights_projection` (R) | [L, D, H, P] |
| `src_iter`, `dst_iter` (h) | [L, D, N, P] |
| `src_iter_c`, `dst_iter_c` (c) | [L, D, N, H] |
| `lengths` | [N], whole numbers from 0 to T |
| `dst_layer` | [T, N, P], or [T, N, 2P] for "bidirectional_concat" |

The gates are in the order i, f, g, o, as in PyTorch, and the peepholes i, f, o. A gradient has the
shape of its array. There are from 1 to 1024 layers, and several need C = P.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

from declops.base.errors import Status, require
from declops.base.layouts import Shape
from declops.declaration import declare
from declops.ops.recurrences import _lstm
from declops.ops.recurrences._lstm import GATES, History, Sizes, Weights
from declops.ops.recurrences._recurrence import recurrent
from declops.planning import Tensor, as_indices, empty
from declops.registry import registry
from declops.schema import splitting
from declops.schema.annotations import Floats, Raw
from declops.schema.descriptor import Trait
from declops.schema.splitting import Shapes, Split

Direction: TypeAlias = Literal[
    "left2right", "right2left", "bidirectional_concat", "bidirectional_sum"
]

_MAX_LAYERS = 1024  # each is planned on its own


def _require_shape(name: str, x: Tensor | None, shape: Shape, meaning: str) -> None:
    if x is not None:
        status = Status.BAD_SHAPE if x.ndim == len(shape) else Status.BAD_RANK
        message = f"{name} has shape {x.shape}, but must have {shape}: {meaning}"
        require(x.shape == shape, status, message)


def _sizes(x: Tensor, weights: Weights, direction: Direction) -> tuple[Sizes, int]:
    """The sizes and the number of layers, once the weights are known to agree with them."""
    w, u, peephole, projection = weights
    ranks = ("src_layer", x, 3), ("weights_layer", w, 5), ("weights_projection", projection, 4)
    for name, array, rank in ranks:
        if array is not None:
            message = f"{name} has shape {array.shape}, but must have rank {rank}"
            require(array.ndim == rank, Status.BAD_RANK, message)
    (steps, batch, channels), layers, cells = x.shape, w.shape[0], w.shape[-1]
    outputs = projection.shape[-1] if projection is not None else cells
    stacks = layers, 2 if direction.startswith("bidirectional") else 1
    _require_shape("weights_layer", w, (*stacks, channels, GATES, cells), "[L, D, C, 4, H]")
    _require_shape("weights_iter", u, (*stacks, outputs, GATES, cells), "[L, D, P, 4, H]")
    _require_shape("weights_peephole", peephole, (*stacks, 3, cells), "[L, D, 3, H]")
    _require_shape("weights_projection", projection, (*stacks, cells, outputs), "[L, D, H, P]")
    message = f"weights_layer has {layers} layers, but must have from 1 to {_MAX_LAYERS}"
    require(1 <= layers <= _MAX_LAYERS, Status.BAD_SHAPE, message)
    message = f"to stack layers, the {channels} input channels must equal the {outputs} outputs"
    require(layers == 1 or channels == outputs, Status.BAD_SHAPE, message)
    return Sizes(steps, batch, cells, outputs, stacks[1], direction == "right2left"), layers


def _new_states(size: Sizes, layers: int, like: Tensor, **given: Tensor | None) -> list[Tensor]:
    """An unwritten h and c for each layer, whose shapes the `given` two must have."""
    rows = layers, size.directions, size.batch
    states = [empty([*rows, width], like.dtype) for width in (size.outputs, size.cells)]
    for (name, x), state, letter in zip(given.items(), states, "PH", strict=True):
        _require_shape(name, x, state.shape, f"[L, D, N, {letter}]")
    return states


def _checked_lengths(lengths: Tensor | None, size: Sizes) -> Tensor | None:
    _require_shape("lengths", lengths, (size.batch,), "one for each sample")
    return None if lengths is None else as_indices(lengths, "lengths", 0, size.steps)


def _of_layer(layer: int, arrays: Sequence[Tensor | None]) -> list[Any]:
    return [None if x is None else x[layer] for x in arrays]


def _gradient(
    grads: Sequence[Any],
    outputs: Sequence[Any],
    *inputs: Any,
    direction: Direction,
    training: bool,
) -> list[Any]:
    if not training:
        outputs = lstm_forward(*inputs, direction=direction, training=True)
    grad = registry["zeros_as"](outputs[0]) if grads[0] is None else grads[0]
    found = lstm_forward_bp(*inputs, outputs[3], grad, *grads[1:3], direction=direction)
    return [None if x is None else each for x, each in zip(inputs, found, strict=False)]


def _split(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
    if arguments["training"]:  # a workspace has no axis of samples
        return splitting.by_batch({}, {})(inputs, outputs, arguments)
    rule = splitting.by_batch({0: 1, 4: 2, 5: 2, 8: 0}, {0: 1, 1: 2, 2: 2})
    return rule(inputs, outputs, arguments)


@recurrent(
    outputs=["dst_layer", "dst_iter", "dst_iter_c", "workspace?"],
    gradient=_gradient,
    split=_split,
    traits=Trait.WORKSPACE,
)
def lstm_forward(
    src_layer: Floats,
    weights_layer: Floats,
    weights_iter: Floats,
    bias: Floats | None = None,
    src_iter: Floats | None = None,
    src_iter_c: Floats | None = None,
    weights_peephole: Floats | None = None,
    weights_projection: Floats | None = None,
    lengths: Raw | None = None,
    *,
    direction: Direction = "left2right",
    training: bool = False,
) -> list[Tensor]:
    """Layers of LSTM cells, run along a batch of sequences.

        zi, zf, zg, zo = x @ W + h @ U + b
        c' = sigmoid(zf + Vf * c) * c + sigmoid(zi + Vi * c) * tanh(zg)
        h' = (sigmoid(zo + Vo * c') * tanh(c')) @ R

    A missing bias, state or peephole is zero, and a missing projection the identity. The results
    are the top layer's h' at each step and every layer's last states. With `training` a fourth
    follows, the workspace for `lstm_backward`; the values are the same.

    In the bidirectional modes direction 0 runs from left to right and 1 from right to left. They
    are separate stacks, joined only above the top layer. PyTorch joins them after every layer, so
    run its stacked bidirectional models with one call for each layer.

    Sample n takes only the steps before `lengths[n]`. At the others it keeps its state, its output
    is zero, and its input is ignored, even if it is NaN.

    >>> w, u = np.zeros((2, 1, 1, 1, 4, 1))  # every gate is half open, and adds nothing
    >>> y, h, c = ops.lstm_forward(np.ones((3, 1, 1)), w, u, src_iter_c=[[[[8.0]]]])
    >>> c.item(), np.allclose(y.ravel(), np.tanh([4, 2, 1]) / 2)
    (1.0, True)
    """
    weights = Weights(weights_layer, weights_iter, weights_peephole, weights_projection)
    size, layers = _sizes(src_layer, weights, direction)
    steps, batch, cells, outputs, directions, _ = size
    _require_shape("bias", bias, (layers, directions, GATES, cells), "[L, D, 4, H]")
    last = _new_states(size, layers, src_layer, src_iter=src_iter, src_iter_c=src_iter_c)
    lengths = _checked_lengths(lengths, size)
    workspace = empty([layers * History.length(size) * training], src_layer.dtype)

    xs = [src_layer] * directions
    for layer in range(layers):
        y = empty([steps, batch, directions, outputs], src_layer.dtype)
        _lstm.run_layer(
            size,
            xs,
            Weights(*_of_layer(layer, weights)),
            None if bias is None else bias[layer],
            lengths,
            _of_layer(layer, [src_iter, src_iter_c]),
            y=y.moveaxis(2, 0),
            last=_of_layer(layer, last),
            **(History.within(workspace, size, layer)._asdict() if training else {}),
        )
        xs = [y[:, :, d] for d in range(directions)]
    joined = y.reshape([steps, batch, directions * outputs])
    dst_layer = xs[0] + xs[1] if direction == "bidirectional_sum" else joined
    return [dst_layer, *last, workspace] if training else [dst_layer, *last]


def _output_gradients(grad: Tensor, size: Sizes, direction: Direction) -> list[Tensor]:
    """Each direction's part of the gradient of `dst_layer`."""
    parts = 2 if direction == "bidirectional_concat" else 1
    shape = size.steps, size.batch, parts * size.outputs
    _require_shape("diff_dst_layer", grad, shape, "that of dst_layer")
    grad = grad if grad.strides[-1] == 1 else grad.contiguous()
    if parts == 1:
        return [grad] * size.directions
    return [grad[..., : size.outputs], grad[..., size.outputs :]]


def _stacked(parts: Mapping[tuple[int, int], Tensor], shape: Shape) -> Tensor:
    """An array from its parts, by layer and direction."""
    if len(parts) == 1:
        return parts[0, 0].reshape(shape)
    whole = empty(shape, parts[0, 0].dtype)
    for index, part in parts.items():
        whole[index].assign(part.reshape(shape[2:]))
    return whole


@recurrent(
    outputs=[
        "diff_src_layer",
        "diff_weights_layer",
        "diff_weights_iter",
        "diff_bias",
        "diff_src_iter",
        "diff_src_iter_c",
        "diff_weights_peephole?",
        "diff_weights_projection?",
    ]
)
def lstm_backward(
    src_layer: Floats,
    weights_layer: Floats,
    weights_iter: Floats,
    workspace: Floats,
    diff_dst_layer: Floats,
    diff_dst_iter: Floats | None = None,
    diff_dst_iter_c: Floats | None = None,
    weights_peephole: Floats | None = None,
    weights_projection: Floats | None = None,
    lengths: Raw | None = None,
    *,
    direction: Direction = "left2right",
) -> list[Tensor | None]:
    """The gradients of the inputs of `lstm_forward`, from those of its results.

    `workspace` comes from the forward call with `training=True`, whose other arrays and direction
    must be passed again. It is only read, and one of the wrong size is refused. A missing gradient
    of a last state is zero. Those of the peepholes and the projection are None without these
    weights. Steps beyond a sample's length add nothing, and their `diff_src_layer` is zero.

    >>> x, (w, u) = np.ones((3, 1, 1)), np.zeros((2, 1, 1, 1, 4, 1))
    >>> y, h, c, workspace = ops.lstm_forward(x, w, u, training=True)
    >>> ops.lstm_backward(x, w, u, workspace, 0 * y, diff_dst_iter_c=[[[[8.0]]]])[5].item()
    1.0
    """
    weights = Weights(weights_layer, weights_iter, weights_peephole, weights_projection)
    size, layers = _sizes(src_layer, weights, direction)
    meaning = "that of lstm_forward's for these arrays"
    _require_shape("workspace", workspace, (layers * History.length(size),), meaning)
    dys = _output_gradients(diff_dst_layer, size, direction)
    last = {"diff_dst_iter": diff_dst_iter, "diff_dst_iter_c": diff_dst_iter_c}
    first = _new_states(size, layers, src_layer, **last)
    lengths = _checked_lengths(lengths, size)

    histories = [History.within(workspace, size, layer) for layer in range(layers)]
    found: dict[tuple[int, int], list[Any]] = {}
    for layer, history in reversed(list(enumerate(histories))):
        own = Weights(*_of_layer(layer, weights))
        ends = _of_layer(layer, list(last.values()))
        steps = _lstm.run_layer_backwards(
            size, dys, own, history, lengths, ends, first=_of_layer(layer, first)
        )
        dys = [_lstm.input_gradient(steps, own, d) for d in range(size.directions)]
        for d in range(size.directions):
            x = _lstm.states_around(histories[layer - 1].h, size, d)[1] if layer else src_layer
            found[layer, d] = _lstm.weight_gradients(size, x, steps, history, lengths, d)

    bias = empty([layers, size.directions, GATES, size.cells], src_layer.dtype)
    of_weights = []
    for k, like in enumerate([*weights[:2], bias, *weights[2:]]):
        parts = {index: each[k] for index, each in found.items()}
        of_weights.append(None if like is None else _stacked(parts, like.shape))
    return [sum(dys[1:], dys[0]), *of_weights[:3], *first, *of_weights[3:]]


@declare(outputs=["*grads"], traits=Trait.INTERNAL)
def lstm_forward_bp(
    x: Floats,
    w: Floats,
    u: Floats,
    bias: Floats | None,
    h: Floats | None,
    c: Floats | None,
    peephole: Floats | None,
    projection: Floats | None,
    lengths: Raw | None,
    workspace: Raw,
    grad: Floats,
    grad_h: Floats | None,
    grad_c: Floats | None,
    *,
    direction: Direction,
) -> list[Tensor | None]:
    """`lstm_backward`, with all that the workspace depends on, which a second derivative needs."""
    arrays = x, w, u, workspace, grad, grad_h, grad_c, peephole, projection, lengths
    return list(lstm_backward(*arrays, direction=direction))
