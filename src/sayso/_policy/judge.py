"""From the rules that match each subject of a call to one decision."""

from __future__ import annotations

import stat

from sayso._model.decision import STRICTNESS, Decision, Finding, Rule
from sayso._model.text import shorten, visible
from sayso._policy import paths, patterns, ranking
from sayso._policy.entries import ALLOW, ASK, NO_FILE
from sayso._policy.patterns import NAME
from sayso._policy.subjects import Command

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from sayso._model.decision import Effect
    from sayso._policy.entries import Entry
    from sayso._policy.protection import Protection
    from sayso._policy.subjects import Subject

    #: A subject, the rules that match it, and the ask and deny rules that may.
    Matched = tuple[Subject, list[Entry], list[Entry]]
    #: What an approval must answer, with the reason and the cause.
    Question = tuple[Rule, str, str]

LARGE_READ = 5 * 2**20
DEFAULT = Rule("default", "*", "ask", "the policy's default")
UNKNOWN = Rule("unknown", "*", "ask", "built in")
LARGE = Rule("large-read", "read", "ask", "built in")
SELF_PROTECTION = Rule("self-protection", "*", "deny", "built in")
_VERBS = {"allow": "is allowed by", "ask": "needs approval under", "deny": "is denied by"}
_DEFAULTS = {
    None: "and the policy has no default",
    "allow": "and the default is to allow",
    "ask": "and the default is to ask",
    "deny": "and the default is to deny",
}


def quoted(text: str) -> str:
    return f"`{text}`" if len(text) <= 200 and text.isprintable() else f"`{visible(shorten(text, 200))}`"


def by_rule(entry: Entry, text: str, remark: str = "") -> str:
    """The reason for a rule's decision: the rule's own, if it gives one."""
    if entry.reason:
        return entry.reason
    rule = entry.rule
    lead = f"{quoted(text)} {remark}, and" if remark and entry.strict else quoted(text)
    after = f" after {' or '.join(entry.after)}" if entry.after else ""
    return f"{lead} {_VERBS[rule.effect]} the rule {quoted(rule.pattern)}{after} ({rule.origin})"


def by_default(default: Effect | None, text: str, remark: str = "") -> str:
    return f"No rule matches {quoted(text)}{remark and ', which ' + remark}, {_DEFAULTS[default]}"


def decide_plainly(
    tool: str, entries: list[Entry], layers: ranking.Layers, default: Effect | None
) -> Decision | None:
    """A quick way to what a Judge says of a call that is one subject. None if an observing rule matches."""
    if not entries:
        effect, reason = default or "deny", by_default(default, tool)
        finding = Finding(tool, effect, reason, None, tool)
        return Decision(effect, reason, findings=(finding,), asking=(DEFAULT,) if effect == "ask" else ())
    best = entries[0]
    if len(entries) == 1 and best.alone is not None and tool == best.rule.pattern:
        return best.alone
    if len(entries) > 1:
        entries = sorted(entries, key=ranking.rank, reverse=True)
        if any(entry.observe for entry in entries):
            return None
        best = ranking.winner(entries, layers)
        rules = tuple([entry.rule for entry in entries])
    elif best.observe:
        return None
    else:
        rules = (best.rule,)
    asking: tuple[Rule, ...] = ()
    if best.strictness == ASK:
        asks = ranking.asking(entries, layers)
        best, asking = asks[0], tuple({entry.rule.id: entry.rule for entry in asks}.values())
    rule, reason = best.rule, by_rule(best, tool)
    finding = Finding(tool, rule.effect, reason, rule, tool)
    return Decision(rule.effect, reason, rule=rule, rules=rules, findings=(finding,), asking=asking)


