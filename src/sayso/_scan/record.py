"""Masking secrets and card numbers for the record.

An approver reads the record's copy of a command, so a mask covers literal text only: it stops at
anything that a shell could take for a substitution, an operator, another word or a step up a path.
This runs on every call, so a detector's pattern is compiled only once a text passes its hint.
"""

from __future__ import annotations

import re
from binascii import a2b_base64, b2a_base64
from collections.abc import Iterator
from functools import partial
from typing import Any

from sayso._model.memo import LARGE, Memo
from sayso._model.values import wrapper
from sayso._scan import known
from sayso._scan.detector import LOOK_BACK, Detector, label_of, mask_of, with_masks
from sayso._scan.detectors import named
from sayso._scan.detectors.assignments import ASSIGNMENT, is_secret_field, may_name_a_secret
from sayso._scan.detectors.card import CARD
from sayso._scan.detectors.passwords import COOKIE
from sayso._scan.detectors.secret_values import is_scrambled
from sayso._scan.detectors.tokens import PRIVATE_KEY, TOKEN
from sayso._scan.keys import VALUE_KEYS, entry_key, has_item_keys, holds_secrets, item_key, with_unique_keys
from sayso._scan.search import Search

DETECTORS = (*named("secrets"), CARD)
_SEARCHES = tuple(Search(detector) for detector in DETECTORS)
#: Each sign, with the hint and the search of each detector that has it. "" is for those with no signs.
_SEARCHES_BY_SIGN = tuple(
    (sign, tuple((s.detector.hint, s) for s in _SEARCHES if sign in (s.detector.signs or ("",))))
    for sign in dict.fromkeys(sign for detector in DETECTORS for sign in detector.signs or ("",))
)
#: A cache of keys that neither contain nor name a secret. Most calls use the same few keys.
_ordinary_keys = {""}
#: A cache of short texts in which the detectors find nothing. Most calls record the same few reasons.
_ordinary_texts = {""}
_MOST_ORDINARY, _LONGEST_ORDINARY = 2000, 200
#: The length of the shortest possible match, which is `://:a@`.
_SHORTEST = 6
#: The smallest number with as many digits as a card number.
_SMALLEST_CARD = 10**11
#: Text that means nothing special to a shell.
_LITERAL = re.compile(rb"""[^\x00- $`;|&<>(){}'"\\\x7f]+""")
_PIECE = re.compile(rb"(?<=[;&|,])[^;&|,]+")
_BASE64 = bytes(byte if byte < 128 and (chr(byte).isalnum() or byte in b"+/=") else 32 for byte in range(256))


def mask_text(text: str) -> str:
    """Mask the secrets and card numbers in `text`. Return the same object if it has none."""
    if text in _ordinary_texts:
        return known.listed.mask(text) if known.listed.needles else text
    masked = _text(text, "")
    if masked is text and len(text) <= _LONGEST_ORDINARY:
        if len(_ordinary_texts) >= _MOST_ORDINARY:
            _ordinary_texts.clear()
        _ordinary_texts.add(text)
    return masked


def mask_data(data: Any) -> Any:
    """Mask the secrets and card numbers in encoded data. Return the same object if it has none."""
    return _data(data, "")


def mask_large(data: Any, owner: tuple[str | None, ...]) -> Any:
    """As `mask_data`, but scan no long text or list item that was scanned for this `owner` before."""
    return _data(data, "", Memo("record", known.listed.token, *owner))


def _suspects(text: str, data: bytes) -> list[Search]:
    """Return the searches that their detectors' signs and hints don't rule out."""
    suspects = []
    for sign, hinted in _SEARCHES_BY_SIGN:
        if sign in text:
            for hint, search in hinted:
                if hint(data) and search not in suspects:
                    suspects.append(search)
    return suspects


def _text(text: str, key: str) -> str:
    if len(text) < _SHORTEST:
        return text
    if known.listed.needles:
        text = known.listed.mask(text)
    data = text.encode("utf-8", "surrogatepass")
    suspects = _suspects(text, data)
    if not suspects:
        return text
    masked = _masked(data, suspects, key)
    return text if masked is data else masked.decode("utf-8", "surrogatepass")


def _masked(data: bytes, suspects: list[Search], key: str) -> bytes:
    spans: list[tuple[int, int, str]] = []
    for search in suspects:
        found, _ = search.run(data, 0, len(data), len(data), label_of(key))
        detector = search.detector
        for start, end in found:
            spans += [(*part, detector.kind) for part in _literal(detector, data, start, end)]
            if detector is ASSIGNMENT:
                # What a mask leaves of a value may be a second assignment, as in `A_PWD=x1;b_pwd=y2`.
                for piece in _PIECE.finditer(data, start, end):
                    inner, _ = search.run(data, *piece.span(), piece.end())
                    spans += [(*part, "secret") for span in inner for part in _literal(detector, data, *span)]
    return with_masks(data, spans)


