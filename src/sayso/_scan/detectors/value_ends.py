"""Where a value ends, in env, INI, YAML, JSON and source files.

A tool's output doesn't say what kind of file it shows, and may show one with a margin (line numbers,
grep's file names, a diff's signs) or inside a string. So a value is read from its own line alone. This
file finds its possible ends, and `assignments.py` chooses between them.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from sayso._scan.detector import Span, utf8

#: A value that can't be mistaken for the code around it.
PLAIN = r"""[^\s"'`\\,;()<>\[\]{}|]+"""
#: The start of a value, as a detector's last group. It covers all of a quoted or plain value, however long.
#: A quoted value has at most six words, so that a stream doesn't hold back whole sentences.
VALUE = rf"""(\\?"(?:[^"\\\s]|\\[^"\s])+(?: [^"\\\s]+){{0,5}}\\?"|'[^'\s]+(?: [^'\s]+){{0,5}}'|{PLAIN}|\S)"""
_REST_OF_WORD, _REST_OF_LINE = 160, 40
#: What `read_value` reads after VALUE, as a detector's `after`. It is bounded, since minified text has no
#: line ends, and a candidate that outgrows the hold-back is masked.
AFTER_VALUE = rf"\S{{0,{_REST_OF_WORD}}}(?:[ \t][^\r\n]{{0,{_REST_OF_LINE}}})?"
LINE_END = r"(?:\r?\n|(?:\\r)?\\n)"
#: What a listing, a search or a diff puts in front of a line, with the line's own indent.
MARGIN = r"(?:[\w./-]+[:-])?(?:[ \t\d+>|:-]|→|\\t)*"
#: What makes a YAML value a block, with any comment after it.
BLOCK_SIGN = r" +[|>][+\d-]{0,2}(?: +#[^\r\n\\]*)?"
#: An indented line, as far as it is one word in base64 or hex.
WORD_LINE = rf"{LINE_END}{MARGIN}[ \t][\w+/=-]+"

_LONE_WORD = (
    rb"""(?:\n|\\n)(?:[\w./-]++:?)?[\d\t +>|:\xe2\x86\x92\\t-]{0,80}[ \t]([\w+/=-]{4,}+)(?=[\r\n\\"]|\Z)"""
)
_ESCAPE = rb"(?s)\\u[0-9a-fA-F]{4}|\\?."
_OPENING = (
    rb"""(?:(?:Secret(?:Str|Bytes)|\[\]byte|String::from|Some)\(|[bBrRuL@](?=["']\w))?"""
    rb"""("{3}(?=.+"{3})|'{3}(?=.+'{3})|["'`])"""
)
#: What follows the quote that closes a string. A password may hold a quote that nothing has escaped.
_AFTER_STRING = rb"""[,;)\]}/>]*(?:$|\s|\\[nr])|[)\]}]*[,;] ?(?:["'{\[]|\w+[:=(.])|[)\]}]{2}|\.[a-z]{3}"""


class Value(Struct):
    """The text after a name and its sign, to the end of the line or as far as it may be read.

    text     That text, without the escapes of any string that the line is in.
    offsets  The place in the scanned data of each byte of `text`, and of its end.
    ends     Whether the line ends where `text` does.
    """

    text: bytes
    offsets: Sequence[int]
    ends: bool

    def span(self, start: int, end: int) -> Span:
        return self.offsets[start], self.offsets[end]

    def quoted(self) -> Span | None:
        """Return where in `text` the contents are, if it starts with a whole string."""
        opening = re.match(_OPENING, self.text)
        if opening is None:
            return None
        quote, start, first = opening[1], opening.end(), None
        for found in re.finditer(rb"\\.|" + quote, self.text[start:]):
            end = start + found.end()
            if first and b" " in self.text[start:end]:
                break
            if found[0].endswith(quote):
                if found[0] == quote:
                    first = first or (start, end - len(quote))
                # In single quotes, a backslash may be a password's last character.
                may_close = found[0] == quote or not self.text[end : end + 1].strip()
                if may_close and re.match(_AFTER_STRING, self.text[end : end + 40]):
                    return start, end - len(quote)
        return first

    def word(self) -> tuple[bytes, bytes | None]:
        """Return the text up to the first space, and what follows before any comment, if that is known."""
        word = self.text.split(None, 1)[0] if self.text[:1].strip() else b""
        rest, *comment = re.split(rb"\s(?:[#;]|//)", self.text[len(word) :], maxsplit=1)
        return word, rest.rstrip() if comment or self.ends else None


def read_value(match: Any, lead: bytes) -> Value:
    """Read the value that starts with the match's last group. `lead` is the text in front of its name."""
    start, end = match.spans[-1]
    more = _valid(match.string[end : end + _REST_OF_WORD + _REST_OF_LINE + 8])
    seen = re.match(rb"(\S{0,%d})([ \t][^\r\n]{0,%d})?" % (_REST_OF_WORD, _REST_OF_LINE), more)
    assert seen is not None
    ends = len(seen[1]) < _REST_OF_WORD and len(seen[2] or b"") <= _REST_OF_LINE
    return value_in(match.string[start:end] + _valid(seen[0]), start, lead, ends=ends)


def value_in(text: bytes, start: int, lead: bytes, *, ends: bool) -> Value:
    """Read the value with which `text` begins. `start` is its place in the scanned data."""
    quote = b'"' if text.startswith(b'\\"') and b'\\"' in text[2:] else _open_quote(lead)
    if quote and not text.startswith(quote[:1]):
        return _unescaped(text, start, quote, ends)
    # The string that the line is in may have opened too far back to be seen.
    escaped_end = re.search(rb"""(?:\\r)?\\n(?:\\n|[A-Z_]{3,}=|["'][,}\])]*$|\s\s)""", text)
    if escaped_end and not text.startswith((b'"', b"'")):
        text, ends = text[: escaped_end.start()], True
    return Value(text, range(start, start + len(text) + 1), ends)


def starts_line(lead: bytes) -> bool:
    """Say whether only a margin stands between the start of a line and the end of `lead`."""
    line = re.split(rb'\n|\\n|"', lead)[-1]
    return re.fullmatch(utf8(MARGIN), line) is not None


def word_lines(match: Any, group: int) -> list[Span]:
    """Return the spans of the indented lines in a match's group that are one encoded word each."""
    start, end = match.span(group)
    # The byte after the match shows whether its last line ends there.
    lines = re.finditer(_LONE_WORD, match.string[start : end + 1])
    return [(start + line.start(1), start + line.end(1)) for line in lines if start + line.end(1) <= end]


def _valid(data: bytes) -> bytes:
    """Cut `data` at its first byte that isn't UTF-8. RE2 stops there, so a stream may have no more yet."""
    try:
        data.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError as error:
        return data[: error.start]
    return data


def _open_quote(lead: bytes) -> bytes:
    """Return the quote of the string that is open at the end of `lead`, or both if it may be either."""
    line = lead.rpartition(b"\n")[2]
    if re.search(rb"\\[nt]", line):
        return b"\"'"
    opening = re.search(rb"""(?:^|[\s(\[{,:=])[bf]?(["'])[^"']*$""", line)
    return opening[1] if opening else b""


def _unescaped(text: bytes, start: int, quotes: bytes, ends: bool) -> Value:
    """Read a line inside a string, up to the end of the line or of the string."""
    line, offsets, size = bytearray(), list[int](), len(text)
    for found in re.finditer(_ESCAPE, text):
        unit = found[0]
        # If the string's quote isn't known, a single one closes it only at the very end of a word.
        closes = unit == quotes[:1] or (
            unit == quotes[1:]
            and line.count(unit) % 2 == 0
            and re.match(rb"'[,)\]}]+(?:\s|$)", text[found.start() : found.start() + 9])
        )
        if closes or unit in (b"\\n", b"\\r"):
            size, ends = found.start(), True
            break
        unit = utf8(chr(int(unit[2:], 16))) if len(unit) == 6 else b"\t" if unit == b"\\t" else unit[-1:]
        line += unit
        offsets += [start + found.start()] * len(unit)
    return Value(bytes(line), [*offsets, start + size], ends)
