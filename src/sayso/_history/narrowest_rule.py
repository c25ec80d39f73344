"""The narrowest rule that covers a group of similar subjects."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import Any

from sayso._history import command_rules
from sayso._history.command_rules import Analyse
from sayso._history.tool_conditions import terms_for_tool
from sayso._policy.kinds import KINDS
from sayso._policy.subjects import Command, Path, Subject, Url

#: The keys of a [[rule]] table, without `effect`.
Terms = dict[str, Any]


def family(subject: Subject) -> tuple[str, ...] | None:
    """Return a key shared by the subjects that one rule may cover, or None if no rule should cover this."""
    if subject.unknown:
        return None
    if isinstance(subject, Command):
        return command_rules.family(subject.part)
    if isinstance(subject, Path):
        return None if subject.resolved is None else (subject.kind, os.path.dirname(subject.resolved.path))
    if isinstance(subject, Url):
        return None if subject.owner or subject.address is None else ("fetch", subject.address.host)
    if subject.kind in KINDS:
        return None  # Allowing its whole tool would be far too wide.
    return None if "*" in subject.text or "(" in subject.text else ("tool", subject.text)


def terms_for(
    key: tuple[str, ...], members: Sequence[Subject], allow: bool, analyse: Analyse
) -> Terms | None:
    """Return the rule for the members of a family, or None if no rule for them would be safe."""
    if key[0] == "tool":
        return terms_for_tool(key[1], [member.args for member in members], allow)
    if key[0] == "fetch":
        return {"match": f"fetch({key[1]})"}
    if key[0] in ("read", "write"):
        return _for_paths(key, [member for member in members if isinstance(member, Path)], allow)
    parts = [member.part for member in members if isinstance(member, Command)]
    return command_rules.terms_for(key, parts, allow, analyse)


def _for_paths(key: tuple[str, ...], paths: list[Path], allow: bool) -> Terms | None:
    kind, folder = key
    names = {os.path.basename(path.resolved.path) for path in paths if path.resolved}
    hidden = "/." in folder or any(name[:1] == "." for name in names)
    if allow and (hidden or any(path.recursive or path.mode == "delete" for path in paths)):
        return None
    endings = {os.path.splitext(name)[1] for name in names}
    if len(names) > 1 and (len(endings) > 1 or "" in endings):
        return None
    name = _literal(names.pop()) if len(names) == 1 else "*" + _literal(endings.pop())
    return {"match": f"{kind}(/{_literal(folder.rstrip('/'))}/{name})"}


def _literal(text: str) -> str:
    return re.sub(r"[*?\[\\]", r"\\\g<0>", text)
