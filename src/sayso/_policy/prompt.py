"""What a prompt says: the reason, all the parts that ask, and what would stop the asking."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

from sayso._analysis.resolve_path import CHILD, HOME, WORKSPACE
from sayso._model.call import Call
from sayso._model.decision import Decision, Finding, Rule
from sayso._model.errors import InputError
from sayso._policy import patterns
from sayso._policy.decide import quoted
from sayso._policy.kinds import KINDS
from sayso._policy.layers import PROJECT_FILES
from sayso._policy.load.rules import RESERVED_IDS
from sayso._policy.policy import Policy
from sayso._policy.subjects import Command, Path, Subject, Url
from sayso._scan.detector import MASK_OPENING
from sayso._scan.record import mask_text

#: A prompt with more parts than this counts the rest, since nobody would read on.
_MOST_PARTS = 40
_LONGEST_PATTERN = 200


class Remedy(NamedTuple):
    """A pattern that would allow a part. It is `exact` unless it leaves some of the part's words open."""

    pattern: str
    exact: bool = True


def prompt_for(policy: Policy, call: Call, decision: Decision) -> str:
    """Return what a person is told of a decision to ask. It is not masked."""
    asking = [finding for finding in decision.findings if finding.effect == "ask"]
    parts = list(dict.fromkeys(finding.subject for finding in asking))
    shown, rest = parts[:_MOST_PARTS], len(parts[_MOST_PARTS:])
    findings = [finding for finding in asking if finding.subject in shown]
    sentences = [it.reason for it in findings if it.rule and it.reason not in decision.reason]
    if len(parts) > 1:
        names = ", ".join(map(quoted, shown)) + f", and {rest:,} more" * bool(rest)
        sentences.append(f"{len(parts):,} parts ask: {names}")
    elif parts and parts[0] != call.tool and parts[0] not in decision.reason:
        sentences.append(f"The part that asks is {quoted(parts[0])}")
    if policy.layers and policy.layers.waiting:
        files = " and ".join(os.path.relpath(path, policy.root) for path in policy.layers.waiting)
        sentences.append(f"Changes to {files} wait for `sayso trust`")
    for rule in filter(_is_written, decision.asking[:_MOST_PARTS]):
        sentences.append(f"To stop asking, change the rule {quoted(rule.pattern)} ({rule.origin})")
    sentences += _how_to_allow(policy, call, _lacking_a_rule(findings))
    if not sentences:
        return decision.reason
    whole = dict.fromkeys([decision.reason, *sentences])
    return " ".join(it if it.endswith((".", "!", "?")) else f"{it}." for it in whole)


def _is_written(rule: Rule) -> bool:
    """Whether it is a rule in a policy's file. A limit or a function says for itself what is wanted."""
    return not (rule.id in RESERVED_IDS or rule.id.startswith(("python:", "limit:")))


def _lacking_a_rule(findings: Iterable[Finding]) -> list[str]:
    """Return the parts that aren't allowed, though no rule that someone wrote says so."""
    held = [finding for finding in findings if finding.effect != "allow"]
    return [it.subject for it in held if it.rule is None or it.rule.id in RESERVED_IDS]


def _how_to_allow(policy: Policy, call: Call, parts: list[str]) -> list[str]:
    if not parts:
        return []
    found = remedies(policy, call, parts)
    # Try the patterns, so that none is offered in vain.
    scope = call.scope.replace(allow=(*call.scope.allow, *(it.pattern for it in found.values() if it)))
    still = set(_lacking_a_rule(policy.decide(call.replace(scope=scope)).findings))
    working = {part: remedy for part, remedy in found.items() if remedy and part not in still}
    sentences = []
    if left := [quoted(part) for part in found if part not in working]:
        sentences.append(f"No narrow rule would allow {', '.join(left) if len(found) > 1 else 'it'}")
    if texts := list(dict.fromkeys(it.pattern for it in working.values())):
        lead = "To stop asking about the rest" if left else "To stop asking"
        if policy.layers or os.path.basename(policy.path) == PROJECT_FILES["project"]:
            flag = "" if policy.layers else "--project "
            sentences.append(f"{lead}, a person can run `sayso allow {flag}{shlex.join(texts)}`")
        else:
            listed = ", ".join(f"`{text}`" for text in texts)
            sentences.append(f"{lead}, add {listed} to `allow` in {os.path.basename(policy.path)}")
    return sentences


def remedies(policy: Policy, call: Call, parts: list[str]) -> dict[str, Remedy | None]:
    """Return the narrowest pattern for each of these parts of a call, or None where none is narrow."""
    subjects = {subject.text: subject for subject in policy.subjects(call)}
    found = {part: _remedy(subjects[part]) for part in parts if part in subjects}
    return {part: it if it and _is_usable(it.pattern) else None for part, it in found.items()}


def _remedy(subject: Subject) -> Remedy | None:
    if subject.unknown:
        return None
    if isinstance(subject, Command):
        return _for_command(subject)
    if isinstance(subject, Path):
        return _for_path(subject)
    if isinstance(subject, Url):
        if subject.address is None:
            return None
        host, port = subject.address.host, subject.address.port
        return Remedy(f"fetch({host}{'' if port in (None, 80, 443) else f':{port}'})")
    if subject.text in KINDS or "*" in subject.text or "(" in subject.text:
        return None
    return Remedy(subject.text, exact=not subject.args)


def _for_command(command: Command) -> Remedy | None:
    part = command.part
    # An interpreter runs whatever is piped into it, so even its exact words would allow anything.
    if part.kind == "inline" or part.hazard or not part.spellings:
        return None
    known = takewhile(lambda word: word is not None, part.spellings[0])
    words = [shlex.quote(str(word)).replace("*", r"\*") for word in known]
    exact = f"shell({' '.join(words)})"
    if len(words) == len(part.spellings[0]) and _is_usable(exact):
        return Remedy(exact)
    # What is left is a long or unknown argument, such as the text of a pull request.
    head = list(takewhile(re.compile(r"[\w./][\w./:-]*").fullmatch, words))
    return Remedy(f"shell({' '.join(head)} *)", exact=False) if len(head) > 1 else None


def _for_path(subject: Path) -> Remedy | None:
    if subject.resolved is None:
        return None
    views = subject.resolved.views
    start, names = "//", subject.resolved.names
    for anchor, prefix in ((HOME, "~/"), (WORKSPACE, "./")):
        if views[anchor]:
            start, names = prefix, views[anchor][0]
    path = "/".join(re.sub(r"[*?\[{\\]", r"\\\g<0>", name) for name in names if name != CHILD)
    # A pattern for a folder takes in all that lies below it.
    return Remedy(f"{subject.kind}({start}{path})", exact=CHILD not in names) if path else None


def _is_usable(pattern: str) -> bool:
    """Whether a pattern can go into a policy. Its text comes from an agent, and may hold a secret."""
    if len(pattern) > _LONGEST_PATTERN or not pattern.isprintable() or "`" in pattern:
        return False
    try:
        patterns.parse(pattern, allow=True)
    except InputError:
        return False
    return MASK_OPENING not in mask_text(pattern)
