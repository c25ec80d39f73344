"""The routine `localhost`: requests to services on this machine."""

from __future__ import annotations

import re

from sayso._analysis import loopback
from sayso._analysis.shell.parts import Objection
from sayso._analysis.shell.routines.forms import Form
from sayso._analysis.shell.routines.session import Session
from sayso._analysis.shell.values import HOLE, Content, origin_of, shown

#: The start of a URL, up to the end of the first name in its path or the start of its query.
_KNOWN_START = re.compile(rf"(\w+://)?[^/?{HOLE}]+(/[^/?{HOLE}]+/|/?[^/?{HOLE}]*\?)")
_SENDS = ("-d", "--data", "--data-binary", "--json", "-H", "--header")
#: A form's field with plain text or one file, and its type or name. Other forms can name further files.
_FIELD = re.compile(
    rf"[^=@<{HOLE}]+=([^@<;{HOLE}][^;{HOLE}]*|[@<][^,;\"{HOLE}]+)?(;(type|filename)=[\w.+/-]+)*"
)
#: A header, a query parameter or a field for HTTPie. With `@`, an item names a file.
_ITEM = re.compile(rf"[\w.\[\]-]+(==|:=|=|:)(?!=*@)[^{HOLE}]*")
_METHODS = ("GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE")


def _require_local(words: list[str]) -> None:
    if not words:
        raise Objection("uses the network")
    for word in words:
        # Run-time text may follow once it can change neither the host nor the service, as an id does.
        is_number = (
            origin_of(word).content == Content.TOKEN and "/" in word.partition(HOLE)[0].split("//")[-1]
        )
        if HOLE in word and not (is_number or _KNOWN_START.match(word)):
            raise Objection(f"fetches an address that is known only at run time ({shown(word)})")
        if why := loopback.objection(word.replace(HOLE, "0")):
            raise why


def addresses(form: Form, session: Session) -> None:
    """Check a program that opens a URL, and takes anything else for a file."""
    if not all("://" in word for word in form.options.operands):
        raise Objection("opens a file")
    _require_local(form.options.operands)


def curl(form: Form, session: Session) -> None:
    """Check curl. Path rules judge the files that it plainly sends and saves, so others are refused here."""
    found = form.options
    urls = [*found.operands, *found.values("--url")]
    _require_local(urls)
    hidden = [
        *(
            url
            for url in urls
            if "{" in url.partition("?")[0] or "[" in url.partition("?")[0].replace("[::", "")
        ),
        *(value for value in found.values(*_SENDS) if value.startswith(HOLE)),
        *(value for value in found.values("-F", "--form") if not _FIELD.fullmatch(value)),
        *(value for value in found.values("--data-urlencode") if {"@", HOLE} & set(value.partition("=")[0])),
        *(it for it in found.values("-w", "--write-out") if it[:1] == "@" or HOLE in it or "%output" in it),
        *(value for value in form.values("write") if "#" in value),
        *(value for value in found.values("-X", "--request") if not value.isalpha()),
    ]
    if hidden:
        raise Objection(f"may use a file or an address that it doesn't name ({shown(hidden[0])})")


def wget(form: Form, session: Session) -> None:
    _require_local(form.options.operands)
    if set(form.options.values("--max-redirect")) != {"0"}:
        raise Objection("may follow a redirect to anywhere; add --max-redirect=0, or use curl")


def httpie(form: Form, session: Session) -> None:
    """Check HTTPie or xh, to which `:3000/path` means a port of localhost."""
    words = form.options.operands
    words = words[1:] if words and words[0] in _METHODS else words
    _require_local([f"localhost{word}" if word[:1] == ":" else word for word in words[:1]])
    if not all(map(_ITEM.fullmatch, words[1:])):
        raise Objection("may send a file")


def probe(form: Form, session: Session) -> None:
    """Check a test of whether a local service is up. It sends no data, so any port will do."""
    hosts, rest = form.values("host"), form.options.operands
    if form.invocation.program in ("nc", "ncat", "netcat") and form.options.has("-z") and len(rest) == 2:
        hosts, rest = rest[:1], [] if rest[1].isdigit() else rest
    elif form.invocation.program in ("nc", "ncat", "netcat"):
        raise Objection("uses the network")
    if rest or not all(map(loopback.is_loopback, hosts)) or "PGHOST" in " ".join(form.variables()):
        raise Objection("uses the network")
