"""The narrowest rule for commands that were answered alike.

A rule names one exact command, unless other arguments are known to make no real difference, as after
`kubectl get pods`. Approving `gh secret set A` says nothing about `gh secret set B`.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable
from itertools import takewhile
from typing import Any

from sayso._analysis.shell.parts import Part
from sayso._analysis.shell.routines.session import NEW_SESSION
from sayso._history.tool_conditions import is_destructive

Analyse = Callable[[str], list[Part]]

#: Kinds of command that are never allowed by a suggestion: approving one says nothing about the next.
_NEVER = ("inline", "govern", "credentials", "discard", "rewrite")
_HARMLESS = ("read", "edit", "run", "commit")
#: Kinds that get only exact patterns, since another branch or package is a different decision.
_EXACT = ("push", "rewrite", "discard", "install")
#: Programs and subcommands whose operands are code, tasks, or a command for somewhere else.
_RUNS_OPERANDS = re.compile(
    r"(\S*/)?(ssh|mosh|su|psql|mysql|sqlite3|duckdb|mongosh|redis-cli|osascript|tmux|screen|at|git config"
    r"|gradlew|mvnw|(docker|podman|kubectl)\S* (compose )?run"
    r"|\S+ (\S+ )?(exec|eval|shell|ssh|runner|console)) "
)
#: Verbs that look at or build what their arguments name.
_LOOKS = re.compile(
    r"(build|check|describe|diff|dir|explain|fetch|get|help|info|inspect|lint|list|logs?|ls|plan|ps|search|show"
    r"|status|test|up|view)([-:].*)?"
)
#: Verbs whose arguments decide what is changed or run.
_CHANGES = re.compile(
    r"(add|apply|copy|cp|create|deploy|edit|eval|exec|install|merge|move|mv|publish|pull|push|put|restart|run"
    r"|send|set|shell|ssh|start|stop|sync|update|upload|write)([-:].*)?"
)
_SECRETS = re.compile(r"secret|token|password|credential|vault|parameter|config|\b(env|keys?|kv)\b")
#: Commands that add text to a discussion on GitHub, with the flags that would make them do something else.
_POSTS = {
    re.compile(r"gh (pr|issue) (comment|create)"): ("-R", "--repo", "--delete-last", "https://github.com/"),
    re.compile(r"gh api /?repos/[\w.-]+/[\w.-]+/(pulls|issues)/(\d+/)?comments(/\d+/replies)?"): (
        "-X",
        "--method",
        "--hostname",
    ),
}
_BARE_WORD = re.compile(r"[a-z][a-z0-9:-]*")
#: These can read secrets too, so the kind of resource that follows is part of the name.
_READS_ANY_KIND = re.compile(r"(\S*/)?(kubectl|oc) (get|describe)")
_PROBE = "sayso-probe"
_LONGEST = 200


def family(part: Part) -> tuple[str, ...] | None:
    """Return a key shared by the commands that one rule may cover, or None if no rule should cover this."""
    if not part.spellings or None in part.spellings[0]:
        return None
    words = _words(part)
    if _posting_exceptions(words) is not None:
        return ("shell", part.kind, *map(_any_number, words[:3]))
    if head := _open_ended_head(part, words):
        return ("shell", part.kind, *map(_literal, head))
    return ("exact", part.kind, *map(_literal, words))


def _words(part: Part) -> list[str]:
    """Return the command's words as written. A wrapper such as `sudo` is a part of its own."""
    return [str(word) for word in part.spellings[0]]


def _literal(word: str) -> str:
    return shlex.quote(word).replace("*", r"\*")


def _any_number(word: str) -> str:
    return re.sub(r"(?<=/)\d+(?=/|$)", "*", _literal(word))


def _posting_exceptions(words: list[str]) -> list[str] | None:
    """If the command only posts text to this repository, return patterns for the forms that do more."""
    for start, flags in _POSTS.items():
        if start.fullmatch(" ".join(words[:3])) and not any(word.startswith(flags) for word in words):
            return [*(f"shell(* {flag}* *)" for flag in flags), *_other_endpoints(words)]
    return None


def _other_endpoints(words: list[str]) -> list[str]:
    """Return patterns for the ways in which the `*` for a number could lead `gh api` somewhere else."""
    last = words[2].rpartition("/")[2]
    return [f"shell(gh api *{text}*/{last} *)" for text in ("?", "#", "%", "..", "/* ") if words[1] == "api"]


