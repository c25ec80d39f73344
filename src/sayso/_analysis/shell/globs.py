"""Brace expansion and globs, on words whose special characters have been replaced by sentinels.

`fnmatch` can't do the matching. It has no notion of a quoted character, and where shells differ this module
has to match more than any of them.
"""

from __future__ import annotations

import os
from itertools import islice
from typing import NamedTuple

from sayso._analysis.resolve_path import is_absent, may_exist
from sayso._analysis.shell.context import Context
from sayso._analysis.shell.sentinels import ANY, BRACKET, CLOSE, COMMA, ONE, OPEN, has_glob, unmark

#: The most words that braces may make of one word.
MAX_WORDS = 1024
#: The most entries looked at in one folder, and in all the folders of one glob.
MAX_FOLDER_ENTRIES, MAX_ENTRIES = 20_000, 50_000
_MAX_PATTERN = 4096
_BRACES = str.maketrans("{,}", OPEN + COMMA + CLOSE)


def braces(word: str) -> list[str] | None:
    """Expand braces, in order. Return None if there are too many words, or if shells would differ."""
    if len(word) > _MAX_PATTERN:
        return None
    done: list[str] = []
    waiting = [word]
    while waiting:
        word = waiting.pop()
        group = _first_group(word)
        if group is None:
            # Bash pairs stray braces around a comma in ways of its own.
            if 0 <= word.find(OPEN) < word.rfind(COMMA, 0, max(word.rfind(CLOSE), 0)):
                return None
            done.append(word)
            continue
        start, end, choices = group
        if not choices or len(done) + len(waiting) + len(choices) > MAX_WORDS:
            return None
        waiting += [word[:start] + choice + word[end + 1 :] for choice in reversed(choices)]
    return done


def _first_group(word: str) -> tuple[int, int, list[str]] | None:
    """Return the start, end and choices of the leftmost pair of braces that expands."""
    opened: list[list[int]] = []
    first: tuple[int, int, list[str]] | None = None
    for index, char in enumerate(word):
        if char == OPEN:
            opened.append([index])
        elif char == COMMA and opened:
            opened[-1].append(index)
        elif char == CLOSE and opened:
            cuts = [*opened.pop(), index]
            choices = [word[cuts[n] + 1 : cuts[n + 1]] for n in range(len(cuts) - 1)]
            found = choices if len(choices) > 1 else _sequence(choices[0])
            if found is not None and (first is None or cuts[0] < first[0]):
                first = cuts[0], index, found
            if first and not opened:
                break
    return first


def _sequence(text: str) -> list[str] | None:
    """Expand `1..5` or `a..e`. Return None if it is no sequence, and [] for an unsupported one."""
    ends = text.split("..")
    if len(ends) not in (2, 3):
        return None
    low, high = ends[:2]
    if len(ends) == 3 or not text.isascii() or len(text) > 20:
        return []
    if low.isdigit() and high.isdigit():
        width = max(len(low), len(high)) if any(len(n) > 1 and n[0] == "0" for n in ends) else 0
        return [str(number).zfill(width) for number in _span(int(low), int(high))]
    if len(low) == len(high) == 1 and (low + high).isalpha() and low.islower() == high.islower():
        return [chr(number) for number in _span(ord(low), ord(high))]
    return []


def _span(low: int, high: int) -> range:
    if abs(high - low) >= MAX_WORDS:
        return range(0)
    return range(low, high + 1) if low <= high else range(low, high - 1, -1)


class Paths(NamedTuple):
    """The paths that a glob matches, as the shell would spell them. Unless `complete`, there may be more."""

    found: list[str]
    complete: bool


