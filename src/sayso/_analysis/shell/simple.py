"""One simple command: its assignments, its redirections, and the function, builtin or program it names."""

from __future__ import annotations

from sayso._analysis.shell.context import PIPE, absolute, normal
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.sentinels import GAP
from sayso._analysis.shell.syntax import Array, Declaration
from sayso._analysis.shell.values import (
    ANY_TEXT,
    HOLE,
    TEXT,
    Origin,
    blend,
    origin_of,
    shown,
    summary,
    unknown,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from sayso._analysis.shell.expansion import Expansion
    from sayso._analysis.shell.parts import Part
    from sayso._analysis.shell.syntax import Assignment, Redirect, Simple
    from sayso._analysis.shell.walk import Outcome

    #: A descriptor, an operator and the expanded target.
    Target = tuple[str, str, str]


def run_simple(expansion: Expansion, command: Simple) -> Outcome:
    walk = expansion.walk
    scene = walk.scene
    words: list[str] = []
    declared: list[Assignment] = []
    for word in command.words:
        if isinstance(word, Declaration):
            declared.append(word.assignment)
            words.append(word.text)
        else:
            words += expansion.words(word)
            if len(words) == 1:
                expansion.program = words[0].rpartition("/")[2]
    before = expansion.state
    environment: dict[str, str] = {}
    folders: list[Assignment] = []
    for assignment in command.assignments:
        if assignment.name == "IFS" and words[:1] == ["read"]:
            expansion.text(assignment.value)
            continue
        if words and words[0] + "()" not in before.variables and _names_folders(expansion, assignment):
            folders.append(assignment)
            expansion.state = expansion.state.set(assignment.name, expansion.text(assignment.value))
        else:
            assign(expansion, assignment, exported=bool(words))
        environment[assignment.name] = expansion.state.variables[assignment.name]
    if words and environment:
        # Whether these outlast the command depends on the shell and the command.
        expansion.state = before
        for name in environment:
            if name in before.variables:
                expansion.state = expansion.state.set(name, unknown())
    targets = expand_redirects(expansion, command.redirects) if command.redirects else []
    start = len(scene.parts)
    outputs = len(walk.outputs)
    state = expansion.state

    if not words:
        part = scene.add_inert(command.text, state.cwd)
        part.name = "assignment" if command.assignments else "redirection"
        # `$(<file)` prints the file.
        walk.outputs.append(ANY_TEXT)
        walk.line = ("", "")
        outcome = [state], [state]
    elif words[0] + "()" in state.variables:
        from sayso._analysis.shell.compound import call_function

        part = scene.add_inert(command.text, state.cwd)
        outcome = call_function(expansion, part, words, environment)
    else:
        call = Invocation(expansion, command.text, words, state.cwd, environment)
        call.declared = declared
        call.judge()
        part = call.part
        for assignment in folders:
            from sayso._analysis.shell.variables import folder_risk

            name = assignment.name
            if why := folder_risk(call, name, environment[name], scene.parts[start:]):
                scene.doubt(assignment.text, state.cwd, why)
        outcome = call.outcome or ([expansion.state], [expansion.state])
        if expansion.secret and not _only_tests_presence(words):
            # Even a command that prints nothing repeats its operand in an error.
            for inner in scene.parts[start:]:
                if inner.kind in ("read", "edit", "run", "commit"):
                    inner.kind = "credentials"
                    inner.needs_rule = inner.needs_rule or inner is scene.parts[-1]
    if targets:
        opened = len(part.accesses)
        apply_redirects(expansion, part, targets, start, outputs)
        if len(part.accesses) > opened:
            # A file that can't be opened keeps the command from running.
            outcome = outcome[0], [*outcome[1], before] if before not in outcome[1] else outcome[1]
    return outcome


def _names_folders(expansion: Expansion, assignment: Assignment) -> bool:
    from sayso._analysis.shell.variables import names_folders

    if not names_folders(expansion.walk.scene, assignment.name):
        return False
    pieces = assignment.value.pieces
    return not (assignment.append or assignment.subscript or (pieces and isinstance(pieces[0], Array)))


def _only_tests_presence(words: list[str]) -> bool:
    return words[0] in ("[", "test") and words[1:2] in (["-n"], ["-z"]) and len(words) <= 4


def assign(expansion: Expansion, assignment: Assignment, *, exported: bool) -> None:
    name, pieces = assignment.name, assignment.value.pieces
    if assignment.subscript:
        expansion.arithmetic(assignment.subscript)
    elements = None
    if pieces and isinstance(pieces[0], Array):
        elements = [value for element in pieces[0].elements for value in expansion.words(element)]
        if any(element.text.startswith("[") for element in pieces[0].elements):
            expansion.walk.scene.doubt(
                assignment.text, expansion.state.cwd, "its subscripts can run commands"
            )
        value = unknown(blend([summary(element) for element in elements]))
    else:
        value = expansion.text(assignment.value)
    if assignment.append or assignment.subscript:
        old = expansion.lookup(name)
        plain = elements is None and not assignment.subscript and HOLE not in old + value
        value = old + value if plain else unknown(blend([origin_of(old), origin_of(value)], TEXT))
        elements = None
    expansion.assign(name, value, assignment.text, exported=exported)
    if elements is not None and name not in expansion.walk.frozen:
        expansion.state = expansion.state.set(name + "[@]", "".join(GAP + element for element in elements))


def expand_redirects(expansion: Expansion, redirects: Sequence[Redirect]) -> list[Target]:
    """Expands the targets, and points the walk at what the command will read."""
    walk = expansion.walk
    targets = []
    for redirect in redirects:
        fd, operator = redirect.fd, redirect.operator
        if fd.startswith("{"):
            expansion.assign(fd[1:-1], unknown(), fd)
        if operator in ("<<", "<<-", "<<<"):
            text = expansion.text(redirect.body or redirect.target)
            origin = blend([origin_of(text)], TEXT)
            if fd in ("", "0"):
                walk.stdin = origin if HOLE in text else Origin(TEXT, tuple(text.split()[:64]), exact=text)
            continue
        for word in expansion.words(redirect.target):
            targets.append((fd, operator, word))
            if operator[0] == "<" and fd in ("", "0"):
                path = absolute(word, expansion.state.cwd)
                downloaded = path is not None and normal(path) in walk.scene.downloads
                walk.stdin = blend(expansion.piped) if word == PIPE else Origin(TEXT, download=downloaded)
                walk.stdin = Origin(
                    walk.stdin.sort, walk.stdin.hints, download=walk.stdin.download, file=path
                )
    return targets


def apply_redirects(
    expansion: Expansion, part: Part, targets: list[Target], start: int, outputs: int
) -> None:
    """Adds the reads and writes to `part`. The command's own parts and outputs begin at the two indexes."""
    walk = expansion.walk
    scene = walk.scene
    output = blend(walk.outputs[outputs:])
    # The shell opens the files before the program changes folder.
    acting_in, part.cwd = part.cwd, expansion.state.cwd
    scene.spend(len(targets) * (len(walk.line[0]) // 128 + (len(scene.parts) - start) // 16))
    texts = []
    for fd, operator, word in targets:
        texts.append(f"{fd}{operator} {shown(word)}")
        to_output = fd in ("1", "2") or (not fd and operator[0] != "<")
        if operator in ("<&", ">&") and (word == "-" or word.rstrip("-").isdigit()):
            scene.rebound = scene.rebound or (to_output and word not in ("1", "2", "-"))
            continue
        if operator[0] == "<":
            scene.rebound = scene.rebound or to_output
            scene.access(part, "read", word, own=False, whole=not output.abridged and part.kind == "read")
        if operator not in ("<", "<&"):
            scene.access(part, "write", word, own=False)
            path = absolute(word, part.cwd)
            if output.download and path is not None:
                scene.downloads.add(normal(path))
            if fd in ("", "1") and not word.startswith("/dev/"):
                for inner in scene.parts[start:]:
                    for access in inner.accesses:
                        access.whole = False
    part.cwd = acting_in
    for line in dict.fromkeys(walk.line):
        part.pipelines += [f"{line} {text}".lstrip() for text in texts]
        if len(texts) > 1:
            part.pipelines.append(" ".join([line, *texts]).lstrip())
