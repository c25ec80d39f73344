"""Starting a session's supervisor, from a launcher that found none."""

import contextlib
import fcntl
import os
import socket


def start_supervisor(command: list[str], folder: str, address: str) -> None:
    """Make the socket at `address`, and start the process that will answer on it."""
    with open(f"{folder}/starting", "w") as lock, socket.socket(socket.AF_UNIX) as listener:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(address) == 0:
                return
        with contextlib.suppress(FileNotFoundError):
            os.unlink(address)
        listener.bind(address)
        listener.listen(socket.SOMAXCONN)
        # A go-between starts it and ends, since a host may kill all the descendants of a command.
        if (between := os.fork()) == 0:
            try:
                os.chdir("/")
                os.posix_spawn(
                    command[0],
                    command,
                    os.environ,
                    file_actions=[
                        (os.POSIX_SPAWN_DUP2, listener.fileno(), 0),
                        (
                            os.POSIX_SPAWN_OPEN,
                            1,
                            f"{folder}/errors",
                            os.O_WRONLY | os.O_CREAT | os.O_TRUNC,
                            0o600,
                        ),
                        (os.POSIX_SPAWN_DUP2, 1, 2),
                    ],
                    setsid=True,
                    setsigmask=(),
                )
            finally:
                os._exit(0)
        os.waitpid(between, 0)
