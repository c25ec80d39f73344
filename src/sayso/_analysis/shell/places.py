"""Which paths are too important to delete, and which are safe to lose. The lists are in lists.toml."""

from __future__ import annotations

import os

from sayso._analysis.shell.context import Context, inside


def is_vital(context: Context, real: str) -> bool:
    """Say whether a resolved path is, or contains, the root, a home, a workspace or a system folder."""
    if any(inside(os.path.realpath(folder), real) for folder in (context.home, *context.workspace)):
        return True
    if context.in_workspace(real):
        return False
    places = context.lists("places")
    real = real.removeprefix("/private")
    return real in places["system"] or real.rpartition("/")[0] in places["system_parents"]


def is_disposable(context: Context, real: str) -> bool:
    """Say whether a resolved path is build output, a cache or a temporary file, and so safe to lose."""
    places = context.lists("places")
    for root in map(os.path.realpath, context.workspace):
        if inside(real, root):
            folder = root
            for name in real[len(root) :].split("/")[1:]:
                if name in places["caches"] or name.endswith(".egg-info"):
                    return True
                # `build` is output beside a project's manifest, and may be source anywhere else.
                if name in places["outputs"] and (
                    folder == root or any(os.path.exists(f"{folder}/{m}") for m in places["manifests"])
                ):
                    return True
                folder += "/" + name
            return False
    if inside(real, os.path.realpath(context.home)):
        return False
    return any(inside(real, root) and real != root for root in temp_roots(context))


def temp_roots(context: Context) -> list[str]:
    named = os.environ.get("TMPDIR", "").rstrip("/")
    return [os.path.realpath(root) for root in (*context.lists("places")["temp"], named) if root[:1] == "/"]
