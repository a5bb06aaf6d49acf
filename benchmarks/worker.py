"""Each library runs in a process of its own, which is stopped between its turns: idle pools spin.

That lets the libraries take turns at one row within a second, and so meet the same load from
whatever else shares the machine.
"""

import gc
import multiprocessing
import os
import signal
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

from benchmarks import peers
from benchmarks.row import Variant, all_rows
from benchmarks.timing import seconds_per_call

Excerpt = list[tuple[tuple[int, ...], Any]]  # each output's shape, and some of its values

_variants: list[Variant] = []  # in a worker, those of the present row


def _excerpt(result: Any) -> Excerpt:
    outputs = [np.asarray(y) for y in (result if isinstance(result, list | tuple) else [result])]
    chosen = np.random.default_rng(0).random(4096)
    return [(y.shape, y.flat[(chosen * y.size).astype(int)].astype(float)) for y in outputs]


def _prepare(library: str, title: str) -> list[Excerpt]:
    _variants.clear()
    gc.collect()  # ends the last row's ONNX session, and its threads
    module, own_array = peers.load(library)
    row = next(row for row in all_rows() + all_rows(sweep=True) if row.title == title)
    made = row.libraries[library](module, *map(own_array, row.data(np.random.default_rng(0))))
    for each in made if isinstance(made, list) else [made]:
        _variants.append(each if isinstance(each, Variant) else Variant(each))
    return [_excerpt(variant.view(variant.call())) for variant in _variants]


def _time() -> float:
    return min(seconds_per_call(variant.call) for variant in _variants)


class Worker:
    def __init__(self, library: str) -> None:
        self._library = library
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._pid = self._process.submit(os.getpid).result()

    def _turn(self, function: Callable[..., Any], *arguments: Any) -> Any:
        os.kill(self._pid, signal.SIGCONT)
        result = self._process.submit(function, *arguments).result()
        os.kill(self._pid, signal.SIGSTOP)
        return result

    def prepare(self, title: str) -> list[Excerpt]:
        """Set up the row of this title. Gives the results of each of its variants."""
        return self._turn(_prepare, self._library, title)

    def time(self) -> float:
        """Seconds for a call of the row's fastest variant."""
        return self._turn(_time)

    def close(self) -> None:
        os.kill(self._pid, signal.SIGCONT)
        self._process.shutdown()
