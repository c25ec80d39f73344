"""All that depends on the operating system."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TextIO

if sys.platform == "win32":
    import msvcrt

    def try_lock(descriptor: int) -> bool:
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        return True

    def unlock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

    def user_name() -> str:
        return os.getlogin()

    def around_fork(
        before: Callable[[], None], parent: Callable[[], None], child: Callable[[], None]
    ) -> None:
        """There is no fork."""

    def has_ended(process: int) -> bool:
        return False

    def input_ready(stream: TextIO | None) -> bool:
        return True

    def socket_ready(descriptor: int, seconds: float, *, write: bool) -> bool:
        import select

        return any(select.select([descriptor], [descriptor] * write, [], seconds))

else:
    import fcntl

    def has_ended(process: int) -> bool:
        """Whether a process of this machine is known to be gone."""
        try:
            os.kill(process, 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
        return False

    def try_lock(descriptor: int) -> bool:
        """Take an open file's lock if it is free. The system frees it when its holder dies."""
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)

    def user_name() -> str:
        """The account that this process runs as. Unlike $USER, a caller can't choose it."""
        import pwd

        try:
            return pwd.getpwuid(os.getuid()).pw_name
        except KeyError:
            return f"uid-{os.getuid()}"

    def around_fork(
        before: Callable[[], None], parent: Callable[[], None], child: Callable[[], None]
    ) -> None:
        os.register_at_fork(before=before, after_in_parent=parent, after_in_child=child)

    def input_ready(stream: TextIO | None) -> bool:
        """False while a terminal has no line to read. Other input may be buffered, so it counts as ready."""
        import select

        return not (stream and stream.isatty()) or bool(select.select([stream], [], [], 0)[0])

    def socket_ready(descriptor: int, seconds: float, *, write: bool) -> bool:
        """Wait until a socket can be read or, with `write`, written. `poll` takes any descriptor."""
        import select

        poll = select.poll()
        poll.register(descriptor, select.POLLIN | select.POLLOUT * write)
        return bool(poll.poll(seconds * 1000))


def state_folder() -> str:
    """The user's own folder for sayso. (`platformdirs` would double a hook's time.)"""
    chosen = os.environ.get("XDG_STATE_HOME", "")
    if not os.path.isabs(chosen):
        usual = {"darwin": "~/Library/Application Support", "win32": "~/AppData/Local"}
        chosen = os.path.expanduser(usual.get(sys.platform, "~/.local/state"))
    return os.path.join(chosen, "sayso")


def make_private_folder(path: str) -> None:
    os.makedirs(path, mode=0o700, exist_ok=True)


def open_private(path: str) -> int:
    """Open a file for reading and writing. A new one is for its owner alone."""
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
