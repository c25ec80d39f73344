"""A call, split into the things that are judged one by one."""

from __future__ import annotations

import os
import stat

from sayso._analysis.shell.parts import HAZARDS, KINDS, Part
from sayso._model.errors import InputError
from sayso._model.text import shorten
from sayso._model.values import plain
from sayso._policy import urls, words
from sayso._policy.places import MAX_PATH, Place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from sayso._policy.globs import Glob
    from sayso._policy.places import Ground

MAX_TARGETS = 10_000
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
    place: Place | None = None
    address: urls.Address | None = None
    spellings: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()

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

    def in_pipeline(self, glob: Glob) -> bool:
        return False


class Command(Subject):
    kind = "shell"

    def __init__(self, part: Part, names: tuple[str, ...], args: dict[str, Any], ground: Ground) -> None:
        super().__init__(part.text, names, args)
        self.part = part
        self.ground = ground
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
        texts, home = list(map(words.spell, spellings)), self.ground.home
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
            return (part.cwd and self.ground.folder(part.cwd),)
        except OSError:
            return (None,)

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
        place: Place | None,
    ) -> None:
        super().__init__(f"{mode} {text}", names, args)
        self.kind = "read" if mode in ("list", "read") else "write"
        self.mode = mode
        self.recursive = recursive
        self.place = place
        self.vague = place is None or place.sweeps
        if place is None and mode == "list":
            self.needs_rule = False
        elif place is None:
            self.unknown = "the path is known only at run time"

    def cause(self) -> str:
        return f"{self.mode} {_WHERE[self.place.folder] if self.place else 'of an unknown path'}"

    def remark(self) -> str:
        return f"is {_WHERE[self.place.folder]}" if self.place and self.place.folder != "workspace" else ""

    def fact(self, name: str) -> tuple[Any, ...]:
        if name == "folder":
            return (self.place and self.place.folder,)
        return (self.recursive if name == "recursive" else self.mode == "delete",)


class Url(Subject):
    kind = "fetch"

    def __init__(
        self, text: str, names: tuple[str, ...], args: dict[str, Any], address: urls.Address | None
    ) -> None:
        super().__init__(f"fetch {text}", names, args)
        self.address = address
        self.vague = address is None

    def cause(self) -> str:
        return f"fetch {self.address[1] if self.address else 'of an unknown address'}"


