"""Gemini CLI.

Its events have no call id, so a result is matched to its call by session, tool and arguments.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sayso._hosts.gemini.tools import folder_of, guesses_file, translate
from sayso._hosts.hook_event import HookEvent, object_field, text_field
from sayso._hosts.host import Host, ProtectedFiles, Reply, Turn
from sayso._model.errors import InputError
from sayso._model.lookup import field, text_in, whole
from sayso._text.jsontext import dump


class Gemini(Host):
    name = "gemini"
    title = "Gemini CLI"
    program = "gemini"
    events = ("BeforeTool", "AfterTool")
    prompt_event = "BeforeAgent"
    protected = (ProtectedFiles(".gemini", ("settings.json",), home_moved_by=("GEMINI_CLI_HOME",)),)
    project_variable = "GEMINI_PROJECT_DIR"
    prompt_advice = "`gemini -p` hangs when it has to ask. For such runs, add --ask queue or --ask deny."
    bypass_switch = '"security": {"disableYoloMode": true} in ~/.gemini/settings.json'
    mcp_client_prefix = "gemini"
    shell_tool = "run_shell_command"
    allows_comments = True
    can_fail_closed = False
    timeout_units_per_second = 1000

    def read(self, payload: dict[str, Any]) -> HookEvent | None:
        kind = text_field(payload, "hook_event_name")
        if kind not in self.events:
            if "tool_name" in payload or "cursor_version" in payload:
                raise InputError(f"the event {kind[:40]!r} is not Gemini's; install sayso for that host")
            return None
        name, given = text_field(payload, "tool_name"), object_field(payload, "tool_input")
        cwd = text_field(payload, "cwd")
        if payload.get("mcp_context") is not None:
            # A name like `mcp_a_b_c` doesn't show where the server's name ends and the tool's begins.
            context = object_field(payload, "mcp_context")
            name = f"{text_field(context, 'server_name')}.{text_field(context, 'tool_name')}"
        event = HookEvent(payload, kind == "BeforeTool", *translate(name, given, cwd))
        if name == "run_shell_command":
            event.cwd = os.path.normpath(os.path.join(cwd, folder_of(given)))
        elif name == "replace" and guesses_file(given, cwd):
            event.doubt = "there is no such file, so Gemini would pick one whose path ends that way"
        if not event.before:
            result = object_field(payload, "tool_response")
            # Gemini lets a hook replace the text of a failure, so that is checked like any result.
            event.outcome = {"error": result["error"]} if result.get("error") else result.get("llmContent")
        return event

    def forbids_bypass(self, project: Path) -> bool:
        # Imported late, because most hooks have no use for the code that reads settings.
        from sayso._hosts.gemini.problems import forbids_yolo  # noqa: PLC0415

        return forbids_yolo(self, project)

    def allow(self, event: HookEvent, reason: str) -> Reply:
        return {"decision": "allow", "reason": reason}

    def ask(self, event: HookEvent, reason: str) -> Reply:
        return {"decision": "ask", "reason": reason, "systemMessage": reason}

    def deny(self, event: HookEvent, reason: str, end_turn: bool) -> Reply:
        ending = {"continue": False, "stopReason": reason} if end_turn else {}
        return {"decision": "deny", "reason": reason, **ending}

    def replace_output(self, event: HookEvent, output: Any) -> Reply:
        # A denial is the only way to change a result, so tell the model that the call did run.
        parts = output if isinstance(output, list) else [output]
        text = "\n".join(map(_text, parts))
        return self.withhold_output(event, f"sayso: the call ran, and this is its checked result:\n{text}")

    def withhold_output(self, event: HookEvent, reason: str) -> Reply:
        return {"decision": "deny", "reason": reason}

    def read_turn(self, line: dict[str, Any]) -> Turn:
        if line.get("type") == "user":
            text = text_in(line.get("content"))
            return Turn(None if text.startswith("<session_context>") else text)
        if not line.get("tokens"):
            return Turn()
        used = {
            name: whole(field(line, "tokens", name))
            for name in ("input", "tool", "cached", "output", "thoughts")
        }
        tokens = {
            "input_tokens": used["input"] + used["tool"],
            "cache_read_tokens": used["cached"],
            "output_tokens": used["output"] + used["thoughts"],
        }
        return Turn(model=text_in(line.get("model")), id=str(line.get("id")), tokens=tokens)

    def hook_files(self, project: Path) -> list[Path]:
        extensions = self.user_file().parent.glob("extensions/*/hooks/hooks.json")
        return [*self.settings_files(project), system_file(), *extensions]

    def with_command(self, event: HookEvent, reply: Reply, command: str) -> Reply:
        given = {**event.payload["tool_input"], "command": command}
        return {**(reply or {}), "hookSpecificOutput": {"hookEventName": "BeforeTool", "tool_input": given}}

    def project_file(self, project: Path) -> Path:
        return project / ".gemini" / "settings.json"

    def user_file(self) -> Path:
        return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home(), ".gemini", "settings.json")

    def project_list(self) -> tuple[Path, tuple[str, ...]]:
        return self.user_file().with_name("projects.json"), ("projects",)

    def handler(self, command: str, deadline: int) -> dict[str, Any]:
        return {"name": "sayso", **super().handler(command, deadline)}

    def problems(self, path: Path, project: Path) -> Iterator[str]:
        # Imported late, because a hook has no use for the code that reads and edits settings.
        from sayso._hosts.gemini.problems import find_problems  # noqa: PLC0415

        return find_problems(self, path, project)

    def write_request(self, path: str, session: str, transcript: str) -> dict[str, Any]:
        return self._request("write_file", {"file_path": path, "content": ""}, session, transcript)

    def denial_reason(self, reply: dict[str, Any]) -> str | None:
        return reply.get("reason") if reply.get("decision") == "deny" else None


def system_file() -> Path:
    """The administrator's settings, which override all others."""
    folder = "/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli"
    return Path(os.environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or Path(folder, "settings.json"))


def _text(part: Any) -> str:
    """Render one part of a result as text, which is all that a denial can carry."""
    if isinstance(part, dict) and "inlineData" in part:
        return "(an attachment, which can't be passed on)"
    text = part.get("text", part) if isinstance(part, dict) else part
    return text if isinstance(text, str) else dump(text)


HOST = Gemini()
