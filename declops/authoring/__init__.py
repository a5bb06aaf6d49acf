"""What the author of an op needs beside `declops.declare`. See docs/writing-ops.md.

The names in `__all__` are public. The modules of this package are not.
"""

from declops.authoring.source import Source
from declops.base.errors import require
from declops.base.layouts import resolve_axis
from declops.planning import Fault, Tensor, empty
from declops.planning.numpy_calls import call_numpy
from declops.schema.annotations import BArg, DArg, Floats, IArg, Numbers, Raw, TArg
from declops.schema.splitting import elementwise as split_elementwise

__all__ = [
    "BArg",
    "DArg",
    "Fault",
    "Floats",
    "IArg",
    "Numbers",
    "Raw",
    "Source",
    "TArg",
    "Tensor",
    "call_numpy",
    "empty",
    "require",
    "resolve_axis",
    "split_elementwise",
]