def _open_ended_head(part: Part, words: list[str]) -> list[str]:
    """Return the words that say what a command does, if any arguments may follow them, or else none."""
    if part.kind in _EXACT or part.urls or _RUNS_OPERANDS.match(" ".join(words[:4]) + " "):
        return []
    named = max(len(part.name.split()), 1)
    # After a flag, we can't tell which word is the subcommand.
    leading = list(takewhile(lambda word: word[:1] != "-", words))
    is_script = part.kind == "script"
    # An interpreter's operand is the script, and the script's own subcommand follows it. A runner's operand
    # is a task, and so may all the others be.
    start = named + 1 if is_script and "/" not in words[0] else named
    if is_script and not (len(leading) >= start and re.search(r"[./]", leading[start - 1])):
        return []
    names = list(takewhile(_BARE_WORD.fullmatch, leading[start:]))
    if _SECRETS.search(" ".join([*words[:named], *names])):
        return []
    if any(map(_CHANGES.fullmatch, names if is_script else [*words[1:named], *names])):
        return []
    length = max((at + 1 for at, name in enumerate(names, start) if _LOOKS.fullmatch(name)), default=0)
    if _LOOKS.fullmatch(words[named - 1]) and named > 1 and not is_script:
        # The remote is as much a part of `git fetch` as its verb.
        length = named + (part.name == "git fetch")
    elif _READS_ANY_KIND.fullmatch(" ".join(words[:length])):
        length += 1
    elif is_script and names and not length:
        length = start + len(names)
    return leading[:length] if length <= len(leading) else []


def _destroys(part: Part) -> bool:
    """Whether a command is known to destroy something, or has a subcommand or flag that says so."""
    words = _words(part)
    names = [
        words[0].rpartition("/")[2],
        *(word for word in words[1:] if " " not in word and "/" not in word),
    ]
    deletes = any(access.mode == "delete" for access in part.accesses)
    # The file that a checkout overwrote may be gone by now, so only a plain change of branch is harmless.
    overwrites = part.name == "git checkout" and (not part.routine or part.routine.objection(NEW_SESSION))
    return bool(part.hazard or overwrites) or deletes or any(map(is_destructive, names))


def terms_for(
    key: tuple[str, ...], parts: list[Part], allow: bool, analyse: Analyse
) -> dict[str, Any] | None:
    """Return the rule for the commands of a family, or None if no rule for them would be safe."""
    kind, lines = parts[0].kind, [_words(part) for part in parts]
    if allow and (kind in _NEVER or any(map(_destroys, parts))):
        return None
    terms: dict[str, Any] = {}
    if all(line == lines[0] for line in lines):
        shared = list(map(_literal, lines[0]))
        # An interpreter with no arguments runs whatever is piped into it.
        if allow and analyse(shlex.join(lines[0]))[-1].kind in _NEVER:
            return None
    else:
        head = key[2:]
        columns = zip(*(line[len(head) :] for line in lines), strict=False)
        shared = [*head, *(_literal(it[0]) for it in takewhile(lambda it: len(set(it)) == 1, columns))]
        if allow and _runs_its_arguments(lines, len(head), len(shared), analyse):
            return None
        # If the command is harmless without them, its arguments are what the person was asked about.
        bare = analyse(shlex.join(lines[0][: len(head)]))[-1]
        exceptions = _posting_exceptions(lines[0])
        if allow and not exceptions and kind not in _HARMLESS and bare.kind in _HARMLESS:
            return None
        shared.append("*")
        # Further arguments could make it another kind of command.
        if allow and kind in ("network", "other") and parts[0].level is not None:
            terms["when"] = {"kind": kind}
        if allow and exceptions:
            terms["except"] = exceptions
    pattern = " ".join(shared)
    if len(pattern) > _LONGEST or not pattern.isprintable():
        return None
    return {"match": f"shell({pattern})", **terms}


def _runs_its_arguments(lines: list[list[str]], named: int, shared: int, analyse: Analyse) -> bool:
    """Whether what follows the shared words would be run. A known program after the name suggests so."""
    probed = analyse(shlex.join([*lines[0][:shared], _PROBE]))
    if any(part.unknown or part.name == _PROBE or part.kind in _NEVER for part in probed):
        return True
    rests = {tuple(line[named:]) for line in lines if line[named:]}
    return any(
        "--" in rest or (_BARE_WORD.fullmatch(rest[0]) and analyse(shlex.join(rest))[0].level is not None)
        for rest in rests
    )
