"""`fetch(...)` patterns, and the addresses that they are matched against.

Clients disagree on odd addresses (a backslash, an encoded slash), so one text can have several
readings. Each is judged, and the strictest result stands.
"""

from __future__ import annotations

from sayso._model.errors import InputError
from sayso._policy import globs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._policy.globs import Glob

    #: Scheme, host, port, and the path with its query.
    Address = tuple[str, str, int | None, str]
    UrlPattern = tuple[str | None, Glob, int | None, Glob | None]

_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "ftp": 21}
_HOST_CHARACTERS = frozenset("abcdefghijklmnopqrstuvwxyz0123456789-._")
_BLANKS = "".join(map(chr, range(33)))
_DROPPED = dict.fromkeys(b"\t\r\n")


def unquote(text: str) -> str:
    if "%" not in text:
        return text
    from urllib.parse import unquote

    return unquote(text)


def _ipv4(host: str) -> str:
    """The dotted form of a host that resolvers take for a number, such as 0x7f.1."""
    try:
        *first, last = (
            int(part, 16 if part[:2] == "0x" else 8 if part[:1] == "0" else 10) for part in host.split(".")
        )
        return ".".join(map(str, bytes(first) + last.to_bytes(4 - len(first), "big")))
    except (ValueError, OverflowError):
        return host


def _host(text: str, extra: str = "") -> str:
    if text.startswith("[") and text.endswith("]"):
        from ipaddress import IPv6Address

        address = IPv6Address(text[1:-1].partition("%")[0])
        return str(address.ipv4_mapped or f"[{address}]")
    text = unquote(text)
    if not text.isascii():
        # The two IDNA standards send these to different hosts.
        if len(text) > 255 or any(char in text for char in "ßẞς\u200c\u200d"):
            raise ValueError(text)
        text = text.encode("idna").decode()
    text = text.lower().rstrip(".")
    if not text or not _HOST_CHARACTERS.issuperset(text.replace(extra, "") if extra else text):
        raise ValueError(text)
    return _ipv4(text) if text[0].isdigit() else text


def _pieces(text: str) -> tuple[str | None, str, str, str]:
    """Scheme, host, port and the rest."""
    scheme, found, rest = text.partition("://")
    if not found or not scheme.replace("+", "").replace("-", "").replace("*", "a").isalnum():
        scheme, rest = "", text.removeprefix("//")
    end = min([at for at in map(rest.find, "/?#") if at >= 0], default=len(rest))
    authority = rest[:end].rpartition("@")[2]
    host, colon, port = authority.rpartition(":")
    if not colon or "]" in port:
        host, port = authority, ""
    return scheme.lower() or None, host, port, rest[end:].partition("#")[0]


def _tidy(rest: str, *, squeeze: bool) -> str:
    path, mark, query = rest.partition("?")
    kept: list[str] = []
    names = path.split("/")[1:]
    for name in names:
        dots = name.lower().replace("%2e", ".")
        if dots == ".." or (squeeze and dots.startswith("..;")):
            del kept[-1:]
        elif dots != "." and (name or not squeeze):
            kept.append(name)
    if kept and kept[-1] and names[-1] in ("", ".", ".."):
        kept.append("")
    return "/" + "/".join(kept) + mark + query


def readings(url: str) -> list[Address | None]:
    """Every address that a client might take `url` for, with None for one that can't be understood."""
    url = url.strip(_BLANKS).translate(_DROPPED)
    found: list[Address | None] = []
    for text in dict.fromkeys((url.replace("\\", "/"), url)):
        if text[:5].lower() == "file:":
            path = _pieces(text)[3] if text[5:7] == "//" else text[5:]
            found.append(("file", "", None, unquote(path.partition("?")[0].partition("#")[0])))
            continue
        scheme, host, port, rest = _pieces(text)
        try:
            if scheme is None and host.lower() in _PORTS:
                raise ValueError(text)
            scheme = scheme or "http"
            start = scheme, _host(host), int(port) if port else _PORTS.get(scheme)
        except ValueError:
            found.append(None)
            continue
        path, mark, query = rest.partition("?")
        decoded = unquote(path).replace("\\", "/").replace("?", "%3F") + mark + query
        found += [(*start, _tidy(rest, squeeze=False)), (*start, _tidy(decoded, squeeze=True))]
    return list(dict.fromkeys(found))


def parse(text: str) -> UrlPattern:
    if text.startswith("domain:"):
        raise InputError(f'write the host alone: "fetch({text[7:]})"')
    scheme, host, port, rest = _pieces(text)
    if "@" in text.partition("://")[2].partition("/")[0] or "@" in text.partition("/")[0]:
        raise InputError("a pattern can't hold a user name")
    try:
        hosts = ("",) if scheme == "file" else globs.parse(_host(host, "*"))
        number = None if port == "" else 0 if port == "*" else int(port)
    except ValueError:
        raise InputError('expected a host, as in "*.python.org", or the start of a URL') from None
    path = globs.parse(_tidy(unquote(rest), squeeze=True)) if rest not in ("", "/") else None
    return None if scheme == "*" else scheme, hosts, number, path


def fits(pattern: UrlPattern, address: Address, broad: bool) -> bool:
    """`broad` lets a pattern for one web scheme hold for the others, and on any port if it names none."""
    scheme, hosts, port, path = pattern
    if scheme and scheme != address[0] and not (broad and scheme in _PORTS and address[0] in _PORTS):
        return False
    if port is None and scheme and not broad:
        port = _PORTS.get(scheme)
    if (port and port != address[2]) or not globs.fits(hosts, address[1]):
        return False
    if path is None:
        return True
    with_query = "?" in "".join(path)
    text = unquote(address[3] if with_query else address[3].partition("?")[0])
    if broad:
        text, path = text.lower(), tuple(map(str.lower, path))
    if globs.fits(path, text) or (broad and globs.fits(path, text + "/")):
        return True
    boundary = "&" if with_query else "" if path[-1].endswith("/") else "/"
    return globs.fits((*path[:-1], path[-1] + boundary, ""), text)
