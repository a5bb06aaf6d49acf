"""The CTC loss on long sequences, and on labels that do not fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import gammaln, log_softmax

from declops import OpError, ops


def test_a_long_sequence_against_the_count_of_its_paths():
    steps, count, classes = 5000, 300, 4
    x = np.full((1, steps, classes), -np.log(classes), np.float32)
    paths = gammaln(steps + count + 1) - gammaln(2 * count + 1) - gammaln(steps - count + 1)
    loss = ops.ctc_loss([np.arange(count) % 3 + 1], x, [count], [steps])
    assert_allclose(loss, [steps * np.log(classes) - paths], 1e-5)


def test_the_gradient_of_a_long_sequence_keeps_its_digits(rng):
    x = log_softmax(3 * rng.normal(size=(1, 3000, 8)), -1).astype(np.float32)
    labels, lengths = rng.integers(1, 8, (1, 200)), ([200], [3000])
    narrow, wide = (ops.ctc_loss_grad(labels, each, *lengths) for each in (x, x.astype(float)))
    assert_allclose(narrow, wide, atol=2e-3)
    assert_allclose(narrow.sum(-1), -1, 1e-5)


def test_padding_is_not_read(rng):
    x = rng.normal(size=(1, 6, 3))
    padded = np.concatenate([x, np.full_like(x, np.nan)], 1)
    assert ops.ctc_loss([[1, 2, -1]], padded, [2], [6]) == ops.ctc_loss([[1, 2]], x, [2], [6])
    assert not ops.ctc_loss_grad([[1, 2, -1]], padded, [2], [6])[:, 6:].any()


@pytest.mark.parametrize("label", [-1, 0, 3])
def test_a_label_is_a_class_other_than_the_blank(label):
    with pytest.raises(OpError, match=f"labels holds {label} at position 1"):
        ops.ctc_loss([[1, label]], np.zeros((1, 4, 3)), [2], [4])
