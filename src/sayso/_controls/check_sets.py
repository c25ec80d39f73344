"""Choosing the checks that cover a call, and compiling them together."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from sayso._call.state import CallState
from sayso._policy.tables.checks import CompiledCheck
from sayso._scan.detector import Detector, mask_of
from sayso._scan.detectors import NAMES, named
from sayso._scan.scanner import Scanner
from sayso._scan.schemas import validator
from sayso._scan.values import Masker


class CheckSet:
    """Some checks, compiled. All their detectors run together, so that no mask hides another's match."""

    def __init__(self, checks: tuple[CompiledCheck, ...]) -> None:
        self.checks = checks
        #: Names these very checks in a `Memo`. Checks that have changed get another, and so scan again.
        self.token = os.urandom(16)
        #: For each detector, the checks that use it, each with the category that it reports matches under.
        self.owners: dict[Detector, list[tuple[CompiledCheck, str]]] = {}
        self.finders = [check for check in checks if check.find]
        self.schemas = [(check, validator(check.schema)) for check in checks if check.schema is not None]
        for check in checks:
            for name in check.detect:
                category = "pii" if set(NAMES[name]) <= set(NAMES["pii"]) else name
                for detector in named(name):
                    self.owners.setdefault(detector, []).append((check, category))
            for pattern in check.patterns:
                self.owners[Detector("pattern", pattern)] = [(check, "pattern")]
        self.scanning = [check for check in checks if check.detect or check.patterns]
        hold_back = max((check.hold_back for check in self.scanning), default=0)
        blocking = [it for it, users in self.owners.items() if any(c.action == "block" for c, _ in users)]
        #: A whole value is masked even if it is blocked, since the record keeps it. A stream stops at once.
        self.scanner = Scanner(self.owners, hold_back=hold_back)
        self.stream_scanner = Scanner(self.owners, blocking=blocking, hold_back=hold_back)

    def may_mask(self, args: Mapping[str, Any]) -> bool:
        masked = self.for_the_record(args)
        return bool(self.finders) or any(masked.get(name) is not value for name, value in args.items())

    def for_the_record(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments with the detectors' matches masked. One that can't be searched is masked whole."""
        if not self.scanning:
            return dict(args)
        masked = {}
        for name, value in args.items():
            try:
                masked.update(Masker(self.scanner).mask({name: value}))
            except Exception:
                masked[name] = mask_of("unchecked")
        return masked


_compiled = lru_cache(maxsize=32)(CheckSet)


def covering(state: CallState, side: str) -> tuple[CheckSet, CheckSet] | None:
    """The enforced and the observed checks on the call's "input" or "output". None if there are none."""
    policy = state.policy
    if not (policy.checks or state.settings.checks):
        return None
    chosen = [
        check
        for check in (*policy.checks, *state.settings.checks)
        if side in check.on and any(policy.matches(pattern, state.call) for pattern in check.match)
    ]
    if not chosen:
        return None
    observed = tuple(check for check in chosen if policy.observe or check.observe)
    return _compiled(tuple(check for check in chosen if check not in observed)), _compiled(observed)


def masking_output(state: CallState) -> CheckSet:
    """The checks that mask the output of any call, not only of this one."""
    checks = (*state.policy.checks, *state.settings.checks)
    return _compiled(
        tuple(it for it in checks if "output" in it.on and it.action == "mask" and not it.observe)
    )


def masking_record(state: CallState) -> CheckSet | None:
    """The checks that mask only what is stored of the call. They stop nothing, so observing keeps them on."""
    policy = state.policy
    if not policy.checks:
        return None
    chosen = tuple(
        check
        for check in policy.checks
        if "record" in check.on
        and not check.observe
        and any(policy.matches(pattern, state.call) for pattern in check.match)
    )
    return _compiled(chosen) if chosen else None


def args_to_record(state: CallState) -> Any:
    """The arguments of a call that ended before its input checks ran, such as one that was halted."""
    sets = covering(state, "input")
    return state.call.args if sets is None else sets[0].for_the_record(state.call.args)


def masks_input(state: CallState) -> bool:
    """Whether input checks may keep a part of the arguments out of the record."""
    sets = covering(state, "input")
    return sets is not None and sets[0].may_mask(state.call.args)
