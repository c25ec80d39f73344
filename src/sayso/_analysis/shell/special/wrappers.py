"""Programs that run another command, in ways that an entry's `wraps` can't describe."""

from __future__ import annotations

import shlex

from sayso._analysis.shell import catalog, options, roles
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.values import A_TOKEN, HOLE, Content, Origin, combine, piece_of, splits, unknown
from sayso._analysis.shell.variables import folder_risk, names_folders, risk


def env(invocation: Invocation) -> None:
    """Judge env, sudo and the like, which take assignments before the command."""
    words = invocation.options.operands
    if words[:1] == ["-"]:
        words = words[1:]
        invocation.mark_unknown("it clears the environment, which can change what a command runs")
    invocation.environment = dict(invocation.environment)
    folders = []
    while words and "=" in words[0].partition(HOLE)[0] and not splits(words[0]):
        name, _, value = words[0].partition("=")
        invocation.environment[name] = piece_of(words[0], value)
        if names_folders(invocation.context, name):
            folders.append((name, invocation.environment[name]))
        elif why := risk(invocation.context, name, value, exported=True):
            invocation.mark_unknown(why)
        words = words[1:]
    for name in invocation.options.values("-u", "--unset"):
        invocation.environment[name] = ""
        if name in ("PATH", "HOME") or HOLE in name:
            invocation.mark_unknown("it unsets a variable that can change what a command runs")
    if invocation.options.has("-i", "--ignore-environment"):
        invocation.environment["HOME"] = unknown()
    start = len(invocation.context.parts)
    if words:
        invocation.wrap(words)
    elif invocation.program == "env":
        invocation.escalate("credentials")
    elif invocation.walk.input().download:
        invocation.part.hazard = "download-run"
    for name, value in folders:
        if why := folder_risk(invocation.context, name, value, invocation.context.parts[start:]):
            invocation.mark_unknown(why)


def xargs(invocation: Invocation) -> None:
    """Judge the command that xargs runs, with holes for the words that come from its input."""
    found = invocation.options
    words = found.operands or ["echo"]
    origin = Origin(Content.TEXT) if found.has("-a", "--arg-file") else invocation.walk.input()
    if found.has("-d", "--delimiter"):
        origin = combine([origin], Content.TEXT)
    markers = [value or "{}" for value in found.values("-I", "-i", "--replace", "-J")]
    stdin, invocation.walk.stdin = invocation.walk.stdin, None
    if any(HOLE in marker for marker in markers):
        invocation.mark_unknown("what it replaces is known only at run time")
    elif markers:
        marker = markers[-1]
        filled = [
            unknown(origin, word.replace(marker, HOLE), source=word) if marker in word else word
            for word in words
        ]
        # A later -n or -L cancels the replacing, and the input is appended after all.
        if found.has("-n", "-L", "-l", "--max-args", "--max-lines"):
            invocation.wrap([*words, unknown(origin, splits=True, source="…")], tail=0)
        invocation.wrap(filled)
    else:
        rest = unknown(origin, splits=True, source="…")
        invocation.part.spellings = [
            (*spelling, *([] if found.operands else ["echo"]), None) for spelling in invocation.part.spellings
        ]
        invocation.wrap([*words, rest])
    invocation.walk.stdin = stdin
    # It may run its command any number of times, so what it prints is never exact.
    invocation.walk.outputs.append(A_TOKEN)
    if not found.operands:
        invocation.context.parts[-1].needs_rule = False


def login(invocation: Invocation) -> None:
    """Judge su, which starts a shell that reads standard input if it is given no command."""
    if not invocation.options.has("-c", "--command") and invocation.walk.input().download:
        invocation.part.hazard = "download-run"


def joined(invocation: Invocation) -> None:
    """Judge watch and the like, which join their operands and give them to a shell."""
    if invocation.options.operands:
        invocation.script(" ".join(invocation.options.operands))


def joined_or_direct(invocation: Invocation) -> None:
    """Judge a program that either runs its operands or joins them for a shell, depending on its version."""
    words = invocation.options.operands
    if shlex.join(words) != " ".join(words):
        joined(invocation)
    invocation.wrap(words)


def command(invocation: Invocation) -> None:
    if invocation.options.has("-v", "-V"):
        invocation.part.needs_rule = True
    else:
        invocation.wrap(invocation.options.operands)


def after_dashes(invocation: Invocation) -> None:
    """Judge `mise exec tool@1 -- command`, which installs any tool that it names."""
    operands = invocation.options.operands
    if invocation.options.dashes is None:
        invocation.escalate("install")
        operands = operands[operands.index("--") + 1 :] if "--" in operands else operands
    invocation.wrap(operands)


def task_or_tool(invocation: Invocation) -> None:
    """Judge a runner that takes a tool, as in `yarn jest`, or a task, as in `yarn test:unit`."""
    front = options.parse(invocation.entry, invocation.arguments, stop=True)
    entry = catalog.find(invocation.context.programs, front.operands[0]) if front.operands else None
    if not front.operands:
        invocation.escalate("read" if invocation.arguments == ["-v"] else "install")
    elif entry is not None and entry.package == "npm":
        if not front.unlisted_flag and invocation.part.kind == "other" and invocation.least_kind != "other":
            invocation.part.kind, invocation.part.level = "run", "process_exec"
        invocation.wrap(front.operands)
    else:
        roles.apply_operands(invocation, invocation.options.operands)


def locked(invocation: Invocation) -> None:
    """Judge flock and the like, which take one operand and then a command, or `-c` and a script."""
    words = invocation.options.operands[1:]
    if len(words) > 1 and words[0] in ("-c", "--command"):
        invocation.script(words[1])
    else:
        invocation.wrap(words)
