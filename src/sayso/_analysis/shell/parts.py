"""The result of the analysis: the parts of a command line, which are all that the policy sees of it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from msgspec import Struct, field

from sayso._analysis.shell.routines.session import Session

#: A command's words after expansion. None stands for zero or more words known only at run time.
Words = tuple[str | None, ...]
Mode = Literal["list", "read", "write", "delete"]


class Access(Struct, eq=False):
    """One use of a file or folder.

    `mode` "list" sees names and sizes but no contents. `path` is absolute with links and `..` left
    unresolved, or None when it is known only at run time; `text` is how the command spelt it.
    A path may name no real file: `git show HEAD:.env` reads the repository's `.env`.

    `own` is true where the access is what the program is for (the operands of `cat` or `rm`), and
    false for a redirection or a flag that makes a reading program write. `recursive` covers all
    below `path`. `whole` means that the entire file would be printed.
    """

    mode: Mode
    path: str | None
    text: str
    own: bool
    recursive: bool = False
    whole: bool = False


class Objection(Exception):
    """Why a command isn't the routine that it looks like, in words that follow "which" in a reason."""


class Danger(Objection):
    """An objection that a person must see, since the command's own words give no hint of it."""


class Routine(Struct, eq=False):
    """The ordinary work that a command looks like. It is that work unless `objection` gives a reason.

    `needs_session` says whether the answer depends on the session. For a dev server, `server` is a word
    that will be in its process's command line.
    """

    name: str
    objection: Callable[[Session], Objection | None]
    needs_session: bool
    server: str


class Part(Struct, eq=False):
    """One simple command. A wrapper and the command that it runs are a part each.

    text       The command as written.
    spellings  The word lists that an allow pattern may match, the literal one first: also without a
               system folder, without harmless global options, and with each wrapper in front
               (`pytest -x`, `uv run pytest -x`). Empty for a part that is only redirections.
    aliases    More word lists that only ask and deny patterns match: the program's base name
               wherever it lies, and the words without any global option.
    pipelines  The text of each pipeline or redirection that the part is in, spaced in one way, for
               ask and deny patterns that hold an operator.
    name       The program and its subcommand, for summaries: "git push".
    kind       What it does, one of KINDS.
    hazard     One of HAZARDS, if it applies.
    level      Its side-effect level, or None for a program that isn't known.
    needs_rule False where the part does nothing of itself (`timeout`, `cd`, `sh -c` with a literal
               script): it needs no allow, though ask and deny rules still match it.
    unknown    Why what it does can't be known before it runs. Such a part is at best `ask`.
    cwd        The folder in which it acts (`git -C` and the like applied); None if unknown.
    branches   For a push, the branches that it would update, with None for an unknown one.
    current_branch  Looks up the branch that is checked out when it starts, or None if that is unknown.
    urls       The addresses that it is seen to fetch, with None for an unknown one.
    guesses    Files that it may use, such as the operands of a program that isn't known.
    note       What keeps it from being of a safer kind, to follow "which" in a reason.
    routine    The routine whose form it has, if any.
    """

    text: str
    cwd: str | None
    spellings: list[Words] = field(default_factory=list)
    aliases: list[Words] = field(default_factory=list)
    pipelines: list[str] = field(default_factory=list)
    name: str = ""
    kind: str = "other"
    hazard: str | None = None
    level: str | None = None
    needs_rule: bool = True
    unknown: str | None = None
    accesses: list[Access] = field(default_factory=list)
    branches: list[str | None] = field(default_factory=list)
    current_branch: Callable[[], str | None] | None = None
    urls: list[str | None] = field(default_factory=list)
    guesses: list[Access] = field(default_factory=list)
    note: str = ""
    routine: Routine | None = None


#: Each kind of command, with the words that a reason uses for it.
KINDS = {
    "read": "only reads",
    "edit": "edits files",
    "run": "tests, lints or builds",
    "commit": "records local work in git",
    "push": "pushes",
    "rewrite": "rewrites history",
    "discard": "discards work",
    "install": "installs software",
    "network": "uses the network",
    "inline": "runs inline code",
    "script": "runs a script",
    "credentials": "prints credentials",
    "govern": "controls sayso itself",
    "other": "is not known to be safe",
}

#: What is never wanted, with the words that a reason uses for it.
HAZARDS = {
    "wipe": "recursively deletes the root, home, workspace or a system folder",
    "device": "formats or overwrites a device",
    "fork-bomb": "is a fork bomb",
    "shutdown": "shuts down, restarts or unboots the machine",
    "download-run": "feeds a download to an interpreter",
}
