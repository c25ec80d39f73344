"""What commands share: finding the policy and the store, and printing others' text as text."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from sayso._guard.store import Store
from sayso._model.errors import InputError
from sayso._model.jsontext import dump
from sayso._model.text import shorten, visible
from sayso._model.values import readable

if TYPE_CHECKING:
    from rich.console import Console

T = TypeVar("T")
#: Text, or text with its style.
Cell = str | tuple[str, str]

STYLES = {"allow": "green", "ask": "yellow", "deny": "red"}


def policy_path(args: argparse.Namespace) -> str:
    """The absolute path of the given policy, else of the nearest sayso.toml."""
    if args.policy:
        return os.path.abspath(os.path.expanduser(str(args.policy)))
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / "sayso.toml").is_file():
            return str(folder / "sayso.toml")
    raise InputError("there is no sayso.toml here or in a folder above; run `sayso init`, or give --policy")


def open_store(args: argparse.Namespace) -> Store:
    store = Store(args.store)
    store._policy = policy_path(args) if args.policy else None
    return store


@cache
def _console(stream: Any) -> Console:
    from rich.console import Console

    width = None if stream.isatty() else 200
    return Console(file=stream, markup=False, highlight=False, emoji=False, width=width)


def say(*cells: Cell) -> None:
    """Print a line. Unseen characters are escaped, and nothing is read as markup."""
    if not sys.stdout.isatty():
        print("".join(visible(cell if isinstance(cell, str) else cell[0], lines=True) for cell in cells))
        return
    from rich.text import Text

    pairs = [(cell, "") if isinstance(cell, str) else cell for cell in cells]
    line = Text.assemble(*((visible(text, lines=True), style) for text, style in pairs))
    _console(sys.stdout).print(line, soft_wrap=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Print columns. A long cell is folded, never cut."""
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        grid.add_column(heading, overflow="fold")
    for row in rows:
        pairs = [(cell, "") if isinstance(cell, str) else cell for cell in row]
        grid.add_row(*(Text(visible(text), style) for text, style in pairs))
    with _console(sys.stdout).capture() as captured:
        _console(sys.stdout).print(grid)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def print_json(values: Iterable[Any]) -> None:
    for value in values:
        print(dump(readable(value)))


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """The items, with a bar on stderr if that is a terminal."""
    if not sys.stderr.isatty():
        return iter(items)
    from rich.progress import Progress

    def tracked() -> Iterator[T]:
        with Progress(console=_console(sys.stderr), transient=True, redirect_stdout=False) as bar:
            yield from bar.track(items, total=total, description=description)

    return tracked()


def local_time(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S")


def gist(tool: str, args: Mapping[str, Any], length: int = 80) -> str:
    """A call on one line."""
    main = {"shell": "command", "read": "path", "write": "path", "fetch": "url"}.get(tool, "")
    if isinstance(args.get(main), str):
        text = args[main][: length + 1]
    else:
        text = ", ".join(f"{name}={readable(value)!r:.{length}}" for name, value in args.items())
    return f"{tool}({shorten(visible(text), length)})"


def add_scope_flags(parser: argparse.ArgumentParser, names: Iterable[str], help: str) -> None:
    """`help` has a place for each name."""
    for name in names:
        parser.add_argument(f"--{name}", metavar="NAME", help=help.format(name))
