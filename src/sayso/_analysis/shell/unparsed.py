"""A line that isn't bash, or not bash that the parser knows. It is unknown, but may still be denied."""

from __future__ import annotations

from sayso._analysis.shell.parser import parse
from sayso._analysis.shell.special.windows import hazard_in
from sayso._analysis.shell.syntax import MAX_LENGTH, Unparsed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._analysis.shell.state import State
    from sayso._analysis.shell.walk import Walk

_MAX_LINES = 32


def judge_unparsed(walk: Walk, text: str, state: State, reason: str) -> None:
    part = walk.scene.doubt(text, state.cwd, f"it can't be parsed: {reason}")
    part.name = "unparsed"
    if len(text) > MAX_LENGTH:
        return
    part.aliases.append(tuple(text.split()))
    part.hazard = hazard_in(walk.scene, text)
    # Bash runs the complete lines that come before a syntax error.
    lines = text.split("\n", _MAX_LINES)
    for count in range(len(lines) - 1, 0, -1):
        start = "\n".join(lines[:count])
        walk.scene.spend(len(start) // 64)
        try:
            script = parse(start)
        except Unparsed:
            continue
        walk.script(script, [state])
        return
