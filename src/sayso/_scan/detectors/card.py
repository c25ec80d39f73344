"""Payment card numbers: an issuer's range and length, and the Luhn checksum."""

from __future__ import annotations

from typing import Any

from sayso._scan.detector import START, WIDE_SPACES, Detector, Span, is_fragment, utf8, words

#: The first four digits, from and to, and the lengths in use.
_ISSUERS = (
    (4000, 4999, (13, 16, 19)),  # Visa
    (5100, 5599, (16,)),  # Mastercard
    (2221, 2720, (16,)),
    (3400, 3499, (15,)),  # American Express
    (3700, 3799, (15,)),
    (6000, 6999, (16, 19)),  # Discover, UnionPay, RuPay, Maestro
    (5000, 5099, (16,)),  # Maestro, Elo, Dankort
    (5600, 5899, (16,)),
    (3500, 3599, (16, 19)),  # JCB
    (1800, 1800, (15,)),
    (2131, 2131, (15,)),
    (3000, 3059, (14, 16)),  # Diners Club
    (3095, 3095, (14, 16)),
    (3600, 3699, (14, 16)),
    (3800, 3999, (14, 16)),
    (2200, 2204, (16, 19)),  # Mir
)
#: Ranges with any length from 12 to 19. So many numbers fit that they count only after a word for a card.
_LOOSE = ((5000, 5099), (5600, 6999), (604, 604))
_CARD_WORDS = frozenset(b"card cards cc ccn pan credit debit visa mastercard maestro amex creditcard".split())
_OTHER_WORDS = frozenset(
    b"id ids uid at time timestamp ts ns nanos seed hash size bytes offset nonce inode checksum".split()
)
_SPACES = f" -{WIDE_SPACES}".encode()
_JOINTS = _SPACES + b"."
_JOINTS_AS_SPACES = bytes.maketrans(_JOINTS, b" " * len(_JOINTS))
_GAP = f"[ {WIDE_SPACES}-]"
_DOUBLED = bytes.maketrans(b"0123456789", b"0246813579")
_DIGITS = bytes.maketrans(b"123456789", b"000000000")


def _passes_luhn(digits: bytes) -> bool:
    return (sum(digits[::-2]) + sum(digits[-2::-2].translate(_DOUBLED)) - 48 * len(digits)) % 10 == 0


def _is_named(before: bytes) -> bool:
    """Say whether the text before a number has a word for a card."""
    return not _CARD_WORDS.isdisjoint(words(before[-48:]))


def _is_card(digits: bytes, before: bytes) -> bool:
    if not _passes_luhn(digits):
        return False
    issuer = int(digits[:4])
    for low, high, lengths in _ISSUERS:
        if low <= issuer <= high and len(digits) in lengths:
            return True
    return any(low <= issuer <= high for low, high in _LOOSE) and _is_named(before)


def _is_another_number(digits: bytes, before: bytes) -> bool:
    """Say whether an unbroken run of digits is more likely an id, a size or a time."""
    lead = before.rstrip(b" \n\t\"'")
    if lead.endswith((b":", b"=", b"[")) and not _OTHER_WORDS.isdisjoint(words(lead[-48:])[-1:]):
        return True
    # One random 64-bit number in thirty would pass for a 19-digit card.
    listed = len(digits) == 19 and lead.endswith((b":", b"=", b"[", b",", b"(", b"-"))
    return listed or digits.endswith(b"000000000")


def _confirm(match: Any, before: bytes) -> Span | None:
    start, end = match.span(1)
    data = match.string
    number = data[start:end]
    runs_on = data[end : end + 1].isalnum()
    if number.isdigit():
        if runs_on or not _is_card(number, before) or is_fragment(data, start, end, b"."):
            return None
        return None if _is_another_number(number, before) and not _is_named(before) else (start, end)
    if b"-" in number and is_fragment(data, start, start, b"-"):
        return None
    if b"." in number and is_fragment(data, start, end, b"."):
        return None
    # An expiry date or a security code may follow as one more group.
    groups = number.translate(_JOINTS_AS_SPACES).split()
    if runs_on:
        number = number[: -len(groups.pop())].rstrip(_JOINTS)
    while len(digits := b"".join(groups)) >= 12:
        if _is_card(digits, before):
            return start, start + len(number)
        number = number[: -len(groups.pop())].rstrip(_JOINTS)
    return None


def _field(key: str, text: str) -> bool:
    if not (12 <= len(text) <= 19 and utf8(text).isdigit()):
        return False
    return _is_named(utf8(key)) and _is_card(utf8(text), utf8(key))


def _hint(data: bytes) -> bool:
    if len(data) < 12:
        return False
    shape = data.translate(_DIGITS, _SPACES)
    return shape.find(b"000000000000") >= 0 or shape.find(b"0000.0000.0000") >= 0


CARD = Detector(
    "card",
    START + rf"(\d{{12,19}}|\d{{4}}{_GAP}\d{{6}}{_GAP}\d{{4,5}}|\d{{4}}(?:\.\d{{4}}){{3}}"
    rf"|\d{{4}}{_GAP}\d{{4}}{_GAP}\d{{4}}(?:{_GAP}\d{{1,4}}(?:{_GAP}\d{{3}})?)?)",
    _confirm,
    after=r"\.",
    hint=_hint,
    field=_field,
)
