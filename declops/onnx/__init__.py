"""Running ONNX models, by the same compiler as any other function of ops."""

from importlib.util import find_spec

if not find_spec("onnx"):
    raise ImportError("declops.onnx reads files with the onnx package: pip install onnx")

from declops.onnx.model import Model, load

__all__ = ["Model", "load"]
