"""What a program prints, as far as that matters to a command that uses it."""

from __future__ import annotations

import re

from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.values import HOLE, UNSEEN, Content, Origin, combine, origin_of, summary

#: The arguments with which lsof prints the ids of the processes that use some ports.
LSOF_BY_PORT = re.compile(
    r"(?=.*-t)(?:-t -i|-ti|-i) ?(?:tcp|TCP)?:(?P<ports>\d+(?:,\d+)*)"
    r"(?: -t)?(?P<listening> -sTCP:LISTEN)?(?: -t)?"
)
_NUMERIC_DATE = re.compile(r"(-u )?\+%[sYymdHMS](-?%[sYymdHMSN])*")
_PLAIN = Origin(Content.TEXT, abridged=True)


def output_of(invocation: Invocation) -> Origin:
    """Describe what an invocation prints, going by its entry and its input."""
    part, entry, stdin = invocation.part, invocation.entry, invocation.walk.stdin
    if _prints_process_ids(invocation):
        return Origin(Content.TOKEN, abridged=True, processes=(invocation.program, *invocation.arguments))
    if invocation.program == "date" and _NUMERIC_DATE.fullmatch(" ".join(invocation.arguments)):
        return Origin(Content.TOKEN, abridged=True)
    download = _passes_on_download(invocation)
    # A flag that isn't listed may put any text among the names or numbers.
    form = "text" if invocation.options.unlisted_flag and entry.output != "lines" else entry.output
    abridged = "print" not in entry.operands and invocation.program != "tee"
    if form == "token" or (form == "count" and not invocation.options.operands):
        return Origin(Content.TOKEN, abridged=True)
    if entry.output == "names":
        folders = tuple([access.path or UNSEEN for access in part.accesses]) or (part.cwd or UNSEEN,)
        return Origin(
            Content.NAMES if form == "names" else Content.TEXT, folders, download=download, abridged=True
        )
    if entry.output in ("words", "parents"):
        hints = combine([summary(word) for word in invocation.arguments], Content.TEXT).hints
        if entry.output == "parents":
            hints = tuple([it if it == UNSEEN else it.rstrip("/").rpartition("/")[0] or "." for it in hints])
        return Origin(Content.TEXT, hints, download=download)
    if stdin is not None and not part.accesses:
        content = stdin.content if form == "lines" and not invocation.expansion.piped else Content.TEXT
        return Origin(content, stdin.hints, download=download, abridged=abridged)
    return _PLAIN if abridged and not download else Origin(Content.TEXT, download=download, abridged=abridged)


def _prints_process_ids(invocation: Invocation) -> bool:
    words = invocation.arguments
    if invocation.part.kind != "read" or any(HOLE in word for word in words):
        return False
    if invocation.program == "lsof":
        return LSOF_BY_PORT.fullmatch(" ".join(words)) is not None
    return invocation.program == "pgrep" and words[:-1] in ([], ["-f"])


def _passes_on_download(invocation: Invocation) -> bool:
    stdin = invocation.walk.stdin
    if invocation.part.kind == "network" or (stdin is not None and stdin.download):
        return True
    if invocation.context.downloads and any(
        invocation.is_download(access.text) for access in invocation.part.accesses
    ):
        return True
    origins = [
        *invocation.expansion.piped,
        *(origin_of(word) for word in invocation.arguments if HOLE in word),
    ]
    return any(origin.download for origin in origins)
