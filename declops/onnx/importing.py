"""Making a Graph of a model's, with local functions written out and constants folded."""

import collections
import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto

from declops.base.errors import Status, require
from declops.onnx import operators  # noqa: F401  (it fills the table)
from declops.onnx.graphs import Body, Graph, Node, Scope
from declops.onnx.reading import Source, Unsupported, dtype_of, frozen, shown, supports, unquoted
from declops.onnx.table import NEWEST_OPSET, Entry, entry_for

# Constants may grow by so many bytes, and so many times what is stored. The rest waits for the run.
_MAX_FOLDED_BYTES, _MAX_GROWTH = 1 << 30, 4
_PARTLY_COMPOSITE = {"Attention"}


class _Call(NamedTuple):
    """Where nodes stand: in a model, or else in one call of a function."""

    opsets: Mapping[str, int]
    attributes: Mapping[str, AttributeProto] = {}
    names: Mapping[str, str] = {}  # what the function's inputs and outputs stand for
    prefix: str = ""  # makes its other names its own

    def name(self, own: str) -> str:
        return self.names.get(own, f"{self.prefix}{own}") if own else ""

    def attributes_of(self, node: NodeProto) -> dict[str, AttributeProto]:
        found = {
            each.name: self.attributes.get(each.ref_attr_name) if each.ref_attr_name else each
            for each in node.attribute
        }
        return {name: each for name, each in found.items() if each is not None}


def _opsets_of(owner: Any) -> dict[str, int]:
    return {each.domain.removesuffix("ai.onnx"): each.version for each in owner.opset_import}


def _full_name(node: NodeProto) -> str:
    return str(node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}")


_signature = functools.cache(inspect.signature)


