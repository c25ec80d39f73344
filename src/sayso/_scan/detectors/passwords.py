"""Secrets that are recognised by their place: in URLs, headers, command flags, assignments and fields."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from typing import Any

from sayso._scan.detector import MASK_OPENING, Detector, Span, utf8, words

#: How a secret's name ends.
_ENDINGS = ("password", "passwd", "passphrase", "pass", "pwd", "secret", "token", "key", "keybase")
_PASSWORDS = (b"password", b"passwd", b"passphrase")
_KEY_KINDS = frozenset(
    b"api access secret private auth signing encryption master license account client app admin service"
    b" session subscription shared".split()
)
_TOKEN_KINDS = frozenset(b"api access auth refresh bearer session secret private bot oauth id".split())
_NO_SECRET = frozenset(
    b"next page continuation pagination cancel cancellation sync idempotency request public publishable"
    b" eos bos pad unk sep cls mask start end stop max has is use".split()
)
_OTHER_KEYS = frozenset(
    b"cache sort partition primary foreign row object storage gpg pgp pub host site lock".split()
)
_PLACEHOLDERS = frozenset(
    b"none null nil true false undefined string str bytes required optional redacted hidden masked empty"
    b" yes no todo example placeholder unset default".split()
)
_PLACEHOLDER_OPENINGS = (
    *(b"$", b"`", b"<", b"{", b"%", b"(", b"your", b"/", b"~/", b"./", b"..", b"secret://", b"op://"),
    MASK_OPENING.encode(),
)
_LETTERS = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
_DIGITS = b"0123456789"
_HEADERS = frozenset({"authorization", "proxyauthorization", "cookie", "setcookie"})


class _Rank(IntEnum):
    """How sure a name makes it that its value is a secret."""

    NOT = 0
    PERHAPS = 1
    LIKELY = 2
    PASSWORD = 3


def _rank(name: bytes) -> _Rank:
    *kinds, last = words(name.replace(b"_base", b"").replace(b"_BASE", b"")) or [b""]
    kind = kinds[-1] if kinds else b""
    if kind in _NO_SECRET:
        return _Rank.NOT
    if last.endswith(_PASSWORDS) or (last in (b"pass", b"pwd") and kind in (b"db", b"mysql", b"smtp")):
        return _Rank.PASSWORD
    if last in (b"pass", b"pwd"):
        return _Rank.LIKELY if name.isupper() and kinds else _Rank.PERHAPS
    if last.endswith(b"secret"):
        return _Rank.LIKELY
    if last.endswith(b"token"):
        return _Rank.LIKELY if (last[:-5] or kind) in _TOKEN_KINDS else _Rank.PERHAPS
    if last.endswith(b"key") and (last[:-3] or kind) in _KEY_KINDS:
        return _Rank.LIKELY
    return _Rank.NOT


def _is_placeholder(value: bytes) -> bool:
    """Say whether a value only tells where the secret comes from, or that there is none."""
    value = value.lower()
    if value.startswith(b"bearer <"):
        return True
    # A version, as in a lock file's `"auth-token": "^3.0.0"`.
    if b"." in value and value.lstrip(b"^~<>=v ").partition(b"-")[0].replace(b".", b"").isdigit():
        return True
    # A key in base64 may start as a path does.
    if value.startswith(b"/") and len(value) >= 32 and value.count(b"/") < 4 and b"." not in value:
        return False
    return value.startswith(_PLACEHOLDER_OPENINGS) or value in _PLACEHOLDERS or not value.strip(b"x*.-_ #")


def _is_name(value: bytes) -> bool:
    """Say whether a value is only letters and separators, as words and identifiers are."""
    return not value.translate(None, _LETTERS + b"_.- :/")


def _looks_random(value: bytes) -> bool:
    if b" " in value or b"://" in value:
        return False
    if len(value.translate(None, _DIGITS)) < len(value):
        return len(value) >= 12
    return len(value) >= 20 and len(words(value)) * 4 > len(value)


def _repeats_the_name(value: bytes) -> bool:
    """Say whether a value is code or a caption, as in `password=new_password` or "Enter the secret"."""
    lower = value.lower()
    return _is_name(value) and any(ending.encode() in lower for ending in _ENDINGS)


def _is_secret(rank: _Rank, value: bytes) -> bool:
    """Say whether a value that is known to be literal text is a secret, given the rank of its name."""
    if rank == _Rank.NOT or len(value) < 4 or _is_placeholder(value):
        return False
    if rank == _Rank.PERHAPS:
        return _looks_random(value)
    if rank == _Rank.LIKELY:
        return len(value) >= 6 and b" " not in value and (not _is_name(value) or len(value) >= 12)
    return True


def _last_name(text: bytes) -> bytes:
    return text[len(text.rstrip(_LETTERS + _DIGITS + b"_-")) :]


def _confirm_assignment(match: Any, before: bytes) -> Span | None:
    name = _last_name(before) + match.group(1)
    rank = _rank(name)
    if rank == _Rank.NOT:
        return None
    group = next(group for group in (3, 4, 5) if match.start(group) >= 0)
    start, end = match.span(group)
    value, sign = match.group(group), match.group(2)
    if group != 5:
        if sign == b"=" and name.isupper() and not _is_name(value):
            rank = max(rank, _Rank.LIKELY)
        # In `"password: " + name + "!"` the quote closes a string.
        if value[:1] in b",)" or _repeats_the_name(value):
            return None
        return (start, end) if _is_secret(rank, value) else None
    following = match.string[end : end + 1]
    lead = before[: len(before) + len(match.group(1)) - len(name)][-1:]
    if (lead, name, sign, following) == (b"<", b"secret", b":", b">"):
        return None  # A reference.
    if sign.isspace():
        if value[:1] == b"-" or (_is_name(value) and not _looks_random(value)):
            return None
    elif lead in (b"?", b"&"):
        value = value.partition(b"&")[0]
    elif following in (b"(", b"[") or value[:1] in b"=*&!@:[" or b"->" in value or b"::" in value:
        return None
    else:
        value = value.rstrip(b".:")
        setting = sign == b"=" and following not in (b",", b")")
        if (setting and name.isupper()) or name.startswith(b"--"):
            rank = max(rank, _Rank.LIKELY)
        elif _reads_as_code(value, setting):
            return None
    if _repeats_the_name(value) and not (sign == b"=" and name.isupper()):
        return None
    return (start, start + len(value)) if _is_secret(rank, value) else None


def _reads_as_code(value: bytes, setting: bool) -> bool:
    """Say whether an unquoted value is more likely a variable or an expression than a secret."""
    letters = value.translate(None, _DIGITS)
    camel_case = value[:1].islower() and not value.islower() and letters.isalpha() and len(words(value)) <= 3
    if camel_case and not setting and len(value) - len(letters) <= 2:
        return True
    if _looks_random(value) and b"." not in value:
        return False
    if value.replace(b".", b"_").replace(b"?", b"_").decode("latin-1").isidentifier() and b"." in value:
        return True
    return (_is_name(value) and not setting) or (len(value) < 6 and not setting)


def _squeezed(key: str) -> str:
    """Return a key in lower case, without underscores or hyphens."""
    return key.lower().replace("_", "").replace("-", "")


def may_name_a_secret(key: str) -> bool:
    name = _squeezed(key)
    return name in _HEADERS or name.endswith(_ENDINGS)


def is_secret_field(key: str, value: str) -> bool:
    """Say whether being stored under `key` makes `value` a secret."""
    name = _squeezed(key)
    if name in _HEADERS:
        return bool(value.strip()) and not _is_placeholder(utf8(value.split(None, 1)[-1]))
    if not name.endswith(_ENDINGS):
        return False
    rank, data = _rank(utf8(key)), utf8(value)
    if rank >= _Rank.LIKELY and not _is_placeholder(data):
        return True
    return _is_secret(_Rank.LIKELY if rank and not _is_name(data) and len(data) >= 8 else rank, data)


#: Hints translate text to lower case with `:` as `=`, and delete `_PADDING`, so a name touches its `=`.
_FOLD = bytes(range(256)).lower().replace(b":", b"=")
_PADDING = b" \t\"'\\_-]"
_NAMES = (*(ending for ending in _ENDINGS if ending != "key"), *(f"{k.decode()}key" for k in _KEY_KINDS))
_SQUEEZED = tuple(name.encode() for name in _NAMES)


def _any_case(names: list[str]) -> str:
    """Match these names in any letter case. `(?i)` would also match the Kelvin sign, and hints don't."""
    return "|".join("".join(f"[{c}{c.upper()}]" if c.isalpha() else c for c in name) for name in names)


