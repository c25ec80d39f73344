"""What the routes that admit calls share: on whose behalf a token calls, and how its calls wait."""

from __future__ import annotations

from copy import copy
from urllib.parse import quote

from sayso._call.settings import Settings
from sayso._model.call import Call, Scope
from sayso._model.text import name_of
from sayso._web.problem import Problem
from sayso._web.visit import Visit


def settings_for(visit: Visit, approver: str, wait: float) -> Settings:
    if visit.console.settings is None:
        raise Problem(503, "unavailable", "this server has no policy; start it with --policy")

    def unheard(call: Call) -> str | None:
        # Or a wait would go on, and use up an approval for a call that nobody will run.
        if visit.console.is_stopping:
            return "the sayso server is stopping"
        return "the caller has gone" if visit.is_abandoned else None

    settings = copy(visit.console.settings)
    settings.approver, settings.wait, settings.halt_when = approver, wait, unheard
    # For `after` rules, this is the history of calls that name no session or run.
    settings.id = f"token {visit.token.name}"
    return settings


def own_name(visit: Visit, name: str | None, what: str) -> str | None:
    """Limits, halts and `after` rules go by a session's or run's name, so tenants must not share one."""
    if name is None:
        return None
    name, tenant = name_of(name, what), visit.token.tenant
    return name if tenant is None else name_of(f"{quote(tenant, safe='')}/{name}", what)


def scope_of(visit: Visit) -> Scope:
    token = visit.token
    return Scope(agent=token.agent or token.name, user=token.user, tenant=token.tenant, roles=token.roles)