class Splitter:
    """Gathers the subjects of one call."""

    __slots__ = ("found", "tool", "args", "ground", "analyse")

    def __init__(
        self, tool: str, args: dict[str, Any], ground: Ground, analyse: Callable[[str], list[Part]]
    ) -> None:
        self.found: list[Subject] = []
        self.tool = tool
        self.args = args
        self.ground = ground
        self.analyse = analyse

    def add(self, kind: str, value: Any) -> None:
        """Add what an argument names, as the built-in tool `kind` would take it."""
        names = (kind,) if kind == self.tool else (self.tool, kind)
        if kind == "shell":
            self._commands(value, names)
            return
        values = [plain(item) for item in value] or [None] if isinstance(value, list) else [value]
        if len(values) > MAX_TARGETS:
            raise InputError(f"the call names more than the limit of {MAX_TARGETS:,} paths or addresses")
        for item in values:
            text = os.fsdecode(item) if isinstance(item, str | bytes) else None
            if kind == "fetch":
                self._urls(text, names, None)
            else:
                self._file(kind, text, names)

    def _commands(self, line: Any, names: tuple[str, ...]) -> None:
        if isinstance(line, str):
            parts = self.analyse(line)
        else:
            parts = [Part("shell", None)]
            parts[0].unknown = "the command is missing, or is not a string"
        if not parts:
            parts = [Part(shorten(line.strip(), 200), self.ground.cwd)]
            parts[0].needs_rule, parts[0].level = False, "none"
        args = {**self.args, "command": line}
        tried: dict[str, tuple[str, dict[Glob, bool]]] = {}
        for part in parts:
            command = Command(part, names, args, self.ground)
            command.leads, command.tried = part is parts[0], tried
            self.found.append(command)
            for access in part.accesses:
                kind = "read" if access.mode in ("list", "read") else "write"
                shown = {**self.args, "path": access.path}
                for path in self._paths(
                    access.path, access.text, (kind,), shown, access.mode, access.recursive
                ):
                    path.owner, path.own, path.whole = command, access.own, access.whole
            if part.guesses:
                command.guesses = self._guesses(command)
            for url in part.urls:
                self._urls(url, ("fetch",), command)

    def _guesses(self, command: Command) -> tuple[Path, ...]:
        start, guesses = len(self.found), []
        for guess in command.part.guesses:
            args = {**self.args, "path": guess.path}
            for path in self._paths(guess.path, guess.text, (guess.mode,), args, guess.mode, False):
                path.owner, path.own, path.guessed = command, True, True
                guesses.append(path)
        del self.found[start:]
        return tuple(guesses)

    def _urls(self, url: str | None, names: tuple[str, ...], owner: Command | None) -> None:
        args = {**self.args, "url": url}
        for address in urls.readings(url) if url else [None]:
            subject = Url(url or "an unknown address", names, args, address)
            subject.owner, subject.own = owner, owner is not None
            self.found.append(subject)
            if address and address[0] == "file":
                path = self.ground.absolute(address[3])
                for read in self._paths(path, path, ("read",), {**args, "path": path}, "read", False):
                    read.needs_rule = False

    def _file(self, kind: str, text: str | None, names: tuple[str, ...]) -> None:
        # Only the built-in tools' other arguments have a known meaning.
        options = self.args if kind == self.tool else {}
        search, listing = options.get("search") is True, options.get("list") is True
        if kind == "read" and (search or listing) and options.get("path") in (None, ""):
            text = "."
        if kind == "write":
            mode = "delete" if options.get("delete") is True else "write"
        else:
            mode = "list" if listing and not search else "read"
        args = {**self.args, "path": text}
        # An offset past the first line leaves something out, too.
        skips = options.get("offset") not in (None, 0, 1)
        partial = search or skips or any(options.get(name) for name in ("limit", "pages"))
        # A tool may take "~" for the home folder or for a name, so a folder of that name counts too.
        spellings: list[str | None] = [self.ground.absolute(text)] if text else []
        if text and text[0] == "~" and os.path.lexists(os.path.join(self.ground.cwd, text.split("/")[0])):
            spellings.append(os.path.join(self.ground.cwd, text))
        for path in spellings or [None]:
            found = self.ground.disk.status(path) if path else None
            recursive = search or bool(found and stat.S_ISDIR(found.st_mode))
            for subject in self._paths(path, text or "an unknown path", names, args, mode, recursive):
                subject.whole = not partial
            if path and mode == "read" and isinstance(options.get("glob"), str):
                for name in _aims(options["glob"]):
                    for subject in self._paths(os.path.join(path, name), name, names, args, mode, False):
                        subject.needs_rule = False

    def _paths(
        self,
        path: str | None,
        text: str,
        names: tuple[str, ...],
        args: dict[str, Any],
        mode: str,
        recursive: bool,
    ) -> list[Path]:
        if path is None or "\0" in path or len(path) > MAX_PATH:
            found = [Path(text, names, args, mode, recursive, None)]
        else:
            try:
                places, blocked = self.ground.places(path, mode, recursive), False
            except OSError:
                places, blocked = [Place(self.ground, os.path.normpath(path), mode, recursive, False)], True
            found = [
                Path(
                    text if place is places[0] else f"{text} ({place.path})",
                    names,
                    args,
                    mode,
                    recursive,
                    place,
                )
                for place in places
            ]
            if blocked and mode != "list":
                found[0].unknown = "a link on its way can't be read"
        self.found += found
        return found


def _aims(glob: str) -> list[str]:
    """The file names that a search's filter aims at: `*.pem` and `.env*` pick out files that rules name."""
    choices = [glob]
    for _ in range(4):
        expanded = []
        for choice in choices:
            start, _, rest = choice.partition("{")
            inner, closed, end = rest.partition("}")
            expanded += [start + option + end for option in inner.split(",")] if closed else [choice]
        choices = expanded[:256]
    names = [
        name.lstrip("/") for choice in choices for name in choice.replace(",", " ").split() if name[0] != "!"
    ]
    bare = [name.replace("**/", "").replace("*", "") for name in names]
    return [name for name in dict.fromkeys(names + bare) if name][:512]
