"""E-mail addresses."""

from __future__ import annotations

from typing import Any

from sayso._scan.detector import Detector, Span

#: Latin, Greek and Cyrillic letters. Scripts without spaces would draw their neighbours into the match.
_LETTERS = r"A-Za-z\x{c0}-\x{d6}\x{d8}-\x{f6}\x{f8}-\x{24f}\x{386}-\x{4ff}"
_DOMAIN = rf"(?:[{_LETTERS}0-9][{_LETTERS}0-9-]*\.)+(?:xn--[a-z0-9]+|[{_LETTERS}]{{2,}})"
_ADDRESS = r"\[(?:\d{1,3}(?:\.\d{1,3}){3}|IPv6:[0-9A-Fa-f:.]{2,45})\]"
#: `icon@2x.png` and `getty@tty1.service` are files. None of these is a top-level domain.
_FILES = frozenset(
    b"png jpg jpeg gif svg webp avif ico js mjs cjs jsx ts tsx css scss json yaml yml toml txt html pdf"
    b" tgz gz tar patch lock log conf service socket timer slice".split()
)
_ESCAPES = (b"n", b"r", b"t")


def _confirm(match: Any, before: bytes) -> Span | None:
    start, end = match.span()
    data = match.string
    local, _, domain = data[start:end].rpartition(b"@")
    if domain[:1] == b"[":
        if domain[1:2] != b"I" and max(map(int, domain[1:-1].split(b"."))) > 255:
            return None
    elif domain.rpartition(b".")[2].lower() in _FILES:
        return None
    if local[:1] == b'"':
        return start, end
    if before[-1:] == b"\\" and local[:1] in _ESCAPES:
        local = local[1:]
    local = local.rpartition(b"..")[2].lstrip(b".'+-")
    if not local or local[-1:] == b"." or local == b"git":
        return None
    # In a URL this is a user or a password, and then a host.
    _, scheme, rest = before.rpartition(b"://")
    if scheme and (not rest or rest.translate(None, b"_-.:").isalnum()):
        return None
    return end - len(domain) - 1 - len(local), end


EMAIL = Detector(
    "email",
    rf"""(?:[{_LETTERS}0-9_.%+~'-]{{1,64}}|"[{_LETTERS}0-9][{_LETTERS}0-9_.@ +-]{{0,61}}")"""
    rf"@(?:{_DOMAIN}|{_ADDRESS})",
    _confirm,
    retry=False,
    pivot=b"@",
    needle=rf"@(?:{_DOMAIN}|\[[0-9I])",
)
