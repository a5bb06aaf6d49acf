"""Reading a model, which is not trusted: its file, its tensors and their external data."""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from declops.base.dtypes import Array, DType, is_supported
from declops.base.errors import OpError, Status, require

_MAX_NODES = 200_000  # with local functions written out
_MAX_NESTING = 24  # of graphs and of local functions
_MAX_FILE_BYTES = 1 << 31  # protobuf's


class Unsupported(OpError):
    """A model uses what cannot be run, and the message is its name."""

    def __init__(self, what: str) -> None:
        super().__init__(Status.BAD_GRAPH, f"{what} is not supported")
        self.what = what


def supports(holds: object, what: str) -> None:
    if not holds:
        raise Unsupported(what)


def shown(name: Any) -> str:
    """A name from the model, in quotes, without what a terminal would act on, and not too long."""
    text = repr(name)
    return text if len(text) <= 120 else f"{text[:58]}...{text[-58:]}"


def unquoted(text: str) -> str:
    return shown(text)[1:-1]


def type_name(code: int) -> str:
    names = TensorProto.DataType
    return str(names.Name(code)).lower() if code in names.values() else f"number {code}"


@functools.cache
def dtype_of(code: int, *, is_stored: bool = False) -> DType:
    """4-bit integers are only for constants that are dequantised."""
    is_known = code in onnx.helper.get_all_tensor_dtypes()
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code) if is_known else object)
    is_nibble = is_stored and code in (TensorProto.INT4, TensorProto.UINT4)
    supports(is_supported(dtype) or is_nibble, f"the type {type_name(code)}")
    return dtype


class Source(NamedTuple):
    model: ModelProto
    path: Path | None = None

    def array(self, tensor: TensorProto) -> Array:
        """It is read-only."""
        dtype, name = dtype_of(tensor.data_type, is_stored=True), shown(tensor.name)
        try:
            if min(tensor.dims, default=0) < 0:
                raise ValueError("a length is negative")
            if tensor.data_location != TensorProto.EXTERNAL:
                array = onnx.numpy_helper.to_array(tensor)
            elif is_supported(dtype):
                data = self._external(tensor, math.prod(tensor.dims) * dtype.itemsize)
                array = np.frombuffer(data, dtype).reshape(tensor.dims)
            else:
                data = self._external(tensor, -(-math.prod(tensor.dims) // 2))
                whole = TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=data)
                array = onnx.numpy_helper.to_array(whole)
        except OpError:
            raise
        except (ValueError, TypeError, OSError) as error:
            raise OpError(Status.BAD_INPUT, f"the tensor {name} is damaged: {error}") from None
        return frozen(array)

    def _external(self, tensor: TensorProto, size: int) -> bytes:
        entries = {each.key: each.value for each in tensor.external_data}
        location, offset = entries.get("location", ""), int(entries.get("offset", 0))
        subject = f"the tensor {shown(tensor.name)} has its external data in {shown(location)}"
        if not self.path:
            raise OpError(Status.BAD_INPUT, f"{subject}, so load the model by its path")
        path = _beside(self.path, location)
        if path is None:
            raise OpError(Status.BAD_INPUT, f"{subject}, which is outside the model's folder")
        # Not of `path`: past a loop of links, that is only half resolved and could lead anywhere.
        is_present = (self.path.parent / location).is_file()
        require(is_present, Status.BAD_INPUT, f"{subject}, which is missing")
        with path.open("rb") as file:
            _refuse_pointer(file.read(64), shown(location))
            fits = 0 <= offset <= path.stat().st_size - size
            require(fits, Status.BAD_INPUT, f"{subject}, which is too short; it may be truncated")
            file.seek(offset)
            return bytes(file.read(size))


def _beside(model: Path, location: str) -> Path | None:
    """The real path of a location in the model's folder, or None if it leads outside."""
    # Windows's syntax includes POSIX's, so every system refuses the same. This comes before
    # resolving, which on Windows would already connect to a network share.
    written = PureWindowsPath(location)
    if written.anchor or ".." in written.parts:
        return None
    path = Path(os.path.realpath(model.parent / location))  # `resolve` may raise at a loop
    # In a model hub's cache, the model and its data are links into one other folder.
    folders = model.parent.resolve(), model.resolve().parent
    return path if any(map(path.is_relative_to, folders)) else None


def frozen(array: Array) -> Array:
    """An array that nothing else holds, made a constant for the compiler."""
    base: Any = array
    while isinstance(base, np.ndarray):
        base.flags.writeable, base = False, base.base
    return array


def _refuse_pointer(start: bytes, name: str) -> None:
    message = (
        f"{name} is a Git LFS pointer, and not the file itself; fetch that with `git lfs pull`"
    )
    require(not start.startswith(b"version https://git-lfs"), Status.BAD_INPUT, message)


def _parsed(data: bytes, name: str) -> ModelProto:
    _refuse_pointer(data, name)
    require(data, Status.BAD_INPUT, f"{name} is empty")
    is_page = data[:64].lstrip().lower().startswith((b"<!doctype", b"<html"))
    require(not is_page, Status.BAD_INPUT, f"{name} is a web page, and not the model that it shows")
    try:
        (model := ModelProto()).ParseFromString(data)
        return model
    except DecodeError:
        message = f"{name} is truncated, is nested too deeply, or is no ONNX model"
        raise OpError(Status.BAD_INPUT, message) from None


def read(given: Any) -> Source:
    name, path = "the model", None
    if isinstance(given, str | os.PathLike):
        name, path = str(given), Path(given).absolute()
        try:
            message = (
                f"{name} is over 2 GB, which no ONNX file is; larger weights are external data"
            )
            require(path.stat().st_size <= _MAX_FILE_BYTES, Status.BAD_INPUT, message)
            with path.open("rb") as file:
                given = file.read(path.stat().st_size if path.is_file() else _MAX_FILE_BYTES)
        except OSError as error:
            raise OpError(Status.BAD_INPUT, f"cannot read {name}: {error.strerror}") from None
    if isinstance(given, bytes | bytearray | memoryview):
        given = _parsed(bytes(given), name)
    message = f"a model is a path, bytes or a ModelProto, not {type(given).__name__}"
    require(isinstance(given, ModelProto), Status.BAD_INPUT, message)
    message = f"{name} has no graph or no opset, so it is truncated or is no ONNX model"
    require(given.HasField("graph") and given.opset_import, Status.BAD_INPUT, message)
    names = [each.name for each in (*given.graph.input, *given.graph.output)]
    require(bytes not in map(type, names), Status.BAD_INPUT, f"{name} has names that are not UTF-8")
    _check_extent(given)
    return Source(given, path)


def _subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    return (each.g for each in node.attribute if each.HasField("g"))


def _check_extent(model: ModelProto) -> None:
    functions = {(each.domain, each.name, each.overload): each for each in model.functions}
    counts: dict[tuple[Any, int], int] = {}

    def count(nodes: Any, depth: int) -> int:
        message = f"graphs or functions nest over {_MAX_NESTING} deep, or a function calls itself"
        require(depth <= _MAX_NESTING, Status.BAD_GRAPH, message)
        total = len(nodes)
        for node in nodes:
            if functions and (key := (node.domain, node.op_type, node.overload)) in functions:
                if (key, depth) not in counts:
                    counts[key, depth] = count(functions[key].node, depth + 1)
                total += counts[key, depth]
            total += sum(count(graph.node, depth + 1) for graph in _subgraphs(node))
            require(total <= _MAX_NODES, Status.BAD_GRAPH, f"the model has over {_MAX_NODES} nodes")
        return total

    count(model.graph.node, 0)
