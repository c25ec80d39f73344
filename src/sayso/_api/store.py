"""All that an operator can do to a store, from Python. The command line and the console call this."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, Self

from sayso._api.erasure import erase_subject, subject_of
from sayso._api.run import names
from sayso._controls.approval import answers
from sayso._controls.corrections.operating import correct, find, import_file, lift
from sayso._controls.limits.operating import Change, give_credit, set_amount
from sayso._controls.limits.standing import LimitUsage, standing
from sayso._controls.replay.settling import settle
from sayso._controls.secrets.sources import put_in_vault
from sayso._gateway import Answer, Policy
from sayso._model.decision import EFFECTS
from sayso._model.errors import InputError, PolicyError
from sayso._model.projects import spellings
from sayso._model.references import checked_name
from sayso._model.system import user_name
from sayso._model.text import name_of, warn
from sayso._model.times import instant
from sayso._model.up_to import UpTo
from sayso._policy.layers import load_layers
from sayso._policy.load import load_policy
from sayso._policy.patterns import check_pattern
from sayso._scan.record import mask_text
from sayso._snapshots import retention
from sayso._store import (
    calls,
    checkpoints,
    contents,
    grants,
    halts,
    prefixes,
    requests,
    sessions,
    steps,
    tokens,
    vault,
)
from sayso._store.connect import connect
from sayso._store.contents import Content
from sayso._store.corrections import Correction
from sayso._store.events import events
from sayso._store.move import move
from sayso._store.profile import ToolProfile, profile
from sayso._store.prune import prune
from sayso._store.sessions import RecordedSession
from sayso._store.steps import StepInDoubt
from sayso._store.tokens import Token
from sayso._store.vault import StoredSecret
from sayso._store.verify import Verification, verify


def _person(by: str | None) -> str:
    return user_name() if by is None else name_of(by, "by")


def check_always(always: str | None, pattern: str | None, up_to: UpTo | None) -> None:
    if always not in (None, "session", "forever"):
        raise InputError(f'always is "session" or "forever", not {always!r}')
    if pattern is not None:
        check_pattern(pattern)
        if always is None:
            raise InputError("a pattern is for a standing approval; give always as well")
    if up_to is not None and pattern is None:
        raise InputError("a bound on amounts is for a pattern; give one as well, such as the tool's name")


class Store:
    """The approvals, halts and record at a path or URL. `by` is who acts; the default is the account."""

    location: str

    def __init__(self, location: str | os.PathLike[str] | None = None) -> None:
        self._database = connect(location)
        self.location = self._database.location
        #: The path of the policy that this store's user has named, if any.
        self._policy: str | None = None

    def pending(self) -> list[requests.Request]:
        """The requests that wait for an answer, oldest first."""
        return self._database.read(requests.pending)

    def request(self, id: str) -> requests.Request:
        """A request, pending or not, by its id or the first few characters of it."""
        return self._database.read(requests.get, id)

    def approve(
        self,
        id: str,
        *,
        by: str | None = None,
        roles: Iterable[str] = (),
        always: Literal["session", "forever"] | None = None,
        pattern: str | None = None,
        up_to: Mapping[str, int | float | Decimal | str] | Literal["any"] | None = None,
    ) -> requests.Request:
        """Let a held call run. `always` also covers later calls: the same ones, or all like `pattern`.

        A pattern covers no larger amount than this call's, unless `up_to` gives the most for that argument.
        """
        check_always(always, pattern, up_to)
        who = (_person(by), names(roles, "roles"))
        return self._answer(id, Answer(True, *who, "", always, pattern, up_to))

    def reject(
        self, id: str, reason: str = "", *, by: str | None = None, roles: Iterable[str] = ()
    ) -> requests.Request:
        """Refuse a held call. The agent is given `reason`."""
        who = (_person(by), names(roles, "roles"))
        return self._answer(id, Answer(False, *who, reason))

    def _answer(self, id: str, answer: Answer) -> requests.Request:
        return answers.record(self._database, id, answer, self._policy_for_notices)

    def _policy_for_notices(self, request: requests.Request) -> Policy | None:
        # A policy can name a command to run, so a path that another machine wrote is never followed.
        path = request._question["policy"] if self._database.local else self._policy
        start = request._question.get("layers") if self._database.local else None
        if not start and (path is None or not os.path.isfile(path)):
            return None
        try:
            return load_layers(start) if start else load_policy(str(path))
        except PolicyError as error:
            warn(f"no notice of request {request.id} was sent: {error}")
            return None

    def standing(self) -> list[grants.StandingApproval]:
        """The standing approvals that are in force."""
        return self._database.read(grants.standing)

    def revoke(self, id: str, *, by: str | None = None) -> None:
        """End a standing approval."""
        self._database.write(grants.revoke, id, _person(by))

    def halt(
        self,
        reason: str = "",
        *,
        tenant: str | None = None,
        agent: str | None = None,
        session: str | None = None,
        tool: str | None = None,
        by: str | None = None,
    ) -> None:
        """Stop everything, or one tenant, agent, session or tool (a pattern), in every process."""
        covered = _halt_scope(tenant=tenant, agent=agent, session=session, tool=tool)
        self._database.write(halts.halt, *covered, mask_text(reason), _person(by), durable=True)

    def resume(
        self,
        *,
        tenant: str | None = None,
        agent: str | None = None,
        session: str | None = None,
        tool: str | None = None,
        by: str | None = None,
    ) -> bool:
        """Lift the halt that was given these same arguments. False if there is none."""
        covered = _halt_scope(tenant=tenant, agent=agent, session=session, tool=tool)
        return self._database.write(halts.resume, *covered, _person(by))

    def halts(self) -> list[halts.Halt]:
        """The halts that are in force."""
        return self._database.read(halts.halts)

    def correct(self, call: str | None = None, /, **fields: Any) -> Correction:
        """Record that a person overruled a decision. `fields` are those of a Correction.

        Given a recorded call's id, only `reason` is needed: the correction says that the call should
        have been denied or, if it was refused, allowed. `applied_by` defaults to the account.
        """
        return correct(self._database, call, fields)

    def import_corrections(self, path: str | os.PathLike[str]) -> list[Correction]:
        """Store all of a JSON or JSON Lines file, or none of it. Returns those whose ids are new."""
        return import_file(self._database, path)

    def corrections(
        self,
        *,
        actor: str | None = None,
        action: str | None = None,
        scope: str | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        limit: int | None = None,
    ) -> list[Correction]:
        """Corrections by time, then id. One of scope "all" matches every actor; `limit` keeps the last N."""
        filters = {"actor": actor, "action": action, "scope": scope, "since": since, "until": until}
        return find(self._database, filters, limit)

    def lift(self, id: str, reason: str = "", *, by: str | None = None) -> Correction:
        """Stop a correction from lowering the ceiling. It stays listed."""
        return lift(self._database, id, reason, _person(by))

    def add_token(
        self,
        name: str,
        *,
        kind: Literal["agent", "viewer", "approver"] = "agent",
        user: str | None = None,
        roles: Iterable[str] = (),
        tenant: str | None = None,
        agent: str | None = None,
        expires: datetime | str | None = None,
        by: str | None = None,
    ) -> str:
        """Make a named token, and return its secret, which is not stored. `user` defaults to `name`.

        `expires` is a time, or a length of time from now such as "90d".
        """
        if kind not in tokens.KINDS:
            raise InputError(f"kind is one of {', '.join(tokens.KINDS)}, not {kind!r}")
        name, secret = name_of(name, "a token's name"), tokens.new_secret()
        whose = {"user": name if user is None else user, "tenant": tenant, "agent": agent}
        terms = {what: None if value is None else name_of(value, what) for what, value in whose.items()}
        more = {"kind": kind, "roles": list(names(roles, "roles")), "by": _person(by)}
        self._database.write(tokens.add, name, secret, {**terms, **more}, expires, durable=True)
        return secret

    def tokens(self) -> list[Token]:
        """The named tokens, without their secrets."""
        return self._database.read(tokens.tokens)

    def revoke_token(self, name: str, *, by: str | None = None) -> None:
        """End a token, from its next use."""
        self._database.write(tokens.revoke, name_of(name, "a token's name"), _person(by), durable=True)

    def set_secret(self, name: str, value: str, *, by: str | None = None) -> None:
        """Put a secret into the vault, encrypted under the key outside the store."""
        put_in_vault(self._database, name, value, _person(by))

    def secrets(self) -> list[StoredSecret]:
        """The names in the vault. Only a tool is ever given a value."""
        return self._database.read(vault.listing)

    def remove_secret(self, name: str, *, by: str | None = None) -> None:
        """Take a secret out of the vault."""
        self._database.write(vault.remove, checked_name(name), _person(by), durable=True)
        self._database.scrub()

    def content(self, digest: str) -> Content:
        """A large result, by the digest in a recorded call's `content`, or by its first 12 digits."""
        return self._database.read(contents.read, digest)

    def erase(self, digest: str, reason: str = "", *, by: str | None = None) -> int:
        """Erase a large result and its replay copies, and count the calls that had it."""
        count = self._database.write(contents.erase, digest, mask_text(reason), _person(by), durable=True)
        self._database.scrub()
        return count

    def erase_subject(
        self,
        *,
        user: str | None = None,
        tenant: str | None = None,
        session: str | None = None,
        reason: str = "",
        by: str | None = None,
    ) -> int:
        """Erase the content of a user, tenant or session for good, and count the entries that had any.

        Given several names, it erases only what has them all. An unknown subject raises InputError.
        """
        subject = subject_of(user=user, tenant=tenant, session=session)
        return erase_subject(self._database, subject, reason, _person(by))

    def calls(
        self,
        *,
        tool: str | None = None,
        effect: str | None = None,
        run: str | None = None,
        session: str | None = None,
        agent: str | None = None,
        user: str | None = None,
        tenant: str | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        open: bool = False,
        limit: int | None = None,
        project: str | os.PathLike[str] | None = None,
    ) -> Iterator[calls.RecordedCall]:
        """Calls, oldest first. `tool` may hold `*`; `open` keeps those with no end; `limit` the last N."""
        if effect not in (None, *EFFECTS):
            raise InputError(f'effect is "allow", "ask" or "deny", not {effect!r}')
        given = {"tool": tool, "run": run, "session": session, "agent": agent, "user": user, "tenant": tenant}
        times = {"since": since, "until": until}
        filters = {
            **{what: name_of(value, what) for what, value in given.items() if value is not None},
            **{what: instant(value, what) for what, value in times.items() if value is not None},
            "effect": effect,
            "open": open,
            "project": None if project is None else spellings(project),
        }
        return calls.calls(self._database, filters, limit)

    def usage(self, policy: str | os.PathLike[str] = "sayso.toml") -> list[LimitUsage]:
        """Where each of a policy's limits stands now, for each session, tenant or other holder."""
        return self._database.read(standing, load_policy(policy))

    def set_limit(
        self,
        id: str,
        amount: int | float | Decimal | str | None,
        *,
        holder: str | None = None,
        unit: str | None = None,
        policy: str | os.PathLike[str] = "sayso.toml",
        reason: str = "",
        by: str | None = None,
    ) -> LimitUsage:
        """Give one holder an amount of its own. None puts it back on the policy's, with no credit."""
        change = Change(id, holder, unit, reason, _person(by))
        return set_amount(self._database, load_policy(policy), change, amount)

    def credit_limit(
        self,
        id: str,
        amount: int | float | Decimal | str,
        *,
        holder: str | None = None,
        unit: str | None = None,
        policy: str | os.PathLike[str] = "sayso.toml",
        reason: str = "",
        by: str | None = None,
    ) -> LimitUsage:
        """Let one holder use `amount` more, for the limit's current window."""
        change = Change(id, holder, unit, reason, _person(by))
        return give_credit(self._database, load_policy(policy), change, amount)

    def profile(self, *, since: datetime | str | None = None) -> list[ToolProfile]:
        """Each tool's calls, failures, times and peak concurrency."""
        return profile(self._database, 0.0 if since is None else instant(since, "since"))

    def sessions(
        self,
        *,
        status: str | None = None,
        limit: int | None = None,
        project: str | os.PathLike[str] | None = None,
    ) -> list[RecordedSession]:
        """Sessions, also those that only calls have named, the latest last. `limit` keeps the last N."""
        if status not in (None, *sessions.STATUSES):
            raise InputError(f"status is one of {', '.join(sessions.STATUSES)}, not {status!r}")
        folders = None if project is None else spellings(project)
        return self._database.read(sessions.listing, status, calls.at_most(limit), folders)

    def session(self, id: str) -> RecordedSession:
        """One session, with its status and terms, by its id or the first few characters of it."""
        return self._database.read(sessions.get, self._whole_id("session", id))

    def _whole_id(self, kind: str, given: str) -> str:
        return self._database.read(prefixes.complete, kind, name_of(given, kind))

    def messages(self, session: str) -> list[dict[str, Any]]:
        """The `role` and `content` of a session's messages, oldest first."""
        return sessions.messages(self._database, self._whole_id("session", session))

    def observations(self, session: str) -> list[Any]:
        """A session's observations, oldest first."""
        return sessions.observations(self._database, self._whole_id("session", session))

    def events(self, session: str) -> Iterator[dict[str, Any]]:
        """All that happened in a session, in order, as JSON data."""
        return events(self._database, self._whole_id("session", session))

    def in_doubt(self) -> list[StepInDoubt]:
        """The steps of replayable runs that wait for a person, oldest first."""
        return steps.in_doubt(self._database)

    def settle(
        self,
        id: str,
        outcome: Literal["done", "afresh", "failed"],
        result: Any = None,
        *,
        reason: str = "",
        by: str | None = None,
    ) -> StepInDoubt:
        """Say how a step in doubt ended: it is "done" with `result`, must run "afresh", or has "failed"."""
        return settle(self._database, name_of(id, "a step's id"), outcome, result, reason, _person(by))

    def verify(self, checkpoint: str | None = None) -> Verification:
        """Check that no entry was changed, removed or reordered, also against checkpoints, one a line."""
        return verify(self._database, checkpoint)

    def checkpoint(self) -> str:
        """A line to keep elsewhere. With it, `verify` also shows truncation and a full rewrite."""
        return self._database.write(checkpoints.make, durable=True)

    def prune(self, before: datetime | str, *, by: str | None = None) -> int:
        """Remove the entries and snapshots older than a time or an age such as "90d". Count the entries."""
        removed = prune(self._database, instant(before, "before"), _person(by))
        self._database.tidy()
        retention.prune(self._database, instant(before, "before"))
        return removed

    def move(self, url: str, *, by: str | None = None) -> int:
        """Move a SQLite store to an unused PostgreSQL one, halt it, and count the entries moved."""
        return move(self._database, connect(url), _person(by))

    def close(self) -> None:
        """Close the connections. They are opened again if they are needed."""
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _halt_scope(**given: str | None) -> tuple[str, str]:
    chosen = [(scope, name_of(name, scope)) for scope, name in given.items() if name is not None]
    if len(chosen) > 1:
        raise InputError("a halt covers one tenant, agent, session or tool; make a halt for each")
    if given["tool"] is not None:
        check_pattern(given["tool"])
    return chosen[0] if chosen else ("all", "")
