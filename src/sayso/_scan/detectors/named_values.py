"""Secrets that follow their name other than by assignment: in directives, arguments, blocks and markup."""

from __future__ import annotations

import re
from typing import Any

from sayso._scan.detector import Detector, Span
from sayso._scan.detectors.assignments import before_value, hint_sign, is_literal_secret, name_and_lead
from sayso._scan.detectors.secret_names import (
    NAME,
    Rank,
    has_a_name,
    name_before,
    rank_of,
)
from sayso._scan.detectors.secret_values import (
    SIZED_TYPE,
    is_call,
    is_expression,
    is_generated,
    is_mixed,
    is_name,
    is_scrambled,
    is_wordy,
    looks_random,
)
from sayso._scan.detectors.value_ends import (
    BLOCK_SIGN,
    LINE_END,
    MARGIN,
    VALUE,
    WORD_LINE,
    Value,
    read_value,
    starts_line,
    word_lines,
)


def _literal_span(name: bytes, value: Value) -> Span | None:
    """Return the span of a value that is text whether or not it has quotes, if it is a secret."""
    start, end = value.quoted() or (0, 0)
    word = value.word()[0]
    if start == end or (end + 4 < len(word) and value.text[end + 1] not in b",;)]}/>" and is_scrambled(word)):
        plain = re.fullmatch(rb"([\w+/=.-]+)[,;)\]}\"'`]*", word)
        start, end = 0, len(plain[1] if plain else word)
        if b"(" in word and is_wordy(word):
            return None
    return value.span(start, end) if is_literal_secret(name, rank_of(name), value.text[start:end]) else None


def _confirm_entry(match: Any, before: bytes) -> Span | None:
    name, lead = name_and_lead(match, before)
    # The name's own quotes are not those of a string around the line.
    return _literal_span(name, read_value(match, lead.rstrip(b"\"'")))


def _confirm_command(match: Any, before: bytes) -> Span | None:
    span = _confirm_entry(match, before)
    text = match.string[slice(*span)] if span else b""
    return None if is_name(text) and not is_mixed(text) else span


def _confirm_bare_line(match: Any, before: bytes) -> Span | None:
    lead = name_and_lead(match, before)[1]
    if not starts_line(lead):
        return None
    value = read_value(match, lead)
    word, rest = value.word()
    is_bare = rest == b"" and word[:1] not in b"\"'=:" and not is_call(word) and is_generated(word)
    return value.span(0, len(word)) if is_bare else None


def _confirm_argument(match: Any, before: bytes) -> Span | None:
    """Two strings in a row may as well be two items of a list, so the second must not read as a name."""
    name, lead = name_and_lead(match, before)
    value = read_value(match, lead.rstrip(b"\"'"))
    quoted = value.quoted()
    if quoted is None:
        return None
    text, is_pair = value.text[slice(*quoted)], b"," in match.group(2)
    lead = re.sub(rb"(?:\w+\.)+$", b"", lead) if is_pair else lead
    if is_pair and not re.search(rb"""\w\(\s?\\?["']$""", lead):
        return None
    # Only these take nothing but a name and its value.
    if not (
        is_pair
        and re.search(
            rb"(?i)(?:define|put|env|env\.fetch|environ\.get|setdefault|setProperty)\(\s?..?$", lead
        )
    ):
        if (len(text) < 12 and re.fullmatch(SIZED_TYPE, text)) or (b"(" in text and is_expression(text)):
            return None
        is_chosen = rank_of(name) >= Rank.LIKELY and bool(re.search(rb"[A-Za-z]\d|\d[A-Za-z]", text))
        is_chosen = is_chosen or match.group(2).strip() in (b"||", b"??")
        is_chosen = is_chosen or (rank_of(name) == Rank.PASSWORD and not is_pair and is_mixed(text))
        is_chosen = is_chosen or name.lower() in (b"setpassword", b"withpassword")
        is_last = not value.text[quoted[1] + 1 :].startswith(b",")
        if b" " in text or not ((is_chosen and is_last) or (len(text) >= 12 and is_scrambled(text))):
            return None
    return value.span(*quoted) if is_literal_secret(name, rank_of(name), text) else None


def _confirm_block(match: Any, before: bytes) -> Span | None:
    name, lead = name_and_lead(match, before)
    rank, is_block = rank_of(name), match.group(2)
    value = read_value(match, lead + match.string[match.end(1) : match.start(3)])
    word, rest = value.word()
    if not is_block:
        # Without `|` or `>`, the next line may be a key, an item of a list, or the body of an `if`.
        if quoted := value.quoted():
            text = value.text[slice(*quoted)]
            is_whole = value.text[quoted[1] + 1 :].strip() in (b"", b",", b";")
            is_whole = is_whole and (is_mixed(text) or (looks_random(text) and not is_wordy(text)))
            return value.span(*quoted) if is_whole and is_literal_secret(name, rank, text) else None
        is_value = rest == b"" and not word.endswith(b":") and starts_line(lead) and not is_wordy(word)
        if not is_value or not re.fullmatch(rb"[\w+/=-]{12,}", word):
            return None
    line = word + (rest or b"")
    is_key = re.fullmatch(rb"[\w.-]+:", word)
    return None if is_key or not is_literal_secret(name, rank, line) else value.span(0, len(line))


def _confirm_here_document(match: Any, before: bytes) -> Span | None:
    name, value = (
        name_and_lead(match, before)[0],
        read_value(match, match.string[match.end(2) : match.start(3)]),
    )
    word, rest = value.word()
    line = word + (rest or b"")
    # A line that opens a PEM block or JSON is left to the detectors that can read all of that.
    is_value = line != match.group(2) and not line.startswith((b"-----", b"{", b"[")) and line[-1:] != b":"
    return value.span(0, len(line)) if is_value and is_literal_secret(name, rank_of(name), line) else None


