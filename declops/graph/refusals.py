"""Errors for what a traced value cannot do. Each shows the user's line, and what to write there."""

import dis
import linecache
import sys
from types import FrameType
from typing import Any, NamedTuple

from declops.base.errors import OpError, Status

_LIBRARIES = "declops", "numpy", "scipy", "contextlib"

_TO_BRANCH = (
    "Choose elements with `np.where(condition, a, b)`, join conditions with `& | ~`, and take "
    "`np.maximum` for `max`. To skip or repeat work, use `ops.Conditional` or `ops.While`."
)
_TO_INDEX = "Make the table a traced value first: `np.asarray(table, like=i)[i]`."
_TO_STORE = (
    "Write `a = a + b` for `a += b`. Or start from a traced array: an argument, "
    "`np.zeros_like(x)` or `np.zeros(n, like=x)`."
)
_TO_COUNT = (
    "Pass a length or a count as a Python int. For a loop of varying length, use `ops.While`."
)
_TO_COMPUTE = (
    "Keep it a NumPy value: `np.exp(x)` for `math.exp(x)`, and `x.astype(float)` for `float(x)`."
)
_TO_JOIN = (
    "Join a list with `np.stack([x, y])` or `np.concatenate`, change a type with `x.astype`, and "
    "give `like=x` to `np.array`, `np.asarray` or `np.full`."
)
_FOR_SCIPY = {
    "logsumexp": "`np.logaddexp.reduce(x, axis)`",
    "softmax": "`ops.softmax(x, axis=axis)`",
    "log_softmax": "`ops.log_softmax(x, axis=axis)`",
    "solve_triangular": "`ops.triangular_solve(a, b, lower=lower)`",
    "cho_factor": "`np.linalg.cholesky` and `ops.triangular_solve`",
    "cho_solve": "`ops.triangular_solve` twice",
}
# By what the value was to become: the complaint, and the usual advice.
_CONVERSIONS = {
    bool: ("be tested by `if`, `while`, `and` or `or`", _TO_BRANCH),
    int: ("become a Python int", _TO_COUNT),
    float: ("become a Python number", _TO_COMPUTE),
    None: ("become a plain array", _TO_JOIN),
}


class ContentsNeeded(OpError):
    """What was asked of a traced value can be done with arrays alone."""


class _Place(NamedTuple):
    frame: FrameType  # the innermost of the user's
    callee: FrameType  # what that called

    def text(self) -> str:
        name, number = self.frame.f_code.co_filename, self.frame.f_lineno
        line = linecache.getline(name, number, self.frame.f_globals).strip()
        return f'  File "{name}", line {number}\n    {line}'.rstrip()

    def advice(self) -> str | None:
        """If the line says more than the conversion does."""
        instruction = dis.opname[self.frame.f_code.co_code[self.frame.f_lasti]]
        if _library_of(self.callee) == "scipy":
            name = self.callee.f_code.co_name
            other = _FOR_SCIPY.get(name, "NumPy's functions, or the ufuncs of `scipy.special`")
            return f"SciPy's `{name}` takes plain arrays only; use {other}."
        if _library_of(self.callee) == "numpy":
            return None
        if instruction in ("STORE_SUBSCR", "STORE_SLICE"):
            return _TO_STORE
        return _TO_INDEX if instruction in ("BINARY_SUBSCR", "BINARY_OP") else None


def _library_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _users_place() -> _Place:
    callee = frame = sys._getframe()
    while _library_of(frame) in _LIBRARIES and frame.f_back:
        callee, frame = frame, frame.f_back
    return _Place(frame, callee)


def refusal(message: str, advice: str) -> OpError:
    return OpError(Status.BAD_GRAPH, f"{message}\n{_users_place().text()}\n{advice}")


def plain_target() -> ContentsNeeded:
    message = "a traced value cannot be written into a plain array"
    return ContentsNeeded(Status.BAD_GRAPH, f"{message}\n{_users_place().text()}\n{_TO_STORE}")


def no_contents(kind: Any, cause: str = "has no contents yet") -> ContentsNeeded:
    """For a conversion to `kind`: bool, int, float, or None for an array."""
    (complaint, advice), place = _CONVERSIONS[kind], _users_place()
    message = f"a traced value {cause}, so it cannot {complaint}"
    return ContentsNeeded(
        Status.BAD_GRAPH, f"{message}\n{place.text()}\n{place.advice() or advice}"
    )


def unknown_shape(origin: str) -> ContentsNeeded:
    message = f"the shape of this result of {origin} is known only when the graph runs"
    advice = (
        "Values decide it. Count with `.size` or `mask.sum()`, or keep the shape with `np.where`."
    )
    return ContentsNeeded(Status.BAD_GRAPH, f"{message}\n{_users_place().text()}\n{advice}")
