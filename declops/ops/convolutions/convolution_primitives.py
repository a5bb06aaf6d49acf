"""Convolution over 1 to 3 spatial axes and its two gradients, as oneDNN defines them.

Data has the logical axes (batch, channels, *spatial) and weights have (output channels, input
channels of a group, *kernel_size), whatever their layout. Channels-last data, such as
`images.transpose(0, 3, 1, 2)`, is fastest and gives a channels-last result; any other data gives a
result in C order. An array with one channel is both, and counts as being in C order.

`strides` and `dilations` are an int, or one for each spatial axis; a dilation of 1 is dense.
`padding` is an int, or for each axis an int or a (before, after) pair. Along an axis, tap k of
window o reads position `o * stride + k * dilation - before`, and the number of windows is

    (length + before + after - (taps - 1) * dilation - 1) // stride + 1

It must be at least 1. The kernel is not flipped. Taps that fall on padding are left out and not
multiplied by 0, and a NaN or an infinity reaches only the sums that it is a term of. `groups` cuts
the input and the output channels into that many independent convolutions. The batch may be empty,
but the weights may not.

In float32, 3×3 kernels of stride 1 may use Winograd's algorithm, whose error is typically a
millionth of `sum(abs(weights * src))`. It does not give exact sums even of small integers. A tile
that holds an outlier, such as a no-data marker, is summed directly instead.
"""

from __future__ import annotations

from functools import partial
from typing import Annotated, Any, TypeAlias

from declops.base.errors import OpError, Status, require
from declops.declaration import declare
from declops.op import Op
from declops.ops.common.gradients import input_gradients
from declops.ops.convolutions._algorithms import passes
from declops.ops.convolutions._algorithms.geometry import Pairs, read_padding
from declops.planning import Tensor
from declops.planning.epilogue import NO_EPILOGUE, Epilogue
from declops.registry import registry
from declops.schema import splitting
from declops.schema.annotations import Convert, Floats, Range
from declops.schema.arguments import resolve_arguments
from declops.schema.descriptor import Trait

convolution = partial(declare, kind="convolution", split=splitting.by_batch({0: 0}, {0: 0}))


