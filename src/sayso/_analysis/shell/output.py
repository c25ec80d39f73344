"""What a program prints, as far as that matters to a command that uses it."""

from __future__ import annotations

from sayso._analysis.shell.values import HOLE, NAMES, TEXT, TOKEN, Origin, blend, origin_of, summary

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._analysis.shell.invocation import Invocation

_PLAIN = Origin(TEXT, abridged=True)


def output_of(call: Invocation) -> Origin:
    part, entry, stdin = call.part, call.entry, call.walk.stdin
    download = _passes_on_download(call)
    # A flag that isn't listed may put any text among the names or numbers.
    form = "text" if call.options.strange and entry.output != "lines" else entry.output
    abridged = "print" not in entry.operands and call.program != "tee"
    if form == "token" or (form == "count" and not call.options.operands):
        return Origin(TOKEN, abridged=True)
    if entry.output == "names":
        folders = tuple([access.path or "/" for access in part.accesses]) or (part.cwd or "/",)
        return Origin(NAMES if form == "names" else TEXT, folders, download=download, abridged=True)
    if entry.output in ("words", "parents"):
        hints = blend([summary(word) for word in call.arguments], TEXT).hints
        if entry.output == "parents":
            hints = tuple([hint.rstrip("/").rpartition("/")[0] or "." for hint in hints])
        return Origin(TEXT, hints, download=download)
    if stdin is not None and not part.accesses:
        sort = stdin.sort if form == "lines" and not call.expansion.piped else TEXT
        return Origin(sort, stdin.hints, download=download, abridged=abridged)
    return _PLAIN if abridged and not download else Origin(TEXT, download=download, abridged=abridged)


def _passes_on_download(call: Invocation) -> bool:
    stdin = call.walk.stdin
    if call.part.kind == "network" or (stdin is not None and stdin.download):
        return True
    if call.scene.downloads and any(call.is_download(access.text) for access in call.part.accesses):
        return True
    origins = [*call.expansion.piped, *(origin_of(word) for word in call.arguments if HOLE in word)]
    return any(origin.download for origin in origins)
