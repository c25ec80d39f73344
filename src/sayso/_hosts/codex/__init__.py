"""Codex.

Its replies must have exactly the keys that it knows. It discards any other reply and runs the tool.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sayso._hosts.codex.sandbox import has_own_sandbox, is_reviewed
from sayso._hosts.codex.tools import translate
from sayso._hosts.hook_event import HookEvent, object_field, text_field
from sayso._hosts.host import Host, ProtectedFiles, Reply, Turn
from sayso._model.errors import InputError
from sayso._model.lookup import field, text_in, whole
from sayso._text.jsontext import dump

if TYPE_CHECKING:
    from sayso._hosts.settings_file import SettingsFile

_TOKEN_FIELDS = {
    "input_tokens": "input_tokens",
    "cache_read_tokens": "cached_input_tokens",
    "output_tokens": "output_tokens",
}


_OWN_SANDBOX = (
    "sayso's sandbox can't start inside Codex's own; to use it, run `codex -s danger-full-access`, "
    'or set sandbox_mode = "danger-full-access"'
)


class Codex(Host):
    name = "codex"
    title = "Codex"
    program = "codex"
    events = ("PreToolUse", "PermissionRequest", "PostToolUse")
    marks = frozenset({"turn_id", "tool_target_is_remote"})
    protected = (ProtectedFiles(".codex", ("hooks.json", "config.toml"), moved_by=("CODEX_HOME",)),)
    # Codex doesn't name the project, and the agent chooses the folder in its events. It does start hooks
    # in the project, so the hook's line passes that folder on.
    project_variable = "SAYSO_PROJECT_DIR"
    line_prefix = f'{project_variable}="$PWD" '
    mcp_label_key = "callId"
    prompts = False
    prompt_advice = "Codex can't ask for a hook, so such calls wait for `sayso approve`; see `sayso pending`."

    def read(self, payload: dict[str, Any]) -> HookEvent | None:
        kind = text_field(payload, "hook_event_name")
        if kind not in self.events:
            if "tool_name" in payload or "cursor_version" in payload:
                raise InputError(f"the event {kind[:40]!r} is not Codex's; install sayso for that host")
            return None
        self.check_sender(payload)
        name, args, doubt = translate(text_field(payload, "tool_name"), object_field(payload, "tool_input"))
        event = HookEvent(payload, kind != "PostToolUse", name, args)
        # A PermissionRequest has no call id, so calls are matched without one.
        event.repeated = _would_prompt(event)
        if payload.get("tool_use_id") is not None:
            event.mcp_label = text_field(payload, "tool_use_id")
        remote = payload.get("tool_target_is_remote")
        event.doubt = "it acts on another machine, whose files sayso can't see" if remote else doubt
        event.keeps_prompt = payload.get("permission_mode") == "plan"
        event.outcome = payload.get("tool_response")
        return event

    def reviews(self, event: HookEvent) -> bool:
        if _would_prompt(event):
            return True
        return event.payload.get("permission_mode") in ("default", "plan") and is_reviewed(event.payload)

    def allow(self, event: HookEvent, reason: str) -> Reply:
        # Codex treats an allow in reply to PreToolUse as a failed hook.
        return _permission({"behavior": "allow"}) if _would_prompt(event) else None

    def ask(self, event: HookEvent, reason: str) -> Reply:
        # Codex would ignore "ask" and run the tool.
        return self.deny(event, reason, False)

    def deny(self, event: HookEvent, reason: str, end_turn: bool) -> Reply:
        if _would_prompt(event):
            return _permission({"behavior": "deny", "message": reason})
        said = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **said}}

    def replace_output(self, event: HookEvent, output: Any) -> Reply:
        # A block is the only way to change a result, so tell the model that the call did run.
        text = output if isinstance(output, str) else dump(output)
        return self.withhold_output(event, f"sayso: the call ran, and this is its checked result:\n{text}")

    def withhold_output(self, event: HookEvent, reason: str) -> Reply:
        return {"decision": "block", "reason": reason}

    def read_turn(self, line: dict[str, Any]) -> Turn:
        said = line.get("payload")
        if line.get("type") == "turn_context":
            return Turn(model=text_in(field(said, "model")))
        if field(said, "type") == "user_message":
            return Turn(text_in(field(said, "message")))
        if field(said, "item", "type") == "UserMessage":
            return Turn(text_in(field(said, "item", "content")))
        total, last = (field(said, "info", name) for name in ("total_token_usage", "last_token_usage"))
        if field(said, "type") != "token_count" or last is None:
            return Turn()
        tokens = {kind: whole(field(last, name)) for kind, name in _TOKEN_FIELDS.items()}
        # A count is sometimes repeated, and the running total tells which request it is about.
        return Turn(id=str(field(total, "total_tokens")), tokens=tokens)

    def sandbox_obstacle(self, event: HookEvent, project: Path) -> str | None:
        if event.payload.get("tool_target_is_remote"):
            return "it runs on another machine"
        return _OWN_SANDBOX if has_own_sandbox(event.payload) else None

    def sandbox_gaps(self, project: Path) -> Iterator[str]:
        # Imported late, because a hook has no use for the code that reads and edits settings.
        from sayso._hosts.codex.problems import has_full_access  # noqa: PLC0415

        if not has_full_access(self, project):
            yield _OWN_SANDBOX

    def hook_files(self, project: Path) -> list[Path]:
        files = self.settings_files(project)
        return [*files, *(path.with_name("config.toml") for path in files)]

    def with_command(self, event: HookEvent, reply: Reply, command: str) -> Reply:
        # Only with an allow does Codex take the new input.
        said = {
            "permissionDecision": "allow",
            "updatedInput": {**event.payload["tool_input"], "command": command},
        }
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **said}}

    def project_file(self, project: Path) -> Path:
        return project / ".codex" / "hooks.json"

    def user_file(self) -> Path:
        return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex", "hooks.json")

    def project_files_read(self, start: Path, root: Path, main: Path) -> list[Path]:
        # In a worktree it reads the main one's files, and only for folders that have a `.codex` here too.
        folders = [
            it for it in (start, *start.parents) if it.is_relative_to(root) and (it / ".codex").is_dir()
        ]
        return [self.project_file(main / folder.relative_to(root)) for folder in folders]

    def project_list(self) -> tuple[Path, tuple[str, ...]]:
        return self.user_file().with_name("config.toml"), ("projects",)

    def trusts(self, settings: SettingsFile) -> bool:
        # Imported late, because a hook has no use for the code that reads and edits settings.
        from sayso._hosts.codex.problems import trusts_all  # noqa: PLC0415

        return trusts_all(self, settings)

    def set_trust(self, settings: SettingsFile, trusted: bool) -> None:
        # Imported late, because a hook has no use for the code that reads and edits settings.
        from sayso._hosts.codex.trust import set_trust  # noqa: PLC0415

        set_trust(self, settings, trusted)

    def problems(self, path: Path, project: Path) -> Iterator[str]:
        # Imported late, because a hook has no use for the code that reads and edits settings.
        from sayso._hosts.codex.problems import find_problems  # noqa: PLC0415

        return find_problems(self, path, project)

    def write_request(self, path: str, session: str, transcript: str) -> dict[str, Any]:
        patch = f"*** Begin Patch\n*** Delete File: {path}\n*** End Patch"
        return self._request("apply_patch", {"command": patch}, session, transcript)


def _would_prompt(event: HookEvent) -> bool:
    """Whether Codex is about to prompt its user, and is letting the hook answer first."""
    return bool(event.payload["hook_event_name"] == "PermissionRequest")


def _permission(decision: dict[str, str]) -> Reply:
    return {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}}


HOST = Codex()
