"""What the routes that admit calls share: on whose behalf a token calls, and how its calls wait."""

from __future__ import annotations

from copy import copy
from urllib.parse import quote

from sayso._call.settings import Settings
from sayso._model.call import Call, Scope
from sayso._model.text import name_of
from sayso._web.problem import Problem
from sayso._web.request import HttpRequest


def settings_for(request: HttpRequest, approver: str, wait: float) -> Settings:
    if request.console.settings is None:
        raise Problem(503, "unavailable", "this server has no policy; start it with --policy")

    def unheard(call: Call) -> str | None:
        # End the wait when nobody can hear the answer. Otherwise it would use up an approval for a call that
        # nobody will run.
        if request.console.is_stopping:
            return "the sayso server is stopping"
        return "the caller has gone" if request.client_gone else None

    settings = copy(request.console.settings)
    settings.approver, settings.wait, settings.halt_when = approver, wait, unheard
    # For `after` rules, this is the history of calls that name no session or run.
    settings.id = f"token {request.token.name}"
    return settings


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
