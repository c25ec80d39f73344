"""The git subcommands whose effect depends on their operands, or whose output later commands use."""

from __future__ import annotations

import os

from sayso._analysis.resolve_path import may_exist
from sayso._analysis.shell import roles
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.revisions import prints_contents, top_level
from sayso._analysis.shell.special.push import Checkout
from sayso._analysis.shell.state import Outcome
from sayso._analysis.shell.values import HOLE, UNSEEN, Content, Origin
from sayso._analysis.shell.variables import may_skip_hooks

#: Flags of `git log` that choose commits and add nothing to what is printed of each.
_CHOOSING = ("--format", "--pretty", "-n", "--all", "--reverse", "--grep", "--author", "--no-merges")


def git(invocation: Invocation) -> None:
    """Judge a subcommand whose entry describes its operands."""
    roles.apply_operands(invocation, invocation.options.operands)
    _finish(invocation)


def _finish(invocation: Invocation) -> None:
    """Count a possible change of branch or settings, and distrust a folder that may have its own settings."""
    part = invocation.part
    if part.kind not in ("read", "commit") and not _keeps_branch(invocation):
        invocation.context.git_changes += 1
    if part.cwd is None or in_bare_layout(part.cwd):
        invocation.escalate("other")


def in_bare_layout(cwd: str) -> bool:
    """Say whether `cwd` is in what looks like a bare repository, whose settings could name commands."""
    folder = cwd if os.access(cwd + "/.git/HEAD", os.F_OK) else os.path.realpath(cwd)
    while folder and not os.access(folder + "/.git/HEAD", os.F_OK):
        if os.path.isfile(folder + "/HEAD") and "/.git/" not in folder + "/":
            return True
        folder = folder.rpartition("/")[0]
    return False


def _keeps_branch(invocation: Invocation) -> bool:
    name, operands = invocation.part.name.split()[1:2], invocation.options.operands
    if name == ["rebase"]:
        return len(operands) < 2 and "--root" not in invocation.arguments
    return not invocation.context.lists("git")["staying"].isdisjoint(name) and "branch" not in operands


def log(invocation: Invocation) -> None:
    found = invocation.options
    for value in found.values("-L"):
        invocation.access("read", value.rpartition(":")[2])
    formats = found.values("--format", "--pretty")
    only_hashes = (
        invocation.part.name == "git log" and formats and formats[-1].removeprefix("format:") in ("%H", "%h")
    )
    if only_hashes and not found.unlisted_flag and all(flag in _CHOOSING for flag, _, _ in found.flags):
        invocation.output = Origin(Content.TOKEN)
    git(invocation)


def diff(invocation: Invocation) -> None:
    git(invocation)
    if invocation.options.has("--name-only") and not prints_contents(invocation):
        named = [word for word in invocation.options.operands if HOLE not in word]
        invocation.output = Origin(Content.NAMES, (invocation.part.cwd or UNSEEN, *named), abridged=True)


def rev_parse(invocation: Invocation) -> None:
    if invocation.arguments == ["--show-toplevel"]:
        invocation.output = Origin(Content.TEXT, exact=top_level(invocation.part.cwd))
    elif invocation.arguments == ["--abbrev-ref", "HEAD"]:
        _print_branch(invocation)
    elif not invocation.options.unlisted_flag and all(map(_is_head, invocation.options.operands)):
        invocation.output = Origin(Content.TOKEN)
    git(invocation)


def symbolic_ref(invocation: Invocation) -> None:
    if invocation.options.has("--short") and invocation.options.operands == ["HEAD"]:
        _print_branch(invocation)
    git(invocation)


def _print_branch(invocation: Invocation) -> None:
    invocation.output = Origin(Content.NAMES, exact=Checkout(invocation).branch())


def commit(invocation: Invocation) -> None:
    """Judge `git commit`. A variable that turns the hooks off does what `--no-verify` does."""
    for name in sorted({*invocation.environment, *invocation.walk.exported}):
        if may_skip_hooks(invocation.context, name):
            invocation.part.note = f"is given a variable that may turn off git's hooks ({name})"
            invocation.escalate("other")
    git(invocation)


def _is_head(word: str) -> bool:
    """Say whether a revision surely gives a hash. rev-parse echoes any word that it doesn't know."""
    return word.rstrip("~^0123456789").removeprefix("origin/") in ("HEAD", "main", "master")


def listing(invocation: Invocation) -> None:
    """Judge `git branch` or `git tag`, which only list unless they are given a name to create."""
    lists = ("-l", "--list", "--contains", "--no-contains", "--merged", "--no-merged", "--points-at")
    if invocation.options.operands and not invocation.options.has(*lists):
        invocation.escalate("other")
    if invocation.arguments == ["--show-current"]:
        _print_branch(invocation)
    _finish(invocation)


def config(invocation: Invocation) -> None:
    operands = invocation.options.operands
    gets = (
        invocation.options.has("--get", "--get-all", "--get-regexp", "-l", "--list")
        or invocation.part.name != "git config"
    )
    if not gets and (len(operands) != 1 or "." not in operands[0] or HOLE in operands[0]):
        invocation.escalate("other")
    if any(secret in word.lower() for word in operands for secret in ("token", "password", "extraheader")):
        invocation.escalate("credentials")
    _finish(invocation)


def switch(invocation: Invocation) -> None:
    """Judge checkout or switch, and remember the new branch for a later push in the same line."""
    found = invocation.options
    created = found.values("-b", "-B", "-c", "-C", "--create")
    operands = found.operands
    files = found.dashes is not None or (len(operands) > 1 and not created)
    if invocation.part.name == "git checkout" and not created:
        files = files or any(may_exist(invocation.path(word) or "") for word in operands)
    if files:
        invocation.escalate("discard")
        for word in operands[found.dashes or 0 :]:
            invocation.access("write", word)
    _finish(invocation)
    names = created[-1:] or operands[:1]
    state = invocation.expansion.state
    plain = names and not files and not found.has("-t", "--track", "--detach") and not found.unlisted_flag
    if plain and names[0] != "-" and not (created and operands):
        moved = state.set(
            "git:HEAD",
            f"{invocation.context.git_changes} {invocation.part.cwd}\n{'+' * bool(created)}{names[0]}",
        )
        invocation.outcome = Outcome([moved], [state])


def remove(invocation: Invocation) -> None:
    """Judge `git rm`, which expands globs itself."""
    for word in invocation.options.operands:
        if not invocation.options.has("--cached"):
            roles.apply(invocation, "delete", word)
            if any(char in word for char in "*?[:"):
                invocation.escalate("discard")
    _finish(invocation)
