"""Gathering a program's large elementwise steps, and the reductions after them, into chains.

The steps are taken in order. A chain stays open, and so is put off, until some other step needs
what it writes or changes what it reads. Every formula and reduction is the one that would have run
alone, so no bit of a result changes.
"""

import collections
from collections.abc import Iterable, Sequence

from declops.planning.chains import Chain, Cut, Link, as_link
from declops.planning.steps import Step
from declops.planning.view import Buffer

_MIN_ELEMENTS = 1 << 15  # fewer stay in the second cache anyway
_MAX_OPEN, _MAX_LINKS = 8, 256
# What storing a value and loading it again costs, in additions: from a cache, and from memory.
_CACHED_COST, _UNCACHED_COST, _CACHED_BYTES = 3, 32, 32 << 20


def fused(steps: Sequence[Step], results: Iterable[Buffer]) -> Sequence[Step]:
    """Steps that do the same. Of the temporaries, only the `results` are sure to be written."""
    links = [as_link(step, _MIN_ELEMENTS) for step in steps]
    if len(links) - links.count(None) < 2:
        return steps
    scheduler = _Scheduler(steps, links, results)
    for step, link in zip(steps, links, strict=True):
        if link is None or not scheduler.join(link):
            scheduler.emit(step)
    scheduler.close([*scheduler.open])
    return scheduler.steps


class _Scheduler:
    def __init__(
        self, steps: Sequence[Step], links: Sequence[Link | None], results: Iterable[Buffer]
    ) -> None:
        self.steps: list[Step] = []
        self.open: list[Chain] = []
        self._writers = collections.Counter(buffer for step in steps for buffer in step.writes)
        self._readers = collections.Counter([*results, *(x for step in steps for x in step.reads)])
        self._repeated = self._worth_repeating(steps, links)

    def _worth_repeating(
        self, steps: Sequence[Step], links: Sequence[Link | None]
    ) -> dict[Buffer, Link]:
        """The links that only stretch small arrays, and are cheaper to run in each chain that needs
        them than to store."""
        readings = collections.Counter(x for link in links if link for x in link.operands)
        costs: dict[Buffer, int] = {}
        found: dict[Buffer, Link] = {}
        pending = self._writers.copy()
        for step, link in zip(steps, links, strict=True):
            pending.subtract(step.writes)
            if not link or link.cut:
                continue
            y, others = link.result.buffer, [x for x in link.operands if x.buffer not in found]
            cost = link.cost + sum(costs.get(x.buffer, 0) for x in link.operands)
            is_cheap = cost <= (_CACHED_COST if y.nbytes <= _CACHED_BYTES else _UNCACHED_COST)
            stretches = all(2 * x.distinct <= link.size and not pending[x.buffer] for x in others)
            is_private = self._writers[y] == 1 and self._readers[y] == readings[link.result]
            if is_cheap and stretches and is_private:
                found[y], costs[y] = link, cost
        return found

    def close(self, chains: Iterable[Chain]) -> None:
        for chain in chains:
            self.open.remove(chain)
            self.steps.append(chain.step(self._needed_outside(chain)))

    def _needed_outside(self, chain: Chain) -> set[Buffer]:
        """The chain's results that other steps read or write too, and so have to be stored."""
        operands = [x.buffer for link in chain.links.values() for x in link.operands]
        inside = collections.Counter(operands)
        results = [y for y in chain.links if y not in self._repeated]
        return {y for y in results if self._readers[y] > inside[y] or self._writers[y] > 1}

    def emit(self, step: Step) -> None:
        # A step that could work in place must stay the last to read its input.
        changed = (*step.writes, *step.reads) if step.launch.overwritable else step.writes
        self.close(self._touched(step.reads, changed))
        self.steps.append(step)

    def _touched(self, reads: Sequence[Buffer], writes: Sequence[Buffer]) -> list[Chain]:
        """The open chains that write what a step uses, or load what it writes."""
        used = [*reads, *writes]
        return [
            chain
            for chain in self.open
            if not (chain.links.keys().isdisjoint(used) and chain.loaded.isdisjoint(writes))
        ]

    def _with_repeated(self, link: Link) -> dict[Buffer, Link]:
        found: dict[Buffer, Link] = {}
        for x in link.operands:
            if x.buffer in self._repeated and x.buffer not in found:
                found |= self._with_repeated(self._repeated[x.buffer])
        return found | {link.result.buffer: link}

    def join(self, link: Link) -> bool:
        """Put it into a chain, unless it is better off alone."""
        y = link.result.buffer
        if y in self._repeated:
            return True
        links = self._with_repeated(link)
        operands = [x for each in links.values() for x in each.operands]
        reads = [x for x in operands if x.buffer not in self._repeated]
        joined = Chain(link.size)
        joined.cut = link.cut or Cut()
        for chain in self._touched([x.buffer for x in reads], [y]):
            cut = chain.cut.meet(joined.cut)
            is_apart = y not in chain.links and y not in chain.loaded
            fits = chain.count == link.size and len(chain.links) + len(joined.links) < _MAX_LINKS
            reads_in_step = all(chain.makes(x) for x in reads if x.buffer in chain.links)
            if cut and is_apart and fits and reads_in_step:
                self.open.remove(chain)
                joined.cut = cut
                joined.links |= chain.links
                joined.loaded |= chain.loaded
            else:
                self.close([chain])
        # A copy of a whole array often need not run at all.
        is_elided = link.step.launch.is_copy and link.step.launch.overwritable
        if len(links) == 1 and not joined.links and (link.cut or is_elided):
            return False
        for each in links.values():
            joined.add(each)
        self.open.append(joined)
        self.close(self.open[:-_MAX_OPEN])
        return True
