"""`load`, and the model that it gives."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import ValueInfoProto

from declops.base.arrays import as_array
from declops.base.dtypes import is_float
from declops.base.errors import OpError, Status, require
from declops.graph.ir import AbstractValue
from declops.graph.late import late
from declops.graph.refusals import ContentsNeeded
from declops.graph.traced import Traced
from declops.graph.tracing import current_tracer
from declops.onnx.graphs import SYMPTOMS, Body
from declops.onnx.importing import Importer
from declops.onnx.reading import Source, dtype_of, read, shown, type_name
from declops.onnx.stages import Stages


class Port(NamedTuple):
    """An input or an output. A length is a number, a name, or None if nothing is said of it."""

    name: str
    shape: list[int | str | None]
    type: str


def _length(dim: Any) -> int | str | None:
    is_number = dim.HasField("dim_value") and dim.dim_value >= 0
    return dim.dim_value if is_number else dim.dim_param or None


def _port(value: ValueInfoProto) -> Port:
    tensor = value.type.tensor_type
    shape = list(map(_length, tensor.shape.dim))
    return Port(value.name, shape, f"tensor({type_name(tensor.elem_type)})")


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(shown, names)) or "none"


class Model:
    """An ONNX model. Any number of threads may run it at once."""

    def __init__(self, source: Source) -> None:
        importer, graph = Importer(source), source.model.graph
        self._graph = importer.model()
        self._stages, self._operators = Stages(self._graph), importer.counts
        inputs = [x for x in graph.input if x.name in self._graph.inputs]
        self._inputs, self._outputs = list(map(_port, inputs)), list(map(_port, graph.output))
        self._dtypes = [dtype_of(x.type.tensor_type.elem_type) for x in inputs]
        self._has_ranks = [x.type.tensor_type.HasField("shape") for x in inputs]

    def __repr__(self) -> str:
        return f"<Model from {_listed(self._graph.inputs)} to {_listed(self._graph.outputs)}>"

    def get_inputs(self) -> list[Port]:
        return [port._replace(shape=[*port.shape]) for port in self._inputs]

    def get_outputs(self) -> list[Port]:
        return [port._replace(shape=[*port.shape]) for port in self._outputs]

    def __call__(self, /, *inputs: Any, **named: Any) -> dict[str, Any]:
        """The outputs by name, for inputs by position or by name. They may be traced."""
        names = self._graph.inputs
        message = f"{len(inputs)} inputs came, but the model takes {_listed(names)}"
        require(len(inputs) <= len(names), Status.BAD_INPUT, message)
        feeds = dict(zip(names, inputs, strict=False))
        twice = feeds.keys() & named.keys()
        require(not twice, Status.BAD_INPUT, f"{_listed(twice)} came both by position and by name")
        return dict(zip(self._graph.outputs, self._run(feeds | named), strict=True))

    def run(
        self,
        output_names: Sequence[str] | None,
        feeds: Mapping[str, Any] | None = None,
        *,
        input_feed: Mapping[str, Any] | None = None,
    ) -> list[Any]:
        """Those outputs, or all, as from ONNX Runtime, whose name for `feeds` is `input_feed`."""
        given: Any = input_feed if feeds is None else feeds
        names = self._graph.outputs
        message = "run takes a list of the outputs' names or None, and a dict of the inputs"
        is_listed = output_names is None or isinstance(output_names, list | tuple)
        require(is_listed and isinstance(given, Mapping), Status.BAD_INPUT, message)
        if unknown := [name for name in output_names or () if name not in names]:
            message = f"there is no output {_listed(unknown)}; the model gives {_listed(names)}"
            raise OpError(Status.BAD_OUTPUT, message)
        results = self._run(given)
        return [results[names.index(name)] for name in output_names] if output_names else results

    def _run(self, feeds: Mapping[str, Any]) -> list[Any]:
        names = self._graph.inputs
        if unknown := [name for name in feeds if name not in names]:
            message = f"there is no input {_listed(unknown)}; the model takes {_listed(names)}"
            raise OpError(Status.BAD_INPUT, message)
        if missing := [name for name in names if feeds.get(name) is None]:
            raise OpError(Status.BAD_INPUT, f"the model also needs {_listed(missing)}")
        return self._outputs_for([self._checked(k, feeds[name]) for k, name in enumerate(names)])

    def _checked(self, k: int, given: Any) -> Any:
        (name, shape, _), dtype = self._inputs[k], self._dtypes[k]
        x = given if type(given) is Traced else as_array(given, shown(name))
        # Python's numbers have no type of their own.
        if isinstance(given, list | tuple | int | float):
            with np.errstate(all="ignore"):
                x = x.astype(dtype) if is_float(dtype) or (x.astype(dtype) == x).all() else x
        subject, is_fixed = shown(name), [type(n) is int for n in shape]
        if x.dtype != dtype:
            message = f"{subject} holds {x.dtype}, but the model takes {dtype}; use .astype"
            raise OpError(Status.BAD_INPUT, message)
        if self._has_ranks[k] and x.ndim != len(shape):
            message = f"{subject} has rank {x.ndim}, but the model takes rank {len(shape)}: {shape}"
            raise OpError(Status.BAD_RANK, message)
        if any(yes and n != own for yes, n, own in zip(is_fixed, shape, x.shape, strict=False)):
            message = f"{subject} has shape {x.shape}, but the model takes {shape}"
            raise OpError(Status.BAD_SHAPE, message)
        return x

    def _outputs_for(self, inputs: Sequence[Any]) -> list[Any]:
        if not current_tracer():
            return self._stages(inputs)
        try:
            with np.errstate(all="ignore"):
                return [y.copy() for y in Body(self._graph, {})(*inputs)]
        except ContentsNeeded:
            return list(
                late("model", self._outputs_for, inputs, [AbstractValue()] * len(self._outputs))
            )


def load(source: Any) -> Model:
    """The model in a file, in bytes or in an `onnx.ModelProto`.

    An `OpError` says what is wrong with the file, or names all that it uses and that cannot be run.
    """
    try:
        return Model(read(source))
    except OpError:
        raise
    except SYMPTOMS as error:
        raise OpError(Status.BAD_GRAPH, f"the model is damaged: {shown(error)}") from error
