"""sed, whose script can write files (`w`), read them (`r`) and run commands (`e`)."""

from __future__ import annotations

import re

from sayso._analysis.shell import file_roles, roles
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.values import HOLE, Content, origin_of


class _Unclear(Exception):
    """The script's effect can't be known. The message says why."""


def sed(invocation: Invocation) -> None:
    found = invocation.options
    files = list(found.operands)
    suffixes = found.values("-i", "-I", "--in-place")
    words = invocation.arguments
    # BSD's -i takes its suffix as the next word.
    if suffixes and files and files[0] in ("", ".bak", ".orig") and words[words.index(files[0]) - 1] == "-i":
        suffixes.append(files.pop(0))
    scripts = found.values("-e", "--expression")
    if not scripts and not found.has("-f", "--file"):
        scripts, files = files[:1], files[1:]
    if any(HOLE in script and origin_of(script).content > Content.TOKEN for script in scripts):
        invocation.mark_unknown("its script is known only at run time")
    else:
        try:
            _scan(invocation, "\n".join(scripts).replace(HOLE, "0"))
        except _Unclear as error:
            invocation.mark_unknown(str(error))
    prints_all = not found.has("-n", "--quiet", "--silent") and not any(s.endswith("q") for s in scripts)
    for word in files:
        roles.apply(invocation, "rewrite" if suffixes else "print" if prints_all else "read", word)
        for suffix in filter(None, suffixes):
            file_roles.write(invocation, HOLE if "*" in suffix or "/" in suffix else word + suffix, own=False)


def _scan(invocation: Invocation, script: str) -> None:
    """Record the files that a sed script reads and writes, or raise `_Unclear`."""
    index = 0
    while index < len(script):
        char = script[index]
        index += 1
        if char in " \t\n;{}!,$~+0123456789=dDgGhHlnNpPqQxzFIM":
            continue
        if char == "/":
            index = _past(script, index, "/", regex=True)
        elif char == "\\" and index < len(script):
            index = _past(script, index + 1, script[index], regex=True)
        elif char in "sy" and index < len(script):
            delimiter = script[index]
            index = _past(script, index + 1, delimiter, regex=char == "s")
            index = _past(script, index, delimiter, regex=False)
            # A `w` or `e` among the flags reads just as the command of that name does.
            index = _skip(r"[gpiImM0-9 \t]*", script, index)
        elif char in ":btT":
            index = _skip(r"[ \t]*[^;\n} \t]*", script, index)
        elif char in "aic":
            while index < len(script) and script[index] != "\n":
                index += 2 if script[index] == "\\" else 1
        elif char in "#rRwW":
            end = script.find("\n", index)
            end = len(script) if end < 0 else end
            name, index = script[index:end].lstrip(), end
            if char in "rR":
                invocation.access("read", name)
            elif char in "wW":
                file_roles.write(invocation, name, own=False)
        elif char == "e":
            raise _Unclear("its script runs a command")
        else:
            raise _Unclear("its script isn't understood")


def _skip(pattern: str, script: str, index: int) -> int:
    """Return the index after whatever `pattern` matches at `index`."""
    match = re.compile(pattern).match(script, index)
    return match.end() if match else index


def _past(script: str, index: int, delimiter: str, *, regex: bool) -> int:
    """Return the index after the delimiter that ends a pattern or a replacement."""
    if delimiter in "\\\n[]":
        raise _Unclear("its script isn't understood")
    while index < len(script):
        char = script[index]
        if char == delimiter:
            return index + 1
        if char == "[" and regex:
            index = _past_set(script, index + 1)
        else:
            index += 2 if char == "\\" else 1
    raise _Unclear("its script isn't understood")


def _past_set(script: str, index: int) -> int:
    """Return the index after the `]` that ends a bracket expression."""
    index += script[index : index + 1] == "^"
    index += script[index : index + 1] == "]"
    while index < len(script) and script[index] != "]":
        if script[index : index + 2] in ("[:", "[.", "[="):
            index = script.find(script[index + 1] + "]", index + 2) + 2
            if index < 2:
                raise _Unclear("its script isn't understood")
        else:
            index += 1
    return index + 1
