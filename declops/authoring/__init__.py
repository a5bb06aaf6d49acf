"""What the author of an op needs beside `declops.declare`. See docs/writing-ops.md.

The names in `__all__` are public. The modules of this package are not.
"""

from declops.authoring.numpy_calls import call_numpy
from declops.authoring.source import Source
from declops.layouts import resolve_axis
from declops.planning import Fault, Tensor, empty
from declops.signature import Floats, IArg, Numbers, Raw, TArg
from declops.splitting import elementwise as split_elementwise
from declops.status import require

__all__ = [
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
