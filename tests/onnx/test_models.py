"""Whole models: shapes, control flow, functions, transforms, and files that are wrong."""

import concurrent.futures

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper, numpy_helper

import declops
from declops import OpError
from declops.cli import main
from declops.onnx import load

HEADER = '<ir_version: 10, opset_import: ["": 21, "own": 1]>'
WEIGHTS = np.arange(12, dtype="float32").reshape(3, 4) / 10


def parsed(text, **constants):
    model = onnx.parser.parse_model(HEADER + text)
    model.graph.initializer.extend(numpy_helper.from_array(x, k) for k, x in constants.items())
    return model


def dense():
    text = "g (float[N, 3] x) => (float[N, 4] y, float[N, 4] z) { z = MatMul(x, w) y = Tanh(z) }"
    return parsed(text, w=WEIGHTS)


def only(model, *inputs):
    (y,) = model(*inputs).values()
    return y


def test_the_ways_to_load_and_to_call(tmp_path):
    onnx.save(dense(), path := tmp_path / "dense.onnx")
    x = np.ones((2, 3), "float32")
    for source in dense(), path, str(path), path.read_bytes():
        model = load(source)
        assert list(model(x)) == ["y", "z"]
        assert_allclose(model(x=x.tolist())["y"], np.tanh(x @ WEIGHTS), 1e-6)
        assert_allclose(model.run(["z"], {"x": x}), [x @ WEIGHTS], 1e-6)
        assert len(model.run(None, input_feed={"x": x})) == 2
    (port,) = model.get_inputs()
    assert (port.name, port.shape, port.type) == ("x", ["N", 3], "tensor(float)")
    assert [port.name for port in model.get_outputs()] == ["y", "z"]


def test_no_result_shares_memory():
    text = "g (float[3] x) => (float[3] x, float[3] y, float[3, 4] w) { y = Identity(x) }"
    model, x = load(parsed(text, w=WEIGHTS)), np.ones(3, "float32")
    for y in model(x).values():
        y += 1
    assert_array_equal(x, 1)
    assert_array_equal(model(x)["w"], WEIGHTS)


