"""Short runs of the examples that train."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


def run(script, *arguments):
    command = [sys.executable, EXAMPLES / script, *map(str, arguments)]
    env = os.environ | {"PYTHONSAFEPATH": ""}  # they import their neighbours
    return subprocess.run(command, env=env, capture_output=True, encoding="utf-8", timeout=600)


def test_the_convolutional_network_learns_the_digits(tmp_path):
    done = run("digits.py", "--epochs", 10, "--plot", tmp_path / "loss.png")
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"([\d.]+)%", done.stdout)[1]) >= 98
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")


def test_the_lstm_learns_what_takes_a_memory(tmp_path):
    phrase = "one two, one three, one four. "  # the last five characters do not tell the next
    (tmp_path / "text").write_text(phrase * 20)
    done = run("char_lstm.py", tmp_path / "text", "--steps", 100, "--length", 150)
    assert phrase * 2 in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("contents", "message"),
    [(None, "cannot read"), (b"short", "has 5 characters"), (b"caf\xe9 " * 99, "not UTF-8")],
    ids=["missing", "short", "undecodable"],
)
def test_the_lstm_refuses_a_bad_text_in_one_line(tmp_path, contents, message):
    if contents:
        (tmp_path / "text").write_bytes(contents)
    done = run("char_lstm.py", tmp_path / "text")
    assert done.returncode == 1
    assert message in done.stderr and done.stderr.count("\n") == 1


def test_the_gaussian_process_finds_the_noise_and_the_curve():
    done = run("gaussian_process.py")
    assert "successfully" in done.stdout, done.stderr
    assert float(re.search(r"noise: ([\d.]+)", done.stdout)[1]) == pytest.approx(0.3, abs=0.03)
    assert float(re.search(r"curve: ([\d.]+)", done.stdout)[1]) < 0.1
