"""Turning the rules that match each subject of a call into one decision."""

from __future__ import annotations

import stat
from collections.abc import Iterable
from typing import NamedTuple

from sayso._model.decision import STRICTNESS, Decision, Finding, Rule
from sayso._model.text import shorten, visible
from sayso._policy import patterns, precedence
from sayso._policy.match.index import Matches
from sayso._policy.match.paths import PathPattern
from sayso._policy.match.pattern import NAME, Pattern
from sayso._policy.match.rules import ALLOW, ASK, NO_FILE, CompiledRule
from sayso._policy.protection import Protection
from sayso._policy.schema import Default, Effect
from sayso._policy.subjects import Command, Subject

LARGE_READ = 5 * 2**20
DEFAULT = Rule("default", "*", "ask", "the policy's default")
UNKNOWN = Rule("unknown", "*", "ask", "built in")
LARGE = Rule("large-read", "read", "ask", "built in")
UNREADABLE = Rule("unreadable-file", "write", "ask", "built in")
CONFINED = Rule("sandbox:confined", "shell", "allow", "built in")
SELF_PROTECTION = Rule("self-protection", "*", "deny", "built in")
_VERBS = {"allow": "is allowed by", "ask": "needs approval under", "deny": "is denied by"}
_DEFAULTS = {
    None: "and the policy has no default",
    "allow": "and the default is to allow",
    "host": "and the default leaves it to a coding agent's own rules, or else asks",
    "ask": "and the default is to ask",
    "deny": "and the default is to deny",
}


def quoted(text: str) -> str:
    return f"`{text}`" if len(text) <= 200 and text.isprintable() else f"`{visible(shorten(text, 200))}`"


def by_rule(compiled: CompiledRule, text: str, remark: str = "") -> str:
    """Return the rule's own reason, or else a sentence that names the rule."""
    if compiled.reason:
        return compiled.reason
    rule = compiled.rule
    lead = f"{quoted(text)} {remark}, and" if remark and compiled.strict else quoted(text)
    after = f" after {' or '.join(compiled.terms.after)}" if compiled.terms.after else ""
    return f"{lead} {_VERBS[rule.effect]} the rule {quoted(rule.pattern)}{after} ({rule.origin})"


def ending_for_default(default: Default | None) -> str:
    return _DEFAULTS[default]


def by_default(default: Effect | None, text: str, remark: str = "") -> str:
    return f"No rule matches {quoted(text)}{remark and ', which ' + remark}, {_DEFAULTS[default]}"


class Question(NamedTuple):
    """One thing that an approval must answer."""

    rule: Rule
    reason: str
    cause: str


