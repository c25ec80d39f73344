"""Following compound commands: branches, loops, groups and tests."""

from __future__ import annotations

from sayso._analysis.shell import syntax
from sayso._analysis.shell.expansion import Expansion
from sayso._analysis.shell.functions import define_function
from sayso._analysis.shell.redirects import apply_redirects, expand_redirects
from sayso._analysis.shell.state import Line, Outcome, State, union, widen
from sayso._analysis.shell.values import combine, is_name, splits, summary, unknown

_NUMERIC = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")


def run_compound(expansion: Expansion, command: syntax.Command) -> Outcome:
    """Judge a compound command and its redirections."""
    walk = expansion.walk
    context = walk.context
    context.spend(1)
    targets = expand_redirects(expansion, command.redirects)
    entry = Expansion(walk, expansion.state)
    start, outputs = len(context.parts), len(walk.outputs)
    good, bad = _run(expansion, command)
    if expansion.secret and command.redirects:
        context.add(command.text, entry.state.cwd).kind = "credentials"
    if targets:
        part = context.add_inert(command.text, entry.state.cwd)
        part.name = "redirection"
        walk.line = Line.of(" ".join(command.text.split()))
        apply_redirects(entry, part, targets, start, outputs)
        bad = union(bad, [entry.state])
    return Outcome(good, bad)


def _run(expansion: Expansion, command: syntax.Command) -> Outcome:
    walk = expansion.walk
    states = [expansion.state]
    if isinstance(command, syntax.Group):
        return walk.script(command.body, states)
    if isinstance(command, syntax.Subshell):
        walk.script(command.body, states)
    elif isinstance(command, syntax.If):
        states = _branch(expansion, command)
    elif isinstance(command, syntax.Case):
        states = _case(expansion, command)
    elif isinstance(command, syntax.For):
        states = _for(expansion, command)
    elif isinstance(command, syntax.While):
        states = _repeat(expansion, [command.condition, command.body])
    elif isinstance(command, syntax.ArithmeticFor):
        expansion.arithmetic(command.expression)
        states = _repeat(expansion, [command.body])
        Expansion(walk, states[0]).arithmetic(command.expression)
    elif isinstance(command, syntax.Function):
        states = [define_function(expansion, command)]
    else:
        if isinstance(command, syntax.ArithmeticCommand):
            expansion.arithmetic(command.expression)
        elif isinstance(command, syntax.Conditional):
            _checks(expansion, command)
        else:
            walk.context.add_unknown(command.text, expansion.state.cwd, "it uses a form that isn't supported")
        states = [expansion.state]
    return Outcome(states, states)


def _branch(expansion: Expansion, command: syntax.If) -> list[State]:
    walk, states = expansion.walk, [expansion.state]
    ends: list[State] = []
    for condition, body in command.branches:
        good, bad = walk.script(condition, states)
        ends = union(ends, union(*walk.script(body, good or states)))
        states = bad or states
    return union(ends, union(*walk.script(command.otherwise, states)) if command.otherwise else states)


def _case(expansion: Expansion, command: syntax.Case) -> list[State]:
    expansion.text(command.subject)
    ends: list[State] = []
    falling: list[State] = []
    for arm in command.arms:
        for pattern in arm.patterns:
            expansion.text(pattern)
        after = union(*expansion.walk.script(arm.body, union([expansion.state], falling)))
        ends = union(ends, after)
        if arm.terminator != ";;":
            falling = union(falling, after)
    return union(ends, [expansion.state])


def _checks(expansion: Expansion, command: syntax.Conditional) -> None:
    for check in command.checks:
        for operand in check.operands:
            value = expansion.text(operand)
            if check.operator in _NUMERIC or (check.operator in ("-v", "-R") and not is_name(value)):
                expansion.evaluate(value, command.text)


def _for(expansion: Expansion, command: syntax.For) -> list[State]:
    """Judge a loop's body once for each word, or as an open-ended loop if the words aren't all known."""
    walk = expansion.walk
    values = [unknown()]
    if command.words is not None:
        values = [value for word in command.words for value in expansion.words(word)]
    if command.keyword == "select" or not values or any(map(splits, values)):
        expansion.assign(command.name, unknown(combine([summary(v) for v in values])), command.text)
        value = expansion.state.variables[command.name]
        if command.keyword == "select":
            expansion.state = expansion.state.set("REPLY", unknown())
        skipped = expansion.state.set(command.name, unknown())
        return union(_repeat(expansion, [command.body], (command.name, value)), [skipped])
    states = [expansion.state]
    left: list[State] = []
    for value in values:
        entering: list[State] = []
        for state in states:
            step = Expansion(walk, state)
            step.assign(command.name, value, command.text)
            entering = union(entering, [step.state])
        jumps = len(walk.jumps)
        states = union(*walk.script(command.body, entering)) or entering
        left = union(left, walk.jumps[jumps:])
        states = union(states, walk.jumps[jumps:])
    return union(states, left)


def _repeat(
    expansion: Expansion, scripts: list[syntax.Script], each: tuple[str, str] | None = None
) -> list[State]:
    """Judge a loop that may run any number of times, and return the state after it.

    Each round widens the state to cover all rounds so far, until it stops changing. `each` is a variable
    and the value that it gets at the start of every round.
    """
    walk, state = expansion.walk, expansion.state
    while True:
        jumps = len(walk.jumps)
        seen = [state]
        states = [state.set(*each) if each else state]
        for script in scripts:
            states = union(*walk.script(script, states)) or states
            seen += states
        wider = widen(seen + walk.jumps[jumps:])
        if wider.same(state):
            return [state]
        state = wider
        walk.context.spend(100)
