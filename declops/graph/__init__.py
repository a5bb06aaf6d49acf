"""Tracing functions of ops into graphs, to compile them or to differentiate them."""

from declops.graph.compiling import compile
from declops.graph.differentiating import grad, value_and_grad
from declops.graph.graphs import Graph

__all__ = ["Graph", "compile", "grad", "value_and_grad"]
