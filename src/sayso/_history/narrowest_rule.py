"""The narrowest rule that covers a group of similar subjects."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

from sayso._analysis.shell.parts import Part
from sayso._history.tool_conditions import terms_for_tool
from sayso._policy.kinds import KINDS
from sayso._policy.subjects import Command, Path, Subject, Url

#: The keys of a [[rule]] table, without `effect`.
Terms = dict[str, Any]
Analyse = Callable[[str], list[Part]]

#: Kinds of command that are never allowed by a suggestion: approving one says nothing about the next.
_NEVER = ("inline", "govern", "credentials")
#: Kinds that get only exact patterns, since another branch or package is a different decision.
_EXACT = ("push", "rewrite", "discard", "install")
#: Programs and subcommands whose operands are code, or a command for somewhere else.
_RUNS_OPERANDS = re.compile(
    r"(\S*/)?(ssh|mosh|su|psql|mysql|sqlite3|duckdb|mongosh|redis-cli|osascript|tmux|screen|at|git config"
    r"|(docker|podman|kubectl)\S* (compose )?run|\S+ (\S+ )?(exec|eval|shell|ssh|runner|console)) "
)
#: What a program is told to do. The words up to it, as in `aws s3 ls`, are all part of the command's name.
_VERB = re.compile(
    r"(add|apply|build|check|copy|cp|create|delete|deploy|describe|destroy|diff|down|drop|eval|exec|explain|get"
    r"|inspect|install|list|logs?|ls|plan|ps|pull|push|put|remove|restart|rm|run|set|shell|show|ssh|start|status"
    r"|stop|sync|test|up|update|view)([-:].*)?"
)
_BARE_WORD = re.compile(r"[a-z][a-z0-9-]*")
#: These can read secrets too, so the kind of resource that follows is part of the name.
_READS_ANY_KIND = re.compile(r"(\S*/)?(kubectl|oc) (get|describe)")
_PROBE = "sayso-probe"
_LONGEST = 200


def family(subject: Subject) -> tuple[str, ...] | None:
    """Return a key shared by the subjects that one rule may cover, or None if no rule should cover this."""
    if subject.unknown:
        return None
    if isinstance(subject, Command):
        return _command_family(subject.part)
    if isinstance(subject, Path):
        return None if subject.resolved is None else (subject.kind, os.path.dirname(subject.resolved.path))
    if isinstance(subject, Url):
        return None if subject.owner or subject.address is None else ("fetch", subject.address.host)
    if subject.kind in KINDS:
        return None  # Allowing its whole tool would be far too wide.
    return None if "*" in subject.text or "(" in subject.text else ("tool", subject.text)


def _words(part: Part) -> list[str]:
    """Return the command's words as written. A wrapper such as `sudo` is a part of its own."""
    return [str(word) for word in part.spellings[0]]


def _general(word: str) -> str:
    """Turn a word into a pattern. Numbers in a path or address become `*`, since they vary by call."""
    return re.sub(r"(?<=/)\d+(?=/|$)", "*", shlex.quote(word).replace("*", r"\*"))


def _command_family(part: Part) -> tuple[str, ...] | None:
    if not part.spellings or None in part.spellings[0]:
        return None
    words, named = _words(part), max(len(part.name.split()), 1)
    # The first operand says what is run, or on what. If a flag comes first, we can't tell which word it is.
    unclear = len(words) <= named or any(word[:1] == "-" for word in words[: named + 1])
    if unclear or part.kind in _EXACT or part.urls or _RUNS_OPERANDS.match(" ".join(words[:4]) + " "):
        return ("exact", part.kind, *words)
    head = words[: _name_length(words, named)]
    if len(head) > named + 1 and head[-1] in ("run", "exec", "eval", "shell", "ssh"):
        return ("exact", part.kind, *words)
    return ("shell", part.kind, *map(_general, head))


def _name_length(words: list[str], operand: int) -> int:
    """Count the words that say what a command does, given the position of its first operand."""
    length = operand + 1
    if _READS_ANY_KIND.fullmatch(" ".join(words[:length])):
        return len(words) if words[length:] and words[length][:1] == "-" else length + 1
    if not _BARE_WORD.fullmatch(words[operand]):
        return length
    for place in range(operand, len(words)):
        if _VERB.fullmatch(words[place]):
            return place + 1
    return length + len(list(takewhile(_BARE_WORD.fullmatch, words[length:])))


def terms_for(
    key: tuple[str, ...], members: Sequence[Subject], allow: bool, analyse: Analyse
) -> Terms | None:
    """Return the rule for the members of a family, or None if no rule for them would be safe."""
    if key[0] == "tool":
        return terms_for_tool(key[1], [member.args for member in members], allow)
    if key[0] == "fetch":
        return {"match": f"fetch({key[1]})"}
    if key[0] in ("read", "write"):
        return _for_paths(key, [member for member in members if isinstance(member, Path)], allow)
    return _for_commands([member.part for member in members if isinstance(member, Command)], allow, analyse)


def _for_commands(parts: list[Part], allow: bool, analyse: Analyse) -> Terms | None:
    kind, lines = parts[0].kind, [_words(part) for part in parts]
    if allow and (kind in _NEVER or any(part.hazard for part in parts)):
        return None
    if all(line == lines[0] for line in lines):
        shared = [shlex.quote(word).replace("*", r"\*") for word in lines[0]]
        # An interpreter with no arguments runs whatever is piped into it.
        if allow and analyse(shlex.join(lines[0]))[-1].kind in _NEVER:
            return None
    else:
        shared = []
        for column in zip(*lines, strict=False):
            if len({_general(word) for word in column}) > 1:
                break
            shared.append(_general(column[0]))
        probed = analyse(shlex.join([*lines[0][: len(shared)], _PROBE]))
        if allow and any(it.unknown or it.name == _PROBE or it.kind in _NEVER for it in probed):
            return None
        shared += ["*"]
    pattern = " ".join(shared)
    if len(pattern) > _LONGEST or not pattern.isprintable():
        return None
    # Further arguments could make it another kind of command: `git checkout main -- file` discards work.
    same_kind = allow and shared[-1] == "*" and kind in ("network", "other") and parts[0].level is not None
    return {"match": f"shell({pattern})", **({"when": {"kind": kind}} if same_kind else {})}


def _for_paths(key: tuple[str, ...], paths: list[Path], allow: bool) -> Terms | None:
    kind, folder = key
    names = {os.path.basename(path.resolved.path) for path in paths if path.resolved}
    hidden = "/." in folder or any(name[:1] == "." for name in names)
    if allow and (hidden or any(path.recursive or path.mode == "delete" for path in paths)):
        return None
    endings = {os.path.splitext(name)[1] for name in names}
    if len(names) > 1 and (len(endings) > 1 or "" in endings):
        return None
    name = _literal(names.pop()) if len(names) == 1 else "*" + _literal(endings.pop())
    return {"match": f"{kind}(/{_literal(folder.rstrip('/'))}/{name})"}


def _literal(text: str) -> str:
    return re.sub(r"[*?\[\\]", r"\\\g<0>", text)
