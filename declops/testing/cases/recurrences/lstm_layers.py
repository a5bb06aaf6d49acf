"""The general LSTM layer and the block cells, step by step."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference
from declops.testing.cases.pointwise.activations import sigmoid

_ACTIVATIONS: dict[str, Callable[..., Any]] = {
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": sigmoid,
    "affine": lambda alpha, beta, x: alpha * x + beta,
    "leaky_relu": lambda alpha, x: np.where(x < 0, alpha * x, x),
    "thresholded_relu": lambda alpha, x: np.where(x > alpha, x, 0),
    "scaled_tanh": lambda alpha, beta, x: alpha * np.tanh(beta * x),
    "hard_sigmoid": lambda x: np.clip(0.2 * x + 0.5, 0, 1),
    "elu": lambda alpha, x: np.where(x < 0, alpha * np.expm1(x), x),
    "softsign": lambda x: x / (1 + abs(x)),
    "softplus": lambda x: np.logaddexp(0, x),
}
_TAKEN = {"affine": 2, "leaky_relu": 1, "thresholded_relu": 1, "scaled_tanh": 2, "elu": 1}
_ROLES = "gate_activation", "candidate_activation", "output_activation"
_CHOICES: list[dict[str, Any]] = [
    dict(zip([*_ROLES, "parameters", "cell_clip"], row, strict=True))
    for row in [
        ("sigmoid", "tanh", "tanh", (), 0.4),
        ("hard_sigmoid", "elu", "affine", (0.7, 0.5, 0.1), 0),
        ("softsign", "scaled_tanh", "leaky_relu", (1.2, 0.6, 0.3), 0.9),
        ("tanh", "softplus", "relu", (), 0),
        ("sigmoid", "thresholded_relu", "sigmoid", (-0.2,), 0),
    ]
]


def _functions(parameters: Any, names: dict[str, Any]) -> Iterator[Callable[[Array], Any]]:
    left = list(parameters)
    for name in map(names.__getitem__, _ROLES):
        yield partial(_ACTIVATIONS[name], *[left.pop(0) for _ in range(_TAKEN.get(name, 0))])


def _cell_samples(draw: Draw) -> Iterator[Sample]:
    for k, choice in enumerate(_CHOICES):
        batch, (bias, peepholes) = [(3,), ()][k % 2], (draw.normal(20), draw.normal(15) / 2)
        weights = draw.normal(4, 20) / 2, draw.normal(5, 20) / 2, bias if k < 3 else None
        yield Sample(
            draw.normal(*batch, 4),
            *weights,
            *draw.normal(2, *batch, 5),
            peepholes if k else None,
            **choice,
        )


@reference("lstmLayerCell", samples=_cell_samples, integers=False, extremes=False)
def cell(
    x: Array,
    wx: Array,
    wr: Array,
    bias: Any,
    h: Array,
    c: Array,
    peepholes: Any,
    *,
    cell_clip: float,
    parameters: Any,
    **names: Any,
) -> Any:
    gate, candidate, output = _functions(parameters, names)
    zi, zf, zg, zo = np.split(x @ wx + h @ wr + (0 if bias is None else bias), 4, -1)
    pi, pf, po = (0, 0, 0) if peepholes is None else np.split(peepholes, 3)
    c = gate(zf + pf * c) * c + gate(zi + pi * c) * candidate(zg)
    c = np.clip(c, -cell_clip, cell_clip) if cell_clip else c
    return gate(zo + po * c) * output(c), c


def _layer_samples(draw: Draw) -> Iterator[Sample]:
    ways = (
        ("TNC", "forward"),
        ("NTC", "backward"),
        ("NCT", "sum"),
        ("NTC", "concat"),
        ("TDNC", "stack"),
    )
    for k, ((layout, direction), choice) in enumerate(zip(ways, _CHOICES, strict=True)):
        pair, sizes = (2,) * (k > 1), {"T": 4, "N": 3, "C": 5}
        x = draw.normal(*[sizes[letter] for letter in layout.replace("D", "")])
        shapes = (5, 8), (2, 8), (8,), (3, 2), (3, 2), (6,)
        wx, wr, bias, h0, c0, peepholes = (draw.normal(*pair, *shape) / 2 for shape in shapes)
        optional = [
            None if (j + k) % 4 == 3 else each
            for j, each in enumerate([bias, [2, 0, 4], h0, c0, peepholes])
        ]
        flags = {"return_sequences": k != 1, "return_last_h": k != 2}
        yield Sample(x, wx, wr, *optional, layout=layout, direction=direction, **choice, **flags)
    yield Sample(
        draw.normal(9, 40, 30), draw.normal(30, 148) / 5, draw.normal(37, 148) / 6, **_CHOICES[2]
    )


@reference("lstmLayer", samples=_layer_samples, integers=False, extremes=False)
def layer(x: Array, *inputs: Any, layout: str, direction: str, **arguments: Any) -> Any:
    flags = [arguments.pop(f"return_{what}") for what in ("sequences", "last_h", "last_c")]
    x, is_one_way = np.einsum(f"{layout.replace('D', '')}->TNC", x), direction.endswith("ward")
    lengths = np.full(x.shape[1], len(x)) if inputs[3] is None else inputs[3]
    results = []
    for d in range(2 - is_one_way):
        own = [each if each is None or is_one_way else each[d] for each in inputs[:3] + inputs[4:]]
        y = np.zeros((*x.shape[:2], len(own[1])))
        last = np.zeros((2, *y.shape[1:]))
        for n, length in enumerate(lengths):
            h, c = (last[0, n] * 0 if state is None else state[n] for state in own[3:5])
            last[:, n] = (h, c) if inputs[3] is None else 0
            for t in range(length)[:: -1 if d or direction == "backward" else 1]:
                last[:, n] = h, c = cell(x[t, n], own[0], own[1], own[2], h, c, own[5], **arguments)
                y[t, n] = h
        results.append((y, *last))
    ys, hs, cs = (np.array(each) for each in zip(*results, strict=True))
    if direction == "stack":
        y = np.stack(list(ys), 1)
    else:
        joined = np.concatenate(ys, -1) if direction == "concat" else ys.sum(0)
        y = np.einsum(f"TNC->{layout}", joined)
    return list(compress([y, *(each[0] if is_one_way else each for each in (hs, cs))], flags))


def _block_samples(draw: Draw, *steps: int) -> Iterator[Sample]:
    for k, layout in enumerate(["TNC", "NCT", "NTC"]):
        x = draw.normal(*steps, 3, 4)
        x = np.einsum(f"TNC->{layout}", x).copy() if steps else x
        inputs = (
            x,
            *draw.normal(2, 3, 5),
            draw.normal(9, 20) / 2,
            *draw.normal(3, 5),
            draw.normal(20),
        )
        arguments = {"peephole": k > 0, "forget_bias": k / 2, "cell_clip": k - 1.0}
        yield Sample(*steps, *inputs, **arguments, **{"layout": layout} if steps else {})


@reference("lstmBlockCell", samples=_block_samples, extremes=False)
def block_cell(
    x: Array,
    c: Array,
    h: Array,
    weights: Array,
    *vectors: Array,
    peephole: bool,
    forget_bias: float,
    cell_clip: float,
) -> Any:
    wi, wf, wo = (each * peephole for each in vectors[:3])
    zi, zg, zf, zo = np.split(np.hstack([x, h]) @ weights + vectors[3], 4, -1)
    i, g, f = sigmoid(zi + wi * c), np.tanh(zg), sigmoid(zf + wf * c + forget_bias)
    c = np.clip(f * c + i * g, -cell_clip, cell_clip) if cell_clip > 0 else f * c + i * g
    o = sigmoid(zo + wo * c)
    return [i, c, f, o, g, np.tanh(c), o * np.tanh(c)]


@reference("lstmBlock", samples=lambda draw: _block_samples(draw, 6), extremes=False)
def block(
    _: Any, x: Array, c: Array, h: Array, *weights: Array, layout: str, **arguments: Any
) -> Any:
    steps = []
    for row in np.einsum(f"{layout}->TNC", x):
        steps.append(block_cell(row, c, h, *weights, **arguments))
        c, h = steps[-1][1], steps[-1][6]
    return list(np.einsum(f"TkNC->k{layout}", np.array(steps)))
