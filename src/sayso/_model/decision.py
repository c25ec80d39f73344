"""What the policy says of a call, and why."""

from __future__ import annotations

from sayso._model.value import Value, fill

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    Effect = Literal["allow", "ask", "deny"]

EFFECTS = ("allow", "ask", "deny")
STRICTNESS = {effect: rank for rank, effect in enumerate(EFFECTS)}


class Rule(Value):
    """A rule, as a decision reports it.

    `id` stays the same while the rule's meaning does, wherever its line moves, because standing
    approvals are tied to it. `origin` is a file and line, a preset, an approval or a function.
    `approvers` holds user names and `role:NAME`; empty means anyone.
    """

    id: str
    pattern: str
    effect: Effect
    origin: str
    specificity: int
    approvers: tuple[str, ...]
    self_approve: bool

    def __init__(
        self,
        id: str,
        pattern: str,
        effect: Effect,
        origin: str,
        specificity: int = 0,
        approvers: tuple[str, ...] = (),
        self_approve: bool = True,
    ) -> None:
        self.__dict__.update(
            id=id,
            pattern=pattern,
            effect=effect,
            origin=origin,
            specificity=specificity,
            approvers=approvers,
            self_approve=self_approve,
        )


class Finding(Value):
    """The decision on one part of a call: a simple command, a file read or written, an address.

    `cause` is a short phrase that is the same for like parts ("git push", "inline code", "write
    outside the workspace"), so that a summary can count them.
    """

    subject: str
    effect: Effect
    reason: str
    rule: Rule | None
    cause: str

    def __init__(self, subject: str, effect: Effect, reason: str, rule: Rule | None, cause: str) -> None:
        fill(self, {"subject": subject, "effect": effect, "reason": reason, "rule": rule, "cause": cause})


class Decision(Value):
    """Allow, ask or deny, with the reason.

    `rule` decided (None for the policy's default) and `rules` all matched. `findings` has a
    decision for each part of the call. `asking` holds everything that an approval must answer,
    stand-ins for the default and for an unknown command included. In observe mode, `observed` is
    the stricter decision that would have been enforced.
    """

    effect: Effect
    reason: str
    rule: Rule | None
    rules: tuple[Rule, ...]
    findings: tuple[Finding, ...]
    asking: tuple[Rule, ...]
    observed: Decision | None

    def __init__(
        self,
        effect: Effect,
        reason: str = "",
        *,
        rule: Rule | None = None,
        rules: tuple[Rule, ...] = (),
        findings: tuple[Finding, ...] = (),
        asking: tuple[Rule, ...] = (),
        observed: Decision | None = None,
    ) -> None:
        if effect not in STRICTNESS:
            raise ValueError(f'an effect is "allow", "ask" or "deny", not {effect!r}')
        fields = {
            "effect": effect,
            "reason": reason,
            "rule": rule,
            "rules": rules,
            "findings": findings,
            "asking": asking,
            "observed": observed,
        }
        fill(self, fields)
