"""oneDNN's names for memory layouts."""

import re
from typing import NamedTuple

from declops.base.errors import OpError, Status, require
from declops.base.layouts import Shape

# The letters of the logical axes. A tag lists one of these from slowest to fastest in memory.
_AXIS_NAMES = (
    "x", "nc", "ncw", "nchw", "ncdhw", "oi", "oiw", "oihw", "oidhw", "goiw", "goihw", "goidhw",
    "tnc", "ldnc", "ldigo", "ldgo", "ldio",
)  # fmt: skip
GENERIC_NAMES = "abcdefghijkl"


class Tag(NamedTuple):
    """The axes from slowest to fastest, and then the blocks, as (axis, length), inside them all."""

    order: Shape
    blocks: tuple[tuple[int, int], ...] = ()

    def block_counts(self, shape: Shape) -> Shape:
        """The shape with each blocked axis counted in whole blocks."""
        lengths = dict(self.blocks)
        return tuple(-(-length // lengths.get(axis, 1)) for axis, length in enumerate(shape))

    def padded_shape(self, shape: Shape) -> Shape:
        lengths = dict(self.blocks)
        return tuple(n * lengths.get(axis, 1) for axis, n in enumerate(self.block_counts(shape)))

    def logical_axes(self) -> list[int]:
        """The buffer's axes in logical order, each block right after its count."""
        owners = [*self.order, *[axis for axis, _ in self.blocks]]
        return sorted(range(len(owners)), key=owners.__getitem__)

    def buffer_shape(self, shape: Shape) -> Shape:
        counts = self.block_counts(shape)
        return (*[counts[axis] for axis in self.order], *[length for _, length in self.blocks])


def parse_tag(text: str, rank: int) -> Tag:
    if text in ("c", "f"):
        return Tag(tuple(range(rank))[:: 1 if text == "c" else -1])
    match = re.fullmatch(r"([a-zA-Z]+)((?:[1-9]\d{0,3}[a-z])*)", text)
    outer, inner = (match[1], re.findall(r"(\d+)([a-z])", match[2])) if match else ("?", [])
    capitals = sorted(letter.lower() for letter in outer if letter.isupper())
    if capitals == sorted(letter for _, letter in inner):
        for names in (*_AXIS_NAMES, GENERIC_NAMES[: len(outer)]):
            if sorted(outer.lower()) == sorted(names):
                message = f"the layout {text!r} has {len(outer)} axes, but the shape has {rank}"
                require(len(outer) == rank, Status.BAD_RANK, message)
                blocks = tuple((names.index(letter), int(length)) for length, letter in inner)
                return Tag(tuple(map(names.index, outer.lower())), blocks)
    expected = "'c', 'f', 'any', a oneDNN tag such as 'nhwc' or 'nChw8c', or a tuple of strides"
    raise OpError(Status.BAD_PARAMS, f"the layout must be {expected}, not {text!r}")
