"""Which variables change what a command runs, and which hold credentials. The lists are data."""

from __future__ import annotations

from sayso._shell.values import is_name, shown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._shell.scene import Scene


def risk(scene: Scene, name: str, *, exported: bool) -> str | None:
    """Why setting this variable makes a command unknown, if it does.

    A plain assignment reaches programs only if the variable is in the environment already, so the
    wide net of endings is kept for those that are exported.
    """
    if not is_name(name):
        return f"it sets {shown(name)}, which is not a plain variable"
    lists = scene.lists("variables")
    if name in lists["harmless"]:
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


def is_secret(scene: Scene, name: str) -> bool:
    lists = scene.lists("variables")
    upper = name.upper()
    return not lists["secret_words"].isdisjoint(upper.split("_")) or upper.endswith(
        tuple(lists["secret_ends"])
    )
