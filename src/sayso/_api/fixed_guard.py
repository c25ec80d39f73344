"""A Guard for commands that must decide as the hook does."""

from __future__ import annotations

import os
from collections.abc import Callable
from subprocess import CompletedProcess

from sayso._api.guard import Guard
from sayso._gateway import CONFINING, Options
from sayso._policy.policy import Policy
from sayso._run.shell import Shell


class FixedGuard(Guard):
    """Decides with a policy that is loaded already, such as one made of layers, and never reloads it."""

    def __init__(self, policy: Policy, store: str | None) -> None:
        self._fixed = policy
        super().__init__(policy.path, store)

    def _watch(self, path: str) -> Callable[[bool], Policy]:
        return lambda fresh: self._fixed

    def _how_run(self, tool: str) -> Options:
        return CONFINING if tool == "shell" else Options()

    def execute(self, command: str, workspace: str) -> CompletedProcess[str]:
        """`shell`, with this process's folder, input and terminal. The result lacks what was passed on."""
        shell = Shell(None, None, attached=True)
        done = self._shell(shell, command, os.getcwd(), workspace)
        return CompletedProcess(command, done.returncode, "", "") if shell.was_passed_on else done
