"""The policy file's JSON Schema, for editors, made from the structs that check the file."""

from __future__ import annotations

from typing import Any

import msgspec

from sayso._policy.schema import OriginTable, RuleTable, Settings, TestTable, ToolTable
from sayso._policy.tables import SECTIONS


def json_schema() -> dict[str, Any]:
    tables: dict[str, tuple[type[msgspec.Struct], bool]] = {
        "rule": (RuleTable, False),
        "origin": (OriginTable, False),
        "tool": (ToolTable, True),
        "test": (TestTable, False),
        **{name: (section.struct, section.named) for name, section in SECTIONS.items()},
    }
    structs = [Settings, *(struct for struct, _ in tables.values())]
    _, found = msgspec.json.schema_components(structs, ref_template="#/definitions/{name}")
    definitions = {
        name: {**_without_null(schema), "additionalProperties": False} for name, schema in found.items()
    }
    top = definitions.pop(Settings.__name__)
    for name, (struct, named) in tables.items():
        table = {"$ref": f"#/definitions/{struct.__name__}"}
        if named:
            # The name is the table's own, not one of its keys.
            definition = definitions[struct.__name__]
            definition["properties"].pop("name", None)
            definition["required"] = [key for key in definition["required"] if key != "name"]
        kind, holder = ("object", "additionalProperties") if named else ("array", "items")
        top["properties"][name] = {"type": kind, holder: table}
    # To TOML, [tool.server.name] is a table within a table.
    definitions[ToolTable.__name__]["additionalProperties"] = top["properties"]["tool"][
        "additionalProperties"
    ]
    about = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "sayso.toml"}
    return {**about, **top, **about, "definitions": definitions}


def _without_null(schema: dict[str, Any]) -> dict[str, Any]:
    """Remove null from the types that a schema accepts, because TOML has no null."""
    for name, key in schema["properties"].items():
        if key.get("default", 0) is None:
            del key["default"]
        if "anyOf" in key:
            choices = [choice for choice in key.pop("anyOf") if choice != {"type": "null"}]
            schema["properties"][name] = {**key, **(choices[0] if len(choices) == 1 else {"anyOf": choices})}
    return schema
