"""Splitting the arguments of a call into subjects."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable
from typing import Any

from sayso._analysis import urls
from sayso._analysis.resolve_path import MAX_PATH, PathResolver, ResolvedPath
from sayso._analysis.shell.globs import sample_names
from sayso._analysis.shell.parts import Part
from sayso._analysis.sql.model import NAMING, not_understood
from sayso._model.errors import InputError
from sayso._model.text import install_extra, shorten
from sayso._model.values import plain
from sayso._policy.match.globs import Glob
from sayso._policy.subjects import Command, Path, Subject, TableAccess, Url

MAX_TARGETS = 10_000
MAX_SQL = 200_000


class Splitter:
    """Collects the subjects of one call in `found`. Each kind of argument has an `add_` method."""

    __slots__ = ("analyse", "args", "dialect", "found", "options", "resolver", "tool")

    def __init__(
        self,
        tool: str,
        args: dict[str, Any],
        resolver: PathResolver,
        analyse: Callable[[str], list[Part]],
        dialect: str | None,
    ) -> None:
        self.found: list[Subject] = []
        self.tool = tool
        self.args = args
        self.resolver = resolver
        self.analyse = analyse
        self.dialect = dialect
        #: The built-in tool's other arguments, such as `list`, that go with the value being added.
        self.options: dict[str, Any] = {}

    def names(self, kind: str) -> tuple[str, ...]:
        """The tool names under which an argument of this kind is judged."""
        return (kind,) if kind == self.tool else (self.tool, kind)

    def add_paths(self, kind: str, value: Any) -> None:
        for text in _texts(value):
            self._file(kind, text, self.names(kind))

    def add_urls(self, kind: str, value: Any) -> None:
        for text in _texts(value):
            self._urls(text, self.names(kind), None)

    def add_sql(self, kind: str, value: Any) -> None:
        """Add each table that the statements use. The value may be a list of texts."""
        try:
            from sayso._analysis.sql.analyser import analyse  # noqa: PLC0415
        except ImportError:
            raise InputError(f"judging SQL needs sqlglot; {install_extra('sql')}") from None
        texts = [plain(item) for item in value] if isinstance(value, list) else [value]
        if not texts or not all(isinstance(text, str) for text in texts):
            accesses = [not_understood("the argument is missing, or is not a string")]
        elif sum(map(len, texts)) + len(texts) - 1 > MAX_SQL:
            accesses = [not_understood(f"it is longer than the limit of {MAX_SQL:,} characters")]
        else:
            accesses = list(dict.fromkeys(it for text in texts for it in analyse(text, self.dialect)))
        self.found += [TableAccess(it, NAMING[self.dialect], self.names(kind), self.args) for it in accesses]

    def add_commands(self, kind: str, line: Any) -> None:
        """Add each simple command of a command line, followed by the files and addresses that it uses."""
        names = self.names(kind)
        if isinstance(line, str):
            parts = self.analyse(line)
        else:
            parts = [Part("shell", None)]
            parts[0].unknown = "the command is missing, or is not a string"
        if not parts:
            parts = [Part(shorten(line.strip(), 200), self.resolver.cwd)]
            parts[0].needs_rule, parts[0].level = False, "none"
        args = {**self.args, "command": line}
        tried: dict[str, tuple[str, dict[Glob, bool]]] = {}
        for part in parts:
            command = Command(part, names, args, self.resolver)
            command.leads, command.tried = part is parts[0], tried
            self.found.append(command)
            for access in part.accesses:
                tool = "read" if access.mode in ("list", "read") else "write"
                shown = {**self.args, "path": access.path}
                for path in self._paths(
                    access.path, access.text, (tool,), shown, access.mode, access.recursive
                ):
                    path.owner, path.own, path.whole = command, access.own, access.whole
            if part.guesses:
                command.guesses = self._guesses(command)
            for url in part.urls:
                self._urls(url, ("fetch",), command)

    def _guesses(self, command: Command) -> tuple[Path, ...]:
        """Return subjects for the files that a command might use. They are not added to `found`."""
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
            if address and address.scheme == "file":
                path = self.resolver.absolute(address.path)
                for read in self._paths(path, path, ("read",), {**args, "path": path}, "read", False):
                    read.needs_rule = False

    def _file(self, kind: str, text: str | None, names: tuple[str, ...]) -> None:
        """Add the subjects for a path that a tool takes as an argument."""
        options = self.options
        search, listing = options.get("search") is True, options.get("list") is True
        if (
            kind == "read"
            and (search or listing)
            and options is self.args
            and options.get("path") in (None, "")
        ):
            text = "."
        if kind == "write":
            mode = "delete" if options.get("delete") is True else "write"
        else:
            mode = "list" if listing and not search else "read"
        args = {**self.args, "path": text}
        # A read is partial if it searches, has a limit, or starts past the first line.
        skips = options.get("offset") not in (None, 0, 1)
        partial = search or skips or any(options.get(name) for name in ("limit", "pages"))
        # A tool may take "~" for the home folder or for a name, so a folder of that name counts too.
        spellings: list[str | None] = [self.resolver.absolute(text)] if text else []
        if text and text[0] == "~" and os.path.lexists(os.path.join(self.resolver.cwd, text.split("/")[0])):
            spellings.append(os.path.join(self.resolver.cwd, text))
        for path in spellings or [None]:
            found = self.resolver.disk.status(path) if path else None
            recursive = search or bool(found and stat.S_ISDIR(found.st_mode))
            for subject in self._paths(path, text or "an unknown path", names, args, mode, recursive):
                subject.whole = not partial
                if kind == "write" and not isinstance(options.get("delete"), bool | None):
                    subject.unknown = '"delete" is neither true nor false'
            if path and mode == "read" and options.get("glob"):
                for name in _filter_names(options["glob"]):
                    sample = name and os.path.join(path, name)
                    for subject in self._paths(
                        sample, name or "what its glob picks", names, args, mode, False
                    ):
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
        """Add and return a subject for the path as written, for each link on its way, and for its target."""
        if path is None or "\0" in path or len(path) > MAX_PATH:
            found = [Path(text, names, args, mode, recursive, None)]
        else:
            try:
                targets, blocked = self.resolver.resolve(path, mode, recursive), False
            except OSError:
                targets = [ResolvedPath(self.resolver, os.path.normpath(path), mode, recursive, False)]
                blocked = True
            found = []
            for resolved in targets:
                shown = f"{text} ({resolved.path})" if found else text
                found.append(Path(shown, names, args, mode, recursive, resolved))
                if (
                    mode in ("write", "delete")
                    and resolved.status
                    and not stat.S_ISDIR(resolved.status.st_mode)
                ):
                    found[-1].replaces = Path(shown, ("read",), args, "read", False, resolved)
            disk = self.resolver.disk
            blocked = blocked or (bool(disk.failed) and any(disk.failed_on(it.path) for it in targets))
            if blocked and mode != "list":
                found[0].unknown = "a folder or link on its way can't be read"
        self.found += found
        return found


def _texts(value: Any) -> list[str | None]:
    """Return the paths or addresses in an argument, which may be a list. One that isn't text is None."""
    values = [plain(item) for item in value] or [None] if isinstance(value, list) else [value]
    if len(values) > MAX_TARGETS:
        raise InputError(f"the call names more than the limit of {MAX_TARGETS:,} paths or addresses")
    return [os.fsdecode(item) if isinstance(item, str | bytes) else None for item in values]


def _filter_names(filters: Any) -> list[str | None]:
    """Return sample file names for a search's filters, with None for a filter that isn't understood."""
    found: list[str | None] = []
    for text in _texts(filters):
        names = None if text is None else sample_names(text)
        found += [None] if names is None else names
    return found
