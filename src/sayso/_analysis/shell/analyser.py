"""Splitting a command line into parts: the commands that would run, and what each reads and writes.

    parser      text -> tree
    walk        follows lists, branches, loops and functions, carrying the possible states
    expansion   words -> arguments, with holes for what only a run would reveal
    dispatch    one program's arguments -> a part, by its entry in programs/*.toml
    special/    the programs that need more than a table: git, find, sed, the interpreters

Whatever isn't understood becomes a part with `unknown` set. Nothing is run; the disk is only read.
"""

from __future__ import annotations

from collections.abc import Iterable

from sayso._analysis.shell import sentinels
from sayso._analysis.shell.catalog import Programs
from sayso._analysis.shell.context import Context, TooComplex
from sayso._analysis.shell.parts import Part
from sayso._analysis.shell.state import State
from sayso._analysis.shell.walk import Walk


def analyse(
    command: str, *, cwd: str | None, home: str, workspace: Iterable[str], programs: Programs
) -> list[Part]:
    """Return the parts of a command line, of which there is at least one. This never raises."""
    context = Context(home, workspace, programs)
    why = None
    try:
        if "\0" in command or not (command.isascii() or sentinels.ALL.isdisjoint(command)):
            why = "it holds characters that are not text"
        else:
            Walk(context).source(command, State(cwd, {}))
        if not context.parts and not why:
            context.add_inert(command, cwd)
    except (TooComplex, RecursionError):
        why = "it is too long or too deeply nested to follow; split it into shorter commands"
    except Exception as error:  # A bug here must lead to an ask, never to an allow or a crash.
        why = f"it could not be analysed ({type(error).__name__}: {error})"
    if why:
        context.parts.append(Part(command, cwd, name="unparsed"))
        context.parts[-1].unknown = why
    for part in context.parts:
        if part.unknown:
            part.level = None
            part.needs_rule = True
    return context.parts
