"""Running checks on a value, and noting what they find."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from sayso._call.state import CallState
from sayso._controls import check_sets, events
from sayso._controls.check_sets import CheckSet
from sayso._controls.checks.finders import masked_by
from sayso._model.call import MODEL
from sayso._model.errors import CheckFailed, InputError
from sayso._model.memo import Memo, is_large
from sayso._model.text import warn
from sayso._policy.tables.checks import CompiledCheck
from sayso._scan.detector import Detector
from sayso._scan.values import Masker, RememberingMasker


class Inspection:
    """The checks on one side of one call, and what they have found. `failure` is the first block."""

    def __init__(self, state: CallState, side: str, enforced: CheckSet, observed: CheckSet) -> None:
        self._state = state
        self._side = side
        self._phase = "stream" if side == "output" and state.tool.streams else side
        self.enforced, self.observed = enforced, observed
        self.failure: CheckFailed | None = None
        self._entries: list[dict[str, Any]] = []

    @classmethod
    def of(cls, state: CallState, side: str) -> Inspection | None:
        """The inspection of the call's "input" or "output", or None if no check covers that."""
        covering = check_sets.covering(state, side)
        return None if covering is None else cls(state, side, *covering)

    async def masked(self, value: Any, *, schemas: bool = True) -> Any:
        """`value` with all that the enforced checks match masked. Without `schemas`, schemas don't apply."""
        await self.apply(self.observed, value, schemas=schemas)
        return await self.apply(self.enforced, value, schemas=schemas)

    def raise_if_blocked(self) -> None:
        if self.failure is not None:
            raise self.failure

    async def apply(self, check_set: CheckSet, value: Any, *, schemas: bool = True) -> Any:
        memo = self._memo(check_set)
        if check_set.scanning or (schemas and check_set.schemas):
            value = await self._state.io.run(self._scan, check_set, value, schemas, memo)
        for number, check in enumerate(check_set.finders):
            assert check.find is not None
            try:
                value, kinds = await masked_by(
                    check.find, value, self._state.io, memo and memo.within(number)
                )
            except Exception as error:
                self.check_raised(check_set, [check], error)
            else:
                self._matched(check_set, check, "custom", kinds)
        self.announce()
        return value

    def _memo(self, check_set: CheckSet) -> Memo | None:
        """What these checks have found before, for arguments that are a conversation or are large."""
        state = self._state
        if self._side != "input" or not check_set.checks:
            return None
        try:
            if not is_large(state.arguments.encoded()) and state.call.tool != MODEL:
                return None
        except InputError:
            return None  # The checks meet the same fault.
        return Memo(check_set.token, state.call.scope.tenant, state.call.scope.user)

    def _scan(self, check_set: CheckSet, value: Any, schemas: bool, memo: Memo | None) -> Any:
        data, payload = value, self._state.tool.payload
        if schemas and payload is not None and self._side == "output":
            schemas, data = payload in value, value.get(payload)
        for check, complaint in check_set.schemas if schemas else ():
            try:
                if reason := complaint(data):
                    self.report(check_set, check, "schema", "block", reason)
            except Exception as error:
                self.check_raised(check_set, [check], error)
        if not check_set.scanning:
            return value
        masker = Masker(check_set.scanner) if memo is None else RememberingMasker(check_set.scanner, memo)
        try:
            value = masker.mask(value)
        except Exception as error:
            self.check_raised(check_set, check_set.scanning, error)
            return check_set.for_the_record(value) if self._side == "input" else None
        self.found(check_set, masker.found)
        return value

    def found(self, check_set: CheckSet, detectors: Iterable[Detector]) -> None:
        matches: dict[tuple[int, str], tuple[CompiledCheck, set[str]]] = {}
        for detector in detectors:
            for check, category in check_set.owners[detector]:
                matches.setdefault((id(check), category), (check, set()))[1].add(detector.kind)
        for (_, category), (check, kinds) in matches.items():
            self._matched(check_set, check, category, kinds)

    def _matched(self, check_set: CheckSet, check: CompiledCheck, category: str, kinds: set[str]) -> None:
        if not kinds:
            return
        action, reason = check.action, f"it holds a match ({', '.join(sorted(kinds))})"
        if action == "mask" and self._state.tool.kind == "host":
            # What was judged must be what runs, and the host would run its own copy.
            action, reason = "block", f"{reason}, and the arguments of a host's tool can't be masked"
        self.report(check_set, check, category, action, reason)

    def check_raised(self, check_set: CheckSet, checks: Sequence[CompiledCheck], error: Exception) -> None:
        """Block the call because a check raised. The error's text is dropped, as it may quote the value."""
        if isinstance(error, InputError):
            reason = f"it can't be checked: {error}"
        else:
            reason = f"the check raised {type(error).__name__}"
            place = error.__traceback__
            while place and place.tb_next:
                place = place.tb_next
            where = f" at {place.tb_frame.f_code.co_filename}:{place.tb_lineno}" if place else ""
            warn(f"the check {checks[0].id} raised {type(error).__name__}{where}")
        self.report(check_set, checks[0], "error", "block", reason)

    def report(
        self, check_set: CheckSet, check: CompiledCheck, category: str, action: str, reason: str
    ) -> None:
        state, name = self._state, check.id
        category = category if category == "error" else check.category or category
        entry: dict[str, Any] = {
            "id": name,
            "category": category,
            "phase": self._phase,
            "action": action,
            "reason": reason,
        }
        if check_set is self.observed:
            entry["observed"] = True
        elif action == "block" and self.failure is None:
            what = "arguments" if self._side == "input" else "output"
            message = f"The check {name} blocked the {what} of {state.call.tool}: {reason}"
            self.failure = CheckFailed(message, name, category, self._phase)
        noted = (state.notes if self._side == "input" else state.ending).setdefault(
            f"{self._side}_checks", []
        )
        if entry not in noted:
            noted.append(entry)
            self._entries.append(entry)

    def announce(self) -> None:
        """Tell listeners of the findings that are new. This must run in the caller's own thread."""
        entries, self._entries = self._entries, []
        for entry in entries:
            events.tell(self._state, "check", **entry)
