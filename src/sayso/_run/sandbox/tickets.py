"""Tickets: what the pipeline leaves for the launcher of a confined command.

Each session has a folder, in which its tickets and its supervisors' files lie. No agent may use it.
"""

from __future__ import annotations

import glob
import marshal
import os
import pickle
import re
import shlex
import shutil
import socket
import sys
from contextlib import suppress
from typing import Any, NamedTuple

from sayso._call.state import CallState
from sayso._controls.confinement import protected_files
from sayso._model import bubblewrap, system
from sayso._model.digest import digest
from sayso._model.errors import Denied
from sayso._model.folders import sandbox_folder
from sayso._run.sandbox import messages, names
from sayso._text.saving import save_cache

#: `Ticket.owner` for a session that lasts as long as the host that starts its launchers.
THE_HOST = -1
#: How a launcher is started, less its arguments.
LAUNCH = (sys.executable, "-IS", os.path.join(os.path.dirname(os.path.abspath(__file__)), "start.py"))
#: The files that say that a confined command ran outside, and that list what approved calls have written.
ESCAPED, WRITTEN = "escaped", "written"
# The supervisor first closes whatever the host left open, and takes this process's import path.
_SUPERVISOR = (
    "import os, sys; os.closerange(3, os.sysconf('SC_OPEN_MAX')); sys.path[:] = sys.argv[2:]; "
    "from sayso._gateway.sandbox import supervise; supervise(sys.argv[1])"
)


class Ticket(NamedTuple):
    """One confined command. It is stored as a dict of plain values, which the launcher can read.

    folder           The folder of its supervisor, and `supervisor` the command that starts that.
    policy           The file that holds the compiled policy.
    seen             The `after` patterns that the session has matched.
    needs            The fields of `Needs`, or None for a command that gets nothing of its own.
    approved         Whether a person was asked about it.
    owner            The process with which the session ends, if there is one.
    own_processes    Whether all that it starts ends with it.
    refuses_sockets  Whether the kernel can keep it from the host's sockets. Otherwise they are masked.
    """

    command: str
    call: str
    folder: str
    supervisor: list[str]
    bubblewrap: str
    policy: str
    store: str
    workspace: str
    scope: dict[str, Any]
    seen: list[str]
    protected: list[str]
    needs: tuple[Any, ...] | None
    approved: bool
    owner: int | None
    own_processes: bool
    refuses_sockets: bool


