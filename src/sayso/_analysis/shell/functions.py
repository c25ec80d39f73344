"""Defining and calling shell functions."""

from __future__ import annotations

from sayso._analysis.shell import syntax
from sayso._analysis.shell.expansion import Expansion
from sayso._analysis.shell.parts import Part
from sayso._analysis.shell.state import Line, Outcome, State, union
from sayso._analysis.shell.values import ANY_TEXT, HOLE, pattern_words, shown, splits, unknown


def define_function(expansion: Expansion, function: syntax.Function) -> State:
    """Record a function, judge its body, and return the state in which it is defined."""
    walk = expansion.walk
    if function.name in walk.context.programs or function.name.startswith("command_not_found"):
        walk.context.add_unknown(function.text, expansion.state.cwd, f"it redefines {function.name}")
    walk.functions.append(function)
    state = expansion.state.set(function.name + "()", str(len(walk.functions) - 1))
    # The shell may outlive this line, and call the function with any arguments.
    _body(expansion, function, state.with_arguments(None))
    return state


def call_function(expansion: Expansion, part: Part, words: list[str], environment: dict[str, str]) -> Outcome:
    """Judge a call of a function that the command line has defined."""
    walk, state = expansion.walk, expansion.state
    part.name = words[0]
    walk.outputs.append(ANY_TEXT)
    part.spellings.append(pattern_words(words))
    which = state.variables[words[0] + "()"]
    walk.line = Line.of(" ".join(map(shown, words)))
    if HOLE in which:
        part.unknown = f"{words[0]} may or may not be a function"
    elif words[0] in walk.calling:
        part.unknown = "it calls itself"
        if walk.forks > walk.calling[words[0]]:
            part.hazard = "fork-bomb"
    else:
        inner = State(state.cwd, {**state.variables, **environment})
        inner = inner.with_arguments(None if any(map(splits, words)) else words[1:])
        ends = _body(expansion, walk.functions[int(which)], inner)
        for name in environment:
            ends = [end.set(name, unknown()) for end in ends]
        return Outcome(ends, ends)
    return Outcome([state], [state])


def _body(expansion: Expansion, function: syntax.Function, state: State) -> list[State]:
    """Judge a function's body, and return the states in which it may return."""
    walk = expansion.walk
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
