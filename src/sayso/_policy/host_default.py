"""`default = "host"`: which of the calls that no rule matches may be left to the coding agent's own rules.

The policy decides as it would with `default = "ask"`. If the default is then the only thing that asks, and
the call holds nothing that a person must see, the decision is marked. A hook may leave a marked call to its
host. To everything else it is an ordinary ask.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from sayso._analysis.shell.parts import KINDS, Danger
from sayso._model.decision import Decision, Rule
from sayso._policy.decide import DEFAULT, ending_for_default, quoted
from sayso._policy.match.index import Matches, RuleIndex
from sayso._policy.precedence import Ranking
from sayso._policy.subjects import Command, Path

#: The mark. It has the default's id, so that a standing approval answers either.
_LEFT_TO_HOST = DEFAULT.replace(origin='the policy\'s default, "host"')
#: A forced push counts as "rewrite", as does whatever else drops commits.
KINDS_THAT_ASK = ("push", "rewrite", "discard", "credentials", "govern")
#: Commands of those kinds that the catalog doesn't describe, as their words without flags.
_UNLISTED = {
    "push": re.compile(
        r"(git (send-pack|(subtree|lfs) push)"
        r"|(docker|podman|docker-compose) ((compose|image|manifest) )?push) "
    ),
    "discard": re.compile(r"(docker|podman) (volume (rm|remove)|(volume|system) prune) "),
    "credentials": re.compile(
        r"(aws (configure (get|export-credentials)|ecr get-login-password|secretsmanager get-secret-value)"
        r"|gcloud (auth (application-default )?print-\S+|secrets versions access)"
        r"|vault (read|kv get|print token)"
        r"|az (account get-access-token|keyvault secret show)|kubectl get secrets?(/\S+)?) "
    ),
}


def may_be_left_to_host(decision: Decision) -> bool:
    return decision.effect == "ask" and decision.asking == (_LEFT_TO_HOST,)


def distinct(asking: Iterable[Rule]) -> tuple[Rule, ...]:
    """Keep one rule of each id, for a call of several parts. The mark stays only if no part lacks it."""
    by_id: dict[str, Rule] = {}
    for rule in asking:
        if rule != _LEFT_TO_HOST or rule.id not in by_id:
            by_id[rule.id] = rule
    return tuple(by_id.values())


def mark(decision: Decision, matched: list[Matches], index: RuleIndex, ranking: Ranking) -> Decision:
    """Mark the decision if its call may be left to the host. Otherwise say which part prevents that."""
    if decision.effect != "ask" or decision.asking != (DEFAULT,):
        return decision
    asked = {finding.subject for finding in decision.findings if finding.effect == "ask"}
    for matches in matched:
        subject, owner = matches.subject, matches.subject.owner
        # A command's own files have no findings while the command asks, but they count here.
        if subject.text not in asked and not (owner and owner.text in asked):
            continue
        if isinstance(subject, Command) and (remark := _why_seen(subject)):
            what = f"No rule matches {quoted(subject.text)}, which {remark}"
        elif isinstance(subject, Path) and _is_left_out(matches, index, ranking):
            what = f"A preset leaves out {quoted(subject.text)}"
        else:
            continue
        return decision.replace(reason=f"{what}, and that is never left to the coding agent's own rules")
    reason = decision.reason.replace(ending_for_default("ask"), ending_for_default("host"))
    return decision.replace(reason=reason, asking=(_LEFT_TO_HOST,))


def _why_seen(command: Command) -> str:
    """Say what the command does that a person must see, or nothing."""
    part = command.part
    if part.hazard or part.kind in KINDS_THAT_ASK:
        return command.remark()
    if isinstance(command.objection, Danger):
        return str(command.objection)
    for spelling in (*part.spellings, *part.aliases):
        words = " ".join(word for word in spelling[:12] if word and word[0] != "-") + " "
        for kind, commands in _UNLISTED.items():
            if commands.match(words):
                return KINDS[kind]
    return ""


def _is_left_out(matches: Matches, index: RuleIndex, ranking: Ranking) -> bool:
    """Whether a preset allows reading or writing in general, but not of this path, and no rule does."""
    path = matches.subject
    if matches.sure or (path.mode == "list" and path.owner):
        return False
    general = [it for it in index.named(path.kind) if not it.strict and ranking.is_presets(it)]
    if not path.guessed:
        return bool(general)
    # Any word that looks like a path is guessed to be read and written, so only the named exceptions count.
    return any(pattern.touches(path) for rule in general for pattern in rule.terms.excepts)
