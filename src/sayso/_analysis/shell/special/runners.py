"""Task runners whose operands aren't simply a list of tasks."""

from __future__ import annotations

import re

from sayso._analysis.shell import roles
from sayso._analysis.shell.invocation import Invocation

_TOOLCHAIN = re.compile(r"\+(stable|beta|nightly|\d+\.\d+(\.\d+)?)(-[\w-]+)?")


def make(invocation: Invocation) -> None:
    """Judge make's targets, leaving out numbers, such as the job count in `make -j 4 test`."""
    roles.apply_operands(invocation, [word for word in invocation.options.operands if not word.isdigit()])


def named(invocation: Invocation) -> None:
    """Judge a runner that has a default task and pastes its arguments into shell text.

    The default task could do anything, and so could an argument with a shell operator in it.
    """
    operands = invocation.options.operands
    pasted = [*operands, *(value for _, _, value in invocation.options.flags)]
    if (not operands and invocation.entry.operands) or any(
        char in word for word in pasted for char in ";&$`<>\n"
    ):
        invocation.escalate("script")
    roles.apply_operands(invocation, operands)


def script(invocation: Invocation) -> None:
    """Judge `npm run` and the like. Alone it lists the scripts, and `bun run` also takes a file."""
    operands = invocation.options.operands
    if operands and operands[0].endswith((".js", ".ts", ".mjs", ".cjs", ".jsx", ".tsx", ".sh")):
        invocation.escalate("script")
    roles.apply_operands(invocation, operands)


def gotestsum(invocation: Invocation) -> None:
    """Judge gotestsum as `go test`, to which it passes what follows `--`."""
    if inner := invocation.wrap(["go", "test", *invocation.options.operands], tail=0):
        inner.part.spellings += invocation.part.spellings


def cmake(invocation: Invocation) -> None:
    """Judge cmake, whose `--target` takes all the operands after it as further targets."""
    targets = invocation.options.has("-t", "--target")
    roles.apply_operands(invocation, invocation.options.operands, "task*" if targets else None)


def toolchain(invocation: Invocation) -> None:
    """Judge `cargo +nightly test` as `cargo test`. A toolchain that isn't a release may be any program."""
    if not invocation.arguments or not _TOOLCHAIN.fullmatch(invocation.arguments[0]):
        roles.apply_operands(invocation, invocation.options.operands)
        return
    invocation.part.kind, invocation.part.needs_rule = invocation.least_kind, invocation.least_kind != "read"
    if inner := invocation.wrap([invocation.program, *invocation.arguments[1:]], tail=0):
        inner.part.spellings += invocation.part.spellings


def sessions(invocation: Invocation) -> None:
    """Judge nox, which runs every session, the one that publishes too, unless some are named."""
    if not any(role == "task" for _, role, _ in invocation.options.flags):
        invocation.part.note = "names no session, and so may run them all"
        invocation.escalate("script")
    environments(invocation)


def environments(invocation: Invocation) -> None:
    """Judge tox or nox, which pass what follows `--` to the tests. Any other operand is a subcommand."""
    operands = invocation.options.operands
    if operands and (invocation.options.dashes != 0 or any(word.startswith("-") for word in operands)):
        invocation.escalate("other")
    roles.apply_operands(invocation, operands, "source*")


def targeted(invocation: Invocation) -> None:
    """Judge a runner whose task is named by a flag, after which more tasks may follow."""
    if not any(role == "task" for _, role, _ in invocation.options.flags):
        invocation.escalate("script")
    roles.apply_operands(invocation, invocation.options.operands, "task*")


def go_tool(invocation: Invocation) -> None:
    """Judge `go tool NAME`, which builds and runs the version of the tool that go.mod names."""
    if inner := invocation.wrap([invocation.part.name.rpartition(" ")[2], *invocation.arguments], tail=0):
        inner.escalate("run")
        inner.part.spellings += invocation.part.spellings
