"""Task runners whose defaults need care."""

from __future__ import annotations

from sayso._analysis.shell import roles

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._analysis.shell.invocation import Invocation


def make(call: Invocation) -> None:
    """`make -j 4 test` has a count among its targets."""
    roles.apply_operands(call, [word for word in call.options.operands if not word.isdigit()])


def named(call: Invocation) -> None:
    """With no task named, one runs whose name says nothing. Arguments are pasted into shell text."""
    operands = call.options.operands
    pasted = [*operands, *(value for _, _, value in call.options.flags)]
    if (not operands and call.entry.operands) or any(char in word for word in pasted for char in ";&$`<>\n"):
        call.become("script")
    roles.apply_operands(call, operands)


def script(call: Invocation) -> None:
    """`npm run` alone lists the scripts, and `bun run` also takes a file."""
    operands = call.options.operands
    if operands and operands[0].endswith((".js", ".ts", ".mjs", ".cjs", ".jsx", ".tsx", ".sh")):
        call.become("script")
    roles.apply_operands(call, operands)


def gotestsum(call: Invocation) -> None:
    """What follows `--` goes to `go test`."""
    if inner := call.wrap(["go", "test", *call.options.operands], tail=0):
        inner.part.spellings += call.part.spellings


def toolchain(call: Invocation) -> None:
    """`cargo +nightly test` is `cargo test`."""
    call.part.kind, call.part.needs_rule = call.floor, call.floor != "read"
    if inner := call.wrap([call.program, *call.arguments], tail=0):
        inner.part.spellings += call.part.spellings


def environments(call: Invocation) -> None:
    """tox and nox hand what follows `--` to the tests. Any other operand is a subcommand."""
    operands = call.options.operands
    if operands and (call.options.dashes != 0 or any(word.startswith("-") for word in operands)):
        call.become("other")
    roles.apply_operands(call, operands, "source*")


def targeted(call: Invocation) -> None:
    """A flag names the task, and further tasks may follow it."""
    if not any(role == "task" for _, role, _ in call.options.flags):
        call.become("script")
    roles.apply_operands(call, call.options.operands, "task*")


def go_tool(call: Invocation) -> None:
    """`go tool staticcheck` builds the version that go.mod names, and runs it."""
    if inner := call.wrap([call.part.name.rpartition(" ")[2], *call.arguments], tail=0):
        inner.become("run")
        inner.part.spellings += call.part.spellings
