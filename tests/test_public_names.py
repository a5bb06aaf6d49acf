"""What is public is exactly what docs/api.md lists, since all of it is promised for good."""

import importlib
import inspect
import re
from collections.abc import Mapping
from pathlib import Path

import onnx
import pytest

import declops
from declops import MemoryDesc, Status, authoring, ops, registry, testing

PAGE = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")
IDENTITY = '<opset_import: ["": 21]> g (float x) => (float x) {}'


def table(heading):
    """The first table under a heading: the names in each row, by its first cell."""
    rows = re.search(rf"## {heading}\n.*?\|---\|\n(.*?)\n\n", PAGE, re.DOTALL)[1].splitlines()
    cells = [row.strip("| ").split(" | ") for row in rows]
    return {title.strip("`"): set(re.findall(r"`(\w+)`", names)) for title, names in cells}


@pytest.mark.parametrize("name", table("Modules"))
def test_a_module_exports_what_is_listed(name):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == sorted(table("Modules")[name])
    assert all(hasattr(module, each) for each in module.__all__)


def test_ops_exports_the_ops_and_nothing_else():
    assert {getattr(ops, name).name for name in ops.__all__} == set(registry)


def members(value):
    """Its public attributes, with a standard base class's name in place of those that it brings."""
    names = {name for name in dir(value) if not name.startswith("_")}
    for base in tuple, Mapping, ValueError:
        if isinstance(value, base):
            return names - set(dir(base)) | {base.__name__}
    return names


def test_objects_have_the_members_that_are_listed():
    pd, compiled = ops.relu.primitive_desc([MemoryDesc([1])]), declops.compile(ops.relu)
    named_by_class = [
        declops.ResultSet(),
        declops.OpError(Status.BAD_INPUT, ""),
        declops.OpArgsHolder([]),
        declops.Context([]),
        declops.RandomGenerator(),
        declops.NDArrayList(),
        MemoryDesc([1]),
        declops.Memory(MemoryDesc([1], layout="A8a")),
        declops.Primitive(pd),
        compiled.graph(1.0),
        authoring.Source(""),
        authoring.Fault(Status.BAD_INPUT, str),
        testing.Draw(0),
        testing.Sample(),
        testing.Report(""),
        model := declops.onnx.load(onnx.parser.parse_model(IDENTITY)),
    ]
    assert table("Members") == {type(each).__name__: members(each) for each in named_by_class} | {
        "an op": members(ops.relu),
        "a boolean op, besides": members(ops.lt_scalar) - members(ops.relu),
        "an op's descriptor": members(ops.relu.descriptor),
        "an input or an output in it": members(ops.relu.descriptor.inputs[0]),
        "an argument in it": members(ops.relu.descriptor.t_args[0]),
        "an input or an output of it": members(model.get_inputs()[0]),
        "the registry": members(registry),
        "a primitive descriptor": members(pd),
        "a compiled function": members(compiled),
    }


def test_no_kind_of_op_has_further_members():
    for op in registry.values():
        extras = {"evaluate"} if op.descriptor.family == "boolean" else set()
        assert members(op) == members(ops.relu) | extras, op


LISTS = "t_args=(), i_args=(), *, b_args=(), d_args=()"
CALL = f"{LISTS}, outputs=None, inplace=False, rng=None, **named"


@pytest.mark.parametrize(
    ("function", "parameters"),
    [
        (declops.execute, f"name, inputs=(), {CALL}"),
        (ops.relu.execute, f"inputs=(), {CALL}"),
        (ops.relu.bind, f"inputs, {CALL}"),
        (declops.Context, f"inputs, {CALL}"),
        (declops.OpArgsHolder, "inputs, t_args=(), i_args=(), b_args=(), d_args=()"),
        (ops.relu.calculate_output_shape, f"inputs, {LISTS}, **named"),
        (ops.relu.primitive_desc, "inputs, outputs=None, *, tune=False, **named"),
        (declops.Primitive, "pd, cache_blob=None"),
        (declops.Primitive.execute, "self, inputs, outputs=None, *, rng=None"),
        (MemoryDesc, "shape, dtype='float32', layout='c'"),
        (declops.Memory, "desc, buffer=None"),
        (declops.NDArrayList, "size=0, expandable=True"),
        (declops.RandomGenerator, "seed=None"),
        (declops.compile, "fn"),
        (declops.grad, "fn, argnums=0, has_aux=False"),
        (declops.value_and_grad, "fn, argnums=0, has_aux=False"),
        (declops.vjp, "fn, *primals, has_aux=False"),
        (declops.jvp, "fn, primals, tangents, has_aux=False"),
        (declops.jacobian, "fn, argnums=0, has_aux=False"),
        (declops.hessian, "fn, argnums=0, has_aux=False"),
        (declops.vmap, "fn, in_axes=0, out_axes=0"),
        (declops.validators.validate_input_dimensions, "ctx, rank"),
    ],
)
def test_parameters_keep_their_names_and_defaults(function, parameters):
    found = inspect.signature(function).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in found])
    assert str(bare) == f"({parameters})"
