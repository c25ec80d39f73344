"""From a policy file, and the files that it extends, to plain data and then to a Policy."""

from __future__ import annotations

import os
from typing import Any

from msgspec.structs import replace

from sayso._model.call import LEVELS
from sayso._model.decision import EFFECTS
from sayso._model.digest import digest
from sayso._model.errors import InputError, PolicyError
from sayso._model.values import Encoder
from sayso._policy import compiling, index, patterns, sources
from sayso._policy.document import Document, keys_of, show, suggest
from sayso._policy.policy import Policy
from sayso._policy.schema import RuleTable, Settings, TestTable, ToolTable, listed
from sayso._policy.tables import SECTIONS
from sayso._scan.record import mask_text
from sayso._text.files import decode_text, within_limit
from sayso._text.toml_lines import Key

MAX_FILES = 64
MAX_RULES = 100_000


def load_policy(path: str | os.PathLike[str]) -> Policy:
    return Policy(compile_policy(os.fspath(path)))


def load_text(text: str, path: str | os.PathLike[str] = "sayso.toml") -> Policy:
    """The policy that a file at `path` would be if it held `text`."""
    return Policy(compile_policy(os.fspath(path), text))


def compile_policy(path: str, text: str | None = None, read: dict[str, str] | None = None) -> dict[str, Any]:
    """A policy as data that `marshal` takes. `read` is filled with each file's digest, even on an error."""
    chain = _Chain(path, {} if read is None else read)
    try:
        top = chain.add_file(path, None if text is None else text.encode("utf-8", "surrogatepass"))
    except PolicyError as error:
        # It may quote the line, and goes to terminals, logs and agents.
        if (said := mask_text(str(error))) != str(error):
            error.args, error.__cause__, error.__context__ = (said,), None, None
        raise
    return {
        "path": os.path.abspath(path),
        "sources": dict(chain.sources),
        "texts": chain.texts,
        "digest": digest("\0".join(chain.texts.values()).encode()),
        "default": top.default,
        "observe": top.observe,
        "layers": [(layer.precedence == "specific", layer.members, layer.preset) for layer in chain.layers],
        "workspace": chain.workspace,
        "tools": chain.tools,
        "tests": top.tests,
        "after": tuple(sorted({text for entry in chain.entries for text in entry[3].get("after", ())})),
        "sections": chain.sections,
        "entries": chain.entries,
        "index": index.build(chain.entries),
    }


def presets() -> list[str]:
    names = os.listdir(sources.PRESETS)
    return sorted(name.removesuffix(".toml") for name in names if name.endswith(".toml"))


class _Layer:
    """One file of the chain, with the settings that it has or inherits."""

    def __init__(
        self, earlier: list[_Layer], settings: Settings, parents: list[_Layer], preset: bool
    ) -> None:
        self.number = number = len(earlier)
        self.preset = preset
        self.members: frozenset[int] = frozenset({number}).union(*(parent.members for parent in parents))
        self.settings = settings
        # In the order of reading, so that a file extended twice does not undo what came between.
        chain = [*(earlier[member].settings for member in sorted(self.members)[:-1]), settings]
        self.default = _last([each.default for each in chain])
        self.precedence = _last([each.precedence for each in chain])
        self.observe = settings.mode == "observe"
        self.tests: list[dict[str, Any]] = []


def _last(values: list[str | None]) -> str | None:
    return next((value for value in reversed(values) if value), None)


