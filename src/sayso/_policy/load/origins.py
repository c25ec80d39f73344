"""Compiling an [[origin]] table."""

from __future__ import annotations

import re

from sayso._model.digest import digest
from sayso._policy import patterns
from sayso._policy.document import Fault, show
from sayso._policy.load.rules import compile_table
from sayso._policy.match import globs
from sayso._policy.origins.table import Origin, Source
from sayso._policy.schema import OriginTable, RuleTable, listed

_SOURCE = re.compile(r"([^\s:(),?\[\]|]+)(?::([^\s:*](?:[^:*]*[^\s:*])?))?")
_FORMS = 'write "user", a tool\'s name, or TOOL:FIELD as in "search_contacts:email"'


def compile_origin(table: OriginTable, origin: str, observe: bool) -> Origin:
    args = tuple(dict.fromkeys(name.strip() for name in listed(table.args)))
    if not args or any("" in name.split(".") for name in args):
        raise Fault('"args" is empty; name the arguments to judge, as in ["to", "cc"]', "args")
    for number, name in enumerate(args):
        if any(char in name for char in "*,"):
            raise Fault(f"{show(name)} is not an argument's name; list each one in full", "args", number)
    given = ["user" if text.lower() == "user" else text for text in map(str.strip, listed(table.from_))]
    if not given:
        raise Fault(f'"from" is empty; {_FORMS}', "from")
    sources = tuple(_source(text, number) for number, text in enumerate(given) if text != "user")
    excepts = tuple(text.strip() for text in listed(table.except_))
    if "" in excepts:
        raise Fault('"except" has an empty value', "except")
    # The keys that it shares with [[rule]] mean the same, and are checked in the same way.
    shared = ("match", "effect", "id", "after", "approvers", "self_approve", "always")
    compiled = compile_table(RuleTable(**{key: getattr(table, key) for key in shared}), origin, 0, False)
    meaning = ascii([sorted(args), sorted(given), sorted(excepts), table.links])
    rules = tuple(
        it.rule.replace(id=table.id or digest(f"origin {it.rule.id} {meaning}".encode())[:16])
        for it in compiled
    )
    from_user, after = len(sources) < len(given), compiled[0].terms.after
    observe = observe or table.mode == "observe"
    return Origin(rules, args, from_user, sources, excepts, table.links, after, table.reason, observe)


def _source(text: str, number: int) -> Source:
    found = _SOURCE.fullmatch(text) if text.isprintable() else None
    if found is None or found[1].lower() == "user":
        raise Fault(f"bad source {show(text)}; {_FORMS}", "from", number)
    return Source(text, globs.parse(patterns.tool_name(found[1])), found[2])
