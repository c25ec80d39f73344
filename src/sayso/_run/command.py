"""Running a session's verification command, as the tool of a `shell` call."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping
from typing import Any

from sayso._call.state import running
from sayso._run.sandbox.advice import explain
from sayso._run.shell import Command, Output, wait_for

#: How much is kept of the end of the output, where test runners put their summary.
TAIL = 8000


class Verification:
    """One run of the command. The outcome is kept here, since later stages may change the result.

    kind  "exit", "signal", "timeout", or "not_run" if the command never started.
    """

    kind = "not_run"
    exit_code: int | None = None

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout

    def __str__(self) -> str:
        return {
            "exit": f"exited with code {self.exit_code}",
            "signal": f"was ended by signal {-(self.exit_code or 0)}",
            "timeout": f"did not finish in {self._timeout:g} seconds",
            "not_run": "could not be run",
        }[self.kind]

    async def run(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """The tool itself."""
        state = running.get()
        assert state is not None
        command = Command(os.getpid(), ends_whole=True)
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        try:
            process = command.start(state, args["command"], **streams)
        except OSError as error:
            return {"exit_code": None, "output": str(error)}
        output = Output(process.stdout, TAIL)
        try:
            code = self.exit_code = await wait_for(state, process, self._timeout)
            self.kind = "timeout" if code is None else "exit" if code >= 0 else "signal"
        finally:
            await state.io.run(command.end, process, [output])
        text = output.text()
        advice = explain(text) if state.needs is not None else None
        return {"exit_code": code, "output": f"{text}{advice}" if advice else text}
