"""What known programs do: the files in programs/, compiled to plain data. docs/shell.md has the format."""

from __future__ import annotations

import marshal
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    #: Each entry is packed by itself, so that a process unpacks only those that its command uses.
    Programs = dict[str, bytes]

#: Each key that lists flags, with the roles of the values that those flags take.
_FLAG_KEYS = {
    "switches": "",
    "attached": "attached",
    "values": "text",
    "pairs": "text text",
    "reads": "read",
    "named_reads": "text read",
    "writes": "write",
    "sources": "source",
    "selects": "select",
    "filters": "filter",
    "runs": "command",
    "folder": "folder",
    "repository": "repository",
    "settings": "setting",
    "modules": "module",
    "clears": "scratch",
    "configs": "config",
    "class_paths": "class_path",
    "linker_flags": "linker_flags",
    "reports": "report",
    "plugins": "plugin",
    "overrides": "override",
    "named_tasks": "task",
}


class Entry:
    """One program or subcommand."""

    kind = "other"
    level: str | None = None
    hazard: str | None = None
    operands = ""
    default = ""
    flags: dict[str, str]
    modes: dict[str, dict[str, Any]]
    open = False
    style = "getopt"
    recursive = False
    needs_rule = True
    wraps = -1
    provides = ""
    package = ""
    local = False
    forwards = False
    leading = ""
    tasks = ""
    output = "text"
    special = ""
    has_subcommands = False

    def __init__(self, fields: dict[str, Any]) -> None:
        self.__dict__ = fields


_entries: dict[bytes, Entry] = {}
_lists: dict[bytes, dict[str, frozenset[str]]] = {}


def find(programs: Programs, name: str) -> Entry | None:
    packed = programs.get(name)
    if packed is None or name[0] == "=":
        return None
    entry = _entries.get(packed)
    if entry is None:
        entry = _entries[packed] = Entry(marshal.loads(packed))
    return entry


def lists(programs: Programs, topic: str) -> dict[str, frozenset[str]]:
    """The word lists of one table of lists.toml."""
    packed = programs["=" + topic]
    found = _lists.get(packed)
    if found is None:
        found = _lists[packed] = {k: frozenset(v.split()) for k, v in marshal.loads(packed).items()}
    return found


def files() -> list[str]:
    folder = os.path.join(os.path.dirname(__file__), "programs")
    return [os.path.join(folder, name) for name in sorted(os.listdir(folder)) if name.endswith(".toml")]


def load() -> Programs:
    import tomllib

    tables: dict[str, dict[str, Any]] = {}
    for path in files():
        with open(path, "rb") as file:
            document = tomllib.load(file)
        package = document.pop("package", "")
        for key, table in document.items():
            if key in tables:
                raise ValueError(f"{path}: [{key}] is defined twice")
            tables[key] = {"package": package, **table} if package else table

    spelt = {key: _names(key) for key in tables if key[0] not in "=+"}
    parents = {name.rpartition(" ")[0] for names in spelt.values() for name in names}
    programs = {key: marshal.dumps(table) for key, table in tables.items() if key[0] == "="}
    tables |= {name: tables[key] for key, names in spelt.items() for name in names}
    for key, names in spelt.items():
        fields = _compile(key, tables)
        packed = {False: marshal.dumps(fields), True: marshal.dumps({**fields, "has_subcommands": True})}
        for name in names:
            if name in programs:
                raise ValueError(f"[{key}] defines {name!r} a second time")
            programs[name] = packed[name in parents]
    if orphans := parents - programs.keys() - {""}:
        raise ValueError(f"subcommands lack their program's table: {sorted(orphans)}")
    return programs


def _names(key: str) -> list[str]:
    """`"git log|show"` names `git log` and `git show`."""
    names = [""]
    for choices in key.split():
        names = [f"{name} {choice}".lstrip() for name in names for choice in choices.split("|")]
    return names


def _compile(key: str, tables: dict[str, dict[str, Any]]) -> dict[str, Any]:
    table = tables[key]
    fields: dict[str, Any] = {}
    flags: dict[str, str] = {}
    modes: dict[str, dict[str, Any]] = {}
    if "like" in table:
        fields = _compile(table["like"], tables)
        flags, modes = fields["flags"], fields["modes"]
    for name, value in table.items():
        if name in _FLAG_KEYS:
            flags.update(dict.fromkeys(value.split(), _FLAG_KEYS[name]))
        elif name not in ("like", "with"):
            fields[_field(key, name)] = value
    for group, changes in table.get("with", {}).items():
        for flag in group.split():
            flags.setdefault(flag, "")
            modes[flag] = {_field(key, name): value for name, value in changes.items()}
    return {**fields, "flags": flags, "modes": modes}


def _field(key: str, name: str) -> str:
    if name not in vars(Entry) or name.startswith("_"):
        raise ValueError(f"[{key}] has the unknown key {name!r}")
    return name
