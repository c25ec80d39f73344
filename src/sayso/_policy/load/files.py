"""Reading one policy file and the files that it extends, and compiling each of them by itself.

What a file says becomes a list of entries. `merge.py` makes one policy of the entries of all the files.
"""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any, NamedTuple, get_args

from msgspec.structs import replace

from sayso._model.call import Scope
from sayso._model.decision import Effect
from sayso._model.digest import digest
from sayso._model.errors import InputError, PolicyError
from sayso._model.values import Encoder
from sayso._policy import patterns, sources
from sayso._policy.compiled import PolicyTest, Tool
from sayso._policy.document import Document, keys_of, show, suggest
from sayso._policy.kinds import KINDS
from sayso._policy.load.origins import compile_origin
from sayso._policy.load.rules import as_catch_all, compile_item, compile_table, parse_all
from sayso._policy.match.rules import CompiledRule
from sayso._policy.schema import OriginTable, RuleTable, Settings, TestTable, ToolTable, listed
from sayso._policy.servers import SERVERS
from sayso._policy.tables import SECTIONS
from sayso._text.files import decode_text, within_limit
from sayso._text.toml_lines import Key

MAX_FILES = 64
MAX_RULES = 100_000


def presets() -> list[str]:
    names = os.listdir(sources.PRESETS)
    return sorted(name.removesuffix(".toml") for name in names if name.endswith(".toml"))


class Entry(NamedTuple):
    """One setting, table or item of a list: its top-level key, and its value as compiled and as written."""

    key: str
    value: Any
    written: Any
    origin: str


@dataclass
class File:
    """One file of a policy. `members` has its own number and those of all the files that it extends."""

    number: int
    members: frozenset[int]
    preset: bool
    #: The name by which the origins of its entries call it.
    name: str
    text: str
    settings: Settings
    entries: list[Entry] = field(default_factory=list)


class Source:
    """Where a policy's texts come from. This one reads them from disk, and notes each file's digest.

    A file has a `path` on disk and a `key`: its path as `extends` leads to it from the first file's folder.
    """

    def __init__(self, digests: dict[str, str]) -> None:
        self.digests = digests

    def admits(self, path: str, key: str) -> bool:
        """Whether the file is to be read at all. If not, the policy goes without it."""
        return True

    def exists(self, path: str, key: str) -> bool:
        if not (found := os.path.isfile(path)):
            self.digests[os.path.abspath(path)] = ""
        return found

    def identity(self, path: str) -> str:
        """Return what is the same for all the paths of one file."""
        return os.path.realpath(path)

    def read(self, path: str, key: str) -> str:
        self.digests[os.path.abspath(path)] = ""
        return self.decode(sources.read(path), path)

    def decode(self, data: bytes, path: str) -> str:
        self.digests[os.path.abspath(path)] = digest(data)
        return decode_text(within_limit(data, sources.MAX_BYTES, path), path)


