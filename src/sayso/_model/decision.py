"""The policy's decision on a call, with the rules and findings behind it."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Literal

from sayso._model.value import Value

Effect = Literal["allow", "ask", "deny"]

EFFECTS = ("allow", "ask", "deny")
STRICTNESS = {effect: rank for rank, effect in enumerate(EFFECTS)}


@dataclass(frozen=True)
class Rule(Value):
    """A rule, as a decision reports it.

    `id` changes only when the rule's meaning does, not when its line moves, because standing approvals
    refer to it. `origin` is a file and line, a preset, an approval or a function. `approvers` lists
    user names and `role:NAME`; empty means anyone. With `always` false, each call needs its own approval.
    """

    id: str
    pattern: str
    effect: Effect
    origin: str
    specificity: int = 0
    approvers: tuple[str, ...] = ()
    self_approve: bool = True
    always: bool = True


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class Decision(Value):
    """Allow, ask or deny, with the reason.

    `rule` is the rule that decided, or None if the policy's default did. `rules` are all that matched.
    `findings` has a decision for each part of the call. `asking` lists the rules that an approval must
    satisfy, including placeholders for the default and for an unknown command. In observe mode,
    `observed` is the stricter decision that would have been enforced. `confined` says whether the
    call's command runs in the sandbox.
    """

    effect: Effect
    reason: str = ""
    _: KW_ONLY
    rule: Rule | None = None
    rules: tuple[Rule, ...] = ()
    findings: tuple[Finding, ...] = ()
    asking: tuple[Rule, ...] = ()
    observed: Decision | None = None
    confined: bool = False

    def __post_init__(self) -> None:
        if self.effect not in STRICTNESS:
            raise ValueError(f'an effect is "allow", "ask" or "deny", not {self.effect!r}')
