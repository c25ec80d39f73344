"""The description of a host: everything that the rest of sayso knows about one coding agent."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from sayso._hosts.hook_event import HookEvent, SessionEnd
from sayso._hosts.prompts import Prompt, read_prompt
from sayso._model.errors import InputError

if TYPE_CHECKING:
    from sayso._hosts.settings_file import SettingsFile

#: The JSON object that answers a hook event. None means that the hook prints nothing.
Reply = dict[str, Any] | None

#: Seconds by which the host's timeout exceeds the hook's own deadline, to allow for a slow start.
_TIMEOUT_MARGIN = 10
#: Seconds that the hook has for a session's end. Codex allows no more, and the person is waiting to leave.
END_TIMEOUT = 3
#: The fields of a tool's event in the format that several hosts have taken from Claude Code.
_COMMON_FIELDS = frozenset(
    {"hook_event_name", "session_id", "cwd", "transcript_path", "permission_mode", "model", "agent_id"}
    | {"agent_type", "tool_name", "tool_input", "tool_use_id", "tool_response", "error", "is_interrupt"}
    | {"duration_ms", "mcp_server"}
)


class ProtectedFiles(NamedTuple):
    """A host's settings files. An agent that could change them could turn the hook off."""

    #: The path of the folder that holds them, in a project or in the home folder.
    folder: str
    names: tuple[str, ...]
    #: Globs for further names that are protected in that folder.
    globs: tuple[str, ...] = ()
    #: Environment variables that give the user's folder another path.
    moved_by: tuple[str, ...] = ()
    #: Environment variables that replace the home folder, in which the host then looks for `folder`.
    home_moved_by: tuple[str, ...] = ()

    def includes(self, name: str) -> bool:
        """Whether a file of this name is protected when it is in the folder."""
        return name in self.names or any(fnmatchcase(name, glob) for glob in self.globs)


class Metering(NamedTuple):
    """What a host reports that limits can count, besides its tools' calls and seconds."""

    #: Whether an event says which sub-agent makes the call. No host says how deeply sub-agents are nested.
    subagents: bool = False
    #: Whether sayso can read the model's usage from the transcript that an event names.
    model_usage: bool = False
    #: The kinds of token that this usage leaves out, by their names as units of a limit.
    missing_tokens: frozenset[str] = frozenset()


class Turn(NamedTuple):
    """What one line of a host's transcript says. A later line with the same `id` replaces its `tokens`."""

    #: What the person typed.
    prompt: str | None = None
    model: str | None = None
    id: str = ""
    #: Counts, by their names as units of a limit. Input includes what was cached, and output the thinking.
    tokens: dict[str, int] | None = None


