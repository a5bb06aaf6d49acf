"""A call, before and after its inputs and arguments are matched against the op's declaration."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from declops.base.errors import OpError, Status
from declops.base.rng import check_rng
from declops.schema.arguments import resolve_arguments
from declops.schema.descriptor import OpDescriptor
from declops.schema.inputs import arrange, as_arrays


class RawCall(NamedTuple):
    """The raw arguments of a call, before validation."""

    inputs: Any
    t_args: Any = ()
    i_args: Any = ()
    named: Mapping[str, Any] = MappingProxyType({})
    outputs: Any = None
    inplace: Any = False
    rng: Any = None
    key: bytes | None = None  # under which the fast path looked for it


class Call(NamedTuple):
    """A value for each declared input, None if it is absent; and every argument, by name."""

    descriptor: OpDescriptor
    inputs: Sequence[Any]
    arguments: Mapping[str, Any]

    def with_arrays(self, keep: Any = ()) -> "Call":
        """The same call, with the inputs made arrays unless they are of a type in `keep`."""
        return Call(self.descriptor, as_arrays(self.descriptor, self.inputs, keep), self.arguments)


def resolve(descriptor: OpDescriptor, raw: RawCall) -> Call:
    """Every way to call an op goes through here."""
    if raw.rng is not None:
        check_rng(raw.rng)
    if not isinstance(raw.inplace, int | np.bool_ | None):  # "no" would be true
        raise OpError(Status.BAD_OUTPUT, f"inplace must be a bool, not {raw.inplace!r}")
    inputs, named = arrange(descriptor, raw.inputs, raw.named)
    return Call(descriptor, inputs, resolve_arguments(descriptor, raw.t_args, raw.i_args, named))
