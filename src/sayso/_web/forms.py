"""What every form of the console gets: it acts once, and what was typed in it is never lost.

A page needs only `pieces.key()` in its form, and a handler that ends with `request.redirect` or raises.

Each copy of a form has its own random `once`. The same fields with the same `once` get the first outcome
again, or after a restart are told that they were sent before. A form that is refused, for its input or
because its sender is signed out, is handed back as a `Draft`. The console's script sends forms itself, and
then shows a refusal inside the form.
"""

from __future__ import annotations

import secrets
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from sayso._api.console_queries import ConsoleQueries
from sayso._model.errors import StoreError
from sayso._model.text import warn

#: The fields that `pieces.key()` adds.
KEYS = ("csrf", "once")
_MOST_REMEMBERED = 10_000
#: After this many seconds a repeat is no double click, and its sender is told that nothing was done.
_DOUBLE_CLICK = 10
_SENT_BEFORE = "This form was sent before, so nothing was done again."


def new_once() -> str:
    return secrets.token_urlsafe(12)


class Outcome(NamedTuple):
    """Where an action sends the browser, and what it is told there."""

    notice: str | None
    path: str


class Draft(NamedTuple):
    """A form that was not acted on. `name` is its action in a word or two."""

    name: str
    method: str
    path: str
    fields: Mapping[str, str]


@dataclass
class _Sending:
    lock: threading.Lock = field(default_factory=threading.Lock)
    outcome: Outcome | None = None
    time: float = 0.0


class SentForms:
    """The outcomes of the latest forms. One that failed has none, so it can be tried again.

    The store keeps only that a form was acted on, since an outcome's notice may quote a call.
    """

    def __init__(self, queries: ConsoleQueries) -> None:
        self._queries = queries
        self._sent: OrderedDict[str, _Sending] = OrderedDict()
        self._lock = threading.Lock()

    def act_once(self, key: str, act: Callable[[], Outcome]) -> Outcome:
        """Call `act`, unless it has succeeded for this key. A repeat waits for the first to end."""
        with self._lock:
            sending = self._sent.setdefault(key, _Sending())
            if len(self._sent) > _MOST_REMEMBERED:
                self._sent.popitem(last=False)
        with sending.lock:
            if sending.outcome is None:
                sending.outcome, sending.time = self._act_unless_stored(key, act), time.monotonic()
            elif time.monotonic() - sending.time > _DOUBLE_CLICK:
                return sending.outcome._replace(notice=_SENT_BEFORE)
            return sending.outcome

    def _act_unless_stored(self, key: str, act: Callable[[], Outcome]) -> Outcome:
        if self._queries.was_sent(key):
            return Outcome(_SENT_BEFORE, "/")
        # The key is stored afterwards, so that a crash can't make a halt look done when it wasn't.
        outcome = act()
        try:
            self._queries.note_sent(key)
        except StoreError as error:
            warn(f"a form was acted on, but would be again if it were sent after a restart: {error}")
        return outcome
