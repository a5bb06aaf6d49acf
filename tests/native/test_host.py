"""Living in another program's process: its floating-point mode, threads, signals and memory."""

import os
import platform
from pathlib import Path

import pytest

WORKERS = """
import os
before = set(os.listdir("/proc/self/task"))
def workers():
    declops.set_num_threads(2)
    ops.tanh(np.ones(1 << 20))
    return [int(task) for task in set(os.listdir("/proc/self/task")) - before]
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="sets the mode as x86 keeps it")
@pytest.mark.linux
def test_the_callers_flush_to_zero_mode_stays_the_callers(python):
    python("""
        import ctypes
        libm, environment = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
        def set_mode(mxcsr):
            libm.fegetenv(environment)
            environment[7] = mxcsr
            libm.fesetenv(environment)

        declops.set_num_threads(2)
        x, expected = np.full(1 << 22, 1e-20, np.float32), np.float32(1e-20) ** 2
        set_mode(0x9FC0)
        during = ops.multiply(x, x), ops.relu(-x, min_value=float.fromhex("0x1p-140"))
        assert x[0] * x[0] == 0
        set_mode(0x1F80)
        assert (during[0] == expected).all() and (ops.multiply(x, x) == expected).all()
        assert (during[1] == 2.0**-140).all()
    """)


@pytest.mark.linux
def test_workers_have_the_cpus_that_were_seen_at_import(python):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    python(
        WORKERS
        + """
cpus = os.sched_getaffinity(0)
os.sched_setaffinity(0, [min(cpus)])
assert [os.sched_getaffinity(task) for task in workers()] == [cpus]
"""
    )


@pytest.mark.linux
def test_workers_take_only_the_signals_that_are_about_them(python):
    python(
        WORKERS
        + """
import re, signal, time
(task,) = workers()
def blocked():
    status = open(f"/proc/self/task/{task}/status").read()
    mask = int(re.search(r"SigBlk:\\s*(\\w+)", status)[1], 16)
    names = "SEGV", "BUS", "FPE", "ILL", "PROF", "INT"
    return {name for name in names if mask >> signal.Signals[f"SIG{name}"] - 1 & 1}
for attempt in range(500):  # a thread starts with every signal blocked
    if blocked() != {"INT"}:
        time.sleep(0.01)
assert blocked() == {"INT"}
"""
    )


def test_every_op_runs_on_a_small_stack(python):
    python("""
        import sys, threading
        from declops.testing.case import CASES, Draw
        from declops.testing.suite import load_builtin_cases
        load_builtin_cases()
        def typed(x, dtype):
            return x.astype(dtype) if x is not None and x.dtype == float else x
        calls = [
            (op, [typed(x, dtype) for x in sample.inputs], sample.arguments)
            for name, op in declops.registry.items()
            if op.descriptor.kernel != "numpy" and op.descriptor.family != "logic"
            for sample in CASES[name].samples(Draw(0))
            for dtype in ("f4", "f8")
        ]
        def run_all():
            while calls:
                op, inputs, arguments = calls.pop()
                op.execute(inputs, **arguments)
        declops.set_num_threads(1)
        threading.stack_size((64 if sys.version_info < (3, 15) else 128) << 10)  # Python's margin
        thread = threading.Thread(target=run_all)
        thread.start()
        thread.join()
        assert not calls
    """)


@pytest.mark.linux
def test_scratch_is_reserved_only_for_threads_that_have_a_row(python):
    python("""
        import resource
        x = np.arange(1 << 22, dtype=np.float32)
        def limit(room):
            size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (size + room, resource.RLIM_INFINITY))

        declops.set_num_threads(64)
        assert ops.top_k.primitive_desc([x], k=9).scratchpad_size < 10 * x.nbytes
        limit(8 << 20)
        try:
            ops.percentile(x, q=50)
        except MemoryError as error:
            assert int(str(error).split()[2]) >= x.nbytes, error
        else:
            raise AssertionError("there was memory enough")
        limit(800 << 20)
        assert ops.percentile(x, q=100) == x[-1]
        assert ops.top_k(x, k=10**6)[0][-1] == x[-(10**6)]
        assert ops.lrn(x.reshape(1, 1, 1, -1), alpha=0)[0, 0, 0, -1] == x[-1]
    """)


@pytest.mark.linux
def test_a_run_takes_fewer_threads_if_their_scratch_does_not_fit(python):
    python("""
        import resource
        x = np.arange(1 << 23, dtype=np.float32).reshape(64, -1)
        declops.set_num_threads(64)
        size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + (100 << 20), resource.RLIM_INFINITY))
        assert (ops.top_k(x)[0] == x[:, -1:]).all()
    """)


@pytest.mark.linux
@pytest.mark.skipif(not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="needs them")
@pytest.mark.parametrize("setting", ["0", "1"])
def test_huge_pages_follow_numpys_setting(python, setting):
    program = """
        y = ops.relu(np.broadcast_to(1.0, 1 << 21))
        import re
        mappings = open("/proc/self/smaps").read()
        for first, end, flags in re.findall(r"(?ms)^(\\w+)-(\\w+) .*?^VmFlags:(.*?)$", mappings):
            if int(first, 16) <= y.ctypes.data < int(end, 16):
                print(" hg" in flags)
    """
    assert python(program, NUMPY_MADVISE_HUGEPAGE=setting).stdout.split() == [str(setting == "1")]


def test_the_programs_own_allocator_is_used(python):
    python("""
        import ctypes
        from numpy._core import _multiarray_umath, multiarray
        from ctypes import PYFUNCTYPE, c_char_p, c_void_p, py_object, pythonapi
        get_pointer = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", pythonapi))
        capsule = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", pythonapi))
        api = (c_void_p * 306).from_address(get_pointer(_multiarray_umath._ARRAY_API, None))
        set_handler = PYFUNCTYPE(py_object, py_object)(api[304])
        get_handler = PYFUNCTYPE(py_object)(api[305])

        # NumPy's own functions, under another name.
        kind = b"mem_handler"
        default = ctypes.string_at(get_pointer(get_handler(), kind), 168)
        handler = ctypes.create_string_buffer(default)
        handler[:5] = b"mine\\0"
        x = np.ones(1 << 20)
        assert multiarray.get_handler_name(ops.relu(x)) == "declops"
        usual = set_handler(capsule(ctypes.addressof(handler), kind, None))
        assert multiarray.get_handler_name(ops.relu(x)) == "mine"
        set_handler(usual)
    """)
