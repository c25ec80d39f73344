"""Forwarding TCP ports between the machine's loopback and the session's, in both directions."""

from __future__ import annotations

import array
import socket
import struct
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from functools import partial

from sayso._run.sandbox.namespaces import Namespaces
from sayso._run.sandbox.proxy import relay, serve

_LOOPBACK = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}
_LISTENING = "0A"
_SO_ATTACH_FILTER = 26
#: A packet filter that keeps only TCP resets: load the flags, test the bit, keep 40 bytes or none.
_RESETS = ((0x30, 0, 0, 33), (0x45, 0, 1, 4), (0x06, 0, 0, 40), (0x06, 0, 0, 0))


def listening(process: int | str) -> set[int]:
    """The TCP ports that are open in a process's network."""
    ports = set()
    for table in ("tcp", "tcp6"):
        with suppress(OSError), open(f"/proc/{process}/net/{table}") as lines:
            rows = (line.split(maxsplit=4) for line in lines)
            ports |= {int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == _LISTENING}
    return ports


class Ports:
    def __init__(self, namespaces: Namespaces) -> None:
        self._namespaces = namespaces
        #: Listeners in the session for the machine's ports, and on the machine for the session's.
        self._inward: dict[int, list[socket.socket]] = {}
        self._outward: dict[int, list[socket.socket]] = {}
        self.proxy = namespaces.socket(socket.AF_INET)
        self.proxy.bind(("127.0.0.1", 0))
        self.proxy_port: int = self.proxy.getsockname()[1]
        self._resets = namespaces.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP)
        program = array.array("B", b"".join(struct.pack("HBBI", *step) for step in _RESETS))
        self._resets.setsockopt(
            socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", len(_RESETS), program.buffer_info()[0])
        )
        self._resets.setblocking(False)

    def open_inward(self, ports: Collection[int], connect: Callable[[int], socket.socket]) -> None:
        """Let confined code reach these ports of the machine, and no others.

        A port that nothing on the machine listens on is left free, for a confined server to take.
        """
        wanted = set(ports) and (listening("self") - self._outward.keys()).intersection(ports)
        _update(self._inward, wanted, self._namespaces.socket, connect)

    def open_outward(self, is_allowed: Callable[[int], bool]) -> None:
        """Let the machine's programs reach the session's servers."""
        own = {self.proxy_port, *self._inward}
        wanted = set(filter(is_allowed, listening(self._namespaces.first) - own))
        _update(self._outward, wanted, socket.socket, self._connect_inside)

    def has_outward(self) -> bool:
        return bool(self._outward)

    def _connect_inside(self, port: int) -> socket.socket:
        for family, address in _LOOPBACK.items():
            connection = self._namespaces.socket(family)
            if connection.connect_ex((address, port)) == 0:
                return connection
            connection.close()
        raise ConnectionRefusedError

    def refused(self) -> set[int]:
        """The machine's open ports that confined code has tried, and found closed, since the last call."""
        tried = set()
        with suppress(BlockingIOError):
            while True:
                port, _, sequence = struct.unpack_from("!HHI", self._resets.recv(40), 20)
                # Only the answer to a connection that never opened has no sequence number.
                if sequence == 0:
                    tried.add(port)
        return tried and tried & listening("self") - self._outward.keys()


def _update(
    listeners: dict[int, list[socket.socket]],
    wanted: Collection[int],
    new_socket: Callable[[int], socket.socket],
    connect: Callable[[int], socket.socket],
) -> None:
    for port in listeners.keys() - wanted:
        for listener in listeners.pop(port):
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
    for port in set(wanted) - listeners.keys():
        for family, address in _LOOPBACK.items():
            try:
                with ExitStack() as opened:
                    listener = opened.enter_context(new_socket(family))
                    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                    listener.bind((address, port))
                    opened.pop_all()
            except OSError:
                break  # The port is another program's, or there is no IPv6.
            serve(listener, partial(_forward, connect, port))
            listeners.setdefault(port, []).append(listener)


def _forward(connect: Callable[[int], socket.socket], port: int, client: socket.socket) -> None:
    relay(client, connect(port))
