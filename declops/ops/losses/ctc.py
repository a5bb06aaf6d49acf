"""Connectionist temporal classification: its loss, and decoding.

`log_probabilities` is [batch, steps, classes], and sample n has only the first `lengths[n]` steps.
A path takes a class at each step. It spells a sequence once its repeats are merged and then its
blanks removed. A negative `blank` counts from the last class.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from declops.base.dtypes import FLOAT64, INT64, Array
from declops.base.errors import Status, require
from declops.declaration import declare
from declops.ops.common.checks import as_index_type, check_rank, check_shape
from declops.ops.common.moving import Positive
from declops.ops.reductions.softmaxes import log_softmax
from declops.planning import Fault, Tensor, as_indices, empty, launch
from declops.planning.kernels import constants_for
from declops.planning.numpy_calls import call_numpy
from declops.schema.annotations import BArg, Floats, IArg, Raw
from declops.schema.descriptor import Trait
from declops.schema.splitting import by_batch


def _checked(log_probabilities: Tensor, lengths: Tensor, blank: int) -> tuple[Tensor, int]:
    check_rank(log_probabilities, 3, "log_probabilities")
    batch, steps, classes = log_probabilities.shape
    check_shape(lengths, [batch], "lengths")
    message = f"blank is {blank}, but there are {classes} classes"
    require(-classes <= blank < classes, Status.BAD_PARAMS, message)
    return as_indices(lengths, "lengths", 0, steps), blank % classes


def _ctc(
    labels: Tensor,
    x: Tensor,
    label_lengths: Tensor,
    lengths: Tensor,
    blank: int,
    grad: Tensor | None = None,
) -> Tensor:
    lengths, blank = _checked(x, lengths, blank)
    check_rank(labels, 2, "labels")
    (batch, steps, classes), width = x.shape, labels.shape[1]
    check_shape(labels, [batch, width], "labels")
    check_shape(label_lengths, [batch], "label_lengths")

    def no_label(position: int, value: int) -> str:
        expected = f"in [0, {classes}), and not the blank, {blank}"
        return f"labels holds {value} at position {position}; it must be {expected}"

    y = empty([batch] if grad is None else x.shape, x.dtype)
    rows = 6 + (0 if grad is None else steps)
    pitch = 2 * width + constants_for("ctc", x.dtype).SPARE
    launch(
        "ctc",
        x.dtype,
        x=x,
        labels=as_indices(labels, "labels"),
        label_lengths=as_indices(label_lengths, "label_lengths", 0, width),
        lengths=lengths,
        grad=grad,
        y=y,
        batch=batch,
        steps=steps,
        classes=classes,
        width=width,
        blank=blank,
        fault=Fault(Status.BAD_INPUT, no_label),
        scratch_bytes=rows * pitch * x.dtype.itemsize,
        scratch_users=batch,
    )
    return y


@declare(traits=Trait.INTERNAL)
def ctc_loss_bp(
    labels: Raw, x: Floats, label_lengths: Raw, lengths: Raw, grad: Floats, *, blank: int
) -> Tensor:
    return _ctc(labels, x, label_lengths, lengths, blank, grad)


@declare(
    outputs=["loss"],
    gradient=lambda grad, loss, *inputs, blank: (None, ctc_loss_bp(*inputs, grad, blank=blank)),
    split=by_batch(dict.fromkeys(range(4), 0), {0: 0}),
)
def ctc_loss(
    labels: Raw, log_probabilities: Floats, label_lengths: Raw, lengths: Raw, *, blank: IArg = 0
) -> Tensor:
    """For each sample, minus the logarithm of the probability of all paths that spell its labels.

    `labels` is [batch, width], and only the first `label_lengths[n]` count. If no path spells them,
    the loss is infinite and its gradient 0.

    The gradient is the derivative: minus the probability of each class at each step, given the
    labels. PyTorch adds `exp(log_probabilities)`, which a `log_softmax` before it takes off again.

    >>> np.exp(-ops.ctc_loss([[1]], np.log([[[0.5, 0.5], [0.5, 0.5]]]), [1], [2]))
    array([0.75])
    """
    return _ctc(labels, log_probabilities, label_lengths, lengths, blank)


def _search(steps: Array, blank: int, width: int) -> tuple[list[tuple[int, ...]], Array]:
    """The likeliest prefixes and their scores. Paths that end in a blank are kept apart, since only
    after that does a repeated class count."""
    prefixes: list[tuple[int, ...]] = [()]
    ended, going = np.zeros(1), np.full(1, -np.inf)  # the paths that end in a blank, and the rest
    for row in steps:
        last = [prefix[-1] if prefix else blank for prefix in prefixes]
        total = np.logaddexp(ended, going)
        longer = total[:, None] + row  # each prefix, extended by each class
        longer[range(len(last)), last] = ended + row[last]
        longer[:, blank] = -np.inf
        ended, going = total + row[blank], going + row[last]
        # An extension that is in the beam already is merged with it.
        places = {prefix: k for k, prefix in enumerate(prefixes)}
        for k, prefix in enumerate(prefixes):
            if prefix and (parent := places.get(prefix[:-1])) is not None:
                going[k] = np.logaddexp(going[k], longer[parent, last[k]])
                longer[parent, last[k]] = -np.inf
        ended, going = np.append(ended, np.full(longer.size, -np.inf)), np.append(going, longer)
        scores = np.logaddexp(ended, going)
        ranked = np.argsort(-scores, kind="stable")[:width].tolist()
        best = [k for k in ranked if scores[k] != -np.inf]
        # The old prefixes come before the extensions, and so get a negative parent.
        moves = [divmod(k - len(prefixes), len(row)) for k in best]
        pairs = zip(best, moves, strict=True)
        prefixes = [
            prefixes[k] if parent < 0 else (*prefixes[parent], c) for k, (parent, c) in pairs
        ]
        ended, going = ended[best], going[best]
    return prefixes, np.logaddexp(ended, going)


def _decode(x: Array, lengths: Array, *, blank: int, width: int, best: int) -> list[Array]:
    sequences, counts = np.zeros((len(x), best, x.shape[1]), INT64), np.zeros((len(x), best), INT64)
    scores = np.full(counts.shape, -np.inf)
    for n, length in enumerate(lengths):
        with np.errstate(invalid="ignore"):
            found = _search(x[n, :length], blank, width)
        for k, prefix, score in zip(range(best), *found, strict=False):
            sequences[n, k, : len(prefix)], scores[n, k], counts[n, k] = prefix, score, len(prefix)
    return [sequences, scores, counts]


@declare(
    outputs=["sequences", "scores", "sequence_lengths"],
    kernel="numpy",
    split=by_batch({0: 0, 1: 0}, dict.fromkeys(range(3), 0)),
)
def ctc_beam(
    log_probabilities: Floats,
    lengths: Raw,
    *,
    blank: IArg = -1,
    width: Positive = 25,
    best: Positive = 1,
    normalize: BArg = False,
) -> list[Tensor]:
    """The `best` likeliest sequences that a search finds if it keeps `width` prefixes at each step.

    `sequences` is [batch, best, steps], padded with 0, and `scores` are their log probabilities;
    -inf, if there are too few sequences. The integers have the type of `lengths`. `normalize` takes
    the input for logits.

    >>> sequences, scores, counts = ops.ctc_beam(np.log([[[0.4, 0.6], [0.4, 0.6]]]), [2])
    >>> sequences[0, 0, : counts[0, 0]], np.exp(scores)
    (array([0]), array([[0.64]]))
    """
    dtype = lengths.dtype if lengths.dtype.kind in "iu" else INT64
    lengths, blank = _checked(log_probabilities, lengths, blank)
    require(best <= width, Status.BAD_PARAMS, f"best is {best}, but must not exceed width, {width}")
    x, (batch, steps, classes) = log_probabilities.astype(FLOAT64), log_probabilities.shape
    like = [
        empty([batch, best, steps], INT64),
        empty([batch, best], FLOAT64),
        empty([batch, best], INT64),
    ]
    decode = partial(_decode, blank=blank, width=width, best=best)
    sequences, scores, counts = call_numpy(
        decode, log_softmax(x) if normalize else x, lengths, like=like
    )
    return [
        as_index_type(sequences, dtype, classes),
        scores.astype(log_probabilities.dtype),
        counts.astype(dtype),
    ]
