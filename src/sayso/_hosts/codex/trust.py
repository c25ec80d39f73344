"""Codex's trust in hooks. It keeps that in its config, under each hook's position, as a digest."""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path
from typing import Any

from sayso._hosts.hook_event import nested_value
from sayso._hosts.host import Host
from sayso._hosts.settings_file import SIZE_LIMIT, InstalledHook, SettingsFile
from sayso._model.errors import InputError
from sayso._text import jsontext, tomltext
from sayso._text.files import decode_text, read_bytes
from sayso._text.saving import rewrite_text


def trusts_hook(config: dict[str, Any], hook: InstalledHook, path: Path) -> bool:
    states = (nested_value(config, "hooks", "state", key) for key in _keys(hook, path))
    return any(
        nested_value(state, "trusted_hash") == _digest(hook) and nested_value(state, "enabled") is not False
        for state in states
    )


def set_trust(host: Host, settings: SettingsFile, trusted: bool) -> None:
    """Give or take back the trust in sayso's own hooks in these settings, and in no others."""
    # Imported late, because it is slow to load and a hook has no use for it.
    import tomlkit  # noqa: PLC0415

    file = host.user_file().with_name("config.toml")
    saved = read_bytes(str(file), SIZE_LIMIT) if os.path.exists(file) else b""
    text = decode_text(saved, str(file))
    old = tomltext.parse(text, str(file))
    keys = {key: hook for hook in settings.hooks() for key in _keys(hook, settings.path)}
    document = tomlkit.parse(text)
    try:
        for key in keys.keys() & (nested_value(old, "hooks", "state") or {}).keys():
            del document["hooks"]["state"][key]
        new = tomlkit.dumps(document)
        for key, hook in keys.items() if trusted else ():
            table = f'[hooks.state.{tomlkit.key(key).as_string()}]\ntrusted_hash = "{_digest(hook)}"\n'
            new = f"{new.rstrip()}\n\n{table}".lstrip("\n")
        changed = tomltext.parse(new, str(file)) != old
    except (InputError, AttributeError):
        raise InputError(
            f"{file}: hooks.state can't be edited as it is written; use /hooks in codex"
        ) from None
    if changed:
        rewrite_text(file, saved, new)


def _event(hook: InstalledHook) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", hook.event).lower()


def _keys(hook: InstalledHook, path: Path) -> list[str]:
    return [
        f"{name}:{_event(hook)}:{hook.group_index}:{hook.index}" for name in (path, os.path.realpath(path))
    ]


def _digest(hook: InstalledHook) -> str:
    definition = {**hook.group, "event_name": _event(hook), "hooks": [{"async": False, **hook.handler}]}
    return "sha256:" + hashlib.sha256(jsontext.canonical(definition)).hexdigest()
