"""The policy's `read` and `write` rules, in the form that the sandbox needs to make mounts of them.

Every verdict comes from the same judge as a tool call's. The patterns only say where to look: two paths
can have different verdicts only if some pattern ends at one of them.
"""

from __future__ import annotations

import fnmatch
import glob
import re
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from sayso._analysis.resolve_path import ResolvedPath
from sayso._model.call import Call, Scope
from sayso._model.decision import Decision
from sayso._policy.match.paths import PathPattern, Segment
from sayso._policy.policy import Policy
from sayso._policy.protection import PROTECTED_NAMES, Protection
from sayso._policy.subjects import Path

ANY_NAME = ("*",)


class Verdict(NamedTuple):
    """What may be done with a path unasked. `ruled` is True if a rule, and not the default, stops reading."""

    readable: bool
    writable: bool
    ruled: bool


class PathRules:
    """The path rules for one caller in one workspace.

    restricting  The patterns of ask and deny rules, and the exceptions to allow rules.
    allowing     The other patterns.
    """

    def __init__(self, policy: Policy, workspace: str, scope: Scope, seen: Collection[str]) -> None:
        self._policy, self._workspace, self._scope, self._seen = policy, workspace, scope, seen
        self.forget_disk()
        self.restricting: set[PathPattern] = set()
        self.allowing: set[PathPattern] = set()
        for rule in policy.index.rules:
            own, excepted = (
                (self.restricting, self.allowing) if rule.strict else (self.allowing, self.restricting)
            )
            excepted.update(it for it in rule.terms.excepts if isinstance(it, PathPattern))
            # A preset's wildcards, such as those for the hosts' notes, would each take many mounts.
            if isinstance(pattern := rule.pattern, PathPattern) and (
                rule.strict
                or pattern.literal_start() == pattern.segments
                or not policy.ranking.is_presets(rule)
            ):
                own.add(pattern)
        patterns = [[it for it in pattern.segments if it] for pattern in self.restricting | self.allowing]
        ends = [names[-1] for names in patterns if names and names[-1] != ANY_NAME]
        ways = [name for names in patterns for name in names[:-1] if isinstance(name, str)]
        parents = [names[-2] for names in patterns if len(names) > 1 and names[-1] == ANY_NAME]
        #: Whether a pattern may end at this name.
        self.may_end_at = name_test([*map(as_glob, ends), *PROTECTED_NAMES])
        #: Whether a pattern may end at every name in a folder that has this name.
        self.may_end_below = name_test(map(as_glob, parents))
        #: Whether a pattern passes through a folder that has this name.
        self.may_pass = name_test([*map(as_glob, ways), *PROTECTED_NAMES])

    def forget_disk(self) -> None:
        """Look at the disk anew from now on."""
        self.resolver = self._policy.resolver(
            Call("read", {}, cwd=self._workspace, workspace=self._workspace)
        )
        self.protection = Protection(self.resolver, self._policy.files, ())

    def verdict(self, path: str, *, is_folder: bool, is_link: bool = False) -> Verdict:
        """Judge the path as it is written. For a folder, judge a file in it that no pattern names."""
        reading, writing = (self._decide(self._subject(path, mode)) for mode in ("read", "write"))
        # A folder isn't protected for the sake of the files in it, which get verdicts of their own.
        protected = not is_folder and self.protection.forbids(self._subject(path, "write", sweeps=is_link))
        readable = reading.effect == "allow"
        return Verdict(
            readable, writing.effect == "allow" and not protected, not readable and bool(reading.rule)
        )

    def _subject(self, path: str, mode: str, *, sweeps: bool = False) -> Path:
        resolved = ResolvedPath(self.resolver, path, mode, sweeps, self.resolver.disk.ignores_case(path))
        return Path(path, (mode,), {"path": path}, mode, False, resolved)

    def _decide(self, subject: Path) -> Decision:
        return self._policy.decide_subject(subject, self._scope, self._seen)


def as_glob(segment: Segment) -> str:
    """Return a glob that fits at least the names that the segment does."""
    if not isinstance(segment, tuple):
        return "*" if segment is None else glob.escape(segment)
    return "".join(
        glob.escape(it[0]) if isinstance(it, tuple) else "*" if it == "*" else "?" for it in segment
    )


def name_test(globs: Iterable[str]) -> Callable[[str], object]:
    """Return a test of whether a name fits any of the globs, in either letter case."""
    return re.compile("|".join(map(fnmatch.translate, set(globs))) or "(?!)", re.IGNORECASE).match