def glob(pattern: str, cwd: str, context: Context) -> Paths:
    """Expand a glob. A folder that is too large or can't be listed doesn't hide the matches in the others."""
    if len(pattern) > _MAX_PATTERN:
        return Paths([], False)
    found, complete, seen = [""], True, 0
    segments = pattern.split("/")
    for position, segment in enumerate(segments):
        slash = "/" if position < len(segments) - 1 else ""
        if not has_glob(segment):
            found = [prefix + unmark(segment) + slash for prefix in found]
            continue
        # zsh, and bash with globstar, read `**/` as any depth, which covers bash's plain reading too.
        deep = bool(slash) and segment == ANY + ANY
        steps = _steps(segment)
        waiting, found = found, list(found) if deep else []
        while waiting and seen < MAX_ENTRIES:
            prefix = waiting.pop()
            entries, all_listed = folder_entries(os.path.join(cwd, prefix), MAX_FOLDER_ENTRIES)
            seen += len(entries)
            complete = complete and all_listed
            for entry in entries:
                hidden = entry.name[0] == "." and segment[0] != "."
                if hidden or not _matches(steps, entry.name) or (slash and not _may_be_folder(entry)):
                    continue
                found.append(prefix + entry.name + slash)
                if deep and not entry.is_symlink():
                    waiting.append(found[-1])
        # Before version 5.2, bash lets a glob match the parent folder.
        climbs = slash and position < len(segments) - 2 and segment[0] == "." and _matches(steps, "..")
        complete = complete and not waiting and not climbs
    context.spend(seen // 2)
    if not has_glob(segments[-1]):
        found = [path for path in found if may_exist(os.path.join(cwd, path))]
    return Paths(sorted(found), complete)


def folder_entries(path: str, most: int) -> tuple[list[os.DirEntry[str]], bool]:
    """Return up to `most` entries of a folder, and whether those are surely all that it has."""
    try:
        with os.scandir(path) as listing:
            entries = list(islice(listing, most + 1))
    except OSError as error:
        return [], is_absent(error)
    return entries[:most], len(entries) <= most


def _may_be_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError as error:
        return not is_absent(error)


def sample_names(pattern: str) -> list[str] | None:
    """Return file names that fit a search's filter, so that the rules for such files apply to `*.pem`.

    The result is None if the filter's braces can't be expanded.
    """
    choices = braces(pattern.translate(_BRACES))
    if choices is None:
        return None
    names = [
        name.lstrip("/")
        for choice in choices
        for name in unmark(choice).replace(",", " ").split()
        if name[0] != "!"
    ]
    bare = [name.replace("**/", "").replace("*", "") for name in names]
    return [name for name in dict.fromkeys(names + bare) if name]


def trim(value: str, operator: str, pattern: str) -> str | None:
    """Evaluate `${value#pattern}`, or `##`, `%` or `%%`. Return None if the result might not be exact."""
    if len(value) > 256 or len(pattern) > 64 or BRACKET in pattern:
        return None
    steps = _steps(pattern)
    sizes = range(len(value) + 1)
    for size in reversed(sizes) if len(operator) == 2 else sizes:
        if operator[0] == "#" and _matches(steps, value[:size]):
            return value[size:]
        if operator[0] == "%" and _matches(steps, value[len(value) - size :]):
            return value[: len(value) - size]
    return value


def _steps(pattern: str) -> list[str]:
    """Split a pattern into one item per character: a literal, ANY, ONE, or BRACKET followed by its set."""
    steps = []
    index = 0
    while index < len(pattern):
        char = pattern[index]
        end = -1
        if char == BRACKET:
            end = pattern.find("]", index + (3 if pattern[index + 1 : index + 2] in ("!", "^") else 2))
        if end < 0:
            steps.append(char if char in (ANY, ONE) else unmark(char))
            index += 1
            continue
        members = unmark(pattern[index + 1 : end])
        if "[" in members or "]" in pattern[end + 1 :].split(BRACKET)[0]:
            # A named class, or a quoted bracket: it is safe to match more than the shell does.
            return [*steps, ANY]
        steps.append(BRACKET + members)
        index = end + 1
    return steps


def _matches(steps: list[str], name: str) -> bool:
    step = position = 0
    retry: tuple[int, int] | None = None
    while position < len(name):
        if step < len(steps) and steps[step] == ANY:
            step += 1
            retry = step, position
        elif step < len(steps) and _accepts(steps[step], name[position]):
            step += 1
            position += 1
        elif retry:
            step, position = retry = retry[0], retry[1] + 1
        else:
            return False
    return all(rest == ANY for rest in steps[step:])


def _accepts(step: str, char: str) -> bool:
    if step[0] != BRACKET:
        return step in (ONE, char)
    negated = step[1] in "!^"
    members = step[2:] if negated else step[1:]
    is_member = char in members.replace("-", "") or char in (members[:1], members[-1:])
    for index in range(1, len(members) - 1):
        is_member = is_member or (members[index] == "-" and members[index - 1] <= char <= members[index + 1])
    return is_member != negated