class Judge:
    """Decides one call. Each subject gives a finding, and the strictest finding is the decision."""

    __slots__ = ("asking", "covering", "default", "findings", "granted", "protection", "ranking", "rules")

    def __init__(
        self,
        ranking: precedence.Ranking,
        default: Default | None,
        granted: Iterable[tuple[str, str, str]],
        protection: Protection | None,
    ) -> None:
        self.ranking = ranking
        # What "host" adds to "ask" comes afterwards (host_default.py).
        self.default: Effect | None = "ask" if default == "host" else default
        self.granted = granted
        self.protection = protection
        self.findings: list[Finding] = []
        self.rules: dict[tuple[str, str, str], CompiledRule] = {}
        self.asking: dict[str, Rule] = {}
        #: The commands whose decision also applies to the files that they are meant to work on.
        self.covering: set[Subject] = set()

    def decide(self, matched: list[Matches]) -> Decision:
        any_needs_rule = any(it.subject.needs_rule for it in matched if isinstance(it.subject, Command))
        for matches in matched:
            subject, sure, possible = matches.subject, matches.sure, matches.possible
            if subject.guessed:
                if not subject.contained:
                    self._judge_guess(subject, sure + possible)
                continue
            forbidden = self.protection and self.protection.forbids(subject)
            sure = [compiled for compiled in sure if self._counts(compiled, subject, any_needs_rule)]
            for compiled in sure:
                self.rules[compiled.rule.id, compiled.rule.pattern, compiled.rule.origin] = compiled
            if forbidden:
                owner = subject.owner
                hazard = f"{quoted(owner.text)} {owner.remark()}, and" if owner and owner.part.hazard else ""
                reason = f"{hazard or quoted(subject.text)} is denied: {forbidden}"
                self._note(subject, "deny", reason, SELF_PROTECTION, "self-protection")
            else:
                self._judge(subject, sure, possible, matches.unreadable)
        if not self.findings:
            self._note(matched[0].subject, "allow", "The command does nothing that needs a rule", None)
        deciding = max(self.findings, key=_weight)
        rules = [compiled.rule for compiled in sorted(self.rules.values(), key=precedence.rank, reverse=True)]
        if deciding.rule and deciding.rule not in rules:
            rules.insert(0, deciding.rule)
        return Decision(
            deciding.effect,
            deciding.reason,
            rule=deciding.rule,
            rules=tuple(rules),
            findings=tuple(self.findings),
            asking=tuple(self.asking.values()) if deciding.effect == "ask" else (),
        )

    def _is_covered(self, subject: Subject) -> bool:
        """Whether the subject is a file or address that is decided along with its command."""
        return subject.own and (subject.owner in self.covering or subject.kind == "fetch")

    def _counts(self, compiled: CompiledRule, subject: Subject, any_needs_rule: bool) -> bool:
        """Whether a matching rule counts. `any_needs_rule` says if any command in the call needs a rule."""
        if compiled.file == NO_FILE and not compiled.strict:
            return True
        by_name = compiled.pattern.form == NAME and not compiled.terms.facts
        if subject.mode == "list" and compiled.strict and (subject.owner or not by_name):
            return False
        # A rule such as `*` was already ranked against the command's own rule. It must not count again
        # for the command's wrapper or files, where nothing would outrank it.
        if isinstance(subject, Command):
            return subject.needs_rule or not (any_needs_rule and by_name and not compiled.terms.excepts)
        return not (self._is_covered(subject) and compiled.pattern.names_tool(("shell",)))

    def _judge(
        self,
        subject: Subject,
        sure: list[CompiledRule],
        possible: list[CompiledRule],
        unreadable: list[CompiledRule],
    ) -> None:
        """Note the finding for one subject, unless it needs no rule and nothing speaks against it."""
        best = precedence.winner(sure, self.ranking) if sure else None
        optional = not subject.needs_rule or self._is_covered(subject)
        effect: Effect = best.rule.effect if best else "allow" if optional else self.default or "deny"
        needs_no_prompt = subject.contained and best is None and effect == "ask"
        if needs_no_prompt:
            effect = "allow"
        if isinstance(subject, Command) and _covers_files(subject, effect, sure):
            self.covering.add(subject)
        doubtful = possible or subject.unknown or subject.resolved
        if optional and effect == "allow" and not doubtful:
            return
        text, remark = subject.text, subject.remark()
        reason = (
            by_rule(best, text, remark) if best else by_default(self.default, text, subject.why_unmatched())
        )
        if effect == "deny":
            self._note(subject, effect, reason, best.rule if best else None)
            return
        questions: list[Question] = []
        if best and best.strictness == ASK:
            asks = precedence.asking(sure, self.ranking)
            questions = [
                Question(compiled.rule, by_rule(compiled, text, remark), subject.cause()) for compiled in asks
            ]
        if doubtful:
            questions += self._reasons_to_ask(subject, sure, possible)
        if unreadable and not (best is None and effect == "ask"):
            questions += self._reasons_to_keep(subject, sure, unreadable)
        if best is None and effect == "ask":
            # For an unknown subject, its being unknown is the more useful reason, so that comes first.
            questions.insert(
                len(questions) if subject.unknown else 0, Question(DEFAULT, reason, subject.cause())
            )
        if questions:
            self._ask(subject, questions)
        elif needs_no_prompt:
            self._note(
                subject, effect, f"{quoted(text)} needs no rule, since the sandbox confines it", CONFINED
            )
        elif not optional:
            self._note(subject, effect, reason, best.rule if best else None)

    def _judge_guess(self, subject: Subject, rules: list[CompiledRule]) -> None:
        """Ask about a file that a command might use, if a rule that names that file asks or denies."""
        named = [compiled for compiled in rules if compiled.pattern.is_narrow()]
        best = precedence.winner(named, self.ranking) if named else None
        lead = f"{quoted(subject.owner.text if subject.owner else '')} may {visible(subject.text)}"
        if forbidden := self.protection and self.protection.forbids(subject):
            self._ask(subject, [Question(UNKNOWN, f"{lead}, and {forbidden}", subject.cause())])
        elif subject.resolved and subject.unknown:
            self._ask(subject, [Question(UNKNOWN, f"{lead}, and {subject.unknown}", subject.cause())])
        elif best and best.strict:
            rule = best.rule
            verb = _VERBS[rule.effect] if subject.resolved else "may match"
            reason = f"{lead}, which {verb} the rule {quoted(rule.pattern)} ({rule.origin})"
            self._ask(
                subject, [Question(rule if best.strictness == ASK else UNKNOWN, reason, subject.cause())]
            )

    def _reasons_to_ask(
        self, subject: Subject, sure: list[CompiledRule], possible: list[CompiledRule]
    ) -> list[Question]:
        """Return the reasons to ask about a subject even if a rule or the default allows it."""
        found: list[Question] = []
        text = quoted(subject.text)
        unknown = subject.unknown or (self.protection and self.protection.endangers(subject))
        if subject.contained:
            # Mounts enforce the rules for paths, but nothing enforces those for commands.
            runs_program = isinstance(subject, Command) and subject.part.spellings
            unknown, possible = None, possible if runs_program else []
        if unknown:
            cause = subject.cause() if subject.kind != "shell" else "unknown command"
            found.append(Question(UNKNOWN, f"{text} can't be judged before it runs: {unknown}", cause))
        for compiled in sorted(possible, key=precedence.rank, reverse=True):
            rule = compiled.rule
            # An unknown subject asks anyway. A rule that restricts its approval is still listed, so
            # that hiding a word in a variable doesn't avoid the restriction.
            if unknown and not rule.approvers and rule.self_approve and rule.always:
                continue
            reason = (
                f"{text} is partly unknown, and may match the rule {quoted(rule.pattern)} ({rule.origin})"
            )
            found.append(Question(rule if compiled.strictness == ASK else UNKNOWN, reason, subject.cause()))
        status = (
            subject.resolved.status if subject.whole and subject.mode == "read" and subject.resolved else None
        )
        large = status and stat.S_ISREG(status.st_mode) and status.st_size > LARGE_READ
        if status and large and not any(map(self._allows_by_name, sure)):
            reason = f"{text} would take in {status.st_size:,} bytes, which is over 5 MiB; read a part of it"
            found.append(Question(LARGE, reason, "large read"))
        return found

    def _reasons_to_keep(
        self, subject: Subject, sure: list[CompiledRule], unreadable: list[CompiledRule]
    ) -> list[Question]:
        """Ask before a file that may not be read is changed, since nobody has seen what would be lost."""
        best = precedence.winner(unreadable, self.ranking)
        own = [it.pattern for it in sure if it.strictness == ALLOW and not self.ranking.is_presets(it)]
        if best.strict:
            # Only an allow that is about this file lifts the question. One for all of `src` is not.
            lifted = any(
                isinstance(it, PathPattern)
                and (not it.is_folder() or it.meaning()[1:] == best.pattern.meaning()[1:])
                for it in own
            )
        else:
            # Reading asks only by default, so any allow of the user's lifts that. A rule that names the
            # file and wins is an allow of reading it.
            lifted = (
                bool(own) or self._is_covered(subject) or self.default == "allow" or best.pattern.is_narrow()
            )
        if lifted:
            return []
        rule = best.rule
        reason = (
            f"{quoted(subject.text)} changes a file that may not be read unasked, under the rule "
            f"{quoted(rule.pattern)} ({rule.origin}), so what it holds could be lost unseen"
        )
        return [Question(UNREADABLE, reason, "change of an unreadable file")]

    def _allows_by_name(self, compiled: CompiledRule) -> bool:
        """Whether the user's own rule allows reading this file by name, which lifts the size limit."""
        if compiled.strictness != ALLOW or compiled.pattern.form != "read":
            return False
        return compiled.pattern.is_narrow() and not self.ranking.is_presets(compiled)

    def _ask(self, subject: Subject, questions: list[Question]) -> None:
        """Note that the subject asks, or that it is allowed if standing approvals answer every question."""
        answers = [self._answer(rule, subject) for rule, _, _ in questions]
        still = [question for question, answer in zip(questions, answers, strict=True) if answer is None]
        if answers[0] and not still:
            reason = f"{quoted(subject.text)} is allowed by the standing {answers[0].origin}"
            self._note(subject, "allow", reason, answers[0])
            return
        for rule, _, _ in still:
            self.asking.setdefault(rule.id, rule)
        rule, reason, cause = still[0]
        self._note(subject, "ask", reason, None if rule is DEFAULT else rule, cause)

    def _answer(self, rule: Rule, subject: Subject) -> Rule | None:
        """Return the standing approval that answers `rule` for this subject, if there is one."""
        for rule_id, text, approval in self.granted:
            if rule_id == rule.id and extends_to(pattern := patterns.cached(text), subject):
                return Rule(approval, text, "allow", f"approval {approval}", pattern.specificity())
        return None

    def _note(
        self, subject: Subject, effect: Effect, reason: str, rule: Rule | None, cause: str = ""
    ) -> None:
        finding = Finding(subject.text, effect, reason, rule, cause or subject.cause())
        if not self.findings or finding != self.findings[-1]:
            self.findings.append(finding)


