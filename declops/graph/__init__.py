"""Tracing functions of ops into graphs, to compile them or to differentiate them."""

from declops.graph.compiling import Graph, compile
from declops.graph.control import translate
from declops.graph.tracing import Tracer
from declops.graph.transforms import grad, value_and_grad

Tracer.translate = translate

__all__ = ["Graph", "compile", "grad", "value_and_grad"]
