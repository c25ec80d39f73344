"""Reading text files as people save them."""

from __future__ import annotations

import os

from sayso._model.errors import InputError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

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
        raise _not_text(f"{name}:{line}") from error
    return _without_nul(text, name).replace("\r\n", "\n").replace("\r", "\n")


def decode_lines(data: bytes, name: str) -> Iterator[tuple[int, str]]:
    """The lines that aren't blank, with their numbers. Only one is held as text at a time."""
    import io

    lines = io.TextIOWrapper(io.BytesIO(data), encoding_of(data), "surrogateescape")
    try:
        for number, line in enumerate(lines, 1):
            if not line.isspace():
                line.encode()  # Fails on what was escaped, now that its line is known.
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
    """Text with this machine's paths, for a program that passes it on as UTF-8 whatever the locale here."""
    try:
        return os.fsencode(text).decode()
    except UnicodeError:
        raise InputError(f"a path in {text!a} is not UTF-8, so no config file can hold it") from None


def from_config(text: str) -> str:
    return os.fsdecode(text.encode("utf-8", "surrogatepass"))
