"""Secrets that are recognised by their place: in URLs, headers, short flags, SQL and .pgpass."""

from __future__ import annotations

import re
from typing import Any

from sayso._scan.detector import Detector, Span
from sayso._scan.detectors.secret_names import Rank
from sayso._scan.detectors.secret_values import (
    is_generated,
    is_mixed,
    is_name,
    is_placeholder,
    is_secret,
    is_wordy,
    looks_random,
    repeats_the_name,
)


def _literal(match: Any, group: int) -> Span | None:
    value = match.group(group)
    if is_placeholder(value) or value.lower() in (b"pass", b"password", b"passwd", b"pwd", b"token"):
        return None
    span: Span = match.span(group)
    return span


URL_PASSWORD = Detector(
    "secret",
    # People leave a `/` in a password unescaped. What is before it has a letter, so it is no port.
    r"""://[^\s:/?#\\"'<>\[]*:([^\s/?#\\"'<>]+|\d*[A-Za-z][\w+!*.-]*[/?#][\w+/?#!*=.-]*[\w+!*=])@""",
    lambda match, before: _literal(match, 1),
    needle=r"://[^\s/]*:\S*@",
    signs=("@",),
    hint=lambda data: data.find(b"://") >= 0,
)

_WORD = r"""[^\s"'`\\;|&<>()]"""


def _confirm_header(match: Any, before: bytes) -> Span | None:
    scheme, value = match.group(1), match.group(2)
    if match.string[match.end() : match.end() + 1] == b"(":
        return None
    literal = scheme is not None and not (is_name(value) and (len(value) < 12 or repeats_the_name(value)))
    if is_placeholder(value) or not (literal or looks_random(value)):
        return None
    span: Span = match.span(2)
    return span


HEADER = Detector(
    "secret",
    r"""(?:[Aa]uthorization|AUTHORIZATION)\\?["']?\]? ?[:=] ?\\?["']?([A-Za-z]{3,10} )?([\w.~+/=:-]{6,})""",
    _confirm_header,
    signs=("=", ":"),
    hint=lambda data: data.lower().find(b"authorization") >= 0,
)
BEARER = Detector(
    "secret",
    r"[Bb]earer ([\w.~+/=-]{16,})",
    lambda match, before: match.span(1) if looks_random(match.group(1)) else None,
    signs=("earer ",),
)
COOKIE = Detector(
    "secret",
    r"[Cc]ookie: ?([\w.-]+=[\w.~+/=%:-]{8,}(?:; ?[\w.-]+=[\w.~+/=%:-]*)*)",
    lambda match, before: _literal(match, 1),
    signs=(":",),
    hint=lambda data: data.find(b"ookie:") >= 0,
)


#: Short flags that take a password, and the programs for which they do.
_PROGRAM_FLAGS = {
    b"-p": (b"mysql", b"mariadb", b"sshpass"),
    b"-p ": (b"sshpass", b" login"),
    b"-a ": (b"redis-cli",),
}


def _confirm_flag(match: Any, before: bytes) -> Span | None:
    if match.start(1) >= 0:
        # `docker run -u 1000:1000` and `-u www-data:www-data` name a user and a group.
        user, value = match.group(1), match.group(2)
        if value == user or (value.isdigit() and user.isdigit()) or value[:1] == b"%":
            return None
        if is_name(value) and b"curl" not in before:
            return None
        group = 2
    else:
        command = before.replace(b"&", b"\n").replace(b"|", b"\n").replace(b";", b"\n").rpartition(b"\n")[2]
        if not any(program in command for program in _PROGRAM_FLAGS[match.group(3)]):
            return None
        group = 4
    return _literal(match, group)


def _hint_flag(data: bytes) -> bool:
    text = data.decode("latin-1")
    if " -p" in text and ("mysql" in text or "mariadb" in text or "sshpass" in text or " login" in text):
        return True
    if ":" in text and (" -u " in text or " --user" in text):
        return True
    return " -a " in text and "redis-cli" in text


PROGRAM_FLAG = Detector(
    "secret",
    rf""" (?:-u |--user[ =])["']?([\w.@+-]*):({_WORD}{{3,}})| (-p ?|-a )["']?({_WORD}{{3,}})""",
    _confirm_flag,
    signs=(" -p", " -u ", " --user", " -a "),
    hint=_hint_flag,
)


def _confirm_statement(match: Any, before: bytes) -> Span | None:
    group = 1 if match.start(1) >= 0 else 2
    value = match.group(group)
    # In lower case these words are also prose, and in double quotes what follows may be a column's name.
    if (match.group().startswith(b"identified") or group == 2) and is_name(value) and not is_mixed(value):
        return None
    return match.span(group) if is_secret(Rank.PASSWORD, value) and not repeats_the_name(value) else None


STATEMENT = Detector(
    "secret",
    r"(?:PASSWORD|(?:with|encrypted|login) password|IDENTIFIED (?:WITH \w+ )?BY|identified by|"
    r"""ConvertTo-SecureString(?: -String)?) (?:'([^'\s]+)'|\\?"([^"\s\\]+)\\?")""",
    _confirm_statement,
    signs=(" '", ' "', ' \\"'),
    hint=lambda data: max(map(data.lower().find, (b"password ", b"identified ", b"-securestring"))) >= 0,
)
#: A user and a password as a pair of arguments: `auth=("ann", "…")`, `NetworkCredential("ann", "…")`.
LOGIN_PAIR = Detector(
    "secret",
    r"""(?:[Aa]uth|Credentials?)(?: ?= ?)?\(\\?["'][\w.@+-]{1,64}\\?["'], ?\\?["']([^\s"'\\]+)\\?["']\)""",
    lambda match, before: match.span(1) if is_mixed(match[1]) else None,
    opening=r"(?:[Aa]uth|Credentials?)(?: ?= ?)?\(",
    signs=("')", '")'),
    hint=lambda data: b"uth" in data or b"Credential" in data,
)


def _confirm_generated(match: Any, before: bytes) -> Span | None:
    password = match.group(1)
    is_path = re.match(rb"\d+/", password) or b"://" in password
    return match.span(1) if is_generated(password) and not is_path else None


#: A generated password that was pasted into a URL without escapes. It ends at the last `@` before a host.
URL_UNESCAPED = Detector(
    "secret",
    r"://[\w.-]*:(\S{10,64})@[\w-]",
    _confirm_generated,
    opening=r"://[\w.-]*:",
    signs=("@",),
    hint=lambda data: data.find(b"://") >= 0,
)
#: A signed URL's signature, and the keys that Azure and Google take in a query.
URL_SIGNATURE = Detector(
    "secret",
    r"(?:[?&;]|\\u0026)(?:sig|(?:X-Amz-|X-Goog-)?Signature|signature|code|key)=([\w%+/=.~-]{20,})",
    lambda match, before: match.span(1) if looks_random(match[1]) and not is_wordy(match[1]) else None,
    signs=("sig=", "ignature=", "code=", "key="),
)
PGPASS = Detector(
    "secret",
    r":(?:[56]43\d|\*):(?:[A-Za-z_][\w-]*|\*):[A-Za-z_][\w.@-]*:((?:[^\s\\]|\\[\\:])+)",
    lambda match, before: match.span(1) if is_secret(Rank.PASSWORD, match[1]) else None,
    signs=(":543", ":643", ":*:"),
)
DETECTORS = (
    *(URL_PASSWORD, URL_UNESCAPED, URL_SIGNATURE),
    *(HEADER, BEARER, COOKIE, PROGRAM_FLAG, STATEMENT, LOGIN_PAIR, PGPASS),
)
