"""How time and peak memory grow at ten times the work. Run with `python -m benchmarks.growth`."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.memory import resident_bytes
from benchmarks.timing import seconds_per_call
from declops import ops

_rng = np.random.default_rng(0)


def _normal(*shape: int) -> Any:
    return _rng.standard_normal(shape, np.float32)


def _images(batch: int) -> Any:
    return _normal(batch, 56, 56, 64).transpose(0, 3, 1, 2)


# Each makes a call for k times the usual work.
JOBS: dict[str, Callable[[int], Callable[[], Any]]] = {
    "sigmoid, 2^24": lambda k: partial(ops.sigmoid, _normal(k << 24)),
    "softmax, 4096x1000": lambda k: partial(ops.softmax, _normal(4096 * k, 1000)),
    "cumsum, 4096x1000": lambda k: partial(ops.cumsum, _normal(4096 * k, 1000), axis=0),
    "reduce_sum, 2048x1024": lambda k: partial(ops.reduce_sum, _normal(2048 * k, 1024), axis=0),
    "top_k, 2048x1024": lambda k: partial(ops.top_k, _normal(2048, 1024 * k), k=10),
    "matmul, 1024^3": lambda k: partial(ops.matmul, *_normal(2, *[round(1024 * k ** (1 / 3))] * 2)),
    "convolution_forward, 8x64x56x56": lambda k: partial(
        ops.convolution_forward, _images(8 * k), _normal(64, 64, 3, 3), padding=1
    ),
    "convolution_backward_weights, the same": lambda k: partial(
        ops.convolution_backward_weights, _images(8 * k), _images(8 * k), kernel_size=3, padding=1
    ),
    "lstm_forward, 50x64x256": lambda k: partial(
        ops.lstm_forward, _normal(50 * k, 64, 256), *_normal(2, 1, 1, 256, 4, 256) / 16
    ),
}


def measure(name: str, factor: int) -> tuple[float, int]:
    """Seconds, and the bytes by which calls raise the peak of resident memory over the inputs."""
    call = JOBS[name](factor)
    before = resident_bytes()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    seconds = seconds_per_call(call)
    return seconds, resident_bytes(peak=True) - before


def main() -> None:
    print("| job | time | at 10 times | growth | memory | at 10 times |\n|---" + "|--:" * 5 + "|")
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as processes:
        for name in JOBS:
            (usual, memory), (large, more) = processes.map(measure, [name] * 2, [1, 10])
            times = f"{usual * 1e3:.2f} ms | {large * 1e3:.1f} ms | {large / usual:.1f}"
            print(f"| {name} | {times} | {memory / 2**20:.0f} MiB | {more / 2**20:.0f} MiB |")


if __name__ == "__main__":
    main()
