"""Programs that the catalog doesn't list, or that don't lie in a system folder."""

from __future__ import annotations

from sayso._analysis.shell import catalog
from sayso._analysis.shell.catalog import Entry
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.special import windows
from sayso._analysis.shell.values import HOLE, shown


def judge_unlisted(invocation: Invocation) -> Entry | None:
    """Judge a program that has no entry. If it is a variant of a known one, return that one's entry."""
    part, first = invocation.part, invocation.words[0]
    if invocation.is_download(first) and ("/" in first or HOLE in first):
        part.hazard = "download-run"
    if HOLE in first:
        part.unknown = f"the program {shown(first)} is known only at run time"
        if shown(first).strip('"${}') in ("SHELL", "BASH") and invocation.walk.input().download:
            part.hazard = "download-run"
        return None
    invocation.guess_subcommands([invocation.program])
    if invocation.program.startswith("git-"):
        part.aliases.append(("git", invocation.program[4:], *part.spellings[0][1:]))
    if "/" in first:
        part.kind, part.level = "script", "process_exec"
    name = invocation.program.lower().removesuffix(".exe").removesuffix(".com")
    if name in invocation.context.lists("windows")["programs"]:
        windows.judge(invocation, name)
        return None
    # Names such as `mkfs.ext4`, `eslint@9` and `RM` are judged as the known program, but never as safe.
    # Only a version of Python, such as `python3.12`, is trusted as much as the plain name.
    stem = name.partition("@")[0].partition("==")[0]
    for other in dict.fromkeys((stem, stem.rstrip("0123456789."), stem.partition(".")[0])):
        entry = catalog.find(invocation.context.programs, other) if other and " " not in other else None
        if entry is not None and (other == stem or entry.hazard or "interpreters" in entry.special):
            if other != "python" or "/" in first or name != invocation.program:
                invocation.least_kind = "script" if "/" in first else "other"
            part.aliases.append((other, *part.spellings[0][1:]))
            invocation.program = other
            return entry
    return None


def is_project_tool(invocation: Invocation, entry: Entry) -> bool:
    """Say whether a path such as `.venv/bin/pytest` or `./gradlew` is where a project keeps that tool."""
    folder = invocation.words[0].rpartition("/")[0]
    places = invocation.context.lists("places")
    kept = entry.local or any(
        ("/" + folder).endswith("/" + end) for end in places.get(entry.package + "_tools", ())
    )
    # The file itself is often a link to an interpreter elsewhere.
    return kept and invocation.context.in_workspace(invocation.path(folder))
