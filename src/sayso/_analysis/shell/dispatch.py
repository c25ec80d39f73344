"""Judging one invocation: finding its entry in the catalog, and applying that to its arguments."""

from __future__ import annotations

from msgspec.structs import replace

from sayso._analysis.shell import catalog, options, roles
from sayso._analysis.shell.catalog import Entry
from sayso._analysis.shell.guesses import from_arguments
from sayso._analysis.shell.invocation import LEVELS, Invocation
from sayso._analysis.shell.options import Options
from sayso._analysis.shell.output import output_of
from sayso._analysis.shell.parts import Words
from sayso._analysis.shell.routines.handlers import routine_of
from sayso._analysis.shell.special.handlers import HANDLERS
from sayso._analysis.shell.special.push import Checkout
from sayso._analysis.shell.special.unlisted import is_project_tool, judge_unlisted
from sayso._analysis.shell.state import Line
from sayso._analysis.shell.values import HOLE, Content, origin_of, pattern_words, shown, splits

SYSTEM_FOLDERS = ("/bin", "/usr/bin", "/usr/local/bin", "/sbin", "/usr/sbin", "/opt/homebrew/bin")
#: Kinds whose arguments the catalog doesn't fully explain.
_UNEXPLAINED_KINDS = ("other", "script", "inline", "network", "install", "discard", "rewrite")


def judge(invocation: Invocation) -> None:
    """Fill in the invocation's part, and tell the walk what the command looks like and prints."""
    part, words = invocation.part, invocation.words
    literal = pattern_words(words)
    part.name = shown(invocation.program)
    part.spellings.append(literal)
    part.current_branch = Checkout(invocation).branch
    start, program = part.cwd, invocation.program
    entry = _identify(invocation, literal) or judge_unlisted(invocation)
    is_genuine = invocation.least_kind in ("read", "run") and program == invocation.program
    if entry is not None:
        _apply_entry(invocation, entry)
    elif "/" in words[0]:
        is_genuine = words[0].rpartition("/")[0] in SYSTEM_FOLDERS
    if is_genuine and part.kind in _UNEXPLAINED_KINDS and not invocation.wrapped:
        part.routine = routine_of(invocation, start)
    if part.kind in _UNEXPLAINED_KINDS and invocation.arguments and not invocation.wrapped:
        from_arguments(invocation)
    if invocation.wrappers:
        part.spellings += [front + own for front in invocation.wrappers for own in part.spellings]
    line = " ".join([shown(word) for word in words] if None in literal else words)
    bare = invocation.walk.line.bare if invocation.wrapped else invocation.program + line[len(words[0]) :]
    invocation.walk.line = Line(line, bare)
    if not invocation.wrapped or invocation.output:
        invocation.walk.outputs.append(invocation.output or output_of(invocation))


def _identify(invocation: Invocation, literal: Words) -> Entry | None:
    """Return the catalog's entry for the program, if it has one.

    A program outside the system folders may be anything under a known name, so it counts at least as a run
    or a script.
    """
    first = invocation.words[0]
    if HOLE in first:
        return None
    entry = (
        catalog.find(invocation.context.programs, invocation.program)
        if " " not in invocation.program
        else None
    )
    if first == invocation.program:
        return entry
    bare = (invocation.program, *literal[1:])
    if first.rpartition("/")[0] in SYSTEM_FOLDERS:
        invocation.part.spellings.append(bare)
        return entry
    invocation.part.aliases.append(bare)
    if entry is not None:
        invocation.least_kind = "run" if is_project_tool(invocation, entry) else "script"
    return entry


def _apply_entry(invocation: Invocation, entry: Entry) -> None:
    """Judge the subcommand, the flags and then the operands, as the entry describes them."""
    part = invocation.part
    part.kind = "read"
    if entry.has_subcommands:
        entry = _descend(invocation, entry)
    invocation.escalate(invocation.least_kind)
    invocation.least_kind = least_kind = part.kind
    invocation.entry = entry
    if (
        len(invocation.arguments) == 1
        and least_kind in ("read", "run")
        and _only_describes_itself(invocation)
    ):
        # A runner loads the project's settings and plugins before it shows their flags, and its
        # subcommand may hand the flag on to a task.
        loads = invocation.arguments == ["--help"] or len(invocation.words) > 2
        part.kind = "run" if entry.kind == "run" and loads else least_kind
        part.level = LEVELS[part.kind]
        invocation.entry = Entry(package=entry.package)
        return
    invocation.options = found = options.parse(entry, invocation.arguments, stop=entry.wraps >= 0)
    kinds = [least_kind]
    for flag, _, _ in found.flags:
        if mode := entry.modes.get(flag):
            invocation.entry = replace(invocation.entry, **mode)
            kinds.append(mode.get("kind", "read"))
    entry = invocation.entry
    part.kind, part.hazard = entry.kind, entry.hazard
    part.level = entry.level or LEVELS.get(entry.kind)
    part.needs_rule = entry.needs_rule or entry.kind != "read"
    for kind in kinds:
        invocation.escalate(kind)
    if not entry.open and (found.unlisted_flag or found.possible_flags):
        _judge_unclear_flags(invocation, found)
    flags = [flag for flag in found.flags if flag.role not in ("", "text")]
    for _, role, value in sorted(flags, key=lambda flag: flag.role != "folder"):
        roles.apply(invocation, role, value, own=role != "write" or entry.kind != "read")
    if entry.special:
        _special(invocation, entry.special)
    elif entry.wraps >= 0:
        invocation.wrap(found.operands[entry.wraps :], found.operands[: entry.wraps])
    else:
        roles.apply_operands(invocation, found.operands)


