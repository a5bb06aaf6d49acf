"""Max pooling, of a ResNet's first feature map. Each library gets both layouts."""

from functools import partial

import numpy as np

from benchmarks.peers import jitted, onnx_node
from benchmarks.row import Row, Variant, normal

SHAPE = (8, 64, 112, 112)


def _planar(y):
    return np.moveaxis(np.asarray(y), -1, 1)


def _declops(ops, x):
    pool = partial(ops.maxpool2d, kernel_size=3, strides=2, padding=1)
    last = np.moveaxis(x, 1, -1).copy()
    return [partial(pool, x), Variant(partial(pool, last, channels_last=True), _planar)]


def _torch(torch, x):
    layouts = x, x.contiguous(memory_format=torch.channels_last)
    return [partial(torch.nn.functional.max_pool2d, each, 3, 2, 1) for each in layouts]


def _onnxruntime(_, x):
    """ONNX has only planar pooling of floats; the runtime picks a blocked layout by itself."""
    return onnx_node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)


def _jax(jax, x):
    def pool(spatial, x):
        def per_axis(inside, outside):
            return [inside if axis in spatial else outside for axis in range(4)]

        window = per_axis(3, 1), per_axis(2, 1), per_axis((1, 1), (0, 0))
        return jax.lax.reduce_window(x, np.float32(-np.inf), jax.lax.max, *window)

    last = jitted(partial(pool, (1, 2)), jax.numpy.moveaxis(x, 1, -1))
    return [jitted(partial(pool, (2, 3)), x), Variant(last, _planar)]


ROWS = [
    Row(
        "everyday",
        "maxpool2d",
        normal(SHAPE),
        nbytes=5 * int(np.prod(SHAPE)),
        declops=_declops,
        torch=_torch,
        onnxruntime=_onnxruntime,
        jax=_jax,
    )
]
