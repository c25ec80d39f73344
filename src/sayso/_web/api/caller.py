"""What the routes that admit calls share: on whose behalf a token calls, and how its calls wait."""

from __future__ import annotations

from urllib.parse import quote

from sayso._gateway import Approver, Gateway, Options
from sayso._model.call import Call, Scope
from sayso._model.text import name_of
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


def tenant_scoped_name(request: HttpRequest, name: str | None, what: str) -> str | None:
    """Prefix a session's or run's name with the token's tenant.

    Limits, halts and `after` rules go by these names, so two tenants must never share one.
    """
    if name is None:
        return None
    name, tenant = name_of(name, what), request.token.tenant
    return name if tenant is None else name_of(f"{quote(tenant, safe='')}/{name}", what)


def scope_of(request: HttpRequest) -> Scope:
    token = request.token
    return Scope(agent=token.agent or token.name, user=token.user, tenant=token.tenant, roles=token.roles)
