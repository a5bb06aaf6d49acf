"""Mish as an op of your own: two formulas in C, two declarations, and a reference in NumPy."""

import numpy as np

from declops import declare, testing
from declops.authoring import Floats, Source, Tensor, split_elementwise

c = Source("""
INLINE Vec gate(Vec e) { return e * (e + 2) / (e * (e + 2) + 2); }  // tanh(log(1 + e))
FORMULA(mish, x) { return at_least(x, splat(-800)) * gate(vexp(at_most(x, splat(20)))); }
FORMULA(mish_bp, x, grad) {
    Vec z = clamp(x, splat(-800), splat(20)), e = vexp(z), d = e * (e + 2) + 2;
    return grad * (gate(e) + 4 * z * e * (e + 1) / (d * d));
}""")


@declare(outputs=["grad_x"], split=split_elementwise)
def mish_bp(x: Floats, grad: Floats) -> Tensor:
    return c.elementwise("mish_bp", x, grad)


@declare(inplace=True, gradient="mish_bp", split=split_elementwise)
def mish(x: Floats) -> Tensor:
    """The Mish activation, `x * tanh(softplus(x))`.

    >>> ops.mish([0.0, 20.0])
    array([ 0., 20.])
    """
    return c.elementwise("mish", x)


@testing.reference("mish", samples=lambda r: [testing.Sample(5 * r.normal(n)) for n in (27, 99999)])
def mish_in_numpy(x):
    return x * np.tanh(np.logaddexp(0, x))


if __name__ == "__main__":
    testing.validate(mish)
    print("mish passes every check:", mish([-1.0, 0.0, 1.0]))
