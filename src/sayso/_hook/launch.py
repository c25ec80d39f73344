"""Starting a daemon, from a hook that found none."""

import contextlib
import os
import sys
import time

from sayso._hook import client
from sayso._model import system
from sayso._model.folders import daemon_folder

#: A daemon ends after this many seconds without a call.
IDLE_SECONDS = 600

# The daemon first closes whatever the host left open, and takes the hook's import path.
_PROGRAM = (
    "import os, sys; os.closerange(3, os.sysconf('SC_OPEN_MAX')); os.chdir('/'); sys.path[:] = sys.argv[5:]; "
    "from sayso._hook.daemon import main; main(*sys.argv[1:5])"
)


def start_daemon() -> None:
    """Start a daemon without waiting for it, unless one is running or there can't be one."""
    if not client.daemon_wanted():
        return
    with contextlib.suppress(OSError), contextlib.ExitStack() as opened:
        path, name = os.path.abspath(daemon_folder()), client.daemon_name(client.installation())
        system.make_private_folder(os.path.dirname(path))
        system.make_private_folder(path)
        os.close(client.open_folder(path))
        lock = system.open_private(os.path.join(path, f"{name}.lock"))
        opened.callback(os.close, lock)
        # The daemon inherits the lock as its stdin, so of many hooks at once only one starts a process.
        if not system.try_lock(lock):
            return
        arguments = [path, name, str(IDLE_SECONDS), str(time.time()), *client.import_path()]
        os.posix_spawn(
            sys.executable,
            [sys.executable, "-EP", "-X", "utf8", "-c", _PROGRAM, *arguments],
            {key: value for key, value in os.environ.items() if key == "LD_LIBRARY_PATH"},
            file_actions=[
                (os.POSIX_SPAWN_DUP2, lock, 0),
                (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_RDWR, 0),
                (os.POSIX_SPAWN_DUP2, 1, 2),
            ],
            setsid=True,
            setsigmask=(),
        )
