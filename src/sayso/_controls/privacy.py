"""What a policy keeps out of the store, though the tool and the model see it.

That is all the content of a tool with `record = "metadata"`, and the matches of checks with `on = "record"`.
"""

from __future__ import annotations

import re
from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any

from sayso._call.state import CallState
from sayso._controls.check_sets import CheckSet, masking_record
from sayso._model import errors
from sayso._model.decision import Decision
from sayso._model.memo import Memo
from sayso._model.values import wrapper
from sayso._scan.detector import mask_of
from sayso._scan.values import RememberingMasker
from sayso._store import blanks

#: What is shown in place of a text that can't be left out.
NOT_RECORDED = "[not recorded]"
WHY_NOT_KEPT = 'its tool has record = "metadata"'
#: The fields of an entry that come from the policy or say where the call was made. All others may quote it.
_METADATA = blanks.FACTS.union(
    ("rule", "rules", "allow", "intent", "histories", "copy"), ("cwd", "workspace", "project", "transcript")
)
_REFUSALS = "|".join(name for name, it in vars(errors).items() if isinstance(it, type))
_ERROR_TYPE = re.compile(rf"(?:[A-Z][A-Za-z]{{0,40}}(?:Error|Exception)|{_REFUSALS})(?=: |$)")
#: These are masked when they are made.
_MASKED = frozenset({"args", "result", "content"})


def keeps_only_metadata(state: CallState) -> bool:
    tool = state.policy.tools.get(state.call.tool)
    return tool is not None and tool.record == "metadata"


class _DataMasker(RememberingMasker):
    """Masks encoded data, and leaves the encoder's own wrappers whole."""

    def _other(self, value: Any, key: str, depth: int) -> Any:
        kind = wrapper(value) if type(value) is dict else None
        if kind is None:
            return super()._other(value, key, depth)
        old = new = value[kind]
        if kind == "$bytes":
            if (masked := self.text(raw := b64decode(old), key)) is not raw:
                new = b64encode(masked).decode()
        elif kind == "$object":
            if (fields := self.mask(old[1], key, depth - 1)) is not old[1]:
                new = [old[0], fields]
        elif kind in ("$pairs", "$int"):
            given = old if kind == "$pairs" else int(old, 16)
            if (masked := self.mask(given, key, depth - 1)) is not given:
                return {kind: masked} if kind == "$pairs" else masked
        return value if new is old else {kind: new}


def _masked(state: CallState, checks: CheckSet, data: Any, key: str = "") -> Any:
    scope = state.call.scope
    try:
        return _DataMasker(checks.scanner, Memo(checks.token, "record", scope.tenant, scope.user)).mask(
            data, key
        )
    except Exception:
        return dict.fromkeys(data, mask_of("unchecked")) if type(data) is dict else mask_of("unchecked")


def masked(state: CallState, data: Any, key: str = "") -> Any:
    """Encoded data, masked by the record's checks. It is the same object if they match nothing."""
    checks = masking_record(state)
    return data if checks is None else _masked(state, checks, data, key)


def _masked_note(state: CallState, checks: CheckSet, note: Any) -> Any:
    """Mask the texts in a control's own data. Its keys and effects stay, since readers rely on them."""
    if isinstance(note, dict):
        return {key: it if key == "effect" else _masked_note(state, checks, it) for key, it in note.items()}
    if isinstance(note, list | tuple):
        return [_masked_note(state, checks, item) for item in note]
    return _masked(state, checks, note) if isinstance(note, str) else note


def for_entry(state: CallState, body: Mapping[str, Any]) -> Mapping[str, Any]:
    """The body of one of the call's entries, without what must stay out of the store."""
    if keeps_only_metadata(state):
        kept = {name: value for name, value in body.items() if name in _METADATA}
        if "reason" in body and state.decision is not None:
            kept["reason"] = _reason(state.decision)
        if "observed" in body:
            kept["observed"] = {"effect": body["observed"]["effect"], "reason": NOT_RECORDED}
        for side in body.keys() & {"input_checks", "output_checks"}:
            kept[side] = [{**finding, "reason": NOT_RECORDED} for finding in body[side]]
        if "error" in body:
            # An error's text starts with its type's name, unless a host or a server wrote it.
            kind = _ERROR_TYPE.match(body["error"])
            kept["error"] = f"{kind[0] if kind else 'Error'}: {NOT_RECORDED}"
        return {**kept, "record": "metadata"}
    checks = masking_record(state)
    if checks is None:
        return body
    return {
        name: value if name in _METADATA or name in _MASKED else _masked_note(state, checks, value)
        for name, value in body.items()
    }


def for_question(state: CallState, decision: Decision, quoting: dict[str, Any]) -> dict[str, Any]:
    """As `for_entry`, for the fields of a request that may quote its call. Each is a text or a list."""
    if keeps_only_metadata(state):
        reason = f"{_reason(decision)}. The arguments are not stored, because {WHY_NOT_KEPT}"
        return {name: reason if isinstance(value, str) else type(value)() for name, value in quoting.items()}
    checks = masking_record(state)
    return quoting if checks is None else _masked_note(state, checks, quoting)


def _reason(decision: Decision) -> str:
    """A decision's own reason can quote the arguments. This names only the rule."""
    rule = decision.rule
    return f"The {'default' if rule is None else f'rule at {rule.origin}'} says {decision.effect}"
