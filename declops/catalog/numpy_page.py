"""The manual's list of the NumPy functions that take traced values."""

import collections

from declops.catalog.topics import NOTICE
from declops.graph.numpy_api.table import TABLE

# By the module that implements them, where their own does not say enough.
_TITLES = {
    "ufuncs": "Elementwise",
    "creation": "New arrays, and inquiries",
    "shapes": "Shapes",
    "joining": "Joining, splitting, repeating and padding",
    "indexing": "Indices and masks",
    "reductions": "Reductions and running totals",
    "statistics": "Statistics",
    "sorting": "Sorting, searching and sets",
    "products": "Products",
    "calculus": "Differences, interpolation and polynomials",
    "vectorizing": "Applying a function",
    "numpy.linalg": "`numpy.linalg`",
    "numpy.ufunc": "Methods of ufuncs",
    "scipy.special": "`scipy.special`",
}


def page() -> str:
    groups = collections.defaultdict[str, list[str]](list)
    for name, entry in sorted(TABLE.items()):
        module, _, own = name.rpartition(".")
        if module in _TITLES:
            groups[module].append(own)
        elif module != "operator":
            home = getattr(entry.function, "func", entry.function).__module__.rpartition(".")[2]
            groups[home].append(name.removeprefix("numpy."))
    rows = [
        f"| {_TITLES[key]} | {', '.join(f'`{name}`' for name in groups[key])} |"
        for key in sorted(groups, key=list(_TITLES).index)
    ]
    blocks = [
        "# NumPy's functions",
        f"<!-- {NOTICE} -->",
        "These take traced values, under any of NumPy's aliases for them. "
        "[NumPy code](numpy.md) says how.",
        "\n".join(["| Group | Functions |", "|---|---|", *rows]),
    ]
    return "\n\n".join(blocks) + "\n"
