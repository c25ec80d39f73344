"""The rules for `sayso allow --last`: those that would have spared a project its latest prompt."""

from __future__ import annotations

import os
from pathlib import Path

from sayso._analysis.resolve_path import main_worktree
from sayso._history.narrowest_rule import Terms
from sayso._history.past_calls import StoredCalls, decide_enforced, is_masked
from sayso._history.tool_conditions import terms_for_tool
from sayso._model.call import Call
from sayso._model.errors import InputError
from sayso._policy import prompt
from sayso._policy.decide import quoted
from sayso._policy.policy import Policy


def last_that_asked(record: StoredCalls, root: str) -> Call:
    """Return the latest call that asked in this project or its worktrees, or in no folder at all."""
    project = main_worktree(os.path.realpath(root))
    for past in record.latest_asks():
        folder = past.call.workspace or past.call.cwd
        if folder is None or Path(main_worktree(os.path.realpath(folder))).is_relative_to(project):
            return past.call
    raise InputError(f"no call in {root} has asked lately; if the hook has its own store, give --store")


def rules_for(policy: Policy, call: Call) -> list[Terms]:
    """Return a narrow rule for each part that still asks. Raises InputError if one has none."""
    decision = decide_enforced(policy, call)
    if decision.effect == "deny":
        raise InputError(f"that call is denied now: {decision.reason}")
    parts = [finding.subject for finding in decision.findings if finding.effect == "ask"]
    rules: list[Terms] = []
    for part, remedy in prompt.remedies(policy, call, parts).items():
        if remedy and remedy.exact:
            rule: Terms | None = {"match": remedy.pattern}
        else:
            is_tool = remedy is not None and part == call.tool
            rule = terms_for_tool(call.tool, [dict(call.args)], allow=True) if is_tool else None
        if rule is None or is_masked(rule):
            wider = f"; a wider one, to give as PATTERN, is {quoted(remedy.pattern)}" if remedy else ""
            raise InputError(f"nothing was added, since no narrow rule would allow {quoted(part)}{wider}")
        if rule not in rules:
            rules.append(rule)
    return rules
