"""A worker of the daemon's, which answers the calls of one setup. `daemon.py` describes the arrangement.

A process remembers the secrets that its policy names, so a worker never serves a second environment.
When it can't serve a call, it ends, and the client asks again or decides by itself.
"""

import contextlib
import io
import os
import socket
import threading
import time
from typing import Any, NoReturn

from sayso._hook import client
from sayso._hook.process import Flags, Hook
from sayso._telemetry import process as telemetry

#: A worker ends after this many seconds without a call, and with it its secrets and connections.
IDLE_SECONDS = 300
#: A worker ends after an event of more bytes than this, to give back the memory.
_LARGE_EVENT = 1024 * 1024


def serve(channel: socket.socket) -> NoReturn:
    """Answer the connections that the daemon passes over `channel`, until it closes."""
    hook, own_setup, reusable = None, None, True
    try:
        channel.settimeout(IDLE_SECONDS)
        while reusable and (descriptors := socket.recv_fds(channel, 1, 1)[1]):
            with socket.socket(fileno=descriptors[0]) as connection:
                connection.set_inheritable(False)
                connection.settimeout(client.PATIENCE)
                setup: Any = client.receive(connection)
                installation, arguments, folder, umask, environment = setup
                os.chdir(folder)
                if hook is None and installation == client.installation():
                    _adopt(umask, environment)
                    hook, own_setup = Hook(Flags.parse(arguments)), setup
                if hook is None or setup != own_setup or hook.is_out_of_date():
                    break
                reusable = _answer(hook, connection, channel)
            os.chdir("/")  # An idle worker must not keep the project's disk from being unmounted.
    finally:
        channel.close()  # No call may be passed to a worker that is only waiting for a collector.
        telemetry.finish()
        os._exit(0)


def _adopt(umask: int, environment: list[tuple[bytes, bytes]]) -> None:
    os.umask(umask)
    os.environb.clear()
    os.environb.update((name, value) for name, value in environment if name)
    time.tzset()


def _answer(hook: Hook, connection: socket.socket, channel: socket.socket) -> bool:
    """Take one call from its event to its reply. Returns whether the worker can take another."""

    def set_deadline(seconds: float) -> None:
        client.send(connection, float(seconds))

    connection.settimeout(None)
    set_deadline(hook.deadline)
    event = client.receive(connection)
    assert isinstance(event, bytes)
    answered = threading.Event()
    watcher = threading.Thread(target=_end_with_client, args=(connection, answered), daemon=True)
    watcher.start()
    with contextlib.redirect_stderr(io.StringIO()) as warnings:
        status, output, errors = hook.respond(event, set_deadline)
        hook.finish_call()
    answered.set()
    reusable = status == 0 and len(event) <= _LARGE_EVENT
    if reusable:
        # Tell the daemon before the client, so that the host's next call finds this worker free.
        with contextlib.suppress(OSError):  # The daemon may have ended.
            channel.send(b".")
    client.send(connection, (status, output, warnings.getvalue() + errors))
    connection.shutdown(socket.SHUT_RD)
    watcher.join()
    return reusable


def _end_with_client(connection: socket.socket, answered: threading.Event) -> None:
    """End the worker if the client ends first, so that a call nobody waits for uses up no approval."""
    with contextlib.suppress(OSError):
        connection.recv(1)
    if not answered.is_set():
        os._exit(0)
