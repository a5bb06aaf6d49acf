"""A chain: elementwise steps over as many elements, and reductions of their results, as one step.

`fusion.py` decides which steps form a chain, and `kernels/common/fused.c` runs it.
"""

import collections
import functools
import math
from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

from declops import native
from declops.base import dtypes, layouts
from declops.base.layouts import Shape, round_up
from declops.planning import kernels
from declops.planning.expressions import Instruction, Slots, encoded
from declops.planning.recording import Recording
from declops.planning.steps import Step
from declops.planning.view import Buffer, View

_KERNEL = native.constants("fused", "u8")
_NEAR_BYTES = 24 << 10  # for all the chunks that are in use at once
_ITEM = 1 << 13  # elements, unless a reduction has larger pieces
_MAX_TILE = 1 << 16
_MIN_STRIP = 256  # columns
_DISTANT_BYTES = 1 << 20
_STREAMING_BYTES = 24 << 20


class Place(NamedTuple):
    """The elements of a buffer that a step goes through, in order. The rest is in bytes."""

    buffer: Buffer
    offset: int
    itemsize: int
    shape: Shape
    strides: Shape

    @property
    def distinct(self) -> int:
        return math.prod(n for n, stride in zip(self.shape, self.strides, strict=True) if stride)

    @property
    def needs_no_buffer(self) -> bool:
        """Whether a formula can use it where it is, but for the ends of long rows."""
        is_long = len(self.shape) == 1 or self.shape[-1] * self.itemsize > _KERNEL.LONG_ROW_BYTES
        return is_long and self.strides[-1] in (0, self.itemsize)

    def view(self) -> View:
        bits = dtypes.as_dtype(f"u{self.itemsize}")
        strides = tuple(stride // self.itemsize for stride in self.strides)
        return View(self.buffer, bits, self.shape, strides, self.offset // self.itemsize)


@functools.lru_cache(maxsize=1024)
def _walk(shape: Shape, strides: Shape) -> tuple[Shape, Shape]:
    merged, (steps,) = layouts.merge_axes(shape, [strides])
    return merged, steps


class Cut(NamedTuple):
    """Where a chain's elements may be divided: between the pieces of each span, and with a `width`
    also between columns. Without a span, at any multiple of `piece`."""

    piece: int = 1
    span: int = 0
    width: int = 0

    def meet(self, other: "Cut") -> "Cut | None":
        """One that suits both, if there is any."""
        loose, strict = sorted((self, other), key=lambda cut: cut.span)
        if loose.span:
            return self if self == other else None
        if not strict.span:
            return Cut(piece) if (piece := math.lcm(self.piece, other.piece)) <= _MAX_TILE else None
        is_aligned = math.gcd(strict.piece, strict.span) % loose.piece == 0
        return strict if loose.piece == 1 or (is_aligned and not strict.width) else None


class Link(NamedTuple):
    """A step that can be part of a chain. It is a formula, or else a reduction, which has a cut."""

    step: Step
    size: int
    result: Place
    operands: list[Place]
    cut: Cut | None

    @property
    def cost(self) -> int:
        return int(self.step.launch.fields.get("cost", 1))


def as_link(step: Step, min_elements: int) -> Link | None:
    """The step as a link, if it is a formula or a reduction over at least that many elements."""
    fields = step.launch.fields
    if "formula" in fields and fields["count"] >= min_elements and not fields["shifts"]:
        return None if step.writes[0] in step.reads else _formula_link(step)
    if "part_stride" in fields and step.launch.reads[0].size >= min_elements:
        return _reduction_link(step)
    return None


def _formula_link(step: Step) -> Link:
    fields, places = step.launch.fields, []
    shape, rank = tuple(fields["shape"]), fields["rank"]
    # The kernel's fields list the result first, but a step lists it last.
    buffers, offsets = step.writes + step.reads, [step.offsets[-1], *step.offsets[:-1]]
    for k, itemsize in enumerate(fields["itemsizes"]):
        strides = tuple(fields["strides"][k * rank : (k + 1) * rank])
        places.append(Place(buffers[k], offsets[k], itemsize, *_walk(shape, strides)))
    return Link(step, fields["count"], places[0], places[1:], None)


def _reduction_link(step: Step) -> Link:
    launch, reads, writes, offsets, _ = step
    arrays = zip(reads + writes, offsets, [*launch.reads, *launch.writes], strict=True)
    x, y = (
        Place(buffer, offset, view.dtype.itemsize, (view.size,), (view.dtype.itemsize,))
        for buffer, offset, view in arrays
    )
    plane, piece, width = (launch.fields[name] for name in ("plane", "piece", "width"))
    if width < 2 * _MIN_STRIP or plane % width:  # strips need long, whole rows
        width = 0
    cut = Cut(piece, plane, width) if width or piece < plane else Cut(plane)
    return Link(step, x.distinct, y, [x], cut)


class Chain:
    """No buffer is both loaded and written, and none is written twice."""

    def __init__(self, count: int) -> None:
        self.count, self.cut = count, Cut()
        self.links: dict[Buffer, Link] = {}  # in order, by what they write
        self.loaded: set[Buffer] = set()

    def makes(self, place: Place) -> bool:
        link = self.links.get(place.buffer)
        return link is not None and link.cut is None and link.result == place

    def add(self, link: Link) -> None:
        self.links[link.result.buffer] = link
        self.loaded.update(x.buffer for x in link.operands if x.buffer not in self.links)

    def step(self, needed: Container[Buffer]) -> Step:
        """It stores only the `needed` results of its formulas."""
        links = list(self.links.values())
        if len(links) == 1:
            return links[0].step
        with Recording([]) as recording:
            code = _Code(links, needed)
            kernels.record("fused", dtypes.UINT8, **self._arguments(links, code))
        (step,) = recording.steps
        step.launch.overwritable = code.overwritable()
        return step._replace(owner=links[-1].step.owner)

    def _arguments(self, links: Sequence[Link], code: "_Code") -> dict[str, Any]:
        reductions, arrays = [link for link in links if link.cut], [*code.loads, *code.stores]
        sizes = [x.itemsize for link in links for x in link.operands]
        sizes += [link.result.itemsize for link in links if not link.cut]
        piece, span, width = self.cut
        piece, span = piece if span else round_up(_ITEM, piece), span or self.count
        strip = min(max(round_up(_MAX_TILE // 4 * width // piece, 64), _MIN_STRIP), width)
        tile = piece // width * min(2 * strip, width) if width else piece
        tile_bytes, lanes = round_up(tile + 64, 64) * max(sizes), native.vector_bytes // min(sizes)
        is_large = self.count * sum(x.itemsize for x in code.stores) >= _STREAMING_BYTES
        streamed = code.unread_stores if is_large else 0
        scalars = [k for k, x in enumerate(code.loads) if x.distinct == 1]
        distant = _prefetched([*code.loads, *[None] * streamed, *code.stores[streamed:]])
        words = list(encoded(code.instructions, Slots(code.registers, scalars, distant)))
        is_crowded = (code.slot_count - len(scalars)) * _KERNEL.CHUNK_BYTES > _NEAR_BYTES
        room = _KERNEL.CHUNK_BYTES // max(sizes) // (2 if is_crowded else 1)
        is_one_expression = len(words) == 1 and words[0][1] < 0
        if is_one_expression and all(x.needs_no_buffer for x in arrays):
            room = _ITEM
        values = {
            "loads": [x.view() for x in code.loads],
            "stores": [x.view() for x in code.stores],
            "totals": [link.result.view() for link in reductions],
            "walks": [n for x in arrays for n in (x.itemsize, len(x.shape), *x.shape, *x.strides)],
            "code": [word for each in words for word in each],
            "reductions": kernels.Struct(n for link in reductions for n in _reduction(link)),
            "load_count": len(code.loads),
            "store_count": len(code.stores),
            "reduction_count": len(reductions),
            "slot_count": code.slot_count,
            "instruction_count": len(words),
            "count": self.count,
            "span": span,
            "piece": piece,
            "width": width,
            "strip": strip,
            "tile_bytes": tile_bytes,
            "room": room,
            "lanes": lanes,
            "cost": sum(link.cost for link in links),
            "streamed": streamed,
            "pivot": _pivot(code.loads),
        }
        scratch = code.slot_count * _KERNEL.SLOT_BYTES + len(reductions) * tile_bytes
        return {"values": values, "scratch_bytes": scratch}


def _prefetched(arrays: Sequence[Place | None]) -> list[int]:
    """The positions of the large ones. Of several views of one buffer, only the furthest on."""
    large = [
        (x.offset, k, x)
        for k, x in enumerate(arrays)
        if x and x.distinct * x.itemsize > _DISTANT_BYTES
    ]
    return list({x.buffer: k for _, k, x in sorted(large)}.values())


def _pivot(loads: Sequence[Place]) -> int:
    """A load from the largest group whose rows are aligned alike, as in a stencil; or -1."""
    line = native.vector_bytes
    classes = {
        k: (x.buffer, x.offset % line, x.strides)
        for k, x in enumerate(loads)
        if len(x.shape) > 1 and x.strides[-1] and x.needs_no_buffer
    }
    counts = collections.Counter(classes.values())
    grouped = [k for k in classes if counts[classes[k]] > 1]
    return max(grouped, key=lambda k: counts[classes[k]], default=-1)


def _reduction(link: Link) -> Iterator[int | float]:
    """The struct of that name in fused.c."""
    launch = link.step.launch
    yield from (launch.address, link.operands[0].itemsize, link.result.itemsize)
    for name in "reducer", "plane", "piece", "width", "part_stride", "format", "divisor":
        yield launch.fields[name]


class _Code:
    """The instructions of a chain, with a slot for each value."""

    def __init__(self, links: Sequence[Link], needed: Container[Buffer]) -> None:
        # A copy of what the chain makes is no instruction, but a further home for that value.
        origins: dict[Place, Place] = {}
        homes = collections.defaultdict[Place, list[Place | int]](list)  # a number is a tile's
        formulas: list[tuple[int, Place, list[Place]]] = []
        tiles = 0
        for link in links:
            operands = [origins.get(x, x) for x in link.operands]
            if link.cut:
                homes[operands[0]].append(tiles)
                tiles += 1
                continue
            is_alias = link.step.launch.is_copy and operands[0] in origins
            origin = origins[link.result] = operands[0] if is_alias else link.result
            if not is_alias:
                formulas.append((link.step.launch.fields["formula"], origin, operands))
            if link.result.buffer in needed:
                homes[origin].append(link.result)
        last_uses = {x: k for k, (_, _, operands) in enumerate(formulas) for x in operands}
        self.loads = [x for x in last_uses if x not in origins]
        # Only a value's first home is read, so the others may be written past the caches.
        is_read: dict[Place, bool] = {}
        for value, places in homes.items():
            has_readers = value in last_uses or len(places) > 1
            is_read |= {x: has_readers and x is places[0] for x in places if type(x) is Place}
        self.stores = sorted(is_read, key=is_read.__getitem__)
        self.unread_stores = len(is_read) - sum(is_read.values())
        in_memory: list[Place | int] = [*self.loads, *self.stores, *range(tiles)]
        slots = {x: k for k, x in enumerate(in_memory)}
        self.slot_count = first_register = len(slots)
        self.instructions: list[Instruction] = []
        lies_in = {x: slots[x] for x in self.loads}
        # A register keeps to one width, or a result would overwrite operands that are yet to come.
        free = collections.defaultdict[int, list[int]](list)
        for k, (formula, result, operands) in enumerate(formulas):
            sources = [lies_in[x] for x in operands]
            in_registers = [x for x in dict.fromkeys(operands) if lies_in[x] >= first_register]
            for x in in_registers:
                if last_uses[x] == k:
                    free[x.itemsize].append(lies_in[x])
            own = [slots[home] for home in homes[result]]
            first, *others = own or [self._register(free[result.itemsize])]
            lies_in[result] = first
            self.instructions.append(Instruction(formula, first, sources))
            copy = _copy_formula(result.itemsize)
            self.instructions += [Instruction(copy, slot, [first]) for slot in others]
        self.registers = range(first_register, self.slot_count)

    def _register(self, free: list[int]) -> int:
        if free:
            return free.pop()
        self.slot_count += 1
        return self.slot_count - 1

    def overwritable(self) -> set[tuple[int, int]]:
        """The loads and stores that go through memory alike, and are done with it in that order."""
        last_reads = {slot: k for k, each in enumerate(self.instructions) for slot in each.operands}
        writes = {each.result: k for k, each in enumerate(self.instructions)}
        return {
            (r, w)
            for r, load in enumerate(self.loads)
            for w, store in enumerate(self.stores)
            if load[2:] == store[2:] and last_reads[r] <= writes[len(self.loads) + w]
        }


def _copy_formula(itemsize: int) -> int:
    return kernels.find_symbol("formula", "copy", dtypes.as_dtype(f"u{itemsize}")).address
