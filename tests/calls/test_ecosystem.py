"""Living beside other libraries: thread limits, foreign arrays and process pools."""

import math
import multiprocessing
import os
import subprocess
import sys
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import declops
from declops import OpError, ops
from declops.base import config

UNSET = {"DECLOPS_NUM_THREADS": "", "OMP_NUM_THREADS": ""}


@pytest.mark.parametrize("imports", ["declops, threadpoolctl", "threadpoolctl, declops"])
def test_threadpoolctl_sees_and_limits_the_pool(imports):
    program = f"""
import {imports}
(pool,) = [each for each in threadpoolctl.threadpool_info() if each["user_api"] == "declops"]
assert (pool["num_threads"], pool["version"]) == (3, declops.__version__)
for which in None, "declops":
    with threadpoolctl.threadpool_limits(1, which):
        assert declops.get_num_threads() == 1
    assert declops.get_num_threads() == 3
"""
    environment = os.environ | {"DECLOPS_NUM_THREADS": "3"}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True, timeout=600)


def test_threadpoolctl_is_not_imported_and_may_be_missing(python):
    python("""
        import importlib.util, sys
        assert "threadpoolctl" not in sys.modules
        assert importlib.util.find_spec("threadpoolctl").loader.get_source("threadpoolctl")
        sys.path.clear()
        assert importlib.util.find_spec("threadpoolctl") is None
    """)


