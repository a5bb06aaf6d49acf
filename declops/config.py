"""The number of threads, and a report of how declops is set up."""

import numbers
import os
import platform

import numpy as np

from declops import native

__version__ = "0.1.0"

MAX_THREADS = 256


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


def _default_threads() -> int:
    if chosen := os.environ.get("DECLOPS_NUM_THREADS", "").strip():
        if not chosen.isdecimal() or int(chosen) < 1:
            raise ImportError(f"DECLOPS_NUM_THREADS must be a positive integer, not {chosen!r}")
        return int(chosen)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


set_num_threads(min(_default_threads(), MAX_THREADS))
