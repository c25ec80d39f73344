"""Ceilings on the side-effect level of calls. A ceiling can only turn a decision into a denial."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from sayso._model.call import LEVELS, Call
from sayso._model.decision import Decision, Finding, Rule
from sayso._policy.policy import Policy

#: A level, where it was set, and the words that say whose it is.
Ceiling = tuple[str, str, str]


def of_agents(policy: Policy, agents: Collection[str | None]) -> list[Ceiling]:
    return [
        (table["ceiling"], table["origin"], f"of the agent {table['name']} ({table['origin']})")
        for table in policy.sections["agent"]
        if table["ceiling"] and table["name"] in agents
    ]


def level_of(policy: Policy, call: Call, declared: str | None) -> str | None:
    """The higher of the policy's level and the one declared in code. None ranks above all."""
    level = policy.level(call)
    if level is None:
        # What code declares can't vouch for a command that isn't understood.
        return None if policy.level_varies(call) else declared
    return max(level, declared or level, key=LEVELS.index)


def hold(
    policy: Policy, call: Call, decision: Decision, ceilings: list[Ceiling], declared: str | None = None
) -> Decision:
    """`apply`, for a caller whose `ceilings` already include those of the agents."""
    return apply(policy, call, decision, ceilings, agents=(), declared=declared)


def apply(
    policy: Policy,
    call: Call,
    decision: Decision,
    others: Iterable[Ceiling] = (),
    *,
    agents: Collection[str | None] | None = None,
    declared: str | None = None,
) -> Decision:
    """The decision, or a denial if the call's level is above the lowest ceiling.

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
