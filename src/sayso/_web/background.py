"""Work that takes longer as the store grows, and so is done outside any request."""

from __future__ import annotations

import subprocess
import sys
import threading
import time
from datetime import datetime
from typing import NamedTuple

from sayso._api.console_queries import ConsoleQueries
from sayso._api.records import LimitUsage
from sayso._gateway import Policy
from sayso._model.errors import SaysoError
from sayso._model.text import warn
from sayso._model.times import moment
from sayso._text.jsontext import dump, parse


class Indexer:
    """Updates the record's summaries in a thread, so that a request has at most a little left to add."""

    def __init__(self, queries: ConsoleQueries) -> None:
        self._queries = queries
        self._stopped, self._lock = threading.Event(), threading.Lock()
        self._is_behind = False
        self._thread = threading.Thread(target=self._follow, name="sayso-index", daemon=True)
        self._thread.start()

    def catch_up(self) -> bool:
        """Add the latest entries to the summaries. False if the backlog is too long for a request."""
        return not self._is_behind and self._update()

    def _update(self) -> bool:
        with self._lock:
            return self._queries.update_summaries()

    def _follow(self) -> None:
        failing = False
        # The short pause lets calls take the store's write lock.
        while not self._stopped.wait(0.005 if self._is_behind else 1):
            try:
                self._is_behind, failing = not self._update(), False
            except SaysoError as error:
                if not failing:
                    warn(f"the console can't index the record: {error}")
                self._is_behind, failing = False, True

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()
        self._queries.close()


class TenantLimit(NamedTuple):
    """A limit that each tenant has. `sample` is any of its rows, to copy for a tenant that has none."""

    sample: LimitUsage
    by_tenant: dict[str | None, LimitUsage]


class Spend(NamedTuple):
    """Where the limits stood at `time`, under the policy with the digest `policy`.

    `limits` has a list for each limit, with the usage of each key, the fullest first. `tenants` has only the
    limits that are counted per tenant. `names` has each limit in words, by its origin and unit.
    """

    time: datetime
    policy: str
    limits: list[list[LimitUsage]]
    tenants: list[TenantLimit]
    names: dict[tuple[str, str], str]


class SpendCounter:
    """Counts the usage of each limit in a thread.

    While counting is quick, a request waits for a new count. Once there are so many keys that it is slow, a
    request gets the last count and starts the next.
    """

    _QUICK = 0.01

    def __init__(self, queries: ConsoleQueries) -> None:
        self._queries = queries
        self._latest: Spend | None = None
        self._took = self._due = self._forgotten = 0.0
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()

    def latest(self, policy: Policy) -> Spend | None:
        """The latest count under this policy, or None while a slow first count is still running."""
        with self._lock:
            known = self._current(policy) is not None
            wait = not known or self._took < self._QUICK
            if not (self._thread and self._thread.is_alive()) and (wait or time.monotonic() > self._due):
                self._thread = threading.Thread(target=self._count, args=(policy,), daemon=True)
                self._thread.start()
            thread = self._thread
        if wait and thread:
            thread.join(0.25)
        return self._current(policy)

    def _current(self, policy: Policy) -> Spend | None:
        latest = self._latest
        is_current = latest and latest.policy == policy.digest and latest.time >= moment(self._forgotten)
        return latest if is_current else None

    def forget(self) -> None:
        """Show no count that began before now, since someone has changed an amount and will look for it."""
        self._forgotten = time.time()

    def _count(self, policy: Policy) -> None:
        began, effort = time.time(), time.thread_time()
        try:
            limits = self._queries.limits(policy)
        except SaysoError as error:
            warn(f"the console can't read the limits: {error}")
            self._latest = None
            return
        tenants = [
            TenantLimit(rows[0], {row.key: row for row in rows})
            for rows in limits
            if rows[0].scope == "tenant"
        ]
        self._took = time.thread_time() - effort
        self._due = time.monotonic() + max(50 * self._took, 2)
        names = {(limit.origin, limit.unit.shown): limit.name for limit in policy.limits}
        self._latest = Spend(moment(began), policy.digest, limits, tenants, names)

    def stop(self) -> None:
        if self._thread:
            self._thread.join()
        self._queries.close()


class Verdict(NamedTuple):
    """The result of verifying the record. `ok` is None if the record could not be read."""

    time: datetime
    ok: bool | None
    entries: int
    problem: str | None


class Verifier:
    """Verifies the record in another process, so that a long record does not slow this one's calls."""

    #: Seconds after which a look at the verdict starts a new check.
    _FRESH = 600

    def __init__(self, store: str | None) -> None:
        self._store = store
        self._process: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()
        self._ended = 0.0
        self.verdict: Verdict | None = None

    @property
    def is_running(self) -> bool:
        return self._process is not None

    def refresh(self) -> None:
        if self.verdict is None or time.monotonic() > self._ended + self._FRESH:
            self.start()

    def start(self) -> None:
        with self._lock:
            if self._process is None:
                line = [sys.executable, "-P", "-m", "sayso._web.verify_process"]
                pipe = subprocess.PIPE
                self._process = subprocess.Popen(line, stdin=pipe, stdout=pipe, stderr=pipe, text=True)
                threading.Thread(target=self._collect, args=(self._process,), daemon=True).start()

    def _collect(self, process: subprocess.Popen[str]) -> None:
        began = moment(time.time())
        # The store's address goes on stdin and not in the arguments, since it may contain a password.
        output, errors = process.communicate(dump(self._store))
        cause = errors.strip().rpartition("\n")[2] or "the check was stopped"
        self._ended = time.monotonic()
        self.verdict = (
            Verdict(began, None, 0, cause) if process.returncode else Verdict(began, *parse(output))
        )
        self._process = None

    def stop(self) -> None:
        if process := self._process:
            process.kill()
