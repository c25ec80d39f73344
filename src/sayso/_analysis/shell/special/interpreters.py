"""Shells and interpreters: where their code comes from, and whether it can be read."""

from __future__ import annotations

import os
import sys

from sayso._analysis.resolve_path import is_absent
from sayso._analysis.shell import catalog, roles
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.parts import Part
from sayso._analysis.shell.values import HOLE, is_name


def shell(invocation: Invocation) -> None:
    """Judge a shell by its script, which comes from `-c`, a file or standard input."""
    found = invocation.options
    operands = found.operands
    invocation.context.zsh = invocation.context.zsh or invocation.program == "zsh"
    harmless = invocation.context.lists("shell")["options"]
    if found.unlisted_flag or any(name not in harmless for name in found.values("-o")):
        invocation.mark_unknown("its flags change how the shell reads commands")
    if found.has("-c") and operands:
        invocation.part.needs_rule = invocation.part.kind != "read"
        invocation.script(operands[0], None if any(HOLE in word for word in operands[1:]) else operands[2:])
    elif found.has("-n") and not found.unlisted_flag and not any(word[:1] == "+" for word in operands):
        roles.apply_operands(invocation, operands, "read*")
    elif operands and not found.has("-s") and operands[0] not in ("-", "/dev/stdin"):
        _from_file(invocation, operands[0])
    else:
        stdin = invocation.walk.input()
        invocation.walk.stdin = None
        if stdin.exact is not None and invocation.walk.forks == 0:
            invocation.part.needs_rule = invocation.part.kind != "read"
            start = len(invocation.context.parts)
            invocation.script(stdin.exact)
            readers = invocation.context.lists("shell")["partial_readers"]
            if any(
                part.name in readers and _reads_script(part) for part in invocation.context.parts[start:-1]
            ):
                invocation.mark_unknown("a command in its script could swallow a part of the script")
        else:
            invocation.escalate("inline")
            invocation.mark_unknown("the script that it runs is known only at run time")
            if stdin.download:
                invocation.part.hazard = "download-run"
            elif stdin.hints:
                invocation.script(" ".join(stdin.hints).removeprefix("-e "))
        invocation.walk.stdin = stdin


def _reads_script(part: Part) -> bool:
    """Say whether a part may read standard input, which is the rest of the script that it is in."""
    piped = any(f"| {part.name}" in text for text in part.pipelines)
    leads = any(text.startswith(part.name) for text in part.pipelines)
    return (leads or not piped) and (not part.accesses or "-" in part.text.split() or "/dev/" in part.text)


def _from_file(invocation: Invocation, word: str) -> None:
    invocation.escalate("script")
    invocation.access("read", word)
    if invocation.is_download(word):
        invocation.part.hazard = "download-run"


def interpreter(invocation: Invocation) -> None:
    found = invocation.options
    if invocation.entry.kind == "inline":
        if invocation.program in ("fish", "csh", "tcsh") and found.operands:
            # Their syntax is near enough to bash's for a deny to be found.
            invocation.script(found.operands[0])
        if any(HOLE in word and invocation.is_download(word) for word in found.operands[:1]):
            invocation.part.hazard = "download-run"
    elif invocation.entry.kind == "run" or (invocation.entry.kind == "read" and not found.operands):
        roles.apply_operands(invocation, found.operands, "source*")
        if any(word.startswith("-") for word in found.operands):
            invocation.escalate("other")
    elif found.operands and found.operands[0] not in ("-", "/dev/stdin"):
        _from_file(invocation, found.operands[0])
        if found.operands[0].rpartition("/")[2] == "sayso" or "sayso/__main__" in found.operands[0]:
            invocation.wrap(["sayso", *found.operands[1:]])
    else:
        invocation.part.kind = "inline"
        if invocation.walk.input().download:
            invocation.part.hazard = "download-run"


def python(invocation: Invocation) -> None:
    words = invocation.arguments
    index = 0
    while index < len(words) and words[index].startswith("-") and len(words[index]) > 1:
        word = words[index]
        letters = word[1:].lstrip("bBdEIOPqsSuv")
        index += 1
        if letters[:1] == "m" and (letters[1:] or index < len(words)):
            rest = [letters[1:], *words[index:]] if letters[1:] else words[index:]
            _module(invocation, rest, tail=0 if letters[1:] else len(rest))
            return
        if letters[:1] == "c":
            invocation.escalate("inline")
            if any(HOLE in word and invocation.is_download(word) for word in words[index - 1 : index + 1]):
                invocation.part.hazard = "download-run"
            return
        if letters == "V":
            return
        if letters[:1] in ("W", "X"):
            value = letters[1:] or "".join(words[index : index + 1])
            index += not letters[1:]
            if not is_name(value.replace(":", "_")):
                invocation.escalate("other")
        elif letters:
            invocation.escalate("other")
    rest = words[index:]
    if not rest or rest[0] in ("-", "/dev/stdin"):
        invocation.escalate("inline")
        if invocation.walk.input().download:
            invocation.part.hazard = "download-run"
    elif rest[0].rpartition("/")[2] == "sayso" or rest[0].endswith("sayso/__main__.py"):
        invocation.wrap(["sayso", *rest[1:]])
        invocation.escalate("script")
    elif rest[0] in ("manage.py", "./manage.py"):
        invocation.escalate("run")
        roles.apply(invocation, "source", rest[0])
        if inner := invocation.wrap(["django-admin", *rest[1:]], tail=0):
            inner.part.spellings += invocation.part.spellings
    else:
        _from_file(invocation, rest[0])


def _module(invocation: Invocation, words: list[str], *, tail: int) -> None:
    """Judge `python -m`. A module that the catalog lists as a PyPI tool is judged as that tool."""
    name = "sayso" if words[0].startswith("sayso.") else words[0]
    entry = catalog.find(invocation.context.programs, name)
    if entry is None or entry.package != "pypi":
        invocation.escalate("script")
        invocation.part.name += " -m"
        invocation.part.aliases.append(tuple(None if HOLE in word else word for word in words))
        return
    invocation.part.needs_rule = invocation.part.kind != "read"
    inner = invocation.wrap([name, *words[1:]], tail=tail)
    if inner and (not invocation.context.in_workspace(invocation.part.cwd) or _is_shadowed(inner, name)):
        # Python looks for the module in the current folder first.
        inner.escalate("script")
    if inner and not tail:
        inner.part.spellings += invocation.part.spellings


def _is_shadowed(invocation: Invocation, module: str) -> bool:
    """Say whether a local file would be imported in place of a read-only tool or a standard module."""
    if invocation.part.kind != "read":
        return False
    folder = invocation.part.cwd or ""
    try:
        names = os.listdir(folder)
    except OSError as error:
        return not is_absent(error)
    return any(
        (stem := name.partition(".")[0]) in sys.stdlib_module_names or stem == module
        for name in names
        if name.endswith((".py", ".pyc", ".so")) or os.path.isfile(f"{folder}/{name}/__init__.py")
    )


def uv_run(invocation: Invocation) -> None:
    words = invocation.options.operands
    if words and invocation.options.has("-m", "--module"):
        invocation.part.needs_rule = invocation.part.kind != "read"
        _module(invocation, words, tail=len(words))
    elif words and "://" in words[0]:
        invocation.escalate("script")
        invocation.part.hazard = "download-run"
    else:
        invocation.wrap(words)


def coverage(invocation: Invocation) -> None:
    words = invocation.options.operands
    if words and invocation.options.has("-m"):
        _module(invocation, words, tail=len(words))
    elif words:
        _from_file(invocation, words[0])
