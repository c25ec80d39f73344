"""Asking git about a repository that an agent can write, without running any program that it names.

Callers use only plumbing commands, which start no pager, alias or signature program. That leaves hooks, the
file system monitor and the fetching of missing objects, and all three are turned off here.
"""

from __future__ import annotations

import os
import shutil

#: These come before the user's own PATH, which an agent can often write to, as with a virtual environment.
_SYSTEM_FOLDERS = ("/opt/homebrew/bin", "/usr/local/bin", "/usr/bin", "/bin", "/run/current-system/sw/bin")
_OPTIONS = ("--no-pager", "--literal-pathspecs", "-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null")
_VARIABLES = {
    "PATH": os.pathsep.join(_SYSTEM_FOLDERS),
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_NO_REPLACE_OBJECTS": "1",
}


def run_git(top: str, *arguments: str, given: str = "", timeout: float) -> str | None:
    """Run git in the working tree at `top`. Return what it prints, or None if it is missing or fails."""
    # Imported late, because it is slow to load and most hooks ask git nothing.
    import subprocess  # noqa: PLC0415

    outside = (it for it in os.get_exec_path() if os.path.isabs(it) and not f"{it}/".startswith(f"{top}/"))
    program = shutil.which("git", path=os.pathsep.join([*_SYSTEM_FOLDERS, *outside]))
    if program is None:
        return None
    # These say where the user's own settings are.
    own = {
        name: value
        for name, value in os.environ.items()
        if name in ("HOME", "XDG_CONFIG_HOME") or name.startswith("GIT_CONFIG_")
    }
    try:
        done = subprocess.run(
            [program, *_OPTIONS, *arguments],
            input=os.fsencode(given),
            capture_output=True,
            cwd=top,
            env={**own, **_VARIABLES},
            timeout=timeout,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return os.fsdecode(done.stdout)
