"""The namespaces that a session's commands share, and the views of the disk that they run in.

Only a process with one thread can join a user namespace, and it can never leave. So the supervisor forks
an *insider* before it starts any thread. The insider joins the session, and makes sockets and views there.
It runs no confined code, and confined code can't see it. All of it ends when the supervisor does.
"""

from __future__ import annotations

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NoReturn

from sayso._model import system
from sayso._run.sandbox import kernel, messages

#: The first process of a namespace: it reaps orphans, says that all is set up, and waits to be let go.
#: It has no handler for any signal, so nothing inside the namespace can kill it.
_FIRST = (
    "import _signal as s, posix; s.signal(s.SIGCHLD, s.SIG_IGN); s.signal(s.SIGINT, s.SIG_DFL); "
    "posix.write(1, b'.'); posix.read(0, 1)"
)
_WAITING = ["/bin/sh", "-c", "echo; read _"]


def _start(bubblewrap: str, options: list[str], command: list[str]) -> tuple[subprocess.Popen[bytes], int]:
    """Run bubblewrap until its mounts are made. Returns it, and the id of the process inside."""
    with open(os.memfd_create("options"), "w+b") as given, open(os.memfd_create("info"), "w+b") as info:
        given.write(b"".join(os.fsencode(option) + b"\0" for option in options))
        given.seek(0)
        process = subprocess.Popen(
            [bubblewrap, "--args", str(given.fileno()), "--info-fd", str(info.fileno()), "--", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=(given.fileno(), info.fileno()),
            env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
        )
        assert process.stdout and process.stderr
        if not process.stdout.read(1):
            raise OSError(process.communicate()[1].decode(errors="replace").strip() or "bubblewrap failed")
        process.stdout.close()
        process.stderr.close()
        info.seek(0)
        return process, json.load(info)["child-pid"]


def _open(process: int, names: Iterable[str]) -> list[int]:
    return [os.open(f"/proc/{process}/{name}", os.O_RDONLY) for name in names]


class View:
    """A mount namespace. It lasts while this is open, or while a command runs in it."""

    def __init__(self, descriptors: list[int]) -> None:
        self._descriptors = descriptors
        _, self._first, self.processes, self.mounts, self.user, self._table, self.root = descriptors
        self._first_table = self.mount_table()

    def mount_table(self) -> bytes:
        pieces: list[bytes] = []
        os.lseek(self._table, 0, os.SEEK_SET)
        while piece := os.read(self._table, 2**16):
            pieces.append(piece)
        return b"".join(pieces)

    def is_intact(self) -> bool:
        """False once a mount has gone or moved, as it does when the file under it is replaced outside."""
        return self.mount_table() == self._first_table

    def end_processes(self) -> None:
        """Close a view that has process ids of its own, once all that ran in it has been killed."""
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._first, signal.SIGKILL)
        system.socket_ready(self._first, 10, write=False)
        self.close()

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())


class Namespaces:
    """A session's network, process ids and IPC. Make it before any thread is started.

    `mounts` are bubblewrap's options for what every view of the session may then take in.
    """

    def __init__(self, bubblewrap: str, folder: str, mounts: list[str]) -> None:
        #: Where the session's own /proc is, for a view to take in.
        self.proc = f"{folder}/proc"
        os.makedirs(self.proc, exist_ok=True)
        options = ["--unshare-user", "--unshare-net", "--unshare-pid", "--unshare-ipc", "--as-pid-1"]
        options += ["--cap-drop", "ALL", "--dev-bind", "/", "/", "--proc", self.proc, *mounts]
        self._holder, self.first = _start(bubblewrap, options, [sys.executable, "-IS", "-c", _FIRST])
        kinds = ("ns/user", "ns/pid", "ns/net", "ns/ipc", "ns/mnt", f"root{self.proc}")
        self._user, self._processes, self._network, self._ipc, mount, self._listing = _open(self.first, kinds)
        self._lock = threading.Lock()
        self._insider, theirs = socket.socketpair()
        if os.fork() == 0:
            try:
                for namespace in (self._user, self._network, mount):
                    kernel.join(namespace)
                os.dup2(theirs.fileno(), 0)
                os.closerange(3, os.sysconf("SC_OPEN_MAX"))
                _serve_inside(socket.socket(fileno=0), bubblewrap)
            finally:
                os._exit(0)
        theirs.close()

    def _ask(self, *request: Any) -> list[int]:
        with self._lock:
            try:
                messages.send(self._insider, request)
                error, descriptors = messages.receive(self._insider)
            except (EOFError, ConnectionError):
                raise OSError("the session's namespaces could not be joined") from None
        if error:
            raise OSError(error)
        return descriptors

    def socket(self, family: int, kind: int = socket.SOCK_STREAM, protocol: int = 0) -> socket.socket:
        """A socket in the session's network."""
        return socket.socket(fileno=self._ask("socket", int(family), int(kind), int(protocol))[0])

    def view(self, mounts: list[str], *, own_processes: bool) -> View:
        processes = (
            ["--unshare-pid", "--as-pid-1", "--proc", "/proc"]
            if own_processes
            else ["--bind", self.proc, "/proc"]
        )
        # Root needs no capability to change the kernel's settings there, which are the whole machine's.
        processes += ["--remount-ro", "/proc"] if os.geteuid() == 0 else []
        # With a user namespace of its own, it can't trace a process of another view, or use its mounts.
        return View(self._ask("view", ["--unshare-user", "--cap-drop", "ALL", *mounts, *processes]))

    def to_join(self, view: View, *, own_processes: bool) -> list[int]:
        """The namespaces in the order in which a launcher joins them."""
        processes = view.processes if own_processes else self._processes
        return [self._user, processes, self._network, self._ipc, view.mounts, view.user]

    def has_processes(self) -> bool:
        """Whether anything confined still runs, such as a server that a command left behind."""
        with self._lock:
            return any(name.isdigit() and name != "1" for name in os.listdir(self._listing))

    def close(self) -> None:
        """End every process of the session, and wait for that."""
        self._insider.close()
        self._holder.communicate()


def _serve_inside(supervisor: socket.socket, bubblewrap: str) -> NoReturn:
    running: list[subprocess.Popen[bytes]] = []
    while True:
        kind, *terms = messages.receive(supervisor)[0]
        running = [process for process in running if process.poll() is None]
        try:
            if kind == "socket":
                made = [socket.socket(*terms).detach()]
            else:
                process, inner = _start(bubblewrap, terms[0], _WAITING)
                running.append(process)
                assert process.stdin
                with process.stdin:
                    kinds = ("ns/pid", "ns/mnt", "ns/user", "mountinfo", "root")
                    made = [os.dup(process.stdin.fileno()), os.pidfd_open(inner), *_open(inner, kinds)]
        except OSError as error:
            messages.send(supervisor, str(error))
            continue
        messages.send(supervisor, None, made)
        for descriptor in made:
            with suppress(OSError):
                os.close(descriptor)
