"""Reading a policy file and the files that it extends, and compiling them."""

from __future__ import annotations

import os
from typing import Any, TypeVar, get_args

from msgspec.structs import replace

from sayso._analysis.resolve_path import HOME, ROOT
from sayso._model.call import LEVELS, Scope
from sayso._model.digest import digest
from sayso._model.errors import InputError, PolicyError
from sayso._model.values import Encoder
from sayso._policy import patterns, sources
from sayso._policy.compiled import CompiledPolicy, PolicyTest, Tool
from sayso._policy.document import Document, keys_of, show, suggest
from sayso._policy.kinds import KINDS
from sayso._policy.load.rules import as_catch_all, compile_item, compile_table, parse_all
from sayso._policy.match.index import RuleIndex
from sayso._policy.match.paths import PathPattern
from sayso._policy.match.rules import CompiledRule
from sayso._policy.policy import Policy
from sayso._policy.precedence import Layer
from sayso._policy.schema import Effect, RuleTable, Settings, TestTable, ToolTable, listed
from sayso._policy.tables import SECTIONS
from sayso._scan.record import mask_text
from sayso._text.files import decode_text, within_limit
from sayso._text.toml_lines import Key

T = TypeVar("T")

MAX_FILES = 64
MAX_RULES = 100_000


def load_policy(path: str | os.PathLike[str]) -> Policy:
    return Policy(compile_policy(os.fspath(path)))


def load_text(text: str, path: str | os.PathLike[str] = "sayso.toml") -> Policy:
    """Load a policy from `text`, as if it were the file at `path`."""
    return Policy(compile_policy(os.fspath(path), text))


def compile_policy(path: str, text: str | None = None, read: dict[str, str] | None = None) -> CompiledPolicy:
    """Compile the policy at `path`, or `text` as if it were that file.

    `read` is filled with each file's digest even on an error, so that a caller can wait for an edit.
    """
    loader = _Loader(path, {} if read is None else read)
    try:
        top = loader.add_file(path, None if text is None else text.encode("utf-8", "surrogatepass"))
    except PolicyError as error:
        # Mask secrets: the message may quote a line of the file, and it goes to terminals, logs and agents.
        if (said := mask_text(str(error))) != str(error):
            error.args, error.__cause__, error.__context__ = (said,), None, None
        raise
    paths = [compiled.pattern for compiled in loader.rules if isinstance(compiled.pattern, PathPattern)]
    return CompiledPolicy(
        path=os.path.abspath(path),
        sources=dict(loader.sources),
        texts=loader.texts,
        digest=digest("\0".join(loader.texts.values()).encode()),
        default=top.default,
        observe=top.observe,
        layers=[Layer(file.precedence == "specific", file.members, file.preset) for file in loader.layers],
        workspace=loader.workspace,
        tools=loader.tools,
        tests=top.tests,
        after=tuple(sorted({text for compiled in loader.rules for text in compiled.terms.after})),
        sections=loader.sections,
        index=RuleIndex(loader.rules),
        path_starts=sorted({(it.anchor, it.literal_start()) for it in paths if it.anchor in (HOME, ROOT)}),
    )


def presets() -> list[str]:
    names = os.listdir(sources.PRESETS)
    return sorted(name.removesuffix(".toml") for name in names if name.endswith(".toml"))


class _File:
    """One file of a policy, with the settings that it has or inherits."""

    def __init__(self, earlier: list[_File], settings: Settings, parents: list[_File], preset: bool) -> None:
        self.number = number = len(earlier)
        self.preset = preset
        self.members: frozenset[int] = frozenset({number}).union(*(parent.members for parent in parents))
        self.settings = settings
        # Take settings in the order of reading, so that a file extended twice doesn't undo one in between.
        inherited = [*(earlier[member].settings for member in sorted(self.members)[:-1]), settings]
        self.default: Effect | None = _last([each.default for each in inherited])
        self.precedence = _last([each.precedence for each in inherited])
        self.observe = settings.mode == "observe"
        self.tests: list[PolicyTest] = []


def _last(values: list[T | None]) -> T | None:
    """Return the last value that is set."""
    return next((value for value in reversed(values) if value), None)


class _Loader:
    """Reads a file and all that it extends, and collects their rules and tables in that order."""

    def __init__(self, path: str, read: dict[str, str]) -> None:
        self.root = os.path.dirname(os.path.abspath(path))
        self.sources = read
        self.texts: dict[str, str] = {}
        self.layers: list[_File] = []
        self.rules: list[CompiledRule] = []
        self.workspace: list[str] = []
        self.tools: dict[str, Tool] = {}
        self.sections: dict[str, list[Any]] = {name: [] for name in SECTIONS}
        self._ids: dict[str, str] = {}
        self._done: dict[str, _File] = {}
        #: The files being read, outermost first: the name of each, by its real path.
        self._open: dict[str, str] = {}

    def add_file(self, path: str, data: bytes | None = None, preset: str | None = None) -> _File:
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
        layer = self._done[real] = _File(self.layers, settings, parents, bool(preset))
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

    def _extend(self, document: Document, key: Key, name: str) -> _File:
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
        first = len(self.rules)
        for effect in get_args(Effect):
            try:
                parsed = parse_all(getattr(settings, effect), effect, allow=effect == "allow")
            except ValueError as error:
                raise document.error((), error) from None
            for number, pattern in enumerate(parsed):
                origin = document.origin((effect, number))
                self.rules.append(compile_item(pattern, effect, origin, layer, observe))
                self._check_size(document, (effect, number))
        for key, table in document.tables("rule", named=False):
            rule, origin = document.convert(table, RuleTable, key), document.origin(key)
            if rule.id in self._ids:
                raise document.error((*key, "id"), f"the id {show(rule.id)} is taken by {self._ids[rule.id]}")
            if rule.id:
                self._ids[rule.id] = origin
            try:
                self.rules += compile_table(rule, origin, layer, observe)
            except ValueError as error:
                raise document.error(key, error) from None
            self._check_size(document, key)
        if document.preset:
            self.rules[first:] = map(as_catch_all, self.rules[first:])

    def _check_size(self, document: Document, key: Key) -> None:
        if len(self.rules) > MAX_RULES:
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
            merged = self.tools.setdefault(patterns.tool_name(name), Tool())
            for kind in KINDS:
                arguments = listed(getattr(tool, kind))
                if any("" in argument.split(".") for argument in arguments):
                    raise document.error((*key, kind), f'"{kind}" takes the name of an argument')
                merged.arguments[kind] = tuple(dict.fromkeys([*merged.arguments.get(kind, ()), *arguments]))
            if tool.level:
                merged.level = max(tool.level, merged.level or "none", key=LEVELS.index)
            if tool.billable:
                merged.billable = tool.billable

    def _add_sections(self, document: Document, observe: bool) -> None:
        for name in filter(document.data.__contains__, SECTIONS):
            section = SECTIONS[name]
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


def _test(document: Document, key: Key, table: Any) -> PolicyTest:
    test = document.convert(table, TestTable, key)
    try:
        after = tuple(pattern.text for pattern in parse_all(test.after, "after"))
    except ValueError as error:
        raise document.error(key, error) from None
    scope = Scope(agent=test.agent, user=test.user, tenant=test.tenant, roles=tuple(listed(test.roles)))
    return PolicyTest(document.origin(key), test.tool, Encoder().encode(test.args), scope, after, test.expect)
