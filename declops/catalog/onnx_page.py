"""The manual's list of ONNX's operators."""

from declops.catalog.topics import NOTICE


def page() -> str:
    from declops.onnx.operators import FAMILIES  # late, since it needs the onnx package
    from declops.onnx.table import MICROSOFT, TABLE

    rows = []
    for title, names in FAMILIES.items():
        marked = [f"{name}{'†' * (TABLE[name][0].function is None)}" for name in sorted(names)]
        standard = [name for name in marked if not name.startswith(MICROSOFT)]
        theirs = [name.removeprefix(f"{MICROSOFT}.") for name in marked if name not in standard]
        rows.append(f"| {title} | {', '.join(standard)} | {', '.join(theirs)} |")
    lines = [
        f"<!-- {NOTICE} -->",
        "",
        "# ONNX's operators",
        "",
        "[A model](onnx.md) may use these. One marked † runs by the function body of its schema.",
        "",
        f"| Family | Default domain | `{MICROSOFT}` |",
        "|---|---|---|",
        *rows,
    ]
    return "\n".join(lines) + "\n"