_NAME = _any_case(sorted(name.replace("key", "[_-]?key").replace("base", "_base") for name in _NAMES))
#: A quoted value has at most six words, so that a stream doesn't hold back whole sentences.
_VALUE = (
    r"""(?:\\?"((?:[^"\\\s]|\\[^"\s])+(?: [^"\\\s]+){0,5})\\?"|'([^'\s]+(?: [^'\s]+){0,5})'"""
    r"""|([^\s"'`\\,;()<>\[\]{}|]+))"""
)


def _hint_assignment(data: bytes) -> bool:
    for name in data.translate(_FOLD, _PADDING).split(b"=")[:-1]:  # noqa: SIM110 (a generator costs more)
        if name.endswith(_SQUEEZED):
            return True
    return False


def _hint_long_flag(data: bytes) -> bool:
    for flag in data.split(b"--")[1:]:
        if flag.partition(b" ")[0].translate(_FOLD, _PADDING).endswith(_SQUEEZED):
            return True
    return False


#: A type annotation between the name and the value, as in `password: str = …`.
_TYPED = r": ?(?:&?str|[Ss]tring|SecretStr|Final|Optional\[str\]|str \| None) ?= ?"

ASSIGNMENT = Detector(
    "secret",
    rf"""({_NAME})(?:\\?["']\]?)?({_TYPED}|[ \t]{{0,16}}(?::=|=>|[:=])[ \t]{{0,8}}){_VALUE}""",
    _confirm_assignment,
    signs=("=", ":"),
    hint=_hint_assignment,
    field=is_secret_field,
)
LONG_FLAG = Detector(
    "secret",
    rf"(--(?:[a-z]+-){{0,3}}(?:{_NAME}))( ){_VALUE}",
    _confirm_assignment,
    signs=("--",),
    hint=_hint_long_flag,
)


