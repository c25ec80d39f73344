"""The hook's client, which has a daemon answer an event. `daemon.py` describes the whole arrangement.

The host waits for this module on every tool call. So it imports only what Python has loaded already, and
the C modules behind `socket` and `signal`, which would otherwise double the time of a hook.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import os
import sys
import time

from sayso._model.folders import daemon_folder

LONGEST_INPUT = 64 * 1024 * 1024
#: Seconds that a daemon has to take a call, before the client decides in its own process.
PATIENCE = 2.0
#: The size of a `checksum`, in characters.
CHECKSUM_SIZE = 16
TOO_LATE = "no decision was reached in time; run `sayso doctor`"

#: A worker whose policy or store has changed ends without accepting, and the next try gets another.
_TRIES = 3
_PRIVILEGES = (b"Uid:", b"Gid:", b"Groups:", b"CapEff:", b"NoNewPrivs:", b"Seccomp")


def ask_daemon(arguments: list[str], started: float) -> int | None:
    """Have a daemon answer the event on stdin, print its reply, and return the exit status.

    None means that no daemon has been given the event, and that stdin is still unread. Deadlines count
    from `started`, a reading of the monotonic clock.
    """
    if not daemon_wanted():
        return None
    for _ in range(_TRIES):
        try:
            connection, deadline = _offer_call(arguments)
        except (EOFError, ConnectionResetError, BrokenPipeError):
            continue
        except OSError:
            break
        return _hand_over(connection, started, deadline)
    return None


def _offer_call(arguments: list[str]) -> tuple[_socket.socket, object]:
    """Send this hook's setup. Returns the connection and the deadline of the worker that accepts it."""
    umask = os.umask(0o077)
    os.umask(umask)
    installed = installation()
    setup = (installed, arguments, os.getcwd(), umask, sorted(os.environb.items()))
    greeting = checksum(setup).encode()
    connection = connect(daemon_folder(), daemon_name(installed))
    try:
        connection.sendall(greeting)
        send(connection, setup)
        return connection, receive(connection)
    except BaseException:
        connection.close()
        raise


def _hand_over(connection: _socket.socket, started: float, message: object) -> int:
    """Send the event and wait for the reply. From here on the call may be charged, so a failure blocks it.

    Each message from the worker is a deadline, in seconds from the start, until the last, which is the reply.
    """

    def too_late(*_: object) -> None:
        raise TimeoutError

    _signal.signal(_signal.SIGALRM, too_late)
    connection.settimeout(None)
    event = None
    try:
        while isinstance(message, float):
            _signal.setitimer(_signal.ITIMER_REAL, min(max(started + message - time.monotonic(), 0.001), 1e9))
            if event is None:
                event = sys.stdin.buffer.read(LONGEST_INPUT + 1)
                send(connection, event)
            message = receive(connection)
        _signal.setitimer(_signal.ITIMER_REAL, 0)
    except TimeoutError:
        message = (2, "", blocked(TOO_LATE))
    except (OSError, EOFError):
        message = (2, "", blocked("its daemon ended before it answered; try the call again"))
    assert isinstance(message, tuple)
    return show(*message)


def blocked(cause: str) -> str:
    return f"sayso blocked this call: {cause}\n"


def show(status: int, output: str, errors: str) -> int:
    """Print a hook's reply and its messages, and return its exit status."""
    for stream, text in ((sys.stderr, errors), (sys.stdout, output)):
        if text:
            stream.write(text)
            stream.flush()
    return status


def daemon_wanted() -> bool:
    """Whether to use a daemon. It needs Linux's /proc, and reads the names of files as UTF-8."""
    possible = sys.platform == "linux" and sys.getfilesystemencoding() == "utf-8"
    return possible and os.environ.get("SAYSO_DAEMON") != "0"


def import_path() -> list[str]:
    """`sys.path` without the current folder or the script's, which Python may have put first."""
    return sys.path if sys.flags.safe_path else sys.path[1:]


def installation() -> tuple[object, ...]:
    """Everything that determines which code this process runs."""
    libraries = os.environ.get("LD_LIBRARY_PATH")
    return (os.uname().nodename, sys.executable, sys.version, __file__, import_path(), libraries)


def confinement(process: int | str) -> list[object]:
    """What a process can see and do: its account, privileges, namespaces, root, cgroup and limits."""
    folder = f"/proc/{process}/"
    root = os.stat(folder + "root")
    return [
        [line for line in _read(folder + "status").splitlines() if line.startswith(_PRIVILEGES)],
        [os.readlink(folder + "ns/" + kind) for kind in ("mnt", "net", "pid", "user")],
        (root.st_dev, root.st_ino),
        [_read(folder + name) for name in ("cgroup", "limits", "attr/current")],
    ]


def _read(path: str) -> bytes:
    """A file of /proc, or nothing if this kernel lacks it."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def daemon_name(installed: tuple[object, ...]) -> str:
    """The name of the one daemon that may serve this process."""
    return checksum((installed, confinement("self")))


def checksum(value: object) -> str:
    """A short name for a value, made without `hashlib`. It only routes a call, so a collision is harmless."""
    return f"{int.from_bytes(ascii(value).encode()) % 0xC96C5795D7870F3F:0{CHECKSUM_SIZE}x}"


def open_folder(path: str) -> int:
    """Open the daemons' folder. Raises OSError unless it belongs to this user alone."""
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    found = os.fstat(folder)
    if found.st_uid != os.geteuid() or found.st_mode & 0o077:
        os.close(folder)
        raise PermissionError(f"{path} is not this user's alone")
    return folder


def socket_address(folder: int, name: str) -> str:
    """A socket's address by way of its open folder, since a full path may pass the limit of 108 bytes."""
    return f"/proc/self/fd/{folder}/{name}.sock"


def connect(path: str, name: str) -> _socket.socket:
    """Connect to a daemon. Raises OSError unless its folder, socket and process are all this user's."""
    folder = open_folder(path)
    try:
        address = socket_address(folder, name)
        found = os.lstat(address)
        if found.st_uid != os.geteuid() or found.st_mode & 0o077:
            raise PermissionError("the daemon's socket is not this user's alone")
        connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
        connection.settimeout(PATIENCE)
        connection.connect(address)
        peer_process(connection)
        return connection
    finally:
        os.close(folder)


def peer_process(connection: _socket.socket) -> int:
    """The id of the process at the other end. Raises OSError if it is another user's, or out of sight."""
    credentials = connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
    process, user, _ = memoryview(credentials).cast("I")
    if user != os.geteuid() or not process:
        raise PermissionError("the other end of the socket is not a process of this user's")
    return process


def send(connection: _socket.socket, message: object) -> None:
    """Send a message with its length. `marshal` is safe here, as both ends are the same user and Python."""
    data = marshal.dumps(message)  # type: ignore[arg-type]
    connection.sendall(len(data).to_bytes(4) + data)


def receive(connection: _socket.socket) -> object:
    """The next message. Raises EOFError if the other end closes before all of it has come."""
    return marshal.loads(_receive_bytes(connection, int.from_bytes(_receive_bytes(connection, 4))))


def _receive_bytes(connection: _socket.socket, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        piece = connection.recv(min(size - len(data), 2**18))
        if not piece:
            raise EOFError
        data += piece
    return data
