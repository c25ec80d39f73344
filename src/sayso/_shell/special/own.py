"""sayso's own command line. All that doesn't plainly only read controls sayso."""

from __future__ import annotations

from sayso._shell import roles

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._shell.invocation import Invocation


def reading(call: Invocation) -> None:
    """A subcommand that only reads, unless a flag that isn't listed changes that."""
    if call.options.strange or call.options.loose:
        call.become("govern")
    roles.apply_operands(call, call.options.operands)
