"""Running a session's verification command, as the tool of a `shell` call."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, Any

from sayso._call.state import CallState, running
from sayso._controls import halt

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
        self._tail = b""
        self._cut = False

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
        try:
            process = self._start(state, args["command"])
        except OSError as error:
            return {"exit_code": None, "output": str(error)}
        reader = threading.Thread(target=self._read, args=(process.stdout,), daemon=True)
        reader.start()
        try:
            await self._wait(state, process)
        finally:
            await state.io.run(_end, process, reader)
        tail = self._tail.decode("utf-8", "replace")
        if self._cut:
            # Drop the word that was cut, since half of a secret would not be recognised and masked.
            tail = "…" + "".join(tail.split(maxsplit=1)[1:])
        return {"exit_code": self.exit_code, "output": tail}

    def _start(self, state: CallState, command: str) -> subprocess.Popen[bytes]:
        # The command was judged as bash, so no other shell may read it.
        bash = shutil.which("bash")
        if bash is None:
            raise OSError("bash is not on the PATH")
        return subprocess.Popen(
            [bash, "-c", "--", command],
            bufsize=0,
            cwd=state.call.cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe:
            while chunk := pipe.read(65536):
                self._cut = self._cut or len(self._tail) + len(chunk) > TAIL
                self._tail = (self._tail + chunk)[-TAIL:]

    async def _wait(self, state: CallState, process: subprocess.Popen[bytes]) -> None:
        deadline, delay = time.monotonic() + self._timeout, 0.002
        while (code := process.poll()) is None:
            if time.monotonic() >= deadline:
                self.kind = "timeout"
                return
            await state.io.sleep(delay)
            delay = min(delay * 1.5, halt.INTERVAL)
            await halt.look(state)
        self.kind, self.exit_code = "exit" if code >= 0 else "signal", code


def _end(process: subprocess.Popen[bytes], reader: threading.Thread) -> None:
    """End the command and all that it started."""
    with suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    # A daemon that left the group may keep the pipe open for ever.
    reader.join(1)
