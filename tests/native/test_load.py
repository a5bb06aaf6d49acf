"""Under load, short of resources, interrupted, and at sizes beyond 32 bits."""

import textwrap

import numpy as np
import pytest

from declops import ops

MEASURES = """
import os, pathlib, resource, sys

def megabytes(field):
    status = pathlib.Path("/proc/self/status").read_text()
    return int(status.split(field + ":")[1].split()[0]) / 1024

def allow(more_megabytes):
    limit = int((megabytes("VmSize") + more_megabytes) * 2**20) if more_megabytes else -1
    resource.setrlimit(resource.RLIMIT_AS, (limit, resource.getrlimit(resource.RLIMIT_AS)[1]))

def count_threads():
    return len(os.listdir("/proc/self/task"))
"""

BUSY_THREADS = """
import itertools, os, signal, threading

def job(k):
    # A new plan now and then, the pool, a temporary and a recycled block.
    x = np.full((600 + k % 50, 500), k % 7, np.float32)
    sums = ops.matmul(x, np.ones((500, 8)))
    return (sums == k % 7 * 500).all() and (ops.add(x, x) == 2 * x).all()

done, outcomes = threading.Event(), []

def keep_calling():
    for k in itertools.takewhile(lambda k: not done.is_set(), itertools.count()):
        outcomes.append(job(k))

declops.set_num_threads(3)
callers = [threading.Thread(target=keep_calling, daemon=True) for _ in range(3)]
for caller in callers:
    caller.start()

def finish():
    assert all(caller.is_alive() for caller in callers)
    done.set()
    for caller in callers:
        caller.join()
    assert outcomes and all(outcomes)
"""


@pytest.fixture
def run(python):
    return lambda *parts: python("".join(map(textwrap.dedent, parts)))


def test_the_number_of_threads_changes_while_others_call(run):
    program = """
        while len(outcomes) < 150 and all(caller.is_alive() for caller in callers):
            for count in 1, 7, 2, 16:
                declops.set_num_threads(count)
                done.wait(0.0002)
        finish()
    """
    run(BUSY_THREADS, program)


@pytest.mark.posix
def test_forks_while_others_call(run):
    program = """
        for k in range(25):
            done.wait(0.005)
            if (child := os.fork()) == 0:
                signal.alarm(120)  # ends a child that has inherited a held lock
                os._exit(0 if job(k) and ops.randomuniform([3]).size == 3 else 1)
            assert os.waitpid(child, 0)[1] == 0
        finish()
    """
    run(BUSY_THREADS, program)


@pytest.mark.posix
def test_a_fork_while_another_thread_loads_a_topic(run):
    program = """
        import os, signal, sys, threading, time

        class Stall:
            def find_spec(self, name, path, target=None):
                if name.startswith("declops.ops.") and not loading.is_set():
                    loading.set()
                    time.sleep(0.2)

        loading = threading.Event()
        sys.meta_path.insert(0, Stall())
        threading.Thread(target=lambda: ops.softmax).start()
        assert loading.wait(60)
        if (child := os.fork()) == 0:
            signal.alarm(30)
            os._exit(0 if ops.softmax([0.0]) == 1 else 1)
        assert os.waitpid(child, 0)[1] == 0
    """
    run(program)


def test_the_interpreter_exits_while_others_call(run):
    run(BUSY_THREADS, "while len(outcomes) < 10: done.wait(0.001)")


@pytest.mark.linux
def test_a_failed_allocation_changes_nothing_and_the_next_call_works(run):
    program = """
        import pytest
        x, out = np.ones((4096, 4096), np.float16), np.full(4096, 7, np.float16)
        allow(20)
        with pytest.raises(MemoryError, match="Unable to allocate"):
            ops.relu(x)
        with pytest.raises(MemoryError, match="temporary"):
            ops.nth_element(x, n=5, out=out)
        assert (out == 7).all()
        allow(None)
        assert (ops.reduce_sum(x, axis=1, out=out) == 4096).all()
    """
    run(MEASURES, program)


@pytest.mark.linux
def test_at_most_256_megabytes_of_freed_results_are_kept(run):
    program = """
        x = np.broadcast_to(np.int8(1), 40 << 20)
        ops.add(x[: 1 << 20], 1)
        before = megabytes("VmRSS")
        results = [ops.add(x, 1) for _ in range(10)]
        assert megabytes("VmRSS") > before + 380
        del results
        assert megabytes("VmRSS") < before + 270
    """
    run(MEASURES, program)


@pytest.mark.linux
def test_spare_blocks_are_given_up_before_an_allocation_fails(run):
    program = """
        declops.set_num_threads(1)
        allow(100)
        for count in 64, 80, 40:
            assert ops.add(np.broadcast_to(np.int8(1), count << 20), 1)[-1] == 2
    """
    run(MEASURES, program)


