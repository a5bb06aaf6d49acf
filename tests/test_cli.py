import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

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
        ("run relu '[1 2 3]'", "neither a file nor JSON"),
        ("run relu missing.npy", "No such file"),
        ("run relu pickled.npy", "not a .npy file of numbers"),
        ("run relu table.csv", "not a .npy file of numbers"),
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
    Path("table.csv").write_text("1,2\n3,4\n")
    Path("short.npy").write_bytes(before[:-3])
    Path("garbled.npy").write_bytes(before.replace(b"}", b"("))
    (complaint,) = declops(line, status=1).splitlines()
    assert message in complaint
    assert Path("x.npy").read_bytes() == before


def test_a_pipe_is_not_replaced_by_an_output(declops):
    os.mkfifo("pipe")
    assert "regular file" in declops("run relu x.npy --out pipe", status=1)
    assert Path("pipe").is_fifo()


@pytest.mark.parametrize("line", ["--vers", "validate relu --see 1"])
def test_options_cannot_be_abbreviated(declops, line):
    with pytest.raises(SystemExit, match="2"):
        declops(line)


def test_the_manual_prints_in_any_encoding(python):
    program = "from declops.cli import main; main(['doc', 'gru_cell'])"
    assert "gated recurrent unit" in python(program, PYTHONIOENCODING="ascii").stdout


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
    Path("docs/ops/gone.md").write_bytes(Path("docs/ops/index.md").read_bytes())
    Path("docs/ops/mine.md").write_text("notes")
    assert "gone.md" in declops("docs --check", status=1)
    declops("docs")
    assert "up to date" in declops("docs --check")
    assert Path("docs/ops/mine.md").exists()


def test_the_package_runs_as_a_module():
    done = subprocess.run([sys.executable, "-m", "declops", "info"], capture_output=True, text=True)
    assert "instruction set:" in done.stdout
