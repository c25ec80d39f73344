"""What the routes that admit calls share: on whose behalf a token calls, and how its calls wait."""

from __future__ import annotations

from sayso._gateway import Approver, Gateway, Options
from sayso._model.call import Call, Scope
from sayso._web.problem import Problem
from sayso._web.request import HttpRequest


def gateway_of(request: HttpRequest) -> Gateway:
    if request.console.gateway is None:
        raise Problem(503, "unavailable", "this server has no policy; start it with --policy")
    return request.console.gateway


def options_for(request: HttpRequest, approver: Approver, wait: float, label: str | None = None) -> Options:
    def unheard(call: Call) -> str | None:
        # End the wait when nobody can hear the answer. Otherwise it would use up an approval for a call that
        # nobody will run.
        if request.console.is_stopping:
            return "the sayso server is stopping"
        return "the caller has gone" if request.client_gone else None

    history = f"token {request.token.name}"
    return Options(label=label, approver=approver, wait=wait, halt_when=unheard, history=history)


def scope_of(request: HttpRequest) -> Scope:
    token = request.token
    return Scope(agent=token.agent or token.name, user=token.user, tenant=token.tenant, roles=token.roles)
