"""libnd4j's convolutions in terms of the convolution primitives, which pad but never crop."""

from __future__ import annotations

from typing import Any, NamedTuple

from declops.base.errors import Status, require
from declops.base.layouts import Shape, check_size
from declops.ops.common.checks import check_rank, check_shape
from declops.ops.convolutions._algorithms.passes import convolve, data_gradient, weight_gradients
from declops.ops.convolutions._windows import (
    Axis,
    Window,
    WindowAxes,
    channels_restored,
    channels_second,
    counts_of,
    image_order,
    is_channels_last,
)
from declops.ops.reductions.reductions import reduce_sum
from declops.planning import Tensor, empty, full
from declops.planning.epilogue import NO_EPILOGUE, Epilogue


def _read_part(axis: Axis) -> range:
    """The positions that the primitives get to see: without those that a negative pad skips, and
    without room for a further window."""
    return range(max(-axis.before, 0), min(axis.length, axis.reach + axis.stride - 1 - axis.before))


class _Convolution(NamedTuple):
    """The three passes of one convolution, on [N, C, ...] and weights of [O, C / groups, ...]."""

    axes: WindowAxes
    groups: int = 1

    def _cropped(self, x: Tensor) -> Tensor:
        return x[:, :, *(slice(part.start, part.stop) for part in map(_read_part, self.axes))]

    def _has_terms(self, *operands: Tensor) -> bool:
        return all(x.size for x in operands) and all(a.windows and _read_part(a) for a in self.axes)

    @property
    def _arguments(self) -> dict[str, Any]:
        return {
            "strides": [axis.stride for axis in self.axes],
            "padding": [(max(a.before, 0), max(a.after, 0)) for a in self.axes],
            "dilations": [axis.dilation for axis in self.axes],
            "groups": self.groups,
        }

    def forward(
        self,
        x: Tensor,
        weights: Tensor,
        bias: Tensor | None = None,
        epilogue: Epilogue = NO_EPILOGUE,
    ) -> Tensor:
        if self._has_terms(x, weights):
            return convolve(self._cropped(x), weights, bias, **self._arguments, epilogue=epilogue)
        shape = (x.shape[0], weights.shape[0], *counts_of(self.axes))
        return epilogue.apply(_add_bias(full(shape, 0, x.dtype), bias))

    def backward_data(self, grad: Tensor, weights: Tensor) -> Tensor:
        shape = (grad.shape[0], self.groups * weights.shape[1], *(a.length for a in self.axes))
        check_size(shape, grad.dtype.itemsize)
        if not self._has_terms(grad, weights):
            return full(shape, 0, grad.dtype)
        sizes = [len(_read_part(axis)) for axis in self.axes]
        part = data_gradient(grad, weights, src_size=sizes, **self._arguments)
        if part.shape == shape:
            return part
        whole = empty(shape, part.dtype, image_order(part.ndim, is_channels_last(part))).assign(0)
        self._cropped(whole).assign(part)
        return whole

    def backward_weights(self, x: Tensor, grad: Tensor) -> tuple[Tensor, Tensor]:
        """The gradients of the weights and of the bias."""
        kernel_size = [axis.taps for axis in self.axes]
        if self._has_terms(x, grad):
            return weight_gradients(
                self._cropped(x), grad, kernel_size=kernel_size, **self._arguments
            )
        shape = (grad.shape[1], x.shape[1] // self.groups, *kernel_size)
        return full(shape, 0, x.dtype), _channel_sums(grad)


def _add_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    return y + bias[:, *[None] * (y.ndim - 2)] if bias is not None else y


def _channel_sums(x: Tensor) -> Tensor:
    return reduce_sum(x, axis=(0, *range(2, x.ndim)))


def _bias_vector(bias: Tensor | None, channels: int) -> Tensor | None:
    if bias is None:
        return None
    message = f"bias has shape {bias.shape}, but must be a vector of {channels} output channels"
    require(bias.ndim <= 2 and bias.size == channels, Status.BAD_SHAPE, message)
    return bias.ravel()


def _transposed_axes(window: Window, counts: Shape, output_padding: Shape) -> WindowAxes:
    """The geometry of the convolution whose data gradient, on `counts` positions, is wanted."""
    sizes = []
    for axis, extra in zip(window.axes(counts, counts), output_padding, strict=False):
        if window.is_same:
            size = axis.windows * axis.stride
        else:
            size = axis.reach - 2 * axis.before + extra
            found = f"an input size of {axis.windows} gives an output size of {size}"
            require(size >= 1, Status.BAD_SHAPE, f"{found}, which is below 1")
        sizes.append(size)
    return window.axes(tuple(sizes), counts)


class Layer:
    """The checked operands of an op with weights, viewed channels-first whatever their layout.

    Its methods take and give arrays as the op's caller has them.
    """

    def __init__(
        self,
        x: Tensor,
        weights: Tensor,
        bias: Tensor | None,
        window: Window,
        channels_last: bool = False,
        weights_format: str | None = None,
    ) -> None:
        rank = len(window.strides)
        check_rank(weights, rank + 2, "weights")
        self.channels_last, self.given_bias = channels_last, bias
        self.weights_axes = {
            "YXIO": (rank + 1, rank, *range(rank)),
            "OIYX": tuple(range(rank + 2)),
            "OYXI": (0, rank + 1, *range(1, rank + 1)),
        }[weights_format or ("YXIO" if channels_last else "OIYX")]
        self.x = channels_second(x, rank, channels_last)
        self.weights = weights.transpose(self.weights_axes)
        taps = self.weights.shape[2:]
        message = f"the weights' kernel size is {taps}, but must be at least 1"
        require(min(taps) >= 1, Status.BAD_SHAPE, message)
        agrees = all(k <= 0 or k == n for k, n in zip(window.kernel_size, taps, strict=True))
        message = f"kernel_size is {window.kernel_size}, but that of the weights is {taps}"
        require(agrees, Status.BAD_SHAPE, message)
        self.window = window._replace(kernel_size=taps)
        takes, gives = self._channels()
        message = f"weights have {takes} input channels but x has {self.x.shape[1]}"
        require(takes == self.x.shape[1], Status.BAD_SHAPE, message)
        self.bias = _bias_vector(bias, gives)
        self.convolution, sizes = self._geometry()
        self.y_shape = (x.shape[0], *sizes, gives) if channels_last else (x.shape[0], gives, *sizes)

    def forward(self, epilogue: Epilogue = NO_EPILOGUE) -> Tensor:
        if self.channels_last:
            epilogue = epilogue.viewed(lambda term: term.moveaxis(-1, 1))
        return channels_restored(self._forward(epilogue), self.channels_last)

    def backward(self, grad: Tensor) -> list[Tensor]:
        """The gradients of x, the weights and, if there is one, the bias."""
        check_shape(grad, self.y_shape, "grad")
        grad_x, grad_weights, grad_bias = self._backward(
            channels_second(grad, grad.ndim - 2, self.channels_last)
        )
        return [
            channels_restored(grad_x, self.channels_last),
            grad_weights.untranspose(self.weights_axes).contiguous(),
            *([grad_bias.reshape(self.given_bias.shape)] if self.given_bias is not None else []),
        ]

    def _channels(self) -> tuple[int, int]:
        """Those of x and of y, according to the weights."""
        return self.weights.shape[1], self.weights.shape[0]

    def _geometry(self) -> tuple[_Convolution, Shape]:
        """The convolution behind the op, and the spatial sizes of y."""
        axes = self.window.over(self.x.shape[2:])
        return _Convolution(axes), counts_of(axes)

    def _filters(self) -> Tensor:
        return self.weights

    def _forward(self, epilogue: Epilogue) -> Tensor:
        return self.convolution.forward(self.x, self._filters(), self.bias, epilogue)

    def _backward(self, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        grad_x = self.convolution.backward_data(grad, self._filters())
        return grad_x, *self.convolution.backward_weights(self.x, grad)


class DepthwiseLayer(Layer):
    """Weights of [M, C, ...]: each channel is a group, with M filters."""

    def _channels(self) -> tuple[int, int]:
        multiplier, channels = self.weights.shape[:2]
        return channels, channels * multiplier

    def _geometry(self) -> tuple[_Convolution, Shape]:
        convolution, sizes = super()._geometry()
        return convolution._replace(groups=max(self.x.shape[1], 1)), sizes

    def _filters(self) -> Tensor:
        channels, filters = self._channels()
        return self.weights.moveaxis(1, 0).reshape(
            [filters, min(channels, 1), *self.window.kernel_size]
        )

    def _backward(self, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        grad_x, grad_filters, grad_bias = super()._backward(grad)
        by_channel = grad_filters.reshape(self.weights.moveaxis(1, 0).shape)
        return grad_x, by_channel.moveaxis(0, 1), grad_bias


class TransposedLayer(Layer):
    """Weights of [C, O, ...]: x is the gradient of a convolution's result, and y of its source."""

    def __init__(self, *operands: Any, output_padding: Shape = (0, 0, 0)) -> None:
        self.output_padding = output_padding
        super().__init__(*operands)

    def _channels(self) -> tuple[int, int]:
        return self.weights.shape[0], self.weights.shape[1]

    def _geometry(self) -> tuple[_Convolution, Shape]:
        axes = _transposed_axes(self.window, self.x.shape[2:], self.output_padding)
        return _Convolution(axes), tuple(axis.length for axis in axes)

    def _forward(self, epilogue: Epilogue) -> Tensor:
        sums = self.convolution.backward_data(self.x, self.weights)
        return epilogue.apply(_add_bias(sums, self.bias))

    def _backward(self, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        grad_weights, _ = self.convolution.backward_weights(grad, self.x)
        return self.convolution.forward(grad, self.weights), grad_weights, _channel_sums(grad)
