"""What stays the same from call to call: the policy's source, the store, and the user's own functions."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from sayso._model.call import Call, Scope
from sayso._model.digest import short_id
from sayso._model.event import Event
from sayso._policy.policy import Policy
from sayso._policy.tables.checks import CompiledCheck
from sayso._store.database import Database
from sayso._store.requests import Request

#: Who answers `ask`: the terminal, whoever reads the store's queue, nobody, the host's own prompt, or a
#: function.
Approver: TypeAlias = Literal["terminal", "queue", "deny-all", "host"] | Callable[[Request], Any]

Listener: TypeAlias = Callable[[Event], object]


@dataclass(frozen=True)
class Settings:
    """The configuration of one Guard, hook process, proxy or server. `Guard` describes the functions."""

    #: Gives the current policy. With True, it first looks whether the files have changed.
    policy: Callable[[bool], Policy]
    database: Database
    #: None means the terminal if there is one, and otherwise the queue.
    approver: Approver | None = None
    #: How many seconds a queued call waits for its answer.
    wait: float = 0.0
    rules: tuple[Callable[[Call], Any], ...] = ()
    rewrites: tuple[Callable[[Call], Any], ...] = ()
    checks: tuple[CompiledCheck, ...] = ()
    middleware: tuple[Callable[..., Any], ...] = ()
    listeners: tuple[Listener, ...] = ()
    halt_when: Callable[[Call], Any] | None = None
    resolver: Callable[[str, Scope], Any] | None = None
    #: For `after` rules, calls outside any run share a history under this name.
    id: str = field(default_factory=short_id)
    #: The names of the parameters of each tool that is known to take no others.
    parameters: dict[str, tuple[str, ...]] = field(default_factory=dict, init=False)
    #: For calls outside any run, files that changed after this time have changed during the session.
    began: float = field(default_factory=time.time)
    #: The warnings that have been given, of those that are given only once.
    warned: set[str] = field(default_factory=set, init=False)
