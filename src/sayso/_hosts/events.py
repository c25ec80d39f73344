"""What a host's translation must provide."""

from __future__ import annotations

from sayso._hook import HOSTS
from sayso._model.errors import InputError
from sayso._model.text import name_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._call.settings import Run

    Reply = dict[str, Any] | None


class HookEvent:
    """One event of a host's, in sayso's terms.

    before   Whether the tool is yet to run. Afterwards, `outcome` is its result or a HostFailure.
    label    The host's own id for the call.
    doubt    Why sayso can't fully understand the call. It is then at best `ask`.
    quiet    Whether an allow must leave the host's own prompt in place.
    """

    label: str | None = None
    #: The id that the host sends an MCP server with the call, where that isn't `label`.
    mcp_label: str | None = None
    doubt: str | None = None
    quiet = False
    #: Whether the host asks about a call that it has already put to the hook.
    again = False
    outcome: Any = None
    seconds: float | None = None
    #: The file that holds the model's usage, on a host whose format sayso reads; empty if none is named.
    transcript: str | None = None
    #: The host's id for the sub-agent that makes the call.
    subagent: str | None = None
    #: The `guard.run` that the call is made in, where the host runs inside the user's own program.
    run: Run | None = None

    def __init__(self, payload: dict[str, Any], before: bool, tool: str, args: dict[str, Any]) -> None:
        self.payload = payload
        self.before = before
        self.tool = name_of(tool, "the tool's name")
        self.args = args
        self.session = name_of(payload.get("session_id"), "session_id")
        self.cwd: str = field(payload, "cwd", str)


class Host:
    """A reply of None is silence."""

    name: str
    #: The environment variable that holds the project's folder.
    project_variable: str | None = None
    #: Whether the host can put an `ask` to its user.
    prompts = True

    def read(self, payload: dict[str, Any]) -> HookEvent | None:
        """None for an event that isn't about a tool call. InputError for input that isn't this host's."""
        raise NotImplementedError

    def allow(self, sighting: HookEvent, reason: str) -> Reply:
        raise NotImplementedError

    def ask(self, sighting: HookEvent, reason: str) -> Reply:
        raise NotImplementedError

    def deny(self, sighting: HookEvent, reason: str, end_turn: bool) -> Reply:
        raise NotImplementedError

    def replace_output(self, sighting: HookEvent, output: Any) -> Reply:
        """Show the model `output`, which has the shape of the sighting's outcome, in its place."""
        raise NotImplementedError

    def withhold_output(self, sighting: HookEvent, reason: str) -> Reply:
        raise NotImplementedError


def host_named(name: str) -> Host:
    if name not in HOSTS:
        raise InputError(f"there is no host {name!r}; the hosts are {', '.join(HOSTS)}")
    host: Host = __import__(f"sayso._hosts.{HOSTS[name]}.events", fromlist=["HOST"]).HOST
    return host


def field(data: dict[str, Any], name: str, kind: type) -> Any:
    if not isinstance(data.get(name), kind):
        wanted = "an object" if kind is dict else "text"
        raise InputError(f"the hook's input is malformed: {name} must be {wanted}")
    return data[name]


def mcp_name(name: str) -> str:
    """`mcp__server__tool` as `server.tool`."""
    return name.removeprefix("mcp__").replace("__", ".", 1)
