"""One run of one program: from its arguments and its entry in the catalog to a part."""

from __future__ import annotations

import sys

from sayso._analysis.shell import catalog, options, roles
from sayso._analysis.shell.catalog import Entry
from sayso._analysis.shell.context import PIPE, absolute, normal
from sayso._analysis.shell.options import Options
from sayso._analysis.shell.output import output_of
from sayso._analysis.shell.state import State
from sayso._analysis.shell.values import (
    HOLE,
    INHERITED,
    Origin,
    blend,
    origin_of,
    shown,
    splits,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from sayso._analysis.shell.expansion import Expansion
    from sayso._analysis.shell.parts import Mode, Words
    from sayso._analysis.shell.syntax import Assignment
    from sayso._analysis.shell.walk import Outcome

SYSTEM_FOLDERS = ("/bin", "/usr/bin", "/usr/local/bin", "/sbin", "/usr/sbin", "/opt/homebrew/bin")

#: A part keeps the kind that ranks highest. Those not listed rank 5.
_RANKS = {"read": 0, "edit": 1, "commit": 2, "run": 3, "other": 4, "govern": 6}
_LEVELS = {
    **dict.fromkeys(("read", "credentials"), "read_only"),
    **dict.fromkeys(("edit", "commit", "discard", "rewrite"), "workspace_write"),
    **dict.fromkeys(("run", "script", "inline"), "process_exec"),
    **dict.fromkeys(("network", "push", "install"), "network"),
}
#: Kinds whose arguments the catalog doesn't fully explain.
_OPAQUE = ("other", "script", "inline", "network", "install", "discard", "rewrite")
_UNLISTED = Entry({"flags": {}, "modes": {}})
_NO_OPTIONS = Options()


def pattern_words(words: list[str]) -> Words:
    return tuple([None if HOLE in word else str(word) for word in words])


def _after_folders(flag: tuple[str, str, str]) -> bool:
    return flag[1] != "folder"


class Invocation:
    """
    arguments  The words after the program and its subcommands.
    outer      The wrapper that runs this one, and `fronts` the ways to spell all wrappers in front.
    floor      The least kind that it can have, given where the program lies.
    output     What it prints, where special code knows better than the entry.
    outcome    The states after it, for a builtin that changes the flow.
    """

    entry = _UNLISTED
    options = _NO_OPTIONS
    outer: Invocation | None = None
    fronts: Sequence[Words] = ()
    declared: Sequence[Assignment] = ()
    output: Origin | None = None
    outcome: Outcome | None = None
    wrapped = False
    floor = "read"

    def __init__(
        self, expansion: Expansion, text: str, words: list[str], cwd: str | None, environment: dict[str, str]
    ) -> None:
        self.expansion = expansion
        self.walk = expansion.walk
        self.scene = self.walk.scene
        self.part = self.scene.add(text, cwd)
        self.words = words
        self.arguments = words[1:]
        self.environment = environment
        self.program = words[0].rpartition("/")[2]
        self.global_flags: list[tuple[str, str, str]] = []

    def judge(self) -> None:
        part, words = self.part, self.words
        literal = pattern_words(words)
        part.name = shown(self.program)
        part.spellings.append(literal)
        entry = self._identify(literal)
        if entry is None:
            from sayso._analysis.shell.special.unlisted import unlisted

            unlisted(self)
        else:
            self.apply(entry)
        if part.kind in _OPAQUE and self.arguments and not self.wrapped:
            from sayso._analysis.shell.special.guesses import from_arguments

            from_arguments(self)
        if self.fronts:
            part.spellings += [front + own for front in self.fronts for own in part.spellings]
        line = " ".join([shown(word) for word in words] if None in literal else words)
        bare = self.walk.line[1] if self.wrapped else self.program + line[len(words[0]) :]
        self.walk.line = line, bare
        if not self.wrapped or self.output:
            self.walk.outputs.append(self.output or output_of(self))

    def _identify(self, literal: Words) -> Entry | None:
        """The entry of the program that would run, if its name can be trusted to mean it."""
        first = self.words[0]
        if HOLE in first:
            return None
        entry = catalog.find(self.scene.programs, self.program) if " " not in self.program else None
        if first == self.program:
            return entry
        bare = (self.program, *literal[1:])
        if first.rpartition("/")[0] in SYSTEM_FOLDERS:
            self.part.spellings.append(bare)
            return entry
        self.part.aliases.append(bare)
        if entry is not None:
            from sayso._analysis.shell.special.unlisted import is_project_tool

            self.floor = "run" if is_project_tool(self, entry) else "script"
        return entry

    def apply(self, entry: Entry) -> None:
        part = self.part
        part.kind = "read"
        if entry.has_subcommands:
            entry = self._descend(entry)
        self.become(self.floor)
        self.floor = floor = part.kind
        self.entry = entry
        if len(self.arguments) == 1 and floor == "read" and self._only_describes_itself():
            # A runner loads the project's settings and plugins before it shows their flags.
            part.kind = "run" if entry.kind == "run" and self.arguments == ["--help"] else "read"
            part.level = _LEVELS[part.kind]
            self.entry = Entry({**vars(_UNLISTED), "package": entry.package})
            return
        self.options = found = options.parse(entry, self.arguments, stop=entry.wraps >= 0)
        kinds = [floor]
        for flag, _, _ in found.flags:
            if mode := entry.modes.get(flag):
                self.entry = Entry({**vars(self.entry), **mode})
                kinds.append(mode.get("kind", "read"))
        entry = self.entry
        part.kind, part.hazard = entry.kind, entry.hazard
        part.level = entry.level or _LEVELS.get(entry.kind)
        part.needs_rule = entry.needs_rule or entry.kind != "read"
        for kind in kinds:
            self.become(kind)
        if not entry.open and (found.strange or found.loose):
            self._distrust(found)
        flags = [flag for flag in found.flags if flag[1] not in ("", "text")]
        for _, role, value in sorted(flags, key=_after_folders):
            roles.apply(self, role, value, own=role != "write" or entry.kind != "read")
        if entry.special:
            self._special(entry.special)
        elif entry.wraps >= 0:
            self.wrap(found.operands[entry.wraps :], found.operands[: entry.wraps])
        else:
            roles.apply_operands(self, found.operands)

    def _only_describes_itself(self) -> bool:
        if self.entry.hazard or self.global_flags or self.entry.special.startswith("builtins"):
            return False
        return self.arguments[0] == "--help" or (self.arguments[0] == "--version" and len(self.words) == 2)

    def _special(self, special: str) -> None:
        module, _, function = special.partition(".")
        name = "sayso._analysis.shell.special." + module
        if name not in sys.modules:
            __import__(name)
        state = self.expansion.state
        getattr(sys.modules[name], function)(self)
        if module == "builtins" and not self._in_this_shell():
            self.expansion.state, self.outcome = state, None

    def _in_this_shell(self) -> bool:
        """`/usr/bin/cd` and `nice export` run in a process of their own, and change nothing here."""
        outer = self.outer
        direct = self.words[0] == self.program
        return direct and (
            outer is None or (outer.program in ("command", "builtin") and outer._in_this_shell())
        )

    def _descend(self, entry: Entry) -> Entry:
        """Steps over global flags to the subcommand."""
        part, path = self.part, [self.program]
        unlisted = []
        while entry.has_subcommands:
            found = options.parse(entry, self.arguments, stop=True)
            if found.strange or found.loose:
                self.guess_subcommands(path)
            if not found.operands or found.dashes is not None:
                break
            word = found.operands[0]
            child = None if " " in word else catalog.find(self.scene.programs, " ".join([*path, word]))
            if child is None:
                if found.flags:
                    part.aliases.append(pattern_words(path + found.operands))
                    self.guess_subcommands(path)
                if entry.kind == "other" and HOLE not in word:
                    unlisted.append(word)
                break
            if found.strange or found.loose:
                self.become("other")
            self.global_flags += found.flags
            for flag, role, value in found.flags:
                self.become(entry.modes.get(flag, {}).get("kind", "read"))
                if role and role != "text":
                    roles.apply(self, role, value, own=role != "write")
            path.append(word)
            entry, self.arguments = child, found.operands[1:]
        part.name = " ".join(path + unlisted)
        if len(path) + len(self.arguments) < len(self.words):
            harmless = part.kind == self.floor == "read"
            (part.spellings if harmless else part.aliases).append(pattern_words(path + self.arguments))
        return entry

    def guess_subcommands(self, path: list[str]) -> None:
        """Where it isn't known which flags take a value, ask and deny rules see every reading."""
        after_flag = False
        for index, word in enumerate(self.arguments[:16]):
            if word.startswith(("-", "+")):
                after_flag = "=" not in word
                continue
            if index:
                self.part.aliases.append(pattern_words(path + self.arguments[index:]))
            if not after_flag:
                break
            after_flag = False

    def _distrust(self, found: Options) -> None:
        entry = self.entry
        loose = found.loose
        if "search" in entry.operands or "list" in entry.operands:
            loose = [
                word for word in loose if splits(word) or "-" in word or origin_of(word).sort != INHERITED
            ]
        if loose and (self.part.kind in ("read", "edit") or entry.wraps >= 0):
            self.doubt(f"{shown(loose[0])} is known only at run time, and could be any flag")
        elif found.strange and entry.wraps >= 0 and entry.kind == "read":
            self.doubt(f"the flag {shown(found.strange)} hides which command would run")
        elif loose or found.strange:
            if found.strange and self.part.kind in ("read", "edit", "run", "commit"):
                self.part.note = f"has a flag that is not known to be safe ({shown(found.strange)})"
            self.become("other")

    def become(self, kind: str) -> None:
        part = self.part
        if _RANKS.get(kind, 5) > _RANKS.get(part.kind, 5):
            part.kind = kind
            part.needs_rule = True
            if part.level != "network" or kind == "other":
                part.level = _LEVELS.get(kind)

    def doubt(self, why: str) -> None:
        self.become("other")
        self.part.unknown = self.part.unknown or why

    def path(self, word: str) -> str | None:
        return absolute(word, self.part.cwd)

    def access(
        self, mode: Mode, word: str, *, own: bool = True, recursive: bool = False, whole: bool = False
    ) -> None:
        self.scene.access(self.part, mode, word, own=own, recursive=recursive, whole=whole)

    def is_download(self, word: str) -> bool:
        """Whether this word is a download, or names a file that holds one."""
        if word == PIPE:
            return blend(self.expansion.piped).download
        path = self.path(word)
        return origin_of(word).download or (path is not None and normal(path) in self.scene.downloads)

    def wrap(
        self, words: list[str], skipped: Sequence[str] = (), *, tail: int | None = None
    ) -> Invocation | None:
        """Judges the command that this one runs. `tail` is how many of this one's words spell it."""
        if any(map(splits, skipped)):
            self.doubt("a run-time word hides which command would run")
        if not words:
            self.part.needs_rule = True
            return None
        inner = Invocation(
            self.expansion, " ".join(map(shown, words)), words, self.part.cwd, self.environment
        )
        inner.outer = self
        count = len(words) if tail is None else tail
        if count:
            own = [spelling[:-count] for spelling in self.part.spellings]
            inner.fronts = [*own, *(front + spelling for front in self.fronts for spelling in own[:1])]
        self.walk.enter()
        inner.judge()
        self.walk.nesting -= 1
        self.wrapped = True
        self.outcome = inner.outcome
        if self.entry.provides:
            from sayso._analysis.shell.special.wrappers import provided

            provided(self, inner)
        return inner

    def script(self, text: str, arguments: list[str] | None = None) -> None:
        """Judges shell text that this command hands to a new shell."""
        if HOLE in text:
            self.doubt("the script that it runs is known only at run time")
            if origin_of(text).download:
                self.part.hazard = "download-run"
            text = text.replace(HOLE, "${_}")
        self.walk.enter()
        jumps = len(self.walk.jumps)
        self.walk.source(text, State(self.part.cwd, dict(self.environment)).with_arguments(arguments))
        del self.walk.jumps[jumps:]
        self.walk.nesting -= 1

    def script_with_operands(self, text: str) -> None:
        """Judges a command that this one would run with arguments of its own choosing."""
        self.become("script")
        self.script(text if HOLE in text else text + ' "$@"')
