"""Splitting a program's arguments into flags and operands, the way that the program would."""

from __future__ import annotations

from sayso._analysis.shell.values import HOLE, NAMES, TOKEN, origin_of, piece_of, splits

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._analysis.shell.catalog import Entry


class Options:
    """
    flags     Each flag that was given, with the role and the text of its value.
    strange   The first flag that the entry doesn't list.
    loose     The run-time words that could turn out to be flags.
    dashes    How many operands stand before `--`; None without one.
    """

    __slots__ = ("flags", "operands", "strange", "loose", "dashes")

    def __init__(self) -> None:
        self.flags: list[tuple[str, str, str]] = []
        self.operands: list[str] = []
        self.strange: str | None = None
        self.loose: list[str] = []
        self.dashes: int | None = None

    def has(self, *names: str) -> bool:
        return any(flag in names for flag, _, _ in self.flags)

    def values(self, *names: str) -> list[str]:
        return [value for flag, _, value in self.flags if flag in names]


def may_be_flag(word: str) -> bool:
    if word[0] == HOLE and word.lstrip(HOLE).startswith("-"):
        return True  # A hole may be empty.
    return (word[0] == HOLE or splits(word)) and origin_of(word).sort > NAMES


def parse(entry: Entry, words: list[str], *, stop: bool) -> Options:
    """With `stop`, the first operand ends the flags, as it does before a subcommand."""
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
                found.loose.append(word)
            if stop:
                found.operands += words[index - 1 :]
                break
            found.operands.append(word)
            continue
        if HOLE in word and (splits(word) or word[1] == HOLE) and origin_of(word).sort > TOKEN:
            _spill(found, word)
        flag, value = _read_flag(entry, word, found)
        if flag is None:
            continue
        roles = entry.flags[flag]
        if roles in ("", "attached"):
            found.flags.append((flag, "", piece_of(word, value or "")))
            continue
        if entry.leading and not found.operands and value is None and flag not in entry.leading.split():
            # Here it is the runner's own flag, and what looks like its value may be the task.
            found.strange = found.strange or flag
        for role in roles.split():
            if value is not None:
                found.flags.append((flag, role, piece_of(word, value)))
                value = None
            elif index < len(words):
                found.flags.append((flag, role, words[index]))
                if splits(words[index]):
                    _spill(found, words[index])
                index += 1
    return found


def _spill(found: Options, word: str) -> None:
    """A flag's value may split into further words, or into none, which shifts all that follow."""
    extra = piece_of(word, HOLE)
    found.loose.append(extra)
    if origin_of(word).sort > TOKEN:
        found.operands.append(extra)


def _read_flag(entry: Entry, word: str, found: Options) -> tuple[str | None, str | None]:
    """The last flag in a word, and the value joined to it. Switches before it are recorded."""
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
            found.loose.append(word)
        found.strange = found.strange or name
        return _abbreviated(entry, name), value
    for position in range(1, len(word)):
        flag = "-" + word[position]
        role = known.get(flag)
        if role:
            return flag, word[position + 1 :].removeprefix("=" if entry.style == "clap" else "") or None
        if role is not None:
            found.flags.append((flag, "", ""))
        elif word[position] == HOLE:
            found.loose.append(word)
        elif not word[position].isdigit():
            found.strange = found.strange or flag
    return None, None


def _abbreviated(entry: Entry, name: str) -> str | None:
    """The flag with an effect that `name` may be short for: many programs take `--out` for `--output`."""
    if len(name) < 3 or entry.style == "go":
        return None
    for flag, role in entry.flags.items():
        if flag.startswith(name) and (flag in entry.modes or role not in ("", "attached", "text")):
            return flag
    return None
