"""What `suggest` says of the calls that unattended runs were refused."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from sayso._history.past_calls import PastCall, decide_enforced
from sayso._model.text import counted, shorten
from sayso._policy.policy import Policy
from sayso._policy.prompt import remedies

_MOST_LINES = 40


def wanted(policy: Policy, refused: Iterable[PastCall]) -> list[str]:
    """Return lines with a pattern for each part that still asks, the most wanted first.

    They are never applied as suggestions are, since only the agent has spoken for them.
    """
    counts = Counter[str]()
    for past in refused:
        decision = decide_enforced(policy, past.call)
        if decision.effect == "ask":
            parts = [finding.subject for finding in decision.findings if finding.effect == "ask"]
            found = remedies(policy, past.call, parts)
            counts.update(
                {
                    remedy.pattern
                    if (remedy := found.get(part))
                    else f"{shorten(part, 100)} (no narrow rule)"
                    for part in parts
                }
            )
    if not counts:
        return []
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    lines = [f"{counted(count, 'call')}: {text}" for text, count in ranked[:_MOST_LINES]]
    more = [f"And {len(ranked) - _MOST_LINES:,} more."] if ranked[_MOST_LINES:] else []
    return [
        "Unattended runs were refused these. To let one through, give it to `sayso allow`.",
        *lines,
        *more,
    ]
