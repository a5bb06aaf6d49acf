"""Threads, forks, instruction sets and memory."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import declops
from declops import native, ops
from declops.base.cache import Cache


@pytest.mark.linux
def test_a_forked_child_gets_workers_of_its_own(python):
    python("""
        import os
        declops.set_num_threads(2)
        x = np.ones(1 << 20, np.float32)
        ops.add(x, x)
        if (child := os.fork()) == 0:
            right = (ops.add(x, x) == 2).all() and len(os.listdir("/proc/self/task")) == 2
            os._exit(0 if right else 1)
        assert os.waitpid(child, 0)[1] == 0
    """)


@pytest.mark.linux
def test_idle_workers_sleep(python):
    python("""
        import os, pathlib, time
        before = set(os.listdir("/proc/self/task"))
        declops.set_num_threads(3)
        ops.tanh(np.ones(1 << 20))
        workers = set(os.listdir("/proc/self/task")) - before
        assert len(workers) == 2
        for attempt in range(1000):
            stats = [pathlib.Path(f"/proc/self/task/{w}/stat").read_text() for w in workers]
            if all(stat.rpartition(") ")[2][0] == "S" for stat in stats):
                break
            time.sleep(0.01)
        else:
            raise AssertionError("the workers never slept")
    """)


def test_a_call_releases_the_gil(python):
    python("""
        import sys, threading
        sys.setswitchinterval(1000)  # so the other thread runs only if this one lets go
        call = ops.tanh.bind([np.ones(1 << 20)])
        go, ran = threading.Event(), []
        threading.Thread(target=lambda: go.wait() and ran.append(True)).start()
        go.set()
        assert any(call() and ran for attempt in range(2000))
    """)


def test_many_python_threads_share_the_pool_and_the_cache(threads):
    def job(k):
        threads(1 + k % 4)
        x = np.full(40_000 + k % 7, k, np.float32)
        return (ops.add(x, x) == 2 * k).all()

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(job, range(400)))


@pytest.mark.parametrize("count", [0, -1, 1.5, 10**6, "2"])
def test_a_bad_thread_count_is_refused(count):
    with pytest.raises(ValueError, match="number of threads"):
        declops.set_num_threads(count)


def test_the_environment_sets_threads_and_bounds_the_instruction_set(python):
    shown = python("declops.show_config()", DECLOPS_NUM_THREADS="3", DECLOPS_ISA="avx512").stdout
    assert "threads: 3" in shown
    assert f"instruction set: {native.available_isas()[-1]}" in shown
    for name in "DECLOPS_NUM_THREADS", "DECLOPS_ISA":
        assert f"{name} must be" in python("", check=False, **{name: "many"}).stderr


def test_an_unbuilt_checkout_says_how_to_build_it(tmp_path):
    source = Path(declops.__file__).parent
    binaries = shutil.ignore_patterns("*.so", "*.pyd")
    shutil.copytree(source, tmp_path / "declops", ignore=binaries, copy_function=shutil.copyfile)
    # Without the site module, no installed copy can stand in.
    program = f"import sys; sys.path.append({str(Path(np.__file__).parents[1])!r}); import declops"
    command = [sys.executable, "-S", "-E", "-c", program]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "make build" in done.stderr


def test_the_cache_drops_its_oldest_entries_to_stay_within_its_bytes():
    cache = Cache(max_bytes=1600)
    for key in range(20):
        cache.put(key, str(key), 100)
    cache.put("huge", "", 101)
    assert [key for key in [*range(20), "huge"] if cache.get(key) is not None] == [*range(4, 20)]


def test_the_cache_holds_no_array():
    x = np.ones(5)
    references = sys.getrefcount(x)
    ops.relu(x), ops.reshape(np.ones(1), x)
    assert sys.getrefcount(x) == references


def test_the_thread_count_changes_neither_a_long_sum_nor_a_seeded_mask(threads):
    terms, ones = 1 / np.arange(1, 1_000_004, dtype=np.float32), np.ones(100_003, np.float32)
    found = []
    for count in 1, 2:
        threads(count)
        found.append((ops.reduce_sum(terms), declops.execute("dropout", [ones], [0.5], [42])[0]))
    (total, kept), (total_again, kept_again) = found
    assert total == total_again == pytest.approx(14.3927298, rel=2e-7)
    assert np.array_equal(kept, kept_again)
    assert set(kept) == {0, 2}
