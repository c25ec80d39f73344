"""`fetch(...)` patterns."""

from __future__ import annotations

from urllib.parse import unquote

from sayso._analysis import urls
from sayso._analysis.urls import PORTS, Address
from sayso._model.errors import InputError
from sayso._policy.match import globs
from sayso._policy.match.globs import WILDCARD, Glob
from sayso._policy.match.pattern import Match, Pattern
from sayso._policy.subjects import Subject, Url


def parse(text: str, kind: str, inner: str) -> Pattern:
    if inner.startswith("domain:"):
        raise InputError(f'write the host alone: "fetch({inner[7:]})"')
    scheme, host, port, rest = urls.split(inner)
    if "@" in inner.partition("://")[2].partition("/")[0] or "@" in inner.partition("/")[0]:
        raise InputError("a pattern can't hold a user name")
    try:
        hosts = ("",) if scheme == "file" else globs.parse(urls.normal_host(host, "*"))
        number = None if port == "" else 0 if port == "*" else int(port)
    except ValueError:
        raise InputError('expected a host, as in "*.python.org", or the start of a URL') from None
    path = globs.parse(urls.normal_path(unquote(rest), squeeze=True)) if rest not in ("", "/") else None
    return UrlPattern(text, kind, None if scheme == "*" else scheme, hosts, number, path)


class UrlPattern(Pattern, frozen=True):
    """A host, or the start of a URL. None is a part that was left out, and the port 0 is `*`."""

    scheme: str | None
    host: Glob
    port: int | None
    path: Glob | None

    def covers(self, subject: Subject) -> bool:
        if not isinstance(subject, Url):
            return False
        return self._fits(subject.address, broad=False) if subject.address else self._fits_everything()

    def touches(self, subject: Subject) -> Match:
        if not isinstance(subject, Url):
            return Match.NO
        if subject.address is None:
            return Match.YES if self._fits_everything() else Match.MAYBE
        return Match.YES if self._fits(subject.address, broad=True) else Match.NO

    def index_glob(self) -> Glob:
        # The path follows the host, so that many rules for one host are told apart.
        start = self.path[0].lower().removesuffix("/") if self.path else ""
        return (*self.host[:-1], f"{self.host[-1]} {start}", "")

    def contains(self, inner: Pattern, *, in_workspace: bool = False) -> bool:
        if not isinstance(inner, UrlPattern):
            return False
        path = WILDCARD.join(inner.path or ("/", ""))
        address = Address(inner.scheme or WILDCARD, WILDCARD.join(inner.host), inner.port, path)
        return self._fits(address, broad=bool(inner.scheme))

    def _fits_everything(self) -> bool:
        return (self.scheme, self.host, self.port, self.path) == (None, ("", ""), None, None)

    def _fits(self, address: Address, *, broad: bool) -> bool:
        """`broad` lets a pattern for one web scheme match the others, and any port if it names none."""
        scheme, port, path = self.scheme, self.port, self.path
        if (
            scheme
            and scheme != address.scheme
            and not (broad and scheme in PORTS and address.scheme in PORTS)
        ):
            return False
        if port is None and scheme and not broad:
            port = PORTS.get(scheme)
        if (port and port != address.port) or not globs.fits(self.host, address.host):
            return False
        if path is None:
            return True
        with_query = "?" in "".join(path)
        text = unquote(address.path if with_query else address.path.partition("?")[0])
        if broad:
            text, path = text.lower(), tuple(map(str.lower, path))
        if globs.fits(path, text) or (broad and globs.fits(path, text + "/")):
            return True
        boundary = "&" if with_query else "" if path[-1].endswith("/") else "/"
        return globs.fits((*path[:-1], path[-1] + boundary, ""), text)
