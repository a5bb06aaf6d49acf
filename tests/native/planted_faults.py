"""The sanitized build catches what it is there to catch. Only `make sanitize` runs this."""

import pytest

PLANNER = """
    from declops.planning import empty, full
    from declops.planning.plan import Plan
    from declops.planning.recording import Recording

    def run(planner):
        with Recording([]) as recording:
            result = planner()
        return Plan(recording, [result]).run([])[0]

    float32 = np.dtype("float32")
"""


@pytest.mark.parametrize("length", [16, 19, 1 << 20])  # on the stack, and in a block
@pytest.mark.parametrize("skip", [-1, 1])
def test_a_write_just_outside_a_temporary(python, length, skip):
    program = f"""
    def planner():
        first, second = full([{length}], 1, float32), empty([{length}], float32)
        second.restrided(second.shape, second.strides, {skip}).assign(first)
        return first + second
    run(planner)
    """
    assert "WRITE of size" in python(PLANNER + program, check=False).stderr


@pytest.mark.parametrize("length", [16, 1 << 20])  # from NumPy, and in a block
def test_a_write_just_past_a_result(python, length):
    program = f"""
    def planner():
        y = empty([{length}], float32)
        y.restrided([{length} + 1], [1]).assign(1)
        return y
    run(planner)
    """
    assert "WRITE of size" in python(PLANNER + program, check=False).stderr


def test_too_little_scratch(python):
    program = """
    from declops.planning import kernels
    import attrs
    launch = kernels.Launch
    kernels.Launch = lambda *fields: attrs.evolve(launch(*fields), scratch_bytes=0)
    ops.matmul(np.ones((200, 200)), np.ones((200, 200)))
    """
    assert "use-after-poison" in python(program, check=False).stderr


def test_an_unwritten_temporary_is_nan_even_in_the_room_of_a_dead_one(python):
    program = """
    y = run(lambda: (full([8], 1, float32) + 1 + 1) + empty([8], float32))
    assert np.isnan(y).all()
    """
    python(PLANNER + program)


def test_undefined_behaviour(python):
    program = "from declops.native import ffi, lib; lib.declops_run(ffi.NULL, ffi.NULL)"
    assert "runtime error" in python(program, check=False).stderr
