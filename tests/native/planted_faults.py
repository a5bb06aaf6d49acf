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


POISONED = "use-after-poison"
ANY_REPORT = "ERROR: AddressSanitizer"  # for overruns that reach past the guard


@pytest.mark.parametrize(
    ("kernel", "call", "report"),
    [
        ("gemm", "ops.matmul(x, x)", POISONED),
        ("fused", "declops.compile(lambda x: np.tanh(x * 2).sum(0))(x)", ANY_REPORT),
        ("sort", "ops.sort(x)", POISONED),
        ("select_by_rank", "ops.nth_element(x, 5)", POISONED),
        ("attention", "ops.attention(*[x[None, None]] * 3)", ANY_REPORT),
        ("dense_by_tiles", "ops.quantized_matmul(x, *ops.quantize(x))", ANY_REPORT),
    ],
)
def test_too_little_scratch(python, kernel, call, report):
    program = f"""
    from declops.planning import kernels
    import attrs
    launch = kernels.Launch
    def stinted(name, *fields):
        made = launch(name, *fields)
        return attrs.evolve(made, scratch_bytes=0) if name == {kernel!r} else made
    kernels.Launch = stinted
    x = np.ones((200, 200), "float32")
    {call}
    """
    assert report in python(program, check=False).stderr


def test_a_write_in_a_graph_at_a_position_that_is_not_checked(python):
    program = """
    from declops.ops.common import indexing
    launch = indexing.launch
    indexing.launch = lambda *kernel, **fields: launch(*kernel, **fields | {"length": 99})
    @declops.compile
    def write(x, i):
        x[i] = 1
    write(np.zeros((8, 40)), np.array(8))
    """
    assert "WRITE of size" in python(program, check=False).stderr


def test_a_models_index_that_is_not_checked(python):
    program = """
    import declops.onnx, onnx
    from declops.planning import indices
    indices.launch = lambda *kernel, **fields: None
    model = onnx.parser.parse_model('''<ir_version: 10, opset_import: ["": 21]>
        g (float[8, 40] x, int64[1] i) => (float[1, 40] y) { y = Gather(x, i) }''')
    declops.onnx.load(model)(np.zeros((8, 40), "float32"), np.array([8]))
    """
    assert "READ of size" in python(program, check=False).stderr


def test_an_unwritten_temporary_is_nan_even_in_the_room_of_a_dead_one(python):
    program = """
    y = run(lambda: (full([8], 1, float32) + 1 + 1) + empty([8], float32))
    assert np.isnan(y).all()
    """
    python(PLANNER + program)


def test_undefined_behaviour(python):
    program = "from declops.native import ffi, lib; lib.declops_run(ffi.NULL, ffi.NULL)"
    assert "runtime error" in python(program, check=False).stderr
