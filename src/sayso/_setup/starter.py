"""The first policy, which `init` writes for a project and `setup` for a user."""

from __future__ import annotations

from importlib import resources
from pathlib import Path

from sayso._setup.sandbox import trial

_ON = "[sandbox]\nenabled = true\n"
# It is commented out and not set to false, so that it doesn't turn off another layer's sandbox.
_OFF = "# It didn't work here. Once it is on, `sayso doctor` says why.\n# [sandbox]\n# enabled = true\n"


def text(*, sandbox: bool) -> str:
    whole = resources.files("sayso._setup").joinpath("starter.toml").read_text("utf-8")
    return whole if sandbox else whole.replace(_ON, _OFF)


def for_this_machine() -> tuple[str, str]:
    """Return the text, with the sandbox on if a trial passes, and a sentence that says whether it is."""
    if failure := trial(Path.cwd()):
        return text(sandbox=False), f"The sandbox is off, since {failure}."
    return text(sandbox=True), "The sandbox is on, so scripts and runners are confined, and need no prompt."
