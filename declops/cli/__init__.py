"""The command line: `declops` or `python -m declops`."""

import argparse
import importlib.util
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from declops.base.config import __version__, show_config
from declops.base.errors import OpError
from declops.cli import browsing, running
from declops.cli.errors import UsageError


class _Parser(argparse.ArgumentParser):
    """Takes no abbreviated options, which a later option could make ambiguous."""

    def __init__(self, prog: str, **options: Any) -> None:
        super().__init__(prog, allow_abbrev=False, **options)


def _validate(options: argparse.Namespace) -> int:
    from declops.cli.validating import validate

    return validate(options.names, options.seed)


def _import_file(path: Path) -> None:
    """As Python runs a script, with the modules beside it at hand; but not as `__main__`."""
    sys.path.insert(0, str(path.absolute().parent))
    spec = importlib.util.spec_from_file_location(path.stem, path.absolute())
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(path.stem, module)
    spec.loader.exec_module(module)


def _import(modules: Sequence[str]) -> None:
    if modules:
        sys.path.insert(0, os.getcwd())
    for module in modules:
        try:
            if module.endswith(".py"):
                _import_file(Path(module))
            else:
                importlib.import_module(module)
        except Exception as error:
            raise UsageError(f"cannot import {module}: {type(error).__name__}: {error}") from None


def _parser() -> argparse.ArgumentParser:
    parser = _Parser("declops", description="Fast CPU ops for NumPy arrays.")
    parser.add_argument("--version", action="version", version=f"declops {__version__}")
    parser.add_argument(
        "--import",
        dest="modules",
        action="append",
        default=[],
        metavar="MODULE",
        help="first import this .py file or module, for the ops that it declares",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("list", help="list the ops")
    command.add_argument("filter", nargs="?", default="", help="words of a name, alias or topic")
    command.set_defaults(action=lambda options: browsing.list_ops(options.filter))

    command = commands.add_parser("doc", help="show an op's manual page, or what a model holds")
    command.add_argument("name", help="an op's name, alias or hash; or an .onnx file")
    command.set_defaults(action=lambda options: browsing.show_doc(options.name))

    command = commands.add_parser("info", help="show the version, instruction set and threads")
    command.set_defaults(action=lambda _: show_config())

    command = commands.add_parser(
        "run",
        help="run an op or a model on numbers or on files of them",
        description=running.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    command.add_argument("name", help="an op's name, alias or hash; or an .onnx file")
    command.add_argument("words", nargs=argparse.REMAINDER, metavar="INPUT ... --ARGUMENT VALUE")
    command.set_defaults(action=lambda options: running.run(options.name, options.words))

    command = commands.add_parser("validate", help="check ops against their references")
    command.add_argument("names", nargs="*", metavar="OP", help="all if none")
    command.add_argument("--seed", type=int, default=0, help="of the samples")
    command.set_defaults(action=_validate)

    command = commands.add_parser("docs", help="generate the catalog, the op pages and the stub")
    command.add_argument("root", nargs="?", type=Path, default=Path(), help="default: here")
    command.add_argument("--check", action="store_true", help="fail if any is out of date")
    command.set_defaults(action=lambda options: browsing.write_docs(options.root, options.check))
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the manual has Greek letters
    try:
        _import(options.modules)
        status = options.action(options) or 0
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    except (UsageError, OpError, OSError, MemoryError) as error:
        print(f"declops: {error}", file=sys.stderr)
        return 1
    return status
