"""What stays the same from call to call: the policy's source, the store, and the user's own code."""

from __future__ import annotations

from sayso._model.call import NO_SCOPE
from sayso._model.digest import short_id
from sayso._model.folders import daemon_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping
    from typing import Any

    from sayso._controls.replay.journal import Journal
    from sayso._controls.retry import Retry
    from sayso._controls.secrets.fields import Mark
    from sayso._model.billable import Billable
    from sayso._model.call import Call, Scope
    from sayso._model.event import Event
    from sayso._policy.policy import Policy
    from sayso._store.database import Database


class Settings:
    """One for each Guard, hook process or proxy.

    policy    Gives the current policy; `policy(True)` looks at the files first.
    approver  "terminal", "queue", "deny-all", "host" (the host prompts), None (the terminal if
              there is one, else the queue), or a function of a request.
    wait      Seconds that a queued call waits for its answer.
    """

    approver: str | Callable[..., Any] | None = None
    wait = 0.0
    rules: tuple[Callable[[Call], Any], ...] = ()
    rewrites: tuple[Callable[[Call], Any], ...] = ()
    middleware: tuple[Callable[..., Any], ...] = ()
    listeners: tuple[Callable[[Event], object], ...] = ()
    #: Called before a wait for approval. Unlike a listener, it needs no masked event.
    on_hold: Callable[[], None] | None = None
    halt_when: Callable[[Call], Any] | None = None
    #: Files that no call may touch, beside the store's.
    protected: tuple[str, ...] = ()
    resolver: Callable[[str, Scope], Any] | None = None
    #: Checks from Python, in the form of the policy's.
    checks: tuple[dict[str, Any], ...] = ()
    #: For one call that a framework can pause: a digest that keeps its requests apart, and finds them again.
    pause = ""

    def __init__(self, policy: Callable[[bool], Policy], database: Database) -> None:
        self.policy = policy
        self.database = database
        self.id = short_id()
        #: The digest of the last policy whose text is known to be in the record.
        self.recorded_policy = ""
        #: Warnings that are given once.
        self.notices: set[str] = set()

    def protected_files(self) -> Iterator[str]:
        """What no call may touch. Only a call that names a path takes the time to list it."""
        from sayso._store.sealing import key_file

        yield from self.database.files
        yield key_file()
        yield daemon_folder()
        yield from self.protected


class Tool:
    """What is declared of a tool in code. `invoke` takes a call's arguments and runs it.

    `kind` says what `invoke` returns: "function" a result, "coroutine" an awaitable, "generator"
    and "async generator" a stream, and "host" that someone else runs the tool.
    """

    level: str | None = None
    #: Where the objects of its stream have their text.
    text: tuple[str, ...] = ()
    billable: Billable | None = None
    idempotent = False
    retry: Retry | None = None
    timeout: float | None = None
    #: Whether an engine such as Temporal makes the call again after an error. Its step then runs again.
    retried_outside = False
    #: Gives the marked fields of its result.
    secrets: Callable[[], list[Mark]] | None = None
    #: Whether `invoke` only reports what a host's tool has done.
    reports = False
    #: Whether its arguments are a conversation, in which a reference to a secret is only text.
    converses = False
    #: For a result that is an envelope: the key of the data that schemas and marked fields are about.
    payload: str | None = None
    #: Whether the caller gets a preview in place of a large result.
    preview = False
    #: The user's own function, for its annotations.
    function: Callable[..., Any] | None = None

    def __init__(self, kind: str, invoke: Callable[[Mapping[str, Any]], Any]) -> None:
        self.kind = kind
        self.invoke = invoke
        self.streams = kind.endswith("generator")


class Run:
    """The state that the calls of one `guard.run` share. `parent` is the run that it was entered in."""

    ceiling: str | None = None

    #: An id, if this run is a sub-agent of its parent.
    subagent: str | None = None

    def __init__(self, scope: Scope, parent: Run | None = None) -> None:
        self.scope = scope
        self.parent = parent
        #: That of the nearest replayable run, whose steps this run's calls are.
        self.journal: Journal | None = parent.journal if parent else None


NO_RUN = Run(NO_SCOPE)
