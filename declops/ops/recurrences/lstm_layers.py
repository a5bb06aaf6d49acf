"""libnd4j's general LSTM: one layer with a choice of layouts, directions and activations.

With N samples, C features and H cells, `wx` is [C, 4H], `wr` [H, 4H] and `bias` [4H], with the
gates in PyTorch's order i, f, g, o. `peepholes` is [3H], in the order i, f, o, and the states are
[N, H]. What is missing is zero. As b_args, the first flags say which of the optional inputs came.

    zi, zf, zg, zo = x @ wx + h @ wr + bias
    c' = clip(gate(zf + pf * c) * c + gate(zi + pi * c) * candidate(zg))
    h' = gate(zo + po * c') * output(c')

`cell_clip` limits the magnitude of `c'`, unless it is 0. Some activations take `parameters`, which
are listed for the gates, the candidate and the output in turn:

    affine            alpha * x + beta
    leaky_relu        x, or alpha * x below 0
    thresholded_relu  x above alpha, else 0
    scaled_tanh       alpha * tanh(beta * x)
    hard_sigmoid      clip(0.2 * x + 0.5, 0, 1)
    elu               x, or alpha * (exp(x) - 1) below 0
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress, islice
from math import inf
from typing import Annotated, Any, Literal, get_args

from declops.base.errors import Status, require
from declops.calls.call import RawCall
from declops.declaration import declare
from declops.ops.common.checks import check_rank
from declops.ops.movement.joining import stack
from declops.ops.pointwise.conditions import where
from declops.ops.pointwise.identities import zeros_as
from declops.ops.recurrences import _lstm
from declops.ops.recurrences._lstm import GATES, History, Sizes, Weights
from declops.ops.recurrences._recurrence import check_shapes, recurrent, relaid
from declops.planning import Tensor, as_indices, empty
from declops.schema.annotations import (
    B_ARG,
    FINITE,
    I_ARG,
    T_ARG,
    BArg,
    Convert,
    Floats,
    Range,
    Raw,
    TArg,
)
from declops.schema.arguments import read_list
from declops.schema.descriptor import Adapt, Trait

_Name = Literal[
    "tanh", "relu", "sigmoid", "affine", "leaky_relu", "thresholded_relu", "scaled_tanh",
    "hard_sigmoid", "elu", "softsign", "softplus",
]  # fmt: skip
Activation = Annotated[_Name, I_ARG]
Parameters = Annotated[tuple[float, ...], T_ARG, FINITE]
Clip = Annotated[TArg, Range(0)]
Layout = Annotated[Literal["TNC", "NTC", "NCT", "TDNC"], I_ARG]
Direction = Annotated[Literal["forward", "backward", "sum", "concat", "stack"], I_ARG]

Pairs = Annotated[Any, Convert(tuple, "tuple")]

_PARAMETER_COUNTS = {
    "affine": 2,
    "leaky_relu": 1,
    "thresholded_relu": 1,
    "scaled_tanh": 2,
    "elu": 1,
}
_USUAL = "sigmoid", "tanh", "tanh"


def split_parameters(names: Sequence[str], parameters: Sequence[float]) -> list[list[float]]:
    """Those of each activation."""
    left = iter(parameters)
    return [list(islice(left, _PARAMETER_COUNTS.get(name, 0))) for name in names]


def _cell_options(
    names: Sequence[str], parameters: Sequence[float], cell_clip: float
) -> dict[str, Any]:
    """As the kernels take them."""
    numbers = list[float]()
    for name, own in zip(names, split_parameters(names, parameters), strict=True):
        missing = _PARAMETER_COUNTS.get(name, 0) - len(own)
        require(not missing, Status.BAD_PARAMS, f"{name} needs {missing} more of the parameters")
        is_monotonic = name not in ("leaky_relu", "elu") or own[0] >= 0
        require(is_monotonic, Status.BAD_PARAMS, f"the alpha of {name} must not be negative")
        numbers += [get_args(_Name).index(name), *own, 0, 0][:3]
    return {
        "activations": None if tuple(names) == _USUAL else numbers,
        "cell_clip": cell_clip or inf,
    }


class _Layer:
    """The checked inputs of `lstm_layer`, with time first and an axis of directions."""

    def __init__(
        self,
        x: Tensor,
        *inputs: Any,
        layout: str,
        direction: str,
        cell_clip: float,
        parameters: Sequence[float],
        **names: str,
    ) -> None:
        wx, wr, bias, lengths, h0, c0, peepholes = inputs
        message = 'the layout "TDNC" and the direction "stack" go together'
        require((layout == "TDNC") == (direction == "stack"), Status.BAD_PARAMS, message)
        self.layout, self.direction = layout.replace("D", ""), direction
        roles = [names[f"{role}_activation"] for role in ("gate", "candidate", "output")]
        self.options = _cell_options(roles, parameters, cell_clip)
        self.pair = () if direction in ("forward", "backward") else (2,)
        check_rank(x, 3)
        check_rank(wr, len(self.pair) + 2, "wr")
        self.x, cells, count = relaid(x, self.layout, "TNC"), wr.shape[-2], 1 + len(self.pair)
        steps, batch, features = self.x.shape
        self.state_shape, width = (*self.pair, batch, cells), GATES * cells
        check_shapes(
            wx=(wx, (*self.pair, features, width)),
            wr=(wr, (*self.pair, cells, width)),
            bias=(bias, (*self.pair, width)),
            lengths=(lengths, (batch,)),
            h0=(h0, self.state_shape),
            c0=(c0, self.state_shape),
            peepholes=(peepholes, (*self.pair, 3 * cells)),
        )
        self.size = Sizes(steps, batch, cells, cells, count, direction == "backward")
        w, u = wx.reshape(count, features, GATES, cells), wr.reshape(count, cells, GATES, cells)
        self.weights = Weights(w, u, peepholes, None)
        self.bias = None if bias is None else bias.reshape(count, GATES, cells)
        self.lengths = None if lengths is None else as_indices(lengths, "lengths", 0, steps)
        self.first = [None if each is None else self._if_started(each) for each in (h0, c0)]

    def _if_started(self, state: Tensor) -> Tensor:
        """A sample of no steps ends in a state of zeros."""
        return state if self.lengths is None else where(self.lengths[:, None], state, 0)

    def _new_states(self) -> list[Tensor]:
        return [empty(self.state_shape, self.x.dtype) for _ in range(2)]

    def forward(self, **history: Any) -> list[Tensor]:
        steps, batch, cells, _, count, _ = self.size
        y, last = empty([steps, batch, count, cells], self.x.dtype), self._new_states()
        _lstm.run_layer(
            self.size,
            [self.x] * count,
            self.weights,
            self.bias,
            self.lengths,
            self.first,
            y=y.moveaxis(2, 0),
            last=last,
            **history,
            **self.options,
        )
        if self.direction == "stack":
            return [y.moveaxis(2, 1).contiguous(), *last]
        joined = y.sum(2) if self.direction == "sum" else y.reshape(steps, batch, count * cells)
        return [relaid(joined, "TNC", self.layout).contiguous(), *last]

    def _by_direction(self, grad: Tensor) -> list[Tensor]:
        if self.direction == "stack":
            return list(grad.contiguous().moveaxis(1, 0))
        grad, cells = relaid(grad, self.layout, "TNC").contiguous(), self.size.cells
        if self.direction == "concat":
            return [grad[..., :cells], grad[..., cells:]]
        return [grad] * self.size.directions

    def backward(self, grad: Tensor, *of_last: Tensor) -> list[Tensor]:
        """The gradients of x, wx, wr, bias, h0, c0 and peepholes. The last six may lack their
        shapes."""
        size, weights, lengths = self.size, self.weights, self.lengths
        history = History(*[empty(shape, self.x.dtype) for shape in History.shapes(size)])
        self.forward(**history._asdict())
        of_first, directions = self._new_states(), range(size.directions)
        steps = _lstm.run_layer_backwards(
            size,
            self._by_direction(grad),
            weights,
            history,
            lengths,
            of_last,
            first=of_first,
            **self.options,
        )
        of_x = [_lstm.input_gradient(steps, weights, d) for d in directions]
        parts = [
            _lstm.weight_gradients(size, self.x, steps, history, lengths, d)[:4] for d in directions
        ]
        *of_weights, of_peepholes = (stack(*each) for each in zip(*parts, strict=True))
        total = relaid(sum(of_x[1:], of_x[0]), "TNC", self.layout)
        return [total, *of_weights, *map(self._if_started, of_first), of_peepholes]


def _by_presence(optional: Sequence[int]) -> Adapt:
    """Put None at each of these places among the inputs whose b_arg says that it did not come."""

    def adapt(raw: RawCall) -> RawCall:
        flags = read_list(B_ARG, raw.named.get(B_ARG))
        if all(flags[: len(optional)]):
            return raw
        inputs = list(raw.inputs)
        for place, is_present in zip(optional, flags, strict=False):
            if not is_present:
                inputs.insert(place, None)
        settled = [True] * len(optional) + list(flags[len(optional) :])
        return raw._replace(inputs=inputs, named={**raw.named, B_ARG: settled})

    return adapt


@declare(outputs=["*grads"], traits=Trait.INTERNAL)
def lstm_layer_gradients(
    grad: Floats,
    grad_h: Floats,
    grad_c: Floats,
    x: Floats,
    wx: Floats,
    wr: Floats,
    bias: Floats | None,
    lengths: Raw | None,
    h0: Floats | None,
    c0: Floats | None,
    peepholes: Floats | None,
    *,
    arguments: Pairs,
) -> list[Tensor]:
    layer = _Layer(x, wx, wr, bias, lengths, h0, c0, peepholes, **dict(arguments))
    return layer.backward(grad, grad_h, grad_c)


def _layer_gradient(grads: Any, outputs: Any, *inputs: Any, **arguments: Any) -> list[Any]:
    flags = [arguments.pop(f"return_{what}") for what in ("sequences", "last_h", "last_c")]
    given = iter(grads)
    # The outputs that were not asked for give only their shapes, so nothing computes them.
    everything = outputs if all(flags) else lstm_layer(*inputs, **arguments)
    seeds = [
        next(given) if flag else zeros_as(y) for flag, y in zip(flags, everything, strict=True)
    ]
    found: list[Any] = list(
        lstm_layer_gradients(*seeds, *inputs, arguments=tuple(arguments.items()))
    )
    found.insert(4, None)  # for the lengths
    return [
        None if x is None or g is None else g.reshape(x.shape)
        for x, g in zip(inputs, found, strict=True)
    ]


@recurrent(
    "lstmLayer",
    outputs=["*results"],
    idle_b_args=["has_bias", "has_lengths", "has_h0", "has_c0", "has_peepholes"],
    adapt=_by_presence(range(3, 8)),
    gradient=_layer_gradient,
)
def lstm_layer(
    x: Floats,
    wx: Floats,
    wr: Floats,
    bias: Floats | None = None,
    lengths: Raw | None = None,
    h0: Floats | None = None,
    c0: Floats | None = None,
    peepholes: Floats | None = None,
    *,
    layout: Layout = "TNC",
    direction: Direction = "forward",
    gate_activation: Activation = "sigmoid",
    candidate_activation: Activation = "tanh",
    output_activation: Activation = "tanh",
    cell_clip: Clip = 0.0,
    parameters: Parameters = (),
    return_sequences: BArg = True,
    return_last_h: BArg = True,
    return_last_c: BArg = True,
) -> list[Tensor]:
    """The layer, run along the T steps of `x`. It gives those asked for of every step's `h`, in the
    layout of `x`, the last `h` and the last `c`.

    The directions "sum", "concat" and "stack" run both ways, and then the weights, the bias, the
    peepholes and the states have a first axis of 2. "stack" goes with the layout "TDNC", which
    takes [T, N, C] and gives [T, 2, N, H].

    Sample n takes only the steps before `lengths[n]`, and its output is zero at the others.

    >>> w = np.zeros((1, 4))  # every gate is half open, and adds nothing
    >>> y, h, c = ops.lstm_layer(np.ones((3, 1, 1)), w, w, c0=[[8.0]], output_activation="relu")
    >>> y.ravel(), c
    (array([2. , 1. , 0.5]), array([[1.]]))
    """
    flags = return_sequences, return_last_h, return_last_c
    require(any(flags), Status.BAD_PARAMS, "at least one of the three outputs must be asked for")
    layer = _Layer(
        *(x, wx, wr, bias, lengths, h0, c0, peepholes),
        layout=layout,
        direction=direction,
        cell_clip=cell_clip,
        parameters=parameters,
        gate_activation=gate_activation,
        candidate_activation=candidate_activation,
        output_activation=output_activation,
    )
    return list(compress(layer.forward(), flags))


def _as_one_step(x: Any, wx: Any, wr: Any, bias: Any, h: Any, c: Any, peepholes: Any) -> list[Any]:
    x, h, c = (each[None] if x.ndim == 1 else each for each in (x, h, c))
    return [x[None], wx, wr, bias, None, h, c, peepholes]


def _cell_gradient(grads: Any, outputs: Any, *inputs: Any, **arguments: Any) -> list[Any]:
    step = _as_one_step(*inputs)
    of_h, of_c = (grad.reshape(step[5].shape) for grad in grads)
    settings = ("layout", "TNC"), ("direction", "forward"), *arguments.items()
    found = lstm_layer_gradients(of_h[None], zeros_as(of_h), of_c, *step, arguments=settings)
    return [
        None if x is None else grad.reshape(x.shape) for x, grad in zip(inputs, found, strict=True)
    ]


@recurrent(
    "lstmLayerCell",
    outputs=["h", "c"],
    idle_b_args=["has_bias", "has_peepholes"],
    adapt=_by_presence([3, 6]),
    gradient=_cell_gradient,
)
def lstm_layer_cell(
    x: Floats,
    wx: Floats,
    wr: Floats,
    bias: Floats | None,
    h: Floats,
    c: Floats,
    peepholes: Floats | None = None,
    *,
    gate_activation: Activation = "sigmoid",
    candidate_activation: Activation = "tanh",
    output_activation: Activation = "tanh",
    cell_clip: Clip = 0.0,
    parameters: Parameters = (),
) -> list[Tensor]:
    """One step, for `x` of [N, C]; or of [C], with states of [H].

    >>> w = np.zeros((1, 4))
    >>> ops.lstm_layer_cell([1.0], w, w, [0.0], [8.0])[1]
    array([4.])
    """
    message = f"x has shape {x.shape}, but must have rank 1 or 2"
    require(x.ndim in (1, 2), Status.BAD_RANK, message)
    check_rank(wr, 2, "wr")
    state_shape = (*x.shape[:-1], len(wr))
    check_shapes(h=(h, state_shape), c=(c, state_shape))
    _, *states = lstm_layer(
        *_as_one_step(x, wx, wr, bias, h, c, peepholes),
        gate_activation=gate_activation,
        candidate_activation=candidate_activation,
        output_activation=output_activation,
        cell_clip=cell_clip,
        parameters=parameters,
    )
    return [state.reshape(h.shape) for state in states]
