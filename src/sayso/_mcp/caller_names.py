"""Telling a server who is calling, for --forward-caller.

The names come from the connection's token. They travel in headers or the environment, and no client can
set either: the proxy passes on only its messages.
"""

from __future__ import annotations

import os
from urllib.parse import quote

from sayso._model.call import Scope

_VARIABLE = "SAYSO_CALLER_"


def _names(scope: Scope) -> dict[str, str]:
    names = {"user": scope.user, "tenant": scope.tenant, "agent": scope.agent}
    return {kind: name for kind, name in names.items() if name}


def as_headers(scope: Scope) -> dict[str, str]:
    return {f"sayso-caller-{kind}": quote(name, safe="@") for kind, name in _names(scope).items()}


def as_environment(scope: Scope) -> dict[str, str]:
    """The whole environment for a server. A name that the proxy inherited is not this caller's."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(_VARIABLE)}
    return inherited | {_VARIABLE + kind.upper(): name for kind, name in _names(scope).items()}