class Tickets:
    """The tickets of one session."""

    def __init__(self, session: str) -> None:
        # Claude Code's prefix finds the folder by the session's id, so a usual id is its own name.
        name = (
            session
            if re.fullmatch(r"[\w-]{1,64}", session, re.ASCII)
            else digest(ascii(session).encode())[:32]
        )
        self.folder = os.path.abspath(f"{sandbox_folder()}/sessions/{name}")

    def issue(
        self, state: CallState, owner: int | None, command: str, *, own_processes: bool = False
    ) -> list[str]:
        """Leave a ticket for an admitted call, and return the words that launch it. Raises Denied."""
        try:
            return [*LAUNCH, self._issue(state, owner, command, own_processes)]
        except OSError as error:
            raise Denied(
                f"The command can't be confined, since {self.folder} can't be written: {error}"
            ) from None

    def _issue(self, state: CallState, owner: int | None, command: str, own_processes: bool) -> str:
        from sayso._run.sandbox import kernel  # Only Linux gets this far.  # noqa: PLC0415

        call, policy, decision = state.call, state.policy, state.decision
        assert state.needs is not None and decision is not None
        workspace = os.path.abspath(call.workspace or policy.root)
        terms = (
            workspace,
            state.database.location,
            call.scope.user,
            call.scope.tenant,
            LAUNCH,
            os.uname().nodename,
        )
        folder = f"{self.folder}/{digest(ascii(terms).encode())[:16]}"
        system.make_private_folder(sandbox_folder())
        system.make_private_folder(folder)
        compiled = (
            f"{folder}/policy-{digest(ascii((policy.path, policy.digest, policy.files)).encode())[:32]}"
        )
        if not os.path.exists(compiled):
            save_cache(compiled, pickle.dumps(policy.compiled))
        ticket = Ticket(
            command=str(command),
            call=state.id,
            folder=folder,
            supervisor=[
                sys.executable,
                "-EP",
                "-c",
                _SUPERVISOR,
                folder,
                *filter(os.path.isabs, _import_path()),
            ],
            bubblewrap=bubblewrap.find(workspace) or "",
            policy=compiled,
            store=state.database.url,
            workspace=workspace,
            scope=call.scope._fields(),
            seen=sorted(state.after_seen),
            protected=[os.path.abspath(path) for path in protected_files(state)],
            needs=tuple(state.needs),
            approved=decision.effect == "ask" or state.approval.approver is not None,
            owner=owner,
            # Nothing may be left running with a repository that it can write.
            own_processes=own_processes or bool(state.needs.repositories),
            refuses_sockets=kernel.can_refuse_sockets(),
        )
        path = f"{self.folder}/{names.name_of(ticket.command)}-{state.id}"
        with open(system.open_private(path), "wb") as file:
            marshal.dump(ticket._asdict(), file)
        with open(f"{path}.launch", "wb") as file:
            file.write(os.fsencode(f'exec {shlex.join([*LAUNCH, "--script", self.folder])} "$1"\n'))
        os.replace(f"{path}.launch", f"{self.folder}/launch")
        os.rename(path, path + names.WAITING)
        return path + names.WAITING

    def note_free(self, command: str) -> None:
        """Note that a command was admitted to run outside the sandbox."""
        save_cache(f"{self.folder}/{names.name_of(command)}{names.FREE}", marshal.dumps(command))

    def note_written(self, paths: list[str]) -> None:
        """Tell the session's supervisors that a call outside the sandbox has written these paths."""
        with suppress(OSError), open(f"{self.folder}/{WRITTEN}", "ab") as file:
            file.write(b"".join(os.fsencode(path) + b"\0" for path in paths))

    def _files(self) -> list[str]:
        try:
            return os.listdir(self.folder)
        except OSError:
            return []

    def is_in_use(self) -> bool:
        """Whether any command of the session has been confined."""
        return os.path.exists(f"{self.folder}/launch")

    def was_confined(self, command: str) -> bool:
        start = names.name_of(command)
        return any(name.startswith(start) and name.endswith(names.TAKEN) for name in self._files())

    def note_if_escaped(self, command: str) -> bool:
        """Given a command that a host has run with no sign of a launcher, say if it should have had one.

        It may be a confined command that another hook has rewritten, so any ticket that waits counts.
        """
        files, start = self._files(), names.name_of(command)
        own = [name for name in files if name.startswith(start)]
        if names.BORROWED in files or not any(name.endswith(names.WAITING) for name in own or files):
            return False
        # A ticket may be left from a time when the host refused this same command.
        if any(name.endswith(names.TAKEN) for name in own):
            return False
        save_cache(f"{self.folder}/{ESCAPED}", b"")
        return True

    def has_escaped(self) -> bool:
        return os.path.exists(f"{self.folder}/{ESCAPED}")

    def end(self) -> None:
        """End the session's supervisors, and with them all that still runs in its sandbox."""
        for folder in glob.glob(f"{glob.escape(self.folder)}/*/"):
            with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
                opened = os.open(folder, os.O_RDONLY)
                try:
                    connection.connect(f"/proc/self/fd/{opened}/socket")
                finally:
                    os.close(opened)
                connection.settimeout(2)
                messages.send(connection, None)
                connection.recv(1)
        shutil.rmtree(self.folder, ignore_errors=True)


def _import_path() -> list[str]:
    """`sys.path` without the current folder or the script's, which confined code may be able to write."""
    return sys.path if sys.flags.safe_path else sys.path[1:]