class Reader:
    """Reads a file and all that it extends. `files` has each after those that it extends.

    root         The first file's folder.
    layer        The name of the layer, which then leads each origin.
    first        The number to give the first file.
    is_overlaid  Whether another layer lies under this one, and so has the last word on `mode`.
    """

    def __init__(
        self, source: Source, root: str, layer: str = "", first: int = 0, *, is_overlaid: bool = False
    ) -> None:
        self.files: list[File] = []
        #: The text of each file by its key. Presets are not among them.
        self.texts: dict[str, str] = {}
        self._source, self._root, self._layer = source, root, layer
        self._first, self._is_overlaid = first, is_overlaid
        self._rules = 0
        self._ids: dict[str, str] = {}
        self._done: dict[str, File] = {}
        #: The files being read, outermost first: the name of each, by its identity.
        self._open: dict[str, str] = {}

    def read(self, path: str, data: bytes | None = None) -> list[File]:
        """Read the file at `path`, or `data` as if it were that file. Raises PolicyError."""
        try:
            text = None if data is None else self._source.decode(data, path)
            self._add_file(path, os.path.basename(path), text)
        except PolicyError:
            raise
        except InputError as error:
            raise PolicyError(str(error)) from None
        return self.files

    def _add_file(self, path: str, key: str, text: str | None = None, preset: str | None = None) -> File:
        if preset:
            text = decode_text(sources.read(path), path)
        elif text is None:
            text = self._source.read(path, key)
        identity = self._source.identity(path)
        if identity in self._done:
            if not preset:
                self.texts.setdefault(key, "")
            return self._done[identity]
        if not preset:
            self.texts[key] = text
        name = preset or os.path.relpath(os.path.abspath(path), self._root)
        document = Document(text, path, name, preset=bool(preset), layer=self._layer)
        settings = document.convert(
            document.data, Settings, (), ("rule", "origin", "tool", "test", *SECTIONS)
        )
        self._open[identity] = name
        parents = [
            self._extend(document, key, ("extends", number), parent.strip())
            for number, parent in enumerate(listed(settings.extends))
        ]
        del self._open[identity]
        number = self._first + len(self.files)
        members = frozenset({number}).union(*(parent.members for parent in parents if parent))
        file = self._done[identity] = File(number, members, bool(preset), name, text, settings)
        self.files.append(file)
        # A file that is extended or overlaid observes its own tables only, and not the whole policy.
        observe = settings.mode == "observe" and (bool(self._open) or self._is_overlaid)
        file.entries = [
            *self._settings(document, settings, observe),
            *self._rules_of(document, settings, number, observe),
            *self._origins(document, observe),
            *_workspace(document, settings, os.path.dirname(os.path.abspath(path))),
            *_tools(document),
            *self._sections(document, observe),
            *(_test(document, at, table) for at, table in document.tables("test", named=False)),
        ]
        return file

    def _extend(self, document: Document, own_key: str, at: Key, name: str) -> File | None:
        if len(self._done) + len(self._open) >= MAX_FILES:
            raise document.error(at, f"the policy extends more than the limit of {MAX_FILES} files")
        if (preset := name.lower()) in presets():
            return self._add_file(os.path.join(sources.PRESETS, f"{preset}.toml"), preset, preset=preset)
        path, key = (
            os.path.normpath(os.path.join(os.path.dirname(start), os.path.expanduser(name)))
            for start in (document.shown, own_key)
        )
        names_file = "." in name or "/" in name
        if (names_file or os.path.isfile(path)) and not self._source.admits(path, key):
            return None
        if not self._source.exists(path, key):
            if names_file:
                raise document.error(at, f"can't extend {show(name)}: there is no file {show(path)}")
            raise document.error(at, f"unknown preset {show(name)}; {suggest(name, presets())}")
        if (identity := self._source.identity(path)) in self._open:
            circle = " extends ".join([*self._open.values(), self._open[identity]])
            raise document.error(at, f"a file can't extend itself: {circle}")
        return self._add_file(path, key)

    def _settings(self, document: Document, settings: Settings, observe: bool) -> list[Entry]:
        if settings.sandbox and settings.sandbox.required and settings.sandbox.enabled is False:
            raise document.error(("sandbox",), "the sandbox can't be required and also turned off")
        given: list[str] = [
            key for key in ("default", "precedence", "locked", "undo", "sandbox") if key in document.data
        ]
        if not observe and (settings.locked or ("mode" in document.data and not self._open)):
            given.append("mode")
        if settings.name is not None and not (settings.name.strip() and settings.name.isprintable()):
            raise document.error(("name",), f"the name {show(settings.name)} can't be used; choose another")
        # A file that many policies share must not make them share their standing approvals.
        if settings.name and not self._open and self._layer in ("", "project", "local"):
            given.append("name")
        values = {key: getattr(settings, key) for key in given}
        return [Entry(key, value, value, document.origin((key,))) for key, value in values.items()]

    def _rules_of(self, document: Document, settings: Settings, file: int, observe: bool) -> list[Entry]:
        entries = []

        def add(at: Key, rules: list[CompiledRule], written: Any) -> None:
            self._rules += len(rules)
            if self._rules > MAX_RULES:
                raise document.error(at, f"the policy has more than the limit of {MAX_RULES:,} patterns")
            rules = list(map(as_catch_all, rules)) if document.preset else rules
            entries.append(Entry("rule", rules, written, rules[0].rule.origin))

        for effect in get_args(Effect):
            try:
                parsed = parse_all(getattr(settings, effect), effect, allow=effect == "allow")
            except ValueError as error:
                raise document.error((), error) from None
            for number, pattern in enumerate(parsed):
                compiled = compile_item(pattern, effect, document.origin((effect, number)), file, observe)
                add((effect, number), [compiled], {"match": pattern.text, "effect": effect})
        for at, table in document.tables("rule", named=False):
            rule, origin = document.convert(table, RuleTable, at), document.origin(at)
            self._take_id(document, at, rule.id)
            try:
                rules = compile_table(rule, origin, file, observe)
            except ValueError as error:
                raise document.error(at, error) from None
            add(at, rules, table)
        return entries

    def _origins(self, document: Document, observe: bool) -> list[Entry]:
        entries = []
        for at, table in document.tables("origin", named=False):
            given, origin = document.convert(table, OriginTable, at), document.origin(at)
            self._take_id(document, at, given.id)
            try:
                entries.append(Entry("origin", compile_origin(given, origin, observe), table, origin))
            except ValueError as error:
                raise document.error(at, error) from None
        return entries

    def _take_id(self, document: Document, at: Key, id: str | None) -> None:
        """Standing approvals name a rule or an origin by its id, so no two may have the same."""
        if id in self._ids:
            raise document.error((*at, "id"), f"the id {show(id)} is taken by {self._ids[id]}")
        if id:
            self._ids[id] = document.origin(at)

    def _sections(self, document: Document, observe: bool) -> list[Entry]:
        entries = []
        for name in filter(document.data.__contains__, SECTIONS):
            section = SECTIONS[name]
            for at, table in document.tables(name, named=section.named):
                if section.named and isinstance(table, dict) and "name" in keys_of(section.struct):
                    table = {**table, "name": at[1]}
                struct = document.convert(table, section.struct, at)
                if observe and "mode" in keys_of(section.struct):
                    struct = replace(struct, mode="observe")
                try:
                    value = section.compile(struct, document.origin(at))
                except ValueError as error:
                    raise document.error(at, error) from None
                # Otherwise a project could supply the script that the user's own policy names.
                if self._layer and "folder" in getattr(value, "_fields", ()):
                    value = value._replace(folder=self._root)
                entries.append(Entry(name, value, table, document.origin(at)))
        return entries


