#!/usr/bin/env bash
# What `make sanitize` does. Usage: sanitize.sh PYTHON [COMMAND...]
#
# It builds a copy of the package in build/sanitize with AddressSanitizer and UBSan, and runs the
# tests on that, and then COMMAND. Afterwards build/sanitize/bin/python runs any program on it.
set -euo pipefail
tools=$(cd "$(dirname "$1")" && pwd)
python=$tools/$(basename "$1")
shift
cd "$(dirname "$0")/../.."
home=$PWD/build/sanitize
native=declops/native
cc=${CC:-cc}
mkdir -p "$home"

echo "== The runtime under ThreadSanitizer"
$cc -O1 -g -fsanitize=thread -pthread -I$native/include -I$native/runtime -o "$home/stress" \
  tests/native/stress.c $native/runtime/{blocks,cpu,pool,posix,program}.c
TSAN_OPTIONS=halt_on_error=1 "$home/stress"

echo "== Building with AddressSanitizer and UBSan"
isa=$("$python" -c 'from declops import native; print(native.isa)')
PATH=$tools:$PATH cmake -S . -B "$home/cmake" -G Ninja --log-level=WARNING \
  -DPython3_EXECUTABLE="$python" -DDECLOPS_ISAS="$isa" -DDECLOPS_SANITIZE=ON
PATH=$tools:$PATH ninja -C "$home/cmake" --quiet

# An environment that sees PYTHON's packages, but not the hook of its editable install.
site() { "$1" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }
"$python" -m venv --clear --without-pip "$home/venv"
copy=$(site "$home/venv/bin/python")
site "$python" >"$copy/borrowed.pth"
tar -c --exclude='*.so' declops | tar -x -C "$copy"
PATH=$tools:$PATH cmake --install "$home/cmake" --prefix "$copy" >/dev/null

# Python does not free all that it has, so leaks are left to test_load.py. What malloc gives
# is filled with NaN, as the runtime's own memory is.
options=detect_leaks=0:allocator_may_return_null=1:abort_on_error=1:malloc_context_size=0
options+=:malloc_fill_byte=255:max_malloc_fill_size=16777216:quarantine_size_mb=16
mkdir -p "$home/bin"
cat >"$home/bin/python" <<END
#!/bin/sh
unset PYTHONPATH
export PYTHONSAFEPATH=1 ASAN_OPTIONS=$options UBSAN_OPTIONS=print_stacktrace=1:abort_on_error=1
LD_PRELOAD="$($cc -print-file-name=libasan.so)" exec "$home/venv/bin/python" "\$@"
END
chmod +x "$home/bin/python"
export PATH=$home/bin:$PATH

echo "== The tests under AddressSanitizer and UBSan"
# Output is captured in Python only, or a report would be lost with the process.
python -m pytest -q -n auto --capture=sys \
  tests/native/planted_faults.py tests/testing/test_validation.py tests/calls/test_hostile_calls.py \
  tests/planning/test_fusion.py tests/graph/test_{writes,random_programs}.py tests/onnx \
  tests/ops/{images,matrices,movement} tests/ops/reductions/test_sorting.py
"$@"
