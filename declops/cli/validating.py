"""The command that runs the validation suite."""

from collections.abc import Sequence

from tqdm import tqdm

from declops import testing
from declops.cli.errors import UsageError, find_op
from declops.cli.writing import aligned
from declops.registry import registry
from declops.testing.checks import CHECKS


def validate(names: Sequence[str], seed: int) -> int:
    """Print how many samples of each op passed each check, and then the failures."""
    if seed < 0:
        raise UsageError("the seed must not be negative")
    ops = list(map(find_op, names)) or list(registry.values())
    reports = [
        testing.examine(op, seed=seed) for op in tqdm(ops, unit="op", leave=False, disable=None)
    ]
    checks = list(dict.fromkeys([*CHECKS, *(check for each in reports for check in each.passed)]))
    rows = [["op", *checks, ""]]
    for report in reports:
        counts = [str(report.passed[check] or "-") for check in checks]
        rows.append([report.name, *counts, "FAILED" * bool(report.failures)])
    covered = [str(sum(report.passed[check] > 0 for report in reports)) for check in checks]
    print("\n".join(aligned([*rows, [f"ops covered, of {len(ops)}", *covered, ""]])))
    for report in reports:
        print(*report.failures, sep="\n", end="\n" * bool(report.failures))
    failed = sum(bool(report.failures) for report in reports)
    print(f"validate: {len(ops) - failed} passed, {failed} failed")
    return int(failed > 0)
