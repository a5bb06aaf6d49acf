"""The tests of fusion, of writes and of the importer can fail: each meets a planted bug."""

from pathlib import Path

import pytest

TESTS = Path(__file__).parent

# What to break, and the tests that must notice.
BUGS = {
    "a chain reads a result in another order": (
        "from declops.planning.chains import Chain; Chain.makes = lambda *_: True",
        "planning/test_fusion.py",
    ),
    "an expression subtracts the wrong way": (
        "from declops.planning.expressions import _ACTIONS;_ACTIONS['subtract'] = ['SUBTRACT'] * 2",
        "planning/test_fusion.py",
    ),
    "a write overwrites what is still needed": (
        "from declops.planning.steps import Lifetimes; Lifetimes.may_follow = lambda *_: True",
        "graph/test_random_programs.py",
    ),
    "an argument is written before a check fails": (
        "from declops.planning import plan; place = plan._place_updates;"
        "plan._place_updates = lambda *given: place(*given[:3], False)",
        "graph/test_writes.py",
    ),
    "the importer ignores the opset": (
        "from declops.onnx.table import TABLE; del TABLE['Softmax'][1:];"
        "TABLE['Softmax'][0] = TABLE['Softmax'][0]._replace(since=1, function=ops.softmax)",
        "onnx/test_operators.py",
    ),
}


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_noticed(python, bug):
    planting, tests = BUGS[bug]
    if tests.startswith("onnx"):
        pytest.importorskip("onnxruntime")
    options = ["-q", "-x", "--tb=line", "-p", "no:cacheprovider", str(TESTS / tests)]
    done = python(f"import declops.onnx, pytest\n{planting}\npytest.main({options})", check=False)
    assert "1 failed" in done.stdout, done.stdout + done.stderr
