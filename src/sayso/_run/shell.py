"""Running a command for `guard.shell` and `sayso exec`, as the tool of a `shell` call."""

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
from sayso._controls.check_sets import covering
from sayso._model import system
from sayso._model.errors import InputError
from sayso._run.sandbox.advice import explain
from sayso._run.sandbox.tickets import Tickets

#: Bytes that are kept of the end of each stream.
MOST_KEPT = 16 * 2**20
#: Bytes that the record keeps of a stream that was passed on as it came.
_RECORDED = 64 * 1024
_PIPE_HOLDS = 2**20
#: Whether one can find out that a pipe is empty without waiting for it to close.
_CAN_POLL = sys.platform != "win32"


class Command:
    """Starts a `shell` call's command, in the sandbox if the call was admitted as confined.

    owner       The process with which the sandbox of the call's session ends, if there is one.
    ends_whole  Whether all that the command starts must end with it.
    attached    Whether it shares this process's terminal. Otherwise it leads a process group of its own.
    """

    def __init__(self, owner: int | None, *, ends_whole: bool = False, attached: bool = False) -> None:
        self._owner, self._ends_whole = owner, ends_whole
        self._has_group = not attached and sys.platform != "win32"
        #: The sandbox of a call that has no session, which is this command's alone.
        self._own: Tickets | None = None

    def start(self, state: CallState, command: str, **options: Any) -> subprocess.Popen[bytes]:
        # The command was judged as bash, so no other shell may read it.
        if (bash := shutil.which("bash")) is None:
            raise OSError("bash is not on the PATH")
        words, session = [bash, "-c", "--", command], state.call.scope.session
        if state.needs is not None:
            tickets = Tickets(session or state.id)
            self._own = None if session else tickets
            owner = self._owner if session else os.getpid()
            words = tickets.issue(state, owner, command, own_processes=self._ends_whole or not session)
        return subprocess.Popen(
            words, bufsize=0, cwd=state.call.cwd, start_new_session=self._has_group, **options
        )

    def end(self, process: subprocess.Popen[bytes], streams: list[Output]) -> None:
        """Kill what must not go on running, and read the rest of the output."""
        if self._ends_whole or process.poll() is None:
            with suppress(OSError):
                if self._has_group:
                    os.killpg(process.pid, signal.SIGKILL)
                else:
                    process.kill()
            process.wait()
        if self._own is not None:
            self._own.end()
        for stream in streams:
            stream.drain()


class Output(threading.Thread):
    """Reads one of a command's streams, keeps its end, and may pass all of it on to a descriptor."""

    def __init__(self, pipe: IO[bytes] | None, most: int, passed_to: int | None = None) -> None:
        super().__init__(daemon=True)
        assert pipe is not None
        self._pipe, self._most, self._passed_to = pipe, most, passed_to
        self._kept = bytearray()
        self._is_cut = False
        #: Once the command has ended, how much more is read.
        self._left: int | None = None
        self._drained = threading.Event()
        self.start()

    def run(self) -> None:
        with self._pipe:
            try:
                while chunk := self._next():
                    self._keep(chunk)
            except BrokenPipeError:
                return  # The reader has gone, and closing the pipe lets the command find that out.
            finally:
                self._drained.set()
            # A server that the command has left would die of a closed pipe.
            while self._pipe.read(65536):
                pass

    def _next(self) -> bytes:
        """The next piece, or nothing at the end."""
        left = None
        while _CAN_POLL:
            left = self._left
            if system.socket_ready(self._pipe.fileno(), 0.02 if left is None else 0, write=False):
                break
            if left is not None:
                return b""
        chunk = self._pipe.read(65536 if left is None else left)
        if left is not None:
            self._left = left - len(chunk)
        return chunk

    def _keep(self, chunk: bytes) -> None:
        self._kept += chunk
        if len(self._kept) > self._most:
            self._is_cut = True
            del self._kept[: -self._most]
        while chunk and self._passed_to is not None:
            chunk = chunk[os.write(self._passed_to, chunk) :]

    def drain(self) -> None:
        """Wait for the rest, once the command has ended. A server that it left may keep the pipe open."""
        self._left = _PIPE_HOLDS
        self._drained.wait(None if _CAN_POLL else 1)

    def text(self, errors: str = "replace") -> str:
        text = self._kept.decode("utf-8", errors)
        # Drop the word that was cut, since half of a secret would not be recognised and masked.
        return "…" + "".join(text.split(maxsplit=1)[1:]) if self._is_cut else text


async def wait_for(state: CallState, process: subprocess.Popen[bytes], timeout: float | None) -> int | None:
    """Return the exit code, or None once the time is up. Raises Halted."""
    deadline, delay = time.monotonic() + (timeout or float("inf")), 0.002
    while (code := process.poll()) is None and time.monotonic() < deadline:
        await state.io.sleep(delay)
        delay = min(delay * 1.2, halt.INTERVAL)
        await halt.look(state)
    return code


class Shell:
    """One run of a command, whose two streams are kept apart.

    With `attached`, it has this process's standard input and terminal, and its output is passed on as it
    comes unless a check or a secret of the policy's has to see it first. `was_passed_on` says which.
    """

    was_passed_on = False

    def __init__(self, owner: int | None, timeout: float | None, *, attached: bool = False) -> None:
        self._command, self._timeout, self._attached = Command(owner, attached=attached), timeout, attached

    async def run(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """The tool itself."""
        state = running.get()
        assert state is not None
        is_checked = covering(state, "output") or state.policy.secrets or state.secret_values
        self.was_passed_on = live = self._attached and not is_checked
        try:
            process = self._command.start(
                state,
                args["command"],
                stdin=None if self._attached else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except OSError as error:
            raise InputError(f"the command can't be started: {error}") from None
        streams = [
            Output(pipe, _RECORDED if live else MOST_KEPT, number if live else None)
            for number, pipe in ((1, process.stdout), (2, process.stderr))
        ]
        try:
            code = await wait_for(state, process, self._timeout)
        finally:
            await state.io.finish(self._command.end, process, streams)
        output, errors = (
            stream.text("surrogateescape" if self._attached else "replace") for stream in streams
        )
        if code is None:
            raise subprocess.TimeoutExpired(state.call.args["command"], self._timeout or 0)
        if code:
            state.ending["error"] = f"exited with code {code}" if code > 0 else f"was ended by signal {-code}"
        if state.needs is not None and (advice := explain(output + "\n" + errors)):
            errors += advice + "\n"
            if live:
                os.write(2, advice.encode(errors="replace") + b"\n")
        return {"exit_code": code, "stdout": output, "stderr": errors}
