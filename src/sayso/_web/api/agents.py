"""For agents in any language: begin a call, run the tool, and finish the call."""

from __future__ import annotations

import os

from starlette.responses import Response

from sayso._api.access_tokens import tenant_scoped_name
from sayso._gateway import Admitted
from sayso._gateway.event_loop import POOLED
from sayso._model import errors
from sayso._model.call import Call, Scope, scope_names
from sayso._model.digest import new_id
from sayso._model.errors import InputError, Refused
from sayso._model.text import name_of
from sayso._model.values import readable
from sayso._web import render
from sayso._web.api import bodies
from sayso._web.api.caller import gateway_of, options_for, scope_of
from sayso._web.problem import Problem
from sayso._web.request import AGENTS, READERS, HttpRequest, Operation, Route

_LARGEST_BODY = 16 * 1024 * 1024
_CODES = {
    errors.Halted: "halted",
    errors.BudgetExceeded: "budget_exceeded",
    errors.CheckFailed: "check_failed",
}


def _refusal(error: Refused) -> Problem:
    """The response to a refused call.

    It is never a 2xx, so a client that reads only the status still fails closed.
    """
    if isinstance(error, errors.ApprovalRequired):
        return Problem(409, "approval_required", str(error), request=error.id)
    if isinstance(error, errors.RateLimited):
        return Problem(429, "rate_limited", str(error), retry_after=error.retry_after)
    return Problem(403, _CODES.get(type(error), "denied"), str(error))


async def begin_call(request: HttpRequest) -> Response:
    """Ask to run a tool. Run it only on a 201.

    A 409 names a request that waits for a person: send the same call again once that is answered.
    """
    given = bodies.read(request.json(), bodies.Begin)
    gateway = gateway_of(request)
    if given.cwd is not None and not (os.path.isabs(given.cwd) and given.cwd.isprintable()):
        raise InputError("cwd must be an absolute path")
    names = {
        what: tenant_scoped_name(request.token, getattr(given, what), what) for what in ("session", "run")
    }
    cwd = given.cwd or gateway.policy().root
    call = Call(name_of(given.tool, "tool"), given.args, scope_of(request).replace(**names), cwd=cwd)
    outcome = await gateway.begin(call, options_for(request, "queue", given.wait, new_id()), POOLED)
    if not isinstance(outcome, Admitted):
        raise _refusal(outcome.error)
    return render.json(bodies.Admitted(outcome.id, outcome.approver), 201)


def finish_call(request: HttpRequest) -> Response:
    """Report how a call ended, and learn what the model may see of that.

    On any status but 200, withhold the result from the model.
    """
    given = bodies.read(request.json(), bodies.Finish)
    if given.error is not None and given.result is not None:
        raise InputError("give a result or an error, not both")
    begun, gateway = request.access.call(request.id), gateway_of(request)
    if begun.status != "open":
        raise Problem(409, "not_open", "this call has been finished already, or was never admitted")
    whose = scope_names(begun)
    call = Call(begun.tool, given.args, Scope(**whose, roles=tuple(begun.roles)), cwd=begun.cwd)
    options = options_for(request, "queue", 0, begun.details.get("label"))
    if gateway.standing(call, options) is None:
        raise InputError("args must be those with which the call was begun")
    outcome = given.result if given.error is None else errors.HostFailure(given.error)
    try:
        return render.json(
            bodies.Finished(readable(gateway.finish(call, options, outcome, given.seconds)), None)
        )
    except errors.HostFailure as failure:
        return render.json(bodies.Finished(None, str(failure)))
    except Refused as error:
        raise _refusal(error) from None


def get_request(request: HttpRequest) -> Response:
    """Read a request. An agent's token reads only its own."""
    return render.json(bodies.request(request.access.request(request.id)))


_BEGIN = Operation(bodies.Admitted, bodies.Begin, status=201, errors=(409, 429))
_FINISH = Operation(bodies.Finished, bodies.Finish, errors=(404, 409))
ROUTES = [
    Route("POST", "/api/v1/calls", begin_call, AGENTS, _BEGIN, _LARGEST_BODY),
    Route("POST", "/api/v1/calls/{id}/finish", finish_call, AGENTS, _FINISH, _LARGEST_BODY),
    Route(
        "GET",
        "/api/v1/requests/{id}",
        get_request,
        AGENTS + READERS,
        Operation(bodies.Request, errors=(404,)),
    ),
]
