"""The shell's own commands, which change its folder, its variables or its flow."""

from __future__ import annotations

import os

from sayso._analysis.shell.assignments import assign
from sayso._analysis.shell.context import inside, normal
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.sentinels import GAP
from sayso._analysis.shell.state import Outcome, State
from sayso._analysis.shell.values import (
    ANY_TEXT,
    HOLE,
    Content,
    Origin,
    combine,
    is_name,
    origin_of,
    splits,
    unknown,
)

#: The key in a state's variables for pushd's folders. No real variable can have this name.
_STACK = "pushd stack"


def cd(invocation: Invocation) -> None:
    """Follow cd, pushd or popd into each folder that it may lead to."""
    state, operands = invocation.expansion.state, invocation.options.operands
    word = operands[0] if operands else invocation.expansion.lookup("HOME")
    if word == "-":
        word = invocation.expansion.lookup("OLDPWD")
    elif invocation.program != "cd":
        word, state = _stack(invocation, state)
    path = invocation.path(word)
    if path is None or len(operands) > 1 or invocation.options.unlisted_flag:
        invocation.outcome = Outcome([state.moved(None)], [invocation.expansion.state])
        return
    places = [normal(path)]
    if invocation.options.has("-P"):
        places = [os.path.realpath(path)]
    elif ".." in word and os.path.realpath(path) != os.path.realpath(places[0]):
        places.append(os.path.realpath(path))
    if invocation.context.copies and invocation.context.earlier_names(path):
        places.append(path)
    invocation.outcome = Outcome(
        [state.moved(place) for place in places],
        [] if _can_enter(invocation, places[0]) else [invocation.expansion.state],
    )


def _stack(invocation: Invocation, state: State) -> tuple[str, State]:
    """Return where pushd or popd goes, and the state with the updated stack of folders."""
    stack = state.variables.get(_STACK, "")
    if invocation.program == "popd" and stack and not invocation.arguments and HOLE not in stack:
        top, _, rest = stack.partition(GAP)
        return top, state.set(_STACK, rest)
    if (
        invocation.program == "pushd"
        and len(invocation.arguments) == 1
        and invocation.arguments[0][:1] not in "+-"
    ):
        return invocation.arguments[0], state.set(_STACK, (state.cwd or HOLE) + GAP + stack)
    return HOLE, state.set(_STACK, HOLE)


