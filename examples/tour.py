"""A tour of declops: ops by name, a refusal, and a timing beside NumPy."""

import timeit

import numpy as np

import declops
from declops import ops

declops.show_config()

x = np.array([-2.0, 0.0, 3.0], np.float32)
print(f"\n{len(declops.registry)} ops. Some of them by name, on x = {x}:")
for name, t_args in ("relu", []), ("lrelu", [0.1]), ("softmax", []), ("cumsum", []):
    print(f"  execute({name!r}, [x], {t_args})".ljust(38), declops.execute(name, [x], t_args)[0])
print("  ops.clipbynorm(x, norm=1)".ljust(38), ops.clipbynorm(x, norm=1))
print("  grad(ops.reduce_norm2)(x)".ljust(38), declops.grad(ops.reduce_norm2)(x))

print("\nA call that cannot work says why, and changes nothing:")
try:
    ops.scatter_add(x, [3], x[:1], inplace=True)
except declops.OpError as error:
    print(f"  {error.status.name}: {error}")


def numpy_softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def milliseconds(function, x):
    return 1e3 * min(timeit.repeat(lambda: function(x), number=1, repeat=10))


large = np.random.default_rng(0).standard_normal((2000, 1000), np.float32)
print("\nOn 2000 x 1000 floats:")
for name, in_numpy in ("softmax", numpy_softmax), ("tanh", np.tanh), ("reduce_variance", np.var):
    ours, theirs = milliseconds(declops.registry[name], large), milliseconds(in_numpy, large)
    print(f"  {name:16} {ours:6.2f} ms    NumPy {theirs:6.2f} ms")