class Judge:
    """Decides one call. Every finding can only make the decision stricter."""

    __slots__ = ("layers", "default", "granted", "protection", "findings", "rules", "asking", "covering")

    def __init__(
        self,
        layers: ranking.Layers,
        default: Effect | None,
        granted: Iterable[tuple[str, str, str]],
        protection: Protection | None,
    ) -> None:
        self.layers = layers
        self.default = default
        self.granted = granted
        self.protection = protection
        self.findings: list[Finding] = []
        self.rules: dict[tuple[str, str, str], Entry] = {}
        self.asking: dict[str, Rule] = {}
        #: The commands whose decision stands for their own files too.
        self.covering: set[Subject] = set()

    def decide(self, matched: list[Matched]) -> Decision:
        acts = any(subject.needs_rule for subject, _, _ in matched if isinstance(subject, Command))
        for subject, sure, possible in matched:
            if subject.guessed:
                self._judge_guess(subject, sure)
                continue
            forbidden = self.protection and self.protection.forbids(subject)
            sure = [entry for entry in sure if self._bears_on(entry, subject, acts)]
            for entry in sure:
                self.rules[entry.rule.id, entry.rule.pattern, entry.rule.origin] = entry
            if forbidden:
                owner = subject.owner
                hazard = f"{quoted(owner.text)} {owner.remark()}, and" if owner and owner.part.hazard else ""
                reason = f"{hazard or quoted(subject.text)} is denied: {forbidden}"
                self._note(subject, "deny", reason, SELF_PROTECTION, "self-protection")
            else:
                self._judge(subject, sure, possible)
        if not self.findings:
            self._note(matched[0][0], "allow", "The command does nothing that needs a rule", None)
        deciding = max(self.findings, key=_weight)
        rules = [entry.rule for entry in sorted(self.rules.values(), key=ranking.rank, reverse=True)]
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
        return subject.own and (subject.owner in self.covering or subject.kind == "fetch")

    def _bears_on(self, entry: Entry, subject: Subject, acts: bool) -> bool:
        if entry.layer == NO_FILE and not entry.strict:
            return True
        by_name = entry.pattern[1] == NAME and not entry.facts
        if subject.mode == "list" and entry.strict and (subject.owner or not by_name):
            return False
        # A rule such as `*` has been weighed against the command's own rule, and does not get a second go
        # at the command's wrapper or files.
        if isinstance(subject, Command):
            return subject.needs_rule or not (acts and by_name and not entry.excepts)
        return not (self._is_covered(subject) and patterns.names_tool(entry.pattern, ("shell",)))

    def _judge(self, subject: Subject, sure: list[Entry], possible: list[Entry]) -> None:
        best = ranking.winner(sure, self.layers) if sure else None
        optional = not subject.needs_rule or self._is_covered(subject)
        effect: Effect = best.rule.effect if best else "allow" if optional else self.default or "deny"
        if isinstance(subject, Command) and _covers_files(subject, effect, sure):
            self.covering.add(subject)
        doubtful = possible or subject.unknown or subject.place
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
            asks = ranking.asking(sure, self.layers)
            questions = [(entry.rule, by_rule(entry, text, remark), subject.cause()) for entry in asks]
        if doubtful:
            questions += self._doubts(subject, sure, possible)
        if best is None and effect == "ask":
            # What can't be known explains more than that no rule matches it.
            questions.insert(len(questions) if subject.unknown else 0, (DEFAULT, reason, subject.cause()))
        if questions:
            self._ask(subject, questions)
        elif not optional:
            self._note(subject, effect, reason, best.rule if best else None)

    def _judge_guess(self, subject: Subject, sure: list[Entry]) -> None:
        """A file that a command only may use asks, where a rule that names it would ask or deny."""
        named = [entry for entry in sure if entry.pattern[1] != NAME and paths.is_narrow(entry.pattern[2])]
        best = ranking.winner(named, self.layers) if named else None
        lead = f"{quoted(subject.owner.text if subject.owner else '')} may {visible(subject.text)}"
        if forbidden := self.protection and self.protection.forbids(subject):
            self._ask(subject, [(UNKNOWN, f"{lead}, and {forbidden}", subject.cause())])
        elif best and best.strict:
            rule = best.rule
            reason = f"{lead}, which {_VERBS[rule.effect]} the rule {quoted(rule.pattern)} ({rule.origin})"
            self._ask(subject, [(rule if best.strictness == ASK else UNKNOWN, reason, subject.cause())])

    def _doubts(self, subject: Subject, sure: list[Entry], possible: list[Entry]) -> list[Question]:
        """What holds a subject at ask, though a rule or the default allows it."""
        found: list[Question] = []
        text = quoted(subject.text)
        unknown = subject.unknown or (self.protection and self.protection.endangers(subject))
        if unknown:
            cause = subject.cause() if subject.kind != "shell" else "unknown command"
            found.append((UNKNOWN, f"{text} can't be judged before it runs: {unknown}", cause))
        for entry in sorted(possible, key=ranking.rank, reverse=True):
            rule = entry.rule
            # A rule with named approvers must not be got round by hiding a word in a variable.
            if unknown and not (rule.approvers or not rule.self_approve):
                continue
            reason = (
                f"{text} is partly unknown, and may match the rule {quoted(rule.pattern)} ({rule.origin})"
            )
            found.append((rule if entry.strictness == ASK else UNKNOWN, reason, subject.cause()))
        status = subject.place.status if subject.whole and subject.mode == "read" and subject.place else None
        large = status and stat.S_ISREG(status.st_mode) and status.st_size > LARGE_READ
        if status and large and not any(map(self._names_file, sure)):
            reason = f"{text} would take in {status.st_size:,} bytes, which is over 5 MiB; read a part of it"
            found.append((LARGE, reason, "large read"))
        return found

    def _names_file(self, entry: Entry) -> bool:
        if entry.strictness != ALLOW or entry.pattern[1] != "read":
            return False
        return paths.is_narrow(entry.pattern[2]) and not self.layers[entry.layer][2]

    def _ask(self, subject: Subject, questions: list[Question]) -> None:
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
        """The standing approval that answers `rule` for this subject."""
        for rule_id, text, approval in self.granted:
            if rule_id == rule.id and extends_to(pattern := patterns.cached(text), subject):
                return Rule(approval, text, "allow", f"approval {approval}", patterns.specificity(pattern))
        return None

    def _note(
        self, subject: Subject, effect: Effect, reason: str, rule: Rule | None, cause: str = ""
    ) -> None:
        finding = Finding(subject.text, effect, reason, rule, cause or subject.cause())
        if not self.findings or vars(finding) != vars(self.findings[-1]):
            self.findings.append(finding)


def extends_to(pattern: patterns.Pattern, subject: Subject) -> bool:
    """Whether a pattern covers the subject, or the command that it belongs to. A tool's name covers all."""
    owner = subject.owner
    if patterns.covers(pattern, subject):
        return True
    return owner is not None and (subject.own or pattern[1] == NAME) and patterns.covers(pattern, owner)


def _covers_files(command: Command, effect: Effect, sure: list[Entry]) -> bool:
    if effect != "allow":
        return True
    if any(entry.strictness == ALLOW and "kind" not in entry.facts for entry in sure):
        return True
    return not command.needs_rule and all(
        access.mode == "list" for access in command.part.accesses if access.own
    )


def _weight(finding: Finding) -> tuple[int, bool, int]:
    rule = finding.rule
    return STRICTNESS[finding.effect], rule is SELF_PROTECTION, rule.specificity if rule else -1
