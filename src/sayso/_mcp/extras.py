"""Checking for the packages that only MCP over HTTP needs."""

from __future__ import annotations

import importlib.util

from sayso._model.errors import InputError
from sayso._model.text import install_extra


def need(module: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise InputError(f"MCP over HTTP needs an extra; {install_extra('mcp')}")
