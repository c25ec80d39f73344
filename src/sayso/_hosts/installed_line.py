"""Reading back the hook that a settings file has, and checking that no call can get past it."""

from __future__ import annotations

import os

from sayso._hosts.host import Host
from sayso._hosts.line import HookLine
from sayso._hosts.settings_file import InstalledHook, SettingsFile
from sayso._model.errors import InputError
from sayso._text.files import from_config


def installed_line(host: Host, settings: SettingsFile) -> HookLine:
    """Return the line that the host runs for every event. Raises InputError if any handler is faulty."""
    if settings.encoding not in host.encodings:
        raise InputError(f"{host.title} can't read a file in {settings.encoding}")
    hooks = settings.hooks_for_calls()
    for event in host.events:
        count = sum(hook.event == event for hook in hooks)
        if count != 1:
            raise InputError(f"{event} must have the hook once, and has it {count} times")
    (line, *others) = {_line_of(host, hook) for hook in hooks}
    if others:
        raise InputError("the hook's events have different options")
    if not os.access(line.python, os.X_OK):
        raise InputError(f"the hook's Python, {line.python}, is gone, so every call is blocked")
    return line


def _line_of(host: Host, hook: InstalledHook) -> HookLine:
    """Return one handler's line. Raises InputError if a call could get past the handler."""
    where, handler = f"the {hook.event} hook", hook.handler
    try:
        line = HookLine.parse(from_config(str(handler.get(host.command_key))))
    except InputError as error:
        raise InputError(f"{where} {error}") from None
    if line.host != host.name:
        raise InputError(f"{where} answers as {line.host} would have it, which {host.title} ignores")
    if not (os.path.isabs(line.python) and os.path.isabs(line.policy or os.sep)):
        raise InputError(f"{where} has a relative path, so the project could supply that file")
    if hook.group.get("matcher") not in (None, "", "*", ".*") or "if" in handler:
        raise InputError(f"{where} is limited to some calls")
    if handler.get("type") != "command" or handler.get("async"):
        raise InputError(f"{where} is not a command that {host.title} waits for")
    if host.can_fail_closed and handler.get("onFailure") != "block":
        raise InputError(f'{where} lacks "onFailure": "block", so a call goes ahead if it hangs')
    timeout = handler.get(host.timeout_key)
    if not isinstance(timeout, int | float) or timeout <= line.deadline * host.timeout_units_per_second:
        raise InputError(f"{where} needs a timeout beyond its own deadline of {line.deadline:g} seconds")
    return line