def _only_describes_itself(invocation: Invocation) -> bool:
    """Say whether the only argument asks for the program's help or version."""
    if invocation.entry.hazard or invocation.global_flags or invocation.entry.special.startswith("builtins"):
        return False
    return invocation.arguments[0] == "--help" or (
        invocation.arguments[0] == "--version"
        and (len(invocation.words) == 2 or invocation.entry.kind == "run")
    )


def _in_this_shell(invocation: Invocation) -> bool:
    """Say whether a builtin affects this shell. `/usr/bin/cd` and `nice export` run in another process."""
    outer = invocation.outer
    direct = invocation.words[0] == invocation.program
    return direct and (outer is None or (outer.program in ("command", "builtin") and _in_this_shell(outer)))


def _descend(invocation: Invocation, entry: Entry) -> Entry:
    """Step over global flags to the subcommand, and return its entry."""
    part, path = invocation.part, [invocation.program]
    unlisted = []
    while entry.has_subcommands:
        found = options.parse(entry, invocation.arguments, stop=True)
        if found.unlisted_flag or found.possible_flags:
            invocation.guess_subcommands(path)
        if not found.operands or found.dashes is not None:
            break
        word = found.operands[0]
        child = None if " " in word else catalog.find(invocation.context.programs, " ".join([*path, word]))
        if child is None:
            if found.flags:
                part.aliases.append(pattern_words(path + found.operands))
                invocation.guess_subcommands(path)
            if entry.kind == "other" and HOLE not in word:
                unlisted.append(word)
            break
        if found.unlisted_flag or found.possible_flags:
            invocation.escalate("other")
        invocation.global_flags += found.flags
        for flag, role, value in found.flags:
            invocation.escalate(entry.modes.get(flag, {}).get("kind", "read"))
            if role and role != "text":
                roles.apply(invocation, role, value, own=role != "write")
        path.append(word)
        entry, invocation.arguments = child, found.operands[1:]
    part.name = " ".join(path + unlisted)
    if len(path) + len(invocation.arguments) < len(invocation.words):
        harmless = part.kind == invocation.least_kind == "read"
        (part.spellings if harmless else part.aliases).append(pattern_words(path + invocation.arguments))
    return entry


def _judge_unclear_flags(invocation: Invocation, found: Options) -> None:
    """Account for flags that the entry doesn't list, and for run-time words that may be flags."""
    entry = invocation.entry
    possible = found.possible_flags
    if "search" in entry.operands or "list" in entry.operands:
        possible = [
            word
            for word in possible
            if splits(word) or "-" in word or origin_of(word).content != Content.INHERITED
        ]
    if possible and (invocation.part.kind in ("read", "edit") or entry.wraps >= 0):
        invocation.mark_unknown(f"{shown(possible[0])} is known only at run time, and could be any flag")
    elif found.unlisted_flag and entry.wraps >= 0 and entry.kind == "read":
        invocation.mark_unknown(f"the flag {shown(found.unlisted_flag)} hides which command would run")
    elif possible or found.unlisted_flag:
        if found.unlisted_flag and invocation.part.kind in ("read", "edit", "run", "commit"):
            invocation.part.note = f"has a flag that is not known to be safe ({shown(found.unlisted_flag)})"
        invocation.escalate("other")


def _special(invocation: Invocation, name: str) -> None:
    """Run the entry's handler, and undo its changes to the state if it is a builtin in another process."""
    state = invocation.expansion.state
    HANDLERS[name](invocation)
    if name.startswith("builtins.") and not _in_this_shell(invocation):
        invocation.expansion.state, invocation.outcome = state, None