def _can_enter(invocation: Invocation, folder: str) -> bool:
    """Say whether `cd` is sure to succeed. If not, later commands may still run in the old folder."""
    context = invocation.context
    if folder in context.folders and invocation.expansion.state.variables.get(folder) == "":
        return True
    context.spend(len(context.parts) // 16)
    for part in context.parts:
        removed = [normal(access.path or "/") for access in part.accesses if access.mode == "delete"]
        if part.name == "chmod" or any(inside(folder, path) for path in removed):
            return False
    return os.path.isdir(folder) and os.access(folder, os.X_OK)


def pwd(invocation: Invocation) -> None:
    cwd = invocation.part.cwd
    invocation.output = Origin(
        Content.TEXT, exact=cwd and (os.path.realpath(cwd) if invocation.arguments else cwd)
    )


def declare(invocation: Invocation) -> None:
    """Follow declare, export, local, readonly or typeset. With no operands they print the variables."""
    expansion, walk = invocation.expansion, invocation.walk
    exported = invocation.program == "export" or invocation.options.has("-x")
    if not invocation.options.operands or invocation.options.has("-p"):
        invocation.escalate("credentials")
        return
    if invocation.options.unlisted_flag:
        invocation.mark_unknown(
            f"{invocation.options.unlisted_flag} changes what assigning to a variable does"
        )
    written = {assignment.text: assignment for assignment in invocation.declared}
    # All the values are expanded before any is assigned.
    before = expansion.state
    for word in invocation.options.operands:
        name, equals, value = word.partition("=")
        if word in written:
            name = written[word].name
            after, expansion.state = expansion.state, before
            assign(expansion, written[word], exported=exported)
            fresh = {k: v for k, v in expansion.state.variables.items() if before.variables.get(k) is not v}
            value = expansion.state.variables[name]
            listed = name in before.variables or invocation.options.has("-a")
            if name + "[@]" not in fresh and (value[:1] == "(" or (listed and value[:1] == HOLE)):
                invocation.mark_unknown("it may expand its value again, as an array")
            expansion.state = after
            for key, changed in fresh.items():
                expansion.state = expansion.state.set(key, changed)
        else:
            if splits(word) or value.startswith("("):
                invocation.mark_unknown("what it assigns is known only at run time")
            if not equals:
                value = expansion.lookup(name) if invocation.program in ("export", "readonly") else unknown()
            expansion.assign(name, value, invocation.part.text, exported=exported)
        if exported:
            walk.exported.add(name)
        if invocation.program not in ("export", "readonly"):
            walk.locals.append(name)
        if invocation.program == "local" and not walk.calling:
            expansion.state = expansion.state.set(name, unknown())
        if invocation.program == "readonly" or invocation.options.has("-r"):
            walk.frozen.add(name)
    expansion.secret = False


def read(invocation: Invocation) -> None:
    names = [*invocation.options.operands, *invocation.options.values("-a")] or ["REPLY", "MAPFILE"]
    origin = invocation.walk.input()
    # Only whole lines are still names; a field of one could be anything.
    whole_lines = (
        len(names) == 1
        and not invocation.options.has("-n", "-N", "-u")
        and not any(invocation.options.values("-d"))
    )
    for name in names:
        invocation.expansion.assign(
            name, unknown(origin if whole_lines else combine([origin], Content.TEXT)), invocation.part.text
        )


def unset(invocation: Invocation) -> None:
    for name in invocation.options.operands:
        if name + "()" in invocation.expansion.state.variables:
            invocation.expansion.state = invocation.expansion.state.set(name + "()", unknown())
        if not invocation.options.has("-f"):
            invocation.expansion.assign(name, "", invocation.part.text)


def set_options(invocation: Invocation) -> None:
    if not invocation.arguments:
        invocation.escalate("credentials")
    harmless = invocation.context.lists("shell")["options"]
    for word in invocation.arguments:
        if word[:1] in ("-", "+") and word != "--":
            if word[1:].strip("euxvoE") or len(word) == 1:
                invocation.mark_unknown(f"{word} changes how the shell reads commands")
        elif word not in harmless:
            invocation.mark_unknown("it changes the shell's options or arguments")


def shift(invocation: Invocation) -> None:
    invocation.expansion.state = invocation.expansion.state.with_arguments(None)


def jump(invocation: Invocation) -> None:
    """Record the state at a break, continue or return, for the enclosing loop or function."""
    invocation.walk.jumps.append(invocation.expansion.state)


def leave(invocation: Invocation) -> None:
    """Follow a builtin that exits the shell, and so passes no state on to the next command."""
    if len(invocation.arguments) < 2:
        invocation.outcome = Outcome([], [])


def evaluate(invocation: Invocation) -> None:
    invocation.mark_unknown("what eval runs can't be known before it runs")
    text = " ".join(invocation.arguments)
    if any(map(invocation.is_download, invocation.arguments)):
        invocation.part.hazard = "download-run"
    invocation.walk.enter()
    invocation.walk.source(text.replace(HOLE, "${_}"), invocation.expansion.state)
    invocation.walk.nesting -= 1


def source(invocation: Invocation) -> None:
    """Judge sourcing a file, which is unknown unless it activates the project's virtual environment."""
    word = invocation.arguments[0] if invocation.arguments else HOLE
    path = invocation.path(word)
    environment = (path or "").removesuffix("/bin/activate")
    if (
        environment != path
        and invocation.context.in_workspace(path)
        and os.path.isfile(environment + "/pyvenv.cfg")
    ):
        invocation.escalate("run")
        return
    invocation.escalate("script")
    invocation.mark_unknown("a sourced file can change what every later command does")
    invocation.access("read", word)
    if invocation.is_download(word) or (word.startswith("/dev/") and invocation.walk.input().download):
        invocation.part.hazard = "download-run"


def trap(invocation: Invocation) -> None:
    operands = invocation.options.operands
    if len(operands) > 1 and operands[0] not in ("", "-"):
        invocation.mark_unknown("a trap runs later, in a state that isn't known")
        invocation.script(operands[0])


def printf(invocation: Invocation) -> None:
    first = invocation.arguments[0] if invocation.arguments else ""
    if first.startswith("-v"):
        name = first[2:] or "".join(invocation.arguments[1:2])
        origin = combine([origin_of(word) for word in invocation.arguments], Content.TEXT)
        invocation.expansion.assign(name, unknown(origin), invocation.part.text)
        if any(word.startswith(("-v", HOLE)) for word in invocation.arguments[1:3]):
            invocation.mark_unknown("it may assign to more than one variable")
    elif first.startswith(HOLE) and (splits(first) or len(invocation.arguments) > 1):
        invocation.mark_unknown("its format is known only at run time, and could be -v")
    if any("%n" in word for word in invocation.arguments[:3]):
        invocation.mark_unknown("%n assigns to a variable")


def test(invocation: Invocation) -> None:
    """Judge `test` and `[`. Their `-v` evaluates a subscript in its operand, which can run a command."""
    words = invocation.arguments
    for index, word in enumerate(words):
        free = HOLE in word and origin_of(word).content == Content.TEXT
        following = words[index + 1] if index + 1 < len(words) else ""
        could_be_v = word == "-v" or (free and word == HOLE)
        if (free and splits(word)) or (could_be_v and not is_name(following) and _may_subscript(following)):
            invocation.mark_unknown("a run-time word could make it evaluate a subscript")


def _may_subscript(word: str) -> bool:
    return "[" in word or HOLE in word


def let(invocation: Invocation) -> None:
    for word in invocation.arguments:
        invocation.expansion.evaluate(word, invocation.part.text)


def redefine(invocation: Invocation) -> None:
    if any(word != "-p" for word in invocation.arguments):
        invocation.mark_unknown(f"{invocation.program} changes what later commands mean")


def execute(invocation: Invocation) -> None:
    """Judge `exec`, which only redirects if it is given no command."""
    if invocation.options.operands:
        invocation.wrap(invocation.options.operands)
    else:
        invocation.output = ANY_TEXT
