"""GitHub Copilot CLI.

Its events have no name and no call id. Their fields tell them apart, and a result is matched to its call
by session, tool and arguments.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sayso._hosts.copilot.tools import translate
from sayso._hosts.hook_event import HookEvent, SessionEnd, object_field, text_field
from sayso._hosts.host import Host, ProtectedFiles, Reply
from sayso._hosts.prompts import Prompt, read_prompt
from sayso._model.errors import HostFailure, InputError
from sayso._text.jsontext import dump


class Copilot(Host):
    name = "copilot"
    title = "GitHub Copilot CLI"
    program = "copilot"
    events = ("preToolUse", "postToolUse", "postToolUseFailure")
    prompt_event = "userPromptSubmitted"
    end_event = "sessionEnd"
    protected = (
        ProtectedFiles(".github/hooks", ("sayso.json",), globs=("*.json",)),
        ProtectedFiles(".github/copilot", ("settings.json", "settings.local.json")),
        ProtectedFiles(
            ".copilot",
            ("config.json", "settings.json", "mcp-config.json", "hooks/sayso.json"),
            moved_by=("COPILOT_HOME",),
        ),
        ProtectedFiles(".copilot/hooks", (), globs=("*.json",)),
    )
    project_variable = "COPILOT_PROJECT_DIR"
    prompt_advice = "`copilot -p` denies what it would have to ask. To approve such calls, add --ask queue."
    bypass_switch = '"permissions": {"disableBypassPermissionsMode": "disable"} in ~/.copilot/settings.json'
    mcp_client_prefix = "copilot"
    shell_tool = "bash"
    allows_comments = True
    can_fail_closed = False
    groups_handlers = False
    command_key = "bash"
    timeout_key = "timeoutSec"
    new_settings = '{\n  "version": 1\n}\n'

    def read(self, payload: dict[str, Any]) -> HookEvent | None:
        if "sessionId" not in payload or "hook_event_name" in payload:
            raise InputError(f"this input is not {self.title}'s; install sayso for the host that sent it")
        if "toolName" not in payload or payload.get("hookName") == "permissionRequest":
            return None
        cwd = text_field(payload, "cwd")
        folders = [cwd, os.environ.get(self.project_variable)]
        tool, args, doubt = translate(
            text_field(payload, "toolName"), payload.get("toolArgs"), folders, home()
        )
        before = "toolResult" not in payload and "error" not in payload
        event = HookEvent({**payload, "session_id": payload["sessionId"]}, before, tool, args, doubt=doubt)
        # These tools exist to prompt the user, and an allow would answer in the user's place.
        event.keeps_prompt = tool in ("ask_user", "exit_plan_mode")
        if "toolResult" in payload:
            event.outcome = object_field(payload, "toolResult").get("textResultForLlm")
        elif not before:
            event.outcome = HostFailure(payload["error"])
        return event

    def forbids_bypass(self, project: Path) -> bool:
        # Imported late, because most hooks have no use for the code that reads settings.
        from sayso._hosts.copilot.problems import forbids_bypass  # noqa: PLC0415

        return forbids_bypass(self)

    def read_prompt(self, payload: dict[str, Any]) -> Prompt | None:
        is_prompt = "sessionId" in payload and "prompt" in payload and "toolName" not in payload
        return read_prompt(payload, "sessionId") if is_prompt else None

    def read_end(self, payload: dict[str, Any]) -> SessionEnd | None:
        is_end = "sessionId" in payload and "reason" in payload and "toolName" not in payload
        return SessionEnd.of(payload, "sessionId") if is_end else None

    def allow(self, event: HookEvent, reason: str) -> Reply:
        return _verdict("allow", reason)

    def ask(self, event: HookEvent, reason: str) -> Reply:
        return _verdict("ask", reason)

    def deny(self, event: HookEvent, reason: str, end_turn: bool) -> Reply:
        return _verdict("deny", reason)

    def replace_output(self, event: HookEvent, output: Any) -> Reply:
        return _result(output if isinstance(output, str) else dump(output))

    def withhold_output(self, event: HookEvent, reason: str) -> Reply:
        # The host doesn't let a hook change the text of a failure.
        return None if isinstance(event.outcome, HostFailure) else _result(reason)

    def is_guest(self, payload: dict[str, Any]) -> bool:
        # Gemini's events have a timestamp too, but other names and a transcript.
        named = str(payload.get("hook_event_name")).startswith(("PreTool", "PostTool", "UserPromptSubmit"))
        return named and "timestamp" in payload and not payload.keys() & {"transcript_path", "tool_use_id"}

    def turn_away(self, payload: dict[str, Any], reason: str) -> Reply:
        if payload["hook_event_name"] == "UserPromptSubmit":
            return None
        if payload["hook_event_name"] != "PreToolUse":
            return _result(reason)
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **_verdict("deny", reason)}}

    def sandbox_obstacle(self, event: HookEvent, project: Path) -> str | None:
        is_bash = event.payload["toolName"] == "bash" and isinstance(event.payload["toolArgs"], dict)
        return None if is_bash else "only a call of its bash tool can be confined"

    def hook_files(self, project: Path) -> list[Path]:
        folders = [path.parent for path in (self.user_file(), self.project_file(project))]
        settings = [*project.glob(".claude/settings*.json"), *project.glob(".github/copilot/settings*.json")]
        return [
            *(path for folder in folders for path in folder.glob("*.json")),
            *settings,
            Path(home(), "settings.json"),
        ]

    def with_command(self, event: HookEvent, reply: Reply, command: str) -> Reply:
        return {**(reply or {}), "modifiedArgs": {**event.payload["toolArgs"], "command": command}}

    def with_advice(self, event: HookEvent, reply: Reply, advice: str) -> Reply:
        return {**(reply or {}), "additionalContext": advice}

    def project_file(self, project: Path) -> Path:
        return project / ".github" / "hooks" / "sayso.json"

    def user_file(self) -> Path:
        return Path(home(), "hooks", "sayso.json")

    def user_folder(self) -> Path:
        return Path(home())

    def project_files_read(self, start: Path, root: Path, main: Path) -> list[Path]:
        return [self.project_file(root)]

    def project_list(self) -> tuple[Path, tuple[str, ...]]:
        return Path(home(), "config.json"), ("trustedFolders",)

    def problems(self, path: Path, project: Path) -> Iterator[str]:
        # Imported late, because a hook has no use for the code that reads and edits settings.
        from sayso._hosts.copilot.problems import find_problems  # noqa: PLC0415

        return find_problems(self, path, project)

    def write_request(self, path: str, session: str, transcript: str) -> dict[str, Any]:
        return {"sessionId": session, "toolName": "create", "toolArgs": {"path": path, "file_text": ""}}

    def denial_reason(self, reply: dict[str, Any]) -> str | None:
        return reply.get("permissionDecisionReason") if reply.get("permissionDecision") == "deny" else None


def home() -> str:
    """The folder of the user's own settings."""
    return os.environ.get("COPILOT_HOME") or os.path.expanduser("~/.copilot")


def _verdict(decision: str, reason: str) -> dict[str, Any]:
    return {"permissionDecision": decision, "permissionDecisionReason": reason}


def _result(text: str) -> Reply:
    return {"modifiedResult": {"resultType": "success", "textResultForLlm": text}}


HOST = Copilot()
