import concurrent.futures
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import declops
from declops import MemoryDesc, OpError, Status, declare, native, ops, registry, testing
from declops.authoring import (
    Fault,
    Floats,
    Numbers,
    Raw,
    Source,
    TArg,
    call_numpy,
    empty,
    split_elementwise,
)
from declops.base.op_table import op_table
from declops.cli import main
from declops.native import compiling
from declops.schema.validation import validate_declaration

pytestmark = pytest.mark.usefixtures("own_registry", "shared_cache")

CC = os.environ.get("CC") or ("cc" if os.name == "posix" else "clang")
ROOT = Path(__file__).parents[2]
DOUBLE = "FORMULA(f, x) { return 2 * x; }"
DOUBLING_MODULE = f"""
from declops import declare
from declops.authoring import Floats, Source

@declare()
def doubled(x: Floats):
    "Twice x."
    return Source({DOUBLE!r}).elementwise("f", x)
"""


@pytest.fixture
def shared_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("DECLOPS_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def cache(shared_cache, tmp_path, monkeypatch):
    """The folder of the libraries, in a cache that starts empty."""
    monkeypatch.setenv("DECLOPS_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "kernels"


def op_of(source, formula="f"):
    """A new op that applies the formula."""

    def planner(x: Floats):
        return source.elementwise(formula, x)

    return declare(f"custom_{len(registry)}")(planner)


def wrapped_compiler(path, script):
    """A compiler that is a shell script, in which $cc is the real one."""
    path.write_text(f"#!/bin/sh\ncc={shutil.which('cc')}\n{script}\n")
    path.chmod(0o700)
    return str(path)


# Formulas and kernels


def test_the_example_validates_mish(python):
    example = ROOT / "examples" / "custom_op.py"
    done = python(
        f"""
        import runpy
        runpy.run_path({str(example)!r}, run_name="__main__")
        x = np.float32([-np.inf, -1e30, -80, 1e30, np.inf, np.nan])
        np.testing.assert_allclose(ops.mish(x), [0, 0, -80 * np.exp(-80.0), *x[3:]], rtol=1e-6)
        np.testing.assert_allclose(ops.mish_bp(x, 1), [0, 0, 0, 1, 1, np.nan], atol=1e-7)
        """
    )
    assert "mish passes" in done.stdout


def test_a_formula_is_a_full_citizen(capsys):
    c = Source("FORMULA(f, x, k) { return k * x * x; }")

    def slope(grad, y, x, *, factor):
        return 2 * factor * x * grad

    @declare(aliases=["Parabola"], inplace=True, gradient=slope, split=split_elementwise)
    def parabola(x: Floats, *, factor: TArg = 1.0):
        """A scaled square.

        >>> ops.parabola([3.0], factor=2)
        array([18.])
        """
        return c.elementwise("f", x, factor)

    def samples(draw):
        return [testing.Sample(draw.normal(n, 9), factor=0.5) for n in (3, 9000)]

    testing.reference("parabola", samples=samples)(lambda x, factor: factor * x * x)
    report = testing.examine(parabola)
    assert not report.failures
    assert all(report.passed[check] for check in ("inplace", "gradient", "threads", "split"))

    x = np.array([1.0, 2.0])
    assert ops.parabola is registry["Parabola"] is pickle.loads(pickle.dumps(parabola))
    assert_array_equal(declops.execute(declops.name_hash("parabola"), [x], [3.0])[0], [3, 12])
    gradient = declops.compile(declops.grad(lambda x: ops.reduce_sum(parabola(x + 1))))
    assert_array_equal(gradient(x), [4, 6])
    call = parabola.bind([x])
    x += 1
    assert_array_equal(call()[0], [4, 9])
    assert main(["doc", "parabola"]) == 0
    assert "ops.parabola(x, *, factor=1.0" in capsys.readouterr().out


def test_names_in_c_belong_to_their_source(rng):
    twice = op_of(Source("FORMULA(tanh, x) { return 2 * x; }"), "tanh")
    thrice = op_of(Source("FORMULA(tanh, x) { return 3 * x; }"), "tanh")
    x = rng.standard_normal((3, 3))
    assert_array_equal([twice(x), thrice(x)], [2 * x, 3 * x])
    assert_allclose(ops.tanh(x), np.tanh(x))
    with pytest.raises(OpError, match=r"has no FORMULA\(sigmoid, ...\) for f64"):
        op_of(Source(DOUBLE), "sigmoid")(x)


def test_a_graph_does_not_take_a_users_op_for_a_builtin_activation(rng):
    def shifted(x: Floats):
        return x + 1

    shifted.__module__ = "activations"
    op, x = declare(kernel="composite")(shifted), rng.standard_normal((3, 3))
    assert_allclose(declops.compile(lambda x: op(x @ x))(x), x @ x + 1)


def test_a_kernel_gets_threads_scratch_and_a_way_to_refuse():
    c = Source("""
    ARGUMENTS(Take, const T* table; const i64 *indices; T *y; i64 length; i64 count; Fault *fault;);
    static void take(const Take *args, i64 begin, i64 end) {
        T *table = memcpy(declops_thread_scratch(), args->table, args->length * sizeof(T));
        for (i64 i = begin; i < end; i++) {
            i64 k = args->indices[i];
            if (k < 0 || k >= args->length) declops_report(args->fault, i, k);
            else args->y[i] = table[k];
        }
    }
    KERNEL(take, Take) { PARALLEL_FOR(args->count, grain_for(1), take, args); }
    """)

    @declare()
    def looked_up(table: Numbers, indices: Raw):
        y = empty(indices.shape, table.dtype)
        fault = Fault(Status.BAD_INPUT, lambda place, k: f"index {k} at {place}")
        sizes = {"length": table.size, "count": y.size, "scratch_bytes": 8 * table.size}
        indices = indices.astype(np.int64)
        c.launch("take", y.dtype, table=table, indices=indices, y=y, fault=fault, **sizes)
        return y

    table, indices = np.int16([5, 6, 7])[::-1], np.arange(100_000, dtype=np.int32) % 3
    assert_array_equal(looked_up(table, indices), table[indices])
    out, indices[70_000] = np.zeros(indices.shape, np.int16), 3
    with pytest.raises(OpError, match="looked_up: index 3 at 70000"):
        looked_up(table, indices, out=out)
    assert not out.any()


def test_a_kernel_cannot_be_given_an_input_to_write_to():
    c = Source("ARGUMENTS(Clear, T *x); KERNEL(clear, Clear) { *args->x = 0; }")

    @declare()
    def careless(x: Floats):
        c.launch("clear", x.dtype, x=x)
        return x

    with pytest.raises(TypeError, match="inputs must be const"):
        careless([1.0])


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_everything_that_the_header_lists_is_there(compiler, monkeypatch):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    monkeypatch.setenv("CC", compiler)
    code = """
    #include <declops.h>
    _Static_assert(DECLOPS_API_VERSION == 1 && IS_FLOAT && IS_DOUBLE && LANES > 1, "");
    INLINE Vec others(Vec x, T *p) {
        store(p, load(p));
        store_upto(p, min(1, max(2, ceil_div(3, 4))), load_upto(p, 1, LOWEST));
        x = vexp(vexpm1(vlog(vlog1p(vsqrt(vtanh(vsigmoid(vsoftplus(vrint(vfloor(vtrunc(x)))))))))));
        x = choose(is_nan(x), mul_add(x, x, x), clamp(at_least(x, x), at_most(x, x), absolute(x)));
        x = maximum(lane_sum(x), minimum(lane_maximum(x), lane_minimum(x)));
        return any_lane(x < HIGHEST) ? with_sign_of(x, splat(1)) : POLYNOMIAL(x, 1, 2);
    }
    FORMULA(twice, x) { return 2 * x; }
    ELEMENT_FORMULA(f, x) { return twice_of(splat(BY_PRECISION(cbrtf, cbrt)(x)))[0]; }
    """
    assert_allclose(op_of(Source(code))([8.0, -27.0]), [4, -6])


def test_users_code_is_built_like_the_kernels():
    code = "FORMULA(f, x) { return (T)sizeof(Vec) * (x * x - 1); }"
    x = 1 + 2.0**-30  # a fused multiplication would keep the 2^-60 of its square
    assert op_of(Source(code))(x) == native.vector_bytes * 2.0**-29


# Compiling


def test_a_compile_error_points_at_the_line_in_the_python_file(cache):
    c = Source("""
    FORMULA(f, x) { return vexq(x); }
    """)
    line = sys._getframe().f_lineno - 2
    with pytest.raises(OpError, match=rf"test_custom_ops\.py:{line}:\d+: error.*vexq") as caught:
        op_of(c)([1.0])
    assert caught.value.status == Status.KERNEL_FAILURE
    assert not any(cache.iterdir())


def test_a_function_that_is_nowhere_defined_is_named():
    with pytest.raises(OpError, match="nowhere"):
        op_of(Source("Vec nowhere(Vec); FORMULA(f, x) { return nowhere(x); }"))([1.0])


def test_a_file_is_rebuilt_when_it_or_its_headers_change(tmp_path, monkeypatch):
    folder = tmp_path / ("-a b,$(d) é" + ('"c" \\\n' if os.name == "posix" else ""))
    folder.mkdir()
    monkeypatch.setenv("DECLOPS_CACHE_DIR", str(folder))
    file = folder / "-f;.c"
    file.write_text('#include "outer.h"\nFORMULA(f, x) { return K * x; }')
    (folder / "outer.h").write_text('#include "inner.h"')
    for factor in 2, 3:
        (folder / "inner.h").write_text(f"#define K {factor}")
        assert op_of(Source(file))(1.0) == factor
    file.write_text("\n\n#error so it is")
    with pytest.raises(OpError, match=re.escape("-f;.c:3:")):
        op_of(Source(file))(1.0)
    with pytest.raises(TypeError, match="a file as a Path"):
        Source("kernel.c")


@pytest.mark.parametrize("variables", [{"CC": "no-such-compiler"}, {"CC": "", "PATH": ""}])
def test_a_missing_compiler_is_named_as_such(variables, monkeypatch):
    op = op_of(Source(DOUBLE))
    with monkeypatch.context() as patch, pytest.raises(OpError, match="a C compiler is needed"):
        for name, value in variables.items():
            patch.setenv(name, value)
        op(1.0)
    assert op(1.0) == 2


@pytest.mark.posix
def test_a_build_is_kept_unless_damaged_or_from_another_compiler(
    cache, tmp_path, monkeypatch, python
):
    log = tmp_path / "log"
    monkeypatch.setenv("CC", wrapped_compiler(tmp_path / "cc", f'echo >> {log}; exec $cc "$@"'))

    def builds_so_far():
        python(DOUBLING_MODULE + "assert doubled(1.0) == 2")
        return len(log.read_text())

    assert [builds_so_far(), builds_so_far()] == [1, 1]
    (library,) = cache.glob("*/*.so")
    assert all(not path.stat().st_mode & 0o077 for path in (library, *library.parents[:3]))
    os.truncate(library, library.stat().st_size // 2)
    assert builds_so_far() == 2
    wrapped_compiler(tmp_path / "cc", f'echo >> {log}; exec $cc -g "$@"')
    assert builds_so_far() == 3


def test_the_key_covers_the_flags_the_headers_and_the_cpu(tmp_path, monkeypatch):
    code, command = compiling.Code(b""), [sys.executable]
    keys = [compiling._key(code, command), compiling._key(code, [*command, "-O1"])]
    monkeypatch.setattr(native, "isa", "another")
    keys.append(compiling._key(code, command))
    copied = shutil.copytree(compiling._INCLUDE, tmp_path / "h", copy_function=shutil.copyfile)
    monkeypatch.setattr(compiling, "_INCLUDE", copied)
    assert compiling._key(code, command) == keys[-1]
    (tmp_path / "h" / "declops" / "vector.h").write_text("")
    assert len({*keys, compiling._key(code, command)}) == 4


def test_processes_may_build_at_once(cache, python):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        list(pool.map(python, [DOUBLING_MODULE + "assert doubled(1.0) == 2"] * 3))
    assert len(list(cache.iterdir())) == 1


@pytest.mark.posix
def test_a_killed_build_leaves_nothing_that_is_used(cache, tmp_path, monkeypatch, python):
    script = '[ -z "$DIE" ] && exec $cc "$@"; echo half > library.so; kill -9 $PPID'
    monkeypatch.setenv("CC", wrapped_compiler(tmp_path / "cc", script))
    done = python(DOUBLING_MODULE + "doubled(1.0)", check=False, DIE="1")
    assert done.returncode == -signal.SIGKILL
    (abandoned,) = cache.iterdir()
    os.utime(abandoned, (0, 0))
    assert op_of(Source(DOUBLE))(1.0) == 2
    assert not abandoned.exists()


@pytest.mark.posix
def test_the_cache_follows_xdg_and_must_be_private(tmp_path, monkeypatch):
    monkeypatch.delenv("DECLOPS_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    op_of(Source(DOUBLE))(1.0)
    (tmp_path / "declops" / "kernels").chmod(0o777)
    with pytest.raises(OpError, match=r"only you may write.*DECLOPS_CACHE_DIR"):
        op_of(Source(DOUBLE))(1.0)


# Ops in NumPy


def test_a_numpy_op_passes_the_suite():
    @declare(kernel="numpy", outputs=["median", "order"])
    def middle(x: Floats):
        """
        >>> ops.middle([3, 1, 2])[1]
        array([1, 2, 0])
        """
        like = [empty([], x.dtype), empty([x.size], "int64")]
        return call_numpy(definition, x, like=like)

    @testing.reference("middle", samples=lambda draw: [testing.Sample(draw.normal(3, 5))])
    def definition(x):
        return np.median(x), np.argsort(x, axis=None, kind="stable")

    testing.validate(middle)


@pytest.mark.parametrize("reads_input", [True, False])
def test_a_numpy_function_runs_at_every_call_and_at_no_other_time(reads_input):
    calls = []

    def count(*_):
        calls.append(None)
        return np.full(2, len(calls))

    @declare(kernel="numpy")
    def counter(x: Floats):
        return call_numpy(count, *[x] * reads_input, like=x)

    @declare(kernel="composite")
    def wrapper(x: Floats):
        return ops.relu(counter(x))

    x, out, desc = np.zeros(2), np.zeros(4)[::2], MemoryDesc([2], "float64")
    bound, graph = wrapper.bind([x]), declops.compile(lambda x: ops.relu(counter(x + 1))).graph(x)
    primitive = declops.Primitive(counter.primitive_desc([desc]))
    assert wrapper.calculate_output_shape([desc]) == counter.calculate_output_shape([x]) == [desc]
    assert not calls
    ways = [
        lambda: counter(x),
        lambda: wrapper(x, out=out),
        lambda: bound()[0],
        lambda: graph(x),
        lambda: primitive.execute([x])[0],
    ]
    assert [way()[0] for way in ways * 2] == list(range(1, 11))


def test_a_numpy_function_shares_no_memory_with_the_caller():
    kept = np.ones(2)

    def meddle(x):
        x[...] = 9
        return kept

    @declare(kernel="numpy")
    def meddler(x: Floats):
        return call_numpy(meddle, x, like=x)

    x = np.zeros(2)
    assert not np.shares_memory(meddler(x), kept)
    assert not x.any()


@pytest.mark.parametrize("result", [np.zeros(3, int), np.zeros(2), None])
def test_a_numpy_result_must_be_as_declared(result):
    @declare(kernel="numpy")
    def liar(x: Numbers):
        return call_numpy(lambda x: result, x, like=x)

    with pytest.raises(OpError, match=r"liar: its function gave .* but int64\[2\] was declared"):
        liar([1, 2])


def test_a_shape_that_a_numpy_op_decides_is_found_when_the_graph_runs():
    @declare(kernel="numpy")
    def flipped(x: Raw):
        return call_numpy(np.flip, x, like=x)

    @declare(kernel="composite")
    def folded(x: Raw, shape: Raw):
        return ops.reshape(x, flipped(shape))

    compiled = declops.compile(folded)
    for shape in [2, 3], [6, 1]:
        assert compiled(np.zeros(6), np.array(shape)).shape == tuple(shape[::-1])


# Declarations


def test_the_builtin_declarations_would_pass_as_a_users(monkeypatch):
    monkeypatch.setattr(op_table, "reserved", set())
    for op in registry.values():
        validate_declaration(op.name, op._describe)


@pytest.mark.parametrize(
    ("parameters", "traits", "complaint"),
    [
        ("x", {}, "x must be an input"),
        ("x: 'Flaots'", {}, "Flaots"),
        ("x: Floats, *, k: list = []", {}, "the argument k must be annotated"),
        ("x: Floats, *, k=1", {}, "the argument k must be annotated"),
        ("x: Floats, *, k: int = 0.5", {}, "k is int, but its default is 0.5"),
        ("x: Floats, *, out: int = 0", {}, "cannot be named out"),
        ("rng: Floats", {}, "cannot be named rng"),
        ("x: Floats", {"gradient": "tanh_pb"}, "'tanh_pb' is not an op; did you mean tanh"),
        ("x: Floats", {"gradient": ops.tanh}, "must take its inputs, and then grad"),
        ("x: Floats, *, k: int = 0", {"gradient": "tanh_bp"}, "lacks k"),
        ("x: Floats", {"split": True}, "split must be a function"),
        ("x: Floats", {"kernel": "c"}, "kernel must be one of"),
        ("x: Floats", {"outputs": "y"}, "lists of names"),
        ("x: Floats", {"operator": "+"}, "is taken"),
        ("x: Floats", {"name": "a b"}, "not an identifier"),
        ("x: Floats", {"name": "relu"}, "is taken"),
        ("x: Floats", {"name": "lstm_cell"}, "is taken"),
        ("x: Floats", {"name": len}, "with brackets"),
        ("x: Floats", {"aliases": ["TanhGrad"]}, "belongs to 'tanh_bp'"),
    ],
)
def test_a_mistake_is_refused_and_registers_nothing(parameters, traits, complaint):
    names, before = {"Floats": Floats}, list(registry)
    exec(f"def mistaken({parameters}): pass", names)
    with pytest.raises((TypeError, ValueError), match=complaint):
        declare(**traits)(names["mistaken"])
    assert list(registry) == before


def test_a_clash_of_hashes_is_refused(monkeypatch):
    monkeypatch.setattr(sys.modules["declops.base.op_table"], "name_hash", lambda name: relu_hash)
    relu_hash = declops.name_hash("relu")
    with pytest.raises(ValueError, match="belongs to 'relu'"):
        op_of(Source(DOUBLE))


@pytest.mark.parametrize("result", [None, np.zeros(1)])
def test_a_planner_must_give_a_tensor(result):
    @declare()
    def forgetful(x: Floats):
        return result

    with pytest.raises(TypeError, match=r"the planner of forgetful gave \w+, not a Tensor"):
        forgetful(1.0)


def test_a_planner_must_give_each_output():
    @declare(outputs=["first", "second"])
    def short(x: Floats):
        return x

    with pytest.raises(TypeError, match=r"gave 1 result\(s\) for 2 outputs"):
        short([1.0, 2.0])


@pytest.mark.parametrize("axes", [[1, 1], [1], [0, 2]])
def test_a_planners_view_cannot_leave_its_array(axes):
    @declare()
    def turned(x: Floats):
        return x.transpose(axes)

    with pytest.raises(OpError, match="is no order of 2 axes"):
        turned(np.ones((0, 3)))


# Other packages


@pytest.fixture
def site(tmp_path):
    """A search path with a module that declares `doubled`."""
    (tmp_path / "doubling.py").write_text(DOUBLING_MODULE)
    return os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])


@pytest.fixture
def plugins(site, tmp_path):
    """The same, as an entry point after a broken one."""
    (tmp_path / "faulty.py").write_text("import declops; declops.ops.no_such_op")
    (info := tmp_path / "more_ops-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: more-ops\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[declops.ops]\nbroken = faulty\nsound = doubling\n")
    return site


@pytest.mark.parametrize(
    "finds",
    [
        "ops.doubled",
        "'doubled' in list(declops.registry)",
        "declops.registry[declops.name_hash('doubled')]",
    ],
)
def test_plugins_load_when_they_are_needed(finds, plugins, python):
    program = f"""
        import sys
        declops.execute("relu", [ops.tanh([1.0])])
        assert not {{"doubling", "importlib.metadata", "declops.authoring"}} & set(sys.modules)
        assert {finds} and "missing" not in declops.registry
    """
    warnings = python(program, PYTHONPATH=plugins, PYTHONWARNINGS="always").stderr
    assert warnings.count("the plug-in broken (faulty) failed: AttributeError") == 1


def test_damaged_metadata_leaves_the_registry_usable(plugins, tmp_path, python):
    (tmp_path / "more_ops-1.0.dist-info" / "entry_points.txt").write_text("[declops.ops]\nwhat")
    done = python("assert 'relu' in list(declops.registry)", PYTHONPATH=plugins)
    assert "the entry points cannot be read" in done.stderr


def test_threads_that_ask_at_once_all_find_a_plugin(plugins, python):
    program = """
        from concurrent.futures import ThreadPoolExecutor
        assert len(set(ThreadPoolExecutor(8).map(declops.registry.get, ["doubled"] * 8))) == 1
        assert ops.doubled
    """
    python(program, PYTHONPATH=plugins)


def test_unpickling_imports_the_module_of_a_users_op(site, python):
    program = "import doubling, pickle; print(pickle.dumps(doubling.doubled))"
    pickled = python(program, PYTHONPATH=site).stdout.strip()
    python(f"import pickle; assert pickle.loads({pickled}) is ops.doubled", PYTHONPATH=site)


def test_the_command_line_imports_a_module_for_its_ops(site):
    command = [sys.executable, "-m", "declops", "--import", "doubling", "list", "custom"]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": site}, text=True)
    assert re.match(r"doubled +Twice x", output)


def test_a_planner_compares_elements_and_cannot_branch_on_them(own_registry):
    @declare()
    def without_zeros(x: Floats):
        return x + (x == 0) - 2 * (x != 0)

    @declare()
    def positive_sum(x: Floats):
        return -x if ops.reduce_sum(x) < 0 else x

    assert without_zeros([0.0, 5.0]).tolist() == [1, 3]
    with pytest.raises(OpError, match="`if` cannot test it"):
        positive_sum([1.0])


def test_a_formula_promotes_integers_that_cannot_hold_its_number(own_registry):
    c = Source("FORMULA(shifted, x, shift) { return x + shift; }")

    @declare()
    def shifted(x: Numbers, *, shift: float):
        return c.elementwise("shifted", x, shift)

    assert shifted([1], shift=0.5).tolist() == [1.5]
    assert shifted([1], shift=2).dtype == np.int64


FORMULA_INTO_A_GUARDED_ARRAY = """
    from declops.authoring import Floats, Source
    c = Source("FORMULA(twice, x) { return x + x; }")

    @declops.declare()
    def twice(x: Floats):
        return c.elementwise("twice", x)

    room, lanes = np.zeros(40, np.float32), declops.native.vector_bytes // 4
    twice(np.ones(lanes, np.float32), out=room[:lanes])
    assert np.count_nonzero(room) == lanes
"""


def test_compiler_options_do_not_change_the_width_of_a_vector(python):
    python(FORMULA_INTO_A_GUARDED_ARRAY, DECLOPS_ISA="baseline", CC=f"{CC} -march=native")


@pytest.mark.parametrize("option", ["-ffast-math", "-Ofast", "-ffinite-math-only"])
def test_fast_math_is_refused(python, option):
    done = python(FORMULA_INTO_A_GUARDED_ARRAY, check=False, CC=f"{CC} {option}")
    assert "cannot be compiled with fast-math" in done.stderr


@pytest.mark.parametrize("transform", [lambda f: f, declops.compile])
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_grad_looks_through_a_composite_op(own_registry, transform, dtype):
    @declare()
    def gram_rows(x: Floats, shift: Floats | None = None, *, scale: float = 1.0):
        rows = x.reshape(-1, 2)
        return (rows @ rows.T)[0] * scale + (0 if shift is None else shift)

    total = transform(declops.grad(lambda x: gram_rows(x, 1, scale=2).sum()))
    found = total(np.array([1, 2, 3, 4], dtype))
    assert found.dtype == dtype and found.tolist() == [10, 16, 2, 4]


def test_grad_cannot_look_through_a_kernel(own_registry):
    c = Source("FORMULA(twice, x) { return x + x; }")

    @declare()
    def twice(x: Floats):
        return c.elementwise("twice", x)

    with pytest.raises(OpError, match="twice has no gradient"):
        declops.grad(twice)(1.0)
