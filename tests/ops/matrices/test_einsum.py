"""einsum against NumPy's, on equations that are drawn at random."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import declops
from declops import OpError, ops


def equation(rng):
    lengths = dict(zip("abcdE", rng.integers(1, 4, 5), strict=True))
    terms = ["".join(rng.choice(list(lengths), rng.integers(4))) for _ in range(rng.integers(1, 8))]
    shapes = [
        [own[c] for c in term]
        for term in terms
        for own in [lengths | {"a": rng.choice([1, lengths["a"]])}]
    ]
    kept = "".join(c for c in rng.permutation(sorted(set("".join(terms)))) if rng.random() < 0.5)
    if rng.random() < 0.3:
        terms[0], shapes[0], kept = f"...{terms[0]}", [2, *shapes[0]], f"{kept}..."
    return ",".join(terms) + (f"->{kept}" if rng.random() < 0.8 else ""), shapes


@pytest.mark.parametrize("seed", range(10))
def test_values_and_gradients(seed):
    rng = np.random.default_rng(seed)
    for _ in range(20):
        subscripts, shapes = equation(rng)
        first, *others = [rng.integers(-9, 9, shape) for shape in shapes]
        expected = np.einsum(subscripts, first, *others)
        assert_array_equal(ops.einsum(subscripts, first, *others), expected, strict=True)
        # The sum is linear in an operand, so its gradient's product with any other gives that sum.
        total = declops.grad(lambda x, s=subscripts, rest=others: ops.einsum(s, x, *rest).sum())
        assert_allclose((total(np.ones(first.shape)) * first).sum(), expected.sum())


def test_a_chain_is_contracted_from_its_cheap_end():
    column = np.ones((1 << 20, 1), np.float32)  # the first pair alone would give 4 TB
    assert (ops.einsum("ij,kj,k->i", column, column, column[:, 0]) == 1 << 20).all()


@pytest.mark.parametrize(
    ("subscripts", "message"),
    [
        ("ij", "names 1 operand"),
        ("ij,ij", "a length of 3 meets one of 2"),
        ("ii,jk", "a length of 3 meets one of 2"),
        ("i,jk", "does not fit the shape"),
        ("ij,jk->iz", "name only the operands' axes"),
        ("ij,jk->ii", "once each"),
        ("...j,jk->k", "must keep any"),
        ("i1,jk", "must be letters"),
    ],
)
def test_bad_subscripts_are_refused(subscripts, message):
    with pytest.raises(OpError, match=message):
        ops.einsum(subscripts, np.ones((2, 3)), np.ones((3, 4)))
