"""Which of the matching rules wins."""

from __future__ import annotations

from sayso._policy.entries import ALLOW, ASK, DENY, NO_FILE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._policy.entries import Entry

    #: For each file of the chain, the last being the policy's own: whether its precedence is
    #: "specific", the layers that it consists of, and whether it is a preset.
    Layers = list[tuple[bool, frozenset[int], bool]]


def rank(entry: Entry) -> tuple[int, int, str]:
    return entry.rank


def _by_specificity(entry: Entry) -> tuple[int, int, str]:
    return entry.rank[1], entry.rank[0], entry.rank[2]


def winner(entries: list[Entry], layers: Layers) -> Entry:
    if len(entries) == 1:
        return entries[0]
    if not layers[-1][0]:
        return max(entries, key=rank)
    best = max(entries, key=_by_specificity)
    held = [
        entry
        for entry in entries
        if (entry.firm and (best.strictness == ALLOW or entry.layer == NO_FILE))
        or (entry.strictness == DENY and _inherited_deny_holds(entry, entries, layers))
    ]
    return max([best, *held], key=rank)


def _inherited_deny_holds(deny: Entry, entries: list[Entry], layers: Layers) -> bool:
    """Whether any extended file that has this rule would deny by itself."""
    for specific, members, _ in layers[:-1]:
        if deny.layer in members:
            own = [entry for entry in entries if entry.layer in members]
            best = max(own, key=_by_specificity)
            if not specific or best.strictness == DENY or (deny.firm and best.strictness == ALLOW):
                return True
    return False


def asking(entries: list[Entry], layers: Layers) -> list[Entry]:
    """Where an ask has won, all the ask rules that no allow outranks, the most specific first."""
    allowed = [entry.rank[1] for entry in entries if entry.strictness == ALLOW] if layers[-1][0] else []
    bar = max(allowed, default=-1)
    asks = [entry for entry in entries if entry.strictness == ASK and (entry.firm or entry.rank[1] >= bar)]
    return sorted(asks, key=rank, reverse=True)
