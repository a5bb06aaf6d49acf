import pytest

from declops import registry, testing


@pytest.mark.parametrize("name", list(registry))
def test_op(name):
    testing.validate(name)
