"""The gateway of a session's sandbox, through which its proxy's decisions reach the record."""

from __future__ import annotations

import functools
import os
import socket
from collections.abc import Callable
from typing import Any, NoReturn

from sayso._call.settings import Settings
from sayso._call.submission import Options, Tool
from sayso._gateway.gateway import Gateway
from sayso._model.call import Call
from sayso._model.decision import Decision
from sayso._model.errors import Denied
from sayso._pipeline.drivers import complete
from sayso._run.sandbox.network import Caller
from sayso._run.sandbox.supervisor import Supervisor
from sayso._store.connect import connect

_connect = functools.cache(connect)
_TOOL = Tool("function")


def supervise(folder: str) -> NoReturn:
    """Be a session's supervisor. Stdin is the socket on which its launchers connect."""
    listener = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    Supervisor(folder, listener, _submit).serve()


def _submit(caller: Caller, call: Call, tool: Callable[[], Any] | str) -> object:
    gateway = Gateway(Settings(lambda _: caller.policy, _connect(caller.ticket.store), "deny-all"))
    options = Options(label=f"sandbox {caller.ticket.call}")
    if isinstance(tool, str):
        refusal = Denied(tool, Decision("deny", tool))
        return complete(gateway.submit(call, _TOOL, options=options).refuse(refusal)).unwrap()
    return complete(gateway.submit(call, _TOOL, lambda _: tool(), options=options).run()).unwrap()