@pytest.mark.parametrize(
    ("environment", "quota", "expected"),
    [
        ({}, math.inf, 8),
        ({}, 2.5, 3),
        ({}, 0.1, 1),
        ({"OMP_NUM_THREADS": "4,2"}, math.inf, 4),
        ({"OMP_NUM_THREADS": "64"}, math.inf, 8),
        ({"OMP_NUM_THREADS": "0"}, math.inf, 8),
        ({"OMP_NUM_THREADS": "many"}, math.inf, 8),
        ({"OMP_NUM_THREADS": "1", "DECLOPS_NUM_THREADS": "12"}, 2, 12),
    ],
)
def test_the_default_number_of_threads(environment, quota, expected, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(config, "_cpu_quota", lambda: quota)
    for name, value in (UNSET | environment).items():
        monkeypatch.setenv(name, value)
    assert config._default_threads() == expected


V1_PERIOD = {"cpu,cpuacct/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/", {"cpu.max": "150000 100000\n"}, 1.5),
        ("0::/a/b", {"a/b/cpu.max": "400 100\n", "a/cpu.max": "200 100\n"}, 2),
        ("0::/a", {"other/cpu.max": "200 100\n"}, math.inf),
        ("3:cpu,cpuacct:/docker/x", V1_PERIOD | {"cpu,cpuacct/cpu.cfs_quota_us": "300000\n"}, 3),
        ("3:cpu,cpuacct:/", V1_PERIOD | {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n"}, math.inf),
        ("", {}, math.inf),
    ],
)
def test_the_quota_of_a_control_group(groups, files, expected, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": f"4:memory:/m\n{groups}\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert config._cpu_quota(tmp_path) == expected


class Exporter:
    """Another library's tensor, as DLPack shows it."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_a_foreign_tensor_is_read_and_written_where_it_lies():
    x, y = np.zeros((4, 6))[:, ::2], np.zeros((4, 3))
    call = ops.negative.bind([Exporter(x)], outputs=[Exporter(y)])
    x[...] = 2
    call()
    assert (y == -2).all()


def test_a_tensor_that_requires_grad_says_what_to_do():
    def refuse(*_, **__):
        raise RuntimeError("no")

    with pytest.raises(OpError, match=r"x requires grad.*detach"):
        ops.relu(type("Tensor", (), {"requires_grad": True, "__array__": refuse})())


MASKED = np.ma.masked_less([-1.0, 2.0], 0)


@pytest.mark.parametrize(
    "call",
    [
        lambda: ops.relu(MASKED),
        lambda: ops.relu([MASKED, MASKED]),
        lambda: ops.relu([[(1.0, np.ma.masked)]]),
        lambda: ops.concat(MASKED.data, MASKED, axis=0),
        lambda: ops.relu.bind([MASKED]),
        lambda: ops.lrelu(1.0, alpha=MASKED[:1]),
        lambda: ops.transpose(np.ones((2, 2)), axis=np.ma.masked_less([1, 0], 1)),
        lambda: declops.compile(ops.relu)(MASKED),
        lambda: declops.compile(lambda xs: ops.add(*xs))([MASKED.data, MASKED]),
        lambda: declops.compile(lambda x: ops.add(x, MASKED))(MASKED.data),
        lambda: declops.compile(lambda x: x + MASKED)(MASKED.data),
        lambda: declops.compile(lambda x: ops.add(x, [MASKED]))(MASKED.data),
        lambda: declops.grad(ops.reduce_sum)(MASKED),
    ],
)
def test_a_mask_is_never_dropped(call):
    ops.relu(MASKED.data)  # a plan for the bare data must not serve
    with pytest.raises(OpError, match="masked"):
        call()


def test_a_list_that_holds_itself_is_refused():
    endless = []
    endless.append(endless)
    with pytest.raises(OpError, match="not an array"):
        ops.relu(endless)


@pytest.mark.parametrize("method", [pytest.param("fork", marks=pytest.mark.posix), "spawn"])
def test_ops_work_in_a_pool_of_processes(method, threads, rng):
    threads(2)
    x = rng.standard_normal((512, 512))
    expected = ops.softmax(x)  # which starts this process's threads
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Python's, at a fork beside threads
        pool = multiprocessing.get_context(method).Pool(2)
    with pool:
        for function in ops.softmax, declops.compile(ops.softmax):
            for y in pool.map_async(function, [x, x]).get(600):
                assert_array_equal(y, expected)
        with pytest.raises(OpError, match="relu: x holds text"):
            pool.apply_async(ops.relu, ["a"]).get(600)


@pytest.mark.parametrize(
    ("attribute", "words"), [("mask", "masked"), ("unit", "unit"), ("units", "unit")]
)
def test_a_mask_or_a_unit_is_not_dropped(attribute, words):
    x = np.ones(2).view(type("Annotated", (np.ndarray,), {attribute: None}))
    assert ops.reduce_sum(x) == 2
    setattr(x, attribute, [True, False])
    calls = [
        lambda: ops.reduce_sum(x),
        lambda: ops.reduce_sum([[x]]),
        lambda: ops.relu([1.0, 2.0], out=x),
        lambda: declops.compile(ops.relu)(x),
    ]
    for call in calls:
        with pytest.raises(OpError, match=words):
            call()
    with pytest.raises(OpError, match="scales"):
        ops.scaled_sum(1.0, 2.0, scales=x)


def test_a_method_named_mask_is_no_mask():
    class Series:
        def mask(self): ...

        def __array__(self, *_, **__):
            return np.ones(2)

    assert ops.reduce_sum(Series()) == 2


def test_a_tensor_whose_array_is_a_copy_is_written_itself():
    class Tensor(Exporter):
        def __array__(self, *_, **__):
            return memory.copy()

    memory = np.array([-1.0, 2.0])
    ops.relu(Tensor(memory), inplace=True)
    assert memory.tolist() == [0, 2]
    ops.negative([3.0, 4.0], out=Tensor(memory))
    assert memory.tolist() == [-3, -4]


def test_a_tensor_that_exports_only_copies_is_refused():
    class Tensor:
        def __dlpack__(self, **options):
            return np.zeros(2).__dlpack__(**options)

    with pytest.raises(OpError, match="only copies"):
        ops.relu([1.0, 2.0], out=Tensor())


def test_a_write_to_a_torch_tensor_raises_its_version(monkeypatch):
    class Tensor(Exporter):
        version = 0

    def increment_version(tensor):
        tensor.version += 1

    autograd = SimpleNamespace(graph=SimpleNamespace(increment_version=increment_version))
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, autograd=autograd))
    x = Tensor(np.ones(2))
    ops.relu(x)
    call = ops.relu.bind([x], inplace=True)
    assert x.version == 0
    ops.relu(x, inplace=True)
    call()
    declops.Primitive(ops.relu.primitive_desc([np.ones(2)])).execute([np.ones(2)], [x])
    assert x.version == 3


def test_a_control_group_is_found_whatever_the_order_of_its_controllers(tmp_path):
    files = {
        "proc/self/cgroup": "3:cpuacct,cpu:/\n",
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "150000",
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert config._cpu_quota(tmp_path) == 1.5
