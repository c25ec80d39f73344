"""Codex. It refuses a reply with a key that it doesn't know, and then runs the tool."""

from __future__ import annotations

from sayso._hosts.events import HookEvent, Host, field, mcp_name
from sayso._model.errors import InputError
from sayso._text.jsontext import dump

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._hosts.events import Reply

TOOL_EVENTS = ("PreToolUse", "PermissionRequest", "PostToolUse")
_FILE_MARKS = ("*** Add File", "*** Update File", "*** Delete File", "*** Move to")
_OTHER_MARKS = ("*** Begin Patch", "*** End Patch", "*** End of File")


def _patch(text: str) -> tuple[dict[str, Any], str | None]:
    """A patch as the arguments of one `write` to all its paths, and any doubt about it."""
    paths: list[str] = []
    marks, doubt = set(), None
    for line in text.split("\n"):
        # Codex takes an indented line for a header too, unless it is a change's context.
        mark, _, name = line.lstrip().removesuffix("\r").partition(": ")
        if mark in _FILE_MARKS and name:
            marks.add(mark)
            # "~" is a name to Codex, and whether it trims a name's blanks depends on the header.
            paths += [
                f"./{path}" if path[:1] == "~" else path for path in (name.strip(), name.rstrip(), name)
            ]
            if not name.isprintable():
                doubt = "a path in the patch holds an unseen character"
        elif line.startswith("*** ") and line.rstrip() not in _OTHER_MARKS:
            doubt = "the patch has a header that sayso doesn't know"
    args: dict[str, Any] = {"path": _one_or_all(paths), "patch": text}
    if marks & {"*** Delete File", "*** Move to"}:
        args["delete"] = True
    if "*** Move to" in marks:
        # Judged only as writes, a move could bring a file that may not be read to where it may.
        doubt = doubt or "the patch moves a file, and so its contents"
    return args, doubt


def _one_or_all(paths: list[str]) -> str | list[str]:
    paths = list(dict.fromkeys(paths))
    return paths[0] if len(paths) == 1 else paths


class Codex(Host):
    name = "codex"
    #: Set by the line that `install` writes.
    project_variable = "SAYSO_PROJECT_DIR"
    prompts = False

    def read(self, payload: dict[str, Any]) -> HookEvent | None:
        event = field(payload, "hook_event_name", str)
        if event not in TOOL_EVENTS:
            if "tool_name" in payload or "cursor_version" in payload:
                raise InputError(f"the event {event[:40]!r} is not Codex's; install sayso for that host")
            return None
        name, args, doubt = field(payload, "tool_name", str), field(payload, "tool_input", dict), None
        if name == "Bash":
            name, args = "shell", {"command": field(args, "command", str)}
        elif name == "apply_patch":
            name, (args, doubt) = "write", _patch(field(args, "command", str))
        elif name == "view_image":
            name, args = "read", {"path": field(args, "path", str)}
        elif name.startswith("mcp__"):
            name = mcp_name(name)
        sighting = HookEvent(payload, event != "PostToolUse", name, args)
        # A PermissionRequest has no call id, so calls are matched without one.
        sighting.again = _would_prompt(sighting)
        if payload.get("tool_use_id") is not None:
            sighting.mcp_label = field(payload, "tool_use_id", str)
        remote = payload.get("tool_target_is_remote")
        sighting.doubt = "it acts on another machine, whose files sayso can't see" if remote else doubt
        sighting.quiet = payload.get("permission_mode") == "plan"
        sighting.outcome = payload.get("tool_response")
        return sighting

    def allow(self, sighting: HookEvent, reason: str) -> Reply:
        # Before the tool, Codex counts an allow as a failed hook.
        return _permission({"behavior": "allow"}) if _would_prompt(sighting) else None

    def ask(self, sighting: HookEvent, reason: str) -> Reply:
        # Codex takes "ask" for no opinion.
        return self.deny(sighting, reason, False)

    def deny(self, sighting: HookEvent, reason: str, end_turn: bool) -> Reply:
        if _would_prompt(sighting):
            return _permission({"behavior": "deny", "message": reason})
        said = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **said}}

    def replace_output(self, sighting: HookEvent, output: Any) -> Reply:
        # A block is the only way to change a result, so the model must be told not to try again.
        text = output if isinstance(output, str) else dump(output)
        return self.withhold_output(sighting, f"sayso: the call ran, and this is its checked result:\n{text}")

    def withhold_output(self, sighting: HookEvent, reason: str) -> Reply:
        return {"decision": "block", "reason": reason}


def _would_prompt(sighting: HookEvent) -> bool:
    return bool(sighting.payload["hook_event_name"] == "PermissionRequest")


def _permission(decision: dict[str, str]) -> Reply:
    return {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}}


HOST = Codex()