def _literal(detector: Detector, data: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yield the parts of a match that can be masked without hiding what a command does."""
    if detector is CARD:
        yield start, end
    elif detector is PRIVATE_KEY:
        for line in data[start:end].translate(_BASE64).split(b" "):
            if _is_key_line(line):
                escaped = data[start - 1 : start] == b"\\"
                yield start + escaped, start + len(line)
            start += len(line) + 1
    elif detector is COOKIE:
        # To a shell `; a=b` is an assignment, whose name must stay in sight.
        for cookie in data[start:end].split(b";"):
            name, _, value = cookie.partition(b"=")
            if len(value) >= 8 and not value.startswith((b"/", b".", b"~")):
                yield start + len(name) + 1, start + len(cookie)
            start += len(cookie) + 1
    elif literal := _LITERAL.match(data[start:end].partition(b"/..")[0]):
        # A value on a line of its own, in backticks or after `<<<` may be a program's name.
        edge = data[max(start - LOOK_BACK, 0) : start].rstrip(b" \t\"'")[-1:]
        may_run = start and detector is not TOKEN and edge in b"\n`<"
        if not may_run or _is_no_program(literal[0]):
            yield start, start + literal.end()


def _is_no_program(word: bytes) -> bool:
    is_hex = not word.strip(b"0123456789abcdef")
    return len(word) >= 12 and b"/" not in word and (is_hex or is_scrambled(word))


def _is_key_line(line: bytes) -> bool:
    """Say whether a word inside a private key is key material, and can't be a program's name."""
    if len(line) < 16:
        return line.endswith(b"=")
    return not line.islower() and line.count(b"/") * 6 < len(line)


def _is_whole_secret(key: str, text: str) -> bool:
    """Say whether its key makes `text` a secret, and it has no substitution that a mask would hide."""
    return is_secret_field(key, text) and "$(" not in text and "${" not in text and "`" not in text


def _change(data: Any, key: str) -> Any:
    """Return the masked data, or None if it needs no mask."""
    masked = _data(data, key)
    return None if masked is data else masked


def _data(data: Any, key: str, memo: Memo | None = None) -> Any:
    kind = type(data)
    if memo is not None:
        if (kind is str and len(data) >= LARGE) or (kind is dict and wrapper(data) == "$bytes"):
            return memo.within(key).one(data, partial(_change, key=key)) or data
        if kind is list and not has_item_keys(data):
            changes = memo.within(key).each(data, partial(_change, key=key))
            return [new or old for new, old in zip(changes, data, strict=True)] if any(changes) else data
    if kind is str:
        if key not in _ordinary_keys and _is_whole_secret(key, data):
            return mask_of("secret")
        return _text(data, key)
    if kind is dict:
        return _mapping(data, key, memo)
    if kind is list:
        masked = data
        for index, item in enumerate(data):
            if (new := _data(item, item_key(data, index) or key)) is not item:
                if masked is data:
                    masked = list(data)
                masked[index] = new
        return masked
    if kind is int and (data >= _SMALLEST_CARD or (data >= 1000 and key.lower().endswith("password"))):
        digits = str(data)
        text = _data(digits, key)
        return data if text is digits else text
    return data


def _mapping(data: dict[str, Any], outer: str, memo: Memo | None) -> Any:
    changes = {}
    for key, item in data.items():
        name = key
        if key not in _ordinary_keys:
            if wrapper(data):
                return _wrapped(data, key, outer, memo)
            name = _text(key, "")
            ordinary = name is key and key.isidentifier() and len(key) < 40 and not may_name_a_secret(key)
            if ordinary and len(_ordinary_keys) < _MOST_ORDINARY:
                _ordinary_keys.add(key)
        new = _data(item, entry_key(data, key) if key in VALUE_KEYS else key, memo)
        if type(new) is dict and holds_secrets(data, key) and not wrapper(new):
            new = {entry: _data(secret, "secret") for entry, secret in new.items()}
        if new is not item or name is not key:
            changes[key] = name, new
    return with_unique_keys([changes.get(pair[0], pair) for pair in data.items()]) if changes else data


def _wrapped(data: dict[str, Any], kind: str, key: str, memo: Memo | None) -> Any:
    """Mask a value that the encoder has wrapped, such as `{"$bytes": …}`."""
    inner = data[kind]
    if kind == "$bytes":
        given = a2b_base64(inner)
        raw = known.listed.mask(given)
        text = raw.decode("latin-1")
        whole = _is_whole_secret(key, text)
        masked = mask_of("secret").encode() if whole else _masked(raw, _suspects(text, raw), key)
        return data if masked is given else {kind: b2a_base64(masked, newline=False).decode()}
    if kind == "$int":
        digits = str(int(inner, 16)) if len(inner) <= 18 else ""
        text = _text(digits, key)
        return data if text is digits else text
    if kind == "$object":
        fields = _data(inner[1], key, memo)
        return data if fields is inner[1] else {kind: [inner[0], fields]}
    if kind in ("$decimal", "$float", "$datetime", "$date", "$time", "$timedelta", "$opaque"):
        return data
    new = _data(inner, "")
    return data if new is inner else {kind: new}
