"""One run of one program, and the operations with which roles and handlers describe what it does."""

from __future__ import annotations

from collections.abc import Sequence

from sayso._analysis.shell.catalog import Entry
from sayso._analysis.shell.context import PIPE, absolute, normal
from sayso._analysis.shell.expansion import Expansion
from sayso._analysis.shell.options import Flag, Options
from sayso._analysis.shell.parts import Mode, Words
from sayso._analysis.shell.state import Outcome, State
from sayso._analysis.shell.syntax import Assignment
from sayso._analysis.shell.values import HOLE, Origin, combine, origin_of, pattern_words, shown, splits

#: How risky each kind is; those not listed rank 5. A part keeps the riskiest kind that it is given.
_RANKS = {"read": 0, "edit": 1, "commit": 2, "run": 3, "other": 4, "govern": 6}
#: The side-effect level that follows from each kind.
LEVELS = {
    **dict.fromkeys(("read", "credentials"), "read_only"),
    **dict.fromkeys(("edit", "commit", "discard", "rewrite"), "workspace_write"),
    **dict.fromkeys(("run", "script", "inline"), "process_exec"),
    **dict.fromkeys(("network", "push", "install"), "network"),
}
#: Past this many readings of a command, one that fits any subcommand stands for the rest.
_MAX_ALIASES = 16
_UNLISTED = Entry()
_NO_OPTIONS = Options()


class Invocation:
    """One program with its expanded arguments. Judging it fills in `part`.

    arguments   The words after the program and its subcommands.
    outer       The wrapper that runs this program, such as `timeout` or `uv run`.
    wrappers    Each way to spell the wrappers in front of it.
    wrapped     Whether this program is itself a wrapper whose command has been judged.
    declared    The arguments of `export` and the like that were written as assignments.
    least_kind  The safest kind that it can have, given where the program is and its global flags.
    output      What it prints, if a handler knows better than the entry.
    outcome     The states after it, if it changes the shell's folder or flow.
    """

    entry = _UNLISTED
    options = _NO_OPTIONS
    outer: Invocation | None = None
    wrappers: Sequence[Words] = ()
    declared: Sequence[Assignment] = ()
    output: Origin | None = None
    outcome: Outcome | None = None
    wrapped = False
    least_kind = "read"

    def __init__(
        self, expansion: Expansion, text: str, words: list[str], cwd: str | None, environment: dict[str, str]
    ) -> None:
        self.expansion = expansion
        self.walk = expansion.walk
        self.context = self.walk.context
        self.part = self.context.add(text, cwd)
        self.words = words
        self.arguments = words[1:]
        self.environment = environment
        self.program = words[0].rpartition("/")[2]
        self.global_flags: list[Flag] = []

    def guess_subcommands(self, path: list[str]) -> None:
        """Add an alias for each word that may be the subcommand.

        Where it isn't known which flags take a value, ask and deny rules have to see every reading.
        """
        after_flag = False
        for index, word in enumerate(self.arguments):
            if word.startswith(("-", "+")):
                after_flag = "=" not in word
                continue
            if len(self.part.aliases) >= _MAX_ALIASES:
                self.part.aliases.append((*path, None))
                break
            if index:
                self.part.aliases.append(pattern_words(path + self.arguments[index:]))
            if not after_flag:
                break
            after_flag = False

    def escalate(self, kind: str) -> None:
        """Change the part's kind to `kind`, unless it already has one that is at least as risky."""
        part = self.part
        if _RANKS.get(kind, 5) > _RANKS.get(part.kind, 5):
            part.kind = kind
            part.needs_rule = True
            if part.level != "network" or kind == "other":
                part.level = LEVELS.get(kind)

    def mark_unknown(self, why: str) -> None:
        """Record that the part's effect can't be known before it runs. The first reason is kept."""
        self.escalate("other")
        self.part.unknown = self.part.unknown or why

    def path(self, word: str) -> str | None:
        return absolute(word, self.part.cwd)

    def access(
        self, mode: Mode, word: str, *, own: bool = True, recursive: bool = False, whole: bool = False
    ) -> None:
        self.context.access(self.part, mode, word, own=own, recursive=recursive, whole=whole)

    def is_download(self, word: str) -> bool:
        """Say whether a word is downloaded text, or names a file that the line has downloaded."""
        if word == PIPE:
            return combine(self.expansion.piped).download
        path = self.path(word)
        return origin_of(word).download or (path is not None and normal(path) in self.context.downloads)

    def wrap(
        self, words: list[str], skipped: Sequence[str] = (), *, tail: int | None = None
    ) -> Invocation | None:
        """Judge the command that this one runs, and return its invocation.

        `skipped` are this one's operands before that command. `tail` is how many words at the end of this
        one spell that command; by default it is the number of `words`.
        """
        if any(map(splits, skipped)):
            self.mark_unknown("a run-time word hides which command would run")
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
            inner.wrappers = [*own, *(front + spelling for front in self.wrappers for spelling in own[:1])]
        self.walk.program(inner)
        self.wrapped = True
        self.outcome = inner.outcome
        if self.entry.provides:
            self._judge_provided(inner)
        return inner

    def _judge_provided(self, inner: Invocation) -> None:
        """Judge a program that a package runner finds by name, which may mean fetching a package."""
        provides = self.entry.provides
        if provides != "project" and inner.entry.package != provides and inner.part.kind != "govern":
            self.escalate("install")
        inner.escalate("run")

    def script(self, text: str, arguments: list[str] | None = None) -> None:
        """Judge shell text that this command hands to a new shell."""
        if HOLE in text:
            self.mark_unknown("the script that it runs is known only at run time")
            if origin_of(text).download:
                self.part.hazard = "download-run"
            text = text.replace(HOLE, "${_}")
        self.walk.enter()
        jumps = len(self.walk.jumps)
        self.walk.source(text, State(self.part.cwd, dict(self.environment)).with_arguments(arguments))
        del self.walk.jumps[jumps:]
        self.walk.nesting -= 1

    def script_with_operands(self, text: str) -> None:
        """Judge shell text that this command would run with arguments of its own choosing."""
        self.escalate("script")
        self.script(text if HOLE in text else text + ' "$@"')
