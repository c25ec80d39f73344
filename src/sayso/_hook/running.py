"""Finding and stopping the daemons of a folder.

A daemon's lock file holds its version, and is locked for as long as the daemon lives.
"""

import contextlib
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from sayso._hook import client
from sayso._model import system

#: Seconds to wait for a daemon that is starting.
_STARTING = 10.0


@dataclass(frozen=True)
class RunningDaemon:
    """A daemon as `status` shows it. `memory` is the bytes that it and its workers use together."""

    pid: int
    version: str
    workers: int
    memory: int


def find(folder: str) -> list[RunningDaemon]:
    found = []
    for lock in sorted(Path(folder).glob("*.lock")):
        if pid := _process_of(lock):
            family = _session(pid)
            found.append(RunningDaemon(pid, lock.read_text(), len(family) - 1, sum(map(_memory, family))))
    return found


def stop(folder: str) -> list[int]:
    """End every daemon, even a hung one, and return their ids. Their workers finish the calls they have."""
    stopped = []
    for lock in sorted(Path(folder).glob("*.lock")):
        if pid := _process_of(lock):
            # A daemon has nothing to save, and no other signal ends a stopped process.
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            deadline = time.monotonic() + _STARTING
            while _is_locked(lock) and time.monotonic() < deadline:
                time.sleep(0.01)
            lock.with_suffix(".sock").unlink(missing_ok=True)
            lock.unlink(missing_ok=True)
            stopped.append(pid)
    return stopped


def _process_of(lock: Path) -> int | None:
    """Ask the socket for the daemon's id. An id kept in a file could be stale, or another container's."""
    deadline = time.monotonic() + _STARTING
    while _is_locked(lock) and time.monotonic() < deadline:
        try:
            with contextlib.closing(client.connect(str(lock.parent), lock.stem)) as connection:
                return client.peer_process(connection)
        except (FileNotFoundError, ConnectionRefusedError):
            time.sleep(0.02)
        except OSError:
            break
    return None


def _is_locked(lock: Path) -> bool:
    try:
        with lock.open("rb") as file:
            return not system.try_lock(file.fileno())
    except OSError:
        return False


def _session(leader: int) -> list[int]:
    members = []
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            if os.getsid(pid) == leader:
                members.append(pid)
    return members


def _memory(pid: int) -> int:
    try:
        lines = Path(f"/proc/{pid}/smaps").read_bytes().splitlines()
    except OSError:
        return 0
    return 1024 * sum(int(line.split()[1]) for line in lines if line.startswith(b"Pss:"))
