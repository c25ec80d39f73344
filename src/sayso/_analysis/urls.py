"""Parsing a URL into the addresses that clients would connect to.

Clients disagree on odd URLs (a backslash, an encoded slash), so one text can have several readings.
The policy judges each, and the strictest result stands.
"""

from __future__ import annotations

from ipaddress import IPv6Address
from typing import NamedTuple
from urllib.parse import unquote

PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "ftp": 21}
_HOST_CHARACTERS = frozenset("abcdefghijklmnopqrstuvwxyz0123456789-._")
_BLANKS = "".join(map(chr, range(33)))
_DROPPED = dict.fromkeys(b"\t\r\n")


class Address(NamedTuple):
    """One reading of a URL, normalised. `path` includes the query."""

    scheme: str
    host: str
    port: int | None
    path: str


def _ipv4(host: str) -> str:
    """Return the dotted form of a host that resolvers take for a number, such as 0x7f.1."""
    try:
        *first, last = (
            int(part, 16 if part[:2] == "0x" else 8 if part[:1] == "0" else 10) for part in host.split(".")
        )
        return ".".join(map(str, bytes(first) + last.to_bytes(4 - len(first), "big")))
    except (ValueError, OverflowError):
        return host


def normal_host(text: str, extra: str = "") -> str:
    """Return the host in lower-case ASCII, or raise ValueError. `extra` is one more allowed character."""
    if text.startswith("[") and text.endswith("]"):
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


def split(text: str) -> tuple[str | None, str, str, str]:
    """Return the scheme, host, port, and the path with its query. The user name and fragment are dropped."""
    scheme, found, rest = text.partition("://")
    if not found or not scheme.replace("+", "").replace("-", "").replace("*", "a").isalnum():
        scheme, rest = "", text.removeprefix("//")
    end = min([at for at in map(rest.find, "/?#") if at >= 0], default=len(rest))
    authority = rest[:end].rpartition("@")[2]
    host, colon, port = authority.rpartition(":")
    if not colon or "]" in port:
        host, port = authority, ""
    return scheme.lower() or None, host, port, rest[end:].partition("#")[0]


def normal_path(rest: str, *, squeeze: bool) -> str:
    """Resolve `.` and `..` in a path. `squeeze` also drops empty names and reads `..;` as `..`."""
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
    """Return every address that a client might read `url` as. None is one that can't be understood."""
    url = url.strip(_BLANKS).translate(_DROPPED)
    found: list[Address | None] = []
    for text in dict.fromkeys((url.replace("\\", "/"), url)):
        if text[:5].lower() == "file:":
            path = split(text)[3] if text[5:7] == "//" else text[5:]
            found.append(Address("file", "", None, unquote(path.partition("?")[0].partition("#")[0])))
            continue
        scheme, host, port, rest = split(text)
        try:
            if scheme is None and host.lower() in PORTS:
                raise ValueError(text)
            scheme = scheme or "http"
            start = scheme, normal_host(host), int(port) if port else PORTS.get(scheme)
        except ValueError:
            found.append(None)
            continue
        path, mark, query = rest.partition("?")
        decoded = unquote(path).replace("\\", "/").replace("?", "%3F") + mark + query
        found += [
            Address(*start, normal_path(rest, squeeze=False)),
            Address(*start, normal_path(decoded, squeeze=True)),
        ]
    return list(dict.fromkeys(found))
