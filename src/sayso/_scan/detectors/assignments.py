"""Secrets that follow their name: after `=` or `:` in settings and source code, in flags, and in fields."""

from __future__ import annotations

import re
from typing import Any

from sayso._scan.detector import Confirm, Detector, Span, utf8
from sayso._scan.detectors.secret_names import (
    DIGITS,
    ENDINGS,
    LETTERS,
    NAME,
    SUFFIXED_NAME,
    Rank,
    ends_in_a_name,
    last_name,
    may_name_a_key,
    name_before,
    rank_of,
    squeezed,
    without_suffix,
)
from sayso._scan.detectors.secret_values import (
    is_call,
    is_expression,
    is_generated,
    is_label,
    is_name,
    is_placeholder,
    is_scrambled,
    is_secret,
    is_variable,
    is_wordy,
    looks_random,
    names_a_secret,
    repeats_the_name,
)
from sayso._scan.detectors.value_ends import (
    AFTER_VALUE,
    PLAIN,
    VALUE,
    Value,
    read_value,
    starts_line,
)

_HEADERS = frozenset({"authorization", "proxyauthorization", "cookie", "setcookie"})


def is_literal_secret(name: bytes, rank: Rank, value: bytes) -> bool:
    """Say whether text that can't be code, such as a string's contents, is a secret."""
    if value.count(b" ") > 5 or repeats_the_name(value) or not is_secret(rank, value):
        return False
    return not is_label(name, value) and not names_a_secret(name, value)


def name_and_lead(match: Any, before: bytes) -> tuple[bytes, bytes]:
    """Return the whole name whose end is the match's first group, and the text in front of it."""
    text = before + match.string[match.start() : match.end(1)]
    name = last_name(text)
    return name, text[: len(text) - len(name)]


def _confirm_assignment(match: Any, before: bytes) -> Span | None:
    name, lead = name_and_lead(match, before)
    rank, sign = rank_of(name), match.group(2)
    if name.lower() in (b"key", b"key-data", b"key_data"):
        rank = rank_of(last_name(lead[:-1]) + b"_" + name) if lead.endswith(b".") else Rank.NOT
    # An ARN has `:secret:` in front of a secret's name.
    if rank == Rank.NOT or (lead[-1:], name, sign) == (b":", b"secret", b":"):
        return None
    has_quoted_name = match.string[match.end(1)] in b"\"'"
    value = read_value(match, lead[:-1] if has_quoted_name else lead)
    is_env = sign == b"=" and name.isupper()
    if quoted := value.quoted():
        text = value.text[slice(*quoted)]
        # In `"password: " + name + "!"` the quote closes a string. A backtick may run a command.
        doubtful = text[:1] in b",)} " or value.text[:1] == b"`"
        if not doubtful or (len(text) >= 10 and is_scrambled(text)) or re.fullmatch(rb"\w+\d\w+", text):
            word, rest = value.word()
            # A password that starts with a quote may have another in the middle.
            runs_on = not re.match(
                rb"""["'`]*(?:$|[\s,;)\]}/>.+\\])""", value.text[quoted[1] : quoted[1] + 4]
            )
            if runs_on and rest == b"" and is_scrambled(word):
                return value.span(0, len(word))
            sure = max(rank, Rank.LIKELY) if is_env and rank > Rank.UNLIKELY and not is_name(text) else rank
            if is_literal_secret(name, sure, text):
                return value.span(*quoted)
    is_listed = re.match(rb"\w+[,)](?:\s|$)", value.text)
    if rank == Rank.PERHAPS and ((is_env and not is_listed) or (name[:2] == b"--" and not sign.isspace())):
        rank = Rank.LIKELY
    size = (0 if has_quoted_name and sign[:1] == b":" else _whole_size(name, rank, lead, sign, value)) or (
        _plain_size(name, rank, lead, sign, value)
    )
    if rank == Rank.PASSWORD and not has_quoted_name and (phrase := _phrase_size(lead, sign, value)):
        return value.span(0, phrase)
    return value.span(0, size + _further_words(name, lead, sign, value, size)) if size else None


