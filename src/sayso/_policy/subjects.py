"""Subjects: the parts of a call that are judged one by one."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any
from urllib.parse import unquote

from sayso._analysis import loopback, urls
from sayso._analysis.public_keys import is_public_key
from sayso._analysis.resolve_path import PathResolver, ResolvedPath
from sayso._analysis.shell.parts import HAZARDS, KINDS, Objection, Part
from sayso._analysis.shell.routines.session import Session
from sayso._analysis.sql.model import Access, Naming
from sayso._policy.match import words
from sayso._policy.match.globs import Glob

#: The fact behind `branch` in a rule that picks out other commands than a push.
CURRENT_BRANCH = "current branch"
_WHERE = {"workspace": "in the workspace", "temp": "in the temp folder", "outside": "outside the workspace"}


class Subject:
    """A tool call as a whole, and the base class of the finer subjects.

    text        How a reason quotes it.
    names       The tool names under which it is judged.
    args        The arguments that a rule's `when` tests.
    owner       For a file or address in a command, that command.
    own         Whether a rule that allows the owner allows this too.
    needs_rule  False if it needs no allow rule, so that only ask and deny rules matter.
    vague       True if the index can't narrow down the ask and deny rules that may match it.
    unknown     Why it can't be known before it runs, if so.
    contained   True if the sandbox will hold it to the path and fetch rules, so that only a rule can ask.
    guesses     For a command, the files that it might use. They have `guessed` set, and can only ask.
    replaces    For a write or deletion of a file that exists, the reading of that file.
    mode        For a path, "list", "read", "write" or "delete".
    whole       For a path, whether the entire file would be read.
    resolved    For a path, where it leads, unless that is known only at run time.
    """

    kind = "tool"
    owner: Command | None = None
    own = False
    needs_rule = True
    vague = False
    unknown: str | None = None
    contained = False
    guesses: tuple[Path, ...] = ()
    guessed = False
    replaces: Path | None = None
    mode = ""
    whole = False
    resolved: ResolvedPath | None = None

    def __init__(self, text: str, names: tuple[str, ...], args: dict[str, Any]) -> None:
        self.text = text
        self.names = names
        self.args = args

    def cause(self) -> str:
        """Return a short phrase that is the same for similar subjects, so that a summary can count them."""
        return self.text

    def remark(self) -> str:
        """Return a phrase about the subject for use in a reason, such as "is outside the workspace"."""
        return ""

    def why_unmatched(self) -> str:
        """Return the phrase to use instead of `remark` when no rule matches."""
        return self.remark()

    def fact(self, name: str) -> tuple[Any, ...]:
        """Return the values of one of the kind's facts. None stands for a value that isn't known."""
        return ()

    def index_texts(self) -> Collection[str]:
        """Return the texts under which the index looks for patterns of this subject's kind."""
        return (" ",)

    def level(self) -> str | None:
        """Return the side-effect level, or None if it is unknown. Kinds with a fixed level don't use this."""
        return None


class Command(Subject):
    """One simple command. Allow rules match its `spellings`; ask and deny rules also its `aliases`."""

    kind = "shell"
    #: The name of the routine that it is, or else why it is not. `check_routine` sets one of the two.
    routine: str | None = None
    objection: Objection | None = None

    def __init__(
        self, part: Part, names: tuple[str, ...], args: dict[str, Any], resolver: PathResolver
    ) -> None:
        super().__init__(part.text, names, args)
        self.part = part
        self.resolver = resolver
        self.unknown = part.unknown
        self.needs_rule = part.needs_rule or part.unknown is not None
        self.spellings = self._spell(part.spellings or ([(None,)] if part.unknown else []))
        self.aliases = self.spellings + self._spell(part.aliases) if part.aliases else self.spellings
        self.vague = words.UNKNOWN in "".join(self.aliases)
        #: Whether it is the first on its line. Patterns for a whole line are matched against that one.
        self.leads = False
        #: Each pipeline's spelling and match results. A line's commands share it, to keep time linear.
        self.tried: dict[str, tuple[str, dict[Glob, bool]]] = {}

    def _spell(self, spellings: list[Any]) -> tuple[str, ...]:
        texts, home = list(map(words.spell, spellings)), self.resolver.home
        if home in "".join(texts):
            texts += [words.with_tilde(text, home) for text in texts]
        return tuple(dict.fromkeys(texts))

    def check_routine(self, names: Collection[str], session: Session) -> None:
        """If the command has the form of one of these routines, find out whether it is that routine."""
        routine = self.part.routine
        if routine and routine.name in names:
            self.objection = routine.objection(session)
            self.routine = None if self.objection else routine.name

    def cause(self) -> str:
        if self.part.kind == "inline":
            return "inline code"
        return self.part.name or "redirection"

    def remark(self) -> str:
        part = self.part
        return HAZARDS[part.hazard] if part.hazard else KINDS[part.kind] if part.kind != "other" else ""

    def why_unmatched(self) -> str:
        part = self.part
        if self.objection and part.kind != "discard":
            return str(self.objection)
        if part.kind in ("run", "commit") and self.fact("folder") != ("workspace",):
            return f"{self.remark()} {'outside the workspace' if part.cwd else 'in an unknown folder'}"
        return part.note if part.note and part.kind in ("other", "script") else self.remark()

    def fact(self, name: str) -> tuple[Any, ...]:
        part = self.part
        if name == "kind":
            return (part.kind,)
        if name == "hazard":
            return (part.hazard,) if part.hazard else ()
        if name == "routine":
            return (self.routine,) if self.routine else ()
        if name == CURRENT_BRANCH and part.name != "git push":
            return (part.current_branch and part.current_branch(),)
        if name in ("branch", CURRENT_BRANCH):
            return tuple(part.branches)
        try:
            return (part.cwd and self.resolver.folder(part.cwd),)
        except OSError:
            return (None,)

    def index_texts(self) -> Collection[str]:
        return self.aliases or super().index_texts()

    def level(self) -> str | None:
        if self.unknown or (self.needs_rule and self.part.level is None):
            return None
        return self.part.level or "none"

    def in_pipeline(self, glob: Glob) -> bool:
        """Whether a pattern with an operator fits a pipeline that this command is in."""
        line, texts = self.args["command"], self.part.pipelines
        if words.joins_lines(glob):
            texts = [line] if self.leads and isinstance(line, str) else []
        for text in texts:
            if text not in self.tried:
                self.tried[text] = words.spell_pipeline(text), {}
            spelt, results = self.tried[text]
            if glob not in results:
                results[glob] = words.fits_pipeline(glob, spelt)
            if results[glob]:
                return True
        return False


