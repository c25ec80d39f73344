"""Translating the rules that a person has saved in a host for all their projects."""

from __future__ import annotations

import ast
import itertools
import math
import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sayso._analysis.shell.parts import KINDS
from sayso._controls.approval.coverage import empty_policy
from sayso._hosts import claude_code, codex, copilot, gemini
from sayso._hosts.hook_event import nested_value
from sayso._hosts.host import Host
from sayso._hosts.settings_file import read_settings
from sayso._model.call import Call
from sayso._model.errors import InputError
from sayso._model.text import shorten
from sayso._policy import patterns
from sayso._policy.claude_code import translate_settings
from sayso._policy.host_default import KINDS_THAT_ASK
from sayso._policy.imported import Rules
from sayso._policy.schema import listed
from sayso._policy.subjects import Command
from sayso._text.files import read_text

#: How many commands one of Codex's rules may stand for, through its lists of alternatives.
_MOST_ALTERNATIVES = 1000
#: Limits on Codex's rules: the bytes of a file, whose syntax tree is far larger, and the commands in all.
_LARGEST_RULES, _MOST_COMMANDS = 2**20, 10_000
_CODEX_EFFECTS = {"allow": "allow", "prompt": "ask", "forbidden": "deny"}
_GEMINI_EFFECTS = {"allow": "allow", "ask_user": "ask", "deny": "deny"}
_GEMINI_SHELL = ("run_shell_command", "ShellTool")
#: The keys of a Gemini rule that don't narrow what it matches.
_GEMINI_PLAIN = {"toolName", "commandPrefix", "mcpName", "decision", "priority", "denyMessage", "modes"}


def saved_rules(host: Host) -> Rules:
    """Translate a host's saved rules. Raises InputError if one of its files can't be read."""
    rules = Rules()
    _READERS[host.name](host, rules)
    for effect in ("ask", "deny"):
        rules.lists[effect] = [it for it in rules.lists[effect] if _can_match(it, effect, rules.left_out)]
    # A saved `git *` was not meant for `git reset --hard`, and a saved `*` not for `sayso trust`.
    commands = []
    for pattern in rules.take_allows("shell"):
        if does := _why_it_always_asks(pattern):
            rules.left_out.append(f'allow "{shorten(pattern, 200)}": it {does}, which still asks')
        else:
            commands.append(pattern)
    if commands:
        rules.tables.append(
            {"match": commands, "when": {"kind": {"not": {"in": list(KINDS_THAT_ASK)}}}, "effect": "allow"}
        )
    return rules


def _can_match(pattern: str, effect: str, left_out: list[str]) -> bool:
    """A policy refuses an ask or a deny that can't match, which would stop the whole import."""
    try:
        patterns.check_can_match(patterns.parse(pattern))
    except InputError as error:
        left_out.append(f"{effect}: {error}")
        return False
    return True


def _why_it_always_asks(pattern: str) -> str | None:
    """Say what a pattern's command does, if it is of a kind that asks with or without further operands."""
    command = pattern.removeprefix("shell(").removesuffix(")")
    head = command.removesuffix(" *")
    if "*" in head:
        return None
    kinds = [_kind_of(line) for line in {head, command.replace("*", "operand")}]
    return KINDS[min(kinds)] if set(kinds) <= set(KINDS_THAT_ASK) else None


def _kind_of(line: str) -> str:
    subjects = empty_policy().subjects(Call("shell", {"command": line}, cwd=os.sep))
    return next((it.part.kind for it in subjects if isinstance(it, Command)), "")


def _claude_code(host: Host, rules: Rules) -> None:
    if "permissions" in map(str.lower, read_settings(host, host.user_file())):
        translate_settings(str(host.user_file()), rules, users_own=True)
    # A relative folder is another one in each project, and a policy would take it from its own folder.
    relative = [folder for folder in rules.workspace if not folder.startswith(("/", "~"))]
    rules.left_out += [f'additionalDirectories "{shorten(it, 200)}": it is relative' for it in relative]
    rules.workspace = [folder for folder in rules.workspace if folder not in relative]


def _prefix(words: list[str]) -> str:
    return "shell(" + " ".join(shlex.quote(word).replace("*", r"\*") for word in words) + " *)"


