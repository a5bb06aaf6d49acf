"""The validation suite must be able to fail: each op here is broken in one way."""

import numpy as np
import pytest

import declops
from declops import declare, ops, testing
from declops.planning import empty, shapes_only
from declops.schema import splitting
from declops.schema.annotations import Floats, Promoted
from declops.testing import Sample

pytestmark = pytest.mark.usefixtures("own_registry")


def samples(draw):
    yield Sample(draw.normal(4, 5))


def examined(planner, reference=np.tanh, doc=">>> 1\n1", samples=samples, **traits):
    planner.__doc__ = doc
    op = declare("suspect", **traits)(planner)
    if reference:
        testing.reference("suspect", samples=samples)(reference)
    return "\n".join(testing.examine(op).failures)


def sound(x: Floats):
    return ops.tanh(x)


def test_a_sound_op_passes():
    traits = {"inplace": True, "gradient": "tanh_bp", "split": splitting.elementwise}
    assert examined(sound, **traits) == ""


def slightly_off(x: Floats):
    return ops.tanh(x) * (1 + 1e-9)


def misdescribed(x: Floats):
    return ops.tanh(x)[0] if shapes_only() else ops.tanh(x)


def wrong_for_integers(x: Promoted):
    return ops.tanh(x).astype(x.dtype)


def blind_to_strides(x: Floats):
    return ops.tanh(
        x.restrided(x.shape, [abs(x.strides[0]), 1]) if x.order == (1, 0) and x.is_dense else x
    )


def wrong_when_empty(x: Floats):
    return ops.tanh(x) if x.size else empty([1], x.dtype).assign(0)


@pytest.mark.parametrize(
    ("planner", "check"),
    [
        (slightly_off, "values"),
        (misdescribed, "shapes"),
        (wrong_for_integers, "dtypes"),
        (blind_to_strides, "strides"),
        (wrong_when_empty, "empty"),
    ],
)
def test_a_broken_planner_is_caught(planner, check):
    assert f"fails '{check}'" in examined(planner)


@pytest.mark.parametrize(
    ("traits", "complaint"),
    [
        ({"gradient": "sigmoid_bp"}, "fails 'gradient'"),
        ({"gradient": lambda grad, y, x: None}, "fails 'gradient'"),
        ({"doc": ">>> ops.tanh(0.0)\narray(1.)"}, "fails 'example'"),
        ({"doc": "No example."}, "shows no example"),
        ({"reference": None}, "has no reference"),
        ({"samples": lambda draw: []}, "has no samples"),
    ],
)
def test_a_broken_declaration_is_caught(traits, complaint):
    assert complaint in examined(sound, **traits)


def test_a_false_claim_that_an_axis_is_independent_is_caught():
    def centred(x: Floats):
        return x - ops.reduce_mean(x)

    assert "fails 'split'" in examined(centred, lambda x: x - x.mean(), split=splitting.elementwise)


def test_a_false_claim_that_a_kernel_may_overwrite_its_input_is_caught():
    def transposed(x: Floats):
        bits, n = np.dtype(f"u{x.dtype.itemsize}"), len(x.shape) and x.shape[0]
        declops.base.errors.require(x.shape == (n, n), declops.Status.BAD_SHAPE, "not square")
        y, source = empty(x.shape, bits), x.contiguous().reinterpret(bits)
        y.assign(source.mT)
        steps = declops.planning.recording.Recording.current().steps
        if y.size:
            steps[-1].launch.overwritable.add((0, 0))
        return y.reinterpret(x.dtype)

    def square(draw):
        yield Sample(draw.normal(70, 70))

    # A converted input is overwritten too, so the check of types may be the first to notice.
    failures = examined(transposed, np.transpose, samples=square, inplace=True)
    assert "fails 'inplace'" in failures or "fails 'dtypes': in float16" in failures


def tampered_with(monkeypatch, tamper, **traits):
    """The sound op, with `tamper(outputs)` after each run into supplied or new arrays."""
    execute = declops.op.Op.execute

    def faulty(op, *call, **options):
        results = execute(op, *call, **options)
        tamper(results[0], options)
        return results

    monkeypatch.setattr(declops.op.Op, "execute", faulty)
    return examined(sound, **traits)


def test_a_write_beside_the_output_is_caught(monkeypatch):
    def overrun(y, options):
        if "outputs" in options and y.flags.c_contiguous:
            np.lib.stride_tricks.as_strided(y, [y.size + 1], [y.itemsize])[-1] = 0

    assert "memory beside an output" in tampered_with(monkeypatch, overrun)


def test_another_result_in_place_is_caught(monkeypatch):
    def spoil(y, options):
        y += bool(options.get("inplace"))

    assert "fails 'inplace'" in tampered_with(monkeypatch, spoil, inplace=True)


def test_a_zero_of_the_other_sign_in_place_is_caught(monkeypatch):
    def flip(y, options):
        if options.get("inplace"):
            y[0] = -0.0

    failures = tampered_with(monkeypatch, flip, inplace=True, samples=lambda _: [Sample([0.0])])
    assert "other sign" in failures


def test_a_last_bit_that_depends_on_the_threads_is_caught(monkeypatch, threads):
    def nudge(y, _):
        if declops.get_num_threads() > 2:
            y[0, 0] = np.nextafter(y[0, 0], 2)

    threads(1)
    assert "fails 'threads'" in tampered_with(monkeypatch, nudge)
