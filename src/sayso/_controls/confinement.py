"""Deciding whether a call will be confined, from the policy, the machine and the way in."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from sayso._call.state import CallState
from sayso._call.submission import Question, Wrapping
from sayso._model import bubblewrap
from sayso._model.decision import Decision, Finding, Rule
from sayso._model.folders import daemon_folder, sandbox_folder, trust_folder
from sayso._policy.confinement import UNCONFINED, Needs, asks_to_be_unconfined, needs_of
from sayso._policy.decide import quoted
from sayso._store.sealing import key_file

#: The name of the question about one unconfined run, which no standing approval can answer.
ONE_UNCONFINED_RUN = "sandbox.unconfined"
_IN_DOUBT = "sandbox.doubt"
_REFUSED = Rule("sandbox:refused", "shell", "deny", "built in")
_NO_WRAPPING = Wrapping(obstacle="this tool runs its commands itself; use `guard.shell` or `sayso exec`")


class Plan(NamedTuple):
    """How the sandbox bears on one call.

    needs     What the line needs of the sandbox, if it will be confined.
    assured   Whether it surely will be, so that it can go without a prompt.
    question  A reason to ask whatever the rules say.
    refusal   A reason to deny it.
    remark    Why it asks although the policy has a sandbox.
    """

    needs: Needs | None = None
    assured: bool = False
    question: Question | None = None
    refusal: str | None = None
    remark: str | None = None


_UNAFFECTED = Plan()


def protected_files(state: CallState) -> Iterator[str]:
    """The files that no call may touch. The policy reads this only for a call that names a path."""
    yield from state.database.files
    yield key_file()
    yield daemon_folder()
    yield trust_folder()
    yield sandbox_folder()
    yield from state.options.protected


def plan(state: CallState) -> Plan:
    policy, call = state.policy, state.call
    if not policy.sandbox.enabled or policy.observe or not policy.level_varies(call):
        return _UNAFFECTED
    try:
        needs = needs_of(policy.subjects(call))
    except Exception:
        return _UNAFFECTED  # The policy meets the same fault, and denies the call.
    wants_out = asks_to_be_unconfined(call.args.get("command"))
    if not (needs.code or needs.views_processes or wants_out):
        return _UNAFFECTED
    wrapping = state.options.wrapping or _NO_WRAPPING
    if obstacle := wrapping.obstacle or bubblewrap.obstacle(call.workspace or policy.root):
        if needs.code and policy.sandbox.required:
            return Plan(refusal=f"The policy requires that {quoted(needs.code)} be confined, but {obstacle}")
        return Plan(remark=obstacle if needs.code and state.options.wrapping else None)
    if wants_out:
        reason = "The command asks to run outside the sandbox, with your files, credentials and network"
        return Plan(question=Question(ONE_UNCONFINED_RUN, reason))
    if needs.code and needs.outside:
        return Plan(
            refusal=f"{quoted(needs.code)} must run in the sandbox, and {quoted(needs.outside)} can't, "
            "since it needs credentials, Docker or this machine's own settings. Split the line, and run "
            f"each as a command of its own. If they can't be parted, make `{UNCONFINED}` the first line, "
            "and a person will be asked"
        )
    if not needs.belongs_inside:
        return _UNAFFECTED
    return Plan(needs, assured=wrapping.doubt is None, remark=wrapping.doubt)


def question_in_doubt(state: CallState, plan: Plan, decision: Decision) -> Question | None:
    """A line that may slip out of the sandbox goes to a person, and not to a host's own rules."""
    if plan.needs is None or plan.assured or not plan.needs.code:
        return None
    if decision.effect != "ask" and not state.policy.sandbox.required:
        return None
    return Question(_IN_DOUBT, f"{quoted(plan.needs.code)} runs code that sayso can't read")


def apply(plan: Plan, decision: Decision) -> Decision:
    """Add to the policy's decision what only the plan knows."""
    if plan is _UNAFFECTED or decision.effect == "deny":
        return decision
    if plan.refusal:
        finding = Finding("the line", "deny", plan.refusal, _REFUSED, "sandbox")
        findings = (finding, *decision.findings)
        return Decision("deny", plan.refusal, rule=_REFUSED, rules=(_REFUSED,), findings=findings)
    if plan.remark and decision.effect == "ask":
        decision = decision.replace(reason=f"{decision.reason}. The sandbox can't stand in: {plan.remark}")
    return decision.replace(confined=plan.needs is not None)
