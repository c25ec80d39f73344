"""The Python way in."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextvars import ContextVar
from subprocess import CompletedProcess
from typing import Any, Literal, Self, TypeVar, Unpack, overload

from sayso._api import wrap
from sayso._api.check import Check, compiled_checks
from sayso._api.options import ToolOptions, declared
from sayso._api.run import RunContext, scope_within
from sayso._api.session import SessionContext
from sayso._api.store import Store
from sayso._call.io import async_io
from sayso._call.state import running
from sayso._controls.offload import read_page
from sayso._controls.origins.learning import is_from_a_person
from sayso._controls.secrets.credentials import httpx_auth
from sayso._gateway import (
    CONFINING,
    IO,
    NO_OPTIONS,
    NO_RUN,
    Gateway,
    GuardedCall,
    Options,
    Request,
    Run,
    Settings,
    Tool,
    complete,
)
from sayso._model.call import Call, Scope, level_named
from sayso._model.decision import Decision
from sayso._model.errors import InputError
from sayso._model.event import Event
from sayso._model.text import name_of
from sayso._policy.policy import Policy
from sayso._policy.watch import Watched
from sayso._run.sandbox.tickets import Tickets
from sayso._run.shell import Shell

C = TypeVar("C")
F = TypeVar("F", bound=Callable[..., Any])

_UNDECLARED = Tool("function")
_APPROVERS = ("terminal", "queue", "deny-all")


class Guard:
    """Decides, limits and records the calls of the tools that it wraps.

    policy      The policy file. It is read again when it changes.
    store       A path, a URL or a Store. The default is $SAYSO_STORE, else the user's state folder.
    approver    Who answers `ask`: "terminal", "queue" (the store), "deny-all" (nobody), or a function
                of a Request that returns True, False, or None to leave it in the queue. The default
                is the terminal if there is one, else the queue.
    wait        Seconds that a queued call waits before it raises ApprovalRequired.
    rules       Functions of a Call that return "allow", "ask", "deny", a Decision or None.
    rewrites    Functions of a Call that return new arguments, or None. They run before the decision.
    checks      Content checks from Python, each a Check. They run after those of the policy.
    middleware  `async def layer(call, next)`, around each admitted call, outermost first.
    listeners   Plain functions of an Event.
    halt_when   A function of a Call. A true result, such as a reason, halts it.
    resolver    A function of a secret's name and a Scope, for the secrets that say `resolver = true`.
    """

    store: Store

    def __init__(
        self,
        policy: str | os.PathLike[str] = "sayso.toml",
        store: str | os.PathLike[str] | Store | None = None,
        *,
        approver: Literal["terminal", "queue", "deny-all"] | Callable[[Request], Any] | None = None,
        wait: float = 0,
        rules: Iterable[Callable[[Call], Any]] = (),
        rewrites: Iterable[Callable[[Call], Any]] = (),
        checks: Iterable[Check] = (),
        middleware: Iterable[Callable[[Call, Callable[..., Awaitable[Any]]], Awaitable[Any]]] = (),
        listeners: Iterable[Callable[[Event], object]] = (),
        halt_when: Callable[[Call], Any] | None = None,
        resolver: Callable[[str, Scope], Any] | None = None,
    ) -> None:
        if not (approver is None or approver in _APPROVERS or callable(approver)):
            raise InputError(f'approver is "terminal", "queue", "deny-all" or a function, not {approver!r}')
        if not isinstance(wait, int | float) or not wait >= 0:
            raise InputError(f"wait is a number of seconds, 0 or more, not {wait!r}")
        self.store = store if isinstance(store, Store) else Store(store)
        current = self._watch(os.path.abspath(policy))
        if not (resolver is None or callable(resolver)):
            raise InputError("resolver is a function of a secret's name and a Scope")
        settings = Settings(
            current,
            self.store._database,
            approver,
            wait,
            rules=_functions(rules, "rules"),
            rewrites=_functions(rewrites, "rewrites"),
            checks=compiled_checks(checks or ()),
            middleware=_functions(middleware, "middleware", "coroutine"),
            listeners=_functions(listeners, "listeners", "function"),
            halt_when=halt_when,
            resolver=resolver,
        )
        self._gateway = Gateway(settings)
        self._current: ContextVar[Run] = ContextVar("sayso.run", default=NO_RUN)
        #: What each wrapped tool declares, for `decide`.
        self._tools: dict[str, Tool] = {}
        #: The sessions in which `shell` was called.
        self._sandboxes: set[str] = set()

    def _watch(self, path: str) -> Callable[[bool], Policy]:
        """Load the policy, and return the function that gives the one in force."""
        watched = Watched(path, self.store._database.folder)
        self.store._policy = self.store._policy or watched.path
        return watched.current

    @overload
    def tool(self, function: F, /, **options: Unpack[ToolOptions]) -> F: ...
    @overload
    def tool(self, /, **options: Unpack[ToolOptions]) -> Callable[[F], F]: ...

    def tool(self, function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
        """Guard a function, a coroutine function or either kind of generator function.

        name     The tool's name in the policy. The default is the function's.
        level    Its side effects: "none", "read_only", "workspace_write", "process_exec" or "network".
        billable What it buys outside: a capability such as "web.search", or a Billable.
        retry    True, a count or a Retry. It needs `idempotent=True`: that a repeat does no harm.
        timeout  Seconds to wait for each attempt, or for each item of a stream.
        context  Parameters, such as a connection, that are passed on but neither judged nor recorded.
        text     For a stream of objects, the dotted path of their text, so that checks see it as one.
        secrets  Result fields that become references, by dotted path, with the tools that may receive each.
        preview  In place of a result over 16 KiB, return its start and a reference for `read_result`.
        """
        if function is None:
            return lambda function: self.tool(function, **options)
        if isinstance(function, classmethod | staticmethod):
            return type(function)(self.tool(function.__func__, **options))
        if not callable(function):
            raise InputError(f"guard.tool wraps a function; to name a tool, write name={function!r}")
        name = name_of(options.get("name") or getattr(function, "__name__", None), "a tool's name")
        parameters = wrap.Parameters(function, options.get("context", ()))
        tool = self._tools[name] = declared(wrap.kind_of(function), function, options)
        if parameters.names is not None:
            self._gateway.note_parameters(name, parameters.names)

        def submit(args: tuple[Any, ...], kwargs: dict[str, Any], io: IO) -> GuardedCall:
            flat, invoke = parameters.split(args, kwargs)
            run = self._current.get()
            return self._gateway.submit(Call(name, flat, run.scope), tool, invoke, run=run, io=io)

        return wrap.wrap(function, tool.kind, submit)

    def client(self, client: C, /) -> C:
        """A guarded copy of an OpenAI, Anthropic or Google client, whose requests are the tool `model`.

        A request that may spend money, and whose usage can't be read, is refused.
        """
        # These import asyncio, which is slow.
        from sayso._clients.http import Binding  # noqa: PLC0415
        from sayso._clients.sdks import guarded_client  # noqa: PLC0415

        guarded: C = guarded_client(client, Binding(self._gateway, self._current.get))
        return guarded

    def run(
        self,
        id: str | None = None,
        *,
        session: str | None = None,
        agent: str | None = None,
        user: str | None = None,
        tenant: str | None = None,
        roles: Iterable[str] | None = None,
        allow: Iterable[str] = (),
        ceiling: str | None = None,
        replay: bool = False,
        prompt: str | None = None,
    ) -> RunContext:
        """Say on whose behalf the calls inside a `with` block are made. `allow` adds allow rules for it.

        With `replay`, entering the same id again serves the steps that have finished. `prompt` is what
        the user has asked for, in their own words, for [[origin]] rules. A sub-agent's is ignored.
        """
        if not isinstance(prompt, str | None):
            raise InputError(f"prompt is the user's own words, as text, not a {type(prompt).__name__}")
        given = {"run": id, "session": session, "agent": agent, "user": user, "tenant": tenant}
        outer = self._current.get()
        scope = scope_within(outer.scope, given, roles, allow)
        subagent = None if agent is None or outer is NO_RUN else f"{scope.run} {scope.agent}"
        run = outer.child(scope, ceiling=level_named(ceiling, "a ceiling"), subagent=subagent)
        run.prompt = prompt if is_from_a_person(run) else None
        return RunContext(self._gateway, self._current, run, replay)

    def session(
        self,
        id: str | None = None,
        *,
        task: str | None = None,
        cwd: str | os.PathLike[str] | None = None,
        model: str | None = None,
        max_steps: int | None = None,
        verify: str | None = None,
        max_repairs: int | None = None,
        verify_timeout: float = 600,
    ) -> SessionContext:
        """Create a session, or resume the one with this id. Calls inside the `with` block belong to it.

        task         What the agent is to do. It is needed only to create the session.
        verify       A shell command that must succeed, in `cwd`, before the session is complete.
        max_repairs  How often its failure is handed back for a repair. The default is 2.

        On resuming, what is left out stays as it was, but for `verify_timeout`.
        """
        terms = {"task": task, "cwd": cwd, "model": model, "verify": verify}
        caps = {"max_steps": max_steps, "max_repairs": max_repairs}
        return SessionContext(self._gateway, self._current, id, {**terms, **caps}, verify_timeout)

    def decide(
        self,
        tool: str,
        args: Mapping[str, Any] | None = None,
        *,
        cwd: str | os.PathLike[str] | None = None,
        workspace: str | os.PathLike[str] | None = None,
    ) -> Decision:
        """What the policy says of a call in the current run. Nothing is run, spent or recorded.

        A command is judged as if you ran it yourself, outside the sandbox.
        """
        if not isinstance(tool, str):
            raise InputError(f"decide takes a tool's name, not {tool!r:.60}")
        if args is not None and not isinstance(args, (dict, Mapping)):
            raise InputError(f"args is a mapping of names to values, not {args!r:.60}")
        run = self._current.get()
        here = os.path.abspath(cwd) if cwd else None
        root = os.path.abspath(workspace) if workspace else None
        call = Call(tool, args or {}, run.scope, cwd=here, workspace=root)
        return self._gateway.decide(call, self._tools.get(tool, _UNDECLARED), run, self._how_run(tool))

    def _how_run(self, tool: str) -> Options:
        """The options under which `decide` supposes that a tool is run."""
        return NO_OPTIONS

    def shell(
        self, command: str, *, cwd: str | os.PathLike[str] | None = None, timeout: float | None = None
    ) -> CompletedProcess[str]:
        """Decide, confine, run and record one bash command. Its exit code and output are in the result.

        It raises Refused if the command is not run, and `subprocess.TimeoutExpired` if it is ended after
        `timeout` seconds. The commands of one session share a network, and what they leave running.
        """
        if not isinstance(command, str):
            raise InputError(f"shell takes a command as text, not {command!r:.60}")
        if not (timeout is None or (isinstance(timeout, int | float) and timeout > 0)):
            raise InputError(f"timeout is a number of seconds above 0, not {timeout!r:.60}")
        if session := self._current.get().scope.session:
            self._sandboxes.add(session)
        return self._shell(Shell(os.getpid(), timeout), command, os.path.abspath(cwd or "."), None)

    def _shell(self, shell: Shell, command: str, cwd: str, workspace: str | None) -> CompletedProcess[str]:
        run = self._current.get()
        call = Call("shell", {"command": command}, run.scope, cwd=cwd, workspace=workspace)
        guarded = self._gateway.submit(call, Tool("coroutine"), shell.run, run=run, options=CONFINING)
        result = complete(guarded.run()).unwrap()
        return CompletedProcess(command, result["exit_code"], result["stdout"], result["stderr"])

    def auth(self, secret: str) -> Any:
        """Auth for httpx. It puts this listed secret in place of placeholders, towards its `hosts` alone."""
        return httpx_auth(self._gateway.settings, secret, lambda: self._current.get().scope, async_io())

    def read_result(self, reference: str, offset: int = 0, length: int = 8000) -> dict[str, Any]:
        """Read on in a large result, from `offset`, in characters. `next_offset` is null at its end."""
        state = running.get()
        scope = self._current.get().scope if state is None else state.call.scope
        return read_page(self._gateway.settings.database, scope.tenant, state, reference, offset, length)

    def close(self) -> None:
        """Close the store, and end what `shell` has left in a sandbox. Both open again if they are needed."""
        while self._sandboxes:
            Tickets(self._sandboxes.pop()).end()
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _functions(given: Iterable[Any], what: str, kind: str | None = None) -> tuple[Any, ...]:
    if callable(given):
        raise InputError(f"{what} is a list of functions; put it in brackets")
    functions = tuple(given)
    for function in functions:
        if not callable(function):
            raise InputError(f"{what} is a list of functions, and {function!r} is not one")
        if kind is not None and wrap.kind_of(function) != kind:
            form = "`async def`, even for sync tools" if kind == "coroutine" else "plain `def`"
            raise InputError(f"{what} must be {form}, and {function!r} is not")
    return functions
