"""`--share-session`: one session for all the proxies that one client starts, named after its process."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from sayso._model.digest import digest
from sayso._model.errors import InputError

FLAG = "--share-session"
_SHELLS = ("sh", "bash", "dash", "zsh", "fish")


class _Process(NamedTuple):
    parent: int
    #: When it started. This tells it from an earlier process with the same id.
    started: str
    command: str


def shared_session() -> str:
    """Return the session's name. Raises InputError if the system won't say who the client is."""
    try:
        id = os.getppid()
        while _is_launcher(process := _process(id)):
            id = process.parent
    except (OSError, ValueError, subprocess.SubprocessError):
        raise InputError(
            f"{FLAG} can't identify the client's process here; give each proxy the same --session instead"
        ) from None
    return f"mcp-{digest(ascii([socket.gethostname(), id, process.started]).encode())[:32]}"


def _is_launcher(process: _Process) -> bool:
    """Whether the process only starts this proxy for the client, as `uvx` or `sh -c` does."""
    program, _, rest = process.command.partition(" ")
    is_shell = os.path.basename(program) in _SHELLS and rest.startswith(("-c ", "-lc "))
    return process.command.endswith(" ".join(sys.argv[1:]).strip()) or (is_shell and FLAG in rest)


def _process(id: int) -> _Process:
    if sys.platform == "linux":
        folder = Path("/proc", str(id))
        # The fields follow the program's name, which is in brackets and may hold anything.
        fields = (folder / "stat").read_bytes().rpartition(b")")[2].decode().split()
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        command = os.fsdecode((folder / "cmdline").read_bytes()).replace("\0", " ").strip()
        return _Process(int(fields[1]), f"{boot} {fields[19]}", command)
    ps = ["/bin/ps", "-ww", "-o", "ppid=,lstart=,command=", "-p", str(id)]
    said = subprocess.run(ps, capture_output=True, check=True, timeout=10, env={"LC_ALL": "C", "TZ": "UTC"})
    parent, *started, command = os.fsdecode(said.stdout).split(None, 6)
    return _Process(int(parent), " ".join(started), command.strip())
