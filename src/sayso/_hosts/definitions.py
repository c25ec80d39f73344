"""Reading the Markdown files that define a host's skills, commands and sub-agents.

Such a file can make the host run programs that no hook is told of. Its header is YAML, which is only
searched here: a doubtful spelling counts as a match.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sayso._model.errors import InputError
from sayso._text.files import read_bytes

_MAX_BYTES = 1 << 20
_MAX_ENTRIES = 5000
_HEADER = re.compile(r"\s*---(.*?)(?:\n[ \t]*---|\Z)", re.DOTALL)
#: Keys under which a header names programs to start, or another shell for its commands.
_RUNS = "hooks|mcpServers|mcp-servers|shell"
_ESCAPED_KEY = re.compile(r'"[^"\n\\]{0,20}\\[^"\n]{1,120}"[ \t]*:')


@dataclass(frozen=True)
class Definition:
    path: str
    text: str

    @classmethod
    def read(cls, path: str) -> Definition:
        # Hosts read past bytes that aren't UTF-8, so those must not hide the rest of the file.
        return cls(path, read_bytes(path, _MAX_BYTES).decode("utf-8-sig", "replace"))

    @property
    def header(self) -> str:
        # Only the header's line ends are changed. To a shell, a carriage return is part of a word.
        found = _HEADER.match(re.sub(r"\r\n?", "\n", self.text))
        return found[1] if found else ""

    def values(self, keys: str) -> list[str]:
        """The text after each of these keys, up to the next line that isn't indented or an item of a list."""
        key = rf"""(?:^|[{{,])[ \t]*(?:[?&!]\S{{0,40}}[ \t]+)?["']?(?:{keys})["']?\s{{0,80}}:"""
        return re.findall(rf"{key}(.*(?:\n[ \t-].*)*)", self.header, re.MULTILINE)

    def is_named(self, name: str) -> bool:
        """Whether the file's name, its folder's or its header's is `name`, whatever the punctuation."""
        folder, file = os.path.split(self.path)
        own = os.path.basename(folder) if file.lower() == "skill.md" else file[:-3].removesuffix(".agent")
        given = (re.split(r"[\n#,}]", value.lstrip(" \t\n>|+-"))[0] for value in self.values("name"))
        return _letters(name) in map(_letters, (own, *given))

    def doubt(self) -> str | None:
        """Why using it can't be judged, if its header may start programs."""
        if self.values(_RUNS) or _ESCAPED_KEY.search(self.header):
            return f"{self.path} has its own hooks, servers or shell, which run unseen by sayso"
        return None


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def definitions_in(folders: Iterable[str]) -> Iterator[Definition]:
    """Yield the definitions in these folders and below them. Raises InputError if one can't be read."""
    waiting, seen, count = list(folders), set(), 0
    while waiting:
        folder = waiting.pop()
        if not os.path.isdir(folder) or (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        try:
            names = os.listdir(folder)
        except OSError as error:
            raise InputError(f"{folder}: can't be read: {error.strerror}") from None
        # The other files in a skill's folder are only material for it.
        if "skills" in folder.split(os.sep):
            names = [name for name in names if name.lower() == "skill.md"] or names
        count += len(names)
        if count > _MAX_ENTRIES:
            raise InputError(f"{folder}: there are more than the limit of {_MAX_ENTRIES:,} files to look at")
        for name in names:
            path = os.path.join(folder, name)
            if name.lower().endswith(".md") and os.path.isfile(path):
                yield Definition.read(path)
            else:
                waiting.append(path)


def with_parents(*folders: str | None) -> list[str]:
    """Return the folders and all those above them, since a host looks upwards for its definitions."""
    found: dict[str, None] = {}
    for folder in map(os.path.abspath, filter(None, folders)):
        while folder not in found:
            found[folder], folder = None, os.path.dirname(folder)
    return list(found)
