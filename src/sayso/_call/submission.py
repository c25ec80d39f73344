"""What a way in asks of the pipeline. None of it changes while the call is under way."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from msgspec import Struct

from sayso._call.run import Run
from sayso._call.settings import Approver, Settings
from sayso._call.step_key import StepKey
from sayso._model.billable import Billable
from sayso._model.call import Call
from sayso._model.retry import Retry

#: Runs the tool with a call's arguments.
Invoke: TypeAlias = Callable[[Mapping[str, Any]], Any]
#: What `Invoke` returns: a result, an awaitable, or a stream. A "host" tool is run by someone else, and
#: a "report" only gives what such a tool has already returned or raised.
ToolKind: TypeAlias = Literal["function", "coroutine", "generator", "async generator", "host", "report"]


class MarkedField(NamedTuple):
    """A secret field of a result, and who may receive it. In `path`, `*` is any item and `**` any depth."""

    path: tuple[str, ...]
    tools: tuple[str, ...]
    hosts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Tool:
    """What code declares about a tool. `Guard.tool` describes the options that users give."""

    kind: ToolKind
    level: str | None = None
    billable: Billable | None = None
    idempotent: bool = False
    retry: Retry | None = None
    timeout: float | None = None
    preview: bool = False
    #: The path at which the objects of its stream hold their text.
    text: tuple[str, ...] = ()
    #: Gives the marked fields of its result. It is a function since the return type may be defined later.
    marked_fields: Callable[[], list[MarkedField]] | None = None
    #: Whether an engine such as Temporal makes the call again after an error.
    retried_outside: bool = False
    #: Whether it is a framework's model. Its arguments are then a conversation, in which a reference to a
    #: secret is only text, and it is never a step of a replayable run.
    takes_conversation: bool = False
    #: If its result is an envelope, the key of the data that schemas and marked fields apply to.
    payload: str | None = None
    #: The user's own function, whose annotations name the classes of its results.
    function: Callable[..., Any] | None = None

    @property
    def streams(self) -> bool:
        return self.kind in ("generator", "async generator")


HOST_TOOL = Tool("host")


class Question(NamedTuple):
    """A way in's own reason to ask about a call that the policy might allow.

    Standing approvals are stored under `name`, so it must never change.
    """

    name: str
    reason: str


class Wrapping(NamedTuple):
    """A way in's word that it will start a shell command in the sandbox if it is told to.

    obstacle  Why it can't after all, with the fix.
    doubt     Why the command may run outside all the same, with the fix.
    """

    obstacle: str | None = None
    doubt: str | None = None


@dataclass(frozen=True)
class Options:
    """How one call differs from the others that share its `Settings`."""

    #: The host's or the model's own id for the call. It may repeat, so it is never a key by itself.
    label: str | None = None
    #: The id to record the call under, if a trial has already told listeners of one.
    id: str | None = None
    #: These three replace those of the settings.
    approver: Approver | None = None
    wait: float | None = None
    halt_when: Callable[[Call], Any] | None = None
    #: Whether the terminal is asked when no approver is chosen.
    terminal: bool = True
    #: Called before a wait for approval begins.
    on_hold: Callable[[], None] | None = None
    #: Says whether the host's own rules, prompt or automatic mode will review a call that is left to it.
    host_reviews: Callable[[], bool] | None = None
    questions: tuple[Question, ...] = ()
    #: Shell commands that the call will run though its tool is no shell. Each is judged along with it.
    commands: tuple[str, ...] = ()
    #: None if the way in can't start the call's command in the sandbox.
    wrapping: Wrapping | None = None
    #: What an approval is bound to, besides the call itself.
    approval_terms: tuple[str, ...] = ()
    #: For a call that a framework can pause: a digest by which its request is found again on resuming.
    pause: str = ""
    #: Whether a framework is going on with a call that has been approved and counted already.
    repeated: bool = False
    #: For a call that a framework may make again: what makes it the same step.
    step: StepKey | None = None
    #: Says whether the caller has given up on the call, which must then not start.
    too_late: Callable[[], bool] | None = None
    #: Whether the host leaves the call's command running after it reports the call's end.
    background: bool = False
    #: Files that the call may not touch, besides the store's.
    protected: tuple[str, ...] = ()
    #: Replaces `Settings.id`.
    history: str | None = None


NO_OPTIONS = Options()
#: For a command that sayso starts itself, and so can always confine.
CONFINING = Options(wrapping=Wrapping())


class Submission(Struct, frozen=True):
    """One call as it was handed to the gateway."""

    settings: Settings
    call: Call
    tool: Tool
    invoke: Invoke
    run: Run
    options: Options
