"""The parts of git that a table can't say: revisions that name files, and operands that change a form."""

from __future__ import annotations

import os

from sayso._analysis.shell import roles
from sayso._analysis.shell.values import HOLE, NAMES, TEXT, TOKEN, Origin, origin_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._analysis.shell.invocation import Invocation


#: Flags of `git log` that choose commits and add nothing to what is printed of each.
_CHOOSING = ("--format", "--pretty", "-n", "--all", "--reverse", "--grep", "--author", "--no-merges")


def top_level(cwd: str | None) -> str | None:
    """The nearest folder that holds `.git`."""
    folder = cwd and os.path.realpath(cwd)
    while folder and not os.path.lexists(folder + "/.git"):
        folder = folder.rpartition("/")[0]
    return folder or None


def git(call: Invocation) -> None:
    """Any subcommand whose operands follow its entry."""
    roles.apply_operands(call, call.options.operands)
    _finish(call)


def _finish(call: Invocation) -> None:
    part = call.part
    if part.kind not in ("read", "commit") and not _keeps_branch(call):
        call.scene.git_moves += 1
    if part.cwd is None or _in_bare_layout(part.cwd):
        call.become("other")


def _in_bare_layout(cwd: str) -> bool:
    """A folder laid out as a bare repository brings its own settings, and settings can name commands."""
    folder = cwd if os.access(cwd + "/.git/HEAD", os.F_OK) else os.path.realpath(cwd)
    while folder and not os.access(folder + "/.git/HEAD", os.F_OK):
        if os.path.isfile(folder + "/HEAD") and "/.git/" not in folder + "/":
            return True
        folder = folder.rpartition("/")[0]
    return False


def _keeps_branch(call: Invocation) -> bool:
    name, operands = call.part.name.split()[1:2], call.options.operands
    if name == ["rebase"]:
        return len(operands) < 2 and "--root" not in call.arguments
    return not call.scene.lists("git")["staying"].isdisjoint(name) and "branch" not in operands


def revision(call: Invocation, word: str) -> None:
    """A revision, a path, or `revision:path`, for a subcommand that can print contents."""
    if HOLE in word:
        if origin_of(word).sort != TOKEN or HOLE in word.partition(":")[2]:
            if call.part.name == "git grep":
                roles.read(call, "search", word)
            else:
                call.access("read" if _prints_contents(call) else "list", word)
            return
        word = word.replace(HOLE, "HEAD" if ".." in word or ":" in word else "")
    if word.startswith((":!", ":^", ":(exclude")):
        return
    if word.startswith(":("):
        word = word.partition(")")[2]
    elif ":" in word:
        # `:0:name` is a stage of the index, and `main@{10:30}:name` has a colon in its revision.
        path = word.rpartition("}:")[2] if "}:" in word else word.partition(":")[2]
        path = path[2:] if word[0] == ":" and path[1:2] == ":" else path.lstrip("/")
        if not path.startswith(("./", "../")):
            path = os.path.join(top_level(call.part.cwd) or call.part.cwd or HOLE, path)
        call.access("read", path)
        return
    if _prints_contents(call):
        roles.read(call, "read", word, recursive=word.startswith(("/", "../")) or word == "..")
        if "*" in word:
            roles.apply(call, "select", word)


def _prints_contents(call: Invocation) -> bool:
    lists = call.scene.lists("git")
    flags = {flag for flag, _, _ in call.options.flags}
    if call.options.strange or not lists["patches"].isdisjoint(flags):
        return True
    summarised = call.part.name == "git diff" and not lists["summaries"].isdisjoint(flags)
    return not summarised and call.part.name != "git log"


def log(call: Invocation) -> None:
    found = call.options
    for value in found.values("-L"):
        call.access("read", value.rpartition(":")[2])
    formats = found.values("--format", "--pretty")
    only_hashes = (
        call.part.name == "git log" and formats and formats[-1].removeprefix("format:") in ("%H", "%h")
    )
    if only_hashes and not found.strange and all(flag in _CHOOSING for flag, _, _ in found.flags):
        call.output = Origin(TOKEN)
    git(call)


def diff(call: Invocation) -> None:
    git(call)
    if call.options.has("--name-only") and not _prints_contents(call):
        named = [word for word in call.options.operands if HOLE not in word]
        call.output = Origin(NAMES, (call.part.cwd or "/", *named), abridged=True)


def rev_parse(call: Invocation) -> None:
    if call.arguments == ["--show-toplevel"]:
        call.output = Origin(TEXT, exact=top_level(call.part.cwd))
    elif not call.options.strange and all(map(_is_head, call.options.operands)):
        call.output = Origin(TOKEN)
    git(call)


def _is_head(word: str) -> bool:
    """rev-parse echoes what it doesn't know, so only these surely give a hash."""
    return word.rstrip("~^0123456789").removeprefix("origin/") in ("HEAD", "main", "master")


def listing(call: Invocation) -> None:
    """`git branch` and `git tag` list, unless they are given a name to make."""
    lists = ("-l", "--list", "--contains", "--no-contains", "--merged", "--no-merged", "--points-at")
    if call.options.operands and not call.options.has(*lists):
        call.become("other")
    if call.arguments == ["--show-current"]:
        call.output = Origin(NAMES)
    _finish(call)


def config(call: Invocation) -> None:
    operands = call.options.operands
    gets = (
        call.options.has("--get", "--get-all", "--get-regexp", "-l", "--list")
        or call.part.name != "git config"
    )
    if not gets and (len(operands) != 1 or "." not in operands[0] or HOLE in operands[0]):
        call.become("other")
    if any(secret in word.lower() for word in operands for secret in ("token", "password", "extraheader")):
        call.become("credentials")
    _finish(call)


def switch(call: Invocation) -> None:
    """checkout and switch. A later push in the same line goes from the new branch."""
    found = call.options
    created = found.values("-b", "-B", "-c", "-C", "--create")
    operands = found.operands
    files = found.dashes is not None or (len(operands) > 1 and not created)
    if call.part.name == "git checkout" and not created:
        files = files or any(os.path.lexists(call.path(word) or "") for word in operands)
    if files:
        call.become("discard")
        for word in operands[found.dashes or 0 :]:
            call.access("write", word)
    _finish(call)
    names = created[-1:] or operands[:1]
    state = call.expansion.state
    plain = names and not files and not found.has("-t", "--track", "--detach") and not found.strange
    if plain and names[0] != "-" and not (created and operands):
        moved = state.set(
            "git:HEAD", f"{call.scene.git_moves} {call.part.cwd}\n{'+' * bool(created)}{names[0]}"
        )
        call.outcome = [moved], [state]


def remove(call: Invocation) -> None:
    """`git rm`, which matches globs itself."""
    for word in call.options.operands:
        if not call.options.has("--cached"):
            roles.apply(call, "delete", word)
            if any(char in word for char in "*?[:"):
                call.become("discard")
    _finish(call)
