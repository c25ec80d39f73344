"""Reading text files as people save them."""

from __future__ import annotations

from sayso._model.errors import InputError

_MARKS = (
    (b"\xff\xfe\x00\x00", "utf-32"),
    (b"\x00\x00\xfe\xff", "utf-32"),
    (b"\xff\xfe", "utf-16"),
    (b"\xfe\xff", "utf-16"),
    (b"\xef\xbb\xbf", "utf-8-sig"),
)


def encoding_of(start: bytes) -> str:
    """The encoding that a file's first four bytes announce."""
    return next((encoding for mark, encoding in _MARKS if start.startswith(mark)), "utf-8")


def read_bytes(path: str, limit: int) -> bytes:
    """A whole file of at most `limit` bytes."""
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
    """A file's text without its byte order mark, and with every line ended by a line feed."""
    try:
        text = data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}:{line}: is not UTF-8 text; save the file as UTF-8") from error
    if "\0" in text:
        raise InputError(
            f"{name}: holds NUL bytes, as UTF-16 without a byte order mark does; save it as UTF-8"
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: str, limit: int) -> str:
    return decode_text(read_bytes(path, limit), path)
