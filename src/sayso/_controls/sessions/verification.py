"""Running a verification command, as the tool of a `shell` call."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from typing import IO, Any

from sayso._call.state import Flight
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

    async def run(self, flight: Flight, command: str) -> dict[str, Any]:
        try:
            process = self._start(flight, command)
        except OSError as error:
            return {"exit_code": None, "output": str(error)}
        reader = threading.Thread(target=self._read, args=(process.stdout,), daemon=True)
        reader.start()
        try:
            await self._wait(flight, process)
        finally:
            await flight.io.run(_end, process, reader)
        tail = self._tail.decode("utf-8", "replace")
        if self._cut:
            # Half of a secret would not be recognised, so the word that was cut goes.
            tail = "…" + "".join(tail.split(maxsplit=1)[1:])
        return {"exit_code": self.exit_code, "output": tail}

    def _start(self, flight: Flight, command: str) -> subprocess.Popen[bytes]:
        # The command was judged as bash, so no other shell may read it.
        bash = shutil.which("bash")
        if bash is None:
            raise OSError("bash is not on the PATH")
        return subprocess.Popen(
            [bash, "-c", "--", command],
            bufsize=0,
            cwd=flight.call.cwd,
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

    async def _wait(self, flight: Flight, process: subprocess.Popen[bytes]) -> None:
        deadline, delay = time.monotonic() + self._timeout, 0.002
        while (code := process.poll()) is None:
            if time.monotonic() >= deadline:
                self.kind = "timeout"
                return
            await flight.io.sleep(delay)
            delay = min(delay * 1.5, halt.PULSE)
            await halt.look(flight)
        self.kind, self.exit_code = "exit" if code >= 0 else "signal", code


def _end(process: subprocess.Popen[bytes], reader: threading.Thread) -> None:
    """End the command and all that it started."""
    try:
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
    except OSError:
        pass  # They have all ended.
    process.wait()
    # A daemon that left the group may hold the pipe for good.
    reader.join(1)
