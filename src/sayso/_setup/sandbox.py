"""Trying the sandbox on this machine, and what `doctor` says about it."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from sayso._analysis.resolve_path import ANYWHERE
from sayso._analysis.shell.revisions import top_level
from sayso._hosts.host import Host
from sayso._hosts.other_hooks import find_other_hook
from sayso._model import bubblewrap
from sayso._model.call import NO_SCOPE
from sayso._model.text import shorten
from sayso._policy.match.addresses import UrlPattern
from sayso._policy.match.paths import PathPattern
from sayso._policy.match.rules import CompiledRule
from sayso._policy.path_rules import PathRules
from sayso._policy.policy import Policy

Remark = tuple[Literal["ok", "warning", "problem"], str]

_TRIAL_POLICY = 'extends = ["coding"]\n[sandbox]\nrequired = true\n'
#: The first bubblewrap whose set-up follows no links.
_SOUND_VERSION = (0, 12)
_MOST_LISTED = 8


def trial(project: Path) -> str | None:
    """Confine a script in a scratch project. Returns why that failed, or None if it worked."""
    if obstacle := bubblewrap.obstacle(str(project)):
        return obstacle
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        scratch = Path(home, "project")
        scratch.mkdir()
        for name, text in {
            "sayso.toml": _TRIAL_POLICY,
            ".env": "seen",
            "try.sh": "cat .env; echo ran",
        }.items():
            (scratch / name).write_text(text)
        kept = {
            name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH") if name in os.environ
        }
        command = [sys.executable, "-m", "sayso", "exec", "--policy", "sayso.toml", "--shell", "sh try.sh"]
        try:
            done = subprocess.run(
                command,
                cwd=scratch,
                env={**kept, "HOME": home},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=60,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"a trial command gave no answer: {error}"
    if done.stdout == b"ran\n":
        return None
    return f"a trial command was not confined: {shorten(done.stderr.decode(errors='replace').strip(), 300)}"


def examine(policy: Policy, project: Path) -> Iterator[Remark]:
    """Say whether the policy's sandbox works here, and where it falls short of the policy."""
    if not policy.sandbox.enabled or policy.observe:
        return
    if obstacle := bubblewrap.obstacle(str(project)):
        if policy.sandbox.required:
            yield "problem", f"Scripts and runners are denied, since {obstacle}"
        else:
            yield "warning", f"Nothing is confined, and calls are decided as without it, since {obstacle}"
        return
    if failure := trial(project):
        yield "problem", f"Scripts and runners fail, since {failure}. Mend that, or turn [sandbox] off"
        return
    yield "ok", "A trial command ran confined"
    for warning in (*_weaknesses(project), *_beyond_mounts(policy, project)):
        yield "warning", warning
    for limit, rules in _unenforced(policy).items():
        own = [f"{it.pattern.text} ({it.rule.origin})" for it in rules if not policy.ranking.is_presets(it)]
        presets = [f"{it.rule.id} ({it.rule.origin})" for it in rules if policy.ranking.is_presets(it)]
        yield "warning" if own else "ok", f"{limit}: {', '.join(dict.fromkeys(own + presets))}"


def examine_host(host: Host, policy: Policy, project: Path) -> Iterator[Remark]:
    """Say what keeps a host's commands from being confined."""
    if not policy.sandbox.enabled or policy.observe:
        return
    for gap in host.sandbox_gaps(project):
        yield (
            "problem" if policy.sandbox.required else "warning",
            f"Its commands are not confined, since {gap}",
        )
    if host.rewrites_commands and (doubt := find_other_hook(host, host.hook_files(project))):
        yield "warning", f"Scripts ask in spite of the sandbox, since {doubt}"


def _weaknesses(project: Path) -> Iterator[str]:
    from sayso._run.sandbox import kernel  # Only Linux has what it imports.  # noqa: PLC0415

    said = subprocess.run(
        [bubblewrap.find(str(project)) or "", "--version"], capture_output=True, text=True
    ).stdout
    if tuple(map(int, re.findall(r"\d+", said))) < _SOUND_VERSION:
        yield f"{said.strip()} can be misled by links as it sets up, and may lack overlays; upgrade to 0.12"
    if not kernel.can_refuse_sockets():
        yield (
            "This kernel's Landlock can't refuse Unix sockets, so they are masked, and one that is made "
            "outside /run while a command runs is open to it"
        )
    if Path(os.path.realpath(sys.prefix)).is_relative_to(project):
        yield (
            f"sayso runs from {sys.prefix}, so confined installs can't change that environment; "
            "install sayso outside the project, as with pipx"
        )


def _beyond_mounts(policy: Policy, project: Path) -> Iterator[str]:
    from sayso._run.sandbox import git, survey  # Only Linux has what they import.  # noqa: PLC0415

    root = os.path.realpath(project)
    looking = survey.Survey(PathRules(policy, root, NO_SCOPE, ()))
    if not looking.rules.verdict(root, is_folder=True).readable:
        yield 'No rule lets the workspace be read, so confined commands find it closed; allow "read(/**)"'
        return
    try:
        hidden = [found.path for found in looking.search(root) if not found.verdict.readable]
    except OSError as error:
        yield f"No command can be confined here, since {error}"
        return
    if (top := top_level(root)) and (tracked := git.tracked(top, hidden)):
        names, rest = ", ".join(tracked[:_MOST_LISTED]), len(tracked) - _MOST_LISTED
        names += f", and {rest:,} more" if rest > 0 else ""
        yield f"These files are committed, so `git show` can read them in the sandbox: {names}"


def _unenforced(policy: Policy) -> dict[str, list[CompiledRule]]:
    """Group the asks and denies that the sandbox enforces only in part, by a sentence on what it misses."""
    found: dict[str, list[CompiledRule]] = {}
    for rule in policy.index.rules:
        if rule.strict and not rule.observe and (limit := _limit_of(rule)):
            found.setdefault(limit, []).append(rule)
    return found


def _limit_of(rule: CompiledRule) -> str | None:
    pattern = rule.pattern
    if rule.terms.after:
        return "These can't take account of files that confined code reads or writes, only of calls"
    if isinstance(pattern, UrlPattern):
        return "The proxy can't see an https path, so these close their whole host" if pattern.path else None
    if not isinstance(pattern, PathPattern):
        is_command = pattern.form in ("shell", "pipeline") or "hazard" in rule.terms.facts
        return "These rules don't see the commands that a confined script runs" if is_command else None
    if pattern.form == "write":
        return "A script can create a workspace file that these rules match; sayso then moves it aside"
    if (
        pattern.anchor == ANYWHERE
        or pattern.literal_start() != pattern.segments[: -1 if pattern.is_folder() else None]
    ):
        return "These rules hide only the files that sayso finds when a command starts"
    return None
