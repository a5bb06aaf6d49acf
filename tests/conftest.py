import copy
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import declops
from declops.base.op_table import op_table
from declops.testing.case import CASES
from declops.testing.suite import load_builtin_cases

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def plan_of():
    """The plan that a compiled function makes for these arguments."""

    def plan(function, *arguments):
        (stage,) = declops.compile(lambda *xs: function(*xs)).graph(*arguments)._executable.stages
        return stage.work.lowered_for(arguments).plan

    return plan


@pytest.fixture
def threads():
    """`declops.set_num_threads`, undone after the test."""
    original = declops.get_num_threads()
    yield declops.set_num_threads
    declops.set_num_threads(original)


@pytest.fixture
def little_memory(threads):
    """A huge but valid result is then a MemoryError, and does not exhaust the machine."""
    if not SYSTEMS["linux"]:
        pytest.skip("needs Linux's limit on address space")
    import resource

    threads(2)  # each has a stack
    original = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (300 << 20), original[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, original)


@pytest.fixture
def python():
    """Runs a program in a new interpreter, with further environment variables."""

    def run(program, *, check=True, **environment):
        prelude = "import numpy as np\nimport declops\nfrom declops import ops\n"
        done = subprocess.run(
            [sys.executable, "-c", prelude + textwrap.dedent(program)],
            env=os.environ | {"PYTHONIOENCODING": "utf-8"} | environment,
            capture_output=True,
            encoding="utf-8",
            timeout=600,
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture
def own_registry():
    """Forgets, after the test, the ops that it declared and their cases."""
    load_builtin_cases()
    op_table.load_builtins()  # or a topic that loads in the test is forgotten too
    state, cases = {k: copy.copy(v) for k, v in vars(op_table).items()}, CASES.copy()
    yield
    vars(op_table).update(state)
    CASES.clear()
    CASES.update(cases)


# The tests of the other folders try no kernel, so one instruction set is enough for them.
FOR_EACH_ISA = {"ops", "authoring", "test_validation.py", "test_memory.py", "test_outputs.py"}


SYSTEMS = {"posix": os.name == "posix", "linux": sys.platform == "linux"}


def pytest_collection_modifyitems(items):
    for item in items:
        for system, is_this in SYSTEMS.items():
            if not is_this and item.get_closest_marker(system):
                item.add_marker(pytest.mark.skip(f"needs {system}"))
        if FOR_EACH_ISA.isdisjoint(item.path.relative_to(Path(__file__).parent).parts):
            item.add_marker(pytest.mark.portable)
