"""What the analysis is told about the session, since it can't read the record itself."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from sayso._analysis.shell.parts import Part


class EarlierCommand(Struct, frozen=True):
    """A command line that the session has run. `parts` analyses it, and `seconds` is None while it runs."""

    text: str
    start: float
    seconds: float | None
    parts: Callable[[], list[Part]]


class Session(Struct, frozen=True):
    """The session in which a command is judged. By default it is one that has done nothing yet.

    began     The time of its first call. A file that changed after that has changed during the session.
    commands  The command lines that it has run.
    confined  Whether the command will run in the sandbox.
    """

    began: float = math.inf
    commands: Sequence[EarlierCommand] = ()
    confined: bool = False


NEW_SESSION = Session()
