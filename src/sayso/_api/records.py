"""What the command line, the console and the MCP proxy need in order to show a Store's reports.

They may not import the store or the controls, so the reports' types and wording reach them through here.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from sayso._api.access_tokens import Token
from sayso._api.store import Store, check_always
from sayso._controls.approval.terminal import describe
from sayso._controls.entries import rule_data, stored_form
from sayso._controls.limits.operating import Amount, Change, give_credit, set_amount
from sayso._controls.limits.standing import LimitUsage, standing
from sayso._controls.offload import text_of
from sayso._model.decision import Decision
from sayso._model.up_to import UpTo
from sayso._model.values import decode
from sayso._policy.policy import Policy
from sayso._scan.detector import MASK_OPENING, utf8
from sayso._scan.record import mask_text
from sayso._store import feed, grants, stories
from sayso._store.calls import SHORT_ID, RecordedCall, at_most
from sayso._store.contents import Content
from sayso._store.corrections import Correction
from sayso._store.grants import StandingApproval
from sayso._store.halts import Halt
from sayso._store.profile import ToolProfile
from sayso._store.requests import SPANS, Request, objection
from sayso._store.sessions import STATUSES, TERMS, RecordedSession
from sayso._store.steps import StepInDoubt
from sayso._store.stories import OUTCOMES, Story
from sayso._store.stories import as_data as story_data

__all__ = [
    "MASK_OPENING",
    "OUTCOMES",
    "SPANS",
    "STATUSES",
    "TERMS",
    "Amount",
    "Change",
    "Correction",
    "Halt",
    "LimitUsage",
    "RecordedCall",
    "RecordedSession",
    "Request",
    "StandingApproval",
    "StepInDoubt",
    "Story",
    "ToolProfile",
    "content_bytes",
    "content_text",
    "credit_limit",
    "decision_data",
    "describe",
    "every_entry",
    "last",
    "limit_usage",
    "mask_text",
    "masked_args",
    "set_limit",
    "short_id",
    "store_exists",
    "store_files",
    "store_with_policy",
    "story_data",
    "what_always_covers",
    "why_cannot_answer",
    "with_stories",
    "with_whole_ids",
]

T = TypeVar("T")


def store_with_policy(location: str | None, policy: str | None) -> Store:
    """A Store that sends the notices of the policy at this path when a request is answered."""
    store = Store(location)
    store._policy = policy
    return store


def store_exists(store: Store) -> bool:
    return store._database.exists()


def store_files(store: Store) -> tuple[str, ...]:
    """The store's own files, which a policy protects from the agent."""
    return store._database.files


def limit_usage(store: Store, policy: Policy) -> list[LimitUsage]:
    """`Store.usage`, for a policy that is loaded already."""
    return store._database.read(standing, policy)


def set_limit(store: Store, policy: Policy, change: Change, amount: Amount | None) -> LimitUsage:
    """`Store.set_limit`, for a policy that is loaded already."""
    return set_amount(store._database, policy, change, amount)


def credit_limit(store: Store, policy: Policy, change: Change, amount: Amount) -> LimitUsage:
    """`Store.credit_limit`, for a policy that is loaded already."""
    return give_credit(store._database, policy, change, amount)


def every_entry(store: Store, after: str | None, follow: bool) -> Iterator[dict[str, Any]]:
    """The record's entries after a cursor, each with its own. With `follow`, it never ends."""
    return feed.entries(store._database, after, follow)


def short_id(call_id: str) -> str:
    """The end of a call's id, which lists show and commands accept."""
    return call_id[-SHORT_ID:]


def with_stories(
    store: Store, filters: Mapping[str, Any], limit: int | None
) -> Iterator[tuple[RecordedCall, Story]]:
    """`Store.calls`, with the story that each call is part of."""
    return stories.told(store._database, store.calls(**filters, limit=limit), filters.get("session"))


def with_whole_ids(store: Store, names: Mapping[str, Any]) -> dict[str, Any]:
    """Filters as a person typed them, with the start of a session's or a run's id completed."""
    ids = {kind: store._whole_id(kind, names[kind]) for kind in ("session", "run") if names.get(kind)}
    return {**names, **ids}


def last(items: Iterable[T], limit: int | None) -> deque[T]:
    """The last `limit` items, with the limit checked as the Store checks its own."""
    return deque(items, at_most(limit))


def why_cannot_answer(request: Request, token: Token) -> str | None:
    """Why this token's user may not answer the request, or None if they may."""
    return objection(request.rules, request.user, token.user, token.roles)


def what_always_covers(
    request: Request, always: str = "forever", pattern: str | None = None, up_to: UpTo | None = None
) -> str:
    """Say what `Store.approve` with these arguments would cover, or raise the InputError that it would.

    The text quotes the agent's, so escape it before showing it.
    """
    check_always(always, pattern, up_to)
    terms = grants.terms_for(request._question, always, pattern, up_to)
    who = ", ".join(f"{name} {terms[name]}" for name in ("agent", "user", "tenant") if terms[name])
    return f"Covers {grants.in_words(terms)}, {SPANS[always]}" + (who and f", for {who}") + "."


def decision_data(decision: Decision) -> dict[str, Any]:
    """A decision's effect, reason and rule, as JSON data."""
    rule = decision.rule and rule_data(decision.rule)
    return {"effect": decision.effect, "reason": decision.reason, "rule": rule}


def masked_args(args: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments as the record would keep them, with secrets masked."""
    masked: dict[str, Any] = decode(stored_form(args))
    return masked


def content_text(content: Content) -> str:
    return text_of(content.value)


def content_bytes(content: Content) -> bytes:
    return content.value if type(content.value) is bytes else utf8(content_text(content))
