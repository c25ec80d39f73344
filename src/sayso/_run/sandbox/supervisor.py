"""The process that holds one session's sandbox. `__init__.py` describes the whole arrangement.

A launcher sends its ticket, and gets the command's environment and namespaces, or the reason why there are
none. It then sends the command's process id, and later its status, and gets what to tell the model.
"""

from __future__ import annotations

import os
import pickle
import select
import shutil
import signal
import socket
import struct
import threading
import time
import traceback
from contextlib import suppress
from typing import Any, NoReturn

from sayso._model import system
from sayso._model.errors import SaysoError
from sayso._model.text import visible
from sayso._policy.confinement import Needs
from sayso._policy.policy import Policy
from sayso._run.sandbox import messages
from sayso._run.sandbox.advice import HOW_TO_ASK
from sayso._run.sandbox.caches import Caches, cache_folders
from sayso._run.sandbox.environment import Environment
from sayso._run.sandbox.extras import Extras
from sayso._run.sandbox.mounts import Access, Mounts
from sayso._run.sandbox.namespaces import Namespaces, View
from sayso._run.sandbox.network import Caller, Network, Submit
from sayso._run.sandbox.profile import NO_NEEDS, Profile
from sayso._run.sandbox.sweep import GitCheck, Sweeper
from sayso._run.sandbox.tickets import THE_HOST, WRITTEN, Ticket

#: Seconds without a command after which a session ends: if nothing runs in it, and if something does.
IDLE_SECONDS, ABANDONED_SECONDS = 600, 12 * 3600
#: Seconds between two looks at the session's ports and processes.
_TICK = 0.1
#: If a command takes less than this many seconds, a protected file that appears is taken to be its work.
_SHORT_COMMAND = 30
#: Seconds after which rules with `hours` or `expires` are applied anew.
_PROFILE_LASTS = 600
_MOST_VIEWS, _MOST_NOTES = 8, 10
_KEPT_DAYS = 7
_SHELLS = ("sh", "bash", "dash", "zsh", "fish")


