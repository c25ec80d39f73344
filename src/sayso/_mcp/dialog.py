"""The form in which a client's user is asked to approve a call."""

from __future__ import annotations

from typing import Any

from sayso._gateway import Request, describe
from sayso._mcp import wire

METHOD = "elicitation/create"
#: The form's key among a stateless call's input requests.
KEY = "sayso-approval"

_FIELDS = {
    "type": "object",
    "properties": {
        "approve": {"type": "boolean", "title": "Allow this call"},
        "reason": {"type": "string", "title": "If not, why (the agent is told)"},
    },
    # Require this field, because an unattended client may accept a form that requires nothing.
    "required": ["approve"],
}


def is_offered(capabilities: Any) -> bool:
    """Whether a client's capabilities say that it can show a form."""
    modes = wire.part(capabilities).get("elicitation")
    return isinstance(modes, dict) and (not modes or "form" in modes)


def form(request: Request) -> dict[str, Any]:
    message = f"sayso: allow {request.tool}? (request {request.id})\n{describe(request)}"
    return {"method": METHOD, "params": {"mode": "form", "message": message, "requestedSchema": _FIELDS}}


def verdict(reply: Any) -> tuple[bool, str] | None:
    """The user's yes or no, with their reason, or None if they gave no answer.

    A dismissed form is not a no, because unattended clients dismiss every form.
    """
    content = wire.part(reply, "content")
    if wire.part(reply).get("action") != "accept" or not isinstance(content.get("approve"), bool):
        return None
    reason = content.get("reason")
    return content["approve"], reason if isinstance(reason, str) else ""
