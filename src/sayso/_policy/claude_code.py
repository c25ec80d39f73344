"""Making a policy from the permission rules in Claude Code's settings.

Where the two languages differ, an ask or deny rule is widened and an allow rule never is. What can't
be carried over is named, with the reason.
"""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from typing import Any

from sayso._model.decision import EFFECTS
from sayso._model.errors import InputError
from sayso._model.text import shorten, visible
from sayso._policy.imported import Rules
from sayso._policy.load import load_text
from sayso._policy.patterns import check_pattern
from sayso._policy.sources import MAX_BYTES
from sayso._text import jsontext
from sayso._text.files import read_text

#: `Tool`, `Tool(what)`, and the `Tool:*` that people write for the first.
_RULE = re.compile(r"([\w*.-]+)\s*(?::\*|\((.*)\))?", re.DOTALL)
_PARAMETER = re.compile(r"(\w+)\s*:\s*(.*)", re.DOTALL)
_SHELL_OPTIONS = ("run_in_background", "dangerouslyDisableSandbox", "timeout", "description")
_WRITERS = ("edit", "write", "multiedit", "notebookedit")
_SEARCHERS = ("glob", "grep", "ls", "notebookread")
#: For each tool, the argument that the text in its brackets is matched against.
_NAMED_BY = {"Skill": "skill", "Agent": "subagent_type", "WebSearch": "query"}
_COVERED_MODES = ("default", "manual", "acceptedits", "dontask", "")


@dataclass
class Imported:
    """The text of the new policy, and what it lacks."""

    text: str
    #: A sentence on each thing that was not carried over.
    left_out: list[str]


@dataclass
class _Translation:
    patterns: list[str]
    when: dict[str, Any] = field(default_factory=dict)


def import_settings(path: str) -> Imported:
    rules = Rules()
    folder = os.path.realpath(os.path.dirname(os.path.abspath(path)))
    mode = translate_settings(
        path, rules, users_own=folder == os.path.realpath(os.path.expanduser("~/.claude"))
    )
    if mode.lower() not in _COVERED_MODES:
        rules.left_out.append(
            f'defaultMode "{mode}": a call that no rule matches asks; set `default` to change that'
        )
    comments = [
        f"Imported from {os.path.basename(path)}.",
        '"coding" also allows reading, editing the workspace, and running its tests.',
    ]
    text = rules.text(comments, extends=["coding"], default="deny" if mode.lower() == "dontask" else "ask")
    load_text(text, os.path.join(_root_of(path), "(the imported policy)"))
    return Imported(text, list(map(visible, rules.left_out)))


def translate_settings(path: str, rules: Rules, *, users_own: bool) -> str:
    """Add the rules of a settings file to `rules`, and return its `defaultMode`."""
    given = _permissions(path)
    translator = _Translator(os.getcwd() if users_own else _root_of(path), users_own)
    for effect in EFFECTS:
        for rule in _strings(given, effect, path):
            try:
                found = translator.translate(rule, strict=effect != "allow")
            except InputError as error:
                rules.left_out.append(f'{effect} "{shorten(rule, 200)}": {error}')
                continue
            if found.when:
                rules.tables.append({"match": found.patterns[0], "when": found.when, "effect": effect})
            else:
                rules.lists[effect] += found.patterns
    rules.tables = list({repr(table): table for table in rules.tables}.values())
    if writes := rules.take_allows("write"):
        # Claude Code asks about these whatever its rules allow, since git runs what they contain.
        rules.tables.append({"match": writes, "except": ["write(.git)"], "effect": "allow"})
    mode = str(given.pop("defaultmode", ("", ""))[1]).strip()
    rules.workspace = _strings(given, "additionaldirectories", path)
    rules.left_out += [
        f'"{key}": a policy has no such setting' for key, _ in given.values() if key != "$schema"
    ]
    return mode


def _root_of(path: str) -> str:
    """Claude Code takes a project's paths from the folder that contains `.claude`."""
    folder = os.path.dirname(os.path.abspath(path))
    return os.path.dirname(folder) if os.path.basename(folder) == ".claude" else os.getcwd()


