"""Imports point one way, and stay few."""

import ast
from pathlib import Path

import pytest

import declops

PACKAGE = Path(declops.__file__).parent
# A module may import from its own layer and from lower ones. Any other module is the core, at 1.
LAYERS = {"native": 0, "ops": 2, "graph": 3, "testing": 3, "catalog": 3, "distributed": 3}
LAYERS |= {"authoring": 3, "cli": 4, "__init__": 5, "__main__": 5}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [(prefix + alias.name).split(".") for alias in node.names]
            yield from (name[1] for name in names if name[0] == "declops" and len(name) > 1)


@pytest.mark.parametrize(
    "part", sorted({p.stem for p in PACKAGE.iterdir() if p.stem != "__pycache__"})
)
def test_no_module_imports_from_a_higher_layer(part):
    files = [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]
    imported = {name for path in files for name in imported_parts(path)}
    assert {name for name in imported if LAYERS.get(name, 1) > LAYERS.get(part, 1)} == set()


def test_a_first_call_loads_no_optional_part(python):
    loaded = python("import sys; ops.relu([1.0]); print(*sys.modules)").stdout.split()
    optional = {"dask", "yaml", "tqdm", "cffi", "declops.graph", "declops.testing", "declops.cli"}
    assert optional.isdisjoint(loaded)