class Importer:
    def __init__(self, source: Source) -> None:
        self.unsupported = dict[str, None]()  # as an ordered set
        self.counts = collections.Counter[str]()  # of the operators
        self._source, self._calls, self._budget = source, itertools.count(), _MAX_FOLDED_BYTES
        self._hoisted: list[Node] = []
        self._functions = {(f.domain, f.name, f.overload): f for f in source.model.functions}

    def model(self) -> Graph:
        model = self._source.model
        for value in *model.graph.input, *model.graph.output:
            kind = value.type.WhichOneof("value") or "tensor_type"
            self._noting(supports, kind == "tensor_type", f"{kind.removesuffix('_type')} values")
            if value.type.tensor_type.elem_type:
                self._noting(dtype_of, value.type.tensor_type.elem_type, is_stored=True)
        return self._complete(self._graph(model.graph, _Call(_opsets_of(model)), set()))

    def function(
        self, function: FunctionProto, node: NodeProto, opsets: Mapping[str, int]
    ) -> Graph:
        """A call of it, as a graph of its own."""
        given = GraphProto(node=[node])
        given.input.extend(onnx.ValueInfoProto(name=name) for name in node.input if name)
        given.output.extend(onnx.ValueInfoProto(name=name) for name in node.output if name)
        self._functions[node.domain, node.op_type, node.overload] = function
        return self._complete(self._graph(given, _Call(opsets), set()))

    def _complete(self, graph: Graph) -> Graph:
        message = f"the model uses what is not supported: {'; '.join(self.unsupported)}"
        require(not self.unsupported, Status.BAD_GRAPH, message)
        return graph

    def _noting(self, function: Callable[..., Any], *given: Any, **named: Any) -> Any:
        """Call it. What is unsupported gives None and is noted, so that one error names it all."""
        try:
            return function(*given, **named)
        except Unsupported as error:
            self.unsupported[error.what] = None

    def _graph(self, graph: GraphProto, call: _Call, outer: set[str]) -> Graph:
        self._noting(supports, not graph.sparse_initializer, "sparse tensors")
        constants = {
            call.name(x.name): self._noting(self._source.array, x) for x in graph.initializer
        }
        self._budget += _MAX_GROWTH * _bytes_of(constants, constants)
        inputs = [name for x in graph.input if (name := call.name(x.name)) not in constants]
        own, nodes = {"", *inputs, *constants}, list[Node]()
        visible = outer | own
        for node, where in self._written_out(graph.node, call):
            label = unquoted(_full_name(node)) + (f" {shown(node.name)}" if node.name else "")
            for name in map(where.name, node.input):
                message = f"{label} reads {shown(name)}, which no earlier node gives"
                require(name in visible, Status.BAD_GRAPH, message)
            for each in self._noting(self._nodes, node, where, label, visible) or []:
                is_outer = type(each.function) is _Preparing and each.inputs[0] not in own
                (self._hoisted if is_outer else nodes).append(each)
            for name in filter(None, map(where.name, node.output)):
                require(name not in own, Status.BAD_GRAPH, f"{label} gives {shown(name)} again")
                own.add(name)
                visible.add(name)
        outputs = [call.name(y.name) for y in graph.output]
        for name in outputs:
            message = f"nothing gives the output {shown(name)}"
            require(name and name in visible, Status.BAD_GRAPH, message)
        constants[""] = None
        nodes = self._folded(_needed(nodes, outputs), constants, outputs)
        made = {*inputs, *constants, *(name for node in nodes for name in node.outputs)}
        needs = dict.fromkeys([*outputs, *(name for node in nodes for name in node.needs)])
        constants = {name: x for name, x in constants.items() if name in needs or not name}
        captured = [name for name in needs if name not in made]
        declared = list(map(_declared, graph.output))
        return Graph(inputs, constants, nodes, outputs, captured, declared)

    def _written_out(
        self, nodes: Sequence[NodeProto], call: _Call
    ) -> Iterator[tuple[NodeProto, _Call]]:
        for node in nodes:
            function = self._functions.get((node.domain, node.op_type, node.overload))
            if not function:
                yield node, call
                continue
            names = dict.fromkeys(function.input, "")
            names.update(zip(function.input, map(call.name, node.input), strict=False))
            pairs = zip(function.output, map(call.name, node.output), strict=False)
            names.update(pair for pair in pairs if pair[1])
            defaults = {each.name: each for each in function.attribute_proto}
            attributes = defaults | call.attributes_of(node)
            opsets = {**call.opsets, **_opsets_of(function)}
            inner = _Call(opsets, attributes, names, f"{function.name}\0{next(self._calls)}/")
            yield from self._written_out(function.node, inner)

    def _nodes(self, node: NodeProto, call: _Call, label: str, visible: set[str]) -> list[Node]:
        """The nodes that prepare this node's inputs, and then the node itself."""
        name, opset = _full_name(node), call.opsets.get(node.domain.removesuffix("ai.onnx"), 1)
        self.counts[name] += 1
        protos = call.attributes_of(node)
        earlier, self._hoisted = self._hoisted, []
        bodies = {k: self._graph(x.g, call, visible) for k, x in protos.items() if x.HasField("g")}
        nodes, self._hoisted = self._hoisted, earlier
        entry = entry_for(name, opset)
        _check_opset(name, opset)
        attributes = {k: self._value(x) for k, x in protos.items() if k not in bodies}
        inputs, outputs = (list(map(call.name, names)) for names in (node.input, node.output))
        while inputs and not inputs[-1]:
            inputs.pop()
        function = _bound(entry, name, len(inputs), outputs, attributes, bodies)
        if entry.function is None or name in _PARTLY_COMPOSITE:
            function = _Composite(function, name, protos, outputs, opset)
        for k, prepare in entry.prepared.items():
            if k < len(inputs) and inputs[k]:
                source, inputs[k] = inputs[k], f"{inputs[k]}\0{prepare.__name__}{attributes}"
                step = _Preparing(prepare, attributes=attributes)
                nodes.append(Node(step, [source], [inputs[k]], label))
        function = _Random(function) if entry.is_random else function
        return [*nodes, Node(function, inputs, outputs, label, bodies)]

    def _value(self, attribute: AttributeProto) -> Any:
        kind = attribute.type
        if kind == AttributeProto.TENSOR:
            return self._source.array(attribute.t)
        if kind == AttributeProto.STRING:
            return attribute.s.decode(errors="replace")
        if kind == AttributeProto.STRINGS:
            return [each.decode(errors="replace") for each in attribute.strings]
        is_numeric = kind in (attribute.INT, attribute.INTS, attribute.FLOAT, attribute.FLOATS)
        supports(is_numeric, f"the attribute {shown(attribute.name)}")
        value = onnx.helper.get_attribute_value(attribute)
        if attribute.name in ("to", "dtype", "output_dtype", "output_datatype") and value:
            self._noting(dtype_of, value if type(value) is int else 0)
        return value if isinstance(value, int | float) else list(value)

    def _folded(
        self, nodes: Sequence[Node], constants: Scope, outputs: Sequence[str]
    ) -> list[Node]:
        """The nodes that are left. A constant is let go as soon as nothing more needs it."""
        uses = collections.Counter([*outputs, "", *(name for node in nodes for name in node.needs)])
        left = []
        for node in nodes if not self.unsupported else ():
            is_pure = not node.bodies and type(node.function) is not _Random
            is_constant = is_pure and all(name in constants for name in node.inputs)
            if not is_constant or _bytes_of(constants, node.inputs) > self._budget:
                left.append(node)
                continue
            with np.errstate(all="ignore"):
                node.run(constants)
            self._budget -= sum(frozen(constants[name]).nbytes for name in node.outputs if name)
            uses.subtract(node.inputs)
            for name in {name for name in node.inputs if not uses[name]}:
                self._budget += constants.pop(name).nbytes
        return left


