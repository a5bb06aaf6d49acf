"""Loading MiniLM's ONNX file and running 200 sentences of 4 to 128 tokens, in a new process."""

import importlib
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.groups.onnx_models import ENGINES, minilm, sentences
from benchmarks.memory import resident_bytes

ROUNDS = 3


def _measure(library, path):
    importlib.import_module("declops.onnx" if library == "declops" else library)
    rng = np.random.default_rng(0)
    stream = [sentences(rng, 1, length) for length in rng.integers(4, 129, 200)]
    start = time.perf_counter()
    names, run = ENGINES[library](path)
    for arrays in stream:
        run(dict(zip(names, arrays, strict=True)))
    seconds = time.perf_counter() - start
    return seconds, resident_bytes()


def main():
    path, best = minilm(), {}
    for library in [*ENGINES] * ROUNDS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            found = process.submit(_measure, library, path).result()
        best[library] = min(best.get(library, found), found)
    print("| | time | resident |\n|---|--:|--:|")
    for library, (seconds, resident) in best.items():
        print(f"| {library} | {seconds:.2f} s | {resident / 1e6:.0f} MB |")


if __name__ == "__main__":
    main()
