"""Arithmetic, logic, activations and casts."""

import functools
from typing import Any

import numpy as np

from declops.base import dtypes
from declops.graph.traced import Traced
from declops.onnx.reading import dtype_of, supports
from declops.onnx.table import (
    cast,
    composite,
    microsoft,
    number,
    operator,
    ops,
    plus,
    same_as_ops,
)

same_as_ops("""
    Add=add Sub=subtract Mul=multiply Neg=negative Abs=abs Sign=sign Sqrt=sqrt Exp=exp Log=log
    Expm1=expm1 Log1p=Log1p Floor=Floor Ceil=ceil Round=rint Sin=sin Cos=cos Tan=tan Asin=arcsin
    Acos=arccos Atan=arctan Sinh=sinh Cosh=cosh Tanh=tanh Asinh=arcsinh Acosh=arccosh Atanh=arctanh
    Equal=equals Less=less LessOrEqual=less_equal Greater=greater GreaterOrEqual=greater_equal
    And=boolean_and Or=boolean_or Xor=boolean_xor Not=boolean_not IsNaN=isnan Where=where
    BitwiseAnd=bitwise_and BitwiseOr=bitwise_or BitwiseXor=bitwise_xor
    Relu=relu Sigmoid=sigmoid Softplus=softplus Softsign=softsign
""")
composite("Celu HardSwish Mish Shrink GeGLU SwiGLU Pack Unpack")

operator("Identity")(lambda x: x)
operator("Reciprocal")(lambda x: ops.divide(1, x))
operator("Erf")(lambda x: cast(ops.erf(x), x.dtype))
operator("BitwiseNot")(lambda x: ops.toggle_bits(x))
operator("Sum")(lambda *xs: functools.reduce(ops.add, xs))
operator("Max")(lambda *xs: functools.reduce(ops.maximum, xs))
operator("Min")(lambda *xs: functools.reduce(ops.minimum, xs))
operator("Mean")(lambda *xs: ops.divide(functools.reduce(ops.add, xs), len(xs)))
operator("Div")(lambda x, y: (ops.divide if dtypes.is_float(x.dtype) else ops.truncatediv)(x, y))
operator("Mod")(lambda x, y, *, fmod=0: (ops.mod if fmod else ops.floormod)(x, y))
operator("Elu")(lambda x, *, alpha=1.0: ops.elu(x, alpha=alpha))
operator("LeakyRelu")(lambda x, *, alpha=0.01: ops.lrelu(x, alpha=alpha))
operator("ThresholdedRelu")(lambda x, *, alpha=1.0: ops.thresholdedrelu(x, theta=alpha))
operator("PRelu")(lambda x, slope: ops.where(ops.less(x, 0), ops.multiply(x, slope), x))
operator("Gelu")(lambda x, *, approximate="none": ops.gelu(x, approximate=approximate))
microsoft("Gelu")(lambda x: ops.gelu(x))
microsoft("BiasGelu")(lambda x, bias: ops.gelu(ops.add(x, bias)))
microsoft("FastGelu")(lambda x, bias=None: ops.gelu(plus(x, bias), approximate="tanh"))


@operator("Pow")
def power(x: Any, exponent: Any) -> Any:
    if type(x) is Traced and type(exponent) is np.ndarray and exponent.shape in ((), (1,) * x.ndim):
        return cast(x ** exponent.item(), x.dtype)  # which a graph does by products where it can
    return cast(ops.power(x, exponent), x.dtype)


@operator("Selu")
def selu(x: Any, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Any:
    return ops.multiply(ops.elu(x, alpha=alpha), gamma)


@operator("Swish")
def swish(x: Any, *, alpha: float = 1.0) -> Any:
    return ops.silu(x) if alpha == 1 else ops.multiply(x, ops.sigmoid(ops.multiply(x, alpha)))


microsoft("QuickGelu")(functools.partial(swish, alpha=1.702))


@operator("HardSigmoid")
def hard_sigmoid(x: Any, *, alpha: float = 0.2, beta: float = 0.5) -> Any:
    return ops.clipbyvalue(ops.add(ops.multiply(x, alpha), beta), min_value=0, max_value=1)


@operator("Clip")
def clip(x: Any, min: Any = None, max: Any = None) -> Any:
    is_fixed = not any(bound is None or type(bound) is Traced for bound in (min, max))
    if is_fixed and dtypes.is_float(x.dtype) and (low := number(min)) < (high := number(max)):
        is_relu6 = (low, high) == (0, 6)
        return ops.relu6(x) if is_relu6 else ops.clipbyvalue(x, min_value=low, max_value=high)
    x = x if min is None else ops.maximum(x, min)
    return x if max is None else ops.minimum(x, max)


@operator("IsInf")
def is_infinite(x: Any, *, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    is_wanted = ops.where(ops.less(x, 0), bool(detect_negative), bool(detect_positive))
    return ops.boolean_and(ops.isinf(x), is_wanted)


@operator("BitShift")
def bit_shift(x: Any, amount: Any, *, direction: str) -> Any:
    return {"LEFT": ops.shift_bits, "RIGHT": ops.rshift_bits}[direction](x, amount)


# `saturate` and `round_mode` are for 8-bit floats.
operator("Cast")(lambda x, *, to, saturate=1, round_mode="up": cast(x, dtype_of(to)))
operator("CastLike")(lambda x, like, *, saturate=1, round_mode="up": cast(x, like.dtype))
operator("BitCast")(lambda x, *, to: ops.bitcast(x, dtype=dtype_of(to)))


@operator("Dropout")
def dropout(
    x: Any, ratio: Any = 0.5, training_mode: Any = None, *, seed: int = 0, outputs: int
) -> Any:
    is_idle = (
        training_mode is None
        or not number(training_mode)
        or (ratio is not None and not number(ratio))
    )
    supports(is_idle, "training")
    return x, np.ones(x.shape, bool) if outputs > 1 else None
