"""Finding the web addresses in a text, also those with no scheme, which chat and mail programs link too."""

from __future__ import annotations

import re
from collections.abc import Iterator

from sayso._analysis import urls
from sayso._policy.match import globs

# The expressions are compiled on first use, since every hook imports this and few policies have origins.

_RUN = r"[^\s<>\"`]+"
_PUNCTUATION = r"[,;()\[\]{}'|]"
#: Browsers read the wide full stops as dots too.
_DOT = r"(?:\.|[\u3002\uff0e\uff61](?=[a-z]))"
#: Invisible characters, which browsers drop from a host's name.
_LABEL = r"[\w%\u00ad\u200b-\u200d\u2060\ufeff-]"
_LINK = rf"""(?ix)
    (?<![a-z0-9+])(?P<scheme>[a-z][a-z0-9+]{{1,15}}://++|(?:https?|ftp|wss?):[/\\]*+|(?<![\w/.])//)(?=[\w\[%])
    | (?<!{_LABEL})(?P<host>{_LABEL}++(?:{_DOT}{_LABEL}++)++)"""
_REST = r"\.?(?::\d+)?[/?#\\][\W_]*+[^\W_]|:\d"
_IPV4 = r"\d{1,3}(\.\d{1,3}){3}"
#: Common endings of file names that are no top-level domain. `.md`, `.py`, `.sh` and `.zip` are domains.
_FILE_ENDING = (
    "cfg|conf|cpp|css|csv|docx?|exe|gif|gz|html?|ics|ini|jpe?g|jsx?|json|lock|log|mp[34]|pdf|png|pptx?|rtf|sql"
    "|svg|tar|toml|tsx?|tsv|txt|wav|webp|xlsx?|xml|ya?ml"
)
_CLOSING = ".,;:!?')]}*_\u2019\u201d\u3002"
_WEB_SCHEME = "(?i)^https?://"
_AUTHORITY = r"(?:\w+://)?[^/?#\\]*"


def links_in(text: str) -> Iterator[str]:
    """Yield each web address with all that follows its host, since a path or query can carry data away."""
    for run in re.findall(_RUN, text):
        if run.isalnum():
            continue
        # This is where the text of a Markdown link ends and its target begins.
        for part in run.split("]("):
            # Programs differ on whether punctuation ends an address, so what follows it may be another.
            for piece in (part, *re.split(_PUNCTUATION, part)[1:]):
                yield from _links_in_run(piece.rstrip(_CLOSING))


def _links_in_run(run: str) -> Iterator[str]:
    for found in re.finditer(_LINK, run):
        start, end = found.span()
        if found["scheme"] or (re.compile(_REST).match(run, end) and _is_host(found["host"], has_path=True)):
            yield run[start:]
            return
        in_mail_address = run[end : end + 1] == "@" or (run[start - 1 : start] == "@" and start > 1)
        if not in_mail_address and _is_host(found["host"], has_path=False):
            yield found["host"]


def _is_host(name: str, *, has_path: bool) -> bool:
    ending = name.rpartition(".")[2].strip("_").lower()
    if ending[:1].isdigit():
        return re.fullmatch(_IPV4, name) is not None
    return len(ending) > 1 and (has_path or not re.fullmatch(_FILE_ENDING, ending))


def is_link(text: str) -> bool:
    """Whether the whole text is one web address."""
    bare = text.rstrip("/" + _CLOSING)
    return "." in text and " " not in text and next(links_in(bare), None) == bare


def normal(link: str) -> str:
    """Return the address without `http://` or `https://` and a last slash, and its host in lower case."""
    link = re.sub(_WEB_SCHEME, "", link.rstrip("/" + _CLOSING))
    authority = re.match(_AUTHORITY, link)
    assert authority is not None
    return (authority[0].lower() if authority[0].isascii() else authority[0]) + link[authority.end() :]


def fits(pattern: str, link: str) -> bool:
    """Whether every reading of the address fits. A `*` in the pattern's host stays within the host."""
    scheme, host, port, path = urls.split(pattern)
    return all(
        address is not None
        and scheme in (None, "*", address.scheme)
        and port in ("", "*", str(address.port))
        and globs.fits(globs.parse(host.lower()), address.host)
        and globs.fits(globs.parse(path or "*"), address.path)
        for address in urls.readings(link)
    )