def _confirm_command(match: Any, before: bytes) -> Span | None:
    value = match.group(2)
    secret = _is_secret(_rank(match.group(1)), value) and not _is_name(value)
    return match.span(2) if secret else None


def _confirm_statement(match: Any, before: bytes) -> Span | None:
    value = match.group(1)
    # In lower case these words are also prose.
    if match.group().startswith(b"identified") and _is_name(value):
        return None
    return match.span(1) if _is_secret(_Rank.PASSWORD, value) and not _repeats_the_name(value) else None


def _confirm_entry(match: Any, before: bytes) -> Span | None:
    name, value = _last_name(before) + match.group(1), match.group(2)
    return match.span(2) if _is_secret(_rank(name), value) and not _repeats_the_name(value) else None


def _confirm_variable(match: Any, before: bytes) -> Span | None:
    kind, value = words(_last_name(before) + b"_")[-1:], match.group(1)
    if not kind or kind[0] in _NO_SECRET or kind[0] in _OTHER_KEYS or _is_placeholder(value):
        return None
    longest = max(value.replace(b"-", b"_").split(b"_"), key=len)
    return match.span(1) if len(longest) >= 12 and _looks_random(longest) else None


def _hint_name_before(*signs: bytes) -> Callable[[bytes], bool]:
    def hint(data: bytes) -> bool:
        squeezed = data.translate(_FOLD, _PADDING + b",\r\n")
        return any(name.endswith(_SQUEEZED) for sign in signs for name in squeezed.split(sign)[:-1])

    return hint


_PLAIN = r"""([^\s"'`\\,;()<>\[\]{}|]+)"""
#: A name, a space and a value. That is common in prose, so it counts only in a Dockerfile's ENV,
#: `aws configure set` and .netrc.
COMMAND = Detector(
    "secret",
    rf"""(?:\bENV|configure set|\slogin [\w.@+-]+)\s{{1,9}}([\w.]*(?:{_NAME})) ["']?{_PLAIN}""",
    _confirm_command,
    signs=("ENV", "configure set", "login "),
    hint=lambda data: max(map(data.translate(_FOLD, _PADDING).find, _SQUEEZED)) >= 0,
)
STATEMENT = Detector(
    "secret",
    r"(?:PASSWORD|(?:with|encrypted|login) password|IDENTIFIED (?:WITH \w+ )?BY|identified by) '([^'\s]+)'",
    _confirm_statement,
    signs=(" '",),
    hint=lambda data: max(map(data.lower().find, (b"password '", b"identified "))) >= 0,
)
ELEMENT = Detector(
    "secret",
    rf"({_NAME})>([^\s<>]+)</[\w:.-]*(?:{_NAME})>",
    _confirm_entry,
    needle=r">[^\s<>]+</",
    signs=("</",),
    hint=_hint_name_before(b">"),
)
#: A name and then its value, as Kubernetes, ECS and .NET list their settings.
ENTRY = Detector(
    "secret",
    rf"""({_NAME})["']?,?\s{{1,32}}["']?[Vv]alue["']?(?:: ?|=)["']?{_PLAIN}""",
    _confirm_entry,
    signs=("alue",),
    hint=_hint_name_before(b"value="),
)
#: A name such as `STRIPE_KEY` may or may not be a secret's, so the value has to look random.
VARIABLE = Detector(
    "secret",
    r"""_KEY["']? ?[:=] ?["']?([\w+/=-]{16,})""",
    _confirm_variable,
    signs=("_KEY",),
)


def _literal(match: Any, group: int) -> Span | None:
    value = match.group(group)
    if _is_placeholder(value) or value.lower() in (b"pass", b"password", b"passwd", b"pwd", b"token"):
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
    literal = scheme is not None and not (_is_name(value) and (len(value) < 12 or _repeats_the_name(value)))
    if _is_placeholder(value) or not (literal or _looks_random(value)):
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
    lambda match, before: match.span(1) if _looks_random(match.group(1)) else None,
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
        if _is_name(value) and b"curl" not in before:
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
DETECTORS = (
    *(URL_PASSWORD, HEADER, BEARER, COOKIE, PROGRAM_FLAG, LONG_FLAG, ASSIGNMENT),
    *(COMMAND, STATEMENT, ELEMENT, ENTRY, VARIABLE),
)
