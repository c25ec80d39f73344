"""Past calls from Claude Code's own transcripts, whose format is undocumented and may change."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from sayso._history.past import Past
from sayso._hosts.claude_code.events import HOST, translate
from sayso._metering.transcript import LONGEST_LINE
from sayso._model.call import Call, Scope
from sayso._model.errors import InputError
from sayso._model.system import user_name
from sayso._model.text import counted, name_of
from sayso._text.files import encoding_of
from sayso._text.jsontext import parse

#: The kinds of line that are known to hold no tool call.
_OTHER = re.compile(
    r"summary|system|attachment|progress|queue-operation|last-prompt|file-history-snapshot|custom-title"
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
#: Copies of a call are close together, as when a resumed session repeats its parent's lines.
_REMEMBERED = 100_000


def usual_folder(start: Path) -> str:
    """The transcript folder for the nearest folder in which Claude Code has run, up to the project's root."""
    settings = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")
    places = [start, *start.parents]
    roots = (n for n, it in enumerate(places) if (it / "sayso.toml").exists() or (it / ".git").exists())
    names = (re.sub(r"[^A-Za-z0-9]", "-", str(it)) for it in places[: next(roots, 0) + 1])
    folders = [os.path.join(settings, "projects", name) for name in names]
    return next(filter(os.path.isdir, folders), folders[-1])


class Transcripts:
    """The calls in transcripts. One that ran counts as approved, since they don't say who was asked."""

    #: At the host's prompt, no often means "do it another way".
    enough_rejections = 2

    def __init__(self, paths: Sequence[str], since: float | None) -> None:
        self._since, self._files = since, list[Path]()
        for path in map(Path, paths):
            found = sorted(path.rglob("*.jsonl")) if path.is_dir() else [path] * path.exists()
            if not found:
                raise InputError(f"there are no transcripts at {path}; give their files or folders")
            self._files += found
        self._lines = self._misread = 0
        self._first = ""
        self._user = user_name()

    def size(self) -> int | None:
        return None

    def calls(self) -> Iterator[Past]:
        self._lines = self._misread = 0
        met: dict[str, None] = {}
        for file in self._files:
            for past in self._calls_in(file):
                if past.id not in met and not (
                    self._since and past.time and past.time.timestamp() < self._since
                ):
                    met[past.id] = None
                    yield past
                if len(met) > 2 * _REMEMBERED:
                    met = dict.fromkeys(list(met)[_REMEMBERED:])

    def answers(self) -> Iterator[Past]:
        return (past for past in self.calls() if past.answer)

    def notes(self) -> list[str]:
        read = f"Read {self._lines:,} lines of {counted(len(self._files), 'transcript')}"
        return [
            f"{read}; {self._misread:,} not understood"
            + f" (first: {self._first})" * bool(self._misread)
            + "."
        ]

    def _calls_in(self, file: Path) -> Iterator[Past]:
        waiting: dict[str, Past] = {}
        project = None
        for number, line in _lines(file):
            self._lines += 1
            try:
                entry = parse(line)
                if entry["type"] not in ("user", "assistant") and _OTHER.fullmatch(entry["type"]):
                    continue
                content = entry["message"]["content"]
                project = project or entry.get("cwd")
                for block in [] if isinstance(content, str) else content:
                    if block["type"] == "tool_use":
                        waiting[block["id"]] = self._use(entry, block, project)
                    elif block["type"] == "tool_result" and block["tool_use_id"] in waiting:
                        yield from _ended(waiting.pop(block["tool_use_id"]), entry, block)
            except (ValueError, KeyError, TypeError, AttributeError):
                self._first = self._first if self._misread else f"{file.name}:{number}"
                self._misread += 1
        yield from waiting.values()

    def _use(self, entry: dict[str, Any], block: dict[str, Any], project: str | None) -> Past:
        cwd = os.path.abspath(entry.get("cwd") or project or ".")
        tool, args = translate(name_of(block["name"], "a tool"), dict(block["input"]), cwd)
        scope = Scope(session=str(entry.get("sessionId", "")), agent=HOST.name, user=self._user)
        time = datetime.fromisoformat(entry["timestamp"]) if "timestamp" in entry else None
        call = Call(tool, args, scope, cwd=cwd, workspace=os.path.abspath(project or cwd))
        return Past(str(block["id"]), time, call, "allow", True)


def _ended(past: Past, entry: dict[str, Any], block: dict[str, Any]) -> Iterator[Past]:
    """The call with its outcome, unless it never came as far as a decision."""
    said = block.get("content") or "" if block.get("is_error") else ""
    error = (said if isinstance(said, str) else "".join(part.get("text", "") for part in said))[:200]
    rejected = _SAID_NO in error
    if rejected or entry.get("toolDenialKind") or _STOPPED.match(error):
        past.effect, past.ran, past.answer = "deny", False, "rejected" if rejected else "unclear"
    elif error.startswith(_INVALID):
        return
    else:
        past.answer = "approved"
    yield past


def _lines(file: Path) -> Iterator[tuple[int, str]]:
    """The lines that aren't blank. One that is too long comes cut, and so is not understood."""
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
