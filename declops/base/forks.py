"""`os.register_at_fork`, which does nothing on a system where no process forks."""

import os
from collections.abc import Callable

register_at_fork: Callable[..., None] = getattr(os, "register_at_fork", lambda **handlers: None)