class _Chain:
    def __init__(self, path: str, read: dict[str, str]) -> None:
        self.root = os.path.dirname(os.path.abspath(path))
        self.sources = read
        self.texts: dict[str, str] = {}
        self.layers: list[_Layer] = []
        self.entries: list[Any] = []
        self.workspace: list[str] = []
        self.tools: dict[str, dict[str, Any]] = {}
        self.sections: dict[str, list[Any]] = {name: [] for name in SECTIONS}
        self._ids: dict[str, str] = {}
        self._done: dict[str, _Layer] = {}
        #: The files being read, outermost first: the name of each, by its real path.
        self._open: dict[str, str] = {}

    def add_file(self, path: str, data: bytes | None = None, preset: str | None = None) -> _Layer:
        absolute = os.path.abspath(path)
        try:
            if not preset:
                self.sources[absolute] = ""
            data = sources.read(path) if data is None else data
            if not preset:
                self.sources[absolute] = digest(data)
            text = decode_text(within_limit(data, sources.MAX_BYTES, path), path)
        except InputError as error:
            raise PolicyError(str(error)) from None
        real = os.path.realpath(path)
        if real in self._done:
            return self._done[real]
        name = preset or os.path.relpath(absolute, self.root)
        document = Document(text, path, name, preset=bool(preset))
        settings = document.convert(document.data, Settings, (), ("rule", "tool", "test", *SECTIONS))
        self._open[real] = name
        parents = [
            self._extend(document, ("extends", number), parent.strip())
            for number, parent in enumerate(listed(settings.extends))
        ]
        del self._open[real]
        layer = self._done[real] = _Layer(self.layers, settings, parents, bool(preset))
        self.layers.append(layer)
        self.texts[name if name not in self.texts else absolute] = text
        # An extended file that only observes does so for its own tables, and not for the whole policy.
        observe = layer.observe and bool(self._open)
        self._add_rules(document, settings, layer.number, observe)
        self._add_workspace(document, settings, os.path.dirname(absolute))
        self._add_tools(document)
        self._add_sections(document, observe)
        layer.tests = [_test(document, key, table) for key, table in document.tables("test", named=False)]
        return layer

    def _extend(self, document: Document, key: Key, name: str) -> _Layer:
        if len(self._done) + len(self._open) >= MAX_FILES:
            raise document.error(key, f"the policy extends more than the limit of {MAX_FILES} files")
        if name.lower() in presets():
            return self.add_file(os.path.join(sources.PRESETS, f"{name.lower()}.toml"), preset=name.lower())
        path = os.path.normpath(os.path.join(os.path.dirname(document.shown), os.path.expanduser(name)))
        if not os.path.isfile(path):
            self.sources[os.path.abspath(path)] = ""
            if "." in name or "/" in name:
                raise document.error(key, f"can't extend {show(name)}: there is no file {show(path)}")
            raise document.error(key, f"unknown preset {show(name)}; {suggest(name, presets())}")
        if os.path.realpath(path) in self._open:
            circle = " extends ".join([*self._open.values(), self._open[os.path.realpath(path)]])
            raise document.error(key, f"a file can't extend itself: {circle}")
        return self.add_file(path)

    def _add_rules(self, document: Document, settings: Settings, layer: int, observe: bool) -> None:
        first = len(self.entries)
        for effect in EFFECTS:
            try:
                parsed = compiling.parse_all(getattr(settings, effect), effect, allow=effect == "allow")
            except ValueError as error:
                raise document.error((), error) from None
            for number, pattern in enumerate(parsed):
                origin = document.origin((effect, number))
                self.entries.append(compiling.list_entry(pattern, effect, origin, layer, observe))
                self._check_size(document, (effect, number))
        for key, table in document.tables("rule", named=False):
            rule, origin = document.convert(table, RuleTable, key), document.origin(key)
            if rule.id in self._ids:
                raise document.error((*key, "id"), f"the id {show(rule.id)} is taken by {self._ids[rule.id]}")
            if rule.id:
                self._ids[rule.id] = origin
            try:
                self.entries += compiling.rule_entries(rule, origin, layer, observe)
            except ValueError as error:
                raise document.error(key, error) from None
            self._check_size(document, key)
        if document.preset:
            self.entries[first:] = map(compiling.as_catch_all, self.entries[first:])

    def _check_size(self, document: Document, key: Key) -> None:
        if len(self.entries) > MAX_RULES:
            raise document.error(key, f"the policy has more than the limit of {MAX_RULES:,} patterns")

    def _add_workspace(self, document: Document, settings: Settings, folder: str) -> None:
        for number, name in enumerate(listed(settings.workspace)):
            if not name.strip() or "*" in name or "\0" in name:
                raise document.error(("workspace", number), f"{show(name)} is not the name of a folder")
            self.workspace.append(name if name.startswith("~") else os.path.join(folder, name))

    def _add_tools(self, document: Document) -> None:
        for key, table in _tool_tables(document.tables("tool", named=True)):
            tool, name = document.convert(table, ToolTable, key), ".".join(map(str, key[1:]))
            if "*" in name:
                raise document.error(key, f"{show(name)}: a [tool] table names one tool, with no wildcard")
            # A file adds to what an extended file says of a tool, and can't take it back.
            merged = self.tools.setdefault(patterns.tool_name(name), {})
            for kind in patterns.BUILT_IN:
                arguments = listed(getattr(tool, kind))
                if any("" in argument.split(".") for argument in arguments):
                    raise document.error((*key, kind), f'"{kind}" takes the name of an argument')
                merged[kind] = tuple(dict.fromkeys([*merged.get(kind, ()), *arguments]))
            if tool.level:
                merged["level"] = max(tool.level, merged.get("level", "none"), key=LEVELS.index)
            if tool.billable:
                merged["billable"] = tool.billable

    def _add_sections(self, document: Document, observe: bool) -> None:
        for name in filter(document.data.__contains__, SECTIONS):
            section = SECTIONS[name]()
            for key, table in document.tables(name, named=section.named):
                if section.named and isinstance(table, dict) and "name" in keys_of(section.struct):
                    table = {**table, "name": key[1]}
                struct = document.convert(table, section.struct, key)
                if observe and "mode" in keys_of(section.struct):
                    struct = replace(struct, mode="observe")
                try:
                    self.sections[name].append(section.compile(struct, document.origin(key)))
                except ValueError as error:
                    raise document.error(key, error) from None


def _tool_tables(tables: list[tuple[Key, Any]]) -> list[tuple[Key, Any]]:
    """[tool.server.name] is nested to TOML, and means the tool "server.name"."""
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


def _test(document: Document, key: Key, table: Any) -> dict[str, Any]:
    test = document.convert(table, TestTable, key)
    try:
        after = tuple(pattern[0] for pattern in compiling.parse_all(test.after, "after"))
    except ValueError as error:
        raise document.error(key, error) from None
    return {
        "origin": document.origin(key),
        "tool": test.tool,
        "args": Encoder().encode(test.args),
        "scope": {
            "agent": test.agent,
            "user": test.user,
            "tenant": test.tenant,
            "roles": tuple(listed(test.roles)),
        },
        "after": after,
        "expect": test.expect,
    }
