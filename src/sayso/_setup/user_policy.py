"""Writing the user's policy, and the files of imported rules that it extends."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

import tomlkit

from sayso._hosts import HOSTS
from sayso._hosts.host import Host
from sayso._model.errors import InputError
from sayso._policy import editing, layers
from sayso._policy.imported import Rules
from sayso._policy.load import load_text
from sayso._policy.policy import Policy
from sayso._setup import starter
from sayso._text.files import for_config
from sayso._text.saving import replace_file, unwritable


def path() -> Path:
    return Path(layers.user_policy())


def imported_file(host: Host) -> Path:
    return path().with_name(f"{host.name}.toml")


def standing_in_for(old: Policy) -> str:
    """Return the text of a user policy that decides as `old` does, and has undo on."""
    # Both are spelt out, since a layer without them would take the default and the mode of another.
    settings = {"extends": [for_config(old.path)], "default": old.default or "deny"}
    mode = {"mode": "observe"} if old.observe else {}
    heading = "# The policy that sayso's hook read before `sayso setup`.\n"
    return heading + tomlkit.dumps({**settings, **mode, "undo": {"enabled": True}})


def create(text: str) -> None:
    load_text(text, str(path()))
    replace_file(path(), b"", text.encode())


def add_imported(host: Host, rules: Rules) -> None:
    """Write a host's rules to a file of their own, and have the user's policy extend that."""
    file = imported_file(host)
    text = rules.text([f"Imported from {host.title} by `sayso setup`. These rules hold for every agent."])
    load_text(text, str(file))
    replace_file(file, b"", text.encode())
    try:
        editor = editing.Editor(str(path()))
        editor.policy_after(lambda old: _extending(old, file.name))
        editor.save(lambda old: _extending(old, file.name))
    except InputError:
        file.unlink()
        raise


def _extending(text: str, name: str) -> str:
    document = tomlkit.parse(text)
    extends = document.get("extends", [])
    extends = [extends] if isinstance(extends, str) else extends
    if name not in extends:
        extends.append(name)
    document["extends"] = extends
    return tomlkit.dumps(document)


def files() -> list[Path]:
    return [file for file in (path(), *map(imported_file, HOSTS.values())) if os.path.lexists(file)]


def remove_if_unedited() -> bool:
    """Remove the policy if it is still the starter, so that nothing of the person's own is lost."""
    with suppress(OSError):
        if path().is_symlink() or path().read_bytes() not in [
            starter.text(sandbox=on).encode() for on in (True, False)
        ]:
            return False
        try:
            path().unlink()
        except OSError as error:
            raise unwritable(path(), error) from error
        return True
    return False
