"""Whole models, compiled: one image through ResNet-18, and two networks' losses with gradients."""

from functools import partial
from itertools import pairwise

import numpy as np

import declops
from benchmarks.peers import jitted, onnx_graph
from benchmarks.row import Row, Variant, read_only


def _blocks(width=1):
    """The input and output channels of each block. One that widens also halves the image."""
    return pairwise(width * factor for factor in [1, 1, 1, 2, 2, 4, 4, 8, 8])


def _parameters(rng, shapes):
    """Weights and a bias for each layer: (out, in, height, width), or (in, out) if it is dense."""
    for shape in shapes:
        outputs = shape[0] if len(shape) == 4 else shape[1]
        yield (rng.standard_normal(shape) * (outputs / np.prod(shape)) ** 0.5).astype("float32")
        yield rng.standard_normal(outputs, "float32") / 10


def _layers(parameters):
    return list(zip(parameters[::2], parameters[1::2], strict=True))


def _channels_last(x):
    return np.ascontiguousarray(x.transpose(0, 2, 3, 1))


def _resnet_data(batch, side, width, rng):
    shapes = [(width, 3, 7, 7)]
    for ins, outs in _blocks(width):
        shapes += [(outs, ins, 3, 3), (outs, outs, 3, 3), *[(outs, ins, 1, 1)] * (ins != outs)]
    image = rng.standard_normal((batch, 3, side, side), "float32")
    return [image, *_parameters(rng, [*shapes, (8 * width, 1000)])]


