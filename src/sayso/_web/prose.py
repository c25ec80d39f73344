"""Text as HTML: exact where it is code, and readable where it is a sentence."""

from __future__ import annotations

import re
from itertools import groupby

from markupsafe import Markup, escape

from sayso._model.text import visible

#: Each highlight is an HTML element. A text that needs more is shown escaped, with no highlights.
_MOST_MARKS = 1000
#: The blocks of Unicode that hold the scripts written from right to left.
_RIGHT_TO_LEFT = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
_WORD = re.compile(f"[{_RIGHT_TO_LEFT}]+")
_PHRASE = re.compile(f"[{_RIGHT_TO_LEFT}]+(?:[ 0-9.,:!?-]{{1,20}}[{_RIGHT_TO_LEFT}]+)*")
_IN_BACKTICKS = re.compile(r"(?<!`)`([^`\n]+)`(?!`)")
#: The classes of sayso's own errors, which the record puts before their messages.
_OWN_ERROR = re.compile(
    r"\A(HostFailure|Denied|Refused|Halted|ApprovalRequired|BudgetExceeded|RateLimited|CheckFailed): "
)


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


def error_message(error: str) -> str:
    """A recorded error without the name of sayso's own class. A tool's own class stays."""
    return _OWN_ERROR.sub("", error)