def _bytes_of(constants: Scope, names: Iterable[str]) -> int:
    return sum(x.nbytes for name in names if (x := constants[name]) is not None)


def _declared(value: onnx.ValueInfoProto) -> tuple[list[int], Any]:
    tensor = value.type.tensor_type
    try:
        return [max(each.dim_value, 0) for each in tensor.shape.dim], dtype_of(tensor.elem_type)
    except Unsupported:
        return [], np.float32


class _Random(functools.partial[Any]):
    """Marks a function that is not to be folded."""


class _Preparing(functools.partial[Any]):
    """Marks a function that moves out to the graph of its input, so that branches share it."""


def _needed(nodes: Sequence[Node], outputs: Sequence[str]) -> list[Node]:
    """Of nodes that prepare an input alike, only the first is kept."""
    firsts = {node.outputs[0]: node for node in reversed(nodes) if node.outputs and node.outputs[0]}
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.outputs) and firsts.get(node.outputs[0], node) is node:
            kept.append(node)
            needed.update(filter(None, node.needs))
    return kept[::-1]


def _check_opset(name: str, opset: int) -> None:
    """A newer one will do, if the installed onnx says that the operator has not changed."""
    if opset > NEWEST_OPSET and onnx.defs.has(name):
        is_same = onnx.defs.get_schema(name, opset).since_version <= NEWEST_OPSET
        supports(is_same and opset <= onnx.defs.onnx_opset_version(), f"opset {opset}")


def _bound(
    entry: Entry,
    name: str,
    count: int,
    outputs: Sequence[str],
    attributes: Mapping[str, Any],
    bodies: Mapping[str, Any],
) -> Callable[..., Any]:
    """The entry's function with the attributes, if it takes them and so many inputs."""
    if entry.function is None:
        return lambda *_: NotImplemented
    signature = _signature(entry.function)
    if "outputs" in signature.parameters:
        present = max((k + 1 for k, y in enumerate(outputs) if y), default=0)
        attributes = {**attributes, "outputs": present}
    try:
        signature.bind(*[None] * count, **attributes, **bodies)
    except TypeError as error:
        raise Unsupported(f"{name} in this form ({unquoted(str(error))})") from None
    return functools.partial(entry.function, **attributes)


def _type_proto(kind: tuple[Any, Sequence[int]] | None) -> onnx.TypeProto:
    if kind is None:
        return onnx.TypeProto()
    dtype, shape = kind
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(dtype), shape)


class _Composite:
    """An operator by the function body of its schema, which may depend on the inputs' shapes."""

    def __init__(
        self,
        shortcut: Callable[..., Any],
        name: str,
        attributes: Mapping[str, AttributeProto],
        outputs: Sequence[str],
        opset: int,
    ) -> None:
        supports(onnx.defs.has(name, opset), f"{name} in opset {opset}")
        self._shortcut, self._opset = shortcut, opset
        self._graph_for = functools.lru_cache(16)(self._expanded)
        self._schema = onnx.defs.get_schema(name, opset)
        self._node = NodeProto(op_type=name, output=[y and f"y{k}" for k, y in enumerate(outputs)])
        defaults = {
            k: x.default_value for k, x in self._schema.attributes.items() if x.default_value.name
        }
        for key, attribute in (defaults | dict(attributes)).items():
            self._node.attribute.append(attribute)
            self._node.attribute[-1].name = key

    def __call__(self, *inputs: Any) -> Any:
        if (results := self._shortcut(*inputs)) is not NotImplemented:
            return results
        key = tuple(None if x is None else (x.dtype, x.shape) for x in inputs)
        results = iter(Body(self._graph_for(key), {})(*[x for x in inputs if x is not None]))
        return [next(results) if name else None for name in self._node.output]

    def _expanded(self, kinds: Sequence[Any]) -> Graph:
        schema: Any = self._schema
        node = NodeProto(input=[f"x{k}" if x else "" for k, x in enumerate(kinds)])
        node.MergeFrom(self._node)
        versions = (
            schema.function_opset_versions or schema.context_dependent_function_opset_versions
        )
        supports(versions, f"{schema.name} in opset {self._opset}")
        version = max((each for each in versions if each <= self._opset), default=min(versions))
        if schema.function_opset_versions:
            data = schema.get_function_with_opset_version(version)
        else:
            types = [_type_proto(kind).SerializeToString() for kind in kinds]
            data = schema.get_context_dependent_function_with_opset_version(
                version, node.SerializeToString(), types
            )
        function = FunctionProto.FromString(data)
        require(function.node, Status.BAD_GRAPH, "its attributes or inputs are not valid")
        return Importer(Source(onnx.ModelProto())).function(function, node, {"": self._opset})
