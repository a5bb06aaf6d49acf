"""Building a user's C code for the instruction set in use, and keeping the library for next time.

A library lies at `<cache>/kernels/<digest of what went in>/<digest of its bytes>.so`. It is built
elsewhere and renamed into place, so builders need no lock, and a damaged file is never loaded.
"""

import contextlib
import ctypes
import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from declops import native

_INCLUDE = Path(__file__).with_name("include")
_RUNTIME_NAMES = {"darwin": "libdeclops_runtime.dylib", "win32": "declops_runtime.lib"}
# In an editable install the binaries are not beside the sources.
_RUNTIME = Path(native.glue.__file__).with_name(
    _RUNTIME_NAMES.get(sys.platform, "libdeclops_runtime.so")
)
_BUILD_FLAGS = ("-std=gnu11", "-O3", "-fvisibility=hidden", "-shared", "-Wno-psabi")
if sys.platform == "win32":
    _COMPILERS, _TO_INSTALL, _LINKING = ["clang"], "Clang, such as llvm-mingw", []
else:
    _COMPILERS, _TO_INSTALL, _LINKING = ["cc", "gcc", "clang"], "GCC 11+ or Clang", ["-fPIC", "-lm"]
# Older compilers only warn of these, and each ends in a crash or in garbage.
_ERRORS = ("implicit-function-declaration", "incompatible-pointer-types", "return-type")
_QUOTED_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*"([^"\n]+)"', re.MULTILINE)
_ABANDONED_SECONDS = 24 * 3600


class BuildError(Exception):
    """The code could not be built or loaded."""


class Code(NamedTuple):
    """C source. Its headers lie beside `file`, in which it starts at `line` if that is known."""

    text: bytes
    file: Path | None = None
    line: int | None = None


def load(code: Code, element: str) -> ctypes.CDLL:
    """A library of `code` with T as `element`. It is never unloaded."""
    command = [*_compiler(), *_flags(), f"-DELEMENT={element}"]
    if "-Ofast" in command:  # which our -O3 would hide from the check in target.h
        raise BuildError("declops cannot be compiled with fast-math; remove -Ofast from CC")
    try:
        folder = _cache_folder() / _key(code, command)
        path = _intact_library(folder) or _build(code, command, folder)
    except OSError as error:
        hint = "CC names the compiler, and DECLOPS_CACHE_DIR the folder to build in"
        raise BuildError(f"{error} ({hint})") from error
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise BuildError(str(error)) from error


def _compiler() -> list[str]:
    chosen = os.environ.get("CC", "").strip().replace(os.sep, "/")
    name, *options = [chosen] if shutil.which(chosen) else shlex.split(chosen) or [""]
    for candidate in [name] if chosen else _COMPILERS:
        if path := shutil.which(candidate):
            return [os.path.abspath(path), *options]
    sought = f"CC is {chosen!r}, which was not found" if chosen else "none was found on the PATH"
    raise BuildError(f"a C compiler is needed, but {sought}; install {_TO_INSTALL}, or set CC")


def _flags() -> list[str]:
    lines = Path(__file__).with_name("flags.txt").read_text().splitlines()
    wanted = [line.split()[1:] for line in lines if line.startswith(("all:", f"{native.isa}:"))]
    shared = [flag for flags in wanted for flag in flags]
    return [*_BUILD_FLAGS, *(f"-Werror={error}" for error in _ERRORS), *shared]


def _cache_folder() -> Path:
    """The folder of the libraries. Whoever can write to it can run code as this user."""
    xdg = os.environ.get("XDG_CACHE_HOME", "")
    caches = xdg if os.path.isabs(xdg) else os.path.expanduser("~/.cache")
    root = Path(os.environ.get("DECLOPS_CACHE_DIR") or Path(caches, "declops")).absolute()
    root.mkdir(0o700, parents=True, exist_ok=True)
    folder = root / "kernels"
    folder.mkdir(0o700, exist_ok=True)
    status = folder.stat()
    # Windows has no such bits, and there mkdir gives the folder to its owner alone.
    if sys.platform != "win32" and (status.st_uid != os.geteuid() or status.st_mode & 0o022):
        raise PermissionError(f"{folder} must belong to you, and only you may write to it")
    return folder


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _key(code: Code, command: list[str]) -> str:
    compiler = Path(command[0]).resolve()
    installed = compiler.stat()
    headers = {path: path.read_bytes() for path in sorted(_INCLUDE.rglob("*.h"))}
    if code.file:
        _add_own_headers(code.text, code.file.parent, headers)
    parts = (
        (code.text, *headers.values()),
        (command, compiler, installed.st_size, installed.st_mtime_ns),
        (sys.platform, platform.machine(), platform.libc_ver(), native.isa),
    )
    return _digest(repr(parts).encode())


def _add_own_headers(text: bytes, folder: Path, headers: dict[Path, bytes], *others: Path) -> None:
    """Follow each `#include "..."` as the compiler does: beside its file, then the source."""
    others = others or (folder,)
    for name in map(os.fsdecode, _QUOTED_INCLUDE.findall(text)):
        found = [place / name for place in (folder, *others) if (place / name).is_file()]
        if found and (path := found[0].resolve()) not in headers:
            headers[path] = path.read_bytes()
            _add_own_headers(headers[path], found[0].parent, headers, *others)


def _intact_library(folder: Path) -> Path | None:
    libraries = folder.glob(f"*{native.LIBRARY_SUFFIX}")
    return next((path for path in libraries if _digest(path.read_bytes()) == path.stem), None)


def _build(code: Code, command: list[str], folder: Path) -> Path:
    _remove_abandoned(folder.parent)
    with tempfile.TemporaryDirectory(prefix="building-", dir=folder.parent) as workshop:
        Path(workshop, "source.c").write_bytes(_line_directive(code) + code.text)
        search = ["-I", str(_INCLUDE), *(["-iquote", str(code.file.parent)] if code.file else [])]
        # The library asks for the runtime by name, and so gets the one that is loaded already.
        built = Path(workshop, f"library{native.LIBRARY_SUFFIX}")
        files = ["-include", "declops.h", "source.c", str(_RUNTIME), *_LINKING, "-o", built.name]
        done = subprocess.run(
            [*command, *search, *files],
            cwd=workshop,
            env=os.environ | {"TMPDIR": workshop},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        if done.returncode:
            output = done.stdout.decode(errors="replace").rstrip()
            raise BuildError(f"{command[0]} ended with status {done.returncode}\n{output}")
        built.chmod(0o700)
        folder.mkdir(0o700, exist_ok=True)
        path = folder / f"{_digest(built.read_bytes())}{built.suffix}"
        # Windows cannot replace the same library while another builder has it loaded.
        return _intact_library(folder) or built.replace(path)


def _line_directive(code: Code) -> bytes:
    if code.file is None or code.line is None:
        return b""
    escaped = b"".join(b"\\%03o" % byte for byte in os.fsencode(code.file))
    return b'#line %d "%s"\n' % (code.line, escaped)


def _remove_abandoned(cache: Path) -> None:
    """What builders left behind when they were killed."""
    for workshop in cache.glob("building-*"):
        with contextlib.suppress(OSError):
            if workshop.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                shutil.rmtree(workshop)
