"""The hazards of cmd and PowerShell. Their syntax isn't bash, so the text is only searched, word by word."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection

from sayso._analysis.shell.context import Context
from sayso._analysis.shell.invocation import Invocation

_SEPARATORS = str.maketrans("|&;(){}\n", "\n" * 8, "\"'^")


def judge(invocation: Invocation, name: str) -> None:
    lists = invocation.context.lists("windows")
    if name in lists["fetchers"]:
        invocation.part.kind, invocation.part.level = "network", "network"
        invocation.part.urls.append(None)
    # Search the text as written too, since expansion removes the backslashes from Windows paths.
    text = invocation.part.text
    invocation.part.hazard = hazard_in(invocation.context, text) or hazard_in(
        invocation.context, " ".join(invocation.words)
    )
    if name in lists["interpreters"]:
        invocation.part.kind, invocation.part.level = "inline", "process_exec"
        if invocation.walk.input().download or any(map(invocation.is_download, invocation.arguments)):
            invocation.part.hazard = "download-run"


def hazard_in(context: Context, text: str) -> str | None:
    """Return the hazard that text would be as a cmd or PowerShell command, if any."""
    lists = context.lists("windows")
    fetches = interprets = False
    for command in text.lower().translate(_SEPARATORS).split("\n"):
        words = deque(command.split())
        while words:
            name = (
                words.popleft()
                .replace("\\", "/")
                .rpartition("/")[2]
                .removesuffix(".exe")
                .removesuffix(".com")
            )
            fetches = (
                fetches or name in lists["fetchers"] or name.endswith((".downloadstring", ".downloadfile"))
            )
            interprets = interprets or (
                name in lists["interpreters"] and (name in lists["evaluators"] or fetches)
            )
            if hazard := _hazard(lists, name, words):
                return hazard
            if name not in lists["interpreters"]:
                break
            while words and words[0][0] in "-/":
                if words.popleft() in ("-executionpolicy", "-ep", "-windowstyle") and words:
                    words.popleft()
    return "download-run" if fetches and interprets else None


def _hazard(lists: dict[str, frozenset[str]], name: str, words: Collection[str]) -> str | None:
    if name in lists["unbooting"]:
        return "shutdown"
    if name in lists["formatters"] or (name == "format" and any(_is_drive(word) for word in words)):
        return "device"
    if name not in lists["deleters"]:
        return None
    recursive = any(word.startswith("-r") or (word[0] == "/" and "s" in word.split("/")) for word in words)
    if recursive and any(_is_vital(lists, word) for word in words):
        return "wipe"
    return None


def _is_drive(word: str) -> bool:
    return len(word.rstrip("\\/")) == 2 and word[1] == ":"


def _is_vital(lists: dict[str, frozenset[str]], word: str) -> bool:
    path = word.replace("\\", "/").removesuffix("*.*").rstrip("*/")
    if path[1:2] == ":":
        names = [name for name in path[2:].split("/") if name]
        return not names or (names[0] in lists["folders"] and len(names) <= 2)
    return path in lists["homes"] or (not path and word[0] in "\\/")
