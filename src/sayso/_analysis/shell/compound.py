"""Branches, loops, groups and functions."""

from __future__ import annotations

from sayso._analysis.shell import syntax
from sayso._analysis.shell.arithmetic import evaluate
from sayso._analysis.shell.expansion import Expansion
from sayso._analysis.shell.simple import apply_redirects, expand_redirects
from sayso._analysis.shell.state import State, union, widen
from sayso._analysis.shell.values import ANY_TEXT, HOLE, blend, is_name, shown, splits, summary, unknown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._analysis.shell.parts import Part
    from sayso._analysis.shell.walk import Outcome, Walk

_NUMERIC = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")


def run_compound(expansion: Expansion, command: syntax.Command) -> Outcome:
    walk = expansion.walk
    scene = walk.scene
    scene.spend(1)
    targets = expand_redirects(expansion, command.redirects)
    entry = Expansion(walk, expansion.state)
    start, outputs = len(scene.parts), len(walk.outputs)
    good, bad = _run(expansion, command)
    if expansion.secret and command.redirects:
        scene.add(command.text, entry.state.cwd).kind = "credentials"
    if targets:
        part = scene.add_inert(command.text, entry.state.cwd)
        part.name = "redirection"
        walk.line = (" ".join(command.text.split()),) * 2
        apply_redirects(entry, part, targets, start, outputs)
        bad = union(bad, [entry.state])
    return good, bad


def _run(expansion: Expansion, command: syntax.Command) -> Outcome:
    walk = expansion.walk
    states = [expansion.state]
    if isinstance(command, syntax.Group):
        return walk.script(command.body, states)
    if isinstance(command, syntax.Subshell):
        walk.script(command.body, states)
    elif isinstance(command, syntax.If):
        states = _branch(walk, command, states)
    elif isinstance(command, syntax.Case):
        states = _case(expansion, command)
    elif isinstance(command, syntax.For):
        states = _for(expansion, command)
    elif isinstance(command, syntax.While):
        states = _repeat(walk, expansion.state, [command.condition, command.body])
    elif isinstance(command, syntax.ArithmeticFor):
        expansion.arithmetic(command.expression)
        states = _repeat(walk, expansion.state, [command.body])
        Expansion(walk, states[0]).arithmetic(command.expression)
    elif isinstance(command, syntax.Function):
        states = [_define(expansion, command)]
    else:
        if isinstance(command, syntax.ArithmeticCommand):
            expansion.arithmetic(command.expression)
        elif isinstance(command, syntax.Conditional):
            _checks(expansion, command)
        else:
            walk.scene.doubt(command.text, expansion.state.cwd, "it uses a form that isn't supported")
        states = [expansion.state]
    return states, states


def _branch(walk: Walk, command: syntax.If, states: list[State]) -> list[State]:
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
                evaluate(expansion, value, command.text)


def _for(expansion: Expansion, command: syntax.For) -> list[State]:
    walk = expansion.walk
    values = [unknown()]
    if command.words is not None:
        values = [value for word in command.words for value in expansion.words(word)]
    if command.keyword == "select" or not values or len(values) > 256 or any(map(splits, values)):
        expansion.assign(command.name, unknown(blend([summary(v) for v in values])), command.text)
        value = expansion.state.variables[command.name]
        if command.keyword == "select":
            expansion.state = expansion.state.set("REPLY", unknown())
        skipped = expansion.state.set(command.name, unknown())
        return union(_repeat(walk, expansion.state, [command.body], (command.name, value)), [skipped])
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
    walk: Walk, state: State, scripts: list[syntax.Script], each: tuple[str, str] | None = None
) -> list[State]:
    """Goes round a loop, knowing less each time, until a round changes nothing."""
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
        walk.scene.spend(100)


def _define(expansion: Expansion, function: syntax.Function) -> State:
    walk = expansion.walk
    if function.name in walk.scene.programs or function.name.startswith("command_not_found"):
        walk.scene.doubt(function.text, expansion.state.cwd, f"it redefines {function.name}")
    walk.functions.append(function)
    state = expansion.state.set(function.name + "()", str(len(walk.functions) - 1))
    # The shell may outlive this line, and call the function with any arguments.
    _body(walk, function, state.with_arguments(None))
    return state


def call_function(expansion: Expansion, part: Part, words: list[str], environment: dict[str, str]) -> Outcome:
    walk, state = expansion.walk, expansion.state
    part.name = words[0]
    walk.outputs.append(ANY_TEXT)
    part.spellings.append(tuple(None if HOLE in word else str(word) for word in words))
    which = state.variables[words[0] + "()"]
    walk.line = (" ".join(map(shown, words)),) * 2
    if HOLE in which:
        part.unknown = f"{words[0]} may or may not be a function"
    elif words[0] in walk.calling:
        part.unknown = "it calls itself"
        if walk.forks > walk.calling[words[0]]:
            part.hazard = "fork-bomb"
    else:
        inner = State(state.cwd, {**state.variables, **environment})
        inner = inner.with_arguments(None if any(map(splits, words)) else words[1:])
        ends = _body(walk, walk.functions[int(which)], inner)
        for name in environment:
            ends = [end.set(name, unknown()) for end in ends]
        return ends, ends
    return [state], [state]


def _body(walk: Walk, function: syntax.Function, state: State) -> list[State]:
    walk.enter()
    callers, walk.calling = walk.calling, {**walk.calling, function.name: walk.forks}
    jumps, names = len(walk.jumps), len(walk.locals)
    ends = union(union(*walk.command(function.body, [state])), walk.jumps[jumps:])
    for name in walk.locals[names:]:
        ends = [end.set(name, unknown()) for end in ends]
    del walk.locals[names:]
    walk.calling = callers
    walk.nesting -= 1
    return [end.with_arguments(None) for end in ends]
