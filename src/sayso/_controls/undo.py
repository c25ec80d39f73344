"""Taking a snapshot before and after each call that can change the workspace.

A snapshot that fails stops no call, since an agent that can't run anything can't free a full disk either.
It is a warning and an entry in the record, from which `review` and `undo` say what they don't cover.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sayso._call.phases import Phase
from sayso._call.state import CallState, Next
from sayso._model.call import LEVELS, Scope
from sayso._model.digest import new_id
from sayso._model.errors import StoreError
from sayso._model.text import warn
from sayso._policy.policy import Policy
from sayso._policy.subjects import Path
from sayso._scan.record import mask_text
from sayso._snapshots import archive as archives
from sayso._snapshots.archive import Archive
from sayso._snapshots.entry import Coverage, SnapshotError
from sayso._snapshots.tables import Window
from sayso._store import record
from sayso._store.database import Database

#: The record's kind of entry for a snapshot that failed.
FAILED = "snapshot_failed"
_BACKGROUND_JOB = re.compile(r"(?<![&<>|])&(?![&>])|\b(nohup|setsid|disown)\b")
#: Seconds that may pass between the end of a tool and the hook that hears of it.
_REPORT_DELAY = 5


async def around(state: CallState, next: Next) -> Any:
    """The stage around a tool. If a host has run the tool, only the second snapshot is left to take."""
    if state.phase is not Phase.ADMITTED or not _is_wanted(state):
        return await next(state)
    if state.tool.kind != "report":
        await state.io.run(_take, state, _before)
    try:
        return await next(state)
    finally:
        await state.io.finish(_take, state, _after)


async def before_host(state: CallState, next: Next) -> None:
    """The stage that takes the first snapshot of a call whose tool a host will run."""
    await next(state)
    if state.phase is Phase.HANDED_OVER and _is_wanted(state):
        await state.io.run(_take, state, _before)


def at_session_end(database: Database, session: str, workspace: str) -> None:
    """Take a last snapshot, so that a person's later edits can't be taken for the session's."""
    path = archives.path_for(database, os.path.realpath(workspace))
    if not os.path.exists(path):
        return
    try:
        with archives.opened(path) as archive:
            if session in archive.tables.sessions():
                last = archive.snapshot()
                archive.tables.put_window(
                    Window(new_id(), session, time.time(), last, last, ends_session=True)
                )
    except SnapshotError as error:
        warn(f"no snapshot was taken at the session's end: {error}")


def _is_wanted(state: CallState) -> bool:
    """Whether undo is on, and the call can change the workspace."""
    policy, call = state.policy, state.call
    if not policy.undo.enabled or state.database.throwaway:
        return False
    level = policy.level(call) or state.tool.level
    if level is not None and LEVELS.index(level) < LEVELS.index("workspace_write"):
        return False
    if kinds := policy.kinds_of(call):
        return not kinds.isdisjoint(("shell", "write"))
    if level is None and state.tool.kind in ("host", "report"):
        # Of a host's other tools, only an MCP server's may write. Its own start sub-agents or wait for
        # the person, whose edits in the meantime are not the session's.
        return "." in call.tool
    return level != "network" and call.scope.session is not None


def _root(state: CallState) -> str:
    return os.path.realpath(state.call.workspace or state.policy.root)


def _take(state: CallState, step: Callable[[CallState, Archive], None]) -> None:
    root = _root(state)
    try:
        if os.path.join(os.path.realpath(os.path.expanduser("~")), "").startswith(os.path.join(root, "")):
            raise SnapshotError(
                f"the workspace {root} takes in the whole home folder; work in a project's own"
            )
        with archives.opened(archives.path_for(state.database, root)) as archive:
            archive.set_up(root, coverage_of(state.policy, state.database, root))
            step(state, archive)
        for warning in archive.warnings:
            warn(warning)
    except Exception as error:
        cause = str(error) if isinstance(error, StoreError) else f"{type(error).__name__}: {error}"
        when = "before" if step is _before else "after"
        warn(f"no snapshot was taken {when} this call, so undo may not cover it: {cause}")
        body = {"when": when, "cause": mask_text(cause)}
        with suppress(StoreError):
            state.database.write(
                lambda tx: record.append(tx, FAILED, body, call=state.id, scope=state.call.scope)
            )


def coverage_of(policy: Policy, database: Database, root: str) -> Coverage:
    own = map(os.path.realpath, (*database.files, *policy.secret_files()))
    places = policy.places()
    return Coverage(
        max_file_bytes=int(policy.undo.max_file_mb * 2**20),
        max_bytes=int(policy.undo.max_mb * 2**20),
        own_files=tuple(sorted({path for path in own if path.startswith(root)})),
        denied=policy.denied_reads,
        caches=tuple(sorted(places["caches"])),
        outputs=tuple(sorted(places["outputs"])),
    )


def owner_of(scope: Scope, call: str) -> str:
    """The name under which a call is undone."""
    return scope.session or scope.run or call


def _before(state: CallState, archive: Archive) -> None:
    call, base = state.call, os.path.join(archive.root, "")
    window = Window(state.id, owner_of(call.scope, state.id), time.time())
    targets = state.policy.targets(call)
    commands = [str(value) for kind, value in targets if kind == "shell"]
    # In observe mode, a call that can't be split is admitted too.
    with suppress(ValueError):
        written = [it for it in state.policy.subjects(call) if isinstance(it, Path) and it.kind == "write"]
        paths = [it.resolved.path for it in written if it.resolved]
        window.named = [os.fsencode(path[len(base) :]) for path in paths if path.startswith(base)]
        # On a file system that ignores letter case, the name on disk may be spelt another way.
        is_plain = all(it.resolved and not it.resolved.folded for it in written)
        window.exact = bool(written) and is_plain and not commands and base[:-1] not in paths
    window.asked = bool(state.carried.get("host_asks") or state.carried.get("left_to_host"))
    window.background = state.options.background or any(map(_BACKGROUND_JOB.search, commands))
    window.first = archive.snapshot()
    archive.tables.put_window(window)


def _after(state: CallState, archive: Archive) -> None:
    last = archive.snapshot()
    if window := archive.tables.window(state.id):
        window.last = last
        if window.asked and (seconds := state.ending.get("seconds")) is not None:
            window.ran_from = time.time() - seconds - _REPORT_DELAY
        archive.tables.put_window(window)
