"""Decoding the backslash escapes of bash's `$'..'` strings."""

from __future__ import annotations

from sayso._analysis.shell.syntax import Unparsed

_NAMED = dict(zip(b"abeEfnrtv\\'\"?", b"\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))
_HEX_WIDTHS = {ord("x"): 2, ord("u"): 4, ord("U"): 8}
_OCTAL = b"01234567"
_HEX = b"0123456789abcdefABCDEF"


def decode(source: str) -> str:
    """Return what the text between the quotes stands for in a UTF-8 locale."""
    try:
        # Bash cuts the string at a NUL.
        text = _unescape(source.encode()).partition(b"\0")[0].decode()
    except (ValueError, OverflowError):
        raise Unparsed("a $'..' string has an escape that is incomplete or isn't UTF-8 text") from None
    # Bash uses these two as its own quoting marks.
    if "\1" in text or "\x7f" in text:
        raise Unparsed("a $'..' string has the control character 1 or 127, which is not supported")
    return text


def _unescape(source: bytes) -> bytearray:
    result = bytearray()
    at = 0
    while (slash := source.find(b"\\", at)) >= 0:
        result += source[at:slash]
        letter = source[slash + 1]
        at = slash + 2
        if letter in _NAMED:
            result.append(_NAMED[letter])
        elif letter in _OCTAL:
            digits = _leading(source[slash + 1 : slash + 4], _OCTAL)
            result.append(int(digits, 8))
            at += len(digits) - 1
        elif letter in _HEX_WIDTHS:
            digits = _leading(source[at : at + _HEX_WIDTHS[letter]], _HEX)
            code = int(digits, 16)
            result += bytes([code]) if letter == ord("x") else chr(code).encode()
            at += len(digits)
        elif letter == ord("c"):
            if not source[at : at + 1].isalpha():
                raise ValueError
            result.append(source[at] & 0x1F)
            at += 1
        else:
            result += source[slash:at]
    return result + source[at:]


def _leading(source: bytes, digits: bytes) -> bytes:
    return source[: len(source) - len(source.lstrip(digits))]