def _permissions(path: str) -> dict[str, tuple[str, Any]]:
    """Read "permissions", by each key in lower case, so that a rule under "Deny" isn't lost."""
    text = read_text(path, MAX_BYTES)
    if not text.strip():
        raise InputError(f"{path}: is empty")
    try:
        data = jsontext.parse(text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    top = _by_lower_case(data, "the settings", path)
    misplaced = [key for name, (key, _) in top.items() if name in EFFECTS]
    if misplaced:
        raise InputError(f'{path}: "{misplaced[0]}" belongs inside "permissions"; move it there')
    if "permissions" not in top:
        raise InputError(
            f'{path}: has no "permissions" to import; `sayso init` writes a policy to start from'
        )
    return _by_lower_case(top["permissions"][1], '"permissions"', path)


def _by_lower_case(data: Any, what: str, path: str) -> dict[str, tuple[str, Any]]:
    if not isinstance(data, dict):
        raise InputError(f"{path}: {what} must be a JSON object")
    found: dict[str, tuple[str, Any]] = {}
    for key, value in data.items():
        if key.strip().lower() in found:
            raise InputError(f'{path}: "{shorten(key, 60)}" is given twice, in two spellings')
        found[key.strip().lower()] = key, value
    return {name: pair for name, pair in found.items() if pair[1] is not None}


def _strings(given: dict[str, tuple[str, Any]], name: str, path: str) -> list[str]:
    key, value = given.pop(name, (name, []))
    items = value if isinstance(value, list) else [value]
    for number, item in enumerate(items, 1):
        if not isinstance(item, str):
            raise InputError(f'{path}: item {number} of "permissions.{key}" must be text')
    return list(dict.fromkeys(item.strip() for item in items if item.strip()))


class _Translator:
    """Turns Claude Code's rules into patterns. `users_own` is set for the settings in the home folder."""

    def __init__(self, root: str, users_own: bool) -> None:
        self.root = root
        self._users_own = users_own

    def translate(self, rule: str, *, strict: bool) -> _Translation:
        """Translate one rule, or raise InputError with the reason. `strict` marks ask and deny rules."""
        found = _RULE.fullmatch(rule)
        if not found:
            raise InputError("it is not of the form Tool or Tool(pattern)")
        if not " ".join(rule.split()).isprintable():
            raise InputError("it holds a control character")
        inner = re.sub(r"\\([\\()])", r"\1", found[2] or "").strip()
        translation = self._by_tool(found[1], "" if inner in ("*", ":*") else inner, strict)
        for pattern in translation.patterns:
            try:
                check_pattern(pattern, allow=not strict)
            except InputError as error:
                raise InputError(str(error).rpartition('": ')[2]) from None
        return translation

    def _by_tool(self, tool: str, inner: str, strict: bool) -> _Translation:
        name = tool.lower()
        if name == "powershell" and not strict:
            raise InputError("sayso reads bash, so it allows no PowerShell command unasked")
        if name == "powershell" and not inner:
            raise InputError(
                "sayso can't tell that tool from Bash, though it asks about each of its commands"
            )
        if name in ("bash", "powershell"):
            return _Translation([_command(inner, strict) if inner else "shell"])
        if name == "webfetch":
            return _Translation([_address(inner, strict)])
        if name == "read" or name in _WRITERS or name in _SEARCHERS:
            return _Translation(self._files(name, inner, strict))
        if name.startswith("mcp__"):
            server, _, member = tool[5:].partition("__")
            if "*" in server and not strict:
                raise InputError("Claude Code allows MCP tools only server by server")
            tool = f"{server}.{member or '*'}"
        elif "*" in tool and not strict:
            raise InputError("Claude Code takes a wildcard in a tool's name only to ask or deny")
        tool = {"task": "Agent", **{known.lower(): known for known in _NAMED_BY}}.get(name, tool)
        return _Translation([tool], _condition(tool, inner, strict) if inner else {})

    def _files(self, name: str, inner: str, strict: bool) -> list[str]:
        tools = ["write"] if name in _WRITERS else ["read"]
        if not inner:
            if name.startswith("notebook"):
                return [f"{tools[0]}(*.ipynb)"]
            if name in _SEARCHERS:
                raise InputError("to sayso that tool is a `read` like any other; write a rule for its paths")
            return tools
        if name == "read" and strict:
            tools.append("write")  # Claude Code won't edit what it may not read.
        inner = inner.removeprefix("file_path:").strip()
        paths = [
            path for meant in (_as_meant(inner) if strict else [inner]) for path in self._paths(meant, strict)
        ]
        return [f"{tool}({path})" for tool in tools for path in paths]

    def _paths(self, path: str, strict: bool) -> list[str]:
        if path.startswith("!"):
            raise InputError("it is an exception to other rules, which now hold without it; use `except`")
        if ".." in path.split("/"):
            start = path if path.startswith(("~/", "//")) else f"/{self.root}/{path}"
            if start.startswith("~/"):
                start = "/" + os.path.expanduser(start)
            return ["//" + os.path.normpath(start).lstrip("/")]
        if path.startswith(("~", "//")):
            return [path]
        if path.startswith("/") and self._users_own:
            return [f"~/.claude{path}", *([path] if strict else [])]
        if path.startswith("/"):
            # It starts at the project, but people who write /etc/passwd mean the one at the root.
            absolute = strict and os.path.isdir("/" + path.split("/")[1]) and path.count("/") > 1
            return [path, *(["/" + path] if absolute else [])]
        bare = path.removeprefix("./")
        if strict:
            # Claude Code takes it from the working folder, which may be any folder of the project.
            return [bare if "/" not in bare.rstrip("/") or bare.startswith("**") else f"/**/{bare}"]
        return [f"/{bare}" if bare != path and "/" not in bare.rstrip("/") else bare]


def _as_meant(path: str) -> list[str]:
    """Return the gitignore spellings of a path that uses `$HOME`, braces or backslashes."""
    path = re.sub(r"^\$(HOME|\{HOME\})(?=/|$)", "~", path)
    if re.search(r"\\\w", path):
        path = path.replace("\\", "/")
    braces = re.search(r"\{([^{}]*,[^{}]*)\}", path)
    if not braces:
        return [path]
    return [path[: braces.start()] + choice + path[braces.end() :] for choice in braces[1].split(",")]


def _command(text: str, strict: bool) -> str:
    if (parameter := _PARAMETER.fullmatch(text)) and parameter[2] != "*":
        if parameter[1] in _SHELL_OPTIONS:
            raise InputError(f"sayso sees a command's text, and not its {parameter[1]}")
        if parameter[1] == "command" and strict:
            text = parameter[2]
    if "\n" in text and not strict:
        raise InputError("commands are allowed one by one, and this has several lines")
    text = re.sub(r"\s*:\*$", " *", text)
    # Between double quotes the shell keeps most backslashes, where a pattern drops them.
    text = re.sub(r'"(?:[^"\\]|\\.)*+"', lambda quoted: re.sub(r"\\(.)", _backslash, quoted[0]), text)
    if strict:
        # People write the syntax of path rules in commands too: `rm -rf //**`.
        text = re.sub(r"(?<= )//(?=\S*\*\*)", "/", text)
        try:
            check_pattern(f"shell({text})")
        except InputError:
            text = re.split("['\"]", text[:1000])[0].rstrip("*") + "*"
    return f"shell({text})"


def _backslash(escape: re.Match[str]) -> str:
    return escape[0] if escape[1] in '$`"\\*' or escape[1].isalnum() else "\\" + escape[0]


def _address(text: str, strict: bool) -> str:
    if text and not text.startswith("domain:") and not strict:
        raise InputError("Claude Code matches an address only as domain:HOST")
    host = text.removeprefix("domain:").removeprefix("url:").strip()
    return "fetch" if host in ("", "*") else f"fetch({host})"


def _condition(tool: str, text: str, strict: bool) -> dict[str, Any]:
    if tool == "Skill":
        # An ending of ` *` or `:*` stands for the skill's arguments, or for a plugin's skills.
        name = re.sub(r"[ :]\*$", "*" if strict else "", text.removeprefix("skill:").lstrip("/"))
        return {"skill": {"glob": name.split()[0] + "*" if strict and " " in name else name}}
    parameter = _PARAMETER.fullmatch(text)
    # The type of an agent from a plugin contains a colon too.
    if parameter and (tool != "Agent" or parameter[1] in ("model", "isolation", "run_in_background")):
        if not strict:
            raise InputError("Claude Code tests an argument only to ask or deny")
        value = parameter[2]
        test = {"eq": value == "true"} if value in ("true", "false") else {"glob": value}
        return {parameter[1]: test}
    if tool not in _NAMED_BY:
        raise InputError(f"sayso can't tell which argument of {tool} is meant; write a [[rule]] with `when`")
    return {_NAMED_BY[tool]: {"glob": text}}
