"""What is generated from the declarations."""

import inspect
import pydoc
from pathlib import Path

import yaml

from declops import catalog, ops, registry
from declops.catalog import entries, pages

ROOT = Path(__file__).parents[2]


def test_the_generated_files_have_not_drifted():
    assert list(catalog.outdated(ROOT)) == [], "run `declops docs`"


def test_a_catalog_entry():
    document = yaml.safe_load(entries.catalog([ops.lrelu, ops.lrn]))
    lrelu, lrn = document["ops"]
    assert document["format_version"] == 1
    assert lrelu["t_args"] == [{"name": "alpha", "type": "float", "position": 0, "default": 0.01}]
    assert lrelu["dtypes"] == ["float16", "float32", "float64"]
    assert (lrelu["inplace"], lrelu["rng"], lrelu["gradient"]) == (True, False, "lrelu_bp")
    assert lrn["aliases"] == ["local_response_normalization"]
    assert "validate_input_4d" in lrn["validators"]


def test_help_and_inspect_show_the_public_signature():
    signature = inspect.signature(ops.lrelu)
    assert list(signature.parameters) == ["x", "alpha", "out", "inplace"]
    assert signature.parameters["alpha"].default == 0.01
    text = pydoc.plain(pydoc.render_doc(ops.lrelu))
    assert "lrelu(" in text and all(str(each) in text for each in signature.parameters.values())
    assert "The leaky rectifier." in text


def test_every_op_has_a_signature():
    for op in registry.values():
        names = {each.name for each in (*op.descriptor.inputs, *op.descriptor.arguments)}
        assert names <= set(inspect.signature(op).parameters)


def test_prose_stays_text_on_a_page():
    assert pages._prose("a<b and x[i][j], `a<b`") == r"a&lt;b and x[i\][j], `a<b`"
