"""Which files a snapshot holds: what git doesn't ignore, and small ignored files that are worth keeping."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Literal, TypeAlias

from sayso._model.call import Call
from sayso._policy.load import load_text
from sayso._policy.policy import Policy
from sayso._snapshots.entry import Coverage, content_digest
from sayso._snapshots.git import Repository, read_small

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

#: How much of a folder is held: what isn't ignored; small files, since it is ignored; or only tracked files.
Standing: TypeAlias = Literal["project", "ignored", "output"]

#: An ignored file is small up to this many bytes, and an ignored folder up to this many entries.
SMALL_FILE, SMALL_FOLDER = 1024 * 1024, 500

OUTPUT = "build output or a cache"
SECRET = "an ignored secret"
LARGE_IGNORED = "ignored, and larger than 1 MB"
MANY_IGNORED = f"ignored, and holds more than {SMALL_FOLDER} files"
#: The reasons that no longer apply once git tracks the file.
IF_UNTRACKED = (OUTPUT, SECRET, LARGE_IGNORED, MANY_IGNORED)

#: Only this many lines at the end of an ignore file count. What the others ignore is held.
_MOST_LINES = 10_000
#: RE2 runs out of memory on a set of some thousands of patterns.
_BATCH = 500
#: Lines that the matcher reads differently from git: escapes or classes in brackets, and a tab at the end.
_MISREAD = re.compile(r"\[[^][\\]*[\\[]|[^\S ] *$")
_ENVIRONMENTS = (".venv", "venv")
#: A folder that holds one of these is a virtual environment or a cache, whatever its name.
_OUTPUT_MARKS = ("pyvenv.cfg", "CACHEDIR.TAG")
_OUTPUT_ENDINGS = (
    *(".pyc", ".pyo", ".o", ".obj", ".a", ".so", ".dylib", ".dll", ".exe", ".class", ".tsbuildinfo"),
    *(".log", ".cache", ".eslintcache", ".coverage", ".DS_Store", ".egg-info"),
)


@dataclass(frozen=True)
class IgnoreRules:
    """The ignore patterns in force in one folder: the text of each file with its folder, weakest first."""

    repository: Repository | None
    texts: tuple[tuple[str, str], ...] = ()
    #: Changes whenever the patterns do.
    digest: bytes = b""

    @classmethod
    def at_top(cls, repository: Repository, user_file: str) -> IgnoreRules:
        rules = cls(repository, digest=b"repository")
        for path in (user_file, os.path.join(repository.shared, "info", "exclude")):
            rules = rules.add(repository.top, read_small(path))
        return rules

    @classmethod
    def at_root(
        cls, root: str, repository: Repository | None, user_file: str, coverage: Coverage
    ) -> IgnoreRules:
        """The rules that reach the workspace from above. With no repository, the usual caches are ignored."""
        if repository is not None:
            rules, folder = cls.at_top(repository, user_file), repository.top
            while folder != root:
                rules = rules.add(folder, read_small(os.path.join(folder, ".gitignore")))
                folder = os.path.join(folder, os.path.relpath(root, folder).split(os.sep)[0])
                # A repository of dotfiles in the home folder ignores everything, and has no say here.
                if rules.ignores(folder + "/"):
                    break
            else:
                return rules
        return cls(None).add(root, "".join(f"{name}/\n" for name in (*coverage.caches, *_ENVIRONMENTS)))

    def add(self, folder: str, text: str) -> IgnoreRules:
        digest = content_digest(self.digest + os.fsencode(f"{folder}\0{text}"))
        texts = (*self.texts, (os.path.join(folder, ""), text))
        has_patterns = re.search(r"(?m)^[^#\r\n]", text)
        return IgnoreRules(self.repository, texts, digest) if has_patterns else self

    def ignores(self, path: str) -> bool:
        """Whether the patterns ignore an absolute path. A folder's path ends with a slash."""
        for folder, text in reversed(self.texts):
            for spec in _compiled(text):
                if (verdict := spec.check_file(_valid(path[len(folder) :])).include) is not None:
                    return verdict
        return False

    def tracks(self, path: str) -> bool:
        return self.repository is not None and self.repository.tracks(path)


