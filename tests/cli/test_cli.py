import io
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from declops import ops
from declops.cli import main


@pytest.fixture
def declops(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder that holds x.npy, and gives what it printed."""
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.array([[-10, 5], [1, 2]], ">f4", order="F"))

    def run(line, status=0):
        assert main(shlex.split(line)) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("softmax '[1, 2, 3]'", [0.09003057, 0.24472847, 0.66524096]),
        ("identity '1 -2 3'", [1, -2, 3]),
        ("identity '[[ 1.  2.]\n [-3.  4.]]'", [[1, 2], [-3, 4]]),
        ("identity '[nan, inf, -inf]'", [np.nan, np.inf, -np.inf]),
        ("ReLU '[-1 2]'", [0, 2]),
        ("lrelu x.npy --alpha 0.1", [[-1, 5], [1, 2]]),
        ("lrelu --alpha=-.5 -1e1", 5),
        ("lrelu --x x.npy --t-args 0.1", [[-1, 5], [1, 2]]),
        ("clipbyvalue '[-9., 9.]' --min-value -inf --max_value 1", [-9, 1]),
        ("reduce_sum --keepdims x.npy --axis 0,1", [[-2]]),
        ("reduce_sum x.npy --keepdims false --axis [-1]", [-5, 3]),
        ("reduce_sum x.npy --keepdims True", [[-2]]),
        ("cast '[1.7, NaN]' --dtype int32", [1, 0]),
        ("-7532944577593734819 [0,0]", [0.5, 0.5]),
    ],
)
def test_run_prints_json(declops, line, expected):
    assert_allclose(json.loads(declops(f"run {line}")), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", b"1,2.5\n-3,4\n"),
        ("t.csv", b"\xef\xbb\xbf1,2.5\r\n-3,4\r\n,\r\n"),
        ("t.csv", b'\xef\xbb\xbfwidth;"h\xf6he, cm"\r\n1;"2.5"\r\n\r\n-3; 4'),
        ("t.csv", b"1,2.5,\n-3,4,\n"),
        ("t.csv", b"PK,value\n1,2.5\n-3,4\n"),  # as a zip archive starts
        ("t.tsv", b"a\tb\n1\t2.5\n-3\t4\n"),
        ("t.txt", b"# saved by NumPy\n1.0e+00  2.5e+00\n-3 4\n"),
        ("t.txt", b"[[ 1.   2.5]\n [-3.   4. ]]\n"),
        ("t.json", b"\xef\xbb\xbf[[1, 2.5],\r\n [-3, 4]]"),
        ("data", b"1 2.5\n-3 4"),
    ],
)
def test_a_file_of_numbers_is_read_as_people_save_it(declops, name, content):
    Path(name).write_bytes(content)
    assert json.loads(declops(f"run identity {name}")) == [[1, 2.5], [-3, 4]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\n1,5;2\n", "line 2, column 1: '1,5' is not a number; write decimals with a point"),
        ("a\n1,5\n2,5\n", "write decimals with a point"),
        ("1,2\n\n3,\n", "line 3, column 2: the cell is empty"),
        ("1,2\n3,4,5\n", "line 2 has 3 number(s)"),
        (",a\n0,5\n1,6\n", "first column has no name"),
        ("1,2\n#DIV/0!,4\n", "line 2, column 1: '#DIV/0!' is not a number"),
        ("NA,NA\n1,2\n", "line 1, column 1: 'NA' is not a number"),
        ("1,2\n".encode("utf-16").decode("latin-1"), "UTF-16"),
        ("\n", "holds no numbers"),
        ('{"x": [1]}', "JSON object"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(declops, content, message):
    Path("t.csv").write_text(content, "latin-1")
    assert message in declops("run identity t.csv", status=1)


def test_large_whole_numbers_in_a_table_stay_exact(declops):
    Path("t.csv").write_text(f"{2**53 + 1},1\n")
    assert json.loads(declops("run identity t.csv")) == [2**53 + 1, 1]


@pytest.mark.parametrize("word", ["-", pytest.param("/dev/stdin", marks=pytest.mark.posix)])
def test_input_may_come_through_a_pipe(word):
    archive = io.BytesIO()
    np.savez_compressed(archive, only=[-1, 2])
    for data in b"-1 2\n", archive.getvalue():
        command = [sys.executable, "-m", "declops", "run", "relu", word]
        assert json.loads(subprocess.check_output(command, input=data)) == [0, 2]


@pytest.mark.parametrize("name", ["y.csv", "y.tsv", "y.txt", "y.json", "y.npz", "y.npy"])
def test_an_output_has_the_format_of_its_name_and_keeps_its_mode(declops, name):
    Path(name).touch(0o600)
    mode = Path(name).stat().st_mode
    declops(f"run identity '[[0.1, 2], [3, -inf]]' --out {name}")
    assert Path(name).stat().st_mode == mode
    assert json.loads(declops(f"run identity {name}")) == [[0.1, 2], [3, -np.inf]]
    assert name != "y.csv" or Path(name).read_text() == "0.1,2.0\n3.0,-inf\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [("--a-b 1 --a-b 2", "--a-b is given twice"), ("--a-b --out y.npy", "--a-b needs a value")],
)
def test_a_models_options_are_checked_as_an_ops_are(declops, options, message):
    header = '<ir_version: 10, opset_import: ["": 21]>'
    model = onnx.parser.parse_model(header + "g (float a_b) => (float y) { y = Neg(a_b) }")
    onnx.save(model, "m.onnx")
    assert message in declops(f"run m.onnx {options}", status=1)


def test_an_alias_is_explained(capsys):
    assert main(["run", "sum", "[1, 2, 3]"]) == 0
    assert "alias of scaled_sum; for NumPy's sum, use reduce_sum" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "hint"), [("sum", "reduce_sum"), ("mean", "reduce_mean"), ("linalg", "matrix_inverse")]
)
def test_hints_know_numpy(name, hint):
    with pytest.raises(AttributeError, match=f"for NumPy's {name}, use .*{hint}"):
        getattr(ops, name)


def test_list_takes_several_words(declops):
    assert "softmax_cross_entropy_loss " in declops("list 'Cross entropy'")


def test_a_file_can_be_imported(tmp_path):
    (tmp_path / "my-op.py").write_text(
        "import declops\nfrom declops.authoring import Floats\n"
        "@declops.declare()\ndef twice(x: Floats):\n    return x + x\n"
    )
    command = [
        sys.executable,
        "-m",
        "declops",
        "--import",
        tmp_path / "my-op.py",
        "run",
        "twice",
        "2",
    ]
    assert json.loads(subprocess.check_output(command)) == 4


def test_run_saves_each_output(declops):
    assert declops("run top_k x.npy --k 1 --out x.npy --out where") == ""
    assert_array_equal(np.load("x.npy"), np.float32([[5], [2]]), strict=True)
    assert_array_equal(np.load("where"), [[1], [1]])
    assert sorted(os.listdir()) == ["where", "x.npy"]


def test_a_seed_fixes_a_random_op(declops):
    first, again, other = (declops(f"run random_normal [3] --rng {seed}") for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run sofmax [1]", "did you mean softmax"),
        ("doc sofmax", "did you mean softmax"),
        ("validate sofmax", "did you mean softmax"),
        ("list sofmax", "did you mean softmax"),
        ("run relu '[1 two 3]'", "neither a file nor numbers"),
        ("run relu '[1 2 ... 9]'", "NumPy left elements out"),
        ("run mean [1]", "use reduce_mean"),
        ("run relu two.npz", "must hold one array"),
        ("run relu '[[[1]]]' --out x.csv", "can hold two axes"),
        ("run relu missing.npy", "No such file"),
        ("run relu pickled.npy", "not a .npy file of numbers"),
        ("run relu table.npy", "not a .npy file of numbers"),
        ("run relu short.npy", "not a .npy file of numbers"),
        ("run relu garbled.npy", "not a .npy file of numbers"),
        ("run relu '[[1], [2, 3]]'", "not an array of numbers"),
        ("run lrelu x.npy --alpah 1", "did you mean alpha"),
        ("run lrelu x.npy --alpha", "needs a value"),
        ("run lrelu x.npy --alpha 1 --alpha 2", "given twice"),
        ("run top_k x.npy --out x.npy", "2 output(s)"),
        ("run top_k x.npy --out x.npy --out nowhere/y.npy", "existing folder"),
        ("run While 1 2 3", "only from Python"),
        ("docs --check", "out of date"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(declops, line, message):
    before = Path("x.npy").read_bytes()
    np.save("pickled.npy", np.array([{}]), allow_pickle=True)
    Path("table.npy").write_text("1,2\n3,4\n")
    np.savez("two.npz", a=[1], b=[2])
    Path("short.npy").write_bytes(before[:-3])
    Path("garbled.npy").write_bytes(before.replace(b"}", b"("))
    (complaint,) = declops(line, status=1).splitlines()
    assert message in complaint
    assert Path("x.npy").read_bytes() == before


@pytest.mark.posix
def test_a_pipe_is_not_replaced_by_an_output(declops):
    os.mkfifo("pipe")
    assert "regular file" in declops("run relu x.npy --out pipe", status=1)
    assert Path("pipe").is_fifo()


@pytest.mark.parametrize("line", ["--vers", "validate relu --see 1"])
def test_options_cannot_be_abbreviated(declops, line):
    with pytest.raises(SystemExit, match="2"):
        declops(line)


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "utf-8"])
def test_the_manual_prints_in_any_encoding(encoding):
    command = [sys.executable, "-m", "declops", "doc", "gru_cell"]
    page = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": encoding})
    assert "σ".encode(encoding, "backslashreplace") in page


def test_list_filters_by_name_alias_and_topic(declops):
    def listed(text):
        return [line.split()[0] for line in declops(f"list {text}").splitlines()]

    assert listed("LRELU") == ["lrelu", "lrelu_bp"]
    assert listed("tanhgrad") == ["tanh_bp"]
    assert "selu" in listed("activations")


def test_doc_shows_the_signature_the_positions_and_the_example(declops):
    page = declops("doc lrelu")
    assert page.startswith("ops.lrelu(x, *, alpha=0.01, out=None, inplace=False) -> y")
    assert "t_args[0]" in page
    assert ">>> ops.lrelu(" in page


def test_validate_prints_its_coverage(declops):
    *table, verdict = declops("validate relu softmax").splitlines()
    assert [line.split()[0] for line in table] == ["op", "relu", "softmax", "ops"]
    assert verdict == "validate: 2 passed, 0 failed"


def test_docs_writes_what_check_then_accepts_and_removes_only_its_own_pages(declops):
    declops("docs")
    text = "".join(path.read_bytes().decode("utf-8") for path in Path("docs").rglob("*.*"))
    assert "σ" in text and "\r" not in text
    Path("docs/ops/gone.md").write_bytes(Path("docs/ops/index.md").read_bytes())
    Path("docs/ops/mine.md").write_text("notes")
    assert "gone.md" in declops("docs --check", status=1)
    declops("docs")
    assert "up to date" in declops("docs --check")
    assert Path("docs/ops/mine.md").exists()


def test_the_package_runs_as_a_module():
    done = subprocess.run([sys.executable, "-m", "declops", "info"], capture_output=True, text=True)
    assert "instruction set:" in done.stdout