def _phrase_size(lead: bytes, sign: bytes, value: Value) -> int:
    """Return the length of a password with a space that fills its line, as `Summer 2024!` does, or 0."""
    word, rest = value.word()
    if not rest or not starts_line(lead) or not re.fullmatch(rb"[\w!@#%^]+( [\w!@#%^]+){1,2}", word + rest):
        return 0
    # After `PASSWORD=x`, the next word may be a command, which must stay in view. No command has such a sign.
    signed = rest.split() if sign == b"=" else [word + rest]
    if not all(re.search(rb"\w[!@#%^]", it) for it in signed) or not re.search(rb"\d", word + rest):
        return 0
    return len(word + rest) if len(rest.split()) == 1 or not is_name(word) else 0


def _whole_size(name: bytes, rank: Rank, lead: bytes, sign: bytes, value: Value) -> int:
    """Return the length of an unquoted secret that runs to a space, whatever its punctuation, or 0."""
    word, rest = value.word()
    edge = lead.rstrip(LETTERS + DIGITS + b"_.-")[-1:] if lead.endswith(b".") else lead[-1:]
    # A connection string has more settings after a semicolon.
    if edge == b";" and name[:1].isupper() and sign == b"=":
        word, rest = re.split(rb";(?:[A-Za-z]{3}|$)", word)[0], b""
        rank = Rank.PASSWORD if name.lower() == b"pwd" else rank
    elif edge and edge in b"?&(,;{[)}=!<" and not lead.endswith(b"Environment="):
        return 0
    word = re.split(rb"[;&,][A-Za-z][a-z]{2}\w*=|;[A-Z_]{3,}=", word)[0]
    if rest is None and word == value.text:
        return 0
    # Brackets and commas at the end of a plain word belong to the code around it.
    if len(word) < 6 or re.fullmatch(rb"\w[\w+/=.-]*[,;)\]}\"'`]{0,4}", word) or is_placeholder(word):
        return 0
    is_setting = rest == b"" or (sign == b"=" and name.isupper())
    is_code = is_expression(word)
    if is_code and is_call(word):
        return 0
    if is_generated(word) and ((is_setting and not word.endswith((b"()", b"(),", b"();"))) or not is_code):
        return len(word)
    if not is_setting or repeats_the_name(word.strip(b"!?*&,;:()[]")) or is_label(name, word):
        return 0
    if is_scrambled(word) and len(word) >= 10 and not is_code and rank > Rank.UNLIKELY:
        return len(word)
    # What is left was chosen by a person. `Summer2024!` has the form of code, but no variable is so named.
    is_code = is_code and not re.fullmatch(rb"\w*\d\w*[!?]", word)
    has_letters = re.search(rb"[A-Za-z]", word) and re.search(rb"[\d!@#$%^&*]", word)
    return (
        len(word) if rank >= Rank.LIKELY and has_letters and not is_code and word[:1] not in b"\"'`/[=" else 0
    )


def _plain_size(name: bytes, rank: Rank, lead: bytes, sign: bytes, value: Value) -> int:
    """Return the length of an unquoted secret that stops where code or a command would go on, or 0."""
    plain = re.match(PLAIN.encode(), value.text)
    if plain is None:
        return 0
    text, following = plain[0], value.text[plain.end() : plain.end() + 1]
    is_env = sign == b"=" and name.isupper()
    if (lead[-1:], name, sign, following) == (b"<", b"secret", b":", b">"):
        return 0  # A reference.
    if sign.isspace():
        if text[:1] == b"-" or (is_name(text) and not looks_random(text)):
            return 0
    elif lead[-1:] in (b"?", b"&"):
        text = text.partition(b"&")[0]
    elif following in (b"(", b"[") or text[:1] in b"=*&!@:[" or b"->" in text or b"::" in text:
        return 0
    else:
        text = text.rstrip(b".:")
        setting = sign == b"=" and following not in (b",", b")")
        if not ((setting and is_env) or name.startswith(b"--")) and is_variable(text, setting=setting):
            return 0
    if is_env:
        return len(text) if is_secret(rank, text) and not is_placeholder(value.word()[0]) else 0
    return len(text) if is_literal_secret(name, rank, text) and not is_placeholder(value.word()[0]) else 0


def _further_words(name: bytes, lead: bytes, sign: bytes, value: Value, size: int) -> int:
    """Return how far a secret runs on after its first word. In YAML and INI, a space doesn't end one."""
    word, rest = value.word()
    # In `PASSWORD=x command`, it does.
    spaced = sign.strip() in (b":", b"=") and (sign.endswith(b" ") or name.endswith(b"PASSPHRASE"))
    if size < len(word) or not rest or not spaced or re.search(rb"[:=,;(|?]", rest):
        return 0
    return len(rest) if starts_line(lead) else 0


