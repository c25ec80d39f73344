"""Telling the model, from a confined command's output, what the sandbox has stopped.

The kernel refuses a file without a word to sayso, so the command's own complaint is all there is to go by.
"""

from __future__ import annotations

import os
import re

from sayso._model.text import shorten, visible
from sayso._policy.confinement import UNCONFINED

HOW_TO_ASK = (
    f"If the task needs that, send the command again with `{UNCONFINED}` as its first line. "
    "A person is then asked whether it may run once outside the sandbox."
)
#: What programs print, and what that means in the sandbox.
_SIGNS = {
    "read-only file system|EROFS": "it can write only what the policy allows",
    "permission denied|EACCES": "it can't open what the policy won't let be read, or the machine's sockets",
    "resource busy|EBUSY": "it can't replace or remove protected files, such as git's settings",
    "cross-device link|EXDEV": "it can't rename a folder in a cache, or move files past a protected one",
    "network is unreachable|ENETUNREACH|name resolution|EAI_AGAIN|could not resolve host": (
        "it reaches the network only through the HTTP proxy in $HTTPS_PROXY"
    ),
}
_MISSING = re.compile("no such file|ENOENT", re.IGNORECASE)
#: Only the end of the output is searched, and only this many paths are looked up.
_SEARCHED, _MOST_PATHS = 64 * 1024, 20


def explain(output: str) -> str | None:
    """Return what to tell the model, or None if the output shows no sign of the sandbox."""
    lines = [line for line in output[-_SEARCHED:].splitlines() if not line.startswith("sayso: ")]
    found = []
    for sign, meaning in _SIGNS.items():
        if line := next(filter(re.compile(sign, re.IGNORECASE).search, lines), None):
            found.append(f"{meaning} (`{visible(shorten(line.strip(), 200))}`)")
    # A file that is missing inside and present outside was hidden.
    paths = re.findall(r"(?<![\w.])/[^\s'\":,)]+", "\n".join(filter(_MISSING.search, lines)))
    if hidden := [path for path in dict.fromkeys(paths[:_MOST_PATHS]) if _is_data(path)]:
        found.append(f"it may have been kept from seeing {visible(shorten(', '.join(hidden), 300))}")
    if not found:
        return None
    advice = "" if HOW_TO_ASK in output else f" {HOW_TO_ASK}"
    return f"sayso: this command ran in the sandbox. There {'; and '.join(found)}.{advice}"


def _is_data(path: str) -> bool:
    """Whether the file exists, and is not the program that has put its own name in front of its complaint."""
    return os.path.exists(path) and (os.path.isdir(path) or not os.access(path, os.X_OK))
