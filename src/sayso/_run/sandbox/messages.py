"""Messages with file descriptors, between the sandbox's own processes. The launcher imports this."""

import _socket
import marshal
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_MOST_DESCRIPTORS = 16


def send(connection: _socket.socket, message: object, descriptors: "Sequence[int]" = ()) -> None:
    """Send a message. `marshal` is safe here, as both ends are the same user and Python, and not confined."""
    data = marshal.dumps(message)  # type: ignore[arg-type]
    rights = b"".join(descriptor.to_bytes(4, sys.byteorder) for descriptor in descriptors)
    connection.sendmsg([len(data).to_bytes(4)], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])
    connection.sendall(data)


def receive(connection: _socket.socket) -> "tuple[Any, list[int]]":
    """The next message and its descriptors. Raises EOFError if the other end has closed."""
    size, extras, _, _ = connection.recvmsg(
        4, _socket.CMSG_SPACE(4 * _MOST_DESCRIPTORS), _socket.MSG_CMSG_CLOEXEC
    )
    descriptors = [descriptor for _, _, rights in extras for descriptor in memoryview(rights).cast("i")]
    data, wanted = b"", int.from_bytes(size)
    while len(size) < 4 or len(data) < wanted:
        if len(size) < 4 or not (piece := connection.recv(wanted - len(data))):
            raise EOFError
        data += piece
    return marshal.loads(data), descriptors
