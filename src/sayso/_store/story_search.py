"""Finding and counting stories, newest first, with a bound on the work that each step takes.

Names match in any letter case. Only `owner`, the tenant to which a reader is confined, must match exactly.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from sayso._model.brief import on_one_line
from sayso._model.text import visible
from sayso._model.times import in_words
from sayso._store import browsing, calls, rollups, tries
from sayso._store.database import Transaction
from sayso._store.stories import HELD, Story

#: The filters that bitmaps can answer, most selective first.
_FACETS = ("approver", "project", "user", "agent", "tool", "status", "owner", "tenant", "decision", "cost")


def search(
    tx: Transaction, filters: Mapping[str, Any], before: int, size: int, indexed: bool
) -> tuple[list[Story], int | None]:
    """Return a page of stories, which may be short without being the last, and where the next begins."""
    wanted, terms = _Wanted(filters), _terms(filters)
    column = next((name for name in ("run", "session") if name in filters), None)
    exact = {name: filters[name] for name in ("run", "session", "since", "until") if name in filters}
    if "owner" in filters:
        exact["tenant"] = filters["owner"]

    def pick(call: calls.RecordedCall) -> Story | None:
        story = tries.listed(tx, call, column)
        return story if story and wanted(story) else None

    return browsing.find(tx, exact, terms, before, size, indexed, pick, calls.salvaged)


def count_quickly(
    tx: Transaction, filters: Mapping[str, Any], before: int, blocks: int
) -> tuple[int, int | None] | None:
    """Count the stories in some blocks of the bitmaps, and say where to go on. None if they can't tell."""
    if len(terms := _terms(filters)) <= len(filters) or filters.get("status") in HELD:
        return None
    rows = rollups.bitmaps(tx, terms, 0, before, blocks)
    found = sum(bits.bit_count() for _, bits in rows)
    return found, rows[-1][0] * rollups.BLOCK if len(rows) == blocks else None


def _terms(filters: Mapping[str, Any]) -> list[str]:
    names = [name for name in _FACETS if name in filters and not (name == "tool" and "*" in filters[name])]
    return [*(rollups.term(name, filters[name]) for name in names), rollups.LISTED]


class _Wanted:
    """Tests a story against the filters that SQL was not given."""

    def __init__(self, filters: Mapping[str, Any]) -> None:
        self._terms = set(_terms(filters)) - {rollups.LISTED}
        self._status, tool = filters.get("status"), filters.get("tool", "")
        self._tool = tool.casefold().split("*") if "*" in tool else None
        # Lists put an ellipsis where they have cut a text.
        self._phrases = [_folded(part) for part in filters.get("text", "").split("…")]

    def __call__(self, story: Story) -> bool:
        if self._terms and not self._terms <= {*rollups.call_terms(story.call), *rollups.story_terms(story)}:
            return False
        if self._status not in (None, story.outcome):
            return False
        if self._tool and not _fits(story.call.tool.casefold(), self._tool):
            return False
        # What a damaged entry said is unknown, so no search for text may pass over it.
        if story.outcome == "damaged" or not any(self._phrases):
            return True
        text = _folded("\0".join(_texts(story)))
        return all(phrase in text for phrase in self._phrases)


def _fits(name: str, parts: list[str]) -> bool:
    """Whether a name is `parts` with anything between them."""
    first, *middle, last = parts
    inside = "".join(f"(?>.*?{re.escape(part)})" for part in middle)
    return re.fullmatch(f"{re.escape(first)}{inside}.*{re.escape(last)}", name, re.DOTALL) is not None


def _folded(text: str) -> str:
    # A reason spells a line break as \n, and a list shows it as ⏎.
    return " ".join(text.replace("`", "").replace("⏎", " ").replace("\\n", " ").casefold().split())


def _texts(story: Story) -> Iterator[str]:
    """All that a list shows of a story, as it shows it, and the whole of its arguments."""
    call = story.call
    yield visible(f"{call.tool} {on_one_line(call.tool, call.args)}", lines=True)
    yield from (call.id, in_words(call.time), story.label, story.cause)
    if story.answered_by:
        yield f"{'Rejected' if story.rejected_by else 'Approved'} by {story.answered_by}"
    yield " · ".join(filter(None, [call.agent, call.user, call.tenant]))
    yield from (call.project or "", call.session or "", story.request.id if story.request else "")
    yield call._withheld or ""
    yield from browsing.texts(call.args)