def _read_name(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


Steps: TypeAlias = Annotated[tuple[int, ...], Range(1)]
Lengths: TypeAlias = Annotated[tuple[int, ...], Range(0)]
Padding: TypeAlias = Annotated[
    Pairs, Convert(read_padding, "int | tuple[int | tuple[int, int], ...]")
]
Groups: TypeAlias = Annotated[int, Range(1)]
OpName: TypeAlias = Annotated[str, Convert(_read_name, "str")]


def _find_activation(name: str) -> Op[Tensor]:
    try:
        op = registry[name]
    except KeyError as error:
        raise OpError(Status.BAD_PARAMS, f"activation: {error.args[0]}") from None
    descriptor = op.descriptor
    is_unary = len(descriptor.inputs) == 1 and op._returns_one and not descriptor.uses_rng
    has_defaults = not any(argument.required for argument in descriptor.arguments)
    message = f"activation is {name!r}, but must be an elementwise op of one array, like 'relu'"
    is_elementwise = Trait.ELEMENTWISE in descriptor._traits
    require(is_unary and has_defaults and is_elementwise, Status.BAD_PARAMS, message)
    return op


def _forward_gradients(
    grad: Any, dst: Any, src: Any, weights: Any, bias: Any, *, activation: Any, **window: Any
) -> Any:
    if activation is not None:
        op, sums = _find_activation(activation), convolution_forward(src, weights, bias, **window)
        message = f"the activation {activation!r} has no gradient"
        require(op.descriptor.gradient, Status.BAD_GRADIENTS, message)
        defaults = resolve_arguments(op.descriptor, (), (), {})
        (grad,) = input_gradients(op, [sums], defaults, [dst], [grad])
        if grad is None:
            return None
    diff_src = convolution_backward_data(grad, weights, src_size=src.shape[2:], **window)
    diff_weights, diff_bias = convolution_backward_weights(
        src, grad, kernel_size=weights.shape[2:], **window
    )
    return diff_src, diff_weights, None if bias is None else diff_bias


@convolution(
    outputs=["dst"], gradient=_forward_gradients, traits=Trait.TAKES_EPILOGUE | Trait.SCALES_WEIGHTS
)
def convolution_forward(
    src: Floats,
    weights: Floats,
    bias: Floats | None = None,
    *,
    strides: Steps = (1,),
    padding: Padding = ((0, 0),),
    dilations: Steps = (1,),
    groups: Groups = 1,
    activation: OpName | None = None,
    epilogue: Epilogue = NO_EPILOGUE,
) -> Tensor:
    """A convolution, with a bias and an activation fused in.

        dst[n, oc, o] = f(bias[oc] + sum(src[n, ic, position(o, k)] * weights[oc, j, k]))

    The sum is over the taps k and the channels j of the group, of which ic is the j-th. `bias` has
    one value for each output channel. `activation` names f, which may be any elementwise op of one
    array, such as "relu" or "tanh", with its default arguments.

    >>> ops.convolution_forward([[[1.0, 2.0, 3.0]]], [[[1.0, 10.0]]], padding=[(1, 0)])
    array([[[10., 21., 32.]]])
    """
    function = None if activation is None else _find_activation(activation)
    if function and Trait.ACTIVATION in function.descriptor._traits:
        function, epilogue = None, Epilogue(activation=function)
    dst = passes.convolve(
        src,
        weights,
        bias,
        strides=strides,
        padding=padding,
        dilations=dilations,
        groups=groups,
        epilogue=epilogue,
    )
    dst = function(dst) if function else dst
    message = f"activation is {activation!r}, which gives {dst.dtype} and not {src.dtype}"
    require(dst.dtype == src.dtype, Status.BAD_PARAMS, message)
    return dst


def _backward_data_gradients(
    grad: Any, _: Any, diff_dst: Any, weights: Any, *, src_size: Any, **window: Any
) -> Any:
    by_weights = convolution_backward_weights(
        grad, diff_dst, kernel_size=weights.shape[2:], **window
    )
    return convolution_forward(grad, weights, **window), by_weights[0]


@convolution(outputs=["diff_src"], gradient=_backward_data_gradients)
def convolution_backward_data(
    diff_dst: Floats,
    weights: Floats,
    *,
    src_size: Lengths,
    strides: Steps = (1,),
    padding: Padding = ((0, 0),),
    dilations: Steps = (1,),
    groups: Groups = 1,
) -> Tensor:
    """The gradient of a convolution's source; also known as a transposed convolution.

        diff_src[n, ic, p] = sum(diff_dst[n, oc, o] * weights[oc, j, k])

    The sum is over the output channels of the group and the (o, k) that read position p, and is 0
    if none does. `diff_dst` is the gradient before any activation. `src_size` gives the spatial
    lengths of the source, which a stride above 1 would otherwise leave open.

    >>> ops.convolution_backward_data([[[1.0, 2.0]]], [[[1.0, 10.0]]], src_size=5, strides=2)
    array([[[ 1., 10.,  2., 20.,  0.]]])
    """
    return passes.data_gradient(
        diff_dst,
        weights,
        src_size=src_size,
        strides=strides,
        padding=padding,
        dilations=dilations,
        groups=groups,
    )


def _backward_weights_gradients(
    grads: Any, results: Any, src: Any, diff_dst: Any, *, kernel_size: Any, **window: Any
) -> Any:
    of_weights, of_bias = grads
    if of_weights is None:
        of_weights = 0 * results[0]
    by_src = convolution_backward_data(diff_dst, of_weights, src_size=src.shape[2:], **window)
    return by_src, convolution_forward(src, of_weights, of_bias, **window)


@convolution(
    outputs=["diff_weights", "diff_bias"],
    gradient=_backward_weights_gradients,
    split=splitting.by_batch({0: 0, 1: 0}, {}, combine="add"),
)
def convolution_backward_weights(
    src: Floats,
    diff_dst: Floats,
    *,
    kernel_size: Steps,
    strides: Steps = (1,),
    padding: Padding = ((0, 0),),
    dilations: Steps = (1,),
    groups: Groups = 1,
) -> tuple[Tensor, Tensor]:
    """The gradients of a convolution's weights and bias.

        diff_weights[oc, j, k] = sum(diff_dst[n, oc, o] * src[n, ic, position(o, k)])
        diff_bias[oc] = sum(diff_dst[n, oc, o])

    The sums are over the batch and the windows, in an order that does not depend on the number of
    threads. `diff_dst` is the gradient before any activation. Both results are in C order.

    >>> src, diff_dst = [[[1.0, 2.0, 3.0]]], [[[1.0, 10.0]]]
    >>> diff_weights, diff_bias = ops.convolution_backward_weights(src, diff_dst, kernel_size=2)
    >>> diff_weights, diff_bias
    (array([[[21., 32.]]]), array([11.]))
    """
    return passes.weight_gradients(
        src,
        diff_dst,
        kernel_size=kernel_size,
        strides=strides,
        padding=padding,
        dilations=dilations,
        groups=groups,
    )
