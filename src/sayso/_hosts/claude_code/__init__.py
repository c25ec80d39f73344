"""Claude Code."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sayso._hosts.claude_code import shell_prefix
from sayso._hosts.claude_code.skills import Effects
from sayso._hosts.claude_code.tools import translate
from sayso._hosts.hook_event import HookEvent, object_field, text_field
from sayso._hosts.host import Host, Metering, ProtectedFiles, Reply, Turn
from sayso._model.errors import HostFailure, InputError
from sayso._model.lookup import field, text_in

if TYPE_CHECKING:
    from sayso._hosts.settings_file import SettingsFile

#: Where `sayso serve` answers this host's HTTP hooks.
HTTP_PATH = "/hooks/claude-code"
#: The administrator's settings, which override all others.
MANAGED = Path(
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code",
    "managed-settings.json",
)
#: Tools whose whole job is to prompt the user. Allowing one would answer in the user's place.
_DIALOGS = ("AskUserQuestion", "ExitPlanMode")
#: Tools that make the host load a skill or a sub-agent, now or later.
_USE_DEFINITIONS = ("Skill", "Agent", "Task", "CronCreate", "ScheduleWakeup")
#: Plan mode is not among these, since its events don't say whether the session may bypass permissions.
_REVIEWING_MODES = ("default", "acceptEdits", "auto", "dontAsk")
#: The fields that say what shape a result has. The host ignores a replacement that changes them.
_SHAPE = ("type", "mode", "filePath")


class ClaudeCode(Host):
    name = "claude-code"
    title = "Claude Code"
    program = "claude"
    events = ("PreToolUse", "PostToolUse", "PostToolUseFailure")
    marks = frozenset({"prompt_id", "context_window", "effort"})
    protected = (
        ProtectedFiles(
            ".claude",
            ("settings.json", "settings.local.json"),
            globs=("settings*.json",),
            moved_by=("CLAUDE_CONFIG_DIR",),
        ),
    )
    metering = Metering(subagents=True, model_usage=True, missing_tokens=frozenset({"thinking_tokens"}))
    project_variable = "CLAUDE_PROJECT_DIR"
    marks_project = True
    http_path = HTTP_PATH
    mcp_label_key = "claudecode/toolUseId"
    rewrites_commands = False
    encodings = ("utf-8", "utf-8-sig")

    def read(self, payload: dict[str, Any]) -> HookEvent | None:
        kind = text_field(payload, "hook_event_name")
        # Cursor also runs the hooks in Claude Code's settings, but sends them events in its own format.
        if "cursor_version" in payload or kind[:1].islower():
            raise InputError(
                "this input is Cursor's, which sayso doesn't support; turn off its third-party hooks"
            )
        if kind not in self.events:
            if kind != "PermissionRequest" and "tool_name" in payload:
                raise InputError(f"the event {kind[:40]!r} is not Claude Code's; install sayso for that host")
            return None
        self.check_sender(payload)
        name, given = text_field(payload, "tool_name"), object_field(payload, "tool_input")
        event = HookEvent(payload, kind == "PreToolUse", *translate(name, given, text_field(payload, "cwd")))
        if payload.get("tool_use_id") is not None:
            event.label = text_field(payload, "tool_use_id")
        event.transcript = str(payload.get("transcript_path") or "")
        if payload.get("agent_id"):
            event.subagent = f"{event.session} {text_field(payload, 'agent_id')!a}"
        if name == "PowerShell":
            event.doubt = "sayso reads bash, and can't be sure of a PowerShell command"
        elif name in _USE_DEFINITIONS:
            homes = [str(self.user_file().parent), str(MANAGED.with_name(".claude"))]
            effects = Effects([event.cwd, os.environ.get(self.project_variable)], homes)
            effects.add_call(name, given)
            event.doubt, event.commands = effects.doubt, tuple(effects.commands)
            if event.commands:
                # As an argument, they are in the record, and an approval is bound to them.
                event.args = {**given, "commands": effects.commands}
        # An allow must not let the agent out of plan mode or of the host's sandbox.
        event.keeps_prompt = (
            name in _DIALOGS
            or payload.get("permission_mode") == "plan"
            or bool(given.get("dangerouslyDisableSandbox"))
        )
        failed = kind == "PostToolUseFailure"
        event.outcome = HostFailure(payload.get("error", "")) if failed else payload.get("tool_response")
        if isinstance(payload.get("duration_ms"), int | float):
            event.seconds = max(payload["duration_ms"], 0) / 1000
        return event

    def reviews(self, event: HookEvent) -> bool:
        return event.payload.get("permission_mode") in _REVIEWING_MODES

    def allow(self, event: HookEvent, reason: str) -> Reply:
        return _verdict("allow", reason)

    def ask(self, event: HookEvent, reason: str) -> Reply:
        return _verdict("ask", reason)

    def deny(self, event: HookEvent, reason: str, end_turn: bool) -> Reply:
        return {**_verdict("deny", reason), **({"continue": False, "stopReason": reason} if end_turn else {})}

    def replace_output(self, event: HookEvent, output: Any) -> Reply:
        return {"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": output}}

    def withhold_output(self, event: HookEvent, reason: str) -> Reply:
        if isinstance(event.outcome, HostFailure):
            return None  # The host doesn't let a hook change the text of a failure.
        # The result must keep its shape, so its first string becomes the reason and the rest become empty.
        unsaid = [reason]

        def blank(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: item if key in _SHAPE else blank(item) for key, item in value.items()}
            if isinstance(value, list):
                return [blank(item) for item in value]
            return (unsaid.pop() if unsaid else "") if isinstance(value, str) else value

        return self.replace_output(event, blank(event.outcome))

    def read_turn(self, line: dict[str, Any]) -> Turn:
        is_typed = line.get("type") == "user" and not (line.get("isMeta") or line.get("isSidechain"))
        text = text_in(field(line, "message", "content")) if is_typed else ""
        # The host also files its own notes, such as a slash command's output, as the user's.
        return Turn(None if text.startswith(("<command-", "<local-command-")) else text)

    def sandbox_obstacle(self, event: HookEvent, project: Path) -> str | None:
        is_prefixed = os.environ.get(shell_prefix.VARIABLE) == shell_prefix.path()
        # The prefix finds a command's ticket by this variable.
        if not is_prefixed or os.environ.get("CLAUDE_CODE_SESSION_ID") != event.session:
            return f"this session's {shell_prefix.VARIABLE} is not sayso's; run `sayso doctor`"
        if event.payload["tool_name"] == "PowerShell":
            return "only bash and zsh can be confined"
        return shell_prefix.own_sandbox(self._all_settings(project))

    def sandbox_gaps(self, project: Path) -> Iterator[str]:
        settings = self._all_settings(project)
        return filter(None, (shell_prefix.fault(settings), shell_prefix.own_sandbox(settings)))

    def set_up_sandbox(self, settings: SettingsFile, wanted: bool) -> None:
        shell_prefix.set_up(settings, wanted)

    def _all_settings(self, project: Path) -> list[SettingsFile]:
        """The settings that can be read, strongest first."""
        # That module imports the list of hosts, and so this one.
        from sayso._hosts.settings_file import SettingsFile  # noqa: PLC0415

        found = []
        for path in filter(Path.is_file, (MANAGED, *reversed(self.settings_files(project)))):
            with suppress(InputError):
                found.append(SettingsFile(self, path))
        return found

    def project_file(self, project: Path) -> Path:
        # This file isn't committed, which suits a hook line that holds this machine's paths.
        return project / ".claude" / "settings.local.json"

    def user_file(self) -> Path:
        return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude", "settings.json")

    def settings_files(self, project: Path) -> list[Path]:
        return [self.user_file(), project / ".claude" / "settings.json", self.project_file(project)]

    def project_files_read(self, start: Path, root: Path, main: Path) -> list[Path]:
        return [*self.settings_files(start)[1:], self.project_file(main)]

    def project_list(self) -> tuple[Path, tuple[str, ...]]:
        return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json"), ("projects",)

    def problems(self, path: Path, project: Path) -> Iterator[str]:
        # Imported late, because a hook has no use for the code that reads and edits settings.
        from sayso._hosts.claude_code.problems import find_problems  # noqa: PLC0415

        return find_problems(self, project, MANAGED)

    def write_request(self, path: str, session: str, transcript: str) -> dict[str, Any]:
        return self._request("Write", {"file_path": path, "content": ""}, session, transcript)


def _verdict(decision: str, reason: str) -> dict[str, Any]:
    said = {"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": said}


HOST = ClaudeCode()
