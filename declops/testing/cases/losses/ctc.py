"""Connectionist temporal classification, by going through every path."""

import collections
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.testing.case import Draw, Sample, reference


def _spelled(steps: Array, blank: int) -> dict[tuple[int, ...], float]:
    """The log probability of each sequence."""
    found: dict[tuple[int, ...], float] = collections.defaultdict(lambda: -np.inf)
    for path in itertools.product(range(steps.shape[1]), repeat=len(steps)):
        sequence = tuple(c for c, _ in itertools.groupby(path) if c != blank % steps.shape[1])
        found[sequence] = np.logaddexp(found[sequence], steps[range(len(steps)), list(path)].sum())
    return found


def _by_recursion(steps: Array, labels: list[int], blank: int) -> Any:
    """The same for one sequence, where the paths are too many."""
    states = np.array([blank, *itertools.chain(*[(label, blank) for label in labels])])
    moves = np.eye(len(states)) + np.eye(len(states), k=1)
    moves += np.eye(len(states), k=2) * (states != np.roll(states, 2))
    alpha = np.eye(len(states))[0]
    for row in steps:
        alpha = alpha @ moves * np.exp(row[states])
    return np.log(alpha[-2:].sum())


def _transcripts(draw: Draw) -> Iterator[Sample]:
    labels = [[1, 1, 2], [2, -7, 0], [0, 0, 0], [2, 2, 2], [0, 0, 0]]
    yield Sample(labels, draw.normal(5, 4, 3) - 1, [3, 1, 0, 3, 0], [4, 3, 2, 4, 0])
    yield Sample([[0, 1]], draw.normal(1, 4, 3) - 1, [2], [4], blank=-1)
    yield Sample(draw.integers(1, 5, 2, 19), draw.normal(2, 45, 5) - 2, [19, 8], [45, 30])
    lengths = draw.integers(0, 21, 30), draw.integers(50, 61, 30)
    yield Sample(draw.integers(1, 12, 30, 20), draw.normal(30, 60, 12) - 3, *lengths)


@reference(samples=_transcripts, extremes=False)
def ctc_loss(labels: Array, x: Array, label_lengths: Array, lengths: Array, *, blank: int) -> Any:
    def likelihood(n: int) -> Any:
        steps, sequence = x[n, : lengths[n]], labels[n, : label_lengths[n]].tolist()
        if len(steps) > 4:
            return _by_recursion(steps, sequence, blank)
        return _spelled(steps, blank)[tuple(sequence)]

    return -np.array([likelihood(n) for n in range(len(x))])


def _utterances(draw: Draw) -> Iterator[Sample]:
    yield Sample(draw.normal(3, 4, 3), [4, 1, 0], width=40, best=4)
    yield Sample(
        draw.normal(2, 3, 4), np.array([3, 2], np.int32), blank=1, width=40, normalize=True
    )


@reference(samples=_utterances, integers=False, extremes=False)
def ctc_beam(
    x: Array, lengths: Array, *, blank: int, width: int, best: int, normalize: bool
) -> Any:
    """For a beam that is wide enough to hold every prefix."""
    x = x - normalize * np.logaddexp.reduce(x, -1, keepdims=True)
    sequences, scores = np.zeros((len(x), best, x.shape[1]), int), np.full((len(x), best), -np.inf)
    counts = np.zeros(scores.shape, int)
    for n, length in enumerate(lengths):
        ranked = sorted(_spelled(x[n, :length], blank).items(), key=lambda pair: -pair[1])
        for k, (sequence, score) in enumerate(ranked[:best]):
            sequences[n, k, : len(sequence)] = sequence
            scores[n, k], counts[n, k] = score, len(sequence)
    return sequences, scores, counts
