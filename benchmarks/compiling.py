"""What compiling costs. Run with `python -m benchmarks.compiling`."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

import declops
from benchmarks.timing import seconds_per_call
from declops import ops


def _read_only(rng, *shape):
    array = rng.standard_normal(shape, np.float32)
    array *= shape[0] ** -0.5  # in place, so that no copy counts towards the peak of memory
    array.flags.writeable = False
    return array


def _layer_weights(rng, width):
    shapes = dict.fromkeys("qkvo", (width, width))
    shapes |= {"up": (width, 4 * width), "down": (4 * width, width)}
    layer = {name: [_read_only(rng, *s), _read_only(rng, s[1])] for name, s in shapes.items()}
    return layer | {name: [_read_only(rng, width), _read_only(rng, width)] for name in ("n1", "n2")}


def _norm(x, scale, shift):
    centred = x - x.mean(-1, keepdims=True)
    return centred / ops.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-12) * scale + shift


def _layer(x, weights, heads):
    def dense(name, x):
        w, b = weights[name]
        return ops.matmul(x, w) + b

    q, k, v = (dense(name, x).reshape(len(x), heads, -1).transpose(1, 0, 2) for name in "qkv")
    scores = ops.softmax(ops.matmul(q, k.mT) * q.shape[-1] ** -0.5)
    mixed = ops.matmul(scores, v).transpose(1, 0, 2).reshape(x.shape)
    x = _norm(x + dense("o", mixed), *weights["n1"])
    return _norm(x + dense("down", ops.gelu(dense("up", x))), *weights["n2"])


def _layers(layers, x, heads=12):
    for weights in layers:
        x = _layer(x, weights, heads)
    return x


def encoder(is_compiled):
    """Seconds for 200 sentences from a cold start, and the peak of memory over the weights."""
    rng = np.random.default_rng(0)
    words, places = _read_only(rng, 30522, 384), _read_only(rng, 512, 384)
    layers = [_layer_weights(rng, 384) for _ in range(6)]
    sizes = []
    declops.tree_map(lambda w: sizes.append(w.nbytes), [words, places, layers])
    sentences = [rng.integers(len(words), size=n) for n in rng.integers(4, 129, 200)]

    def encode(tokens):
        return _layers(layers, ops.gather(words, tokens) + places[: len(tokens)]).mean(0)

    start = time.perf_counter()
    function = declops.compile(encode) if is_compiled else encode
    for tokens in sentences:
        function(tokens)
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.perf_counter() - start, peak / sum(sizes)


def compiling(depth, with_gradient):
    """The nodes of a graph of so many layers, and the seconds for each until its first result."""
    rng = np.random.default_rng(0)
    layers, x = [_layer_weights(rng, 24) for _ in range(depth)], _read_only(rng, 5, 24)
    if with_gradient:
        function, arguments = declops.grad(lambda w, x: _layers(w, x).sum()), [layers, x]
    else:
        function, arguments = partial(_layers, layers), [x]
    declops.compile(declops.grad(lambda x: _layers(layers[:1], x).sum()))(x[:2])  # imports the ops
    compiled, start = declops.compile(function), time.perf_counter()
    compiled(*arguments)
    seconds = time.perf_counter() - start
    nodes = str(compiled.graph(*arguments)).count(" = ")
    return nodes, seconds / nodes


def checks(count):
    """The seconds of a small call that can reach so many read-only arrays in a list."""
    arrays, x = [_read_only(np.random.default_rng(0), 4) for _ in range(count + 1)], np.ones(4, "f")
    return seconds_per_call(partial(declops.compile(lambda x: x * arrays[0]), x))


def cache_write(rows):
    def append(cache, row, position):
        cache[:, position] = row

    cache, row = np.zeros((8, rows, 64), np.float32), np.ones((8, 64), np.float32)
    return seconds_per_call(partial(declops.compile(append), cache, row, np.array(3)))


def loop_turn(turns=10_000):
    @declops.compile
    def iterate(x, n):
        return ops.While(lambda k, x: k < n, lambda k, x: (k + 1, ops.tanh(x) + 0.5), 0, x)

    return seconds_per_call(partial(iterate, np.ones(16, np.float32), turns)) / turns


def main():
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as processes:

        def alone(function, *arguments):
            return processes.submit(function, *arguments).result()

        for name, is_compiled in ("plain", False), ("compiled", True):
            seconds, memory = min(alone(encoder, is_compiled) for _ in range(3))
            print(f"encoder, {name}: {seconds:.2f} s, {memory:.2f} times its weights in memory")
        for name, with_gradient, depths in (
            ("layers", False, [24, 240]),
            ("gradient", True, [8, 80]),
        ):
            for depth in depths:
                nodes, seconds = min(alone(compiling, depth, with_gradient) for _ in range(3))
                print(f"compiling {name}, {nodes} nodes: {seconds * 1e6:.0f} µs each")
    few, many = checks(0), checks(1000)
    print(
        f"a small call: {few * 1e6:.1f} µs, and {(many - few) * 1e3:.3f} µs for each outside array"
    )
    for rows in 64, 65536:
        print(f"writing a row into a cache of {rows}: {cache_write(rows) * 1e6:.1f} µs")
    print(f"a turn of a loop: {loop_turn() * 1e6:.2f} µs")


if __name__ == "__main__":
    main()
