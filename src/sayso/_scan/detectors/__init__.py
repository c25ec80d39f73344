"""The built-in detectors, by the names that a check can give in `detect`."""

from __future__ import annotations

from sayso._scan.detector import Detector
from sayso._scan.detectors import (
    assignments,
    card,
    email,
    iban,
    kubernetes,
    named_values,
    passwords,
    phone,
    ssn,
    tokens,
)

_PII = {"card": card.CARD, "iban": iban.IBAN, "ssn": ssn.SSN, "email": email.EMAIL, "phone": phone.PHONE}
NAMES: dict[str, tuple[Detector, ...]] = {
    "pii": tuple(_PII.values()),
    "secrets": (
        *tokens.DETECTORS,
        *passwords.DETECTORS,
        *assignments.DETECTORS,
        *named_values.DETECTORS,
        *kubernetes.DETECTORS,
    ),
    **{name: (detector,) for name, detector in _PII.items()},
}


def named(name: str) -> list[Detector]:
    return list(NAMES[name])
