"""Gemini CLI. Its events have no call id, so a result finds its call by session, tool and arguments."""

from __future__ import annotations

import os

from sayso._hosts.events import HookEvent, Host, field
from sayso._model.errors import InputError
from sayso._policy.urls import unquote
from sayso._text.jsontext import dump

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._hosts.events import Reply

_FILE_TOOLS = {"read_file": "read", "write_file": "write", "replace": "write"}
#: Arguments that mean something to sayso's own `read` and `write`, and nothing to Gemini's.
_OURS = ("path", "list", "search", "glob", "delete", "limit", "offset", "pages")


def _places(cwd: str, *names: str) -> str | list[str]:
    """Every file that Gemini may take the names for. It drops NULs and a leading @, and decodes %XX."""
    found = []
    for name in names:
        name = name.replace("\0", "")
        for spelling in (name, name[1:].lstrip("/\\")) if name[:1] == "@" else (name,):
            # Gemini takes ".." away before it follows any link, and "~" is a name to it.
            path = os.path.normpath(os.path.join(cwd, spelling))
            found += [path, os.path.normpath(unquote(path))]
    found = list(dict.fromkeys(found))
    return found[0] if len(found) == 1 else found


def _folder(given: dict[str, Any]) -> str:
    return field(given, "dir_path", str) if given.get("dir_path") else "."


def _many_files(given: dict[str, Any], cwd: str) -> dict[str, Any]:
    """Globs as a search of the folders that they start in."""
    globs = given.get("include")
    if not isinstance(globs, list) or not all(isinstance(glob, str) for glob in globs):
        raise InputError("the hook's input is malformed: include must be a list of text")
    starts, filters = [], []
    for glob in globs:
        names = glob.replace("\\", "/").split("/")
        plain = next((n for n, name in enumerate(names) if set(name) & set("*?[{(")), len(names))
        starts.append("/".join(names[:plain]))
        filters += ["/".join(names[plain:])] * (plain < len(names))
    return {"path": _places(cwd, *starts), **({"search": True, "glob": " ".join(filters)} if filters else {})}


def _addresses(given: dict[str, Any]) -> dict[str, Any]:
    prompt = field(given, "prompt", str) if "url" not in given or "prompt" in given else ""
    # To JavaScript, U+FEFF is a space too.
    urls = [word for word in prompt.replace("\ufeff", " ").split() if "://" in word]
    urls += [field(given, "url", str)] if "url" in given else []
    return {**given, "url": urls[0] if len(urls) == 1 else urls}


def translate(name: str, given: dict[str, Any], cwd: str) -> tuple[str, dict[str, Any]]:
    """One of Gemini's own tool calls as sayso's tool and arguments."""
    if name == "run_shell_command":
        return "shell", {"command": field(given, "command", str)}
    if name in _FILE_TOOLS:
        rest = {key: value for key, value in given.items() if key not in (*_OURS, "file_path")}
        if name == "read_file" and given.get("end_line"):
            rest["limit"] = given["end_line"]
        return _FILE_TOOLS[name], {"path": _places(cwd, field(given, "file_path", str)), **rest}
    if name in ("list_directory", "glob"):
        return "read", {"path": _places(cwd, _folder(given)), "list": True, "pattern": given.get("pattern")}
    if name in ("grep_search", "search_file_content"):
        search = {"path": _places(cwd, _folder(given)), "search": True, "pattern": given.get("pattern")}
        narrowed = given.get("include_pattern") or given.get("include")
        return "read", {**search, "glob": narrowed} if narrowed else search
    if name == "read_many_files":
        return "read", _many_files(given, cwd)
    if name == "web_fetch":
        return "fetch", _addresses(given)
    return name, given


def _guesses_file(given: dict[str, Any], cwd: str) -> bool:
    """Told to edit a relative path that isn't there, Gemini edits any one file whose path ends so."""
    path = given["file_path"]
    return given.get("old_string") != "" and not (
        os.path.isabs(path) or os.path.exists(os.path.join(cwd, path))
    )


class Gemini(Host):
    name = "gemini"
    project_variable = "GEMINI_PROJECT_DIR"

    def read(self, payload: dict[str, Any]) -> HookEvent | None:
        event = field(payload, "hook_event_name", str)
        if event not in ("BeforeTool", "AfterTool"):
            if "tool_name" in payload or "cursor_version" in payload:
                raise InputError(f"the event {event[:40]!r} is not Gemini's; install sayso for that host")
            return None
        name, given = field(payload, "tool_name", str), field(payload, "tool_input", dict)
        cwd = field(payload, "cwd", str)
        if payload.get("mcp_context") is not None:
            # The tool's own name, `mcp_a_b_c`, doesn't say where the server's ends.
            context = field(payload, "mcp_context", dict)
            name = f"{field(context, 'server_name', str)}.{field(context, 'tool_name', str)}"
        sighting = HookEvent(payload, event == "BeforeTool", *translate(name, given, cwd))
        if name == "run_shell_command":
            sighting.cwd = os.path.normpath(os.path.join(cwd, _folder(given)))
        elif name == "replace" and _guesses_file(given, cwd):
            sighting.doubt = "there is no such file, so Gemini would pick one whose path ends that way"
        if not sighting.before:
            result = field(payload, "tool_response", dict)
            # A failure's text is a result as well: unlike other hosts, Gemini lets it be checked.
            sighting.outcome = {"error": result["error"]} if result.get("error") else result.get("llmContent")
        return sighting

    def allow(self, sighting: HookEvent, reason: str) -> Reply:
        return {"decision": "allow", "reason": reason}

    def ask(self, sighting: HookEvent, reason: str) -> Reply:
        return {"decision": "ask", "reason": reason, "systemMessage": reason}

    def deny(self, sighting: HookEvent, reason: str, end_turn: bool) -> Reply:
        ending = {"continue": False, "stopReason": reason} if end_turn else {}
        return {"decision": "deny", "reason": reason, **ending}

    def replace_output(self, sighting: HookEvent, output: Any) -> Reply:
        # A denial is the only way to change a result, so the model must be told not to try again.
        parts = output if isinstance(output, list) else [output]
        text = "\n".join(map(_text, parts))
        return self.withhold_output(sighting, f"sayso: the call ran, and this is its checked result:\n{text}")

    def withhold_output(self, sighting: HookEvent, reason: str) -> Reply:
        return {"decision": "deny", "reason": reason}


def _text(part: Any) -> str:
    if isinstance(part, dict) and "inlineData" in part:
        return "(an attachment, which can't be passed on)"
    text = part.get("text", part) if isinstance(part, dict) else part
    return text if isinstance(text, str) else dump(text)


HOST = Gemini()
