"""Running a set of checks on one value."""

from __future__ import annotations

from sayso._model.errors import CheckFailed, InputError
from sayso._model.text import warn
from sayso._scan.detector import Detector, mask_of
from sayso._scan.detectors import NAMES, named
from sayso._scan.scanner import Scanner
from sayso._scan.values import Masker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from typing import Any

    from sayso._call.state import Flight

    #: A check, as `_policy/checks.py` compiles it. One from Python may also have "find".
    Terms = dict[str, Any]

#: By the identities of their checks, which each screen keeps alive.
_screens: dict[tuple[int, ...], Screen] = {}


class Screen:
    """Some checks, compiled. All their detectors run together, so that no mask hides another's match."""

    def __init__(self, checks: list[Terms]) -> None:
        self.checks = checks
        #: For each detector, the checks that use it and the category that they report it under.
        self.owners: dict[Detector, list[tuple[Terms, str]]] = {}
        self.finders = [terms for terms in checks if terms.get("find")]
        self.schemas: list[tuple[Terms, Callable[[Any], str | None]]] = []
        for terms in checks:
            for name in terms["detect"]:
                for detector in named(name):
                    category = "pii" if set(NAMES[name]) <= set(NAMES["pii"]) else name
                    self.owners.setdefault(detector, []).append((terms, category))
            for pattern in terms["patterns"]:
                self.owners[Detector("pattern", pattern)] = [(terms, "pattern")]
            if terms["schema"] is not None:
                from sayso._scan.schemas import validator

                self.schemas.append((terms, validator(terms["schema"])))
        self.scanning = [terms for terms in checks if terms["detect"] or terms["patterns"]]
        hold_back = max((terms["hold_back"] for terms in self.scanning), default=0)
        blocking = [d for d, users in self.owners.items() if any(t["action"] == "block" for t, _ in users)]
        #: A whole value is masked even where that blocks it, for the record. A stream stops at once.
        self.scanner = Scanner(self.owners, hold_back=hold_back)
        self.stream_scanner = Scanner(self.owners, blocking=blocking, hold_back=hold_back)

    @classmethod
    def of(cls, checks: list[Terms]) -> Screen:
        key = tuple(map(id, checks))
        screen = _screens.get(key)
        if screen is None:
            if len(_screens) >= 32:
                _screens.clear()
            screen = _screens[key] = cls(checks)
        return screen

    def may_mask(self, args: Mapping[str, Any]) -> bool:
        masked = self.for_the_record(args)
        return bool(self.finders) or any(masked.get(name) is not value for name, value in args.items())

    def for_the_record(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """Arguments with the detectors' matches masked, and without those that can't be searched."""
        if not self.scanning:
            return dict(args)
        masked = {}
        for name, value in args.items():
            try:
                masked.update(Masker(self.scanner).mask({name: value}))
            except Exception:
                masked[name] = mask_of("unchecked")
        return masked


class Inspection:
    """The checks on one side of one call, and what they have found. `failure` is the first block."""

    def __init__(self, flight: Flight, checks: list[Terms], side: str) -> None:
        self._flight = flight
        self._side = side
        self._phase = "stream" if side == "output" and flight.tool.streams else side
        observing = flight.policy.observe
        self.enforced = Screen.of([terms for terms in checks if not (observing or terms["observe"])])
        self.observed = Screen.of([terms for terms in checks if observing or terms["observe"]])
        self.failure: CheckFailed | None = None
        self._entries: list[dict[str, Any]] = []

    async def masked(self, value: Any, *, fit: bool = True) -> Any:
        """`value` with all that the enforced checks match masked. Without `fit`, schemas don't apply."""
        await self.apply(self.observed, value, fit=fit)
        return await self.apply(self.enforced, value, fit=fit)

    def conclude(self) -> None:
        if self.failure is not None:
            raise self.failure

    async def apply(self, screen: Screen, value: Any, *, fit: bool = True) -> Any:
        if screen.scanning or (fit and screen.schemas):
            value = await self._flight.io.run(self._scan, screen, value, fit)
        for terms in screen.finders:
            from sayso._controls.checks.finders import masked_by

            try:
                value, kinds = await masked_by(terms["find"], value, self._flight.io)
            except Exception as error:
                self.broke(screen, [terms], error)
            else:
                self._matched(screen, terms, "custom", kinds)
        self.announce()
        return value

    def _scan(self, screen: Screen, value: Any, fit: bool) -> Any:
        data, payload = value, self._flight.tool.payload
        if fit and payload is not None and self._side == "output":
            fit, data = payload in value, value.get(payload)
        for terms, complaint in screen.schemas if fit else ():
            try:
                if reason := complaint(data):
                    self.report(screen, terms, "schema", "block", reason)
            except Exception as error:
                self.broke(screen, [terms], error)
        if not screen.scanning:
            return value
        masker = Masker(screen.scanner)
        try:
            value = masker.mask(value)
        except Exception as error:
            self.broke(screen, screen.scanning, error)
            return screen.for_the_record(value) if self._side == "input" else None
        self.found(screen, masker.found)
        return value

    def found(self, screen: Screen, detectors: Iterable[Detector]) -> None:
        matches: dict[tuple[int, str], tuple[Terms, set[str]]] = {}
        for detector in detectors:
            for terms, category in screen.owners[detector]:
                matches.setdefault((id(terms), category), (terms, set()))[1].add(detector.kind)
        for (_, category), (terms, kinds) in matches.items():
            self._matched(screen, terms, category, kinds)

    def _matched(self, screen: Screen, terms: Terms, category: str, kinds: set[str]) -> None:
        if not kinds:
            return
        action, reason = terms["action"], f"it holds a match ({', '.join(sorted(kinds))})"
        if action == "mask" and self._flight.tool.kind == "host":
            # What was judged must be what runs, and the host would run its own copy.
            action, reason = "block", f"{reason}, and the arguments of a host's tool can't be masked"
        self.report(screen, terms, category, action, reason)

    def broke(self, screen: Screen, checks: list[Terms], error: Exception) -> None:
        """A check that raises blocks. A foreign error's text could quote the value, so it goes nowhere."""
        if isinstance(error, InputError):
            reason = f"it can't be checked: {error}"
        else:
            reason = f"the check raised {type(error).__name__}"
            place = error.__traceback__
            while place and place.tb_next:
                place = place.tb_next
            where = f" at {place.tb_frame.f_code.co_filename}:{place.tb_lineno}" if place else ""
            warn(f"the check {checks[0]['id']} raised {type(error).__name__}{where}")
        self.report(screen, checks[0], "error", "block", reason)

    def report(self, screen: Screen, terms: Terms, category: str, action: str, reason: str) -> None:
        flight, name = self._flight, terms["id"]
        category = category if category == "error" else terms["category"] or category
        entry = {"id": name, "category": category, "phase": self._phase, "action": action, "reason": reason}
        if screen is self.observed:
            entry["observed"] = True
        elif action == "block" and self.failure is None:
            what = "arguments" if self._side == "input" else "output"
            message = f"The check {name} blocked the {what} of {flight.call.tool}: {reason}"
            self.failure = CheckFailed(message, name, category, self._phase)
        noted = (flight.notes if self._side == "input" else flight.ending).setdefault(
            f"{self._side}_checks", []
        )
        if entry not in noted:
            noted.append(entry)
            self._entries.append(entry)

    def announce(self) -> None:
        """Tell listeners, in the caller's own thread, what has been found since they were last told."""
        entries, self._entries = self._entries, []
        for entry in entries:
            self._flight.tell("check", **entry)
