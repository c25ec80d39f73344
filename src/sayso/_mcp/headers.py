"""The headers that the user gives with --header, for a server at a URL."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from sayso._gateway import IO, Gateway
from sayso._model.errors import InputError
from sayso._model.references import OPENING

_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
VARIABLE = re.compile(r"<env:([^<>=\0]+)>")


def with_variables(text: str, flag: str) -> str:
    """Fill in each `<env:NAME>` in the value of a flag."""
    try:
        return VARIABLE.sub(lambda match: os.environ[match[1]], text)
    except KeyError as error:
        raise InputError(
            f"a {flag} needs the environment variable {error.args[0]}, which isn't set"
        ) from None


def header_name(text: str) -> str:
    """Check that the user may set this header, and return its name in lower case."""
    name = text.strip().lower()
    if not _NAME.fullmatch(name):
        raise InputError("a --header is written 'Name: value'")
    if name.startswith("mcp-") or name in ("content-length", "transfer-encoding"):
        raise InputError(f"the header {name} is the proxy's own to set")
    return name


def read_headers(lines: Iterable[str]) -> dict[str, str]:
    """Parse `Name: value` lines, and fill in each `<env:NAME>`. Errors never quote a value."""
    headers = {}
    for line in lines:
        name, colon, value = line.partition(":")
        headers[header_name(name if colon else "")] = with_variables(value, "--header").strip()
    return _checked(headers)


def _checked(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise InputError(f"the value of the --header {name} must be printable ASCII on one line")
    return headers


async def with_secrets(
    headers: dict[str, str], gateway: Gateway, server: str, url: str, io: IO
) -> dict[str, str]:
    """Fill in the headers' secrets.

    A header goes with every call, so its secret must be allowed for the server's host or for all the server's
    tools.
    """
    if not any(OPENING in value for value in headers.values()):
        return headers
    resolved = await gateway.resolve_headers(f"{server}.*", headers, url, io)
    return _checked({name: str(value).strip() for name, value in resolved.items()})