class Host(ABC):
    """One coding agent: its facts, how to read its events and reply to them, and how to set it up."""

    #: The name on the command line, and the default agent name of its calls.
    name: str
    #: The name in messages.
    title: str
    #: The command that starts it.
    program: str
    #: The events that the hook is installed for. The first one comes before each tool call.
    events: tuple[str, ...]
    #: The event that comes when a session ends. It is installed too, but a hook that lacks it still works.
    end_event = "SessionEnd"
    #: The event that brings the user's words, for origins. Without it, values that they typed ask.
    prompt_event = "UserPromptSubmit"
    #: Fields that no other host's input has.
    marks: frozenset[str] = frozenset()
    #: The first of these holds the project's hook.
    protected: tuple[ProtectedFiles, ...]
    metering = Metering()
    #: The environment variable that holds the project's folder when the hook runs.
    project_variable: str
    #: Shell text that goes in front of the hook's line.
    line_prefix = ""
    #: Whether the host can put an `ask` to its user.
    prompts = True
    #: What `install` tells the user when `ask` is left to the host's own prompt.
    prompt_advice: str | None = None
    #: For a host whose events don't give its mode, the setting that rules out running calls unreviewed.
    bypass_switch: str | None = None
    #: Whether a folder that holds the host's settings folder counts as a project's root, as with `.git`.
    marks_project = False
    #: The path at which `sayso serve` answers the host's HTTP hooks, if it has them.
    http_path: str | None = None
    #: The key in an MCP request's `_meta` under which the host sends its id for the call.
    mcp_label_key: str | None = None
    #: For a host that sends no such id, how its name as an MCP client begins.
    mcp_client_prefix: str | None = None

    #: Its own name for its shell tool.
    shell_tool = "Bash"
    #: Whether a hook's reply puts the launcher in a command's place. Otherwise the host's settings do.
    rewrites_commands = True

    #: Whether its settings files may hold comments.
    allows_comments = False
    #: The encodings in which it can read a settings file.
    encodings: tuple[str, ...] = ("utf-8",)
    #: Whether a handler takes `"onFailure": "block"`, which stops the call if the hook crashes or hangs.
    can_fail_closed = True
    #: Whether an event lists groups of handlers, and not the handlers themselves.
    groups_handlers = True
    #: The keys of a handler that hold its shell line and its timeout.
    command_key = "command"
    timeout_key = "timeout"
    timeout_units_per_second = 1
    #: The text of a settings file before any hook is in it.
    new_settings = "{}\n"

    # Events and replies

    @abstractmethod
    def read(self, payload: dict[str, Any]) -> HookEvent | None:
        """Translate the hook's input, or return None if the event isn't about a tool call.

        Raises InputError if the input is malformed or comes from another host.
        """

    def read_end(self, payload: dict[str, Any]) -> SessionEnd | None:
        """Translate the hook's input if it says that a session has ended, and otherwise return None."""
        if payload.get("hook_event_name") != self.end_event or "tool_name" in payload:
            return None
        return SessionEnd.of(payload, "session_id")

    def read_prompt(self, payload: dict[str, Any]) -> Prompt | None:
        """Translate the hook's input if it is a prompt, and otherwise return None."""
        if payload.get("hook_event_name") != self.prompt_event or "tool_name" in payload:
            return None
        return read_prompt(payload, "session_id")

    def check_sender(self, payload: dict[str, Any]) -> None:
        """Raise InputError if input in the common format has none of this host's marks, but other fields.

        Another host's tools take other arguments, so judging its input as this host's could miss a path.
        """
        if self.marks.isdisjoint(payload) and (foreign := sorted(payload.keys() - _COMMON_FIELDS)):
            raise InputError(
                f"this input is not {self.title}'s, since it has {foreign[0][:40]!r}; "
                "install sayso for the host that sent it"
            )

    def is_guest(self, payload: dict[str, Any]) -> bool:
        """Whether this host sent the input to a hook that it found in another host's settings."""
        return False

    def turn_away(self, payload: dict[str, Any], reason: str) -> Reply:
        """Block the call, or withhold its output, given input for which `is_guest` is true."""
        raise NotImplementedError

    def reviews(self, event: HookEvent) -> bool:
        """Whether its own rules, prompt or automatic mode surely judge this call if the hook is silent."""
        return self.forbids_bypass(Path(event.payload["cwd"]))

    @abstractmethod
    def allow(self, event: HookEvent, reason: str) -> Reply:
        """Let the call run, without the host's own prompt where a hook can skip it."""

    @abstractmethod
    def ask(self, event: HookEvent, reason: str) -> Reply:
        """Have the host ask its user about the call."""

    @abstractmethod
    def deny(self, event: HookEvent, reason: str, end_turn: bool) -> Reply:
        """Block the call. With `end_turn`, also stop the agent if the host allows that."""

    @abstractmethod
    def replace_output(self, event: HookEvent, output: Any) -> Reply:
        """Show the model `output` instead of the event's outcome. The two have the same shape."""

    @abstractmethod
    def withhold_output(self, event: HookEvent, reason: str) -> Reply:
        """Show the model `reason` instead of the event's outcome."""

    def read_turn(self, line: dict[str, Any]) -> Turn:
        """Read a line of the host's transcript, for a review. Tokens that limits can count are left out."""
        return Turn()

    # The sandbox

    def sandbox_obstacle(self, event: HookEvent, project: Path) -> str | None:
        """Say why this call's command can't be started in sayso's sandbox, with the fix."""
        return None

    def sandbox_gaps(self, project: Path) -> Iterator[str]:
        """Say which of its settings keep every command out of sayso's sandbox, each with its fix."""
        return iter(())

    def set_up_sandbox(self, settings: SettingsFile, wanted: bool) -> None:  # noqa: B027
        """Put into its settings, or take out of them, what it needs besides the hook to use the sandbox."""

    def hook_files(self, project: Path) -> list[Path]:
        """Every file from which the host may take hooks, sayso's or others'."""
        return self.settings_files(project)

    def with_command(self, event: HookEvent, reply: Reply, command: str) -> Reply:
        """Add to a reply that the host is to run `command` in place of the call's own."""
        raise NotImplementedError

    def with_advice(self, event: HookEvent, reply: Reply, advice: str) -> Reply:
        """Add to the reply after a call that the model is to be told `advice`."""
        if reply and "reason" in reply:
            return {**reply, "reason": f"{reply['reason']}\n{advice}"}
        own = (reply or {}).get("hookSpecificOutput", {"hookEventName": event.payload["hook_event_name"]})
        return {"hookSpecificOutput": {**own, "additionalContext": advice}}

    # Setting up

    @property
    def optional_events(self) -> tuple[str, str]:
        """The events that are installed, but that no call depends on."""
        return self.prompt_event, self.end_event

    @abstractmethod
    def project_file(self, project: Path) -> Path:
        """The settings file that `install` writes for one project."""

    @abstractmethod
    def user_file(self) -> Path:
        """The settings file that `install --user` writes."""

    def settings_files(self, project: Path) -> list[Path]:
        """Every file in which the hook may be installed. Later files override earlier ones."""
        return [self.user_file(), self.project_file(project)]

    def user_folder(self) -> Path:
        """The folder that the host makes when it first runs."""
        return self.user_file().parent

    def project_files_read(self, start: Path, root: Path, main: Path) -> list[Path]:
        """The project's settings whose hooks the host runs when it is started in `start`.

        `root` is the top of that working tree, and `main` the top of the repository's main one.
        """
        return [self.project_file(start)]

    @abstractmethod
    def project_list(self) -> tuple[Path, tuple[str, ...]]:
        """The file in which the host lists the folders that it knows, and the keys that lead to them."""

    def trusts(self, settings: SettingsFile) -> bool:
        """False if the host would skip sayso's hooks in these settings until its user has approved them."""
        return True

    def set_trust(self, settings: SettingsFile, trusted: bool) -> None:  # noqa: B027
        """Give or take back that approval. Most hosts need none."""

    def forbids_bypass(self, project: Path) -> bool:
        """Whether `bypass_switch` is set."""
        return False

    def handler(self, command: str, deadline: int) -> dict[str, Any]:
        """The entry in the settings that runs `command`, which answers within `deadline` seconds."""
        # A host may run the tool after it times a hook out, so the hook's own deadline must come first.
        timeout = (deadline + _TIMEOUT_MARGIN) * self.timeout_units_per_second
        handler = {"type": "command", self.command_key: command, self.timeout_key: timeout}
        return {**handler, "onFailure": "block"} if self.can_fail_closed else handler

    def handlers(self, handler: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """The entry for each event that the hook is installed for, given the one for tool calls."""
        # There is no call to block at a session's end, and Codex skips an entry that says to.
        at_end = {key: value for key, value in handler.items() if key != "onFailure"}
        at_end[self.timeout_key] = END_TIMEOUT * self.timeout_units_per_second
        # Nor should a slow or broken hook cost the user their prompt. Words that go unheard loosen nothing.
        for_prompt = {key: value for key, value in handler.items() if key != "onFailure"}
        if self.command_key in handler:
            for_prompt[self.command_key] += " || true"
        return {**dict.fromkeys(self.events, handler), self.prompt_event: for_prompt, self.end_event: at_end}

    @abstractmethod
    def problems(self, path: Path, project: Path) -> Iterator[str]:
        """Say what keeps the host from running the hooks in the file at `path`, each with its fix."""

    @abstractmethod
    def write_request(self, path: str, session: str, transcript: str) -> dict[str, Any]:
        """The input, less its `cwd`, that the host would send before it changes a file. For a trial call."""

    def _request(self, tool: str, given: dict[str, Any], session: str, transcript: str) -> dict[str, Any]:
        """A `write_request` in the common format."""
        common = {"hook_event_name": self.events[0], "session_id": session, "transcript_path": transcript}
        return {**common, "tool_name": tool, "tool_input": given}

    def denial_reason(self, reply: dict[str, Any]) -> str | None:
        """The reason in a reply to the host's first event, or None if the reply doesn't deny the call."""
        own = reply.get("hookSpecificOutput", {})
        return own.get("permissionDecisionReason") if own.get("permissionDecision") == "deny" else None
