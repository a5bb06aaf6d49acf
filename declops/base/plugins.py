"""The ops that other packages offer, through entry points that name the modules declaring them."""

import contextvars

_loading = contextvars.ContextVar("loading", default=False)


def is_loading() -> bool:
    """Whether the caller is a plug-in that is being loaded."""
    return _loading.get()


def load(group: str) -> list[str]:
    """Import every plug-in, and give a complaint for each that failed.

    A lock could deadlock with the import system's. Without one, a second thread imports the
    plug-ins too, and Python makes it wait for each module.
    """
    from importlib.metadata import entry_points

    try:
        entries = sorted(entry_points(group=group), key=lambda entry: entry.name)
    except Exception as error:  # any package's metadata may be damaged
        return [f"no plug-in was loaded, since the entry points cannot be read: {error!r}"]
    token, complaints = _loading.set(True), []
    try:
        for entry in entries:
            try:
                entry.load()
            except (Exception, SystemExit) as error:
                reason = f"{type(error).__name__}: {error}"
                complaints.append(f"the plug-in {entry.name} ({entry.value}) failed: {reason}")
    finally:
        _loading.reset(token)
    return complaints
