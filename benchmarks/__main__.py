"""Time declops beside its peers. A row's figure is the fastest peer's time over ours."""

import argparse
import contextlib
import os
import statistics
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks.ceilings import headroom
from benchmarks.chart import save_chart
from benchmarks.row import LIBRARIES, Row, all_rows
from benchmarks.worker import Excerpt, Worker


def _agree(got: Excerpt, expected: Excerpt, tolerance: float | None) -> bool:
    if [shape for shape, _ in got] != [shape for shape, _ in expected]:
        return False
    return tolerance is None or all(
        np.allclose(ours, theirs, tolerance, tolerance * np.abs(theirs).mean())
        for (_, ours), (_, theirs) in zip(got, expected, strict=True)
    )


def measure(row: Row, workers: Mapping[str, Worker], rounds: int) -> dict[str, float]:
    """Each library's best time of several rounds, provided that their results agree."""
    workers = {name: worker for name, worker in workers.items() if name in row.libraries}
    results = {name: worker.prepare(row.title) for name, worker in workers.items()}
    first = next(iter(results), "")
    for name, excerpts in results.items():
        if not all(_agree(each, results[first][0], row.tolerance) for each in excerpts):
            sys.exit(f"{row.title}: the results of {name} differ from those of {first}")
    times = [{name: worker.time() for name, worker in workers.items()} for _ in range(rounds)]
    return {name: min(each[name] for each in times) for name in workers}


def _duration(seconds: float) -> str:
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


def run_group(rows: Sequence[Row], workers: Mapping[str, Worker], rounds: int) -> list[float]:
    """Print the rows as a Markdown table, and give their ratios."""
    group, ratios = rows[0].group, []
    print(f"\n| {group} | {' | '.join(workers)} | ratio | our rate |")
    print("|---" + "|--:" * (len(workers) + 1) + "|---|")
    for row in rows:
        seconds = measure(row, workers, rounds)
        cells = [_duration(seconds[name]) if name in seconds else "" for name in workers]
        ours, ratio = seconds.pop("declops", None), ""
        if ours and seconds:
            ratios.append(min(seconds.values()) / ours)
            ratio = f"{ratios[-1]:.2f}"
        rate = headroom(row, ours) if ours else ""
        print(f"| {row.name} | {' | '.join(cells)} | {ratio} | {rate} |", flush=True)
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"\n{group}: geometric mean {mean:.2f}, worst row {min(ratios):.2f}")
    return ratios


def main() -> None:
    known = list(dict.fromkeys(row.group for row in all_rows()))
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(known)}; all if none")
    parser.add_argument("-k", dest="text", default="", help="only rows with this in their name")
    parser.add_argument("--sweep", action="store_true", help="the same jobs on many other shapes")
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=LIBRARIES)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chart", type=Path, help="an image file to draw the ratios in")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(known):
        parser.error(f"there is no group {', '.join(unknown)}; choose from {', '.join(known)}")
    rows = [row for row in all_rows(options.sweep) if options.text in row.name]
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":  # they slow NumPy
        os.environ.pop(name, None)
    ratios = {}
    with contextlib.ExitStack() as stack:
        workers = {n: stack.enter_context(contextlib.closing(Worker(n))) for n in options.libraries}
        for group in options.groups or known:
            if chosen := [row for row in rows if row.group == group]:
                ratios[group] = run_group(chosen, workers, options.rounds)
    if options.chart:
        save_chart({group: each for group, each in ratios.items() if each}, options.chart)


if __name__ == "__main__":
    main()
