"""The first policy, which `init` writes for a project and `setup` for a user."""

from __future__ import annotations

from importlib import resources


def text() -> str:
    return resources.files("sayso._setup").joinpath("starter.toml").read_text("utf-8")
