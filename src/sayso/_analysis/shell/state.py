"""The state of the shell at one point of a command line, and the results of following a command.

Where a line can go several ways, the analyser carries a list of states and judges each command in
all of them. Past a few, they are widened into one that knows only what they agree on.
"""

from __future__ import annotations

from typing import NamedTuple

from msgspec import Struct

from sayso._analysis.shell.values import HOLE, Content, Origin, Unknown, combine, summary, unknown

_MAX_STATES = 6


class State(Struct, frozen=True, eq=False):
    """The folder and the variables, which are never changed in place.

    A variable that isn't listed is inherited from the environment. Keys that can't be variables record
    other facts: "name()" is a function, "name[@]" is an array's elements, and a path is a folder just made.
    """

    cwd: str | None
    variables: dict[str, str]

    def set(self, name: str, value: str) -> State:
        variables = {**self.variables, name: value}
        variables.pop(name + "[@]", None)
        return State(self.cwd, variables)

    def moved(self, cwd: str | None) -> State:
        return State(cwd, {**self.variables, "OLDPWD": self.cwd or unknown()})

    def with_arguments(self, arguments: list[str] | None) -> State:
        """Return this state with `$1` and the rest replaced. None makes them unknown."""
        variables = {k: v for k, v in self.variables.items() if not k.isdigit() and k != "#"}
        if arguments is not None:
            variables.update({str(index): value for index, value in enumerate(arguments, 1)})
            variables["#"] = str(len(arguments))
        return State(self.cwd, variables)

    def same(self, other: State) -> bool:
        """Compare two states, including the origins of their holes."""
        return self is other or (
            self.cwd == other.cwd
            and self.variables == other.variables
            and all(_same(value, other.variables[name]) for name, value in self.variables.items())
        )


class Outcome(NamedTuple):
    """The states in which a command may succeed, and those in which it may fail."""

    passed: list[State]
    failed: list[State]


def _same(one: str, other: str | None) -> bool:
    if isinstance(one, Unknown) and isinstance(other, Unknown):
        return one == other and one.origin.key() == other.origin.key()
    return one == other


def union(first: list[State], second: list[State]) -> list[State]:
    """Join two lists of states without duplicates, and widen them into one if there are too many."""
    if first is second or not second:
        return first
    states = list(first)
    for state in second:
        if not any(state.same(known) for known in states):
            states.append(state)
    return states if len(states) <= _MAX_STATES else [widen(states)]


def widen(states: list[State]) -> State:
    """Return one state that covers all of these, and knows only what they agree on."""
    first = states[0]
    variables: dict[str, str] = {}
    for name in {name: None for state in states for name in state.variables}:
        values = [state.variables.get(name) for state in states]
        if values[0] is not None and all(_same(values[0], value) for value in values):
            variables[name] = values[0]
        else:
            origins = [Origin(Content.INHERITED) if value is None else summary(value) for value in values]
            variables[name] = merged = Unknown(HOLE)
            merged.origin = combine(origins)
            merged.may_be_inherited = any(
                value is None or (isinstance(value, Unknown) and value.may_be_inherited) for value in values
            )
    return State(first.cwd if all(state.cwd == first.cwd for state in states) else None, variables)


class Line(NamedTuple):
    """A command as one line of text: in `full`, and `bare` of the program's folder and any wrapper."""

    full: str
    bare: str

    @classmethod
    def of(cls, text: str) -> Line:
        return cls(text, text)
