"""The environment of a confined command: the host's, less its credentials, and with the session's proxy."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from sayso._analysis.shell import catalog
from sayso._analysis.shell.context import Context
from sayso._analysis.shell.variables import is_secret
from sayso._policy.policy import Policy
from sayso._scan.record import mask_text

#: These name sayso's own files, or sockets that are out of reach. Git's come in numbered pairs.
_DROPPED = (
    *("SAYSO_", "SSH_AUTH_SOCK", "SSH_AGENT_PID", "GPG_AGENT_INFO", "DBUS_", "DOCKER_", "XDG_RUNTIME_DIR"),
    *("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "TMUX"),
    *("GIT_CONFIG_COUNT", "GIT_CONFIG_KEY", "GIT_CONFIG_VALUE"),
)
_PROXIES = ("http_proxy", "https_proxy", "npm_config_proxy", "npm_config_https_proxy", "yarn_https_proxy")
#: The session's own servers are reached directly.
_DIRECT = "localhost,127.0.0.1,::1,0.0.0.0"


class Environment:
    def __init__(self, policy: Policy) -> None:
        self._named = {secret.where for secret in policy.secrets if secret.source == "env"}
        self._context = Context("", (), _programs())
        self._is_credential = functools.lru_cache(4096)(self._looks_like_credential)

    def _looks_like_credential(self, name: str, value: str) -> bool:
        line = f"{name}={value}"
        return name in self._named or is_secret(self._context, name) or mask_text(line) != line

    def inside(self, outside: Mapping[str, str], proxy_port: int) -> dict[str, str]:
        kept = {
            name: value
            for name, value in outside.items()
            if not name.startswith(_DROPPED) and not self._is_credential(name, value)
        }
        ours = dict.fromkeys(_PROXIES, f"http://127.0.0.1:{proxy_port}") | {"no_proxy": _DIRECT}
        upper = {name.upper(): value for name, value in ours.items()}
        return kept | ours | upper | {"NODE_USE_ENV_PROXY": "1", "SAYSO_CONFINED": "1"}


_programs = functools.cache(catalog.load)
