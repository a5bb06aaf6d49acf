import numpy as np
import pytest

from declops import Context, Status, ops, validators
from declops.base.memory import desc_of

C, F = np.zeros((2, 3)), np.zeros((2, 3), order="F")


@pytest.mark.parametrize("describe", [np.asarray, desc_of])
@pytest.mark.parametrize(
    ("name", "good", "bad", "status"),
    [
        ("input_2d", [C, F], [C, C[0]], Status.BAD_DIMENSIONS),
        ("input_3d", [C[None]], [C], Status.BAD_DIMENSIONS),
        ("input_4d", [C[None, None]], [C[None]], Status.BAD_DIMENSIONS),
        ("input_dimensions_match", [C, F], [C, C.T], Status.BAD_DIMENSIONS),
        ("input_length_match", [C, C.T], [C, C[0]], Status.BAD_LENGTH),
        ("orders_match", [F, C.T, C[0]], [C, F], Status.BAD_ORDER),
        ("non_empty_input", [C[:0]], [], Status.BAD_INPUT),
    ],
)
def test_validators_work_on_arrays_and_descriptors(describe, name, good, bad, status):
    validator = getattr(validators, f"validate_{name}")
    assert validator(Context(list(map(describe, good)))) is Status.OK
    ctx = Context(list(map(describe, bad)))
    assert validator(ctx) is status
    assert ctx.message


def test_any_rank_can_be_asked_for():
    assert validators.validate_input_dimensions(Context([[1, 2]]), 1) is Status.OK
    assert validators.validate_input_dimensions(Context([[1, 2]]), 5) is Status.BAD_DIMENSIONS


def test_a_missing_or_ragged_input_is_a_status():
    assert validators.validate_non_empty_input(Context([C, None])) is Status.BAD_INPUT
    assert validators.validate_input_2d(Context([[[1], [2, 3]]])) is Status.BAD_INPUT


def test_arguments_are_validated_without_inputs():
    assert ops.clipbyvalue.validate_arguments(Context([], [0, 1])) is Status.OK
    assert ops.clipbyvalue.validate_arguments(Context([], [0])) is Status.BAD_PARAMS
