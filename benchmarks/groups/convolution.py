"""The three passes of a convolution, on planar and on channels-last data."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

import declops
from benchmarks.peers import jitted, onnx_node
from benchmarks.row import Row, Variant, normal, read_only


class Layer(NamedTuple):
    batch: int
    groups: int
    ins: int
    outs: int
    image: int
    kernel: int
    stride: int
    padding: int

    @property
    def src(self) -> tuple[int, ...]:
        return self.batch, self.ins, self.image, self.image

    @property
    def weights(self) -> tuple[int, ...]:
        return self.outs, self.ins // self.groups, self.kernel, self.kernel

    @property
    def dst(self) -> tuple[int, ...]:
        side = (self.image + 2 * self.padding - self.kernel) // self.stride + 1
        return self.batch, self.outs, side, side

    @property
    def window(self) -> dict[str, int]:
        return {"strides": self.stride, "padding": self.padding, "groups": self.groups}

    def row(self, group: str, data, **libraries) -> Row:
        kind = f"{self.kernel}x{self.kernel}" + f"/{self.stride}" * (self.stride > 1)
        name = f"{'x'.join(map(str, self.src))} to {self.outs}, {kind}"
        flops = 2.0 * np.prod(self.dst) * np.prod(self.weights[1:])
        nbytes = 4 * sum(map(np.prod, (self.src, self.weights, self.dst)))
        if self.groups > 1:
            name += " depthwise" if self.groups == self.ins else f" in {self.groups} groups"
        return Row(group, name, data, flops=flops, nbytes=nbytes, **libraries)


LAYERS = [
    Layer(8, 1, 3, 64, 224, 7, 2, 3),
    Layer(8, 1, 64, 64, 56, 3, 1, 1),
    Layer(8, 1, 256, 256, 14, 3, 1, 1),
    Layer(8, 1, 256, 64, 56, 1, 1, 0),
    Layer(8, 128, 128, 128, 56, 3, 2, 1),
    Layer(64, 1, 1, 20, 28, 5, 1, 0),
]
OTHER_LAYERS = [
    Layer(1, 1, 3, 64, 224, 7, 2, 3),
    Layer(8, 1, 3, 32, 199, 3, 2, 1),
    Layer(4, 1, 3, 96, 227, 11, 4, 0),
    Layer(4, 1, 50, 70, 37, 3, 1, 1),
    Layer(1, 1, 512, 512, 7, 3, 1, 1),
    Layer(8, 1, 64, 128, 56, 3, 2, 1),
    Layer(8, 1, 128, 512, 28, 1, 1, 0),
    Layer(4, 1, 100, 36, 45, 1, 1, 0),
    Layer(1, 1, 1024, 256, 14, 1, 1, 0),
    Layer(8, 1, 256, 512, 28, 1, 2, 0),
    Layer(8, 96, 96, 96, 56, 3, 1, 1),
    Layer(4, 60, 60, 60, 29, 5, 1, 2),
    Layer(8, 32, 128, 128, 28, 3, 1, 1),
    Layer(16, 1, 20, 50, 12, 5, 1, 0),
    Layer(32, 1, 3, 16, 32, 3, 1, 1),
    Layer(128, 1, 1, 6, 28, 5, 1, 2),
    Layer(64, 1, 1, 32, 28, 3, 1, 0),
]


def _numpy_layouts(*arrays):
    """The arrays as they are, and channels-last."""
    yield arrays
    yield [x.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2) for x in arrays]


def _torch_layouts(torch, *arrays):
    yield arrays
    yield [x.to(memory_format=torch.channels_last) for x in arrays]


def _declops_forward(layer, ops, src, weights, bias):
    def convolve(x):
        return ops.convolution_forward(x, weights, bias, **layer.window)

    weights, bias = read_only(weights), read_only(bias)
    calls = convolve, declops.compile(convolve)
    return [partial(call, x) for call in calls for (x,) in _numpy_layouts(src)]


def _declops_data(layer, ops, diff_dst, weights):
    call = partial(ops.convolution_backward_data, src_size=layer.image, **layer.window)
    return [partial(call, grad, weights) for (grad,) in _numpy_layouts(diff_dst)]


def _declops_weights(layer, ops, *arrays):
    call = partial(ops.convolution_backward_weights, kernel_size=layer.kernel, **layer.window)
    return [partial(call, *each) for each in _numpy_layouts(*arrays)]


def _torch_forward(layer, torch, src, weights, bias):
    steps = layer.stride, layer.padding, 1, layer.groups
    conv2d = torch.nn.functional.conv2d
    return [partial(conv2d, x, w, bias, *steps) for x, w in _torch_layouts(torch, src, weights)]


def _torch_backward(layer, torch, diff_dst, src, weights, wanted):
    steps = [layer.stride] * 2, [layer.padding] * 2, [1, 1], False, [0, 0], layer.groups
    backward = torch.ops.aten.convolution_backward
    return [
        Variant(
            partial(backward, *arrays, [layer.outs], *steps, wanted),
            lambda results: [y for y, is_wanted in zip(results, wanted, strict=True) if is_wanted],
        )
        for arrays in _torch_layouts(torch, diff_dst, src, weights)
    ]


def _torch_data(layer, torch, diff_dst, weights):
    src = torch.zeros(layer.src)
    return _torch_backward(layer, torch, diff_dst, src, weights, [True, False, False])


def _torch_weights(layer, torch, src, diff_dst):
    weights = torch.zeros(layer.weights)
    return _torch_backward(layer, torch, diff_dst, src, weights, [False, True, True])


def _onnx(layer, kind, x, *constants, **attributes):
    window = {"strides": [layer.stride] * 2, "pads": [layer.padding] * 4, "group": layer.groups}
    return onnx_node(kind, x, constants=constants, **window, **attributes)


def _onnx_data(layer, _, diff_dst, weights):
    unread = (layer.image + 2 * layer.padding - layer.kernel) % layer.stride
    return _onnx(layer, "ConvTranspose", diff_dst, weights, output_padding=[unread] * 2)


class _JaxLayout(NamedTuple):
    """How JAX holds data and weights, as orders of their logical axes."""

    data: tuple[int, ...]
    weights: tuple[int, ...]

    def convolution(self, layer, jax):
        data = "".join("NCHW"[axis] for axis in self.data)
        return partial(
            jax.lax.conv_general_dilated,
            window_strides=[layer.stride] * 2,
            padding=[(layer.padding, layer.padding)] * 2,
            dimension_numbers=(data, "".join("OIHW"[axis] for axis in self.weights), data),
            feature_group_count=layer.groups,
        )


_JAX_LAYOUTS = _JaxLayout((0, 1, 2, 3), (0, 1, 2, 3)), _JaxLayout((0, 2, 3, 1), (2, 3, 1, 0))


def _logical(order, x):
    return np.transpose(x, np.argsort(order))


def _jax_forward(layer, jax, src, weights, bias):
    def variant(layout):
        convolve = layout.convolution(layer, jax)
        arrays = src.transpose(layout.data), weights.transpose(layout.weights)
        shift = bias.reshape(1, -1, 1, 1).transpose(layout.data)
        call = jitted(lambda x, w, b: convolve(x, w) + b, *arrays, shift)
        return Variant(call, partial(_logical, layout.data))

    return list(map(variant, _JAX_LAYOUTS))


def _jax_data(layer, jax, diff_dst, weights):
    def variant(layout):
        convolve = layout.convolution(layer, jax)
        src = jax.ShapeDtypeStruct([layer.src[axis] for axis in layout.data], "float32")

        def gradient(grad, w):
            return jax.linear_transpose(lambda x: convolve(x, w), src)(grad)[0]

        call = jitted(gradient, diff_dst.transpose(layout.data), weights.transpose(layout.weights))
        return Variant(call, partial(_logical, layout.data))

    return list(map(variant, _JAX_LAYOUTS))


def _jax_weights(layer, jax, src, diff_dst):
    def variant(layout):
        convolve = layout.convolution(layer, jax)
        weights = jax.ShapeDtypeStruct([layer.weights[axis] for axis in layout.weights], "float32")
        pixels = [k for k, axis in enumerate(layout.data) if axis != 1]

        def gradients(x, grad):
            return jax.linear_transpose(partial(convolve, x), weights)(grad)[0], grad.sum(pixels)

        call = jitted(gradients, src.transpose(layout.data), diff_dst.transpose(layout.data))
        return Variant(call, lambda results: [_logical(layout.weights, results[0]), results[1]])

    return list(map(variant, _JAX_LAYOUTS))


def rows_of(layer: Layer) -> Iterator[Row]:
    yield layer.row(
        "conv-forward",
        normal(layer.src, layer.weights, layer.outs),
        declops=partial(_declops_forward, layer),
        torch=partial(_torch_forward, layer),
        onnxruntime=lambda _, *arrays: _onnx(layer, "Conv", *arrays),
        jax=partial(_jax_forward, layer),
    )
    yield layer.row(
        "conv-data",
        normal(layer.dst, layer.weights),
        declops=partial(_declops_data, layer),
        torch=partial(_torch_data, layer),
        onnxruntime=partial(_onnx_data, layer),
        jax=partial(_jax_data, layer),
    )
    yield layer.row(
        "conv-weights",
        normal(layer.src, layer.dst),
        declops=partial(_declops_weights, layer),
        torch=partial(_torch_weights, layer),
        jax=partial(_jax_weights, layer),
    )


ROWS = [row for layer in LAYERS for row in rows_of(layer)]
SWEEP = [row for layer in OTHER_LAYERS for row in rows_of(layer)]
