"""What an import and a first call load."""


def test_a_first_call_loads_no_optional_part(python):
    loaded = python("import sys; ops.relu([1.0]); print(*sys.modules)").stdout.split()
    optional = {"dask", "yaml", "tqdm", "cffi", "declops.graph", "declops.testing", "declops.cli"}
    assert optional.isdisjoint(loaded)
