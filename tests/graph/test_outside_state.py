"""What a compiled function reads besides its arguments, and what it must not leave behind."""

import dataclasses
import functools
import gc
import random
import threading
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from declops import NDArrayList, OpError, RandomGenerator, compile, grad, ops

X = np.array([1.0, 2.0, 3.0])

PRELUDE = """
import collections, functools, types
import numpy as np
from declops import ops

class Base:
    factor = 2
    def scaled(self, x):
        return x * self.factor
    @property
    def twice(self):
        return 2 * self.factor
    def __call__(self, x):
        return x + self.factor

class Slotted:
    __slots__ = ["w"]

def cell():
    w = 2
    def read():
        return w
    def write(new):
        nonlocal w
        w = new
    return read, write

def helper(x, by=2):
    return x * by * rate

rate, w, model, slotted = 1.0, np.ones(3), Base(), Slotted()
slotted.w = 2
read, write = cell()
table, layers = {"w": [np.ones(3), 2]}, [1, 2]
config = types.SimpleNamespace(inner=types.SimpleNamespace(w=2))
bound, view, members = functools.partial(helper, by=w), w[::-1], {1, 2}
frozen = w.view()
frozen.flags.writeable = False
"""


@pytest.mark.parametrize(
    ("expression", "change"),
    [
        ("x * rate", "rate = 3.0"),
        ("x * rate", "rate = -0.0"),
        ("x * w", "w -= 3"),
        ("x * w", "w[1] = 7"),
        ("x * w", "w = np.arange(3)"),
        ("x * w", "w.flags.writeable = False; w.flags.writeable = True; w[0] = 5"),
        ("x * w.sum()", "w[1] = 7"),
        ("x * ops.exp(w)", "w[1] = 7"),
        ("x * view", "w[0] = 7"),
        ("x * frozen", "w[0] = 7"),
        ("x * read()", "write(5)"),
        ("helper(x)", "rate = 4"),
        ("helper(x)", "helper = lambda x: -x"),
        ("helper(x)", "helper.__defaults__ = (3,)"),
        ("bound(x)", "w[2] = 0"),
        ("x * table['w'][0]", "table['w'][0][1] = 4"),
        ("x * table['w'][1]", "table['w'][1] = 4"),
        ("x * table.get('b', 1)", "table['b'] = 4"),
        ("x * sum(layers)", "layers.append(3)"),
        ("x * len(members)", "members.add(3)"),
        ("x * sum(rate for _ in layers)", "rate = 2"),
        ("x * config.inner.w", "config.inner.w = 3"),
        ("x * getattr(config, 'w', 1)", "config.w = 3"),
        ("x * slotted.w", "slotted.w = 3"),
        ("model.scaled(x)", "Base.factor = 3"),
        ("model.scaled(x)", "model.factor = 3"),
        ("model.scaled(x)", "Base.scaled = lambda self, x: -x"),
        ("x * model.twice", "model.factor = 3"),
        ("model(x)", "model.factor = 3"),
        ("Base().scaled(x)", "Base.factor = 3"),
    ],
)
def test_a_change_of_what_the_function_reads_is_seen(expression, change):
    namespace = {}
    exec(f"{PRELUDE}\ndef function(x): return {expression}", namespace)
    plain, compiled = namespace["function"], compile(namespace["function"])
    before = compiled(X)
    assert compiled.graph(X) is compiled.graph(X)
    exec(change, namespace)
    assert compiled(X).tobytes() == plain(X).tobytes() != before.tobytes()


class Layer:
    def __init__(self, w):
        self.w, self.calls = w, 0

    @compile
    def apply(self, x):
        self.calls += 1
        return x * self.w

    def remember(self, x):
        self.w = x * self.w
        return x


def test_an_object_among_the_arguments_is_read_as_it_is_now():
    function, layer = compile(lambda layer, x: layer.w * x), Layer(2)
    assert_array_equal(function(layer, X), 2 * X)
    layer.w = 5
    assert_array_equal(function(layer, X), 5 * X)


def test_a_compiled_method_follows_its_object_and_has_all_members():
    first, second = Layer(2), Layer(np.full(3, 3.0))
    assert_array_equal([first.apply(X), second.apply(X), first.apply(X)], [2 * X, 3 * X, 2 * X])
    assert first.calls == 1
    second.w[0] = 1
    assert_array_equal(second.apply(X), [1, 6, 9])
    assert_array_equal(first.apply.graph(X)(X), 2 * X)
    assert "multiply" in first.apply.profile(X)[0][0]


def test_a_compiled_method_does_not_keep_its_object_alive():
    layer = Layer(np.ones(3))
    layer.apply(X)
    references = weakref.ref(layer), weakref.ref(layer.w)
    del layer
    assert [each() for each in references] == [None, None]


def test_a_graph_refuses_to_run_on_state_that_has_changed():
    layer = Layer(2)
    graph = layer.apply.graph(X)
    layer.w = 3
    with pytest.raises(OpError, match="w has changed"):
        graph(X)


