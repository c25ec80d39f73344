"""Matching a command against the forms of the routines. Nothing here reads the disk."""

from __future__ import annotations

import os
from collections.abc import Iterator

from msgspec import Struct

from sayso._analysis.shell import catalog, options
from sayso._analysis.shell.catalog import Entry
from sayso._analysis.shell.context import Context, absolute, normal
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.options import Options
from sayso._analysis.shell.parts import Objection
from sayso._analysis.shell.values import HOLE, Content, origin_of, shown, splits


class Form(Struct, frozen=True):
    """A command that has the shape of a routine.

    routine  The routine's name.
    name     The program and its subcommands.
    options  Its operands, and its flags from before and after the subcommand.
    start    The folder in which the shell starts it, before any flag moves it.
    """

    routine: str
    name: str
    entry: Entry
    options: Options
    start: str | None
    invocation: Invocation

    @property
    def context(self) -> Context:
        return self.invocation.context

    def values(self, role: str) -> list[str]:
        return [flag.value for flag in self.options.flags if flag.role == role]

    def folder(self) -> str:
        """Return the folder in which the command works, which has to be in the workspace."""
        folder = self.start
        for word in self.values("folder"):
            folder = absolute(word, folder)
        # Only git is sure to obey such a flag. A runner may hand it on to its task, and stay where it is.
        stays = self.invocation.program != "git" and not self.context.in_workspace(self.start)
        if folder is None or stays or not self.context.in_workspace(folder):
            raise Objection("runs outside the workspace" if folder else "runs in an unknown folder")
        return os.path.realpath(folder)

    def project_path(self, word: str, folder: str) -> str:
        """Return the path that a word names from `folder`, which has to be in the workspace."""
        path = None if word.startswith("~") or "://" in word else absolute(word, folder)
        if path is None or not self.context.in_workspace(path):
            raise Objection(f"uses a path outside the workspace ({shown(word)})")
        return os.path.realpath(path) if ".." in path.split("/") else normal(path)

    def variables(self) -> set[str]:
        """Return the names of the variables that the line hands to the command."""
        return {*self.invocation.environment, *self.invocation.walk.exported}


def matching(invocation: Invocation, start: str | None) -> Iterator[Form]:
    """Yield the forms that list a command and all of its flags."""
    for routine in catalog.ROUTINES:
        entry = catalog.find_form(invocation.context.programs, routine, invocation.program)
        if entry and (form := _match(invocation, start, routine, entry)):
            yield form


def _match(invocation: Invocation, start: str | None, routine: str, entry: Entry) -> Form | None:
    name, words = invocation.program, invocation.words[1:]
    flags = []
    while entry.has_subcommands:
        found = options.parse(entry, words, stop=True)
        if not found.operands or " " in found.operands[0] or found.dashes is not None:
            break
        child = catalog.find_form(invocation.context.programs, routine, f"{name} {found.operands[0]}")
        if child is None:
            break
        if not _is_listed(entry, words[: -len(found.operands)], found):
            return None
        flags += found.flags
        name, entry, words = f"{name} {found.operands[0]}", child, found.operands[1:]
    if not entry.special:
        return None
    found = options.parse(entry, words, stop=False)
    if not _is_listed(entry, words, found):
        return None
    found.flags[:0] = flags
    return Form(routine, name, entry, found, start, invocation)


def _is_listed(entry: Entry, words: list[str], found: Options) -> bool:
    """Say whether every flag is one that the entry lists, and no run-time word can add another."""
    if found.unlisted_flag or found.possible_flags or (words and entry.flags.get(words[-1])):
        return False
    # The parser passes over flags that are digits, since to most programs they are a count.
    digits = entry.style != "plain" and any(
        word[:1] == "-" and word[1:2].isdigit() and word not in entry.flags for word in words
    )
    return not digits and not any(
        HOLE in word and splits(word) and origin_of(word).content > Content.TOKEN for word in words
    )