def _workspace(document: Document, settings: Settings, folder: str) -> list[Entry]:
    entries = []
    for number, name in enumerate(listed(settings.workspace)):
        if not name.strip() or "*" in name or "\0" in name:
            raise document.error(("workspace", number), f"{show(name)} is not the name of a folder")
        path = name if name.startswith("~") else os.path.join(folder, name)
        entries.append(Entry("workspace", path, name, document.origin(("workspace", number))))
    return entries


def _tools(document: Document) -> list[Entry]:
    entries = []
    for at, table in _tool_tables(document.tables("tool", named=True)):
        given, name = document.convert(table, ToolTable, at), ".".join(map(str, at[1:]))
        if "*" in name:
            raise document.error(at, f"{show(name)}: a [tool] table names one tool, with no wildcard")
        arguments = {kind: tuple(listed(getattr(given, kind))) for kind in KINDS}
        for kind, names in arguments.items():
            if any("" in argument.split(".") for argument in names):
                raise document.error((*at, kind), f'"{kind}" takes the name of an argument')
        if given.dialect and not given.sql:
            raise document.error((*at, "dialect"), '"dialect" goes with "sql", which names the argument')
        tools = {name: Tool(arguments, given.level, given.billable, given.dialect, record=given.record)}
        if given.server:
            if len(table) > 1:
                raise document.error(at, f'"server" stands alone; put other keys in [tool."{name}.TOOL"]')
            tools = {f"{name}.{it}": Tool(ready=((given.server, it),)) for it in SERVERS[given.server]}
        for each, tool in tools.items():
            entries.append(
                Entry("tool", (patterns.tool_name(each), tool), (name, table), document.origin(at))
            )
    return entries


def _tool_tables(tables: list[tuple[Key, Any]]) -> list[tuple[Key, Any]]:
    """Flatten the [tool] tables. TOML reads [tool.server.name] as nested, but it means "server.name"."""
    found = []
    for key, table in tables:
        inner = (
            {name: item for name, item in table.items() if isinstance(item, dict)}
            if isinstance(table, dict)
            else {}
        )
        if not inner:
            found.append((key, table))
        elif len(inner) < len(table):
            found.append((key, {name: item for name, item in table.items() if name not in inner}))
        found += _tool_tables([((*key, name), item) for name, item in inner.items()])
    return found


def _test(document: Document, at: Key, table: Any) -> Entry:
    test, origin = document.convert(table, TestTable, at), document.origin(at)
    try:
        after = tuple(pattern.text for pattern in parse_all(test.after, "after"))
        parse_all(list(test.results), "results")
    except ValueError as error:
        raise document.error(at, error) from None
    scope = Scope(agent=test.agent, user=test.user, tenant=test.tenant, roles=tuple(listed(test.roles)))
    compiled = PolicyTest(
        origin, test.tool, Encoder().encode(test.args), scope, after, test.expect, test.prompt, test.results
    )
    return Entry("test", compiled, table, origin)
