"""Splitting a program's arguments into flags and operands, the way that the program would."""

from __future__ import annotations

from typing import NamedTuple

from msgspec import Struct, field

from sayso._analysis.shell.catalog import Entry
from sayso._analysis.shell.values import HOLE, Content, origin_of, piece_of, splits


class Flag(NamedTuple):
    """A flag that was given, with the role and the text of its value. A switch has no role."""

    name: str
    role: str
    value: str


class Options(Struct):
    """A program's arguments, split into flags and operands.

    unlisted_flag   The first flag that the entry doesn't list.
    possible_flags  The run-time words that could turn out to be flags.
    dashes          How many operands come before `--`, or None if there is no `--`.
    """

    flags: list[Flag] = field(default_factory=list)
    operands: list[str] = field(default_factory=list)
    unlisted_flag: str | None = None
    possible_flags: list[str] = field(default_factory=list)
    dashes: int | None = None

    def has(self, *names: str) -> bool:
        return any(flag in names for flag, _, _ in self.flags)

    def values(self, *names: str) -> list[str]:
        return [value for flag, _, value in self.flags if flag in names]


def may_be_flag(word: str) -> bool:
    """Say whether a word with holes could start with a dash when the command runs."""
    if word[0] == HOLE and word.lstrip(HOLE).startswith("-"):
        return True  # A hole may be empty.
    return (word[0] == HOLE or splits(word)) and origin_of(word).content > Content.NAMES


def parse(entry: Entry, words: list[str], *, stop: bool) -> Options:
    """Split `words` by the entry's flags. With `stop`, the first operand ends the flags."""
    found = Options()
    index = 0
    while index < len(words):
        word = words[index]
        index += 1
        if word == "--":
            if entry.forwards and not stop:
                continue
            found.dashes = len(found.operands)
            found.operands += words[index:]
            break
        if len(word) < 2 or word[0] != "-" or entry.style == "plain":
            if HOLE in word and may_be_flag(word):
                found.possible_flags.append(word)
            if stop:
                found.operands += words[index - 1 :]
                break
            found.operands.append(word)
            continue
        if HOLE in word and (splits(word) or word[1] == HOLE) and origin_of(word).content > Content.TOKEN:
            _note_split_value(found, word)
        flag, value = _read_flag(entry, word, found)
        if flag is None:
            continue
        roles = entry.flags[flag]
        if roles in ("", "attached"):
            found.flags.append(Flag(flag, "", piece_of(word, value or "")))
            continue
        if entry.leading and not found.operands and value is None and flag not in entry.leading.split():
            # Here it is the runner's own flag, and what looks like its value may be the task.
            found.unlisted_flag = found.unlisted_flag or flag
        for role in roles.split():
            if value is not None:
                found.flags.append(Flag(flag, role, piece_of(word, value)))
                value = None
            elif index < len(words):
                found.flags.append(Flag(flag, role, words[index]))
                if splits(words[index]):
                    _note_split_value(found, words[index])
                index += 1
    return found


def _note_split_value(found: Options, word: str) -> None:
    """Record that a flag's value may split into several words or none, which shifts all later words."""
    extra = piece_of(word, HOLE)
    found.possible_flags.append(extra)
    if origin_of(word).content > Content.TOKEN:
        found.operands.append(extra)


def _read_flag(entry: Entry, word: str, found: Options) -> tuple[str | None, str | None]:
    """Return the last flag in a word and the value joined to it, and record any switches before it."""
    known = entry.flags
    if word in known:
        return word, None
    name, equals, rest = word.partition("=")
    value = rest if equals else None
    if entry.style == "go" and name.startswith("--"):
        name = name[1:]
    if len(name) > 2 and name in known:
        return name, value
    if entry.style == "go" or name.startswith("--"):
        if name in known:
            return name, value
        if HOLE in name:
            found.possible_flags.append(word)
        found.unlisted_flag = found.unlisted_flag or name
        return _abbreviated(entry, name), value
    for position in range(1, len(word)):
        flag = "-" + word[position]
        role = known.get(flag)
        if role:
            return flag, word[position + 1 :].removeprefix("=" if entry.style == "clap" else "") or None
        if role is not None:
            found.flags.append(Flag(flag, "", ""))
        elif word[position] == HOLE:
            found.possible_flags.append(word)
        elif not word[position].isdigit():
            found.unlisted_flag = found.unlisted_flag or flag
    return None, None


def _abbreviated(entry: Entry, name: str) -> str | None:
    """Return a flag with an effect that `name` may be short for, as `--out` is for `--output`."""
    if len(name) < 3 or entry.style == "go":
        return None
    for flag, role in entry.flags.items():
        if flag.startswith(name) and (flag in entry.modes or role not in ("", "attached", "text")):
            return flag
    return None
