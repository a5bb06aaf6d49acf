"""The time that a call takes."""

import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

BATCH_SECONDS = 0.015
BATCHES = 5
# A call this slow is far from being the fastest peer, or is steady enough with fewer batches.
SLOW_SECONDS, SLOW_BATCHES = 0.06, 3


def _batch(call: Callable[[], Any], repeats: int) -> float:
    start = time.perf_counter()
    for _ in itertools.repeat(None, repeats):
        call()
    return (time.perf_counter() - start) / repeats


def seconds_per_call(call: Callable[[], Any]) -> float:
    repeats = 1
    call()
    while (estimate := _batch(call, repeats)) * repeats < BATCH_SECONDS / 2:
        repeats *= 4
    repeats = max(1, round(BATCH_SECONDS / estimate))
    batches = SLOW_BATCHES if estimate > SLOW_SECONDS else BATCHES
    return statistics.median(_batch(call, repeats) for _ in range(batches))
