"""The coding agents that sayso can hook into, which it calls hosts.

Each host has a package that defines one `Host`. Installing, `doctor`, the hook and self-protection all
learn about a host from that object, so adding one takes a package and an entry in `HOSTS`.

Every process that loads a policy imports this module. It must not import `line` or `settings_file`,
which only setting up and the hook need.
"""

from sayso._hosts import claude_code, codex, copilot, gemini
from sayso._hosts.host import Host, ProtectedFiles
from sayso._model.errors import InputError

HOSTS: dict[str, Host] = {
    host.name: host for host in (claude_code.HOST, codex.HOST, gemini.HOST, copilot.HOST)
}

#: The files that an agent may not change, by the path of their folder. Cursor is not a supported host,
#: but it runs whatever commands its hook file names.
PROTECTED_FILES: dict[str, ProtectedFiles] = {
    files.folder: files
    for files in (
        *(it for host in HOSTS.values() for it in host.protected),
        ProtectedFiles(".cursor", ("hooks.json",)),
    )
}


def host_named(name: str) -> Host:
    """Look up a host by a name that a user gave. Raises InputError if there is no such host."""
    if name not in HOSTS:
        raise InputError(f"there is no host {name!r}; the hosts are {', '.join(HOSTS)}")
    return HOSTS[name]
