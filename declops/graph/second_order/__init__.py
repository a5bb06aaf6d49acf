"""The gradients of the gradient kernels, which give every op derivatives of any order.

Most gradient rules are made of ops, and need nothing here. A fused `_bp` kernel gets one of two
things, in ops and NumPy functions that are themselves differentiable: its forward op's tangent, or
a definition of that op. Neither runs unless a derivative of a derivative is asked for.
"""

from declops.graph.second_order import linear, normalizations, pointwise, reductions, sequences
from declops.graph.second_order.table import RULES, Kernel

__all__ = ["RULES", "Kernel", "linear", "normalizations", "pointwise", "reductions", "sequences"]
