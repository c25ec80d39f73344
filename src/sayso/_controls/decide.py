"""Putting a call to the policy, with what the policy can't know by itself.

That is the user's Python rules, masks that would be written back, the session's history, standing approvals
and the run's ceilings. Every decision is made by `judge`, whether the call is real or a dry run.
"""

from __future__ import annotations

from msgspec.structs import replace

from sayso._analysis.shell.routines.session import NEW_SESSION
from sayso._call.state import CallState
from sayso._call.store_failure import go_on_if_observing
from sayso._call.submission import Question
from sayso._controls import after, ceiling, confinement, events, session_history, write_back
from sayso._controls.approval import standing
from sayso._controls.origins import lookup as origins
from sayso._model.decision import STRICTNESS, Decision, Rule
from sayso._model.errors import Denied
from sayso._policy import host_default

#: Where the most specific rule wins, a function's ask or deny outranks every pattern, and a function that
#: has failed outranks even those.
_FUNCTION_RANK, _FAILURE_RANK = 2**30, 2**31


async def decide(state: CallState) -> None:
    """Judge the call, and raise Denied unless it is allowed or asks."""
    decision, fault = await judge(state)
    state.decision = decision
    await origins.note_doubts(state)
    events.tell(state, "decision")
    if decision.effect == "deny":
        raise Denied(decision.reason, decision) from fault


async def judge(state: CallState, *, store: bool = True) -> tuple[Decision, Exception | None]:
    """The decision, and the error of a Python rule that failed. Without `store`, the store isn't read."""
    policy = state.policy
    # Fix the arguments before any function of the user's sees them. What can't be recorded is refused here.
    state.arguments.encoded()
    said, fault = await _ask_functions(state)
    said = await write_back.objections(state) + said
    if policy.after and store:
        with go_on_if_observing(policy):
            state.after_seen = await state.io.run(state.database.read, after.seen, state)
    await origins.look_up(state, store)
    inner = [state.call.replace(tool="shell", args={"command": it}) for it in state.options.commands]
    session = NEW_SESSION
    if store and any(map(policy.needs_session, (state.call, *inner))):
        with go_on_if_observing(policy):
            session = await state.io.run(state.database.read, session_history.read, state)
    now = state.database.clock and state.database.clock()
    plan = confinement.plan(state)
    state.needs = plan.needs
    if plan.question:
        said = [_question(state, plan.question), *said]

    confined = replace(session, confined=True) if plan.assured else session

    def ask_policy(granted: tuple[tuple[str, str, str], ...]) -> Decision:
        seen = state.after_seen
        decision = policy.decide(
            state.call,
            seen=seen,
            extra=said,
            granted=granted,
            protected=confinement.protected_files(state),
            now=now,
            sightings=state.origins.sightings,
            session=confined,
        )
        for command in inner:
            protected = confinement.protected_files(state)
            own = policy.decide(
                command, seen=seen, granted=granted, protected=protected, now=now, session=session
            )
            decision = _stricter(decision, own)
        return decision

    decision = ask_policy(())
    if doubt := confinement.question_in_doubt(state, plan, decision):
        said = [_question(state, doubt), *said]
        decision = ask_policy(())
    if decision.effect == "ask" and store:
        granted, by = await state.io.run(standing.that_apply, state, decision)
        if granted:
            decision = ask_policy(granted)
            state.approval.approver = by if decision.effect == "allow" else None
    if fault is not None and decision.effect == "deny":
        decision = decision.replace(rule=said[-1][0], reason=said[-1][1])
    return ceiling.apply(state, confinement.apply(plan, decision)), fault


def _stricter(first: Decision, second: Decision) -> Decision:
    """Join the decisions on two parts of one call. If both ask, an approval must answer both."""
    strictest = max(first, second, key=lambda it: (STRICTNESS[it.effect], it.observed is not None))
    asking = host_default.distinct((*first.asking, *second.asking)) if strictest.effect == "ask" else ()
    return strictest.replace(findings=(*first.findings, *second.findings), asking=asking)


async def _ask_functions(state: CallState) -> tuple[list[tuple[Rule, str]], Exception | None]:
    """What the user's Python rules and the way in's own questions say, each as a rule and a reason."""
    said: list[tuple[Rule, str]] = []
    tool = state.call.tool
    for function in state.settings.rules:
        # Standing approvals are stored under this name.
        name = getattr(function, "__qualname__", type(function).__qualname__)
        try:
            answer = await state.io.call(function, state.call)
            if isinstance(answer, str) and answer in STRICTNESS:
                answer = Decision(answer)  # type: ignore[arg-type]
            if not isinstance(answer, Decision | None):
                raise TypeError(
                    f'a rule returns "allow", "ask", "deny", a Decision or None, not {answer!r:.60}'
                )
            restrictions = _restrictions(answer)
        except Exception as error:
            broken = Rule(f"python:{name}", "*", "deny", f"function {name}", _FAILURE_RANK)
            said.append((broken, f"Policy error: the rule {name} raised {type(error).__name__}: {error}"))
            return said, error
        if answer is not None:
            rule, reason = _as_rule(name, tool, answer)
            for approvers, self_approve, always in restrictions:
                restricted = rule.replace(approvers=approvers, self_approve=self_approve, always=always)
                said.append((_with_own_id(restricted, said), reason))
    said += [_question(state, question) for question in state.options.questions]
    return said, None


def _question(state: CallState, question: Question) -> tuple[Rule, str]:
    return _as_rule(question.name, state.call.tool, Decision("ask", question.reason))


def _restrictions(answer: Decision | None) -> list[tuple[tuple[str, ...], bool, bool]]:
    """The `approvers`, `self_approve` and `always` of each rule that asks. All of them hold."""
    found = []
    if answer is not None and answer.effect == "ask":
        asking = answer.asking or [rule for rule in answer.rules if rule.effect == "ask"]
        for rule in filter(None, (answer.rule, *asking)):
            approvers = tuple(rule.approvers)
            if isinstance(rule.approvers, str) or not all(isinstance(name, str) for name in approvers):
                raise TypeError(f"approvers is a list of names, not {rule.approvers!r:.60}")
            for key, value in (("self_approve", rule.self_approve), ("always", rule.always)):
                if not isinstance(value, bool):
                    raise TypeError(f"{key} is True or False, not {value!r:.60}")
            found.append((approvers, rule.self_approve, rule.always))
    return list(dict.fromkeys(found)) or [((), True, True)]


def _with_own_id(rule: Rule, said: list[tuple[Rule, str]]) -> Rule:
    """Of the rules with one id, only the first asks. So one that names other approvers needs another id."""
    if all(other == rule for other, _ in said if other.id == rule.id and other.effect == rule.effect):
        return rule
    return rule.replace(id=f"{rule.id}#{len(said)}")


def _as_rule(name: str, tool: str, answer: Decision) -> tuple[Rule, str]:
    # A function's allow ranks as the tool's exact name does.
    rank = 1000 + len(tool) if answer.effect == "allow" else _FUNCTION_RANK
    rule = Rule(f"python:{name}", tool, answer.effect, f"function {name}", rank)
    return rule, answer.reason or f"The rule {name} says {answer.effect}"