def test_threads_share_a_model():
    model, xs = load(dense()), [np.ones((1 + n % 7, 3), "float32") for n in range(40)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for x, results in zip(xs, pool.map(model, xs), strict=True):
            assert_allclose(results["z"], x @ WEIGHTS, 1e-6)


def test_it_is_differentiated_batched_and_compiled_with_numpy_code(rng):
    model, x = load(dense()), rng.standard_normal((2, 3), "float32")
    gradient = declops.compile(declops.grad(lambda x: np.sum(model(2 * x)["y"])))
    assert_allclose(gradient(x), 2 / np.cosh(2 * x @ WEIGHTS) ** 2 @ WEIGHTS.T, 1e-4)
    graph = gradient.graph(x)
    model(np.ones((5, 3), "float32"))  # what it keeps is no change of state
    assert gradient.graph(x) is graph
    assert_allclose(declops.vmap(model)(x[:, None])["z"][:, 0], x @ WEIGHTS, 1e-5)


POSITIVES = """g (float[N] x) => (float[M] y) <float zero = {0}, int64[1] flat = {-1}> {
    twice = Add(x, x)  kept = Greater(x, zero)  places = NonZero(kept)
    picked = Gather(twice, places)  row = Reshape(picked, flat)
    shape = Shape(x)  length = CastLike(shape, x)  y = Mul(row, length)
}"""


def test_shapes_that_depend_on_values():
    model = load(parsed(POSITIVES))
    outer = declops.compile(lambda x: only(model, x))
    gradient = declops.grad(lambda x: declops.ops.reduce_sum(only(model, x)))
    for x in map(np.float32, ([1, -2, 3], [-1, -2, 3], [-1, -1, -1], [5])):
        for function in outer, lambda x: only(model, x):
            assert_array_equal(function(x), 2 * x[x > 0] * len(x), strict=True)
        for function in gradient, declops.compile(gradient):
            assert_array_equal(function(x), 2 * len(x) * (x > 0))


def test_a_branch_on_an_input():
    text = """g (bool c, float[2] x) => (float[?] y) { z = Neg(x) y = If(c) <
        then_branch = a () => (float[4] t) { t = Concat<axis = 0>(x, z) },
        else_branch = b () => (float[2] e) { e = Identity(z) }> }"""
    model = load(parsed(text))
    for condition, expected in [(True, [1, 2, -1, -2]), (False, [-1, -2])] * 2:
        assert_array_equal(only(model, condition, [1, 2]), expected)


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("count", [0, 3, 200])
def test_a_loop(count, fixed):
    text = f"""g (float[1] x {", int64 n" * (not fixed)}) => (float[1] y, float[?, 1] all) {{
        y, all = Loop(n, , x) <body = b (int64 i, bool c, float[1] s)
            => (bool d, float[1] t, float[1] u)
            {{ d = Identity(c) t = Add(s, x) u = Identity(s) }}> }}"""
    model = load(parsed(text, **{"n": np.array(count)} if fixed else {}))
    last, steps = model([2], *[count] * (not fixed)).values()
    assert_array_equal(last, [2 * count + 2])
    assert_array_equal(steps, 2 * np.arange(1, count + 1, dtype="float32")[:, None], strict=True)


def test_branches_share_their_weights(rng):
    text = """g (bool c, float[1, 3] x) => (float[1, 4] y) { y = If(c) <
        then_branch = a () => (float[1, 4] t) { t = MatMul(x, w) },
        else_branch = b () => (float[1, 4] e) { z = Neg(x) e = MatMul(z, w) }> }"""
    model, x = load(parsed(text, w=WEIGHTS)), rng.standard_normal((1, 3), "float32")
    assert_allclose([only(model, True, x), -only(model, False, x)], [x @ WEIGHTS] * 2, 1e-5)
    assert sum(w.size for w in model._graph.constants.values() if w is not None) == WEIGHTS.size


def test_local_functions():
    text = """g (float[2] x) => (float[2] y) { t = own.Twice<slope = 0.5>(x) y = own.Leak(t) }
        <domain: "own", opset_import: ["": 21, "own": 1]>
        Twice <slope> (x) => (y) { t = own.Leak<alpha: float = @slope>(x) y = Add(t, t) }
        <domain: "own", opset_import: ["": 21]>
        Leak <alpha: float = 0.25> (x) => (y) { y = LeakyRelu<alpha: float = @alpha>(x) }"""
    assert_array_equal(only(load(parsed(text)), [3, -8]), [6, -2])


def test_random_numbers_are_not_folded():
    model = load(parsed("g () => (float[9] y) { y = RandomNormal<shape = [9]>() }"))
    assert (only(model) != only(model)).all()


def test_a_phase_from_a_real_term_is_pi():
    text = "g (float[1, 4, 1] x) => (float[1, 1, 3, 2] y) <int64 n = {4}> { y = STFT(x, n, , n) }"
    real, imaginary = only(load(parsed(text)), -np.ones((1, 4, 1), "float32"))[0, 0, 0]
    assert real == -4 and 0 < imaginary < 1e-37


def test_one_error_names_all_that_is_unsupported():
    text = """g (float[2] x, string[1] s) => (float[2] y) {
        a = own.Mystery(x) b = SequenceConstruct(a) c = Relu<power = 2>(x) y = Cast<to = 17>(c) }"""
    with pytest.raises(OpError) as refusal:
        load(parsed(text))
    for words in "own.Mystery", "SequenceConstruct", "'power'", "string", "float8e4m3fn":
        assert words in str(refusal.value)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, x: m(y=x), "no input 'y'; the model takes 'x'"),
        (lambda m, x: m(), "also needs 'x'"),
        (lambda m, x: m(x, x), "2 inputs came"),
        (lambda m, x: m(x, x=x), "both by position and by name"),
        (lambda m, x: m(np.float64(x)), "holds float64, but the model takes float32"),
        (lambda m, x: m(x[0]), "has rank 1, but the model takes rank 2"),
        (lambda m, x: m(x.T), r"has shape \(3, 2\)"),
        (lambda m, x: m.run(["w"], {"x": x}), "no output 'w'"),
        (lambda m, x: m.run("y", {"x": x}), "a list of the outputs"),
    ],
)
def test_wrong_feeds(call, message):
    with pytest.raises(OpError, match=message):
        call(load(dense()), np.ones((2, 3), "float32"))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (b"<!DOCTYPE html><html>", "web page"),
        (None, "cannot read"),
    ],
)
def test_files_that_are_no_model(tmp_path, contents, message):
    if contents is not None:
        (tmp_path / "m.onnx").write_bytes(contents)
    with pytest.raises(OpError, match=message):
        load(tmp_path / "m.onnx")


def test_a_truncated_or_damaged_file_gives_no_other_error(rng):
    data = parsed(POSITIVES).SerializeToString()
    for cut in range(1, len(data) - 20):
        with pytest.raises(OpError, match="truncated"):
            load(data[:cut])
    refusals = 0
    for _ in range(1500):
        damaged = bytearray(data)
        damaged[rng.integers(len(data))] = rng.integers(256)
        try:
            load(damaged)(np.float32([1, -1]))
        except OpError:
            refusals += 1
    assert refusals > 500


