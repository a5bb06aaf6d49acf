"""Tracing functions of ops into graphs, to compile them or to differentiate them."""

from declops.graph.compiling import Graph, compile
from declops.graph.differentiating import grad, value_and_grad

__all__ = ["Graph", "compile", "grad", "value_and_grad"]
