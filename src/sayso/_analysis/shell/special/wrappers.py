"""Programs that run another command, beyond those that only put flags in front of it."""

from __future__ import annotations

from sayso._analysis.shell.values import A_TOKEN, HOLE, TEXT, Origin, blend, piece_of, splits, unknown
from sayso._analysis.shell.variables import folder_risk, names_folders, risk

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._analysis.shell.invocation import Invocation


def env(call: Invocation) -> None:
    """env, sudo and their kin take assignments before the command."""
    words = call.options.operands
    if words[:1] == ["-"]:
        words = words[1:]
        call.doubt("it clears the environment, which can change what a command runs")
    call.environment = dict(call.environment)
    folders = []
    while words and "=" in words[0].partition(HOLE)[0] and not splits(words[0]):
        name, _, value = words[0].partition("=")
        call.environment[name] = piece_of(words[0], value)
        if names_folders(call.scene, name):
            folders.append((name, call.environment[name]))
        elif why := risk(call.scene, name, value, exported=True):
            call.doubt(why)
        words = words[1:]
    for name in call.options.values("-u", "--unset"):
        call.environment[name] = ""
        if name in ("PATH", "HOME") or HOLE in name:
            call.doubt("it unsets a variable that can change what a command runs")
    if call.options.has("-i", "--ignore-environment"):
        call.environment["HOME"] = unknown()
    start = len(call.scene.parts)
    if words:
        call.wrap(words)
    elif call.program == "env":
        call.become("credentials")
    elif call.walk.input().download:
        call.part.hazard = "download-run"
    for name, value in folders:
        if why := folder_risk(call, name, value, call.scene.parts[start:]):
            call.doubt(why)


def xargs(call: Invocation) -> None:
    found = call.options
    words = found.operands or ["echo"]
    origin = Origin(TEXT) if found.has("-a", "--arg-file") else call.walk.input()
    if found.has("-d", "--delimiter"):
        origin = blend([origin], TEXT)
    markers = [value or "{}" for value in found.values("-I", "-i", "--replace", "-J")]
    stdin, call.walk.stdin = call.walk.stdin, None
    if any(HOLE in marker for marker in markers):
        call.doubt("what it replaces is known only at run time")
    elif markers:
        marker = markers[-1]
        filled = [
            unknown(origin, word.replace(marker, HOLE), source=word) if marker in word else word
            for word in words
        ]
        # A later -n or -L cancels the replacing, and the input is appended after all.
        if found.has("-n", "-L", "-l", "--max-args", "--max-lines"):
            call.wrap([*words, unknown(origin, splits=True, source="…")], tail=0)
        call.wrap(filled)
    else:
        rest = unknown(origin, splits=True, source="…")
        call.part.spellings = [
            (*spelling, *([] if found.operands else ["echo"]), None) for spelling in call.part.spellings
        ]
        call.wrap([*words, rest])
    call.walk.stdin = stdin
    # It may run its command any number of times, so what it prints is never exact.
    call.walk.outputs.append(A_TOKEN)
    if not found.operands:
        call.scene.parts[-1].needs_rule = False


def login(call: Invocation) -> None:
    """With no command, su starts a shell that reads standard input."""
    if not call.options.has("-c", "--command") and call.walk.input().download:
        call.part.hazard = "download-run"


def joined(call: Invocation) -> None:
    """watch and its kin join their words and give them to a shell."""
    if call.options.operands:
        call.script(" ".join(call.options.operands))


def command(call: Invocation) -> None:
    if call.options.has("-v", "-V"):
        call.part.needs_rule = True
    else:
        call.wrap(call.options.operands)


def after_dashes(call: Invocation) -> None:
    """`mise exec tool@1 -- command`: naming a tool installs it."""
    operands = call.options.operands
    if call.options.dashes is None:
        call.become("install")
        operands = operands[operands.index("--") + 1 :] if "--" in operands else operands
    call.wrap(operands)


def provided(call: Invocation, inner: Invocation) -> None:
    """A package runner finds, or fetches, the program by name, so the name alone can't be trusted."""
    provides = call.entry.provides
    if provides != "project" and inner.entry.package != provides and inner.part.kind != "govern":
        call.become("install")
    inner.become("run")


def task_or_tool(call: Invocation) -> None:
    """`yarn jest` runs a tool, and `yarn test:unit` a task."""
    from sayso._analysis.shell import catalog, options, roles

    front = options.parse(call.entry, call.arguments, stop=True)
    entry = catalog.find(call.scene.programs, front.operands[0]) if front.operands else None
    if not front.operands:
        call.become("read" if call.arguments == ["-v"] else "install")
    elif entry is not None and entry.package == "npm":
        if not front.strange and call.part.kind == "other" and call.floor != "other":
            call.part.kind, call.part.level = "run", "process_exec"
        call.wrap(front.operands)
    else:
        roles.apply_operands(call, call.options.operands)


def locked(call: Invocation) -> None:
    """flock and its kin take one operand, and then a command or `-c` and a script."""
    words = call.options.operands[1:]
    if len(words) > 1 and words[0] in ("-c", "--command"):
        call.script(words[1])
    else:
        call.wrap(words)
