"""The values in a Kubernetes Secret, in YAML or JSON. Their keys can be anything."""

from __future__ import annotations

import re
from binascii import a2b_base64
from collections.abc import Iterator
from typing import Any

from sayso._scan.detector import LOOK_BACK, Detector, Span
from sayso._scan.detectors.secret_values import is_generated, is_placeholder, is_wordy
from sayso._scan.detectors.value_ends import BLOCK_SIGN, LINE_END, MARGIN, Value, value_in, word_lines

_QUOTE = r"""(?:\\?["'])?"""
_COLON = rf"{_QUOTE}: *{_QUOTE}"
#: What stands between two entries, with any comments and blank lines.
_GAP = rf"{_QUOTE}(?:[{{,] ?|[{{,]?(?: *(?:#[^\r\n\\]*)?{LINE_END}{MARGIN})+){_QUOTE}"
_KEY = rf"[\w.-]*[A-Za-z][\w.-]*{_QUOTE}:"
_ENCODED_LINE = rf"{LINE_END}{MARGIN}[ \t](?:[A-Za-z0-9+/=]{{16,}}|[A-Za-z0-9+/]+=+)"
_ENCODED = rf"""(?:{_GAP}{_KEY}(?:{BLOCK_SIGN}(?:{_ENCODED_LINE})+|(?: +{_QUOTE}|\\?")[A-Za-z0-9+/=]*))"""
_BLOCK_LINE = rf"{LINE_END}{MARGIN}   [^\r\n]+"
_ENTRY = rb"""(?:\\[nt]|(?<![\w.\\-]))([\w.-]++)\\?["']?:(?: +|(?=\\?"|[\r\n]|\\[rn]|$))"""
_ENCODED_VALUE = rb"""[A-Za-z\d](?:\\?["'])?:(?: +\\?["']?|\\?")([A-Za-z\d+/=]++)(?![._-]|\\?["']?:)"""
_LONGEST_LINE = 4096
#: A Secret's own keys, at which its data ends.
_FIELDS = (b"apiVersion", b"kind", b"metadata", b"type", b"immutable", b"data")


def _is_encoded(value: bytes) -> bool:
    if len(value) % 4 or not re.fullmatch(rb"[A-Za-z0-9+/]+={0,2}", value):
        return False
    is_text = re.fullmatch(rb"[ -~\t\r\n]+", a2b_base64(value))
    return bool(is_text) or value.endswith(b"=") or is_generated(value) or len(value) >= 40


def _entries(match: Any) -> Iterator[tuple[bytes, Value]]:
    """Yield the key and the value of each entry in the match's group."""
    block, done = match.group(1), 0
    for key in re.finditer(_ENTRY, block):
        # A key with no letter is a line's number.
        if key.start() >= done and not key[1].isdigit():
            line = re.match(rb"[^\r\n]*", block[key.end() : key.end() + _LONGEST_LINE])
            assert line is not None
            lead = block[max(key.start(1) - LOOK_BACK, 0) : key.start(1)].rstrip(b'"')
            value = value_in(line[0], match.start(1) + key.end(), lead, ends=True)
            done = value.offsets[(value.quoted() or (0, -1))[1]] - match.start(1)
            yield key[1].lstrip(b"-"), value


def _confirm_data(match: Any, before: bytes) -> list[Span]:
    if re.search(rb"""(?:\W|\\n)kind\\?["']?: *\\?["']?ConfigMap""", match.group(1)):
        return []
    values, start = re.finditer(_ENCODED_VALUE, match.group(1)), match.start(1)
    spans = [(start + value.start(1), start + value.end(1)) for value in values if _is_encoded(value[1])]
    return sorted(spans + [span for span in word_lines(match, 1) if not is_wordy(match.string[slice(*span)])])


def _confirm_text(match: Any, before: bytes) -> list[Span]:
    spans = []
    for key, value in _entries(match):
        if key in _FIELDS:
            break
        word, rest = value.word()
        start, end = value.quoted() or (0, len(word + (rest or b"")))
        if end - start >= 4 and not is_placeholder(value.text[start:end]):
            spans.append(value.span(start, end))
    return sorted(spans + word_lines(match, 1))


#: People write the kind first, and up to a hundred words of metadata. kubectl sorts the keys, so that the
#: data follows the version.
DATA = Detector(
    "secret",
    rf"(?:kind{_COLON}Secret\b(?:\W+\w+){{0,100}}?(?:\W+|\W*\\n)|apiVersion{_COLON}v1{_GAP})"
    rf"data{_QUOTE}: ?({_ENCODED}+)",
    _confirm_data,
    retry=False,
    opening=rf"kind{_COLON}Secret|apiVersion{_COLON}v1",
    signs=("Secret", "apiVersion"),
    hint=lambda data: b"data" in data and (b"kind" in data or b"apiVersion" in data),
)
STRING_DATA = Detector(
    "secret",
    rf"""stringData{_QUOTE}: ?((?:{_GAP}{_KEY}(?: ?\\?"[^"\r\n]*"| [^\r\n]+)|{_BLOCK_LINE}){{1,24}})""",
    _confirm_text,
    retry=False,
    opening="stringData",
    signs=("stringData",),
)
DETECTORS = (DATA, STRING_DATA)
