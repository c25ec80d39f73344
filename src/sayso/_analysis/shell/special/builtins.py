"""The shell's own commands, which change its folder, its variables or its flow."""

from __future__ import annotations

import os

from sayso._analysis.shell.context import inside, normal
from sayso._analysis.shell.sentinels import GAP
from sayso._analysis.shell.simple import assign
from sayso._analysis.shell.values import (
    ANY_TEXT,
    HOLE,
    TEXT,
    Origin,
    blend,
    is_name,
    origin_of,
    splits,
    unknown,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._analysis.shell.invocation import Invocation
    from sayso._analysis.shell.state import State

_STACK = "pushd stack"


def cd(call: Invocation) -> None:
    state, operands = call.expansion.state, call.options.operands
    word = operands[0] if operands else call.expansion.lookup("HOME")
    if word == "-":
        word = call.expansion.lookup("OLDPWD")
    elif call.program != "cd":
        word, state = _stack(call, state)
    path = call.path(word)
    if path is None or len(operands) > 1 or call.options.strange:
        call.outcome = [state.moved(None)], [call.expansion.state]
        return
    places = [normal(path)]
    if call.options.has("-P"):
        places = [os.path.realpath(path)]
    elif ".." in word and os.path.realpath(path) != os.path.realpath(places[0]):
        places.append(os.path.realpath(path))
    if call.scene.copies and call.scene.earlier_names(path):
        places.append(path)
    call.outcome = (
        [state.moved(place) for place in places],
        [] if _can_enter(call, places[0]) else [call.expansion.state],
    )


def _stack(call: Invocation, state: State) -> tuple[str, State]:
    """Where pushd or popd goes, and the state with the folders that are then stacked."""
    stack = state.variables.get(_STACK, "")
    if call.program == "popd" and stack and not call.arguments and HOLE not in stack:
        top, _, rest = stack.partition(GAP)
        return top, state.set(_STACK, rest)
    if call.program == "pushd" and len(call.arguments) == 1 and call.arguments[0][:1] not in "+-":
        return call.arguments[0], state.set(_STACK, (state.cwd or HOLE) + GAP + stack)
    return HOLE, state.set(_STACK, HOLE)


def _can_enter(call: Invocation, folder: str) -> bool:
    """A `cd` that fails leaves the next command where it was, so only a sure one drops that state."""
    scene = call.scene
    if folder in scene.folders and call.expansion.state.variables.get(folder) == "":
        return True
    scene.spend(len(scene.parts) // 16)
    for part in scene.parts:
        removed = [normal(access.path or "/") for access in part.accesses if access.mode == "delete"]
        if part.name == "chmod" or any(inside(folder, path) for path in removed):
            return False
    return os.path.isdir(folder) and os.access(folder, os.X_OK)


def pwd(call: Invocation) -> None:
    cwd = call.part.cwd
    call.output = Origin(TEXT, exact=cwd and (os.path.realpath(cwd) if call.arguments else cwd))


def declare(call: Invocation) -> None:
    expansion, walk = call.expansion, call.walk
    exported = call.program == "export" or call.options.has("-x")
    if not call.options.operands or call.options.has("-p"):
        call.become("credentials")
        return
    if call.options.strange:
        call.doubt(f"{call.options.strange} changes what assigning to a variable does")
    written = {assignment.text: assignment for assignment in call.declared}
    # All the values are expanded before any is assigned.
    before = expansion.state
    for word in call.options.operands:
        name, equals, value = word.partition("=")
        if word in written:
            name = written[word].name
            after, expansion.state = expansion.state, before
            assign(expansion, written[word], exported=exported)
            fresh = {k: v for k, v in expansion.state.variables.items() if before.variables.get(k) is not v}
            value = expansion.state.variables[name]
            listed = name in before.variables or call.options.has("-a")
            if name + "[@]" not in fresh and (value[:1] == "(" or (listed and value[:1] == HOLE)):
                call.doubt("it may expand its value again, as an array")
            expansion.state = after
            for key, changed in fresh.items():
                expansion.state = expansion.state.set(key, changed)
        else:
            if splits(word) or value.startswith("("):
                call.doubt("what it assigns is known only at run time")
            if not equals:
                value = expansion.lookup(name) if call.program in ("export", "readonly") else unknown()
            expansion.assign(name, value, call.part.text, exported=exported)
        if call.program not in ("export", "readonly"):
            walk.locals.append(name)
        if call.program == "local" and not walk.calling:
            expansion.state = expansion.state.set(name, unknown())
        if call.program == "readonly" or call.options.has("-r"):
            walk.frozen.add(name)
    expansion.secret = False


def read(call: Invocation) -> None:
    names = [*call.options.operands, *call.options.values("-a")] or ["REPLY", "MAPFILE"]
    origin = call.walk.input()
    # Only whole lines are still names; a field of one could be anything.
    whole_lines = (
        len(names) == 1 and not call.options.has("-n", "-N", "-u") and not any(call.options.values("-d"))
    )
    for name in names:
        call.expansion.assign(name, unknown(origin if whole_lines else blend([origin], TEXT)), call.part.text)


def unset(call: Invocation) -> None:
    for name in call.options.operands:
        if name + "()" in call.expansion.state.variables:
            call.expansion.state = call.expansion.state.set(name + "()", unknown())
        if not call.options.has("-f"):
            call.expansion.assign(name, "", call.part.text)


def set_options(call: Invocation) -> None:
    if not call.arguments:
        call.become("credentials")
    harmless = call.scene.lists("shell")["options"]
    for word in call.arguments:
        if word[:1] in ("-", "+") and word != "--":
            if word[1:].strip("euxvoE") or len(word) == 1:
                call.doubt(f"{word} changes how the shell reads commands")
        elif word not in harmless:
            call.doubt("it changes the shell's options or arguments")


def shift(call: Invocation) -> None:
    call.expansion.state = call.expansion.state.with_arguments(None)


def jump(call: Invocation) -> None:
    call.walk.jumps.append(call.expansion.state)


def leave(call: Invocation) -> None:
    if len(call.arguments) < 2:
        call.outcome = [], []


def evaluate(call: Invocation) -> None:
    call.doubt("what eval runs can't be known before it runs")
    text = " ".join(call.arguments)
    if any(map(call.is_download, call.arguments)):
        call.part.hazard = "download-run"
    call.walk.enter()
    call.walk.source(text.replace(HOLE, "${_}"), call.expansion.state)
    call.walk.nesting -= 1


def source(call: Invocation) -> None:
    word = call.arguments[0] if call.arguments else HOLE
    path = call.path(word)
    environment = (path or "").removesuffix("/bin/activate")
    if environment != path and call.scene.in_workspace(path) and os.path.isfile(environment + "/pyvenv.cfg"):
        call.become("run")
        return
    call.become("script")
    call.doubt("a sourced file can change what every later command does")
    call.access("read", word)
    if call.is_download(word) or (word.startswith("/dev/") and call.walk.input().download):
        call.part.hazard = "download-run"


def trap(call: Invocation) -> None:
    operands = call.options.operands
    if len(operands) > 1 and operands[0] not in ("", "-"):
        call.doubt("a trap runs later, in a state that isn't known")
        call.script(operands[0])


def printf(call: Invocation) -> None:
    first = call.arguments[0] if call.arguments else ""
    if first.startswith("-v"):
        name = first[2:] or "".join(call.arguments[1:2])
        origin = blend([origin_of(word) for word in call.arguments], TEXT)
        call.expansion.assign(name, unknown(origin), call.part.text)
        if any(word.startswith(("-v", HOLE)) for word in call.arguments[1:3]):
            call.doubt("it may assign to more than one variable")
    elif first.startswith(HOLE) and (splits(first) or len(call.arguments) > 1):
        call.doubt("its format is known only at run time, and could be -v")
    if any("%n" in word for word in call.arguments[:3]):
        call.doubt("%n assigns to a variable")


def test(call: Invocation) -> None:
    """`-v` evaluates a subscript in its operand, which can run a command."""
    words = call.arguments
    for index, word in enumerate(words):
        free = HOLE in word and origin_of(word).sort == TEXT
        following = words[index + 1] if index + 1 < len(words) else ""
        could_be_v = word == "-v" or (free and word == HOLE)
        if (free and splits(word)) or (could_be_v and not is_name(following) and _may_subscript(following)):
            call.doubt("a run-time word could make it evaluate a subscript")


def _may_subscript(word: str) -> bool:
    return "[" in word or HOLE in word


def let(call: Invocation) -> None:
    from sayso._analysis.shell.arithmetic import evaluate

    for word in call.arguments:
        evaluate(call.expansion, word, call.part.text)


def redefine(call: Invocation) -> None:
    if any(word != "-p" for word in call.arguments):
        call.doubt(f"{call.program} changes what later commands mean")


def execute(call: Invocation) -> None:
    """`exec` with no command only redirects."""
    if call.options.operands:
        call.wrap(call.options.operands)
    else:
        call.output = ANY_TEXT
