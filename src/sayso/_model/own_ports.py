"""The ports on which this user's sayso servers listen, so that no preset lets an agent reach them."""

import atexit
import os
from contextlib import suppress
from pathlib import Path

from sayso._model.folders import daemon_folder
from sayso._model.system import has_ended, make_private_folder

DEFAULT_PORT = 7297


def _file(port: int) -> Path:
    return Path(daemon_folder(), f"{port}.port")


def add(port: int) -> None:
    """Note that this process listens on a port. With no state folder to write to, the server still runs."""
    with suppress(OSError):
        make_private_folder(daemon_folder())
        _file(port).write_text(str(os.getpid()))
        atexit.register(_remove, _file(port), os.getpid())


def _remove(file: Path, owner: int) -> None:
    # A forked child inherits the call at exit, and another server may have taken the port since.
    with suppress(OSError):
        if os.getpid() == owner and file.read_text() == str(owner):
            file.unlink()


def includes(port: int) -> bool:
    """Whether the port is the default one, or was noted by a process that may still be running."""
    try:
        return port == DEFAULT_PORT or not has_ended(int(_file(port).read_text()))
    except (FileNotFoundError, NotADirectoryError):
        return False
    except (OSError, ValueError):
        return True
