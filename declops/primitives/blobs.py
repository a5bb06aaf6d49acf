"""The format of cache blobs, which docs/primitives.md specifies."""

import hashlib
import json
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

from declops import native
from declops.base.config import __version__
from declops.base.errors import OpError, Status, require

FORMAT_VERSION = 1
MAX_BYTES = 1 << 16

_MAGIC = b"DECLOPS\0"
_HEADER = struct.Struct("<8sI32s")  # the magic, the format's version, the problem's SHA-256
_CHECKSUM_BYTES = 32


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def encode(problem: str, choices: Mapping[str, str]) -> bytes:
    body = {"library": __version__, "isa": native.isa, "choices": dict(choices)}
    header = _HEADER.pack(_MAGIC, FORMAT_VERSION, _digest(problem.encode()))
    content = header + json.dumps(body, sort_keys=True).encode()
    return content + _digest(content)


class Contents(NamedTuple):
    choices: dict[str, str]
    is_from_this_version: bool


def decode(blob: Any, problem: str) -> Contents | None:
    """None if the blob is sound, but is of another format or instruction set."""
    message = f"a cache blob is bytes, not {type(blob).__name__}"
    require(isinstance(blob, bytes | bytearray | memoryview), Status.BAD_PARAMS, message)
    blob = bytes(blob)
    require(blob.startswith(_MAGIC[: len(blob)]), Status.BAD_PARAMS, "this is no cache blob")
    content, checksum = blob[:-_CHECKSUM_BYTES], blob[-_CHECKSUM_BYTES:]
    damaged = OpError(Status.BAD_PARAMS, "the cache blob is damaged or truncated")
    if not _HEADER.size <= len(content) <= MAX_BYTES or _digest(content) != checksum:
        raise damaged
    _, version, problem_digest = _HEADER.unpack_from(content)
    if version != FORMAT_VERSION:
        return None
    try:
        body = json.loads(content[_HEADER.size :])
        library, isa, choices = body["library"], body["isa"], body["choices"]
        if not all(isinstance(text, str) for text in (library, isa, *choices.values())):
            raise damaged
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise damaged from None
    # Another version may have spelled the problem with other arguments. That is safe to pass over,
    # since any choice that a problem offers solves it.
    is_own = library == __version__
    message = "the cache blob is for another problem: its op, descriptors or arguments differ"
    require(problem_digest == _digest(problem.encode()) or not is_own, Status.BAD_PARAMS, message)
    return Contents(dict(choices), is_own) if isa == native.isa else None