def may_name_a_secret(key: str) -> bool:
    name = without_suffix(key)
    return name in _HEADERS or name.endswith(ENDINGS)


def is_secret_field(key: str, value: str) -> bool:
    """Say whether being stored under `key` makes `value` a secret."""
    name = without_suffix(key)
    if name in _HEADERS:
        return bool(value.strip()) and not is_placeholder(utf8(value.split(None, 1)[-1]))
    if not name.endswith(ENDINGS):
        return False
    rank, data = rank_of(utf8(key)), utf8(value)
    if rank == Rank.NOT:
        return key.lower().endswith("key") and _is_key(utf8(key[:-3]), data)
    if names_a_secret(utf8(key), data) or is_label(utf8(key), data):
        return False
    if rank >= Rank.LIKELY:
        return not is_placeholder(data)
    is_token = name.endswith(("token", "pass", "pwd")) and not is_name(data) and len(data) >= 8
    return is_secret(Rank.LIKELY if is_token else rank, data)


#: A type between the name and the value, as in `password: str = …` and `char password[] = …`.
_TYPE = r"&?str|&'static str|[Ss]tring\??|SecretStr|Final|Optional\[str\]|str \| None"
_TYPED = rf"(?:: ?(?:{_TYPE})| string|\[\]) ?= ?"
#: A YAML tag or anchor in front of the value.
_TAGGED = r": (?:!!(?:str|binary)|&[a-z][a-z_-]*) "
hint_sign, _hint_go = name_before(b"="), name_before(b"string=")


def before_value(opening: str, confirm: Confirm, value: str = VALUE, **shortcuts: Any) -> Detector:
    """Make a detector for a value that follows `opening`, whose first group is the end of a name."""
    return Detector("secret", opening + value, confirm, after=AFTER_VALUE, opening=opening, **shortcuts)


ASSIGNMENT = before_value(
    rf"""({SUFFIXED_NAME})(?:\\?["']\]?)?({_TYPED}|{_TAGGED}|[ \t]{{0,24}}(?:[:?]=|=>|[:=])[ \t]{{0,24}})""",
    _confirm_assignment,
    signs=("=", ":"),
    hint=lambda data: hint_sign(data) or (b" string" in data and _hint_go(data)),
    field=is_secret_field,
)
LONG_FLAG = before_value(
    rf"(--(?:[a-z]+-){{0,3}}(?:{NAME}))( )",
    _confirm_assignment,
    signs=("--",),
    hint=lambda data: any(ends_in_a_name(flag.partition(b" ")[0]) for flag in data.split(b"--")[1:]),
)


def _is_key(start: bytes, value: bytes) -> bool:
    """Say whether `value` is a secret, under a name that is `start` and then "key"."""
    longest = max(value.replace(b"-", b"_").split(b"_"), key=len)
    # Azure's pair of keys. A table's primary key is seldom so long.
    if start.lower().rstrip(b"_") in (b"primary", b"secondary") and len(value) >= 44 and is_generated(value):
        return True
    if not may_name_a_key(start) or not re.fullmatch(rb"[\w+/=-]{16,}", value) or is_placeholder(value):
        return False
    if start.isupper():
        return len(longest) >= 12 and looks_random(longest)
    return len(longest) >= 32 and looks_random(longest) and not is_wordy(longest)


def _confirm_key(match: Any, before: bytes) -> Span | None:
    start = last_name(before.removesuffix(b"."))
    is_word = match.group(1)[:1] == b"K" or before.endswith((b"_", b"-", b"."))
    return match.span(2) if is_word and _is_key(start, match.group(2)) else None


#: A name such as `STRIPE_KEY` may or may not be a secret's, so the value has to look random.
KEY = Detector(
    "secret",
    r"""(KEY|[Kk]ey)(?:\\?["'])?(?: ?[:=] ?|', ?)(?:\\?["'])?([\w+/=-]{16,})""",
    _confirm_key,
    signs=("KEY", "Key", "key"),
    hint=lambda data: len(data) > 19 and (b"key=" in (text := squeezed(data)) or b"key," in text),
)
DETECTORS = (LONG_FLAG, ASSIGNMENT, KEY)
