"""Everything that depends on the operating system: locks, processes, terminals and private files."""

from __future__ import annotations

import os
import select
import signal
import sys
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

    def share_lock(descriptor: int) -> None:
        """Do nothing. The lock shows that a file is open, and Windows lets nobody replace such a file."""

    def sync(path: str) -> None:
        if not os.path.isdir(path):
            with open(path, "r+b") as file:
                os.fsync(file.fileno())

    def user_name() -> str:
        return os.getlogin()

    def around_fork(
        before: Callable[[], None], parent: Callable[[], None], child: Callable[[], None]
    ) -> None:
        """Do nothing, because Windows has no fork."""

    def has_ended(process: int) -> bool:
        return False

    def input_ready(stream: TextIO | None) -> bool:
        return True

    def socket_ready(descriptor: int, seconds: float, *, write: bool) -> bool:
        return any(select.select([descriptor], [descriptor] * write, [], seconds))

else:
    import fcntl
    import pwd

    def has_ended(process: int) -> bool:
        """Return whether a process on this machine is known to have ended."""
        try:
            os.kill(process, 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
        return False

    def try_lock(descriptor: int) -> bool:
        """Lock an open file, or return False if it is locked. The lock ends when its process does."""
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)

    def share_lock(descriptor: int) -> None:
        """Take a lock that others may share, and that makes `try_lock` fail."""
        fcntl.flock(descriptor, fcntl.LOCK_SH)

    def sync(path: str) -> None:
        """Make a file's content, or a folder's names, survive a power cut."""
        descriptor = os.open(path, os.O_RDONLY)
        try:
            if sys.platform == "darwin":
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # There, fsync leaves data in the drive's cache.
            else:
                os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def user_name() -> str:
        """Return the account that this process runs as. Unlike $USER, a caller can't choose it."""
        try:
            return pwd.getpwuid(os.getuid()).pw_name
        except KeyError:
            return f"uid-{os.getuid()}"

    def around_fork(
        before: Callable[[], None], parent: Callable[[], None], child: Callable[[], None]
    ) -> None:
        os.register_at_fork(before=before, after_in_parent=parent, after_in_child=child)

    def input_ready(stream: TextIO | None) -> bool:
        """Return False while a terminal has no line to read.

        Other input may already be in a buffer, which `select` can't see, so it always counts as ready.
        """
        return not (stream and stream.isatty()) or bool(select.select([stream], [], [], 0)[0])

    def socket_ready(descriptor: int, seconds: float, *, write: bool) -> bool:
        """Wait until a socket can be read or, with `write`, written."""
        # Unlike `select`, `poll` accepts descriptors above 1023.
        poll = select.poll()
        poll.register(descriptor, select.POLLIN | select.POLLOUT * write)
        return bool(poll.poll(seconds * 1000))


def allow_open_files(wanted: int) -> None:
    """Raise this process's limit on open files to `wanted`, or as near as the system lets it."""
    if sys.platform != "win32":
        import resource  # Windows has no such module.  # noqa: PLC0415

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        if soft != resource.RLIM_INFINITY and soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def make_private_folder(path: str) -> None:
    os.makedirs(path, mode=0o700, exist_ok=True)


def is_being_written(path: str) -> bool:
    """Whether any process has the file open for writing. False if the system won't say.

    Linux tells the file's owner, by refusing a read lease on such a file.
    """
    if sys.platform != "linux":
        return False
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        # If a writer comes while the lease is held, this process gets a signal. Choose one that is ignored.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError) and not _is_on_network(descriptor)
    finally:
        os.close(descriptor)
    return False


def _is_on_network(descriptor: int) -> bool:
    """Whether an open file may be on NFS or SMB, which refuse a lease even if nobody is writing."""
    device = os.fstat(descriptor).st_dev
    number = f"{os.major(device)}:{os.minor(device)}".encode()
    try:
        with open("/proc/self/mountinfo", "rb") as mounts:
            kinds = [line.partition(b" - ")[2] for line in mounts if line.split()[2] == number]
    except OSError:
        return True
    return any(kind.startswith((b"nfs", b"cifs", b"smb")) for kind in kinds)


def open_private(path: str) -> int:
    """Open a file for reading and writing. If it is new, only its owner may access it."""
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
