"""The number of threads, and a report of how declops is set up."""

import contextlib
import math
import numbers
import os
import platform
from pathlib import Path

import numpy as np

from declops import native
from declops.native import MAX_THREADS

__version__ = "0.2.0"


def set_num_threads(count: int) -> None:
    """Use at most `count` threads in a call. No result depends on it."""
    if not isinstance(count, numbers.Integral) or not 1 <= count <= MAX_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {MAX_THREADS}, not {count!r}")
    native.lib.declops_set_threads(int(count))


def get_num_threads() -> int:
    """The most threads that a call uses."""
    return int(native.lib.declops_get_threads())


def show_config() -> None:
    """Print the version, the instruction set and the number of threads."""
    print(f"declops {__version__}")
    print(f"instruction set: {native.isa} (available: {', '.join(native.available_isas())})")
    print(f"threads: {get_num_threads()}")
    print(f"Python {platform.python_version()}, NumPy {np.__version__}, {platform.machine()}")


def _quota_in(group: Path) -> float:
    """The CPUs' worth of time that one control group allows, in version 2's files or 1's."""
    for names in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:
        with contextlib.suppress(OSError, ValueError):  # no such file, or a quota of "max"
            quota, period = map(int, " ".join((group / n).read_text() for n in names).split())
            if quota > 0 and period > 0:
                return quota / period
    return math.inf


def _cpu_mounts(root: Path) -> list[Path]:
    """Version 1 names a mount by its controllers, not always in the order that /proc lists them."""
    return [path for path in root.glob("sys/fs/cgroup/*cpu*") if "cpu" in path.name.split(",")]


def _cpu_quota(root: Path = Path("/")) -> float:
    """The least quota among this process's control groups and their ancestors."""
    try:
        lines = (root / "proc/self/cgroup").read_text(errors="surrogateescape").splitlines()
    except OSError:
        return math.inf
    groups = []
    for line in lines:
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or "cpu" in controllers.split(","):
            # A container may see its own group at the top of the mount, whatever the path says.
            own = Path(path.lstrip("/"))
            mounts = _cpu_mounts(root) if controllers else [root / "sys/fs/cgroup"]
            groups += [mount / each for mount in mounts for each in (own, *own.parents)]
    return min(map(_quota_in, groups), default=math.inf)


def _default_threads() -> int:
    if chosen := os.environ.get("DECLOPS_NUM_THREADS", "").strip():
        if not chosen.isdecimal() or int(chosen) < 1:
            raise ImportError(f"DECLOPS_NUM_THREADS must be a positive integer, not {chosen!r}")
        return int(chosen)
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # OpenMP's variable has a count for each level of nesting. A bad one is not ours to refuse.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    wanted = int(outermost) if outermost.isdecimal() else 0
    return math.ceil(min(cpus, wanted or cpus, _cpu_quota()))


set_num_threads(min(_default_threads(), MAX_THREADS))
# NumPy has read NUMPY_MADVISE_HUGEPAGE, and documents this way to ask for the outcome.
native.lib.declops_advise_huge_pages(np._core.multiarray._get_madvise_hugepage())  # type: ignore[attr-defined]
