"""Shells and interpreters: where their code comes from, and whether it can be read."""

from __future__ import annotations

import os
import sys

from sayso._analysis.shell import catalog, roles
from sayso._analysis.shell.values import HOLE, is_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._analysis.shell.invocation import Invocation
    from sayso._analysis.shell.parts import Part


def shell(call: Invocation) -> None:
    found = call.options
    operands = found.operands
    call.scene.zsh = call.scene.zsh or call.program == "zsh"
    harmless = call.scene.lists("shell")["options"]
    if found.strange or any(name not in harmless for name in found.values("-o")):
        call.doubt("its flags change how the shell reads commands")
    if found.has("-c") and operands:
        call.part.needs_rule = call.part.kind != "read"
        call.script(operands[0], None if any(HOLE in word for word in operands[1:]) else operands[2:])
    elif found.has("-n") and not found.strange and not any(word[:1] == "+" for word in operands):
        roles.apply_operands(call, operands, "read*")
    elif operands and not found.has("-s") and operands[0] not in ("-", "/dev/stdin"):
        _from_file(call, operands[0])
    else:
        stdin = call.walk.input()
        call.walk.stdin = None
        if stdin.exact is not None and call.walk.forks == 0:
            call.part.needs_rule = call.part.kind != "read"
            start = len(call.scene.parts)
            call.script(stdin.exact)
            readers = call.scene.lists("shell")["partial_readers"]
            if any(part.name in readers and _reads_script(part) for part in call.scene.parts[start:-1]):
                call.doubt("a command in its script could swallow a part of the script")
        else:
            call.become("inline")
            call.doubt("the script that it runs is known only at run time")
            if stdin.download:
                call.part.hazard = "download-run"
            elif stdin.hints:
                call.script(" ".join(stdin.hints).removeprefix("-e "))
        call.walk.stdin = stdin


def _reads_script(part: Part) -> bool:
    piped = any(f"| {part.name}" in text for text in part.pipelines)
    leads = any(text.startswith(part.name) for text in part.pipelines)
    return (leads or not piped) and (not part.accesses or "-" in part.text.split() or "/dev/" in part.text)


def _from_file(call: Invocation, word: str) -> None:
    call.become("script")
    call.access("read", word)
    if call.is_download(word):
        call.part.hazard = "download-run"


def interpreter(call: Invocation) -> None:
    found = call.options
    if call.entry.kind == "inline":
        if call.program in ("fish", "csh", "tcsh") and found.operands:
            # Their syntax is near enough to bash's for a deny to be found.
            call.script(found.operands[0])
        if any(HOLE in word and call.is_download(word) for word in found.operands[:1]):
            call.part.hazard = "download-run"
    elif call.entry.kind == "run" or (call.entry.kind == "read" and not found.operands):
        roles.apply_operands(call, found.operands, "source*")
        if any(word.startswith("-") for word in found.operands):
            call.become("other")
    elif found.operands and found.operands[0] not in ("-", "/dev/stdin"):
        _from_file(call, found.operands[0])
        if found.operands[0].rpartition("/")[2] == "sayso" or "sayso/__main__" in found.operands[0]:
            call.wrap(["sayso", *found.operands[1:]])
    else:
        call.part.kind = "inline"
        if call.walk.input().download:
            call.part.hazard = "download-run"


def python(call: Invocation) -> None:
    words = call.arguments
    index = 0
    while index < len(words) and words[index].startswith("-") and len(words[index]) > 1:
        word = words[index]
        letters = word[1:].lstrip("bBdEIOPqsSuv")
        index += 1
        if letters[:1] == "m" and (letters[1:] or index < len(words)):
            rest = [letters[1:], *words[index:]] if letters[1:] else words[index:]
            _module(call, rest, tail=0 if letters[1:] else len(rest))
            return
        if letters[:1] == "c":
            call.become("inline")
            if any(HOLE in word and call.is_download(word) for word in words[index - 1 : index + 1]):
                call.part.hazard = "download-run"
            return
        if letters == "V":
            return
        if letters[:1] in ("W", "X"):
            value = letters[1:] or "".join(words[index : index + 1])
            index += not letters[1:]
            if not is_name(value.replace(":", "_")):
                call.become("other")
        elif letters:
            call.become("other")
    rest = words[index:]
    if not rest or rest[0] in ("-", "/dev/stdin"):
        call.become("inline")
        if call.walk.input().download:
            call.part.hazard = "download-run"
    elif rest[0].rpartition("/")[2] == "sayso" or rest[0].endswith("sayso/__main__.py"):
        call.wrap(["sayso", *rest[1:]])
        call.become("script")
    elif rest[0] in ("manage.py", "./manage.py"):
        call.become("run")
        roles.apply(call, "source", rest[0])
        if inner := call.wrap(["django-admin", *rest[1:]], tail=0):
            inner.part.spellings += call.part.spellings
    else:
        _from_file(call, rest[0])


def _module(call: Invocation, words: list[str], *, tail: int) -> None:
    name = "sayso" if words[0].startswith("sayso.") else words[0]
    entry = catalog.find(call.scene.programs, name)
    if entry is None or entry.package != "pypi":
        call.become("script")
        call.part.name += " -m"
        call.part.aliases.append(tuple(None if HOLE in word else word for word in words))
        return
    call.part.needs_rule = call.part.kind != "read"
    inner = call.wrap([name, *words[1:]], tail=tail)
    if inner and (not call.scene.in_workspace(call.part.cwd) or _is_shadowed(inner, name)):
        # Python looks for the module in the current folder first.
        inner.become("script")
    if inner and not tail:
        inner.part.spellings += call.part.spellings


def _is_shadowed(call: Invocation, module: str) -> bool:
    """Whether a file in the folder would stand in for a reading module, or for one that it imports."""
    if call.part.kind != "read":
        return False
    folder = call.part.cwd or ""
    try:
        names = os.listdir(folder)
    except OSError:
        return False
    return any(
        (stem := name.partition(".")[0]) in sys.stdlib_module_names or stem == module
        for name in names
        if name.endswith((".py", ".pyc", ".so")) or os.path.isfile(f"{folder}/{name}/__init__.py")
    )


def uv_run(call: Invocation) -> None:
    words = call.options.operands
    if words and call.options.has("-m", "--module"):
        call.part.needs_rule = call.part.kind != "read"
        _module(call, words, tail=len(words))
    elif words and "://" in words[0]:
        call.become("script")
        call.part.hazard = "download-run"
    else:
        call.wrap(words)


def coverage(call: Invocation) -> None:
    words = call.options.operands
    if words and call.options.has("-m"):
        _module(call, words, tail=len(words))
    elif words:
        _from_file(call, words[0])
