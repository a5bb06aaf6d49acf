"""A user's C code, and the calls of it that a planner can make."""

import ctypes
import linecache
import os
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike

from declops import native, planning
from declops.base.dtypes import as_dtype
from declops.base.errors import OpError, Status
from declops.native import compiling
from declops.planning import Tensor
from declops.planning.kernels import UserSymbol


class Source:
    """C code against `declops.h`: a string, or the `Path` of a file, which is read at once.

    It is compiled when a planner first uses it, once for each element type, and the result is
    kept on disk. Its names are its own, so they cannot clash with those of any other code.
    """

    def __init__(self, code: str | os.PathLike[str]) -> None:
        if isinstance(code, os.PathLike):
            self._code = compiling.Code(Path(code).read_bytes(), Path(code).absolute(), 1)
        elif isinstance(code, str) and not (code.endswith(".c") and "\n" not in code):
            self._code = _locate(code, sys._getframe(1).f_code.co_filename)
        else:
            raise TypeError(f"Source takes C code as a str, or a file as a Path, not {code!r}")
        self._libraries: dict[str, ctypes.CDLL] = {}

    def elementwise(self, formula: str, /, *operands: Tensor | float, cost: int = 4) -> Tensor:
        """`FORMULA(formula)` of tensors of one type and numbers, which broadcast together.

        `cost` is the time of an element as a multiple of an addition's; it decides when threads
        pay. The default suits a formula with one exponential.
        """
        types = {str(x.dtype) for x in operands if isinstance(x, Tensor)}
        if len(types) != 1:
            raise TypeError(f"the formula {formula} needs tensors of one type, not {sorted(types)}")
        return planning.elementwise(UserSymbol(formula, self._find), *operands, cost=cost)

    def launch(
        self,
        kernel: str,
        dtype: DTypeLike,
        /,
        *,
        may_overwrite: Collection[str] = (),
        scratch_bytes: int = 0,
        **fields: Any,
    ) -> None:
        """Run `KERNEL(kernel)` with `dtype` as T, and with a value for each of its fields.

        A pointer takes a tensor, which the kernel finds in C order, or None for NULL. An `i64 *`
        or `f64 *` also takes a list of numbers, and a `Fault *` takes a `Fault`.
        `may_overwrite` names the inputs whose very memory the output may be, which spares an
        in-place call a copy. `scratch_bytes` is the size of `declops_thread_scratch()`.
        """
        planning.launch(
            UserSymbol(kernel, self._find),
            as_dtype(dtype),
            may_overwrite=may_overwrite,
            scratch_bytes=scratch_bytes,
            **fields,
        )

    def _find(self, kind: str, name: str, element: str) -> native.Symbol:
        if element in ("f16", "bf16"):
            raise TypeError(
                "C code has no float16 or bfloat16; an input that is Floats comes as float32"
            )
        if element not in self._libraries:
            try:
                self._libraries[element] = compiling.load(self._code, element)
            except compiling.BuildError as error:
                message = f"its C code cannot be built for {element}: {error}"
                raise OpError(Status.KERNEL_FAILURE, message) from None
        if symbol := native.symbol_in(self._libraries[element], f"{kind}_{name}_{element}"):
            return symbol
        message = f"its C code has no {kind.upper()}({name}, ...) for {element}"
        raise OpError(Status.KERNEL_FAILURE, message)


def _locate(text: str, caller: str) -> compiling.Code:
    """The code with the caller's file, and its line if it stands there letter for letter."""
    if not os.path.isfile(caller):
        return compiling.Code(text.encode())
    script = "".join(linecache.getlines(caller))
    line = script.count("\n", 0, script.index(text)) + 1 if text in script else None
    return compiling.Code(text.encode(), Path(caller).absolute(), line)
