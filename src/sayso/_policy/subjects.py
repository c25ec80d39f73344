"""Subjects: the parts of a call that are judged one by one."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any
from urllib.parse import unquote

from sayso._analysis import urls
from sayso._analysis.resolve_path import PathResolver, ResolvedPath
from sayso._analysis.shell.parts import HAZARDS, KINDS, Part
from sayso._policy.match import words
from sayso._policy.match.globs import Glob

_WHERE = {"workspace": "in the workspace", "temp": "in the temp folder", "outside": "outside the workspace"}


class Subject:
    """A tool call as a whole, and the base of the finer subjects.

    names      The tool names that it is judged under.
    owner      For a file or address in a command, the command.
    own        Whether the owner's allow extends to it.
    needs_rule False where only ask and deny rules matter.
    vague      Set where the index can't find all ask and deny rules that may match.
    unknown    Why it can't be known before it runs.
    guesses    For a command, the files that it may use. They are `guessed`, and no subjects of the call.
    """

    kind = "tool"
    owner: Command | None = None
    own = False
    needs_rule = True
    vague = False
    unknown: str | None = None
    guesses: tuple[Path, ...] = ()
    guessed = False
    mode = ""
    whole = False
    resolved: ResolvedPath | None = None

    def __init__(self, text: str, names: tuple[str, ...], args: dict[str, Any]) -> None:
        self.text = text
        self.names = names
        self.args = args

    def cause(self) -> str:
        return self.text

    def remark(self) -> str:
        """What a reason can add to the subject's text."""
        return ""

    def why_unmatched(self) -> str:
        """What a reason can add where no rule matches."""
        return self.remark()

    def fact(self, name: str) -> tuple[Any, ...]:
        return ()

    def index_texts(self) -> Collection[str]:
        """The texts under which the index looks for patterns of this subject's kind."""
        return (" ",)

    def level(self) -> str | None:
        """The side-effect level, for a kind that has no fixed one. None if it isn't known."""
        return None


class Command(Subject):
    kind = "shell"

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
        #: The first command of a line carries the patterns that match the line as a whole.
        self.leads = False
        #: Each pipeline as spelt, and what patterns made of it. Shared along the line, to stay linear.
        self.tried: dict[str, tuple[str, dict[Glob, bool]]] = {}

    def _spell(self, spellings: list[Any]) -> tuple[str, ...]:
        texts, home = list(map(words.spell, spellings)), self.resolver.home
        if home in "".join(texts):
            texts += [words.with_tilde(text, home) for text in texts]
        return tuple(dict.fromkeys(texts))

    def cause(self) -> str:
        if self.part.kind == "inline":
            return "inline code"
        return self.part.name or "redirection"

    def remark(self) -> str:
        part = self.part
        return HAZARDS[part.hazard] if part.hazard else KINDS[part.kind] if part.kind != "other" else ""

    def why_unmatched(self) -> str:
        part = self.part
        if part.kind in ("run", "commit") and self.fact("folder") != ("workspace",):
            return f"{self.remark()} {'outside the workspace' if part.cwd else 'in an unknown folder'}"
        return part.note if part.note and part.kind in ("other", "script") else self.remark()

    def fact(self, name: str) -> tuple[Any, ...]:
        part = self.part
        if name == "kind":
            return (part.kind,)
        if name == "hazard":
            return (part.hazard,) if part.hazard else ()
        if name == "branch":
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
        return (self.recursive if name == "recursive" else self.mode == "delete",)

    def index_texts(self) -> Collection[str]:
        return self.resolved.texts if self.resolved else super().index_texts()


class Url(Subject):
    kind = "fetch"

    def __init__(
        self, text: str, names: tuple[str, ...], args: dict[str, Any], address: urls.Address | None
    ) -> None:
        super().__init__(f"fetch {text}", names, args)
        self.address = address
        self.vague = address is None

    def cause(self) -> str:
        return f"fetch {self.address.host if self.address else 'of an unknown address'}"

    def index_texts(self) -> Collection[str]:
        if self.address is None:
            return super().index_texts()
        return (f"{self.address.host} {unquote(self.address.path).lower()}",)
