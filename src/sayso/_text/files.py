"""Reading text files, whatever byte order mark and line endings they were saved with."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator

from sayso._model.errors import InputError

_BYTE_ORDER_MARKS = (
    (b"\xff\xfe\x00\x00", "utf-32"),
    (b"\x00\x00\xfe\xff", "utf-32"),
    (b"\xff\xfe", "utf-16"),
    (b"\xfe\xff", "utf-16"),
    (b"\xef\xbb\xbf", "utf-8-sig"),
)


def encoding_of(start: bytes) -> str:
    """Return the encoding that a file's byte order mark names, or UTF-8 if it has none."""
    return next((encoding for mark, encoding in _BYTE_ORDER_MARKS if start.startswith(mark)), "utf-8")


def read_bytes(path: str, limit: int) -> bytes:
    """Read a whole file. Raise InputError if it can't be read or is larger than `limit` bytes."""
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: can't be read: {getattr(error, 'strerror', None) or error}") from error
    return within_limit(data, limit, path)


def within_limit(data: bytes, limit: int, name: str) -> bytes:
    if len(data) > limit:
        raise InputError(f"{name}: is larger than the limit of {limit:,} bytes")
    return data


def decode_text(data: bytes, name: str) -> str:
    """Decode a file, dropping its byte order mark and converting its line endings to line feeds."""
    try:
        text = data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise _not_text(f"{name}:{line}") from error
    return _without_nul(text, name).replace("\r\n", "\n").replace("\r", "\n")


def decode_lines(data: bytes, name: str) -> Iterator[tuple[int, str]]:
    """Yield each line that isn't blank, with its number. Lines are decoded one at a time."""
    lines = io.TextIOWrapper(io.BytesIO(data), encoding_of(data), "surrogateescape")
    try:
        for number, line in enumerate(lines, 1):
            if not line.isspace():
                line.encode()  # Raises if the line had invalid bytes, so that the error can name it.
                yield number, _without_nul(line.removesuffix("\n"), name)
    except UnicodeEncodeError:
        raise _not_text(f"{name}:{number}") from None
    except UnicodeDecodeError:
        raise _not_text(name) from None


def _not_text(place: str) -> InputError:
    return InputError(f"{place}: is not UTF-8 text; save the file as UTF-8")


def _without_nul(text: str, name: str) -> str:
    if "\0" in text:
        raise InputError(
            f"{name}: holds NUL bytes, as UTF-16 without a byte order mark does; save it as UTF-8"
        )
    return text


def read_text(path: str, limit: int) -> str:
    return decode_text(read_bytes(path, limit), path)


def for_config(text: str) -> str:
    """Convert text that contains local paths for writing to another program's config file.

    That program passes the text on as UTF-8 whatever the locale is, so the paths' bytes must be UTF-8.
    """
    try:
        return os.fsencode(text).decode()
    except UnicodeError:
        raise InputError(f"a path in {text!a} is not UTF-8, so no config file can hold it") from None


def from_config(text: str) -> str:
    """Reverse `for_config`."""
    return os.fsdecode(text.encode("utf-8", "surrogatepass"))
