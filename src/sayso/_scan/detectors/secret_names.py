"""What a name, such as `DB_PASSWORD` or `next_page_token`, says about its value."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum

from sayso._scan.detector import words

LETTERS = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
DIGITS = b"0123456789"
#: How a secret's name ends.
ENDINGS = (
    *("password", "passwd", "passphrase", "pass", "pwd", "pw", "secret", "token"),
    *("key", "keybase", "keydata", "auth", "credential", "credentials", "salt", "psk"),
)
#: What may follow that ending and leave the name a secret's, as a number may: `DB_PASSWORD_PROD`.
_SUFFIXES = ("prod", "production", "staging", "dev", "test", "local", "live", "old", "new", "value", "string")
_SUFFIX_BYTES = tuple(suffix.encode() for suffix in _SUFFIXES)
_PASSWORDS = (b"password", b"passwd", b"passphrase", b"requirepass", b"masterauth", b"bindpw", b"rootpw")
_PASSWORD_OWNERS = frozenset(b"db database mysql smtp mail redis admin root ftp".split())
_KEY_KINDS = frozenset(
    b"api access secret private auth signing encryption master license account client app admin service"
    b" session subscription shared".split()
)
_TOKEN_KINDS = frozenset(b"api access auth refresh bearer session secret private bot oauth id".split())
#: Words that make a token a place in a list of results, wherever they stand in its name.
_PAGING = frozenset(
    b"next prev previous page paging pagination continuation continue cursor scroll skip delta resume"
    b" marker offset after before starting forward backward nextpage resumption since until seek bookmark"
    b" iterator more batch position checkpoint".split()
)
#: As the last word but one, these make a name a flag's or a limit's.
_QUESTIONS = frozenset(b"mask max has is use".split())
_NO_SECRET = frozenset(
    b"cancel cancellation sync change sequence idempotency request public publishable"
    b" eos bos pad unk sep cls start end stop".split()
)
_OTHER_KEYS = frozenset(
    b"cache sort partition primary foreign row object gpg pgp pub host site lock hash dedup dedupe unique"
    b" routing group index item entity query search lookup file build issue project verify websocket".split()
)
_CLOUDS = frozenset(b"azure cosmos cosmosdb storage account".split())


class Rank(IntEnum):
    """How sure a name makes it that its value is a secret."""

    NOT = 0
    UNLIKELY = 1
    PERHAPS = 2
    LIKELY = 3
    PASSWORD = 4


def rank_of(name: bytes) -> Rank:
    *kinds, last = words(name) or [b""]
    has_suffix = bool(kinds) and last in _SUFFIX_BYTES
    if has_suffix or (kinds and last in (b"base", b"data")):
        last = kinds.pop()
    rank = _rank_of_words(kinds, last, name)
    # `token_string` and `pass2` are far more often a lexer's and a compiler's.
    if rank == Rank.PERHAPS and (has_suffix or name[-1:].isdigit()) and not name.isupper():
        return Rank.UNLIKELY
    return rank


def _rank_of_words(kinds: list[bytes], last: bytes, name: bytes) -> Rank:
    kind = kinds[-1] if kinds else b""
    if kind in _QUESTIONS:
        return Rank.NOT
    if last.endswith(_PASSWORDS):
        return Rank.PASSWORD
    if last == b"psk":
        return Rank.PERHAPS
    if last == b"salt":
        return Rank.UNLIKELY if name.isupper() and kinds else Rank.NOT
    if last in (b"pass", b"pwd", b"pw"):
        if kind in _PASSWORD_OWNERS:
            return Rank.PASSWORD
        return Rank.LIKELY if name.isupper() and kinds else Rank.PERHAPS
    if last.endswith(b"secret"):
        return Rank.LIKELY
    if kind in _NO_SECRET:
        return Rank.NOT
    if last.endswith(b"token"):
        if (last[:-5] or kind) in _TOKEN_KINDS:
            return Rank.LIKELY
        # In a variable such as NEXT_SENTRY_TOKEN, the first words name a product.
        nearby = [kind] if name.isupper() else kinds
        return Rank.PERHAPS if _PAGING.isdisjoint([*nearby, last[:-5]]) else Rank.NOT
    if last.endswith(b"key") and (last[:-3] or kind) in _KEY_KINDS:
        return Rank.LIKELY
    return Rank.UNLIKELY if last in (b"auth", b"credential", b"credentials") else Rank.NOT


def may_name_a_key(start: bytes) -> bool:
    """Say whether a name that is `start` and then "key" may be a cryptographic key's, and not an index's."""
    *others, kind = words(start) or [b""]
    if kind == b"primary":
        return not _CLOUDS.isdisjoint(others)
    return bool(kind) and not any(kind in group for group in (_NO_SECRET, _QUESTIONS, _PAGING, _OTHER_KEYS))


def last_name(text: bytes) -> bytes:
    """Return the name with which `text` ends, without a line's escaped end or a diff's sign before it."""
    start = len(text.rstrip(LETTERS + DIGITS + b"_-"))
    name = text[start + (text[start - 1 : start + 1] in (b"\\n", b"\\r", b"\\t")) :]
    # grep starts a line of context with `file-12-`.
    margin, _, variable = name.rpartition(b"-")
    if margin.rpartition(b"-")[2].isdigit() or (
        variable.isupper() and (b"_" in variable or not margin.strip(b"-"))
    ):
        return variable
    return name


def _any_case(names: list[str]) -> str:
    """Match these names in any letter case. `(?i)` would also match the Kelvin sign, and hints don't."""
    return "|".join("".join(f"[{c}{c.upper()}]" if c.isalpha() else c for c in name) for name in names)


_NAMES = (
    *(ending for ending in ENDINGS if ending not in ("key", "keybase", "keydata")),
    *(f"{kind.decode()} key" for kind in _KEY_KINDS),
    *("key base", "key data"),
)
#: The pattern for the end of a secret's name.
NAME = _any_case(sorted(name.replace(" ", "[_.-]?") for name in _NAMES))
#: The same, with any suffix.
SUFFIXED_NAME = rf"(?:{NAME})(?:_?(?:\d\d?|{_any_case(list(_SUFFIXES))}))?"

#: Hints translate text to lower case with `:` as `=`, and delete `_PADDING`, so a name touches its `=`.
_FOLD = bytes(range(256)).lower().replace(b":", b"=")
_PADDING = b" \t\"'\\_.-[]?" + DIGITS
_SQUEEZED = tuple(name.replace(" ", "").encode() for name in _NAMES)


def squeezed(data: bytes) -> bytes:
    return data.translate(_FOLD, _PADDING)


def ends_in_a_name(data: bytes) -> bool:
    return squeezed(data).endswith(_SQUEEZED)


def without_suffix(key: str) -> str:
    """Return a field's key in lower case, without separators or a suffix."""
    key = key.lower().replace("_", "").replace("-", "").rstrip("0123456789")
    if key.endswith(_SUFFIXES):
        return next(key.removesuffix(suffix) for suffix in _SUFFIXES if key.endswith(suffix))
    return key


def has_a_name(data: bytes) -> bool:
    return max(map(squeezed(data).find, _SQUEEZED)) >= 0


def name_before(sign: bytes, ignored: bytes = b"") -> Callable[[bytes], bool]:
    """Return a hint that says whether a secret's name comes just before `sign`."""
    padding = _PADDING + ignored

    def hint(data: bytes) -> bool:
        for name in data.translate(_FOLD, padding).split(sign)[:-1]:
            if name.endswith(_SQUEEZED) or (name.endswith(_SUFFIX_BYTES) and has_a_name(name[-32:])):
                return True
        return False

    return hint
