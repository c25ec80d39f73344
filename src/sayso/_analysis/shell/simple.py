"""Following one simple command: its assignments, its redirections, and the function or program it names."""

from __future__ import annotations

from msgspec.structs import replace

from sayso._analysis.shell.assignments import assign
from sayso._analysis.shell.dispatch import judge
from sayso._analysis.shell.expansion import Expansion
from sayso._analysis.shell.functions import call_function
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.redirects import apply_redirects, expand_redirects
from sayso._analysis.shell.state import Line, Outcome
from sayso._analysis.shell.syntax import Array, Assignment, Declaration, Simple
from sayso._analysis.shell.values import ANY_TEXT, unknown
from sayso._analysis.shell.variables import folder_risk, names_folders


def run_simple(expansion: Expansion, command: Simple) -> Outcome:
    """Expand and judge a simple command."""
    walk = expansion.walk
    context = walk.context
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
        # Some shells and builtins keep these assignments after the command, so old values become unknown.
        expansion.state = before
        for name in environment:
            if name in before.variables:
                expansion.state = expansion.state.set(name, unknown())
    targets = expand_redirects(expansion, command.redirects) if command.redirects else []
    start = len(context.parts)
    outputs = len(walk.outputs)
    state = expansion.state

    if not words:
        part = context.add_inert(command.text, state.cwd)
        part.name = "assignment" if command.assignments else "redirection"
        # `$(<file)` prints the file.
        walk.outputs.append(ANY_TEXT)
        walk.line = Line.of("")
        outcome = Outcome([state], [state])
    elif words[0] + "()" in state.variables:
        part = context.add_inert(command.text, state.cwd)
        outcome = call_function(expansion, part, words, environment)
    else:
        invocation = Invocation(expansion, command.text, words, state.cwd, environment)
        invocation.declared = declared
        judge(invocation)
        part = invocation.part
        if words == ["cat"] and [it.fd + it.operator for it in command.redirects] in (["<<"], ["<<-"]):
            _print_here_document(expansion)
        for assignment in folders:
            name = assignment.name
            if why := folder_risk(context, name, environment[name], context.parts[start:]):
                context.add_unknown(assignment.text, state.cwd, why)
        outcome = invocation.outcome or Outcome([expansion.state], [expansion.state])
        if expansion.secret and not _only_tests_presence(words):
            # Even a command that prints nothing repeats its operand in an error.
            for inner in context.parts[start:]:
                if inner.kind in ("read", "edit", "run", "commit"):
                    inner.kind = "credentials"
                    inner.needs_rule = inner.needs_rule or inner is context.parts[-1]
    if targets:
        opened = len(part.accesses)
        apply_redirects(expansion, part, targets, start, outputs)
        if len(part.accesses) > opened and before not in outcome.failed:
            # A file that can't be opened keeps the command from running.
            outcome = Outcome(outcome.passed, [*outcome.failed, before])
    return outcome


def _print_here_document(expansion: Expansion) -> None:
    """Record the text that `cat <<END` prints, which is how a long message is usually given to a command."""
    walk = expansion.walk
    if (text := walk.input().exact) is not None:
        walk.outputs[-1] = replace(walk.outputs[-1], exact=text.rstrip("\n"))


def _names_folders(expansion: Expansion, assignment: Assignment) -> bool:
    """Say whether this is a plain assignment to a variable, such as PYTHONPATH, that lists folders."""
    if not names_folders(expansion.walk.context, assignment.name):
        return False
    pieces = assignment.value.pieces
    return not (assignment.append or assignment.subscript or (pieces and isinstance(pieces[0], Array)))


def _only_tests_presence(words: list[str]) -> bool:
    return words[0] in ("[", "test") and words[1:2] in (["-n"], ["-z"]) and len(words) <= 4