def _codex(host: Host, rules: Rules) -> None:
    """Read Codex's rules. They are Starlark, which Python's parser can read, and are never run."""
    for file in sorted(host.user_file().with_name("rules").glob("*.rules")):
        text = read_text(str(file), _LARGEST_RULES)
        try:
            statements = ast.parse(text).body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise InputError(f"{file}: {error}") from None
        for statement in statements:
            where = f"{file.name}:{statement.lineno}"
            try:
                effect, commands = _prefix_rule(statement)
            except (ValueError, KeyError, TypeError):
                rules.left_out.append(f"{where}: it is not a prefix_rule with plain values")
                continue
            for words in commands:
                rules.add(effect, _prefix(words), where)
            if len(rules) + len(rules.left_out) > _MOST_COMMANDS:
                raise InputError(f"{file}: its rules name more than the limit of {_MOST_COMMANDS:,} commands")


def _prefix_rule(statement: ast.stmt) -> tuple[str, list[list[str]]]:
    match statement:
        case ast.Expr(ast.Call(ast.Name("prefix_rule"), [], keywords)):
            given = {keyword.arg: ast.literal_eval(keyword.value) for keyword in keywords}
            places = [listed(place) for place in given["pattern"]]
            if (
                type(given["pattern"]) is list
                and places
                and math.prod(map(len, places)) <= _MOST_ALTERNATIVES
            ):
                commands = [list(map(str, words)) for words in itertools.product(*places)]
                return _CODEX_EFFECTS[given.get("decision", "allow")], commands
    raise ValueError


def _gemini(host: Host, rules: Rules) -> None:
    settings = read_settings(host, host.user_file())
    for key, effect in (("allowed", "allow"), ("confirmationRequired", "ask"), ("exclude", "deny")):
        for item in _strings(nested_value(settings, "tools", key)):
            where = f'tools.{key} "{shorten(item, 200)}"'
            tool, _, prefix = item.removesuffix(")").partition("(")
            _gemini_rule(rules, effect, {"toolName": tool, "commandPrefix": prefix or None}, where)
    for file in sorted(host.user_file().with_name("policies").glob("*.toml")):
        tables = read_settings(host, file).get("rule", [])
        for number, table in enumerate(tables if isinstance(tables, list) else [tables], 1):
            where, effect = f"{file.name}, rule {number}", str(nested_value(table, "decision"))
            if effect in _GEMINI_EFFECTS:
                _gemini_rule(rules, _GEMINI_EFFECTS[effect], table, where)
            else:
                rules.left_out.append(f"{where}: it has no decision that Gemini knows")


def _gemini_rule(rules: Rules, effect: str, rule: dict[str, Any], where: str) -> None:
    tools, prefixes = _strings(rule.get("toolName")), _strings(rule.get("commandPrefix"))
    narrowing = sorted(rule.keys() - _GEMINI_PLAIN - {"allowRedirection"})
    if "default" not in _strings(rule.get("modes", "default")):
        narrowing.append("modes")
    if narrowing:
        rules.left_out.append(f"{where} ({effect}): a policy has nothing like its {narrowing[0]}")
    elif server := rule.get("mcpName"):
        for tool in tools or ["*"]:
            rules.add(effect, f"{server}.{tool.removeprefix(f'mcp_{server}_')}", where)
    elif tools and all(tool in _GEMINI_SHELL for tool in tools):
        for pattern in [_prefix(prefix.split()) for prefix in prefixes] or ["shell"]:
            rules.add(effect, pattern, where)
    else:
        rules.left_out.append(f"{where} ({effect}): only rules for commands and MCP tools are imported")


def _copilot(host: Host, rules: Rules) -> None:
    home = Path(copilot.home())
    for name in ("settings.json", "config.json"):
        settings = read_settings(host, home / name)
        for key, effect in (("allowedUrls", "allow"), ("deniedUrls", "deny")):
            for address in _strings(settings.get(key)):
                # Copilot takes a bare name for https alone. A deny is widened to every scheme.
                bare = re.sub(r"^\w+://", "", address)
                allowed = address if bare != address else f"https://{address}"
                rules.add(effect, f"fetch({allowed if effect == 'allow' else bare})", key)
    if os.path.exists(home / "permissions-config.json"):
        rules.left_out.append("permissions-config.json: its approvals are for single folders")


def _strings(value: object) -> list[str]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]


_READERS: dict[str, Callable[[Host, Rules], None]] = {
    claude_code.HOST.name: _claude_code,
    codex.HOST.name: _codex,
    gemini.HOST.name: _gemini,
    copilot.HOST.name: _copilot,
}
