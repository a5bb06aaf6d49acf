"""Tracing functions of NumPy and of ops into graphs, to compile, differentiate or batch them."""

from declops.graph.compiling import compile
from declops.graph.differentiating import grad, value_and_grad, vjp
from declops.graph.graphs import Graph
from declops.graph.jacobians import hessian, jacobian, jvp
from declops.graph.vectorizing import vmap

__all__ = [
    "Graph",
    "compile",
    "grad",
    "hessian",
    "jacobian",
    "jvp",
    "value_and_grad",
    "vjp",
    "vmap",
]
