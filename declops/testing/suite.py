"""Running all the checks on an op."""

import collections
import doctest
import importlib
import pkgutil
import sys
import warnings
import zlib
from typing import Any

import attrs
import numpy as np

from declops import ops
from declops.op import Op
from declops.ops.stateful._eager import EagerOp
from declops.registry import registry
from declops.testing import cases
from declops.testing.case import CASES, Draw
from declops.testing.checks import CHECKS
from declops.testing.comparing import expect
from declops.testing.eager import EAGER_CHECKS, EagerTrial
from declops.testing.trial import Trial


@attrs.define
class Report:
    """How many samples of an op passed each check, and what went wrong with the others."""

    name: str
    passed: collections.Counter[str] = attrs.Factory(collections.Counter)
    failures: list[str] = attrs.Factory(list)


def _attempt(report: Report, name: str, check: Any, subject: Any, sample: object = "") -> bool:
    """Run a check and note how it went. Gives False if it failed."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's, as on an empty mean
            report.passed[name] += check(subject) is not False
    except Exception as error:
        kind = "" if isinstance(error, AssertionError) else f"{type(error).__name__}: "
        report.failures.append(f"{report.name}{sample} fails '{name}': {kind}{error}")
        return False
    return True


def load_builtin_cases() -> None:
    for module in pkgutil.walk_packages(cases.__path__, f"{cases.__name__}."):
        importlib.import_module(module.name)


def check_example(op: Op[Any]) -> None:
    names = {"np": np, "ops": ops, "declops": sys.modules["declops"], op.__name__: op}
    example = doctest.DocTestParser().get_doctest(op.descriptor.doc, names, op.name, None, 0)
    expect(any(line.want for line in example.examples), "the docstring shows no example")
    complaints: list[str] = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    runner.run(example, out=complaints.append)
    expect(not complaints, "".join(complaints))


def examine(op: Op[Any] | str, *, seed: int = 0) -> Report:
    """Run every check on every sample of an op."""
    op = registry[op] if isinstance(op, str) else op
    if op._is_builtin:
        load_builtin_cases()
    report, case = Report(op.name), CASES.get(op.name)
    _attempt(report, "example", check_example, op)
    samples = list(case.samples(Draw(seed + zlib.crc32(op.name.encode())))) if case else []
    if case is None or not samples:
        report.failures.append(f"{op.name} has no {'samples' if case else 'reference'}")
        return report
    harness: tuple[Any, Any] = (
        (EagerTrial, EAGER_CHECKS) if isinstance(op, EagerOp) else (Trial, CHECKS)
    )
    trial_type, checks = harness
    for sample in samples:
        trial = trial_type(op, case, sample)
        for name, check in checks.items():
            if not _attempt(report, name, check, trial, sample):
                break
    return report


def validate(op: Op[Any] | str, *, seed: int = 0) -> None:
    """Raise AssertionError unless the op passes every check."""
    failures = examine(op, seed=seed).failures
    expect(not failures, "\n".join(failures))
