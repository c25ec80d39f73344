"""Claude Code."""

from __future__ import annotations

from sayso._hosts.events import HookEvent, Host, field, mcp_name
from sayso._model.errors import HostFailure, InputError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._hosts.events import Reply

TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")
#: For these the host's prompt is the tool: an allow would answer for the user.
_DIALOGS = ("AskUserQuestion", "ExitPlanMode")
_FILE_TOOLS = {
    "Read": ("read", "file_path"),
    "Write": ("write", "file_path"),
    "Edit": ("write", "file_path"),
    "MultiEdit": ("write", "file_path"),
    "NotebookEdit": ("write", "notebook_path"),
}
#: Fields of a result that say what shape it has. The host drops a replacement that changes them.
_SHAPE = ("type", "mode", "filePath")


def translate(name: str, given: dict[str, Any], cwd: str) -> tuple[str, dict[str, Any]]:
    """One of Claude Code's tool calls as sayso's tool and arguments."""
    if name in ("Bash", "PowerShell") or (name == "Monitor" and "command" in given):
        return "shell", {"command": field(given, "command", str)}
    if name in _FILE_TOOLS:
        tool, key = _FILE_TOOLS[name]
        # The model must not be able to pass a read off as a listing.
        rest = {k: value for k, value in given.items() if k not in (key, "path", "list", "search", "glob")}
        return tool, {"path": field(given, key, str), **rest}
    if name == "Glob":
        return "read", {"path": given.get("path") or cwd, "list": True, "pattern": given.get("pattern")}
    if name == "Grep":
        narrowed = {"glob": given["glob"]} if given.get("glob") else {}
        return "read", {
            "path": given.get("path") or cwd,
            "search": True,
            "pattern": given.get("pattern"),
            **narrowed,
        }
    if name == "WebFetch":
        return "fetch", {**given, "url": field(given, "url", str)}
    return (mcp_name(name) if name.startswith("mcp__") else name), given


class ClaudeCode(Host):
    name = "claude-code"
    project_variable = "CLAUDE_PROJECT_DIR"

    def read(self, payload: dict[str, Any]) -> HookEvent | None:
        event = field(payload, "hook_event_name", str)
        if "cursor_version" in payload or event[:1].islower():
            raise InputError(
                "this input is Cursor's, which sayso doesn't support; turn off its third-party hooks"
            )
        if event not in TOOL_EVENTS:
            if event != "PermissionRequest" and "tool_name" in payload:
                raise InputError(
                    f"the event {event[:40]!r} is not Claude Code's; install sayso for that host"
                )
            return None
        name, given = field(payload, "tool_name", str), field(payload, "tool_input", dict)
        sighting = HookEvent(
            payload, event == "PreToolUse", *translate(name, given, field(payload, "cwd", str))
        )
        if payload.get("tool_use_id") is not None:
            sighting.label = field(payload, "tool_use_id", str)
        sighting.transcript = str(payload.get("transcript_path") or "")
        if payload.get("agent_id"):
            sighting.subagent = f"{sighting.session} {field(payload, 'agent_id', str)!a}"
        if name == "PowerShell":
            sighting.doubt = "sayso reads bash, and can't be sure of a PowerShell command"
        # An allow must not let the agent out of plan mode or of the host's sandbox.
        sighting.quiet = (
            name in _DIALOGS
            or payload.get("permission_mode") == "plan"
            or bool(given.get("dangerouslyDisableSandbox"))
        )
        failed = event == "PostToolUseFailure"
        sighting.outcome = HostFailure(payload.get("error", "")) if failed else payload.get("tool_response")
        if isinstance(payload.get("duration_ms"), int | float):
            sighting.seconds = max(payload["duration_ms"], 0) / 1000
        return sighting

    def allow(self, sighting: HookEvent, reason: str) -> Reply:
        return _verdict("allow", reason)

    def ask(self, sighting: HookEvent, reason: str) -> Reply:
        return _verdict("ask", reason)

    def deny(self, sighting: HookEvent, reason: str, end_turn: bool) -> Reply:
        return {**_verdict("deny", reason), **({"continue": False, "stopReason": reason} if end_turn else {})}

    def replace_output(self, sighting: HookEvent, output: Any) -> Reply:
        return {"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": output}}

    def withhold_output(self, sighting: HookEvent, reason: str) -> Reply:
        if isinstance(sighting.outcome, HostFailure):
            return None  # The host lets nobody change a failure's text.
        unsaid = [reason]

        def blank(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: item if key in _SHAPE else blank(item) for key, item in value.items()}
            if isinstance(value, list):
                return [blank(item) for item in value]
            return (unsaid.pop() if unsaid else "") if isinstance(value, str) else value

        return self.replace_output(sighting, blank(sighting.outcome))


def _verdict(decision: str, reason: str) -> dict[str, Any]:
    said = {"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": said}


HOST = ClaudeCode()