def _valid(text: str) -> str:
    """Replace the bytes that aren't UTF-8, which the matcher refuses."""
    return os.fsencode(text).decode("utf-8", "replace")


@lru_cache(maxsize=256)
def _compiled(text: str) -> list[GitIgnoreSpec]:
    """Compile an ignore file in batches, the strongest first. A batch that fails ignores nothing."""
    # Imported late, because it is slow to load and most snapshots meet no new name.
    from pathspec import GitIgnoreSpec  # noqa: PLC0415
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern  # noqa: PLC0415

    patterns = []
    for line in _valid(text).removeprefix("\ufeff").replace("\r\n", "\n").split("\n")[-_MOST_LINES:]:
        if _MISREAD.search(line) and line[0] != "!":
            continue
        # Git passes over a line that is no pattern. To git, `a/**` is what is in `a`, and not `a` itself.
        with suppress(ValueError, re.error):
            patterns.append(GitIgnoreSpecPattern(re.sub(r"/\*\*(/? *)$", r"/**/*\1", line)))
    # Unlike Python's own matcher, RE2 can't be made to take for ever by a pattern that the agent wrote.
    specs = []
    for start in reversed(range(0, len(patterns), _BATCH)):
        with suppress(Exception):
            specs.append(GitIgnoreSpec(patterns[start : start + _BATCH], backend="re2"))
    return specs


@lru_cache(maxsize=8)
def _secrets_policy(denied: tuple[str, ...]) -> Policy:
    """Allows reading all files but those that the presets or the user's policy take for secrets."""
    listed = json.dumps(denied, ensure_ascii=False).replace("\x7f", r"\u007f")  # It is TOML too.
    return load_text(f'extends = ["read-only"]\ndeny = {listed}')


def is_small_folder(path: str) -> bool:
    left, folders = SMALL_FOLDER, [path]
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if (left := left - 1) < 0:
                    return False
                if entry.is_dir(follow_symlinks=False) and entry.name not in (".git", "__pycache__"):
                    folders.append(entry.path)
    return True


@dataclass(frozen=True)
class Selection:
    """Decides which entries of one folder a snapshot holds. Paths are absolute."""

    root: str
    coverage: Coverage
    rules: IgnoreRules
    standing: Standing

    def folder_standing(self, path: str) -> Standing:
        if self.standing == "output":
            return "output"
        if self.standing == "project" and not self.rules.ignores(path + "/"):
            # Such a folder ignores itself, with a `.gitignore` of its own that says `*`.
            is_marked = any(os.path.lexists(os.path.join(path, mark)) for mark in _OUTPUT_MARKS)
            hides = is_marked and "*" in read_small(os.path.join(path, ".gitignore")).split()
            return "output" if hides else "project"
        name = os.path.basename(path)
        is_output = (
            name in (*self.coverage.caches, *self.coverage.outputs, *_ENVIRONMENTS)
            or name.endswith(_OUTPUT_ENDINGS)
            or any(os.path.lexists(os.path.join(path, mark)) for mark in _OUTPUT_MARKS)
        )
        return "output" if is_output else "ignored"

    def why_skip_file(self, path: str, size: int, held_size: int) -> str:
        """Why a file is left out, or nothing if it is held. `held_size` is that of its last copy, or 0."""
        if size > self.coverage.max_file_bytes:
            return f"larger than the limit of {self.coverage.max_file_bytes / 2**20:g} MB"
        if self.standing == "project" and not self.rules.ignores(path):
            return ""
        if self.standing == "output" or path.endswith(_OUTPUT_ENDINGS):
            why = OUTPUT
        # A command must not be able to hide a file's loss by first adding it to `.gitignore`.
        elif size > max(SMALL_FILE, held_size):
            why = LARGE_IGNORED
        else:
            read = Call("read", {"path": _valid(path)}, cwd=self.root, workspace=self.root)
            why = "" if _secrets_policy(self.coverage.denied).decide(read).effect == "allow" else SECRET
        return "" if why and self.rules.tracks(path) else why
