"""Finding the system's bubblewrap, and whether this machine lets it work."""

from __future__ import annotations

import functools
import os
import shutil
import sys
import time

#: A trial's result is kept for this many seconds.
_KEPT_FOR = 60
_TRIAL = "--unshare-user --unshare-net --unshare-pid --unshare-ipc --ro-bind / / --proc /proc --dev /dev"
_UBUNTU_SWITCH = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"


def find(workspace: str) -> str | None:
    """Return the `bwrap` on the PATH. One in the workspace doesn't count, since an agent can put it there."""
    folders = [
        folder
        for folder in os.get_exec_path()
        if os.path.isabs(folder) and not f"{folder}/".startswith(f"{workspace}/")
    ]
    return shutil.which("bwrap", path=os.pathsep.join(folders))


def obstacle(workspace: str) -> str | None:
    """Say why nothing can be confined here, and how to mend that. None means that commands can be."""
    if sys.platform != "linux":
        return "the sandbox needs Linux"
    program = find(workspace)
    if program is None:
        return "bubblewrap is not installed; install it, as with `sudo apt install bubblewrap`"
    return _try(program, time.monotonic() // _KEPT_FOR)


@functools.lru_cache(maxsize=4)
def _try(program: str, period: float) -> str | None:
    import subprocess  # A hook whose policy has no sandbox never needs it.  # noqa: PLC0415

    try:
        done = subprocess.run(
            [program, *_TRIAL.split(), program, "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=10,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"{program} can't be run ({error}); install bubblewrap again"
    if done.returncode == 0:
        return None
    said = done.stderr.decode(errors="replace").strip().partition("\n")[0][:200]
    return f"bubblewrap is refused here ({said or f'exit {done.returncode}'}); {_remedy()}"


def _remedy() -> str:
    if os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv"):
        options = "seccomp=unconfined, apparmor=unconfined and systempaths=unconfined"
        return f"let the container make user namespaces, which in Docker takes --security-opt with {options}"
    if os.path.exists(_UBUNTU_SWITCH):
        return "load the AppArmor profile bwrap-userns-restrict, from the package apparmor-profiles"
    return "allow user namespaces (sysctl user.max_user_namespaces), and leave any other sandbox"
