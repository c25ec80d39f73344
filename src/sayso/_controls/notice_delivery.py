"""Delivering one notice, to a webhook or a command."""

from __future__ import annotations

import base64
import hmac
import itertools
import json
import os
import subprocess
import threading
import time
import urllib.error
import urllib.request
from typing import Any

from sayso._model.call import ARGUMENTS
from sayso._model.retry_after import retry_after
from sayso._model.text import shorten, visible, warn
from sayso._model.values import readable
from sayso._policy.tables.notify import LimitWarning, NoticeTarget, NotifyTable
from sayso._store.requests import Request
from sayso._text.jsontext import dump

_TRIES = 2
#: A server that answers with Retry-After gets more tries, within this many seconds of the first.
_TRIES_IF_ASKED = 5
_PATIENCE = 300.0


def deliver(
    target: NoticeTarget, event: str, about: Request | LimitWarning, folder: str, timeout: float
) -> None:
    """Send the notice. A failure only gives a warning."""
    table = target.table
    try:
        data: dict[str, Any]
        if isinstance(about, Request):
            text, page, data = _summary(event, about), f"/requests/{about.id}", {"request": readable(about)}
        else:
            text, page, data = _warning(about.detail), "/usage", {"warning": about.detail}
        if table.console:
            data["link"] = table.console.rstrip("/") + page
            text += f"\n{data['link']}"
        if table.format == "slack":
            escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
            body = {"text": escaped, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
        else:
            body = {"event": event, "text": text, **data}
        if table.command:
            # A hook's stdout is its reply, so the command gets none of it.
            options: dict[str, Any] = {
                "stdout": subprocess.DEVNULL,
                "stderr": subprocess.DEVNULL,
                "cwd": folder,
            }
            subprocess.run(table.command, input=dump(body).encode(), timeout=timeout, check=True, **options)
        else:
            _post(table, f"{about.id}-{event}", dump(body).encode(), timeout)
    except Exception as error:
        # An error's own text may quote the URL, which for Slack is the credential.
        cause = error.reason if isinstance(error, urllib.error.URLError) else type(error).__name__
        cause = error if isinstance(error, _Unset | subprocess.SubprocessError) else cause
        what = f"request {about.id}" if isinstance(about, Request) else "a limit's warning"
        warn(f"the notice of {what} was not delivered ({target.origin}): {cause}")


def _warning(detail: dict[str, Any]) -> str:
    whose = "" if detail["key"] is None else f" for {detail['scope']} {detail['key']}"
    return visible(f"Nearing the limit {detail['limit']}{whose}: {detail['used']} of {detail['amount']} used")


def _summary(event: str, request: Request) -> str:
    args = readable(request.args)
    main = args.get(ARGUMENTS.get(request.tool))
    text = main if isinstance(main, str) and len(args) == 1 else json.dumps(args, ensure_ascii=False)
    call = f"{request.tool} {shorten(visible(text[:501]), 500)}"
    scope = ((name, getattr(request, name)) for name in ("agent", "user", "tenant"))
    who = ", ".join(f"{name} {value}" for name, value in scope if value)
    if event == "waiting" or request.answer is None:
        lines = [f"Waiting for approval: {call}", who, shorten(visible(request._prompt), 500)]
        lines.append(f"sayso approve {request.id}")
    else:
        verb = "Rejected" if request.status == "rejected" else "Approved"
        lines = [
            f"{verb} by {request.answer['by']}: {call}",
            who,
            shorten(visible(request.answer["reason"]), 500),
        ]
    return "\n".join(filter(None, lines))


class _Unset(Exception):
    """An environment variable that the policy names is not set."""


def _variable(name: str) -> str:
    if not os.environ.get(name):
        raise _Unset(f"the environment variable {name} is not set")
    return os.environ[name]


def _post(table: NotifyTable, message_id: str, body: bytes, timeout: float) -> None:
    url, start = table.url or _variable(table.url_env or ""), time.monotonic()
    # Only HTTP, and no redirect: the body goes where the policy says, or nowhere.
    opener, lib = urllib.request.OpenerDirector(), urllib.request
    for handler in (lib.ProxyHandler, lib.HTTPHandler, lib.HTTPSHandler, lib.UnknownHandler):
        opener.add_handler(handler())
    for attempt in itertools.count(1):
        headers = {"content-type": "application/json"}
        if table.key_env:
            # Each try is signed anew, because receivers refuse an old timestamp.
            headers |= _signature(_variable(table.key_env), message_id, body)
        asked = None
        try:
            with opener.open(urllib.request.Request(url, body, headers), timeout=timeout) as response:
                if response.status < 300:
                    return
                asked = retry_after(response.headers.get("retry-after"))
                wish = "" if asked is None else f", and asked for a wait of {asked:.0f} seconds"
                raise urllib.error.URLError(f"the server answered {response.status}{wish}")
        except OSError:
            if asked is None and attempt < _TRIES:
                time.sleep(0.5)
            elif asked is None or attempt >= _TRIES_IF_ASKED or not _wait(asked, start, timeout):
                raise


def _wait(seconds: float, start: float, timeout: float) -> bool:
    """Wait as a server has asked, or return False if that would take too long.

    This thread keeps its process from ending, and a host waits for its hook to end. So once the main thread
    has finished, the wait must be over within `timeout` seconds of the first try's `start`.
    """
    due = time.monotonic() + seconds
    if due > start + _PATIENCE:
        return False
    threading.main_thread().join(seconds)
    if not threading.main_thread().is_alive() and due > start + timeout:
        return False
    time.sleep(max(due - time.monotonic(), 0))
    return True


def _signature(key: str, message_id: str, body: bytes) -> dict[str, str]:
    """The headers of the Standard Webhooks specification."""
    secret = base64.b64decode(key.removeprefix("whsec_") + "==") if key.startswith("whsec_") else key.encode()
    sent = str(int(time.time()))
    signed = base64.b64encode(hmac.digest(secret, f"{message_id}.{sent}.".encode() + body, "sha256")).decode()
    return {"webhook-id": message_id, "webhook-timestamp": sent, "webhook-signature": f"v1,{signed}"}