@pytest.mark.linux
def test_a_call_does_without_the_threads_that_cannot_be_started(run):
    program = """
        x, out = np.ones(1 << 20, np.float32), np.zeros(1 << 20, np.float32)
        before = count_threads()
        declops.set_num_threads(64)
        for room in 1, 20:  # for no stack, and for a few
            allow(room)
            ops.add(x, room, out=out)
            allow(None)
            assert (out == 1 + room).all() and count_threads() - before < 63
        assert (ops.tanh(x) > 0).all() and count_threads() - before == 63
    """
    run(MEASURES, program)


@pytest.mark.posix
def test_ctrl_c_ends_a_loop_in_a_graph_which_then_runs_again(run):
    program = """
        import os, pytest, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.alarm(120)
        declops.set_num_threads(2)

        @declops.compile
        def count_up(x, n):
            return ops.While(lambda k, y: k < n, lambda k, y: (k + 1, y + 1), 0, x)[1]

        x = np.zeros(100_000)
        for delay in 0.01, 0.02, 0.05:
            assert (count_up(x, np.int64(3)) == 3).all()
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(delay, os.kill, [os.getpid(), signal.SIGINT]).start()
                count_up(x, np.int64(2**62))
        assert (count_up(x, np.int64(5)) == 5).all()
    """
    run(program)


@pytest.mark.linux
def test_memory_stays_flat_while_shapes_keep_changing(run):
    program = """
        from declops.calls import plans
        from declops.calls import fast_path
        for cache in *vars(plans._plans).values(), fast_path._entries:
            cache.max_bytes = 1 << 18  # to be full early
        room = np.ones(1 << 19, np.float32)

        def call(first, last):
            for k in range(first, last):
                [ops.relu, ops.reduce_sum, ops.argmax][k % 3](room[:k])
                ops.reshape(room[:0], np.array([0, k]))  # its plan depends on values
                if k % 50 == 0:
                    ops.relu(room[k:])  # its result is a recycled block

        call(1, 1500)
        before = megabytes("VmRSS"), sys.getallocatedblocks()
        call(1500, 5000)
        assert megabytes("VmRSS") < before[0] + 4 and sys.getallocatedblocks() < before[1] + 2000
    """
    run(MEASURES, program)


ROWS, COLUMNS = 2**15 + 1, 2**16 + 3
COUNT, MARKED = ROWS * COLUMNS, 2**31 + 12345


@pytest.fixture(scope="module")
def vast():
    """Zeros and one 5. Pages that are only read take no memory."""
    x = np.zeros(COUNT, np.int8)
    x[MARKED] = 5
    return x


class TestBeyond31Bits:
    def test_elementwise(self, vast):
        y = ops.add(vast, 1)
        assert (y[0], y[MARKED - 1], y[MARKED], y[-1]) == (1, 1, 6, 1)

    def test_reductions(self, vast):
        assert ops.reduce_max(vast) == 5
        assert ops.reduce_mean(np.broadcast_to(np.float32(3), COUNT)) == 3
        assert ops.reduce_max(vast.reshape(ROWS, COLUMNS), axis=0)[MARKED % COLUMNS] == 5

    def test_argmax(self, vast):
        assert ops.argmax(vast) == MARKED

    def test_scan(self):
        x = np.zeros(COUNT, np.float32)  # a narrower type would be widened, in two more copies
        x[MARKED] = 5
        y = ops.cumsum(x)
        assert (y[0], y[MARKED - 1], y[MARKED], y[-1]) == (0, 0, 5, 5)

    def test_gather(self, vast):
        assert ops.gather(vast, [MARKED, MARKED - 2**31]).tolist() == [5, 0]
        assert ops.gather(vast.reshape(ROWS, COLUMNS), [MARKED // COLUMNS]).sum() == 5

    def test_transpose(self, vast):
        y = ops.transpose(vast.reshape(ROWS, COLUMNS))
        assert y[divmod(MARKED, COLUMNS)[::-1]] == 5 and y[-1, -1] == 0


@pytest.mark.linux
def test_a_block_too_large_for_the_store_is_soon_given_back(python):
    python("""
        import os, pathlib, time

        def resident():
            return int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * 4096

        x, before = np.broadcast_to(np.float32(-1), 80 << 20), resident()
        kept = ops.negative(x)
        for _ in range(3):
            assert not ops.relu(x)[:: 1 << 20].any()
        assert (kept[:: 1 << 20] == 1).all()
        del kept
        if not os.fork():
            os._exit(resident() > before + 100e6)
        assert os.wait()[1] == 0
        for _ in range(600):
            time.sleep(0.05 * (resident() > before + 100e6))
        assert resident() < before + 100e6
    """)


@pytest.mark.linux
def test_numpy_keeps_its_own_allocator_even_when_ours_fails(python):
    printed = python("""
        import resource
        ops.relu(np.ones(1 << 19))
        resource.setrlimit(resource.RLIMIT_AS, (1 << 36, 1 << 36))
        try:
            ops.relu(np.broadcast_to(1.0, 1 << 34))
        except MemoryError:
            print(np._core.multiarray.get_handler_name())
    """)
    assert printed.stdout == "default_allocator\n"
