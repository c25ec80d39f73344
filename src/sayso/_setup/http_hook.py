"""Installing and checking an HTTP hook, which asks `sayso serve` instead of starting a process for each call.

The token goes into the settings file, because every command that the agent runs would inherit an
environment variable. The server denies the agent any use of that file.
"""

from __future__ import annotations

import http.client
import os
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from sayso._api.store import Store
from sayso._hosts.hook_event import nested_value
from sayso._hosts.host import Host
from sayso._hosts.line import DEADLINE, DEFAULT_WAIT
from sayso._hosts.settings_file import SettingsFile
from sayso._model.errors import InputError
from sayso._model.system import open_private, user_name
from sayso._model.text import shorten, url_host
from sayso._setup.trial import trial_event
from sayso._store import tokens
from sayso._text import jsontext
from sayso._text.saving import unwritable


def _address(url: str) -> tuple[str, int]:
    """Return the server's host and port. It must be local, since it judges paths on its own disk."""
    try:
        parts = urlsplit(url.strip())
        if parts.scheme == "http" and parts.hostname in ("127.0.0.1", "localhost", "::1"):
            return parts.hostname, parts.port or 80
    except ValueError:
        pass
    raise InputError("the hook's server must be on this machine, at an address like http://127.0.0.1:7297")


def _handler(host: Host, server: tuple[str, int], options: dict[str, str], secret: str) -> dict[str, Any]:
    name, port = server
    return {
        "type": "http",
        "url": f"http://{url_host(name)}:{port}{host.http_path}?{urlencode(options)}",
        "headers": {"Authorization": f"Bearer {secret}"},
        "timeout": DEADLINE + int(options.get("wait", DEFAULT_WAIT)),
        # Without this, the host would run every call while the server is down.
        "onFailure": "block",
    }


def _token_of(handler: dict[str, Any]) -> str:
    return tokens.secret_in(str(nested_value(handler, "headers", "Authorization"))) or ""


def install(
    host: Host, url: str, project: Path, store: Store, ask: str | None, wait: int | None, silent_allow: bool
) -> bool:
    """Try the hook, then write it into the project's settings. Return False if it was there already.

    A token that is already in the settings is reused if it is still valid. Otherwise a new one is made,
    and revoked again if the installation fails.
    """
    server, settings = _address(url), SettingsFile(host, host.project_file(project))
    given = {"project": project, "ask": ask, "wait": wait, "silent_allow": 1 if silent_allow else None}
    options = {name: str(value) for name, value in given.items() if value is not None}
    secret = next((_token_of(hook.handler) for hook in settings.hooks()), "")
    known = store._database.read(tokens.identify, secret)
    new_token = None
    if known is None or known.kind != "agent":
        new_token = f"{host.name}-{os.urandom(4).hex()}"
        secret = store.add_token(new_token, user=user_name(), agent=host.name)
    try:
        handler = _handler(host, server, options, secret)
        settings.put(host.handlers(handler))
        _try_server(host, handler, project)
        _make_private(settings.path)
        return settings.save()
    except BaseException:
        if new_token is not None:
            store.revoke_token(new_token)
        raise


def _make_private(path: Path) -> None:
    """Create the file if need be, and close it to other accounts before the token is written."""
    try:
        path.parent.mkdir(exist_ok=True)
        os.close(open_private(str(path)))
        path.chmod(0o600)
    except OSError as error:
        raise unwritable(path, error) from error


def _try_server(host: Host, handler: dict[str, Any], project: Path) -> None:
    """Ask the server about a write to the hook's own settings. Raises InputError unless it denies that."""
    parts = urlsplit(handler["url"])
    connection = http.client.HTTPConnection(*_address(handler["url"]), timeout=DEADLINE)
    with tempfile.NamedTemporaryFile() as transcript:
        event = trial_event(host, project, str(host.project_file(project)), transcript.name)
        try:
            connection.request(
                "POST", f"{parts.path}?{parts.query}", jsontext.dump(event), handler["headers"]
            )
            response = connection.getresponse()
            reply = jsontext.parse(response.read(65536).decode())
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = shorten(str(error), 200)
            raise InputError(
                f"sayso doesn't answer at {parts.netloc} ({cause}); start `sayso serve`"
            ) from None
        finally:
            connection.close()
    if response.status == 401:
        raise InputError("the server doesn't know the hook's token; install with the server's --store")
    if response.status != 200:
        raise InputError(f"the server blocks every call: {shorten(str(nested_value(reply, 'message')), 300)}")
    if not (isinstance(reply, dict) and host.denial_reason(reply)):
        raise InputError("the server let through a call that it must deny")


def check(host: Host, settings: SettingsFile, project: Path) -> None:
    """Raise InputError unless each event has the hook as `install` writes it, and a trial call is denied."""
    hooks = settings.hooks_for_calls() or settings.hooks()
    first = hooks[0].handler
    url = str(first.get("url"))
    options = dict(parse_qsl(url.partition("?")[2]))
    if not options.get("wait", "0").isdecimal() or options.get("project") != str(project):
        raise InputError("the HTTP hook is not as sayso wrote it, or the project has moved")
    group = {"hooks": [_handler(host, _address(url), options, _token_of(first))]}
    if sorted(hook.event for hook in hooks) != sorted(host.events) or any(
        hook.group != group for hook in hooks
    ):
        raise InputError("the HTTP hook is not as sayso wrote it, so a call may go ahead without it")
    if settings.path.stat().st_mode & 0o077:
        raise InputError("the file holds the hook's token, and is open to other accounts")
    _try_server(host, first, project)
