"""A C compiler for the tests under Wine: it hands its command line to the cross compiler outside.

Usage: wine_cc.py CROSS_COMPILER OPTION... Wine can start a Linux program, but not wait for it.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DRIVES = {"C:": os.environ["WINEPREFIX"] + "/drive_c", "Z:": ""}


def outside(word: object) -> str:
    text = str(word)
    return DRIVES[text[:2]] + text[2:].replace("\\", "/") if re.match("[CZ]:", text) else text


with tempfile.TemporaryDirectory() as folder:
    script, output, status = (Path(folder, name) for name in ("script", "output", "status"))
    lines = [
        "unset TMPDIR TMP TEMP",
        f"cd {shlex.quote(outside(Path.cwd()))}",
        f"{shlex.join(map(outside, sys.argv[1:]))} >{shlex.quote(outside(output))} 2>&1",
        f"echo $? >{shlex.quote(outside(status))}",
    ]
    script.write_bytes("\n".join(lines).encode())
    subprocess.run(["start.exe", "/unix", "/bin/sh", outside(script)], check=False)
    while not (status.exists() and status.read_bytes()):
        time.sleep(0.02)
    sys.stdout.buffer.write(output.read_bytes())
    sys.exit(int(status.read_bytes()))
