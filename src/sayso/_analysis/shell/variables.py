"""Which variables change what a command runs, and which contain credentials. The lists are in lists.toml."""

from __future__ import annotations

import os

from sayso._analysis.shell.context import Context, absolute
from sayso._analysis.shell.parts import Part
from sayso._analysis.shell.places import is_disposable
from sayso._analysis.shell.values import HOLE, is_name, shown


def risk(context: Context, name: str, value: str, *, exported: bool) -> str | None:
    """Return why setting this variable makes a command unknown, or None if it doesn't.

    A plain assignment reaches programs only if the variable is already in the environment. So the broad
    list of name endings applies only to variables that are exported.
    """
    if not is_name(name):
        return f"it sets {shown(name)}, which is not a plain variable"
    lists = context.lists("variables")
    if name in lists["harmless"] or _has_harmless_value(context, name, value):
        return None
    upper = name.upper()
    if (
        name in lists["steering"]
        or (context.zsh and name in lists["steering_in_zsh"])
        or name.startswith(tuple(lists["steering_starts"]))
        or upper.startswith("NPM_CONFIG_")
        or (exported and upper.endswith(tuple(lists["steering_ends"])))
    ):
        return f"it sets {name}, which can change what a command runs"
    return None


def _has_harmless_value(context: Context, name: str, value: str) -> bool:
    listed = context.lists("values").get(name)
    if listed is None:
        return False
    cuts = [word.partition("=") for word in value.split(" ") if word]
    return all(start + equals in listed and (rest.isalnum() or not equals) for start, equals, rest in cuts)


def names_folders(context: Context, name: str) -> bool:
    """Say whether `folder_risk` judges this variable when it is set in front of a command."""
    lists = context.lists("variables")
    return name in lists["code_folders"] or name in lists["cache_folders"]


def folder_risk(context: Context, name: str, value: str, parts: list[Part]) -> str | None:
    """Return why setting a variable that lists folders makes `parts` unknown, or None if it doesn't.

    `PYTHONPATH=src` and `GOCACHE=/tmp/cache` add no risk to a command that already runs the project's code.
    """
    holds_code = name in context.lists("variables")["code_folders"]
    if holds_code and shown(value).rstrip('"').endswith((f":${name}", f":${{{name}}}")):
        # Keeping the variable's old value at the end adds nothing new.
        value = value.removesuffix(":" + HOLE)
    acting = [part for part in parts if part.needs_rule]
    if not acting or any(part.kind not in ("run", "script", "inline") for part in acting):
        return f"it sets {name}, which can change what a command runs"
    for part in acting:
        if holds_code:
            paths = [None if entry[:1] == "~" else absolute(entry, part.cwd) for entry in value.split(":")]
            if not all(map(context.in_workspace, paths)):
                return f"it sets {name} to what may lie outside the workspace"
        elif (path := absolute(value, part.cwd)) and is_disposable(context, os.path.realpath(path)):
            context.access(part, "write", value, own=True, recursive=True)
        else:
            return f"it sets {name} to what is not a cache or temp folder"
    return None


def may_skip_hooks(context: Context, name: str) -> bool:
    """Say whether a variable may turn off git's hooks. Each hook manager has its own, so most may."""
    lists = context.lists("variables")
    return not any(
        name in known for known in (lists["harmless"], lists["harmless_to_hooks"], context.lists("values"))
    )


def is_secret(context: Context, name: str) -> bool:
    """Say whether an inherited variable's name suggests a credential."""
    lists = context.lists("variables")
    upper = name.upper()
    words = set(upper.split("_"))
    if upper.endswith(tuple(lists["place_ends"])):
        return False
    if words & lists["secret_words"] or upper.endswith(tuple(lists["secret_ends"])):
        return True
    is_public = words & lists["public_words"] and not words & lists["service_words"]
    return bool(words & lists["address_words"]) and not is_public
