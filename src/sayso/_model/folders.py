"""Where sayso keeps a user's files. The hook's client imports this, so it must import nothing slow."""

import os
import sys


def state_folder() -> str:
    """The user's own folder for sayso. (`platformdirs` would double a hook's time.)"""
    chosen = os.environ.get("XDG_STATE_HOME", "")
    if not os.path.isabs(chosen):
        usual = {"darwin": "~/Library/Application Support", "win32": "~/AppData/Local"}
        chosen = os.path.expanduser(usual.get(sys.platform, "~/.local/state"))
    return os.path.join(chosen, "sayso")


def config_folder() -> str:
    """The folder of the user's policy."""
    chosen = os.environ.get("XDG_CONFIG_HOME", "")
    return os.path.join(chosen if os.path.isabs(chosen) else os.path.expanduser("~/.config"), "sayso")


def trust_folder() -> str:
    """The folder of the accepted copies of policies. Whoever can write there can grant trust."""
    return os.path.join(state_folder(), "trusted")


def daemon_folder() -> str:
    """The folder of the daemons' sockets. Whoever can write there can answer hooks, so no agent may."""
    return os.path.join(state_folder(), "daemon")


def sandbox_folder() -> str:
    """The folder of the sandbox's tickets, sessions and caches. Whoever can write there can leave it."""
    return os.path.join(state_folder(), "sandbox")
