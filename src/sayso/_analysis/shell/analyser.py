"""From a command line to its parts: what would run, and what each would read and write.

    parser      text -> tree
    walk        follows lists, branches, loops and functions, carrying the possible states
    expansion   words -> arguments, with holes for what only a run would reveal
    invocation  one program's arguments -> a part, by its entry in programs/*.toml
    special/    the programs that need more than a table: git, find, sed, the interpreters

Whatever isn't understood becomes a part with `unknown` set. Nothing is run; the disk is only looked at.
"""

from __future__ import annotations

from sayso._analysis.shell import sentinels
from sayso._analysis.shell.context import Scene, TooMuch
from sayso._analysis.shell.parts import Part
from sayso._analysis.shell.state import State
from sayso._analysis.shell.walk import Walk

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from sayso._analysis.shell.catalog import Programs


def analyse(
    command: str, *, cwd: str | None, home: str, workspace: Iterable[str], programs: Programs
) -> list[Part]:
    """The parts of a command line, at least one. Never raises."""
    scene = Scene(home, workspace, programs)
    why = None
    try:
        if "\0" in command or not (command.isascii() or sentinels.ALL.isdisjoint(command)):
            why = "it holds characters that are not text"
        else:
            Walk(scene).source(command, State(cwd, {}))
        if not scene.parts and not why:
            scene.add_inert(command, cwd)
    except (TooMuch, RecursionError):
        why = "it is too long or too deeply nested to follow; split it into shorter commands"
    except Exception as error:  # A fault here must end in a question, never in an allow or a crash.
        why = f"it could not be analysed ({type(error).__name__}: {error})"
    if why:
        scene.parts.append(Part(command, cwd))
        scene.parts[-1].unknown = why
    for part in scene.parts:
        if part.unknown:
            part.level = None
            part.needs_rule = True
    return scene.parts