def _confirm_block_lines(match: Any, before: bytes) -> list[Span]:
    is_sure = rank_of(name_and_lead(match, before)[0]) >= Rank.PERHAPS
    return word_lines(match, 2) if is_sure else []


#: A name, a space and a value. That is common in prose, so it counts only in a Dockerfile's ENV,
#: `aws configure set`, .netrc, fish and csh, and redis.conf.
COMMAND = before_value(
    rf"(?:\bENV|configure set|\slogin [\w.@+-]+|\bsetenv|\bsetx|\bset -g?x)\s{{1,9}}([\w.]*(?:{NAME})) ",
    _confirm_command,
    signs=("ENV", "configure set", "login ", "setenv", "setx", "set -"),
    hint=has_a_name,
)
DIRECTIVE = before_value(
    r"(requirepass|masterauth|bindpw|rootpw)[ \t]{1,24}",
    _confirm_command,
    signs=("requirepass", "masterauth", "bindpw", "rootpw"),
)
#: A line that is only `password` and a generated word, as in .msmtprc.
BARE_LINE = before_value(r"(password)[ \t]{1,24}", _confirm_bare_line, signs=("password ", "password\t"))
_hint_argument = name_before(b"=", b"(<,|")
#: A name and then a string: `define('PASSWORD', '…')`, `setPassword("…")`, `#define PASSWORD "…"`.
ARGUMENT = before_value(
    rf"""({NAME})(\\?["'], ?|\(| <- | \|\| | \?\? | {{1,24}})(\\?["'])""",
    _confirm_argument,
    value="",
    signs=("'", '"'),
    hint=lambda data: _hint_argument(data.replace(b"'", b"=").replace(b'"', b"=")),
)
#: A name and then its value, as Kubernetes, ECS, .NET and Terraform list their settings.
ENTRY = before_value(
    rf"""({NAME})(?:\\?["'])?(?:,| \{{)?(?:[ \t]*{LINE_END}{MARGIN}|[ \t]{{1,32}}|,)"""
    r"""(?:\\?["'])?(?:[Vv]alue(?:\\?["'])?(?:: ?|=)|default += )""",
    _confirm_entry,
    signs=("alue", "default "),
    hint=has_a_name,
)
#: A value that starts on the line below its name: in YAML, or a string that a formatter has moved there.
BLOCK = before_value(
    rf"""({NAME})(?:\\?["'])?(?::({BLOCK_SIGN})|:| = ?\(?| =) *{LINE_END}""",
    _confirm_block,
    value=rf"{MARGIN}(?:[ \t]|\\t){VALUE}",
    signs=("\n", "\\n"),
    hint=hint_sign,
)
#: A key that is wrapped over the lines of a YAML block.
BLOCK_LINES = Detector(
    "secret",
    rf"({NAME}):{BLOCK_SIGN} *((?:{WORD_LINE}){{2,}})",
    _confirm_block_lines,
    retry=False,
    opening=rf"(?:{NAME}): +[|>]",
    signs=(" |", " >"),
    hint=hint_sign,
)
#: The first line of a here-document: `PASSWORD=$(cat <<EOF`, `read PASSWORD <<EOF`, `password = <<~EOT`.
HERE_DOCUMENT = before_value(
    rf"""({NAME})(?:-stdin|\\?["'])? ?(?:(?:=>|[=:]) ?(?:\\?"?\$\(cat ?)?)?"""
    rf"""<<[<~-]? ?\\?["']?([A-Z_]\w{{0,31}}|eof)\\?["']?,? ?{LINE_END}""",
    _confirm_here_document,
    # The line needs no indent, so MARGIN would take the digits with which a password starts.
    value=rf"(?:[\w./-]+[:-]\d+[:-]| *\d+(?:\t|\\t|→)|[+-])?(?:[ \t]|\\t)*{VALUE}",
    signs=("<<",),
    hint=has_a_name,
)
#: `--password-stdin <<< …` and `read PASSWORD <<< …`.
HERE_STRING = before_value(rf"({NAME})(?:-stdin)? <<< ?", _confirm_command, signs=("<<<",), hint=has_a_name)


def _confirm_element(match: Any, before: bytes) -> Span | None:
    name, lead = name_and_lead(match, before)
    group = 2 if match.start(2) >= 0 else 3
    text = match.group(group)
    # A word that is set apart from its tags is more often a page's text.
    if match.string[match.start(group) - 1] in b" \t\n" and (
        lead.endswith(b"/") or (is_name(text) and is_wordy(text))
    ):
        return None
    return match.span(group) if is_literal_secret(name, rank_of(name), text) else None


_START_TAG = rf"""({NAME})(?:\\?"|</(?:key|name)>\s{{0,32}}<(?:string|value))?>"""
#: `<password>…</password>`, `<entry key="password">…</entry>`, and a property list's key and string.
ELEMENT = Detector(
    "secret",
    _START_TAG + r"(?:<!\[CDATA\[(\S+?)\]\]>|\s*([^\s<>]+)\s*)</[\w:.-]+>",
    _confirm_element,
    opening=_START_TAG,
    signs=("</",),
    hint=has_a_name,
)
DETECTORS = (
    *(COMMAND, DIRECTIVE, BARE_LINE, ARGUMENT, ENTRY),
    *(BLOCK, BLOCK_LINES, HERE_DOCUMENT, HERE_STRING, ELEMENT),
)
