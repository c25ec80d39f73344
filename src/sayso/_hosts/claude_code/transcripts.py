"""Where Claude Code keeps its transcripts."""

from __future__ import annotations

import os
import re
from pathlib import Path


def usual_folder(start: Path) -> str:
    """Find the transcripts of the nearest folder in which Claude Code has run, up to the project's root."""
    settings = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")
    ancestors = [start, *start.parents]
    roots = (n for n, it in enumerate(ancestors) if (it / "sayso.toml").exists() or (it / ".git").exists())
    names = (re.sub(r"[^A-Za-z0-9]", "-", str(it)) for it in ancestors[: next(roots, 0) + 1])
    folders = [os.path.join(settings, "projects", name) for name in names]
    return next(filter(os.path.isdir, folders), folders[-1])
