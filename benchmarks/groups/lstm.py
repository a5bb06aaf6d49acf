"""One LSTM layer in inference, from a stream's single step to a batch of long sequences."""

from functools import partial

import numpy as np

from benchmarks.peers import jitted, onnx_graph
from benchmarks.row import Row, Variant, read_only


def _data(steps, batch, inputs, cells, rng):
    """The weights are scaled as a model's are. Larger ones make the recurrence chaotic, and then
    no two libraries agree."""
    shapes = (inputs, 4, cells), (cells, 4, cells), (4, cells)
    weights = [rng.standard_normal((1, 1, *shape), "float32") / cells**0.5 for shape in shapes]
    return [rng.standard_normal((steps, batch, inputs), "float32"), *weights]


def _sequence(result):
    return result[0]


def _declops(ops, x, *weights):
    import declops

    weights = list(map(read_only, weights))
    compiled = declops.compile(lambda x: tuple(ops.lstm_forward(x, *weights)))
    calls = partial(ops.lstm_forward, x, *weights), partial(compiled, x)
    return [Variant(call, _sequence) for call in calls]


def _torch(torch, x, w, u, b):
    layer = torch.nn.LSTM(x.shape[-1], b.shape[-1]).eval()
    layer.weight_ih_l0.copy_(w[0, 0].flatten(1).T)
    layer.weight_hh_l0.copy_(u[0, 0].flatten(1).T)
    layer.bias_ih_l0.copy_(b.flatten())
    layer.bias_hh_l0.zero_()
    return Variant(partial(layer, x), _sequence)


def _onnxruntime(_, x, w, u, b):
    def by_gate(a):  # its order is i, o, f, g
        return a[0][..., [0, 3, 1, 2], :].reshape(*a.shape[1:-2], -1)

    bias = np.concatenate([by_gate(b), np.zeros_like(by_gate(b))], -1)
    constants = {"w": by_gate(w).mT, "u": by_gate(u).mT, "b": bias}
    node = "LSTM", ["x", *constants], ["y", "h", "c"], {"hidden_size": b.shape[-1]}
    return Variant(onnx_graph([node], {"x": x}, constants, node[2]), lambda found: found[0][:, 0])


def _cell(sigmoid, tanh, z, c):
    i, f, g, o = (z[:, k * c.shape[1] : (k + 1) * c.shape[1]] for k in range(4))
    c = sigmoid(f) * c + sigmoid(i) * tanh(g)
    return sigmoid(o) * tanh(c), c


def _jax(jax, x, w, u, b):
    w, u, b = w.reshape(-1, b.size), u.reshape(-1, b.size), b.ravel()
    zeros = jax.numpy.zeros((x.shape[1], len(u)), x.dtype)

    def run(w, u, b, x):
        def step(state, z):
            h, c = _cell(jax.nn.sigmoid, jax.numpy.tanh, z + state[0] @ u, state[1])
            return (h, c), h

        return jax.lax.scan(step, (zeros, zeros), x @ w + b)[::-1]

    calls = jitted(run, w, u, b, x), jitted(partial(run, w, u, b), x)
    return [Variant(call, _sequence) for call in calls]


def _numpy(_, x, w, u, b):
    from scipy.special import expit

    w, u, b = w.reshape(-1, b.size), u.reshape(-1, b.size), b.ravel()

    def run():
        y = np.empty((*x.shape[:2], len(u)), x.dtype)
        h = c = np.zeros(y.shape[1:], x.dtype)
        for t, z in enumerate((x.reshape(-1, len(w)) @ w + b).reshape(*x.shape[:2], -1)):
            y[t], c = h, c = _cell(expit, np.tanh, z + h @ u, c)
        return y

    return run


def _row(steps: int, batch: int, inputs: int, cells: int) -> Row:
    return Row(
        "lstm",
        f"{steps} steps of {batch}x{inputs} to {cells}",
        partial(_data, steps, batch, inputs, cells),
        flops=8 * steps * batch * (inputs + cells) * cells,
        declops=_declops,
        torch=_torch,
        onnxruntime=_onnxruntime,
        jax=_jax,
        numpy=_numpy,
    )


ROWS = [
    _row(629, 1, 128, 128),
    _row(1, 1, 128, 128),
    _row(50, 64, 256, 256),
    _row(25, 16, 512, 512),
]
SWEEP = [
    _row(300, 1, 40, 64),
    _row(200, 1, 300, 300),
    _row(1, 1, 512, 512),
    _row(1, 8, 100, 100),
    _row(100, 4, 80, 200),
    _row(35, 20, 650, 650),
    _row(64, 32, 128, 128),
    _row(30, 128, 77, 333),
    _row(10, 16, 1024, 1024),
]
