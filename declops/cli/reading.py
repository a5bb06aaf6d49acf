"""Reading the command line's words, and the arrays in them or in the files that they name."""

import ast
import contextlib
import csv
import io
import json
import math
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Container, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from declops.base.dtypes import Array
from declops.cli.errors import UsageError, note

_ZIP_MAGIC = b"PK\3\4", b"PK\5\6"  # the second is an empty archive's
_BINARY_SUFFIXES, _BINARY_MAGIC = (".npy", ".npz"), (np.lib.format.MAGIC_PREFIX, *_ZIP_MAGIC)
_SUFFIXES = (*_BINARY_SUFFIXES, ".json", ".csv", ".tsv", ".txt")
_CONSTANTS = {"nan": math.nan, "inf": math.inf, "infinity": math.inf, "true": True, "false": False}
# Words that stand for a value, and so make no header.
_VALUE_WORDS = {*_CONSTANTS, "na", "n/a", "null", "none"}
_GAP = re.compile(r"(?<=[^\s\[(])\s+(?=[^\s\])])")  # between two elements that NumPy printed

_COMMENT = re.compile(r"#(?![A-Z]+[/!?]).*")  # but not a spreadsheet's #N/A or #REF!


def parse_words(
    words: Sequence[str], *, flags: Container[str] = (), verbatim: Container[str] = ()
) -> tuple[list[str], dict[str, str], list[Path]]:
    """The positional words, the options' values by name, and the files of `--out`.

    `flags` need no value. A dash in a name stands for an underscore, except in those of `verbatim`.
    """
    positional, named, paths, pending = [], {}, [], list(words)
    while pending:
        word = pending.pop(0)
        if not word.startswith("--"):
            positional.append(word)
            continue
        option, _, value = word.partition("=")
        name = option[2:] if option[2:] in verbatim else option[2:].replace("-", "_")
        if not value:
            following = pending[0] if pending and not pending[0].startswith("--") else None
            if name in flags and str(following).lower() not in ("0", "1", "true", "false"):
                value = "true"
            elif following is None:
                raise UsageError(f"{option} needs a value")
            else:
                value = pending.pop(0)
        if name == "out":
            paths.append(Path(value))
        elif name in named:
            raise UsageError(f"{option} is given twice")
        else:
            named[name] = value
    return positional, named, paths


class _Constants(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        name = node.id.lower()
        return ast.Constant(_CONSTANTS[name]) if name in _CONSTANTS else node


def read_literal(text: str) -> Any:
    """The value as JSON, Python or NumPy writes it; else the text itself."""
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    source = text.strip()
    if "," not in source and (source.startswith("[") or "\n" not in source):
        source = _GAP.sub(",", source)
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(_Constants().visit(ast.parse(source, mode="eval")))
    return text


def _read_numbers(text: str, name: str) -> Any:
    if "..." in text:
        raise UsageError(f"{name} has '...' where NumPy left elements out; use numpy.save")
    if isinstance(value := read_literal(text), dict):
        raise UsageError(f"{name} holds a JSON object, not an array such as [[1, 2], [3, 4]]")
    return value


def read_input(word: str) -> Any:
    """An op's input: numbers, a file, or `-` for standard input."""
    if word == "-":
        return _read_file(sys.stdin.buffer.read(), "standard input")
    if not word.lower().endswith(_SUFFIXES):
        if not os.path.exists(word) and isinstance(_read_numbers(word, repr(word)), str):
            raise UsageError(f'{word!r} is neither a file nor numbers such as "[[1, 2], [3, 4]]"')
        if not isinstance(value := read_literal(word), str):
            return value
    return _read_file(Path(word).read_bytes(), word)


def _read_file(data: bytes, name: str) -> Any:
    if data.startswith(_BINARY_MAGIC) or name.lower().endswith(_BINARY_SUFFIXES):
        return _read_binary(data, name)
    if b"\0" in data:
        raise UsageError(f"{name} is neither a .npy or .npz file nor UTF-8 text; is it UTF-16?")
    text = data.decode("utf-8-sig", errors="replace")  # only a header can have other letters
    if not (text.lstrip().startswith(("[", "{")) or name.lower().endswith(".json")):
        return _read_table(text, name)
    if isinstance(value := _read_numbers(text, name), str):
        raise UsageError(f"{name} is not one array of numbers, such as [[1, 2], [3, 4]]")
    return value


def _read_binary(data: bytes, name: str) -> Array:
    try:
        if not data.startswith(_ZIP_MAGIC):
            return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
        with np.load(io.BytesIO(data), allow_pickle=False) as archive:
            if len(archive) != 1:
                raise UsageError(f"{name} must hold one array, but has {list(archive)}")
            return np.asarray(*archive.values())
    except (
        ValueError,
        TypeError,
        EOFError,
        SyntaxError,
        TokenError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise UsageError(f"{name} is not a .npy file of numbers, nor an .npz: {error}") from None


def _cells(line: str, delimiter: str | None) -> list[str]:
    if not delimiter:
        return line.split()
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))]


