"""The memory that this process holds, as Linux tells it."""

from pathlib import Path


def resident_bytes(*, peak: bool = False) -> int:
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(status["VmHWM" if peak else "VmRSS"].split()[0])
