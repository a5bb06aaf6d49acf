"""Statistics of more data than the workers can hold.

Two workers of 400 MB push generated rows through a dense layer and a softmax. No array is ever
whole, and the results are checked against what the distribution says they must be.
"""

import argparse
import sys
import time

import dask
import dask.array as da
import numpy as np
import psutil
from distributed import Client

from declops import ops

FEATURES, CLASSES, CHUNK_ROWS = 256, 10, 16_384  # a chunk is 17 MB
MEAN = 1000.0  # far from 0, where the textbook formula for a float32 variance has no digit right


def peak_megabytes():
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 1e6
    import resource  # Windows has none

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 * (1 if sys.platform == "darwin" else 1024)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gigabytes", nargs="?", type=float, default=3.0)
    gigabytes = parser.parse_args().gigabytes
    if not 0.001 <= gigabytes <= 1000:
        parser.error("gigabytes must be from 0.001 to 1000")

    shape = int(gigabytes * 1e9) // (4 * FEATURES), FEATURES
    uniform = da.random.default_rng(0).random(shape, np.float32, chunks=(CHUNK_ROWS, FEATURES))
    weights = np.linalg.qr(np.random.default_rng(0).normal(size=(FEATURES, CLASSES)))[0]

    centred = ops.subtract(uniform, 0.5)
    mean, variance = ops.moments(ops.add(centred, MEAN), axis=0)
    probabilities = ops.softmax(ops.matmul(centred, weights.astype(np.float32)), axis=1)
    shares = ops.reduce_mean(probabilities, axis=0)
    gram = ops.matmul(centred, centred, transpose_x=True)  # summed over the chunks of rows

    workers = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "400MB"}
    with Client(host="127.0.0.1", dashboard_address=None, **workers) as client:
        start = time.perf_counter()
        mean, variance, shares, gram = dask.compute(mean, variance, shares, gram)
        seconds = time.perf_counter() - start
        peaks = client.run(peak_megabytes).values()

    print(f"{uniform.nbytes / 1e9:.1f} GB in {uniform.npartitions} chunks took {seconds:.1f} s")
    print("the workers' peak memory:", " and ".join(f"{peak:.0f} MB" for peak in peaks))
    noise = 5 / np.sqrt(shape[0])
    for name, found, expected in [
        ("means", mean, MEAN),
        ("variances", variance, 1 / 12),
        ("shares of the classes", shares, 1 / CLASSES),
        ("covariances", gram / shape[0], np.eye(FEATURES) / 12),
    ]:
        error = np.abs(found - expected).max()
        print(f"{name} are within {error:.1e} of their expected values")
        assert error < noise


if __name__ == "__main__":
    main()
