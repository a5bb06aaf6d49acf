"""Setting up each library, and making calls of JAX and ONNX Runtime."""

import importlib
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np


def thread_count() -> int:
    return len(os.sched_getaffinity(0))


def load(library: str) -> tuple[Any, Callable[[Any], Any]]:
    """The library's module, and the function that makes one of its arrays."""
    module = importlib.import_module(library)
    if library == "declops":
        return module.ops, np.asarray
    if library == "torch":
        module.set_grad_enabled(False)
        module.set_num_threads(thread_count())
        return module, module.tensor
    if library == "jax":
        module.config.update("jax_enable_x64", True)
        return module, module.numpy.asarray
    return module, np.asarray


def jitted(function: Callable[..., Any], *arrays: Any) -> Callable[[], Any]:
    import jax

    compiled = jax.jit(function).lower(*arrays).compile()
    if isinstance(jax.block_until_ready(compiled(*arrays)), jax.Array):
        return lambda: compiled(*arrays).block_until_ready()
    return lambda: jax.block_until_ready(compiled(*arrays))


def onnx_graph(
    nodes: Sequence[tuple[str, Sequence[str], Sequence[str], Mapping[str, Any]]],
    inputs: Mapping[str, Any],
    constants: Mapping[str, Any],
    outputs: Sequence[str],
) -> Callable[[], Any]:
    """A session's run. A node is (operator, input names, output names, attributes)."""
    import onnx
    import onnxruntime

    make = onnx.helper
    graph = make.make_graph(
        [make.make_node(kind, ins, outs, **attributes) for kind, ins, outs, attributes in nodes],
        "row",
        [
            make.make_tensor_value_info(name, make.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        ],
        [make.make_empty_tensor_value_info(name) for name in outputs],
        [onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items()],
    )
    opsets = [make.make_opsetid("", 23), make.make_opsetid("com.microsoft", 1)]
    model = make.make_model(graph, opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    feed = dict(inputs)
    return lambda: session.run(None, feed)


def onnx_node(
    kind: str, *arrays: Any, constants: Sequence[Any] = (), outputs: int = 1, **attributes: Any
) -> Callable[[], Any]:
    """One operator, whose inputs are `arrays` and then `constants`."""
    fed = {f"x{k}": x for k, x in enumerate(arrays)}
    fixed = {f"c{k}": x for k, x in enumerate(constants)}
    results = [f"y{k}" for k in range(outputs)]
    return onnx_graph([(kind, [*fed, *fixed], results, attributes)], fed, fixed, results)
