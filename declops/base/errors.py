"""libnd4j's status codes, and the error that carries one."""

import contextlib
import enum
from collections.abc import Iterator


class Status(enum.IntEnum):
    """How a call ended. The numbers are libnd4j's."""

    OK = 0
    BAD_INPUT = 1
    BAD_SHAPE = 2
    BAD_RANK = 3
    BAD_PARAMS = 4
    BAD_OUTPUT = 5
    BAD_RNG = 6
    BAD_EPSILON = 7
    BAD_GRADIENTS = 8
    BAD_BIAS = 9
    VALIDATION = 20
    BAD_GRAPH = 30
    BAD_LENGTH = 31
    BAD_DIMENSIONS = 32
    BAD_ORDER = 33
    BAD_ARGUMENTS = 34
    DOUBLE_WRITE = 40
    DOUBLE_READ = 45
    KERNEL_FAILURE = 50
    TRUE = 100
    FALSE = 101
    MAYBE = 119


class OpError(ValueError):
    """A refused call. No array has been changed, and `status` gives the kind of fault."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(status, message)
        self.status = status
        self._reason = message
        self._op_name: str | None = None

    def __str__(self) -> str:
        return f"{self._op_name}: {self._reason}" if self._op_name else self._reason


def require(holds: object, status: Status, message: str) -> None:
    """Refuse the call unless `holds`. The executor adds the op's name to the message."""
    if not holds:
        raise OpError(status, message)


@contextlib.contextmanager
def naming(op_name: str) -> Iterator[None]:
    """Put a refusal down to this op, whichever op it was that made it."""
    try:
        yield
    except OpError as error:
        error._op_name = op_name
        raise
