"""The catalog of what known programs do, compiled from programs/*.toml. docs/shell.md has the format.

The forms of each routine, in routines/NAME.toml, have the same format.
"""

from __future__ import annotations

import marshal
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct, field

#: Each entry is packed by itself, so that a process unpacks only those that its command uses.
Programs = dict[str, bytes]
#: The kinds of ordinary work that a preset of the same name allows.
ROUTINES = ("branches", "localhost", "containers", "packages")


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
    "task_lists": "task_list",
    "profiles": "profiles",
    "hosts": "host",
    "ports": "port",
}


class Entry(Struct, frozen=True):
    """What one program or subcommand does. docs/shell.md explains the keys that become these fields.

    `flags` maps each flag to the roles of its values. `modes` maps a flag to the fields that it changes.
    """

    kind: str = "other"
    level: str | None = None
    hazard: str | None = None
    operands: str = ""
    default: str = ""
    flags: dict[str, str] = field(default_factory=dict)
    modes: dict[str, dict[str, Any]] = field(default_factory=dict)
    open: bool = False
    style: str = "getopt"
    recursive: bool = False
    needs_rule: bool = True
    wraps: int = -1
    provides: str = ""
    package: str = ""
    local: bool = False
    forwards: bool = False
    leading: str = ""
    tasks: str = ""
    output: str = "text"
    special: str = ""
    has_subcommands: bool = False


#: The keys of a table that set a field of its entry directly.
_FIELD_KEYS = frozenset(Entry.__struct_fields__) - {"flags", "modes"}


def find(programs: Programs, name: str) -> Entry | None:
    """Return the entry for a program or subcommand, such as "git log", or None if it isn't listed."""
    packed = programs.get(name)
    return None if packed is None or name[0] == "=" else _unpack_entry(packed)


def find_form(programs: Programs, routine: str, name: str) -> Entry | None:
    """Return the entry that a routine has for a program or subcommand, if any."""
    packed = programs.get(f"={routine} {name}")
    return None if packed is None else _unpack_entry(packed)


def lists(programs: Programs, topic: str) -> dict[str, frozenset[str]]:
    """Return the word lists in one table of lists.toml."""
    return _unpack_lists(programs["=" + topic])


@cache
def _unpack_entry(packed: bytes) -> Entry:
    return Entry(**marshal.loads(packed))


@cache
def _unpack_lists(packed: bytes) -> dict[str, frozenset[str]]:
    return {name: frozenset(words.split()) for name, words in marshal.loads(packed).items()}


def files() -> list[str]:
    """Return the paths of the files that the catalog is compiled from."""
    return sorted(str(path) for path in Path(__file__).parent.glob("*/*.toml"))


def load() -> Programs:
    """Compile the catalog. A mistake in its files raises ValueError."""
    forms = [path for path in files() if Path(path).parent.name == "routines"]
    programs = _load([path for path in files() if path not in forms])
    for path in forms:
        programs |= {f"={Path(path).stem} {name}": packed for name, packed in _load([path]).items()}
    return programs


def _load(paths: list[str]) -> Programs:
    import tomllib  # Slow to import, and a hook normally finds the catalog already compiled.  # noqa: PLC0415

    tables: dict[str, dict[str, Any]] = {}
    for path in paths:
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
    """Expand a table's name: `"git log|show"` names `git log` and `git show`."""
    names = [""]
    for choices in key.split():
        names = [f"{name} {choice}".lstrip() for name in names for choice in choices.split("|")]
    return names


def _compile(key: str, tables: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Return the fields of the entry for a table, including those that it inherits through `like`."""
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
    if name not in _FIELD_KEYS:
        raise ValueError(f"[{key}] has the unknown key {name!r}")
    return name
