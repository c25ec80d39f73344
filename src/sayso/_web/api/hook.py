"""Claude Code's HTTP hooks. The host blocks a call on any status but 2xx, as `install` sets it up."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from starlette.responses import Response

from sayso._api.access_tokens import tenant_scoped_name
from sayso._gateway.event_loop import POOLED
from sayso._hook.answer import Responder
from sayso._hook.client import LONGEST_INPUT
from sayso._hook.process import ASK
from sayso._hosts.claude_code import HOST, HTTP_PATH
from sayso._hosts.line import DEFAULT_WAIT, LONGEST_WAIT
from sayso._model.errors import InputError
from sayso._web import render
from sayso._web.api.caller import gateway_of, options_for, scope_of
from sayso._web.request import AGENTS, HttpRequest, Operation, Route

_QUERY = {
    "ask": "Where `ask` goes: host (its own prompt, the default), queue or deny.",
    "wait": f"Seconds that a queued call waits (default: {DEFAULT_WAIT}).",
    "project": "The project's root (default: the policy's folder).",
    "silent_allow": "1 leaves allowed calls to the host's own rules.",
}


async def claude_code_hook(request: HttpRequest) -> Response:
    """Answer one of Claude Code's hook events. The body and the answer are in that host's format."""
    for name in request.query.keys() - _QUERY.keys():
        raise InputError(f"there is no option {name[:40]!r}; the options are {', '.join(_QUERY)}")
    ask, project = request.query.get("ask", "host"), request.query.get("project")
    if ask not in ASK:
        raise InputError(f"ask is one of {', '.join(ASK)}")
    if project is not None and not (os.path.isabs(project) and project.isprintable()):
        raise InputError("project must be an absolute path")
    gateway = gateway_of(request)
    options = options_for(request, ASK[ask], request.number("wait", DEFAULT_WAIT, LONGEST_WAIT))
    silent = bool(request.number("silent_allow", 0, 1))
    payload = request.json()
    if end := HOST.read_end(payload):
        end = replace(end, session=tenant_scoped_name(request.token, end.session, "session_id") or "")
        Responder(HOST, gateway, project, options, scope=scope_of(request)).end_session(end)
        return render.json({})
    if prompt := HOST.read_prompt(payload):
        prompt = prompt._replace(
            session=tenant_scoped_name(request.token, prompt.session, "session_id") or ""
        )
        await Responder(HOST, gateway, project, options, scope=scope_of(request)).hear(prompt, POOLED)
        return render.json({})
    event = HOST.read(payload)
    if event is None:
        return render.json({})
    event.session = tenant_scoped_name(request.token, event.session, "session_id") or ""
    if request.token.tenant is not None:
        # The transcript is a file on this machine, and so might be another tenant's.
        event.transcript = ""
    if project is not None:
        # That is where `install` puts this request's token.
        options = replace(options, protected=(str(HOST.project_file(Path(project))),))
    responder = Responder(HOST, gateway, project, options, silent, scope_of(request))
    return render.json(await responder.answer_through(event, POOLED) or {})


_OPERATION = Operation(dict[str, Any], dict[str, Any], _QUERY)
ROUTES = [Route("POST", HTTP_PATH, claude_code_hook, AGENTS, _OPERATION, LONGEST_INPUT)]
