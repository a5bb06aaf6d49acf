"""What is generated from the declarations: the catalog, the manual's op pages and the type stub."""

from collections.abc import Iterator
from pathlib import Path

from declops.catalog import entries, numpy_page, onnx_page, pages, plots, stub
from declops.catalog.topics import NOTICE, builtin_topics, name_index

_PAGES = Path("docs/ops")
_STUB = Path("declops/ops/__init__.pyi")


def generate(root: Path) -> Iterator[tuple[Path, str]]:
    """Each file and its text. Those inside the package come only in a checkout of declops."""
    topics = builtin_topics()
    every_op = sorted((op for topic in topics for op in topic.ops), key=lambda op: op.name.lower())
    yield root / "op_catalog.yaml", entries.catalog(every_op)
    yield root / _PAGES / "index.md", pages.index(topics)
    yield root / _PAGES.with_name("numpy-functions.md"), numpy_page.page()
    yield root / _PAGES.with_name("onnx-operators.md"), onnx_page.page()
    for topic in topics:
        yield root / _PAGES / f"{topic.name}.md", pages.page(topic)
    for op in filter(plots.has_plot, every_op):
        yield root / _PAGES / "plots" / f"{op.name}.svg", plots.plot(op)
    if (root / _STUB).parent.is_dir():
        yield root / _STUB, stub.stub(every_op)
        yield root / _STUB.with_name("index.txt"), name_index(topics)


def outdated(root: Path) -> dict[Path, str | None]:
    """The files that differ from the declarations, with their right text; None if they must go."""
    wanted: dict[Path, str | None] = dict(generate(root))
    for path in (root / _PAGES).rglob("*.*"):
        if path not in wanted and NOTICE.encode() in path.read_bytes():
            wanted[path] = None
    return {
        path: text
        for path, text in wanted.items()
        if not path.exists() or text is None or path.read_bytes() != text.encode()
    }
