"""A Guard for commands that must decide as the hook does."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from subprocess import CompletedProcess

from sayso._api.guard import Guard
from sayso._gateway import CONFINING, NO_OPTIONS, Options
from sayso._model.digest import short_id
from sayso._model.errors import StoreError
from sayso._model.system import user_name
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
        return CONFINING if tool == "shell" else NO_OPTIONS

    def execute(self, command: str, workspace: str, session: str | None) -> CompletedProcess[str]:
        """`shell`, with this process's folder, input and terminal. The result lacks what was passed on.

        With no session, the command gets one that ends with it, so that it can be reviewed and undone.
        """
        name = session or f"exec-{short_id()}"
        shell = Shell(None if session else os.getpid(), None, attached=True)
        if not session:
            self._sandboxes.add(name)
        with self.run(session=name, user=user_name()):
            try:
                done = self._shell(shell, command, os.getcwd(), workspace)
            finally:
                # The caller must hear how the command ended, even if the store has failed.
                with suppress(StoreError):
                    if not session:
                        self._gateway.end_session(self._current.get().scope, None)
        return CompletedProcess(command, done.returncode, "", "") if shell.was_passed_on else done
