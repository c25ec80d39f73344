"""Proposing rules from people's past answers. Each rule is tried on that history before it is offered."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from sayso._analysis.shell.parts import Part
from sayso._history import narrowest_rule
from sayso._history.command_rules import Analyse
from sayso._history.past_calls import MASKED, PastCall, decide_enforced
from sayso._model.call import Call
from sayso._model.decision import Decision
from sayso._model.errors import InputError, PolicyError
from sayso._model.text import counted
from sayso._policy import lint
from sayso._policy.editing import Editor, with_table
from sayso._policy.load import load_text
from sayso._policy.policy import Policy
from sayso._policy.subjects import Command, Subject
from sayso._scan.record import mask_text
from sayso._text import tomltext

#: How many approvals of similar calls it takes to propose an allow rule.
ENOUGH_APPROVALS = 2


@dataclass
class Suggestion:
    """A proposed rule. `rule` is its [[rule]] table, and `saved` counts the prompts that it avoids."""

    rule: narrowest_rule.Terms
    saved: int = 0

    def toml(self, **more: str) -> str:
        lines = [f"# Would have saved {counted(self.saved, 'prompt')}.", "[[rule]]"]
        lines += [f"{key} = {tomltext.spell(value)}" for key, value in {**self.rule, **more}.items()]
        return "\n".join(lines) + "\n"


class Suggester:
    """Proposes allow rules for calls that were approved, and deny rules for those that were refused."""

    def __init__(self, editor: Editor, answers: Iterable[PastCall], enough_rejections: int) -> None:
        self._editor, self._enough_rejections = editor, enough_rejections
        self._policy = policy = editor.policy
        self._approved: list[PastCall] = []
        self._not_approved: list[PastCall] = []
        for past in answers:
            # Keep the calls that this policy allows too, so that no proposed deny rule stops them.
            (self._approved if past.answer == "approved" else self._not_approved).append(past)
        self._asked = {
            past.id
            for past in self._approved + self._not_approved
            if decide_enforced(policy, past.call).effect == "ask"
        }
        self.prompts = len(self._asked)
        self.saved = 0

    def suggestions(self) -> list[Suggestion]:
        said_no = [past for past in self._not_approved if past.answer != "unclear"]
        allows = self._candidates([past for past in self._approved if past.id in self._asked], "allow")
        denies = self._candidates(said_no, "deny")
        found = self._without_conflicts(allows, self._not_approved) + self._without_conflicts(
            denies, self._approved
        )
        found = self._distinct(found)
        # Rules save some prompts only together, so dropping one can make another useless.
        while True:
            self._count_saved(found)
            useful = [it for it in found if it.saved or it.rule["effect"] == "deny"]
            if len(useful) == len(found):
                return sorted(found, key=lambda it: (it.rule["effect"], -it.saved, it.rule["match"]))
            found = useful

    def _distinct(self, found: list[Suggestion]) -> list[Suggestion]:
        """Drop the allows that a shorter pattern covers, provided that as many prompts are still saved."""
        allows = [it for it in found if it.rule["effect"] == "allow"]
        stems = {it.rule["match"][:-2] for it in allows if it.rule["match"].endswith(" *)")}
        longer = [
            it
            for it in allows
            if any(it.rule["match"].startswith(stem) and it.rule["match"] != f"{stem}*)" for stem in stems)
        ]
        if not longer:
            return found
        fewer = [it for it in found if it not in longer]
        self._count_saved(found)
        saved = self.saved
        self._count_saved(fewer)
        return fewer if self.saved == saved else found

    def _answered_subjects(self, past: PastCall, allow: bool) -> list[Subject]:
        """Return the subjects of a call that the person's answer was about."""
        decision = decide_enforced(self._policy, past.call)
        # An allow rule wouldn't help where an ask rule matches, or where the call can't be understood.
        if decision.effect == "deny" or (allow and any(rule.id != "default" for rule in decision.asking)):
            return []
        subjects = self._policy.subjects(past.call)
        if decision.effect == "ask":
            asking = {part.subject for part in decision.findings if part.effect == "ask"}
            return [subject for subject in subjects if subject.text in asking]
        if past.answer != "corrected":
            return []
        whole = [subject for subject in subjects if subject.owner is None and subject.needs_rule]
        return [it for it in whole if not (isinstance(it, Command) and it.part.kind == "read")] or whole

    def _candidates(self, history: list[PastCall], effect: str) -> list[Suggestion]:
        allow = effect == "allow"
        families: dict[tuple[str, ...], list[tuple[PastCall, Subject]]] = defaultdict(list)
        for past in history:
            for subject in [] if past.unjudged == MASKED else self._answered_subjects(past, allow):
                if (key := narrowest_rule.family(subject)) is not None:
                    families[key].append((past, subject))
        found = []
        for key, members in families.items():
            calls = list({past.id: past for past, _ in members}.values())
            needed = ENOUGH_APPROVALS if allow else self._enough_rejections
            if len(calls) < needed and not any(past.answer == "corrected" for past in calls):
                continue
            terms = narrowest_rule.terms_for(
                key, [it for _, it in members], allow, self._analyser(calls[0].call)
            )
            if terms is not None:
                # Limit the rule to the tenants whose calls were answered, since others may want otherwise.
                tenants = {past.call.scope.tenant for past in calls}
                scope = {} if None in tenants else {"tenant": sorted(map(str, tenants))}
                found.append(Suggestion({**terms, **scope, "effect": effect}))
        return [it for it in {it.toml(): it for it in found}.values() if _is_usable(it)]

    def _analyser(self, like: Call) -> Analyse:
        def analyse(command: str) -> list[Part]:
            call = Call("shell", {"command": command}, cwd=like.cwd, workspace=like.workspace)
            return [it.part for it in self._policy.subjects(call) if isinstance(it, Command)]

        return analyse

    def _policy_with(self, found: list[Suggestion]) -> Policy:
        """Load the policy with the suggestions added."""
        added = "\n".join(it.toml(id=f"suggested-{n}") for n, it in enumerate(found))
        return self._editor.policy_after(partial(with_table, added))

    def _without_conflicts(self, found: list[Suggestion], against: list[PastCall]) -> list[Suggestion]:
        """Drop each suggestion that matches a call on which a person said the opposite."""
        policy = self._policy_with(found)
        matched = {n for past in against for n in _matched_suggestions(decide_enforced(policy, past.call))}
        return [it for n, it in enumerate(found) if n not in matched]

    def _count_saved(self, found: list[Suggestion]) -> None:
        """Count the prompts that the suggestions save, in all and for each."""
        policy, saved, self.saved = self._policy_with(found), Counter[int](), 0
        for past in self._approved + self._not_approved:
            if past.id in self._asked and (decision := decide_enforced(policy, past.call)).effect != "ask":
                self.saved += 1
                saved.update(
                    n for n in _matched_suggestions(decision) if found[n].rule["effect"] == decision.effect
                )
        for n, suggestion in enumerate(found):
            suggestion.saved = saved[n]

    def apply(self, found: list[Suggestion]) -> None:
        """Add the rules to the end of the file."""
        edit = partial(with_table, "\n".join(it.toml() for it in found))
        for result in lint.newly_failing(self._policy, self._editor.policy_after(edit)):
            raise InputError(
                f"nothing was added, since the test at {result.origin} would fail; pick rules by hand"
            )
        self._editor.save(edit)


def _matched_suggestions(decision: Decision) -> set[int]:
    """Return the numbers of the suggestions that matched in a decision."""
    found = (re.fullmatch(r"suggested-(\d+)", rule.id) for rule in decision.rules)
    return {int(match[1]) for match in found if match}


def _is_usable(suggestion: Suggestion) -> bool:
    """Whether the rule loads and has no secret in it. Its text comes from an agent, and is not masked."""
    try:
        load_text(text := suggestion.toml())
    except PolicyError:
        return False
    return mask_text(text) is text
