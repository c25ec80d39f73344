"""Text as HTML: exact where it is code, and readable where it is a sentence."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import groupby
from typing import Any

from markupsafe import Markup, escape

from sayso._model.text import visible

#: Each highlight is an HTML element. A text that needs more is shown escaped, with no highlights.
_MOST_MARKS = 1000
#: Bounds on the search for a quotation in the text that it quotes.
_LONGEST_QUOTE, _MOST_SEARCHED = 400, 20_000
#: The blocks of Unicode that hold the scripts written from right to left.
_RIGHT_TO_LEFT = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
_WORD = re.compile(f"[{_RIGHT_TO_LEFT}]+")
_PHRASE = re.compile(f"[{_RIGHT_TO_LEFT}]+(?:[ 0-9.,:!?-]{{1,20}}[{_RIGHT_TO_LEFT}]+)*")
_IN_BACKTICKS = re.compile(r"(?<!`)`([^`\n]+)`(?!`)")


def _escaped(text: str) -> Markup:
    if text.replace("\n", "").replace("\t", "").isprintable():
        return escape(text)
    runs = [(seen, "".join(run)) for seen, run in groupby(text, lambda it: it.isprintable() or it in "\n\t")]
    if len(runs) > 2 * _MOST_MARKS:
        return escape("".join(run if seen else visible(run) for seen, run in runs))
    mark = Markup('<mark title="unseen characters">{}</mark>')
    return Markup().join(run if seen else mark.format(visible(run)) for seen, run in runs)


def code(text: str, phrases: bool = False) -> Markup:
    """Escape text for HTML, keeping its lines and tabs.

    Other invisible characters are spelt out and highlighted, so that they can't be confused with text that
    merely looks like an escape. Each Hebrew or Arabic word reads from the right, but stays in its place, so
    that a command's words are never reordered. With `phrases`, a run of such words reads as one.
    """
    html = _escaped(text)
    return (
        html
        if text.isascii()
        else Markup((_PHRASE if phrases else _WORD).sub(r"<bdi>\g<0></bdi>", str(html)))
    )


def one_line(text: str) -> Markup:
    """As `code`, with a sign for each line break."""
    return code(text.replace("\r\n", "\n").replace("\n", " ⏎ "))


def prose(text: object) -> Markup:
    """A message, with its line breaks, and with what it has in backticks set as code."""
    pieces = _IN_BACKTICKS.split(str(text or "").replace("\r\n", "\n"))
    html = Markup().join(
        Markup("<code>{}</code>").format(code(piece)) if n % 2 else code(piece, phrases=True)
        for n, piece in enumerate(pieces)
    )
    return html.replace("\n", Markup("<br>"))


def quoting(reason: str, args: Mapping[str, Any]) -> str:
    """A reason about a call, with the sign for a line break where it quotes one from the arguments.

    A reason spells a line break as a backslash and an n, which a command may also hold as such. Only the
    arguments can tell the two apart.
    """
    lines = [it for it in args.values() if isinstance(it, str) and "\n" in it]

    def restored(quote: re.Match[str]) -> str:
        text = quote[1].removesuffix("…")
        if not (lines and "\\n" in text) or len(text) > _LONGEST_QUOTE:
            return quote[0]
        pattern = r"(?:\n|\\n)".join(map(re.escape, text.split("\\n"))).replace(r"\\t", r"(?:\t|\\t)")
        found = next(filter(None, (re.search(pattern, it[:_MOST_SEARCHED]) for it in lines)), None)
        return quote[0].replace(text, found[0].replace("\n", " ⏎ ")) if found else quote[0]

    return _IN_BACKTICKS.sub(restored, reason)
