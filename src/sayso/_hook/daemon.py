"""The daemon: a process that has sayso imported already, so that a hook need not import it.

It is only a cache. A hook that finds none decides in its own process, and then starts one (`launch.py`).

The daemon itself never sees an environment, a policy or an event. It passes each connection to a worker
(`worker.py`), which is a fork of it. A worker serves one *setup*, which is a hook's arguments, folder, umask
and environment, one call at a time, and keeps its policy and any PostgreSQL connection between calls.

One call goes like this:

1. The client (`client.py`) sends a checksum of its setup, by which the daemon picks or forks a worker.
2. The client sends the setup, and the worker accepts by sending the call's deadline.
3. The client reads the event from stdin and sends it.
4. The worker sends a later deadline if the call waits for approval, and then the reply.

Before step 3 nothing can have been charged, so after a failure the client tries again or decides by itself.
From step 3 on, a failure blocks the call. That is why no call is ever decided twice.
"""

import contextlib
import gc
import os
import selectors
import signal
import socket
import sys
import time
from pathlib import Path

import sayso
from sayso._hook import client, worker
from sayso._hook.warm_up import warm_up

#: Beyond this many idle workers, the one that has been idle longest is ended.
MOST_IDLE_WORKERS = 4
#: Seconds between checks that the daemon is still wanted.
_TICK = 1.0
#: Seconds that a client has to send its checksum, during which the others wait.
_GREETING = 0.25


def main(folder: str, name: str, idle_seconds: str, launched: str) -> None:
    """Serve until idle, out of date or replaced. Stdin is the lock file, which `launch.py` has locked."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The system then reaps the workers.
    os.umask(0o077)
    if name != client.daemon_name(client.installation()):
        return
    os.ftruncate(0, 0)
    os.write(0, sayso.__version__.encode())
    warm_up(folder)
    code = InstalledCode()
    if code.changed_since(float(launched)):
        return
    # The collector would otherwise write to every object, and so make each worker copy them all.
    gc.collect()
    gc.freeze()
    Daemon(folder, name, code).serve(float(idle_seconds))
    os._exit(0)


class InstalledCode:
    """Notices when sayso's files, Python or the installed packages change, as after an upgrade or an edit.

    Every call waits for this check, so of sayso's modules it covers only those that are loaded.
    """

    def __init__(self) -> None:
        self._paths = [sys.executable, *filter(os.path.exists, sys.path)]
        loaded = {getattr(module, "__file__", None) for module in list(sys.modules.values())}
        for folder, folders, files in os.walk(os.path.dirname(sayso.__file__)):
            folders[:] = set(folders) - {"__pycache__", "_web"}
            paths = [os.path.join(folder, file) for file in files]
            self._paths += [path for path in paths if path in loaded or not path.endswith(".py")]
            # A new module matters only once another imports it, but data files are found by listing.
            if "__init__.py" not in files or any(file.endswith(".toml") for file in files):
                self._paths.append(folder)
        self._times = self._change_times()

    def _change_times(self) -> list[float]:
        """Each path's ctime. An installer can set a file's mtime back, but not this."""
        return [os.stat(path).st_ctime for path in self._paths]

    def changed_since(self, moment: float) -> bool:
        """Whether a file changed while the daemon was starting, which may have imported the old one."""
        now = time.time()
        return any(moment <= changed <= now for changed in self._times)

    def changed(self) -> bool:
        try:
            return self._change_times() != self._times
        except OSError:
            return True


class Daemon:
    """Listens on one socket, and passes each connection to a worker."""

    def __init__(self, folder: str, name: str, code: InstalledCode) -> None:
        self._code = code
        self._confinement = client.confinement("self")
        address = Path(folder, f"{name}.sock")
        self._listener = socket.socket(socket.AF_UNIX)
        opened = client.open_folder(folder)
        address.unlink(missing_ok=True)
        self._listener.bind(client.socket_address(opened, name))
        os.close(opened)
        self._listener.listen(socket.SOMAXCONN)
        self._files = {Path(folder, f"{name}.lock"): os.fstat(0), address: address.lstat()}
        self._selector = selectors.PollSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        #: The channel to each worker, with the checksum of the setup that it serves.
        self._workers: dict[socket.socket, bytes] = {}
        #: The channels of the idle workers, longest idle first.
        self._idle: list[socket.socket] = []

    def serve(self, idle_seconds: float) -> None:
        """Pass on calls until it is time to end. Each worker then finishes the call that it has, and ends."""
        last_call = time.monotonic()
        while self._has_its_files() and time.monotonic() - last_call < idle_seconds:
            ready = [key.fileobj for key, _ in self._selector.select(_TICK)]
            for channel in [channel for channel in self._workers if channel in ready]:
                self._hear_from(channel)
            while len(self._idle) > MOST_IDLE_WORKERS:
                self._dismiss(self._idle[0])
            if self._listener in ready:
                if self._code.changed():
                    break
                last_call = time.monotonic()
                with contextlib.suppress(OSError), self._listener.accept()[0] as connection:
                    self._pass_on(connection)
        if self._has_its_files():
            for path in self._files:
                path.unlink(missing_ok=True)

    def _has_its_files(self) -> bool:
        """False once its socket or lock was removed or replaced, after which nobody could find it."""
        try:
            return all(os.path.samestat(path.lstat(), own) for path, own in self._files.items())
        except OSError:
            return False

    def _hear_from(self, channel: socket.socket) -> None:
        """Read from a worker, which sends one byte when it is free, and closes its channel when it ends."""
        with contextlib.suppress(OSError):
            if channel.recv(1):
                self._idle.append(channel)
                return
        self._dismiss(channel)

    def _dismiss(self, channel: socket.socket) -> None:
        self._selector.unregister(channel)
        del self._workers[channel]
        if channel in self._idle:
            self._idle.remove(channel)
        channel.close()

    def _pass_on(self, connection: socket.socket) -> None:
        # A client in a sandbox must not have its policy's commands run outside it.
        if client.confinement(client.peer_process(connection)) != self._confinement:
            return
        connection.settimeout(_GREETING)
        checksum = connection.recv(client.CHECKSUM_SIZE)
        if len(checksum) < client.CHECKSUM_SIZE:
            return
        suited = [channel for channel in self._idle if self._workers[channel] == checksum]
        if suited:
            channel = suited[-1]
            self._idle.remove(channel)
        else:
            channel = self._fork_worker(checksum, connection)
        socket.send_fds(channel, [b"."], [connection.fileno()])

    def _fork_worker(self, checksum: bytes, connection: socket.socket) -> socket.socket:
        ours, theirs = socket.socketpair()
        if os.fork() == 0:
            try:
                for inherited in (ours, connection, self._listener, *self._workers):
                    inherited.close()
                os.dup2(1, 0)  # /dev/null takes the place of the daemon's lock.
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                worker.serve(theirs)
            finally:
                os._exit(0)
        theirs.close()
        self._workers[ours] = checksum
        self._selector.register(ours, selectors.EVENT_READ)
        return ours
