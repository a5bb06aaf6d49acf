"""Every Python block of the README and the hand-written pages runs, and shows what it prints."""

import re
from pathlib import Path

import onnx
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|pycon)\n(.*?)^```", re.MULTILINE | re.DOTALL)

# It stands for the reader's own.
MODEL = '<opset_import: ["": 21]> g (float[N, M] x) => (float[N, M] y) { y = Relu(x) }'

# A process for each page, since a page may declare ops or set the number of threads.
RUNNER = """
import doctest, os, sys
os.chdir({folder!r})
names = {{"__name__": "__main__"}}
runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
for language, code in {blocks!r}:
    if language == "python":
        exec(code, names)
        continue
    session = doctest.DocTestParser().get_doctest(code, names, "page", None, 0)
    assert not runner.run(session, out=sys.stderr.write, clear_globs=False).failed
    names.update(session.globs)
"""


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_code_on_a_page_runs(page, python, tmp_path):
    blocks = BLOCK.findall(page.read_text("utf-8"))
    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "model.onnx")
    program = RUNNER.format(folder=str(tmp_path), blocks=blocks)
    python(program, DECLOPS_CACHE_DIR=str(tmp_path / "cache"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_on_a_page_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", BLOCK.sub("", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []
