"""Putting a call to the policy, with all that the policy can't know by itself."""

from __future__ import annotations

from sayso._call.state import Rejudge
from sayso._controls import after, ceiling
from sayso._controls.checks import screen_input
from sayso._model.decision import STRICTNESS, Decision, Rule
from sayso._model.errors import Denied, StoreError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from sayso._call.state import Flight, Next


async def decide(flight: Flight, next: Next) -> Any:
    while True:
        decision, fault = await judge(flight)
        flight.decision = decision
        flight.tell("decision")
        if decision.effect == "deny":
            raise Denied(decision.reason, decision) from fault
        try:
            return await next(flight)
        except Rejudge:
            flight.policy = await flight.io.run(flight.settings.policy, True)
            # The caller's objects may have changed during a wait.
            flight.change(flight.call.replace())
            flight.approver = None
            await screen_input(flight)


async def judge(flight: Flight, *, store: bool = True) -> tuple[Decision, Exception | None]:
    """The decision, and the error of a Python rule that failed. Without `store`, there is no history."""
    policy = flight.policy
    flight.encoded()
    extra, fault = await _python_rules(flight) if flight.settings.rules else ([], None)
    if policy.after and store:
        try:
            flight.seen = await flight.io.run(flight.database.read, after.seen, flight)
        except StoreError:
            if not policy.observe:
                raise
    now = flight.database.clock and flight.database.clock()

    def ask_policy(granted: tuple[tuple[str, str, str], ...]) -> Decision:
        return policy.decide(
            flight.call,
            seen=flight.seen,
            extra=extra,
            granted=granted,
            protected=flight.settings.protected_files(),
            now=now,
        )

    decision = ask_policy(())
    if decision.effect == "ask" and store:
        from sayso._controls.approval import standing_answers

        granted, by = await flight.io.run(standing_answers, flight, decision)
        if granted:
            decision = ask_policy(granted)
            flight.approver = by if decision.effect == "allow" else None
    if fault is not None and decision.effect == "deny":
        decision = decision.replace(rule=extra[-1][0], reason=extra[-1][1])
    return ceiling.hold(flight, decision), fault


async def _python_rules(flight: Flight) -> tuple[list[tuple[Rule, str]], Exception | None]:
    said = []
    for function in flight.settings.rules:
        name = _name(function)
        try:
            answer = await flight.io.call(function, flight.call)
            if isinstance(answer, str) and answer in STRICTNESS:
                answer = Decision(answer)  # type: ignore[arg-type]
            if not isinstance(answer, Decision | None):
                raise TypeError(
                    f'a rule returns "allow", "ask", "deny", a Decision or None, not {answer!r:.60}'
                )
        except Exception as error:
            # As specific as can be, so that no precedence lets an allow past a broken rule.
            broken = Rule(f"python:{name}", "*", "deny", f"function {name}", 2**31)
            said.append((broken, f"Policy error: the rule {name} raised {type(error).__name__}: {error}"))
            return said, error
        if answer is not None:
            # Where the most specific rule wins, a function's allow ranks as the tool's exact name.
            rank = 1000 + len(flight.call.tool) if answer.effect == "allow" else 2**30
            rule = Rule(f"python:{name}", flight.call.tool, answer.effect, f"function {name}", rank)
            said.append((rule, answer.reason or f"The rule {name} says {answer.effect}"))
    return said, None


def _name(function: Callable[..., Any]) -> str:
    return getattr(function, "__qualname__", type(function).__qualname__)
