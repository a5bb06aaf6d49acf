"""The first call of each program, which compiles it, beside JAX's. Run with
`python -m benchmarks.first_calls`."""

import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import declops
from benchmarks.groups.programs import ROWS
from benchmarks.peers import load


def first_call(library, place):
    """In a process that has compiled only `x + 1`, which starts the library up."""
    module, as_array = load(library)
    (declops.compile if library == "declops" else module.jit)(lambda x: x + 1)(as_array(np.ones(2)))
    row = ROWS[place]
    arrays = [as_array(x) for x in row.data(np.random.default_rng(0))]
    __import__("scipy.special" if library == "declops" else "jax.scipy.special")
    start = time.perf_counter()
    call = row.libraries[library](module, *arrays)  # which makes JAX's first call
    if library == "declops":
        call()
    return time.perf_counter() - start


def main():
    print("| first call | declops | jax | ratio |\n|---|--:|--:|--:|")
    ratios = []
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for place, row in enumerate(ROWS):
            ours, theirs = (
                min(pool.submit(first_call, library, place).result() for _ in range(3))
                for library in ("declops", "jax")
            )
            ratios.append(theirs / ours)
            print(
                f"| {row.name} | {ours * 1e3:.1f} ms | {theirs * 1e3:.0f} ms | {ratios[-1]:.1f} |"
            )
    print(f"\ngeometric mean {statistics.geometric_mean(ratios):.1f}")


if __name__ == "__main__":
    main()