class Path(Subject):
    """One use of a file or folder. A path that leads through links gives one of these for each."""

    def __init__(
        self,
        text: str,
        names: tuple[str, ...],
        args: dict[str, Any],
        mode: str,
        recursive: bool,
        resolved: ResolvedPath | None,
    ) -> None:
        super().__init__(f"{mode} {text}", names, args)
        self.kind = "read" if mode in ("list", "read") else "write"
        self.mode = mode
        self.recursive = recursive
        self.resolved = resolved
        self.vague = resolved is None or resolved.sweeps
        if resolved is None and mode == "list":
            self.needs_rule = False
        elif resolved is None:
            self.unknown = "the path is known only at run time"

    def cause(self) -> str:
        return f"{self.mode} {_WHERE[self.resolved.folder] if self.resolved else 'of an unknown path'}"

    def remark(self) -> str:
        return (
            f"is {_WHERE[self.resolved.folder]}"
            if self.resolved and self.resolved.folder != "workspace"
            else ""
        )

    def fact(self, name: str) -> tuple[Any, ...]:
        if name == "folder":
            return (self.resolved and self.resolved.folder,)
        if name == "public_key":
            return (self.resolved and is_public_key(self.resolved),)
        return (self.recursive if name == "recursive" else self.mode == "delete",)

    def index_texts(self) -> Collection[str]:
        return self.resolved.texts if self.resolved else super().index_texts()


class Url(Subject):
    """One reading of a URL. `address` is None if the URL is unknown or can't be understood."""

    kind = "fetch"

    def __init__(
        self, text: str, names: tuple[str, ...], args: dict[str, Any], address: urls.Address | None
    ) -> None:
        super().__init__(f"fetch {text}", names, args)
        self.address = address
        self.vague = address is None

    def cause(self) -> str:
        return f"fetch {self.address.host if self.address else 'of an unknown address'}"

    def fact(self, name: str) -> tuple[Any, ...]:
        # An address in a command is judged with that command, which may do more than fetch it.
        is_local = self.address and not self.owner and not loopback.objection(self.args["url"])
        return ("localhost",) if is_local else ()

    def index_texts(self) -> Collection[str]:
        if self.address is None:
            return super().index_texts()
        return (f"{self.address.host} {unquote(self.address.path).lower()}",)


class TableAccess(Subject):
    """What a SQL statement does to one table. The fields are those of an `Access`."""

    kind = "sql"

    def __init__(self, access: Access, naming: Naming, names: tuple[str, ...], args: dict[str, Any]) -> None:
        self.verb, self.table, self.naming = access.verb, access.table, naming
        self.needs_rule, self.unknown = not access.implied, access.unknown
        if access.table:
            parts = (
                part if re.fullmatch(r"\w+", part) and naming.fold(part) == part else f'"{part}"'
                for part in access.table
            )
            text = f"sql {access.verb} {'.'.join(parts)}"
        elif access.unknown:
            text = "the SQL"
        else:
            text = f"sql {access.verb} of {'no' if access.table == () else 'an unknown'} table"
        super().__init__(text, names, args)

    def level(self) -> str | None:
        return None if self.unknown else "read_only" if self.verb == "read" else "workspace_write"
