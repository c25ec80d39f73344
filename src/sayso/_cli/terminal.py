"""What commands share: finding the policy, the store and their input, and printing others' text as text."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from rich.cells import cell_len
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from sayso._api.records import store_exists, store_with_policy
from sayso._api.store import Store
from sayso._model.brief import in_brief
from sayso._model.errors import InputError
from sayso._model.text import shorten, visible, warn
from sayso._model.values import readable
from sayso._policy.editing import Editor, LayerEditor
from sayso._policy.layers import Found, compile_layers
from sayso._policy.load import load_policy
from sayso._policy.policy import Policy
from sayso._setup.in_force import layers_in_force
from sayso._text.files import decode_text, read_bytes, within_limit
from sayso._text.jsontext import dump

T = TypeVar("T")
#: Text, or text with its style.
Cell = str | tuple[str, str]

STYLES = {"allow": "green", "ask": "yellow", "deny": "red"}
#: In characters: the narrowest column of folded text, a cell that is never folded, and a UUID.
_NARROWEST, _SHORT, _LONGEST_WORD = 16, 25, 36


def policy_path(args: argparse.Namespace) -> str:
    """The absolute path of the given policy, else of the nearest sayso.toml."""
    if args.policy:
        return os.path.abspath(os.path.expanduser(str(args.policy)))
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / "sayso.toml").is_file():
            return str(folder / "sayso.toml")
    raise InputError("there is no sayso.toml here or in a folder above; run `sayso init`, or give --policy")


def policy_path_if_any(args: argparse.Namespace) -> str | None:
    try:
        return policy_path(args)
    except InputError:
        return None


def chosen_layers(args: argparse.Namespace) -> Found | None:
    """The layers that govern this folder, unless a policy is given or the hook here reads one file."""
    return None if args.policy else layers_in_force()


def chosen_policy(args: argparse.Namespace) -> Policy:
    found = chosen_layers(args)
    return Policy(compile_layers(found)) if found else load_policy(policy_path(args))


def chosen_editor(args: argparse.Namespace) -> Editor:
    """The editor of the local layer, or of the policy's one file."""
    found = chosen_layers(args)
    return LayerEditor(found, "local") if found else Editor(policy_path(args))


def open_store(args: argparse.Namespace, *, creates: bool = False) -> Store:
    """Open the chosen store, and warn if it doesn't exist yet, unless the command often `creates` it."""
    store = store_with_policy(args.store, policy_path(args) if args.policy else None)
    # Without this warning, a mistyped path would look like an empty record, or `halt` would stop a store that
    # nobody uses.
    if args.store and not (creates or store_exists(store)):
        warn(f"there is no store at {store.location} yet, so this one is new and empty")
    return store


def input_bytes(name: str, limit: int) -> tuple[bytes, str]:
    """Read a file, or standard input for `-`. Returns the bytes, and the name to use in messages."""
    if name != "-":
        return read_bytes(name, limit), name
    return within_limit(sys.stdin.buffer.read(limit + 1), limit, "stdin"), "stdin"


def read_input(name: str, limit: int) -> str:
    return decode_text(*input_bytes(name, limit))


@cache
def _console(stream: Any) -> Console:
    width = None if stream.isatty() else 200
    return Console(file=stream, markup=False, highlight=False, emoji=False, width=width)


def say(*cells: Cell) -> None:
    """Print a line. Unseen characters are escaped, and nothing is read as markup."""
    if not sys.stdout.isatty():
        print("".join(visible(_pair(cell)[0], lines=True) for cell in cells))
        return
    line = Text.assemble(*((visible(text, lines=True), style) for text, style in map(_pair, cells)))
    _console(sys.stdout).print(line, soft_wrap=True)


def confirm(question: str) -> bool:
    """Ask a question at the terminal. With no terminal, the answer is no."""
    try:
        return sys.stdin.isatty() and input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False


def hanging(lead: Sequence[Cell], text: str, style: str = "") -> None:
    """Print `text` after `lead`. On a terminal, long text wraps with a hanging indent."""
    indent = sum(len(_pair(cell)[0]) for cell in lead)
    console = _console(sys.stdout) if sys.stdout.isatty() else None
    if console is None or console.width - indent < _NARROWEST:
        say(*lead, (visible(text), style))
        return
    for number, line in enumerate(Text(visible(text)).wrap(console, console.width - indent)):
        say(*([" " * indent] if number else lead), (line.plain.rstrip(), style))


def _pair(cell: Cell) -> tuple[str, str]:
    return (cell, "") if isinstance(cell, str) else cell


def table(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Print columns. A long cell is folded, never cut, and an id or a time stays in one piece.

    On a terminal, empty columns are left out. If the table still doesn't fit, each row is printed as a
    paragraph.
    """
    console = _console(sys.stdout)
    lines = [[(visible(text), style) for text, style in map(_pair, row)] for row in rows]
    spare = bool(lines) and sys.stdout.isatty()
    kept = [n for n in range(len(headings)) if not spare or any(line[n][0] for line in lines)]
    columns = [[headings[n], *(line[n][0] for line in lines)] for n in kept]
    widths = _widths(columns, console.width - 2 * (len(kept) - 1))
    if widths is None and spare:
        longest = max(len(headings[n]) for n in kept)
        for number, line in enumerate(lines):
            if number:
                say()
            for n in kept:
                if line[n][0]:
                    hanging([(f"{headings[n]:<{longest}}  ", "bold")], *line[n])
        return
    grid = Table(box=None, pad_edge=False, header_style="bold")
    for place, n in enumerate(kept):
        grid.add_column(headings[n], overflow="fold", width=widths[place] if widths else None)
    for line in lines:
        grid.add_row(*(Text(*line[n]) for n in kept))
    with console.capture() as captured:
        console.print(grid)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _widths(columns: list[list[str]], room: int) -> list[int] | None:
    """Column widths that fit in `room` without breaking a short cell or a word, or None if none do.

    Space is taken from the widest column first.
    """

    def least(text: str) -> int:
        longest_word = max(map(cell_len, text.split()), default=0)
        return (
            cell_len(text) if cell_len(text) <= _SHORT else min(max(longest_word, _NARROWEST), _LONGEST_WORD)
        )

    floors = [max(map(least, column)) for column in columns]
    if sum(floors) > room:
        return None
    widths = [min(max(map(cell_len, column)), room) for column in columns]
    while sum(widths) > room:
        widths[max((n for n, floor in enumerate(floors) if widths[n] > floor), key=widths.__getitem__)] -= 1
    return widths


def print_json(values: Iterable[Any]) -> None:
    for value in values:
        print(dump(readable(value)))


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """The items, with a bar on stderr if that is a terminal."""
    if not sys.stderr.isatty():
        return iter(items)

    def tracked() -> Iterator[T]:
        with Progress(console=_console(sys.stderr), transient=True, redirect_stdout=False) as bar:
            yield from bar.track(items, total=total, description=description)

    return tracked()


def local_time(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S")


def gist(tool: str, args: Mapping[str, Any], length: int = 80) -> str:
    """A call on one line."""
    return f"{tool}({shorten(visible(in_brief(tool, args, length + 1)), length)})"