def at_least(decision: Decision, floor: Decision) -> Decision:
    """Return the decision, made as strict as a floor's. If both ask, an approval must answer both."""
    # The limit on size is sayso's own, so a rule of any layer may lift it.
    if floor.effect == "allow" or floor.asking == (LARGE,):
        return decision
    findings = list(decision.findings)
    for finding in floor.findings:
        same = [it for it in findings if it.subject == finding.subject]
        if (
            all(STRICTNESS[it.effect] < STRICTNESS[finding.effect] for it in same)
            and finding.effect != "allow"
        ):
            findings = [*(it for it in findings if it not in same), finding]
    lead = floor if STRICTNESS[floor.effect] > STRICTNESS[decision.effect] else decision
    asking = {rule.id: rule for rule in (*decision.asking, *floor.asking)} if lead.effect == "ask" else {}
    rules = tuple(dict.fromkeys((*lead.rules, *decision.rules)))
    return lead.replace(rules=rules, findings=tuple(findings), asking=tuple(asking.values()))


def extends_to(pattern: Pattern, subject: Subject) -> bool:
    """Whether a pattern covers the subject, directly or through the command that the subject belongs to.

    A command's pattern extends only to that command's own files. A tool's name extends to all of them.
    """
    owner = subject.owner
    if pattern.covers(subject):
        return True
    return owner is not None and (subject.own or pattern.form == NAME) and pattern.covers(owner)


def _covers_files(command: Command, effect: Effect, sure: list[CompiledRule]) -> bool:
    """Whether the command's decision also applies to the files that it is meant to work on."""
    if effect != "allow":
        return True
    if any(it.strictness == ALLOW and it.terms.facts.keys().isdisjoint(("kind", "routine")) for it in sure):
        return True
    return not command.needs_rule and all(
        access.mode == "list" for access in command.part.accesses if access.own
    )


def _weight(finding: Finding) -> tuple[int, bool, int]:
    """Rank findings: the strictest first, then self-protection, then the most specific rule."""
    rule = finding.rule
    return STRICTNESS[finding.effect], rule is SELF_PROTECTION, rule.specificity if rule else -1