def _is_header(cells: Sequence[str]) -> bool:
    return any(cells) and all(
        re.match(r"[^\W\d]|$", cell) and cell.lower() not in _VALUE_WORDS for cell in cells
    )


def _read_table(text: str, name: str) -> Array:
    """Rows of numbers, as `numpy.loadtxt` reads them, under one line of names or none."""
    numbered = enumerate(_COMMENT.sub("", text).splitlines(), 1)
    lines = {k: line for k, line in numbered if line.strip(",; \t")}
    if not lines:
        raise UsageError(f"{name} holds no numbers")
    first, last = min(lines), lines[max(lines)].strip()
    delimiter = next((mark for mark in ";\t," if mark in last), None)
    if delimiter and all(line.endswith(delimiter) for line in lines.values()):
        lines = {k: line.removesuffix(delimiter) for k, line in lines.items()}
    header = _cells(lines[first], delimiter)
    has_header = len(lines) > 1 and _is_header(header)
    if has_header:
        del lines[first]
    rows = list(lines.values())
    options: dict[str, Any] = {"delimiter": delimiter, "quotechar": '"', "comments": None}
    try:
        table = np.loadtxt(rows, **options)
    except ValueError as error:
        raise UsageError(f"{name}: {_first_fault(lines, delimiter) or error}") from None
    if has_header:
        _check_header(header, table.size // len(rows), name, bool(delimiter))
    if (np.abs(table) >= 2**53).any():  # whole numbers that float64 would round
        with contextlib.suppress(ValueError, OverflowError):
            return np.loadtxt(rows, np.int64, **options)
    return table


def _check_header(header: Sequence[str], columns: int, name: str, is_delimited: bool) -> None:
    if not header[0]:
        raise UsageError(f"{name}: the first column has no name; if it numbers the rows, remove it")
    if is_delimited and len(header) != columns:
        raise UsageError(
            f"{name}: the first line has {len(header)} name(s), but the rows have {columns} "
            "numbers; remove that line if it is a title, and write decimals with a point"
        )
    note(f"{name}: the first line is taken for a header")


def _first_fault(lines: dict[int, str], delimiter: str | None) -> str | None:
    """What keeps a table from being read, by the file's own line numbers."""
    width = len(_cells(lines[min(lines)], delimiter))
    for number, line in lines.items():
        cells = _cells(line, delimiter)
        for column, cell in enumerate(cells, 1):
            try:
                float(cell)
            except ValueError:
                fault = f"{cell!r} is not a number" if cell else "the cell is empty"
                advice = "; write decimals with a point, and do not group digits" * ("," in cell)
                return f"line {number}, column {column}: {fault}{advice}"
        if len(cells) != width:
            return f"line {number} has {len(cells)} number(s), but those before it have {width}"
    return None
