"""What setting up needs to know of a host."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sayso._hosts.line import HookLine
from sayso._hosts.settings_file import SettingsFile
from sayso._text.files import for_config

#: Seconds between the hook's own deadline and the host's, for a slow start.
_MARGIN = 10


class Host(ABC):
    name: str
    title: str
    #: The events that the hook needs. The first comes before each tool call.
    events: tuple[str, ...]
    #: Whether its settings may hold comments.
    comments = False
    encodings: tuple[str, ...] = ("utf-8",)
    #: Whether a handler takes `"onFailure": "block"`.
    can_fail_closed = True
    timeout_units_per_second = 1

    @abstractmethod
    def project_file(self, project: Path) -> Path: ...

    @abstractmethod
    def user_file(self) -> Path: ...

    @abstractmethod
    def write_request(self, path: str) -> dict[str, Any]:
        """The host's own `tool_name` and `tool_input` for writing a file."""

    @abstractmethod
    def obstacles(self, settings: SettingsFile, project: Path) -> Iterator[str]:
        """What, in the host's other settings, keeps it from running the hooks in `settings`."""

    def files(self, project: Path) -> list[Path]:
        """Each file where the hook may be found."""
        return [self.user_file(), self.project_file(project)]

    def advice(self, line: HookLine) -> Iterator[str]:
        """What to tell whoever installs `line`."""
        return iter(())

    def handler(self, line: HookLine) -> dict[str, Any]:
        # A host that times a hook out may run the tool, so the hook's deadline must come first.
        timeout = (line.deadline + _MARGIN) * self.timeout_units_per_second
        handler = {"type": "command", "command": for_config(str(line)), "timeout": timeout}
        return {**handler, "onFailure": "block"} if self.can_fail_closed else handler

    def denies(self, reply: dict[str, Any]) -> str | None:
        """The reason, if the host takes `reply` to its first event for a denial."""
        own = reply.get("hookSpecificOutput", {})
        return own.get("permissionDecisionReason") if own.get("permissionDecision") == "deny" else None

    def read(self, path: Path) -> SettingsFile:
        return SettingsFile(path, comments=self.comments)


def dig(data: Any, *keys: str) -> Any:
    """A nested value of someone else's settings, whatever shape they have, or None."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data
