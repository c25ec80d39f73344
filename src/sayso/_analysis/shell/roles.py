"""What a program does with an operand or a flag's value, by the role that its entry gives it."""

from __future__ import annotations

import os

from sayso._analysis.shell.context import inside
from sayso._analysis.shell.values import HOLE, TOKEN, origin_of, splits

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._analysis.shell.invocation import Invocation


def apply_operands(call: Invocation, operands: list[str], spec: str | None = None) -> None:
    """`spec` is a role for each operand in turn; one may end in `*` and take any number."""
    entry = call.entry
    roles = (entry.operands if spec is None else spec).split()
    star = next((index for index, role in enumerate(roles) if role[-1] == "*"), None)
    if star is not None:
        many = roles[star][:-1]
        count = max(len(operands) - len(roles) + 1, 0)
        roles[star : star + 1] = [many] * count
        if not count and entry.default:
            apply(call, many, entry.default)
    elif len(operands) > len(roles):
        call.become("other")
    for index, (role, word) in enumerate(zip(roles, operands, strict=False)):
        apply(call, role, word)
        if splits(word) and origin_of(word).sort > TOKEN:
            if star is None:
                call.become("other")
            # It may fill the places after its own too.
            for later in {*roles[index + 1 :], *([many] if star is not None else [])} - {role}:
                apply(call, later, word)


def apply(call: Invocation, role: str, word: str, *, own: bool = True) -> None:
    if role == "text":
        if HOLE in word and call.part.kind == "run":
            call.become("other")
    elif role in ("read", "print", "search", "measure"):
        read(call, role, word)
    elif role == "list":
        call.access("list", word, recursive=call.entry.recursive)
    elif role in ("write", "edit", "rewrite"):
        if role != "write":
            call.access("read", word)
        if word != "-" or role != "write" or call.program in ("tee", "touch", "mkdir"):
            write(call, word, own=own and role != "rewrite")
    elif role == "source":
        _source(call, word)
    elif role == "folder":
        # A runner may hand the flag on to its task, and stay where it is.
        if call.part.kind == "run" and not call.scene.in_workspace(call.part.cwd):
            call.become("script")
        call.part.cwd = call.path(word)
    elif role == "command":
        call.script_with_operands(word)
    elif role == "select":
        if HOLE not in word and not word.startswith("!"):
            # A search that picks files by name reads files of that name.
            call.access("read", word.replace("**/", "").rstrip("*").replace("*", "x").lstrip("/"))
    elif role == "revision":
        from sayso._analysis.shell.special.git import revision

        revision(call, word)
    else:
        from sayso._analysis.shell.special import words

        getattr(words, role)(call, word)


def read(call: Invocation, role: str, word: str, *, recursive: bool = False) -> None:
    if word == "-":
        return
    if HOLE in word and role in ("search", "measure"):
        call.access("list", word)
        if any(hint.startswith("--") or hint in ("-r", "-R", "-f") for hint in origin_of(word).hints):
            call.become("other")
        if role == "search":
            _search_unknown(call, word)
        return
    path = call.path(word)
    recursive = (recursive or call.entry.recursive) and not (path is not None and os.path.isfile(path))
    call.access("read", word, recursive=recursive, whole=role == "print")
    if recursive and path is not None and _sweeps_credentials(call, path):
        call.become("credentials")
    elif recursive and role == "read" and HOLE not in word and "search" not in call.entry.operands:
        from sayso._analysis.shell.special.guesses import from_folder

        from_folder(call, word)


def _search_unknown(call: Invocation, word: str) -> None:
    """A search may take run-time operands, but path rules still see all that is known of them."""
    for hint in origin_of(word).hints:
        read(call, "read", word.replace(HOLE, hint, 1).replace(HOLE, ""), recursive=True)
    folder, slash, _ = word.partition(HOLE)[0].rpartition("/")
    if slash:
        read(call, "read", folder or "/", recursive=True)
    if ending := word.rpartition(HOLE)[2].lstrip("/"):
        call.access("read", ending)


def write(call: Invocation, word: str, *, own: bool = True, recursive: bool = False) -> None:
    call.access("write", word, own=own, recursive=recursive)
    if word.rpartition("/")[2].startswith("-"):
        # A glob or a listing would later hand this name to a program as a flag.
        call.become("other")


def _sweeps_credentials(call: Invocation, path: str) -> bool:
    if path in call.scene.workspace and not inside(call.scene.home, path):
        return False
    real = os.path.realpath(path)
    home = os.path.realpath(call.scene.home)
    return any(
        inside(home + folder[1:] if folder[0] == "~" else folder, real)
        for folder in call.scene.lists("places")["credentials"]
    )


def _source(call: Invocation, word: str) -> None:
    """Code or settings that a runner loads. Only the project's own make it a run of the project."""
    if word == "-" or word == ":::" or word.lstrip().startswith(("@", "{")) or "://" in word:
        call.become("script")
        word = word.removeprefix("@")
    if HOLE in word:
        call.become("other")
        return
    name = word.partition("::")[0]
    call.access("read", name)
    if not call.scene.in_workspace(call.path(name)) and name != "/dev/null":
        call.become("script")
