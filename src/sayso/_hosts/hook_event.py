"""A hook event in sayso's terms, and the checks that every host's reader makes on its input."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from sayso._model.errors import InputError
from sayso._model.text import name_of

#: Arguments that mean something to sayso's own `read` and `write`.
_SAYSO_ARGUMENTS = ("path", "list", "search", "glob", "delete", "limit", "offset", "pages")


@dataclass
class HookEvent:
    """What a host tells the hook about one tool call, before the tool runs or afterwards."""

    #: The event as the host sent it.
    payload: dict[str, Any]
    #: Whether the tool has yet to run.
    before: bool
    tool: str
    args: dict[str, Any]
    session: str = field(init=False)
    cwd: str = field(init=False)
    #: The host's id for the call.
    label: str | None = None
    #: The id that the host sends to an MCP server with the call, if that isn't `label`.
    mcp_label: str | None = None
    #: Why sayso can't fully understand the call. Such a call gets `ask` at best.
    doubt: str | None = None
    #: Commands that the host will run as part of the call, and fire no hook for.
    commands: tuple[str, ...] = ()
    #: Whether the host's own prompt must still appear if sayso allows the call.
    keeps_prompt: bool = False
    #: Whether the host is asking about a call that it has already put to the hook.
    repeated: bool = False
    #: After the tool has run, its result or a HostFailure.
    outcome: Any = None
    #: How long the tool ran, if the host says.
    seconds: float | None = None
    #: The file that holds the model's usage. It is None if sayso can't read this host's transcripts, and
    #: empty if the event names no file.
    transcript: str | None = None
    #: The host's id for the sub-agent that makes the call.
    subagent: str | None = None

    @property
    def background(self) -> bool:
        """Whether the host is told to leave the command running. Each host has its own argument for that."""
        given = self.payload.get("tool_input") or self.payload.get("toolArgs")
        given = given if isinstance(given, dict) else {}
        return (
            any(given.get(name) for name in ("run_in_background", "is_background", "detach"))
            or given.get("mode") == "async"
            or self.payload.get("tool_name") == "Monitor"
        )

    @property
    def host_log(self) -> str | None:
        """The host's transcript of the session, whether or not limits can count from it."""
        named = self.payload.get("transcript_path") if self.transcript is None else self.transcript
        return named if isinstance(named, str) and len(named) < 4096 else None

    def __post_init__(self) -> None:
        self.tool = name_of(self.tool, "the tool's name")
        self.session = name_of(self.payload.get("session_id"), "session_id")
        self.cwd = text_field(self.payload, "cwd")


@dataclass(frozen=True)
class SessionEnd:
    """What a host tells the hook when a session ends."""

    session: str
    #: The host's own word for why it ended.
    reason: str | None

    @classmethod
    def of(cls, payload: dict[str, Any], session_field: str) -> SessionEnd:
        reason = str(payload.get("reason") or "")[:100]
        return cls(name_of(payload.get(session_field), session_field), reason or None)


def text_field(data: dict[str, Any], name: str) -> str:
    """Return a field of the hook's input. Raises InputError unless it is a string."""
    if not isinstance(value := data.get(name), str):
        raise InputError(f"the hook's input is malformed: {name} must be text")
    return value


def object_field(data: dict[str, Any], name: str) -> dict[str, Any]:
    """Return a field of the hook's input. Raises InputError unless it is a JSON object."""
    if not isinstance(value := data.get(name), dict):
        raise InputError(f"the hook's input is malformed: {name} must be an object")
    return value


def nested_value(data: Any, *keys: str) -> Any:
    """Follow `keys` into JSON or TOML of any shape. Return None if they lead nowhere."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def mcp_name(name: str) -> str:
    """Turn `mcp__server__tool` into `server.tool`."""
    return name.removeprefix("mcp__").replace("__", ".", 1)


def without_sayso_arguments(given: dict[str, Any]) -> dict[str, Any]:
    """Drop what a host would ignore and sayso would not, so that the model can't disguise a call with it."""
    return {key: value for key, value in given.items() if key not in _SAYSO_ARGUMENTS}


def one_or_all(paths: list[str]) -> str | list[str]:
    """Return the distinct paths as a `path` argument."""
    paths = list(dict.fromkeys(paths))
    return paths[0] if len(paths) == 1 else paths
