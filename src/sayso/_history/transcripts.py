"""Past calls from Claude Code's own transcripts, whose format is undocumented and may change."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from sayso._history.past_calls import PastCall
from sayso._hosts.claude_code import HOST
from sayso._hosts.claude_code.tools import translate
from sayso._hosts.prompts import own_words
from sayso._metering.transcript import LONGEST_LINE
from sayso._model.call import Call, Scope
from sayso._model.errors import InputError
from sayso._model.projects import is_within
from sayso._model.system import user_name
from sayso._model.text import counted, name_of
from sayso._policy.origins.facts import typed_text
from sayso._text.files import encoding_of
from sayso._text.jsontext import parse

#: The kinds of line that are known to contain no tool call.
_OTHER = re.compile(
    r"summary|system|attachment|queue-operation|last-prompt|file-history-snapshot|custom-title"
    r"|api-request.*|atis-latch|call-started|tools-used|cost-state"
    r"|ai-title|attribution-snapshot|pr-link|worktree-state"
)
_SAID_NO = "The user doesn't want to proceed"
#: How results begin, for a call that the host found invalid, and for one that it stopped.
_INVALID = "<tool_use_error>"
_STOPPED = re.compile(
    r"Permission (to use|for this)|Claude requested permissions|\[Request interrupted|(Hook )?PreToolUse:"
    r"|.* denied by your permission settings"
)
#: How many recent call ids are kept to skip duplicates. A resumed session repeats its parent's lines.
_REMEMBERED = 100_000


class Transcripts:
    """The calls in transcripts. Transcripts don't record prompts, so a call that ran counts as approved."""

    #: One rejection isn't enough for a deny rule: at the host's prompt it often means "do it another way".
    enough_rejections = 2
    database = None

    def __init__(
        self, paths: Sequence[str], since: float | None, project: tuple[str, ...] | None = None
    ) -> None:
        self._since, self._project, self._files = since, project, list[Path]()
        for path in map(Path, paths):
            found = sorted(path.rglob("*.jsonl")) if path.is_dir() else [path] if path.exists() else []
            if not found:
                raise InputError(f"there are no transcripts at {path}; give their files or folders")
            self._files += found
        self._lines = self._misread = 0
        self._first = ""
        self._user = user_name()

    def size(self) -> int | None:
        return None

    def calls(self) -> Iterator[PastCall]:
        self._lines = self._misread = 0
        seen: dict[str, None] = {}
        for file in self._files:
            for past in self._calls_in(file):
                if self._project and not is_within(past.call.workspace, self._project):
                    continue
                if past.id not in seen and not (
                    self._since and past.time and past.time.timestamp() < self._since
                ):
                    seen[past.id] = None
                    yield past
                if len(seen) > 2 * _REMEMBERED:
                    seen = dict.fromkeys(list(seen)[_REMEMBERED:])

    def answers(self) -> Iterator[PastCall]:
        return (past for past in self.calls() if past.answer)

    def notes(self) -> list[str]:
        read = f"Read {self._lines:,} lines of {counted(len(self._files), 'transcript')}"
        first = f" (first: {self._first})" if self._misread else ""
        return [f"{read}; {self._misread:,} not understood{first}."]

    def _calls_in(self, file: Path) -> Iterator[PastCall]:
        waiting: dict[str, PastCall] = {}
        project, said = None, list[str]()
        for number, line in _lines(file):
            self._lines += 1
            try:
                entry = parse(line)
                if entry["type"] == "progress" and not (entry := _subagent_entry(entry)):
                    continue
                if entry["type"] not in ("user", "assistant") and _OTHER.fullmatch(entry["type"]):
                    continue
                content = entry["message"]["content"]
                project = project or entry.get("cwd")
                if _is_the_users(entry):
                    said.append(own_words(typed_text(content)))
                for block in [] if isinstance(content, str) else content:
                    if block["type"] == "tool_use":
                        waiting[block["id"]] = self._use(entry, block, project)
                        waiting[block["id"]].said, said = said, []
                    elif block["type"] == "tool_result" and block["tool_use_id"] in waiting:
                        yield from _ended(waiting.pop(block["tool_use_id"]), entry, block)
            except (ValueError, KeyError, TypeError, AttributeError):
                self._first = self._first if self._misread else f"{file.name}:{number}"
                self._misread += 1
        yield from waiting.values()

    def _use(self, entry: dict[str, Any], block: dict[str, Any], project: str | None) -> PastCall:
        cwd = os.path.abspath(entry.get("cwd") or project or ".")
        tool, args = translate(name_of(block["name"], "a tool"), dict(block["input"]), cwd)
        scope = Scope(session=str(entry.get("sessionId", "")), agent=HOST.name, user=self._user)
        time = datetime.fromisoformat(entry["timestamp"]) if "timestamp" in entry else None
        call = Call(tool, args, scope, cwd=cwd, workspace=os.path.abspath(project or cwd))
        return PastCall(str(block["id"]), time, call, "allow", True)


def _subagent_entry(line: dict[str, Any]) -> dict[str, Any]:
    """Return the subagent's entry that a `progress` line wraps, or an empty one if it reports on other work.

    The entry takes its folder and session from the line around it.
    """
    data = line.get("data") or {}
    inner = data.get("message") if data.get("type") in ("agent_progress", "skill_progress") else None
    return {**line, **inner} if inner else {}


def _is_the_users(entry: dict[str, Any]) -> bool:
    """Whether a person typed this message. The host and its sub-agents write as the user too."""
    by_host = ("isSidechain", "isMeta", "isCompactSummary", "toolUseResult")
    return entry["type"] == "user" and not any(map(entry.get, by_host))


def _ended(past: PastCall, entry: dict[str, Any], block: dict[str, Any]) -> Iterator[PastCall]:
    """Yield the call with its outcome, unless the host found it invalid before any decision."""
    said = block.get("content") or "" if block.get("is_error") else ""
    error = (said if isinstance(said, str) else "".join(part.get("text", "") for part in said))[:200]
    rejected = _SAID_NO in error
    if rejected or entry.get("toolDenialKind") or _STOPPED.match(error):
        past.effect, past.ran, past.answer = "deny", False, "rejected" if rejected else "unclear"
    elif error.startswith(_INVALID):
        return
    else:
        past.answer = "approved"
        result = entry.get("toolUseResult", block.get("content"))
        past.result, past.failed = lambda: result, bool(block.get("is_error"))
    yield past


def _lines(file: Path) -> Iterator[tuple[int, str]]:
    """Yield the numbered lines that aren't blank. An overlong line is cut short, so it fails to parse."""
    try:
        with file.open("rb") as raw:
            encoding = encoding_of(raw.read(4))
        with file.open(encoding=encoding, errors="replace") as text:
            for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE), ""), 1):
                rest = line
                while len(rest) == LONGEST_LINE and not rest.endswith("\n"):
                    rest = text.readline(LONGEST_LINE)
                if line.strip():
                    yield number, line
    except OSError as error:
        raise InputError(f"{file}: can't be read: {error.strerror}") from error
