"""Ceilings on the side-effect level of calls. A ceiling can only turn a decision into a denial."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from sayso._model.call import LEVELS, Call
from sayso._model.decision import Decision, Finding, Rule
from sayso._policy.policy import Policy

#: The highest level allowed, where it was set, and a phrase for messages, such as "of the agent x".
Ceiling = tuple[str, str, str]


def of_agents(policy: Policy, agents: Collection[str | None]) -> list[Ceiling]:
    """Return the ceilings that the policy's [[agent]] tables set for these agents."""
    return [
        (agent.ceiling, agent.origin, f"of the agent {agent.name} ({agent.origin})")
        for agent in policy.agents
        if agent.ceiling and agent.name in agents
    ]


def level_of(policy: Policy, call: Call, declared: str | None) -> str | None:
    """Return the higher of the policy's level and the one declared in code, or None if it is unknown."""
    level = policy.level(call)
    if level is None:
        # A command that isn't understood could do anything, whatever level its tool declares.
        return None if policy.level_varies(call) else declared
    return max(level, declared or level, key=LEVELS.index)


def apply(
    policy: Policy,
    call: Call,
    decision: Decision,
    others: Iterable[Ceiling] = (),
    *,
    agents: Collection[str | None] | None = None,
    declared: str | None = None,
) -> Decision:
    """Return the decision, or a denial if the call's level is above the lowest ceiling.

    The ceilings are `others` and those that the policy sets for `agents`, by default the call's own
    agent. `declared` is the level that the tool's code declares.
    """
    ceilings = [*of_agents(policy, [call.scope.agent] if agents is None else agents), *others]
    if not ceilings or decision.effect == "deny":
        return decision
    ceiling, origin, whose = min(ceilings, key=lambda found: LEVELS.index(found[0]))
    level = level_of(policy, call, declared)
    if level is not None and LEVELS.index(level) <= LEVELS.index(ceiling):
        return decision
    if level is not None:
        what = f"This call's side-effect level is {level},"
    elif policy.level_varies(call):
        what = "This command's side effects are not known, which ranks"
    else:
        what = f"The tool {call.tool} declares no side-effect level, which ranks"
    reason = f"{what} above the {ceiling} ceiling {whose}"
    rule = Rule("ceiling", "*", "deny", origin)
    finding = Finding(call.tool, "deny", reason, rule, f"above the {ceiling} ceiling")
    denial = Decision("deny", reason, rule=rule, rules=(rule, *decision.rules), findings=(finding,))
    if not policy.observe:
        return denial
    if decision.observed is not None and decision.observed.effect == "deny":
        return decision
    return decision.replace(reason=f"Observed only: {reason}", observed=denial)
