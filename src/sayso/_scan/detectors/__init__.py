"""The built-in detectors. A module is loaded only when a check names it."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._scan.detector import Detector

_PII = ("card", "iban", "ssn", "email", "phone")
#: What a check can `detect`, and the modules whose `DETECTORS` that means.
NAMES = {"pii": _PII, "secrets": ("tokens", "passwords"), **{name: (name,) for name in _PII}}


def named(name: str) -> list[Detector]:
    modules = (__import__(f"{__name__}.{module}", fromlist=["DETECTORS"]) for module in NAMES[name])
    return [detector for module in modules for detector in module.DETECTORS]
