"""sayso's own command line. Anything that doesn't clearly only read counts as controlling sayso."""

from __future__ import annotations

from sayso._analysis.shell import roles
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.values import HOLE


def reading(invocation: Invocation) -> None:
    """Judge a subcommand that only reads, unless it is given a flag that isn't listed."""
    if invocation.options.unlisted_flag or invocation.options.possible_flags:
        invocation.escalate("govern")
    if any("://" in store or HOLE in store for store in invocation.options.values("--store")):
        invocation.escalate("network")
    roles.apply_operands(invocation, invocation.options.operands)


def governing(invocation: Invocation) -> None:
    """Judge any other subcommand. It controls sayso, unless it is only asked for its help."""
    *names, last = invocation.arguments or [""]
    if last in ("-h", "--help") and len(names) < 2 and all(map(str.isalpha, names)):
        invocation.part.kind, invocation.part.level = invocation.least_kind, "read_only"
