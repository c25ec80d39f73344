"""Which variables change what a command runs, and which hold credentials. The lists are data."""

from __future__ import annotations

import os

from sayso._analysis.shell.context import absolute
from sayso._analysis.shell.values import HOLE, is_name, shown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._analysis.shell.context import Scene
    from sayso._analysis.shell.invocation import Invocation
    from sayso._analysis.shell.parts import Part


def risk(scene: Scene, name: str, value: str, *, exported: bool) -> str | None:
    """Why setting this variable makes a command unknown, if it does.

    A plain assignment reaches programs only if the variable is in the environment already, so the
    wide net of endings is kept for those that are exported.
    """
    if not is_name(name):
        return f"it sets {shown(name)}, which is not a plain variable"
    lists = scene.lists("variables")
    if name in lists["harmless"] or _has_harmless_value(scene, name, value):
        return None
    upper = name.upper()
    if (
        name in lists["steering"]
        or (scene.zsh and name in lists["steering_in_zsh"])
        or name.startswith(tuple(lists["steering_starts"]))
        or upper.startswith("NPM_CONFIG_")
        or (exported and upper.endswith(tuple(lists["steering_ends"])))
    ):
        return f"it sets {name}, which can change what a command runs"
    return None


def _has_harmless_value(scene: Scene, name: str, value: str) -> bool:
    listed = scene.lists("values").get(name)
    if listed is None:
        return False
    cuts = [word.partition("=") for word in value.split(" ") if word]
    return all(start + equals in listed and (rest.isalnum() or not equals) for start, equals, rest in cuts)


def names_folders(scene: Scene, name: str) -> bool:
    """Whether this variable is judged by `folder_risk` where it stands in front of a command."""
    lists = scene.lists("variables")
    return name in lists["code_folders"] or name in lists["cache_folders"]


def folder_risk(call: Invocation, name: str, value: str, parts: list[Part]) -> str | None:
    """`PYTHONPATH=src` and `GOCACHE=/tmp/cache` add nothing to a command that runs the project's code."""
    from sayso._analysis.shell.special.files import is_disposable

    scene = call.scene
    holds_code = name in scene.lists("variables")["code_folders"]
    if holds_code and shown(value).rstrip('"').endswith((f":${name}", f":${{{name}}}")):
        # What it held already is no change.
        value = value.removesuffix(":" + HOLE)
    acting = [part for part in parts if part.needs_rule]
    if not acting or any(part.kind not in ("run", "script", "inline") for part in acting):
        return f"it sets {name}, which can change what a command runs"
    for part in acting:
        if holds_code:
            paths = [None if entry[:1] == "~" else absolute(entry, part.cwd) for entry in value.split(":")]
            if not all(map(scene.in_workspace, paths)):
                return f"it sets {name} to what may lie outside the workspace"
        elif (path := absolute(value, part.cwd)) and is_disposable(call, os.path.realpath(path)):
            scene.access(part, "write", value, own=True, recursive=True)
        else:
            return f"it sets {name} to what is not a cache or temp folder"
    return None


def is_secret(scene: Scene, name: str) -> bool:
    lists = scene.lists("variables")
    upper = name.upper()
    return not lists["secret_words"].isdisjoint(upper.split("_")) or upper.endswith(
        tuple(lists["secret_ends"])
    )
