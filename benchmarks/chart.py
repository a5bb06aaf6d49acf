"""The ratios of a run as a chart: a line for each group, with a dot for each row."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path


def save_chart(ratios: Mapping[str, Sequence[float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7.5, 1.2 + 0.33 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    for line, found in enumerate(ratios.values()):
        rows = axes.scatter(found, [line] * len(found), 22, "#1f77b4", alpha=0.55, linewidths=0)
        mean = axes.scatter(statistics.geometric_mean(found), line, 170, "#d95f02", marker="|")
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log")
    ticks = [0.7, 1, 1.5, 2, 3, 5, 10, 20]
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    axes.set_yticks(range(len(ratios)), ratios)
    axes.invert_yaxis()
    axes.grid(alpha=0.2)
    axes.set_xlabel("the fastest peer's time over ours; right of 1, declops is ahead")
    figure.legend([rows, mean], ["a row", "geometric mean"], loc="outside upper right", ncols=2)
    figure.savefig(path, dpi=110)
