"""Time declops beside its peers. A row's figure is the fastest peer's time over ours."""

import argparse
import collections
import multiprocessing
import os
import statistics
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import tqdm

from benchmarks.ceilings import headroom
from benchmarks.chart import save_chart
from benchmarks.row import LIBRARIES, Row, all_rows
from benchmarks.worker import Timing, time_library

Timings = dict[str, dict[str, Timing]]  # by row, then by library


def measure(rows: Sequence[Row], libraries: Sequence[str], rounds: int) -> Timings:
    """Each library's best of several rounds."""
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":  # they slow NumPy
        os.environ.pop(name, None)
    wanted = [name for name in libraries if any(name in row.libraries for row in rows)]
    best: Timings = collections.defaultdict(dict)
    for library in tqdm(wanted * rounds, unit="library", leave=False, disable=None):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            timings = process.submit(time_library, library, [row.title for row in rows]).result()
        for title, timing in timings.items():
            earlier = best[title].get(library, timing)
            best[title][library] = min(earlier, timing, key=lambda each: each.seconds)
    return best


def disagreeing(row: Row, timings: dict[str, Timing]) -> list[str]:
    """The libraries whose results are not those of the first."""
    expected = next(iter(timings.values())).excerpts[0]

    def agrees(outputs: list) -> bool:
        if [shape for shape, _ in outputs] != [shape for shape, _ in expected]:
            return False
        return row.tolerance is None or all(
            np.allclose(got, wanted, row.tolerance, row.tolerance * np.abs(wanted).mean())
            for (_, got), (_, wanted) in zip(outputs, expected, strict=True)
        )

    return [name for name, timing in timings.items() if not all(map(agrees, timing.excerpts))]


def _duration(seconds: float) -> str:
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


def report(
    rows: Sequence[Row], timings: Timings, libraries: Sequence[str]
) -> tuple[dict[str, list[float]], bool]:
    """Print a Markdown table for each group. Gives each group's ratios, and whether all agreed."""
    ratios, all_agree = collections.defaultdict(list), True
    for group in dict.fromkeys(row.group for row in rows):
        print(f"\n| {group} | {' | '.join(libraries)} | ratio | our rate |")
        print("|---" + "|--:" * (len(libraries) + 1) + "|---|")
        for row in (row for row in rows if row.group == group and timings[row.title]):
            if wrong := disagreeing(row, timings[row.title]):
                print(f"| {row.name} | the results of {', '.join(wrong)} differ |")
                all_agree = False
                continue
            seconds = {name: timing.seconds for name, timing in timings[row.title].items()}
            cells = [_duration(seconds[name]) if name in seconds else "" for name in libraries]
            ours, ratio = seconds.pop("declops", None), ""
            if ours and seconds:
                ratios[group].append(min(seconds.values()) / ours)
                ratio = f"{ratios[group][-1]:.2f}"
            rate = headroom(row, ours) if ours else ""
            print(f"| {row.name} | {' | '.join(cells)} | {ratio} | {rate} |")
        if group in ratios:
            mean = statistics.geometric_mean(ratios[group])
            print(f"\n{group}: geometric mean {mean:.2f}, worst row {min(ratios[group]):.2f}")
    return ratios, all_agree


def main() -> int:
    known = list(dict.fromkeys(row.group for row in all_rows()))
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(known)}; all if none")
    parser.add_argument("-k", dest="text", default="", help="only rows with this in their name")
    parser.add_argument("--sweep", action="store_true", help="the same jobs on many other shapes")
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=LIBRARIES)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--chart", type=Path, help="an image file to draw the ratios in")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(known):
        parser.error(f"there is no group {', '.join(unknown)}; choose from {', '.join(known)}")
    rows = all_rows(options.sweep)
    rows = [r for r in rows if r.group in (options.groups or known) and options.text in r.name]
    timings = measure(rows, options.libraries, options.rounds)
    ratios, all_agree = report(rows, timings, options.libraries)
    if options.chart and ratios:
        save_chart(ratios, options.chart)
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main())
