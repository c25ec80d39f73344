"""Adding rules to a policy's file, for `allow` and `suggest --apply`. Comments and line endings are kept."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from sayso._model.errors import InputError
from sayso._policy import accepting, layers, sources, trust
from sayso._policy.layers import Found, Place
from sayso._policy.load import load_policy, load_text
from sayso._policy.policy import Policy
from sayso._text import tomltext
from sayso._text.files import decode_text, encoding_of
from sayso._text.saving import replace_file

#: Gives a file's new text from its old one.
Edit = Callable[[str], str]


def adding(rules: Iterable[Mapping[str, Any]]) -> Edit:
    """Return the edit that allows each rule: a plain pattern joins `allow`, and others become tables."""
    return partial(_with_allows, list(rules))


def _with_allows(rules: list[Mapping[str, Any]], text: str) -> str:
    for rule in rules:
        if rule.keys() == {"match"}:
            text = tomltext.with_item(text, "allow", rule["match"])
        else:
            keys = "".join(f"{key} = {tomltext.spell(value)}\n" for key, value in rule.items())
            table = f'[[rule]]\n{keys}effect = "allow"\n'
            text = text if table in text else with_table(table, text)
    return text


def with_table(table: str, text: str) -> str:
    return text.removesuffix("\n") + "\n\n" + table if text else table


class Editor:
    """Edits a policy that is one file and what it extends. `policy` is the policy as it is now."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._saved = sources.read(path) if os.path.lexists(path) else b""
        self._text = decode_text(self._saved, path)
        self.policy = self._load()

    def _load(self) -> Policy:
        return load_policy(self.path)

    def policy_after(self, edit: Edit) -> Policy:
        """Return the policy that the edit would give. Nothing is written."""
        return load_text(edit(self._text), self.path)

    def save(self, edit: Edit) -> None:
        encoding = encoding_of(self._saved)
        ending = "\r\n" if "\r\n" in self._saved.decode(encoding) else "\n"
        replace_file(self.path, self._saved, edit(self._text).replace("\n", ending).encode(encoding))


class LayerEditor(Editor):
    """Edits one layer. A project's accepted copy gets the same edit, so that nothing else is accepted."""

    def __init__(self, found: Found, layer: str) -> None:
        self._found, self._place = found, found.place(layer)
        place = self._place
        self._copy = accepting.accepted_copy(place) or trust.Copy({})
        self._key = os.path.basename(place.path)
        # A clone's file may be a link to any other, such as the user's own policy.
        real = os.path.realpath(place.path)
        if place.copy and not (trust.is_own(real, place.project(found.root)) or real in self._copy.outside):
            raise InputError(f"{place.path}: is a link to {real}; if that is meant, run `sayso trust` first")
        super().__init__(place.path)

    def _load(self) -> Policy:
        policy = Policy(layers.compile_layers(self._found))
        if policy.layers and policy.layers.errors:
            raise InputError(policy.layers.errors[0])
        return policy

    def _copy_after(self, edit: Edit) -> trust.Copy:
        texts = self._copy.texts
        return trust.Copy({**texts, self._key: edit(texts.get(self._key, ""))}, self._copy.outside)

    def policy_after(self, edit: Edit) -> Policy:
        copy = self._copy_after(edit) if self._place.copy else trust.Copy({self._key: edit(self._text)})
        return Policy(layers.compile_layers(self._found, (self._place, copy)))

    def save(self, edit: Edit) -> None:
        super().save(edit)
        if self._place.copy:
            trust.save(self._place.copy, self._copy_after(edit))
        if self._place.layer == "local" and not self._place.exists:
            _keep_out_of_git(self._place)


def _keep_out_of_git(place: Place) -> None:
    """Have Git ignore a new local policy, which an agent's next `git add -A` would otherwise commit."""
    folder, name = os.path.split(place.path)
    with suppress(OSError), open(os.path.join(folder, ".git", "info", "exclude"), "a+b") as file:
        file.seek(0)
        if name.encode() not in file.read().split():
            file.write(f"\n{name}\n".encode())