class Supervisor:
    def __init__(self, folder: str, listener: socket.socket, submit: Submit) -> None:
        self._folder, self._listener, self._submit = folder, listener, submit
        self._socket = os.lstat(f"{folder}/socket")
        self._mask = f"{folder}/mask"
        if not os.path.exists(self._mask):
            os.close(os.open(self._mask, os.O_CREAT, 0))
        #: Held for all work on the disk and the ports, but not while a command runs.
        self._lock = threading.Lock()
        self._running = 0
        #: Whether anything confined has run since the last sweep.
        self._is_unswept = False
        self._last_command = time.monotonic()
        self._next_sweep = 0.0
        self._owner: int | None = None
        self._notes: dict[str, None] = {}
        self._views: dict[tuple[str, ...], View] = {}
        self._sweeper = Sweeper(self._report_moved)
        #: The paths that a person has let confined commands write.
        self._approved: list[str] = []
        self._profile_terms: object = None
        self._namespaces: Namespaces | None = None

    def serve(self) -> NoReturn:
        system.allow_open_files(8192)
        # The first command is prepared in this thread, since the namespaces need a process that has no other.
        while self._namespaces is None or self._is_wanted():
            if select.select([self._listener], [], [], _TICK if self._is_unswept else 1)[0]:
                self._accept(self._listener.accept()[0])
            elif self._namespaces is None:
                break
            with self._lock:
                self._watch()
        self._end()

    def _accept(self, launcher: socket.socket) -> None:
        try:
            launcher.settimeout(5)
            request = messages.receive(launcher)[0]
            launcher.settimeout(None)
        except (OSError, EOFError):
            return launcher.close()
        if request is None:
            self._end()
        ticket = Ticket(**request[0])
        try:
            with self._lock:
                command = self._prepare_or_retry(ticket, _decoded(request[1]), request[2])
                self._running += 1
                self._is_unswept = True
                self._owner = _host_of(launcher) if ticket.owner == THE_HOST else ticket.owner
        except Exception as error:
            traceback.print_exc()
            with suppress(OSError), launcher:
                messages.send(launcher, visible(str(error)) or type(error).__name__)
            return None
        return threading.Thread(target=self._attend, args=(launcher, ticket, *command), daemon=True).start()

    # One command

    def _prepare_or_retry(self, ticket: Ticket, outside: dict[str, str], shown: list[str]) -> tuple[Any, ...]:
        """Prepare a command. Try twice, since a file may be deleted between the search and its mount."""
        try:
            return self._prepare(ticket, outside, shown)
        except OSError:
            if self._namespaces is None:
                raise
        return self._prepare(ticket, outside, shown)

    def _prepare(self, ticket: Ticket, outside: dict[str, str], shown: list[str]) -> tuple[Any, ...]:
        needs = Needs(*ticket.needs) if ticket.needs else NO_NEEDS
        profile = self._profile_for(ticket)
        roots = profile.roots(needs.folders)
        found = profile.search(roots)
        is_idle = not (self._running or self._is_unswept)
        self._sweeper.start(roots, found, is_idle=is_idle)
        self._approved = [] if is_idle else self._approved
        self._approved += [path for path, writes in needs.files if writes and ticket.approved]
        mounts = profile.mounts(ticket, needs, outside, roots, found)
        if self._namespaces is None:
            self._open_session(ticket, mounts, outside, roots)
        assert self._namespaces is not None
        for path in shown:
            mounts.allow(path, Access.READ)
        extras = Extras(profile, needs, outside, mounts, self._folder)
        self._caches.add_to(mounts)
        git_check = GitCheck(profile.changed_git_folders(needs, roots), needs.repositories)
        view = self._view(mounts, ticket.own_processes)
        self._network.caller = Caller(profile.policy, ticket)
        self._network.granted[ticket.call] = extras.allow
        self._network.forward_inward()
        variables = self._environment.inside(outside, self._network.proxy_port) | extras.variables
        namespaces = self._namespaces.to_join(view, own_processes=ticket.own_processes)
        # The view may be closed before the launcher has them.
        return variables, list(map(os.dup, namespaces)), view, git_check

    def _profile_for(self, ticket: Ticket) -> Profile:
        scope = {**ticket.scope, "run": None}
        terms = (ticket.policy, scope, ticket.seen, time.monotonic() // _PROFILE_LASTS)
        if terms != self._profile_terms:
            with open(ticket.policy, "rb") as file:
                policy = Policy(pickle.load(file))
            self._profile, self._environment = Profile(policy, ticket), Environment(policy)
            self._profile_terms = terms
        return self._profile

    def _open_session(
        self, ticket: Ticket, mounts: Mounts, outside: dict[str, str], roots: list[str]
    ) -> None:
        home = self._profile.home
        kept = [*roots, home, "/tmp", self._folder]
        self._caches = Caches(mounts, cache_folders(home, outside), self._profile.project, kept)
        try:
            namespaces = Namespaces(ticket.bubblewrap, self._folder, self._caches.overlay_options())
        except OSError:
            self._caches.do_without_overlays()
            namespaces = Namespaces(ticket.bubblewrap, self._folder, [])
        self._network = Network(namespaces, self._submit, self._tell)
        self._network.caller = Caller(self._profile.policy, ticket)
        self._namespaces = namespaces

    def _view(self, mounts: Mounts, own_processes: bool) -> View:
        assert self._namespaces is not None
        options = tuple(mounts.options(self._mask))
        view = None if own_processes else self._views.pop(options, None)
        if view is not None and not view.is_intact():
            view.close()
            view = None
        if view is None:
            view = self._namespaces.view(list(options), own_processes=own_processes)
            if not mounts.are_in(view):
                view.close()
                raise OSError("files were moved while it was set up; try again")
        if not own_processes:
            self._views[options] = view
            if len(self._views) > _MOST_VIEWS:
                self._views.pop(next(iter(self._views))).close()
        return view

    def _attend(
        self,
        launcher: socket.socket,
        ticket: Ticket,
        variables: dict[str, str],
        namespaces: list[int],
        view: View,
        git_check: GitCheck,
    ) -> None:
        """Wait for one command to end, and then check what it has left."""
        started, process = time.monotonic(), None
        with launcher:
            try:
                encoded = {os.fsencode(name): os.fsencode(value) for name, value in variables.items()}
                messages.send(launcher, encoded, namespaces)
                process = messages.receive(launcher)[0]
                messages.receive(launcher)
            except (OSError, EOFError):
                # The host has killed the launcher, and means to end the command.
                if process is not None:
                    with suppress(OSError):
                        os.killpg(process, signal.SIGKILL)
            for descriptor in namespaces:
                os.close(descriptor)
            if ticket.own_processes:
                view.end_processes()
            with self._lock:
                self._running -= 1
                self._last_command = time.monotonic()
                self._network.report_closed_ports()
                self._network.granted.pop(ticket.call, None)
                self._network.forward_inward()
                self._sweep(git_check, is_sure=time.monotonic() - started < _SHORT_COMMAND)
                notes, self._notes = list(self._notes), {}
            with suppress(OSError):
                messages.send(launcher, [*notes, HOW_TO_ASK] if notes else [])

    # Between commands

    def _sweep(self, git_check: GitCheck | None = None, *, is_sure: bool = False) -> None:
        assert self._namespaces is not None
        started = time.monotonic()
        self._is_unswept = bool(self._running) or self._namespaces.has_processes()
        try:
            if git_check is not None:
                git_check.finish(self._sweeper)
            self._sweeper.sweep(self._profile, self._written, is_sure=is_sure, is_last=not self._is_unswept)
        except OSError as error:
            self._tell(f"what the command left in the workspace could not be checked: {error}")
        # A large workspace is searched less often, so that this takes at most a fiftieth of the time.
        self._next_sweep = time.monotonic() + max(0.3, 50 * (time.monotonic() - started))
        if git_check is not None and (self._is_unswept or self._network.has_outward_ports()):
            self._network.forward_outward()

    def _watch(self) -> None:
        if self._is_unswept:
            if time.monotonic() >= self._next_sweep:
                self._sweep()
            self._network.forward_outward()

    def _written(self) -> list[str]:
        with suppress(OSError), open(f"{os.path.dirname(self._folder)}/{WRITTEN}", "rb") as file:
            return [os.fsdecode(path) for path in file.read().split(b"\0") if path] + self._approved
        return self._approved

    def _tell(self, note: str) -> None:
        if len(self._notes) < _MOST_NOTES:
            self._notes[note] = None

    def _report_moved(self, path: str, kept: str) -> None:
        reason = f"confined code may not write {visible(path)}, so it was moved to {kept}"
        self._tell(reason)
        caller = self._network.caller
        with suppress(SaysoError):
            self._submit(caller, caller.call("write", {"path": path}), reason)

    def _is_wanted(self) -> bool:
        try:
            if not os.path.samestat(self._socket, os.lstat(f"{self._folder}/socket")):
                return False
        except OSError:
            return False
        if self._running:
            return True
        idle = time.monotonic() - self._last_command
        has_owner_ended = self._owner is not None and system.has_ended(self._owner)
        return not has_owner_ended and idle < (ABANDONED_SECONDS if self._is_unswept else IDLE_SECONDS)

    def _end(self) -> NoReturn:
        try:
            self._listener.close()
            self._lock.acquire()
            if self._namespaces is not None:
                self._namespaces.close()
                self._network.forward_outward()
                if self._is_unswept:
                    self._sweeper.sweep(self._profile, self._written, is_sure=False, is_last=True)
                self._caches.release()
            _forget_old_sessions(os.path.dirname(os.path.dirname(self._folder)))
        finally:
            os._exit(0)


def _decoded(environment: dict[bytes, bytes]) -> dict[str, str]:
    return {os.fsdecode(name): os.fsdecode(value) for name, value in environment.items() if name}


def _host_of(launcher: socket.socket) -> int | None:
    """The launcher's nearest ancestor that is not a shell."""
    process = struct.unpack("3i", launcher.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
    is_launcher = True
    with suppress(OSError):
        while process > 1:
            with open(f"/proc/{process}/stat", errors="replace") as file:
                name, _, rest = file.read().partition("(")[2].rpartition(")")
            if not is_launcher and name not in _SHELLS:
                return int(process)
            process, is_launcher = int(rest.split()[1]), False
    return None


def _forget_old_sessions(folder: str) -> None:
    """Remove the folders of sessions whose end no host reported."""
    for entry in os.scandir(folder):
        if time.time() - entry.stat().st_mtime > _KEPT_DAYS * 86400:
            shutil.rmtree(entry.path, ignore_errors=True)
