"""Times one library, in a process of its own, because idle thread pools spin."""

import gc
import itertools
import statistics
import time
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from benchmarks import peers
from benchmarks.row import Variant, all_rows

BATCH_SECONDS = 0.015
BATCHES = 7


class Timing(NamedTuple):
    seconds: float
    excerpts: list[list[tuple[tuple[int, ...], Any]]]  # each variant's outputs: shape, some values


def _batch(call: Callable[[], Any], repeats: int) -> float:
    start = time.perf_counter()
    for _ in itertools.repeat(None, repeats):
        call()
    return (time.perf_counter() - start) / repeats


def seconds_per_call(call: Callable[[], Any]) -> float:
    repeats = 1
    _batch(call, 2)
    while (estimate := _batch(call, repeats)) * repeats < BATCH_SECONDS / 2:
        repeats *= 4
    repeats = max(1, round(BATCH_SECONDS / estimate))
    return statistics.median(_batch(call, repeats) for _ in range(BATCHES))


def _excerpt(result: Any) -> list[tuple[tuple[int, ...], Any]]:
    outputs = [np.asarray(y) for y in (result if isinstance(result, list | tuple) else [result])]
    chosen = np.random.default_rng(0).random(4096)
    return [(y.shape, y.flat[(chosen * y.size).astype(int)].astype(float)) for y in outputs]


def time_library(library: str, titles: Collection[str]) -> dict[str, Timing]:
    module, own_array = peers.load(library)
    timings = {}
    for row in {row.title: row for row in all_rows() + all_rows(sweep=True)}.values():
        if row.title in titles and library in row.libraries:
            arrays = map(own_array, row.data(np.random.default_rng(0)))
            made = row.libraries[library](module, *arrays)
            listed = made if isinstance(made, list) else [made]
            variants = [each if isinstance(each, Variant) else Variant(each) for each in listed]
            excerpts = [_excerpt(variant.view(variant.call())) for variant in variants]
            seconds = min(seconds_per_call(variant.call) for variant in variants)
            timings[row.title] = Timing(seconds, excerpts)
            del made, listed, variants
            gc.collect()  # ends this row's ONNX session, and its threads
    return timings
