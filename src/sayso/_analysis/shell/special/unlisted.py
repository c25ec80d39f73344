"""Programs that the catalog doesn't list, or that don't lie in a system folder."""

from __future__ import annotations

from sayso._analysis.shell import catalog
from sayso._analysis.shell.values import HOLE, shown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._analysis.shell.catalog import Entry
    from sayso._analysis.shell.invocation import Invocation


def unlisted(call: Invocation) -> None:
    part, first = call.part, call.words[0]
    if call.is_download(first) and ("/" in first or HOLE in first):
        part.hazard = "download-run"
    if HOLE in first:
        part.unknown = f"the program {shown(first)} is known only at run time"
        if shown(first).strip('"${}') in ("SHELL", "BASH") and call.walk.input().download:
            part.hazard = "download-run"
        return
    call.guess_subcommands([call.program])
    if call.program.startswith("git-"):
        part.aliases.append(("git", call.program[4:], *part.spellings[0][1:]))
    if "/" in first:
        part.kind, part.level = "script", "process_exec"
    name = call.program.lower().removesuffix(".exe").removesuffix(".com")
    if name in call.scene.lists("windows")["programs"]:
        from sayso._analysis.shell.special.windows import judge

        judge(call, name)
        return
    # `python3.12`, `mkfs.ext4`, `eslint@9`, `RM`: judged as the known program, but never as safe.
    stem = name.partition("@")[0].partition("==")[0]
    for other in dict.fromkeys((stem, stem.rstrip("0123456789."), stem.partition(".")[0])):
        entry = catalog.find(call.scene.programs, other) if other and " " not in other else None
        if entry is not None and (other == stem or entry.hazard or "interpreters" in entry.special):
            if other != "python" or "/" in first or name != call.program:
                call.floor = "script" if "/" in first else "other"
            part.aliases.append((other, *part.spellings[0][1:]))
            call.program = other
            call.apply(entry)
            return


def is_project_tool(call: Invocation, entry: Entry) -> bool:
    """Whether a path such as `.venv/bin/pytest` or `./gradlew` is where a project keeps that tool."""
    folder = call.words[0].rpartition("/")[0]
    places = call.scene.lists("places")
    kept = entry.local or any(
        ("/" + folder).endswith("/" + end) for end in places.get(entry.package + "_tools", ())
    )
    # The file itself is often a link to an interpreter elsewhere.
    return kept and call.scene.in_workspace(call.path(folder))
