"""Splitting text into words and mail addresses. Look-alike characters are never taken for each other."""

from __future__ import annotations

import re

# The expressions are compiled on first use, since every hook imports this and few policies have origins.

BLANKS = " \t\r\n"
#: Signs that `str.lower` would turn into a different character's lower case, as the Kelvin sign into "k".
_NOT_FOLDED = "([\u0130\u03f4\u2126\u212a\u212b])"
_SPACES = r"\s+"
#: Scripts that put no spaces between words. Each of their characters counts as a word.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
#: Punctuation that is never part of a word.
_BREAKS = (
    r'<>()\[\]{}"`|;'
    "\u201c\u201d\u2018\u00ab\u00bb\u2014\u2026\u3001-\u3011\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f"
)
# A comma stays in "1,000", and a colon in "https://" and "10:30".
_RUN = rf"(?:[^\s,:{_BREAKS}{_UNSPACED}]|(?<=\d),(?=\d)|:(?=[/\d]))++|\S"
_OPENING, _CLOSING = "'*#@$\u20ac\u00a3\u00bf\u00a1", "'\u2019*.!?%"
_POSSESSIVE = ("'s", "\u2019s")

#: The name and brackets in `Ann Lee <ann@example.com>`, at the start of a list or of one of its items.
_NAMED = r'(?:^|(?<=[,;\n])) {0,9}(?:"[^"@\n]{0,200}" ?|[^"<>,;:@\n]{0,200})<([^<>]{1,320})>'
_BETWEEN_ITEMS = r"[;\r\n]|(?<!\d),|,(?!\d++(?:[,.]|$))"
_ADDRESS = r"[\w.+'=&~-]+@[\w.-]+"


def fold(text: str) -> str:
    """Return the text in lower case."""
    if text.isascii():
        return text.lower()
    return "".join(part if odd % 2 else part.lower() for odd, part in enumerate(re.split(_NOT_FOLDED, text)))


def phrase(text: str) -> str:
    """Return the form in which words are compared: in lower case, with single spaces."""
    return re.sub(_SPACES, " ", fold(text)).strip()


def word_spans(text: str) -> list[tuple[int, int]]:
    """Return where each word is. An address or a path is one word, and so is the punctuation around one."""
    spans = []
    for run in re.finditer(_RUN, text):
        start, end = run.span()
        opened = run[0].lstrip(_OPENING)
        core = opened.rstrip(_CLOSING)
        if core.endswith(_POSSESSIVE):
            core = core[:-2]
        if not any(map(str.isalnum, core)):
            spans.append((start, end))
            continue
        first = end - len(opened)
        last = first + len(core)
        spans += [(at, at + 1) for at in range(start, first)]
        spans.append((first, last))
        spans += [(at, at + 1) for at in range(last, end)]
    return spans


def is_address(text: str) -> bool:
    """Whether the text is one plain mail address, with no quotes or route in it."""
    return "@" in text and re.fullmatch(_ADDRESS, text) is not None


def items(text: str) -> list[str]:
    """Split a joined string, such as `ann@example.com, Bob <bob@example.com>`. Display names are dropped."""
    found = []
    for item in re.split(_BETWEEN_ITEMS, re.sub(_NAMED, r";\1;", text) if "<" in text else text):
        found += re.split("[ \t]+", item) if "@" in item else [item.strip(BLANKS)]
    return [item for item in found if item]