@pytest.fixture
def external(tmp_path):
    """Saves the dense model with its weights at a location, and gives its path."""
    (folder := tmp_path / "model").mkdir()
    for each in folder, tmp_path:
        (each / "data").write_bytes(b"....." + WEIGHTS.tobytes())

    def save(location, offset=5):
        model = dense()
        onnx.external_data_helper.set_external_data(model.graph.initializer[0], location, offset)
        model.graph.initializer[0].ClearField("raw_data")
        (folder / "m.onnx").write_bytes(model.SerializeToString())
        return folder / "m.onnx"

    return save


@pytest.mark.posix
def test_external_data(external, tmp_path):
    path = external("data")
    (cache := tmp_path / "snapshot").mkdir()
    for name in "m.onnx", "data":  # as in a hub's cache
        (cache / name).symlink_to(path.with_name(name))
    for each in path, cache / "m.onnx":
        assert_allclose(load(each)(np.eye(3, dtype="float32"))["z"], WEIGHTS)
    with pytest.raises(OpError, match="by its path"):
        load(path.read_bytes())


@pytest.mark.posix
def test_external_data_that_is_not_there_or_not_its_own(external, tmp_path):
    (tmp_path / "model/link").symlink_to(tmp_path / "data")
    for location in "../data", str(tmp_path / "data"), "link":
        with pytest.raises(OpError, match="outside the model's folder"):
            load(external(location))
    with pytest.raises(OpError, match="'absent', which is missing"):
        load(external("absent"))
    with pytest.raises(OpError, match="too short"):
        load(external("data", offset=6))


@pytest.mark.parametrize("location", [r"..\data", r"a\..\..\data", r"\data", r"C:\data", "C:data"])
def test_windows_paths_out_of_the_folder_are_refused_on_every_system(external, location):
    with pytest.raises(OpError, match="outside the model's folder"):
        load(external(location))


@pytest.mark.parametrize("location", ["loop", "by_loop"])
@pytest.mark.posix
def test_external_data_behind_a_loop_of_links(external, tmp_path, location):
    links = {"loop": "loop", "outward": tmp_path / "data", "by_loop": "loop/../outward"}
    for name, target in links.items():
        (tmp_path / "model" / name).symlink_to(target)
    with pytest.raises(OpError, match=r"is missing|is outside"):
        load(external(location))


def doubling(depth):
    functions = [
        f"""<domain: "own", opset_import: ["own": 1]>
        F{k} (x) => (y) {{ t = own.F{k + 1}(x) y = own.F{k + 1}(t) }}"""
        for k in range(depth)
    ]
    return "g (float x) => (float y) { y = own.F0(x) }" + "".join(functions)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (doubling(22), "over 200000 nodes"),
        (doubling(1).replace("F1", "F0"), "calls itself"),
        ("g () => (float y) <int64[2] s = {99999, 99999}> { y = ConstantOfShape(s) }", r"2\^30"),
        (
            "g () => (int64 y) <int64 a = {1}, int64 b = {99999999999}> { y = Range(a, b, a) }",
            r"2\^30",
        ),
        ("g (float x) => (float y) { y = Add(x, z) z = Neg(y) }", "no earlier node gives"),
    ],
    ids=range(5),
)
def test_absurd_graphs(text, message):
    with pytest.raises(OpError, match=message):
        load(parsed(text))


def test_a_tensor_that_claims_more_than_it_holds():
    model = dense()
    model.graph.initializer[0].dims[0] = 1 << 40
    with pytest.raises(OpError, match="'w' is damaged"):
        load(model)


def test_the_command_line(tmp_path, capsys):
    name = "x\x1b[2J"
    graph = helper.make_graph(
        [helper.make_node("Add", [name, "step_size"], ["y"])],
        "g",
        [
            helper.make_tensor_value_info(k, onnx.TensorProto.INT32, ["N"])
            for k in (name, "step_size")
        ],
        [helper.make_tensor_value_info("y", onnx.TensorProto.INT32, [None])],
    )
    onnx.save(helper.make_model(graph), path := str(tmp_path / "m.onnx"))
    np.save(tmp_path / "x.npy", [1.0, 2.0])
    assert main(["run", path, str(tmp_path / "x.npy"), "--step-size", "[10]"]) == 0
    assert capsys.readouterr().out == "[11, 12]\n"
    assert main(["run", path, "[1]", "[2]", "--out", str(tmp_path / "y.npy")]) == 0
    assert_array_equal(np.load(tmp_path / "y.npy"), np.int32([3]), strict=True)
    assert main(["run", path, "[1.5]", "[2]"]) == 1
    assert "cannot hold 1.5" in capsys.readouterr().err
    assert main(["doc", path]) == 0
    page = capsys.readouterr().out
    assert "\x1b" not in page and "tensor(int32)  [N]" in page and "Add  1" in page
