"""The compiled code: the runtime, and the best build of the kernels that this CPU can run."""

import ctypes
import functools
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

try:
    from declops.native import _glue as glue
    from declops.native import _runtime
except ImportError as error:
    raise ImportError(
        f"declops is not built in {Path(__file__).parents[2]}. Run `make build` there and use its "
        ".venv, or run `pip install .` there and import declops from another folder."
    ) from error

__all__ = ["glue"]

ffi, lib = _runtime.ffi, _runtime.lib

ISAS = "baseline", "neon", "avx2", "avx512"
MAX_THREADS: int = lib.MAX_THREADS
L2_BYTES: int = lib.declops_l2_bytes()
LIBRARY_SUFFIX = ".dll" if sys.platform == "win32" else ".so"


def _library_path(name: str) -> Path:
    return Path(glue.__file__).with_name(f"libkernels_{name}{LIBRARY_SUFFIX}")


def available_isas() -> list[str]:
    """The instruction sets that were built and that this CPU has, from worst to best."""
    return [n for n in ISAS if lib.declops_cpu_supports(n.encode()) and _library_path(n).exists()]


def _choose_isa() -> str:
    limit = os.environ.get("DECLOPS_ISA", "").strip().lower() or ISAS[-1]
    if limit not in ISAS:
        raise ImportError(f"DECLOPS_ISA must be one of {', '.join(ISAS)}, not {limit!r}")
    allowed = [name for name in available_isas() if ISAS.index(name) <= ISAS.index(limit)]
    if not allowed:
        raise ImportError(f"this build of declops has no kernels for this CPU up to {limit}")
    return allowed[-1]


isa = _choose_isa()
try:
    _kernels = ctypes.CDLL(str(_library_path(isa)))
except OSError as error:
    raise ImportError(str(error)) from error


class Symbol(NamedTuple):
    """A kernel or a formula, as `KERNEL` or `ROW` exports it."""

    address: int
    signature: str


def symbol_in(library: ctypes.CDLL, name: str) -> Symbol | None:
    try:
        found = ffi.cast("Export *", ctypes.addressof(ctypes.c_char.in_dll(library, name)))
    except ValueError:
        return None
    return Symbol(found.address, ffi.string(found.signature).decode())


@functools.cache
def find_symbol(name: str) -> Symbol:
    if symbol := symbol_in(_kernels, name):
        return symbol
    raise LookupError(f"the kernels have no {name}")


@functools.cache
def constants(group: str, element: str = "f32") -> SimpleNamespace:
    """Those that `EXPORT(group, ...)` lists in C, as compiled for this type of element."""
    address, listed = find_symbol(f"constants_{group}_{element}")
    values = ffi.cast("const int64_t *", address)
    return SimpleNamespace(**{name: values[k] for k, name in enumerate(listed.split(", "))})


vector_bytes: int = constants("target", "u8").VECTOR_BYTES
# Whether the kernels and this CPU both have the dot products of four bytes.
has_vnni = bool(constants("panels").MAY_USE_VNNI & lib.declops_cpu_supports(f"{isa}+vnni".encode()))
