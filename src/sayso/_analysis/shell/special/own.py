"""sayso's own command line. All that doesn't plainly only read controls sayso."""

from __future__ import annotations

from sayso._analysis.shell import roles
from sayso._analysis.shell.values import HOLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._analysis.shell.invocation import Invocation


def reading(call: Invocation) -> None:
    """A subcommand that only reads, unless a flag that isn't listed changes that."""
    if call.options.strange or call.options.loose:
        call.become("govern")
    if any("://" in store or HOLE in store for store in call.options.values("--store")):
        call.become("network")
    roles.apply_operands(call, call.options.operands)


def governing(call: Invocation) -> None:
    """Any other subcommand, which only reads when all that it is asked for is its help."""
    *names, last = call.arguments or [""]
    if last in ("-h", "--help") and len(names) < 2 and all(map(str.isalpha, names)):
        call.part.kind, call.part.level = call.floor, "read_only"
