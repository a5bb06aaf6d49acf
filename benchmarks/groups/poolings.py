"""Max pooling. Each library gets both layouts."""

from functools import partial

import numpy as np

from benchmarks.peers import jitted, onnx_node
from benchmarks.row import Row, Variant, normal


def _planar(y):
    return np.moveaxis(np.asarray(y), -1, 1)


def _declops(kernel, stride, pad, ops, x):
    pool = partial(ops.maxpool2d, kernel_size=kernel, strides=stride, padding=pad)
    last = np.moveaxis(x, 1, -1).copy()
    return [partial(pool, x), Variant(partial(pool, last, channels_last=True), _planar)]


def _torch(kernel, stride, pad, torch, x):
    layouts = x, x.contiguous(memory_format=torch.channels_last)
    return [partial(torch.nn.functional.max_pool2d, each, kernel, stride, pad) for each in layouts]


def _onnxruntime(kernel, stride, pad, _, x):
    """ONNX has only planar pooling of floats; the runtime picks a blocked layout by itself."""
    return onnx_node("MaxPool", x, kernel_shape=[kernel] * 2, strides=[stride] * 2, pads=[pad] * 4)


def _jax(kernel, stride, pad, jax, x):
    def pool(spatial, x):
        def per_axis(inside, outside):
            return [inside if axis in spatial else outside for axis in range(4)]

        window = per_axis(kernel, 1), per_axis(stride, 1), per_axis((pad, pad), (0, 0))
        return jax.lax.reduce_window(x, np.float32(-np.inf), jax.lax.max, *window)

    last = jitted(partial(pool, (1, 2)), jax.numpy.moveaxis(x, 1, -1))
    return [jitted(partial(pool, (2, 3)), x), Variant(last, _planar)]


def _row(shape, kernel, stride, pad):
    window = kernel, stride, pad
    return Row(
        "everyday",
        f"maxpool2d {'x'.join(map(str, shape))}, {kernel}x{kernel}/{stride}",
        normal(shape),
        nbytes=4 * np.prod(shape) * (1 + stride**-2),
        declops=partial(_declops, *window),
        torch=partial(_torch, *window),
        onnxruntime=partial(_onnxruntime, *window),
        jax=partial(_jax, *window),
    )


ROWS = [_row((8, 64, 112, 112), 3, 2, 1)]
SWEEP = [
    _row((64, 20, 24, 24), 2, 2, 0),
    _row((1, 96, 55, 55), 3, 2, 0),
    _row((4, 3, 301, 301), 3, 2, 1),
    _row((8, 250, 14, 14), 3, 1, 1),
]
