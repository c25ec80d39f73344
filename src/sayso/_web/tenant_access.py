"""The store, as one token may see and change it. Routes reach the store only through this module.

A token with a tenant sees and changes only that tenant's things. Tenants share the names of agents, sessions
and tools, so such a token can't halt by those names or lower an agent's ceiling.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from typing import Any, Literal, Protocol

from sayso._api.access_tokens import Token
from sayso._api.console_queries import CallCounts
from sayso._api.records import (
    Amount,
    Change,
    Correction,
    Halt,
    LimitUsage,
    RecordedCall,
    Request,
    StandingApproval,
    StepInDoubt,
    credit_limit,
    set_limit,
)
from sayso._gateway import Policy
from sayso._model.errors import InputError, NotAllowed
from sayso._model.text import name_of
from sayso._model.up_to import UpTo
from sayso._web.background import Spend, Verdict
from sayso._web.console import Console
from sayso._web.problem import Problem, forbidden, not_found
from sayso._web.record_access import FILTERS, RecordAccess, checked_filters

HALT_SCOPES = ("all", "tenant", "agent", "session", "tool")


class _Scoped(Protocol):
    @property
    def tenant(self) -> str | None: ...


class TenantAccess:
    """One request's view of the store. Another tenant's things look as if they did not exist."""

    def __init__(self, console: Console, token: Token) -> None:
        self._console, self._store, self._queries = console, console.store, console.queries
        self._token = token
        self._tenant = token.tenant
        #: Whether something that was read came from summaries that are still being made.
        self.is_behind = False
        self.record = RecordAccess(console, token, self._catch_up)

    def _can_see(self, thing: _Scoped) -> bool:
        return self._tenant in (None, thing.tenant)

    def _refuse_tenant_token(self, what: str) -> None:
        if self._tenant is not None:
            raise forbidden(f"a tenant's token can't {what}, since that would reach other tenants")

    def _catch_up(self) -> bool:
        """Update the record's summaries if that is quick, and say whether they are up to date."""
        self.is_behind = not self._console.indexer.catch_up()
        return not self.is_behind

    def _is_own(self, thing: Request | RecordedCall) -> bool:
        """Whether the token may see this. An agent's token sees only its own agent's and user's calls."""
        token = self._token
        if token.kind != "agent":
            return self._can_see(thing)
        same = (thing.tenant, thing.user) == (token.tenant, token.user)
        return same and thing.agent == (token.agent or token.name)

    def pending(self) -> list[Request]:
        return [request for request in self._store.pending() if self._can_see(request)]

    def request(self, id: str) -> Request:
        try:
            request = self._store.request(id)
        except InputError:
            raise not_found("request") from None
        if request.id != id or not self._is_own(request):
            raise not_found("request")
        return request

    def approve(self, id: str, always: Any, pattern: str | None, up_to: UpTo | None = None) -> Request:
        who = self._token
        try:
            found = self.request(id).id
            return self._store.approve(
                found, by=who.user, roles=who.roles, always=always, pattern=pattern, up_to=up_to
            )
        except NotAllowed as error:
            raise self._not_answered(id, error) from None

    def reject(self, id: str, reason: str) -> Request:
        who = self._token
        try:
            return self._store.reject(self.request(id).id, reason, by=who.user, roles=who.roles)
        except NotAllowed as error:
            raise self._not_answered(id, error) from None

    def _not_answered(self, id: str, error: NotAllowed) -> Problem:
        if self.request(id).status == "pending":
            return forbidden(str(error))
        return Problem(409, "already_decided", str(error))

    def in_doubt(self) -> list[StepInDoubt]:
        return [step for step in self._store.in_doubt() if self._tenant is None or self.find(step.call)]

    def settle(self, call: str, outcome: Any, result: Any, reason: str) -> None:
        self._store.settle(self.call(call).id, outcome, result, reason=reason, by=self._token.user)

    def find(self, id: str) -> RecordedCall | None:
        found = self._queries.call(name_of(id, "a call's id"))
        return found if found is not None and self._is_own(found) else None

    def call(self, id: str) -> RecordedCall:
        call = self.find(id)
        if call is None:
            raise not_found("call")
        return call

    def search(
        self, given: Mapping[str, str], before: int, size: int
    ) -> tuple[list[RecordedCall], int | None]:
        """Calls as they were recorded, with each try by itself. `record.search` finds stories."""
        filters = {"tenant": self._tenant, **checked_filters(given, FILTERS, self._tenant)}
        return self._queries.search(filters, before, size, self._catch_up())

    def over_time(self, since: float) -> list[CallCounts]:
        self._catch_up()
        return self._queries.over_time(self._tenant, since)

    def spend(self) -> Spend | Literal["no policy", "counting"]:
        """Where the limits stand, or why that is not known. A tenant sees only its own usage."""
        if (policy := self._console.policy()) is None:
            return "no policy"
        spend = self._console.spend_counter.latest(policy)
        if spend is None or self._tenant is None:
            return spend or "counting"

        def own(any_row: LimitUsage, rows: Mapping[str | None, LimitUsage]) -> LimitUsage:
            nothing, amount = Decimal(0), any_row.policy_amount
            unused = any_row.replace(
                key=self._tenant, used=nothing, amount=amount, credit=nothing, unpriced=[]
            )
            return rows.get(self._tenant) or unused

        return spend._replace(limits=[[own(*limit)] for limit in spend.tenants], tenants=[])

    def set_limit(
        self, id: str, amount: Amount | None, holder: str | None, unit: str | None = None, reason: str = ""
    ) -> LimitUsage:
        with self._changing_limit(id) as policy:
            return set_limit(self._store, policy, Change(id, holder, unit, reason, self._token.user), amount)

    def credit_limit(
        self, id: str, amount: Amount, holder: str | None, unit: str | None = None, reason: str = ""
    ) -> LimitUsage:
        with self._changing_limit(id) as policy:
            change = Change(id, holder, unit, reason, self._token.user)
            return credit_limit(self._store, policy, change, amount)

    @contextmanager
    def _changing_limit(self, id: str) -> Iterator[Policy]:
        if self._tenant is not None:
            raise forbidden("a tenant's token can't change a limit, not even the tenant's own")
        policy = self._console.policy()
        if policy is None or all(limit.id != id for limit in policy.limits):
            raise not_found("limit")
        try:
            yield policy
        except NotAllowed as error:
            raise forbidden(str(error)) from None

    def policy_fault(self) -> str | None:
        """The error in the policy file, if an edit broke it and an older version is still in force."""
        watched = self._console.watched
        if watched is None or self._tenant is not None:
            return None
        watched.current()
        return None if watched.error is None else str(watched.error)

    def standing(self) -> list[StandingApproval]:
        return [approval for approval in self._store.standing() if self._can_see(approval)]

    def revoke(self, id: str) -> StandingApproval:
        found = next((approval for approval in self.standing() if approval.id == id), None)
        if found is None:
            raise not_found("standing approval")
        self._store.revoke(id, by=self._token.user)
        return found

    def corrections(self, size: int) -> list[Correction]:
        """The latest `size` corrections, newest first."""
        if self._tenant is None:
            return self._store.corrections(limit=size)[::-1]
        found = [it for it in self._store.corrections() if it.metadata.get("tenant") == self._tenant]
        return found[::-1][:size]

    def correct(self, call: str, reason: str, scope: str) -> Correction:
        found = self.call(call)
        if scope != "this_run":
            self._refuse_tenant_token("lower an agent's ceiling")
        metadata = {} if found.tenant is None else {"tenant": found.tenant}
        by = self._token.user
        return self._store.correct(found.id, reason=reason, scope=scope, applied_by=by, metadata=metadata)

    def lift(self, id: str) -> None:
        self._refuse_tenant_token("lift a correction")
        self._store.lift(id, by=self._token.user)

    def halts(self) -> list[Halt]:
        """The halts in force. A tenant sees those that can stop it, and the reason of only its own."""
        halts = self._store.halts()
        if self._tenant is None:
            return halts
        return [
            halt if self._names_own_tenant(halt.scope, halt.name) else halt.replace(reason="")
            for halt in halts
            if self._stops_own_tenant(halt)
        ]

    def _stops_own_tenant(self, halt: Halt) -> bool:
        if halt.scope not in ("agent", "session"):
            return halt.scope != "tenant" or halt.name == self._tenant
        if halt.scope == "agent":
            agents = (it for it in self._store.tokens() if it.kind == "agent" and self._can_see(it))
            if any((it.agent or it.name) == halt.name for it in agents):
                return True
        return self.is_used(halt.scope, halt.name or "")

    def is_used(self, scope: str, name: str) -> bool:
        """Whether a call that this token can see has had this agent, tenant, session or tool."""
        self._catch_up()
        return self._console.inbox.is_used(scope, name, self._tenant)

    def whole_name(self, scope: str, name: str) -> tuple[str, str | None]:
        """The name to halt, with a session's id completed, and a doubt if no call has used it."""
        if not self._halt_arguments(scope, name) or self._tenant is not None:
            return name, None
        queries, name = self._console.inbox, name_of(name, scope)
        name = queries.whole_session_id(name) if scope == "session" else name
        if self.is_used(scope, name):
            return name, None
        meant = queries.likely_meant(scope, name)
        suggestion = f" (did you mean `{meant}`?)" if meant else ""
        return name, f"no recorded call has the {scope} `{name}`{suggestion}"

    def _names_own_tenant(self, scope: str, name: str | None) -> bool:
        return (scope, name) == ("tenant", self._tenant)

    def may_resume(self, halt: Halt) -> bool:
        """A tenant may lift a halt that its own approvers made, but not one that the operator made."""
        if self._tenant is None:
            return True
        people = (it.user for it in self._store.tokens() if self._can_see(it) and it.kind == "approver")
        return self._names_own_tenant(halt.scope, halt.name) and halt.by in people

    def _halt_arguments(self, scope: str, name: str) -> dict[str, str]:
        """Check that the token may halt or resume this, and return the Store's arguments for it."""
        if scope not in HALT_SCOPES:
            raise InputError(f"scope is one of {', '.join(HALT_SCOPES)}, not {scope[:40]!r}")
        if scope == "all" and name:
            raise InputError("a halt of everything takes no name; choose what the name is of")
        if not self._names_own_tenant(scope, name):
            self._refuse_tenant_token("halt or resume anything but the tenant itself")
        if any((it.scope, it.name) == (scope, name) and not self.may_resume(it) for it in self.halts()):
            raise forbidden("this tenant was halted by the operator, and only they can change that")
        return {} if scope == "all" else {scope: name}

    def halt(self, scope: str, name: str, reason: str) -> None:
        self._store.halt(reason, **self._halt_arguments(scope, name), by=self._token.user)

    def resume(self, scope: str, name: str) -> bool:
        return self._store.resume(**self._halt_arguments(scope, name), by=self._token.user)

    def verdict(self) -> tuple[Verdict | None, bool]:
        """The last verdict, and whether a check is running. A tenant learns only whether it was sound."""
        verifier = self._console.verifier
        verifier.refresh()
        running, verdict = verifier.is_running, verifier.verdict
        if verdict is not None and self._tenant is not None:
            verdict = verdict._replace(entries=0, problem=None)
        return verdict, running

    def verify(self) -> None:
        self._refuse_tenant_token("start a check of the whole record")
        self._console.verifier.start()