def test_state_that_keeps_changing_earns_one_warning():
    settings = types.SimpleNamespace(rate=0)
    function = compile(lambda x: x * settings.rate)
    with pytest.warns(RuntimeWarning, match="rate keeps changing; pass it as an") as caught:
        for settings.rate in range(30):
            assert_array_equal(function(X), X * settings.rate)
    assert len(caught) == 1


def test_a_closed_over_list_is_used_itself():
    items = NDArrayList()
    store = compile(lambda x, k: ops.write_list(items, x * 2, k))
    for k in range(2):
        store(X + k, k)
    assert_array_equal(ops.stack_list(items), [2 * X, 2 * X + 2])


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.standard_normal(3),
        lambda rng, own=np.random.default_rng(0): own.standard_normal(3),  # noqa: B008
        lambda rng: np.random.rand(3),  # noqa: NPY002
        lambda rng: random.random(),
    ],
)
def test_noise_that_would_be_frozen_is_refused(draw):
    with pytest.raises(OpError, match=r"ops\.random_normal"):
        compile(lambda x, rng: x + draw(rng))(X, np.random.default_rng(0))


def test_a_generator_that_the_function_seeds_itself_gives_what_it_always_gives():
    def function(x):
        return x + np.random.default_rng(3).standard_normal(3)

    assert_array_equal(compile(function)(X), function(X))


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.random.default_rng().random(3),
        lambda: ops.randomuniform([3], rng=RandomGenerator()),
    ],
)
def test_a_generator_without_a_seed_gives_other_numbers_at_each_call(make):
    function = compile(lambda x: x + make())
    assert not np.array_equal(function(X), function(X))


def masks(x, rng):
    ops.random_normal([2], rng=rng)  # discarded, but it advances the generator
    return [ops.dropout(x, keep=0.5, rng=rng) for _ in range(2)]


@pytest.mark.parametrize("make", [RandomGenerator, np.random.default_rng, int])
@pytest.mark.parametrize("place", ["inside", "argument", "outside"])
def test_seeded_draws_are_those_of_the_plain_call(make, place):
    def three_calls(transform):
        rng, x = make(7), np.ones(64)
        function, arguments = {
            "inside": (lambda x: masks(x, make(7)), [x]),
            "argument": (masks, [x, rng]),
            "outside": (functools.partial(masks, rng=rng), [x]),
        }[place]
        function = transform(function)
        return [*(function(*arguments) for _ in range(3)), masks(x, rng)]

    assert_array_equal(three_calls(compile), three_calls(lambda function: function))


def test_a_seed_that_changes_does_not_trace_again():
    function, x = compile(lambda x, seed: ops.dropout(x, keep=0.5, rng=seed)), np.ones(64)
    for seed in range(3):
        assert_array_equal(function(x, seed), ops.dropout(x, keep=0.5, rng=seed))
    assert function.graph(x, 0) is function.graph(x, 99)


@dataclasses.dataclass(frozen=True)
class Frozen:
    w: np.ndarray
    steps: int
    name: str = "first"


@attrs.define
class Slotted:
    w: np.ndarray = attrs.field(validator=attrs.validators.instance_of(np.ndarray))
    steps: int
    name: str = "first"


@pytest.mark.parametrize("kind", [Frozen, Slotted])
def test_records_are_trees(kind):
    step = compile(lambda state: kind(state.w * 2, state.steps + 1, state.name))
    state = step(step(kind(X, 0, "second")))
    assert (type(state), type(state.w), state.steps, state.name) == (kind, np.ndarray, 2, "second")
    assert_array_equal(state.w, 4 * X)
    assert step.graph(kind(X, 0)) is step.graph(kind(-X, 5))


def test_a_traced_value_cannot_be_kept():
    layer, log = Layer(2), []
    for function in layer.remember, lambda x: log.append(x) or x:
        with pytest.raises(OpError, match="keeps a traced value"):
            compile(function)(X)
    assert (layer.w, log) == (2, [])
    with pytest.raises(OpError, match="keeps a traced value"):
        grad(lambda x: layer.remember(x).sum())(X)


def test_a_traced_value_cannot_leave_in_an_object():
    with pytest.raises(OpError, match="keeps a traced value"):
        compile(lambda x: Layer(x + 1))(X)


def test_a_number_that_leaves_in_an_object_is_the_present_one():
    function = compile(lambda n: Layer(n + 1))
    assert [function(n).w for n in (1, 2)] == [2, 3]


def test_a_plain_gradient_leaves_no_garbage():
    w = np.ones(1000)
    function = grad(lambda x: (ops.tanh(x) * w).sum())
    function(w)
    gc.collect()
    gc.disable()
    try:
        function(w)
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_tracing_may_wait_for_a_thread_that_traces():
    inner = compile(lambda x: x + 1)
    with ThreadPoolExecutor(1) as pool:
        outer = compile(lambda x: x * pool.submit(inner, X).result(timeout=60))
        assert_array_equal(outer(X), X * (X + 1))


def test_threads_may_trace_one_function_at_once():
    meeting = threading.Barrier(2)

    @compile
    def function(x):
        meeting.wait(timeout=60)
        return x * 2

    with ThreadPoolExecutor(2) as pool:
        assert [y.tolist() for y in pool.map(function, [X, X[:2]])] == [[2, 4, 6], [2, 4]]
