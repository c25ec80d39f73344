"""Working out which of the logged changes a session made.

A snapshot shows what changed, and not who changed it. So a change goes to the calls that were running
when it happened. Where that leaves a doubt, the change says so, and an undo leaves it alone.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from sayso._snapshots.archive import Archive
from sayso._snapshots.entry import is_folder, parents
from sayso._snapshots.tables import Change, Window

#: A call whose end was never reported is taken to have run for this many seconds, as hosts allow at most.
LONGEST_CALL = 600
#: A session that reported no end is taken to be over this many seconds after its last call.
_LONGEST_SILENCE = 3600

SHARED = "someone else changed it too"
_OVERLAP = "a call of another session was running when it changed"
_BACKGROUND = "it changed between calls, so either a background job or someone else changed it"
_AT_PROMPT = "it changed while the call waited for approval"


@dataclass
class NetChange:
    """What a session did to one path or ref, from its first change to its last.

    expected  What is there now, unless someone else has changed it since.
    doubt     Why it isn't certain that the whole difference is the session's.
    """

    path: str
    before: Any
    after: Any
    expected: Any
    doubt: str | None = None
    #: All that the session has seen or left there. An undo may have gone back to any of these.
    states: list[Any] = field(default_factory=list)
    #: The id of each call that may have changed it, with what that left there.
    calls: list[tuple[str, Any]] = field(default_factory=list)


class History:
    """The calls in an archive, and the part that one session had in its changes.

    With `calls`, only those of the session's calls count.
    """

    def __init__(self, archive: Archive, session: str, calls: Collection[str] | None = None) -> None:
        self._archive, self._session = archive, session
        self._all = archive.tables.windows()
        self.windows = [it for it in self._all if it.session == session and (calls is None or it.id in calls)]
        self.first = self.windows[0].first if self.windows else archive.latest
        self._own = {window.id for window in self.windows}

    @property
    def undos(self) -> list[Window]:
        return [window for window in self._all if window.undoes == self._session]

    @property
    def unended(self) -> list[Window]:
        return [window for window in self.windows if window.last is None]

    def may_have_changed_since(self) -> bool:
        """Whether the session may have changed files since its last snapshot."""
        return bool(self.windows) and spans(self._all)[self.windows[-1].id][1] == _OPEN

    def net_changes(self, kind: str, *, differing: bool = True) -> tuple[list[NetChange], list[NetChange]]:
        """The session's changes of files or of refs, and those that others made while it lasted.

        With `differing`, a path that ended as it began is left out.
        """
        if not self.windows:
            return [], []
        silent_from = self.windows[-1].at + _LONGEST_SILENCE
        covering: dict[int, list[Window]] = defaultdict(list)
        reach, until = spans(self._all), self.first
        latest, background = self._archive.latest, set[int]()
        for window in self._all:
            last, jobs_last = reach[window.id]
            for number in range(max(window.first, self.first) + 1, min(last, latest) + 1):
                covering[number].append(window)
            if window.id in self._own:
                until = max(until, last)
                background.update(range(last + 1, min(jobs_last, latest) + 1))
        named = {window.id: _Names(window) for windows in covering.values() for window in windows}
        own: dict[str, NetChange] = {}
        others: dict[str, NetChange] = {}
        for change in self._archive.tables.changes(kind, self.first):
            makers = _makers(change, kind, covering[change.snapshot], named)
            mine = [window for window in makers if window.id in self._own]
            is_over = change.snapshot > self.windows[-1].first and change.at > silent_from
            if mine or (not makers and not is_over and change.snapshot in background):
                _add(own, change, self._doubt(change, mine, makers))
                own[change.path].calls += [(it.id, change.after) for it in mine if not it.ends_session]
            elif any(window.undoes for window in makers):
                if (
                    (net := own.get(change.path))
                    and net.expected == change.before
                    and change.after in net.states
                ):
                    net.expected = change.after
            elif change.snapshot <= until and not is_over:
                _add(others, change, None)
        return (_differing(own), _differing(others)) if differing else ([*own.values()], [*others.values()])

    def _doubt(self, change: Change, mine: list[Window], makers: list[Window]) -> str | None:
        if not mine:
            return _BACKGROUND
        if any(window.session != self._session for window in makers):
            return _OVERLAP
        return _AT_PROMPT if all(change.at < window.ran_from for window in mine) else None


#: Stands for the last snapshot of a call that may still be running.
_OPEN = 2**62


def spans(windows: list[Window]) -> dict[str, tuple[int, int]]:
    """For each call, the last snapshot that it covers, and the last that its session's jobs may reach.

    A call with no end lasts until its session's next call. A job is followed from one call to the next.
    """
    following: dict[str, int] = {}
    ends = {}
    for window in reversed(windows):
        ends[window.id] = following.get(window.session, _OPEN)
        following[window.session] = window.first
    found, has_jobs = {}, set()
    for window in windows:
        if window.background:
            has_jobs.add(window.session)
        elif window.ends_session:
            has_jobs.discard(window.session)
        last = ends[window.id] if window.last is None else window.last
        found[window.id] = last, max(last, ends[window.id]) if window.session in has_jobs else last
    return found


class _Names:
    """The paths that a call is known to write."""

    def __init__(self, window: Window) -> None:
        self._paths = set(map(os.fsdecode, window.named))
        self._folders = {folder for path in self._paths for folder in parents(path)}

    def include(self, change: Change) -> bool:
        made_for_it = change.before is None and is_folder(change.after) and change.path in self._folders
        return made_for_it or not self._paths.isdisjoint([change.path, *parents(change.path)])


def _makers(change: Change, kind: str, running: list[Window], names: dict[str, _Names]) -> list[Window]:
    """The calls that may have made a change. One that names the path goes before those that don't."""
    # A host reports nothing when its user refuses a call, so such a call with no end counts as not run.
    ran = [
        it for it in running if it.last is not None or (not it.asked and change.at <= it.at + LONGEST_CALL)
    ]
    naming = [window for window in ran if kind == "file" and names[window.id].include(change)]
    undoing = [window for window in naming if window.undoes]
    return undoing or naming or [window for window in ran if not window.exact]


def _add(found: dict[str, NetChange], change: Change, doubt: str | None) -> None:
    net = found.setdefault(change.path, NetChange(change.path, change.before, change.before, change.before))
    net.doubt = net.doubt or (SHARED if change.before != net.expected else doubt)
    net.after = net.expected = change.after
    net.states += [change.before, change.after]


def _differing(found: dict[str, NetChange]) -> list[NetChange]:
    return [net for _, net in sorted(found.items()) if net.before != net.after or net.before != net.expected]