def _resnet(x, parameters, *, conv, relu, pool, head, add=lambda x, y: x + y):
    """The network, in terms of one library's layers."""
    layers = iter(_layers(parameters))
    x = pool(relu(conv(x, *next(layers), 2, 3)))
    for ins, outs in _blocks():
        y = relu(conv(x, *next(layers), outs // ins, 1))
        y = conv(y, *next(layers), 1, 1)
        x = relu(add(y, x if ins == outs else conv(x, *next(layers), 2, 0)))
    return head(x, *next(layers))


def _declops_resnet(ops, x, *parameters):
    network = partial(
        _resnet,
        parameters=list(map(read_only, parameters)),
        conv=lambda x, w, b, stride, pad: ops.conv2d(x, w, b, strides=stride, padding=pad),
        relu=ops.relu,
        pool=partial(ops.maxpool2d, kernel_size=3, strides=2, padding=1),
        head=lambda x, w, b: ops.reduce_mean(x, axis=(2, 3)) @ w + b,
    )
    images = x, _channels_last(x).transpose(0, 3, 1, 2)
    return [partial(declops.compile(network), image) for image in images]


def _torch_layouts(torch, arrays):
    last = torch.channels_last
    return arrays, [a.to(memory_format=last) if a.ndim == 4 else a for a in arrays]


def _torch_resnet(torch, *arrays):
    functional = torch.nn.functional
    network = partial(
        _resnet,
        conv=functional.conv2d,
        relu=torch.relu_,
        pool=lambda x: functional.max_pool2d(x, 3, 2, 1),
        head=lambda x, w, b: torch.addmm(b, x.mean((2, 3)), w),
        add=torch.Tensor.add_,
    )
    return [partial(network, x, parameters) for x, *parameters in _torch_layouts(torch, arrays)]


def _onnxruntime_resnet(_, x, *parameters):
    nodes, constants = [], {f"p{k}": array for k, array in enumerate(parameters)}

    def node(kind, *inputs, **attributes):
        nodes.append((kind, inputs, [f"y{len(nodes)}"], attributes))
        return nodes[-1][2][0]

    logits = _resnet(
        "x",
        list(constants),
        conv=lambda x, w, b, step, pad: node("Conv", x, w, b, strides=[step] * 2, pads=[pad] * 4),
        relu=partial(node, "Relu"),
        pool=partial(node, "MaxPool", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
        head=lambda x, w, b: node("Gemm", node("Flatten", node("GlobalAveragePool", x)), w, b),
        add=partial(node, "Add"),
    )
    return onnx_graph(nodes, {"x": x}, constants, [logits])


def _jax_conv(jax, x, w, b, stride=1, pad=0):
    """Images are channels-last, which is the only layout that XLA convolves on a CPU."""
    layout = "NHWC", "HWIO", "NHWC"
    return (
        jax.lax.conv_general_dilated(x, w, [stride] * 2, [(pad, pad)] * 2, None, None, layout) + b
    )


def _jax_arrays(x, parameters):
    weights = [p.transpose(2, 3, 1, 0) if p.ndim == 4 else p for p in parameters]
    return x.transpose(0, 2, 3, 1) if x.ndim == 4 else x, weights


def _jax_resnet(jax, x, *parameters):
    window = (1, 3, 3, 1), (1, 2, 2, 1), [(0, 0), (1, 1), (1, 1), (0, 0)]
    network = partial(
        _resnet,
        conv=partial(_jax_conv, jax),
        relu=jax.nn.relu,
        pool=lambda x: jax.lax.reduce_window(x, -np.inf, jax.lax.max, *window),
        head=lambda x, w, b: x.mean((1, 2)) @ w + b,
    )
    return jitted(network, *_jax_arrays(x, parameters))


def _training_data(shape, layers, rng):
    labels = np.eye(10, dtype="float32")[rng.integers(10, size=shape[0])]
    return [rng.standard_normal(shape, "float32"), labels, *_parameters(rng, layers)]


def _logits(parameters, x, *, conv, pool, dense, tanh):
    *hidden, last = _layers(parameters)
    for w, b in hidden:
        x = pool(tanh(conv(x, w, b))) if w.ndim == 4 else tanh(dense(x, w, b))
    return dense(x.reshape(len(x), -1), *last)


def _flat(result):
    return [result[0], *result[1]]


def _declops_training(ops, x, labels, *parameters):
    def loss(parameters, x, labels):
        logits = _logits(
            parameters,
            x,
            conv=partial(ops.conv2d, padding=1),
            pool=partial(ops.maxpool2d, kernel_size=2, strides=2),
            dense=lambda x, w, b: x @ w + b,
            tanh=ops.tanh,
        )
        return ops.reduce_mean(ops.softmax_cross_entropy_loss_with_logits(logits, labels))

    step = declops.compile(declops.value_and_grad(loss))
    return Variant(partial(step, parameters, x, labels), _flat)


def _torch_training(torch, x, labels, *parameters):
    functional, classes = torch.nn.functional, labels.argmax(1)

    @torch.enable_grad()
    def step(x, parameters):
        logits = _logits(
            parameters,
            x,
            conv=partial(functional.conv2d, padding=1),
            pool=partial(functional.max_pool2d, kernel_size=2),
            dense=lambda x, w, b: torch.addmm(b, x, w),
            tanh=torch.tanh_,
        )
        loss = functional.cross_entropy(logits, classes)
        return loss.detach(), torch.autograd.grad(loss, parameters)

    return [
        Variant(partial(step, x, [p.detach().requires_grad_() for p in parameters]), _flat)
        for x, *parameters in _torch_layouts(torch, [x, *parameters])
    ]


def _jax_training(jax, x, labels, *parameters):
    def by_windows(x):
        return jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")

    def by_reshaping(x):
        batch, height, width, channels = x.shape
        return x.reshape(batch, height // 2, 2, width // 2, 2, channels).max((2, 4))

    def loss(parameters, x, labels, pool):
        logits = _logits(
            parameters,
            x,
            conv=partial(_jax_conv, jax, pad=1),
            pool=pool,
            dense=lambda x, w, b: x @ w + b,
            tanh=jax.numpy.tanh,
        )
        return -(jax.nn.log_softmax(logits) * labels).sum(1).mean()

    # The last layer's rows follow the flattened features, which are channels-last here.
    channels = len(parameters[-3]) if x.ndim == 4 else 1
    x, (*hidden, w, b) = _jax_arrays(x, parameters)
    parameters = [*hidden, w.reshape(channels, -1, 10).swapaxes(0, 1).reshape(-1, 10), b]

    def view(result):
        *others, w, b = (y.transpose(3, 2, 0, 1) if y.ndim == 4 else y for y in _flat(result))
        return [*others, w.reshape(-1, channels, 10).swapaxes(0, 1).reshape(-1, 10), b]

    pools = [by_windows, by_reshaping] if x.ndim == 4 else [None]
    steps = [jax.value_and_grad(partial(loss, pool=pool)) for pool in pools]
    return [Variant(jitted(step, parameters, x, labels), view) for step in steps]


def _resnet_row(name, batch, side, width, flops=0):
    return Row(
        "models",
        name,
        partial(_resnet_data, batch, side, width),
        flops=flops,
        declops=_declops_resnet,
        torch=_torch_resnet,
        onnxruntime=_onnxruntime_resnet,
        jax=_jax_resnet,
    )


def _training_row(name, shape, layers):
    data = partial(_training_data, shape, layers)
    libraries = {"declops": _declops_training, "torch": _torch_training, "jax": _jax_training}
    return Row("models", f"{name}, loss and gradients", data, **libraries)


def _convolutional_row(name, batch, side, channels):
    layers = [(outs, ins, 3, 3) for ins, outs in pairwise(channels)]
    features = channels[-1] * (side >> len(layers)) ** 2
    return _training_row(name, (batch, channels[0], side, side), [*layers, (features, 10)])


def _perceptron_row(name, batch, widths):
    return _training_row(name, (batch, widths[0]), list(pairwise([*widths, 10])))


ROWS = [
    _resnet_row("ResNet-18, one image", 1, 224, 64, flops=3.63e9),
    _convolutional_row("convolutional network", 64, 28, [1, 32, 64]),
    _perceptron_row("perceptron", 64, [784, 128, 64]),
]

SWEEP = [
    *(
        _resnet_row(f"ResNet-18, {batch}x{side}x{side}, width {width}", batch, side, width)
        for batch, side, width in [(4, 160, 64), (1, 64, 64), (1, 299, 24), (16, 32, 16)]
    ),
    *(
        _convolutional_row(
            f"convolutional {batch}x{side}x{side}, {channels}", batch, side, channels
        )
        for batch, side, channels in [
            (1, 28, [1, 32, 64]),
            (100, 8, [1, 6, 16]),
            (37, 32, [3, 20, 50]),
            (16, 64, [3, 16, 32, 64]),
        ]
    ),
    *(
        _perceptron_row(f"perceptron {batch}, {widths}", batch, widths)
        for batch, widths in [
            (1, [784, 128, 64]),
            (16, [20, 32, 32]),
            (100, [300, 100, 50]),
            (32, [3072, 512, 256]),
            (1024, [784, 256, 128]),
        ]
    ),
]
