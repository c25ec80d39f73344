"""Programs that use the network: their URLs, the files that they send, and where downloads are saved."""

from __future__ import annotations

import os

from sayso._analysis.shell import file_roles, roles
from sayso._analysis.shell.context import normal
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.values import HOLE, Content, Origin, origin_of


def fetch(invocation: Invocation) -> None:
    found = invocation.options
    addresses = [*found.operands, *found.values("--url")]
    for word in addresses:
        roles.apply(invocation, "url", word)
    if not addresses or found.has("-K", "--config", "--input-file"):
        invocation.part.urls.append(None)
    _sent_files(
        invocation, "-d", "--data", "--data-binary", "--data-urlencode", "--json", "-F", "--form", "-H"
    )
    if invocation.program == "curl":
        _sent_files(invocation, "--header")
        for value in found.values("-b", "--cookie"):
            if value and "=" not in value:
                file_roles.read(invocation, "read", value)
    saved = [value for _, role, value in found.flags if role == "write"]
    if (invocation.program == "wget" and not saved) or (
        invocation.program == "curl" and found.has("-O", "--remote-name")
    ):
        folder = "".join(found.values("--output-dir", "-P", "--directory-prefix")[-1:]) or "."
        for word in addresses:
            name = word.split("://")[-1].partition("?")[0].partition("/")[2].rpartition("/")[2]
            saved.append(f"{folder}/{name or 'index.html'}")
            file_roles.write(invocation, saved[-1])
    invocation.context.downloads.update(normal(path) for path in map(invocation.path, saved) if path)


def _sent_files(invocation: Invocation, *flags: str) -> None:
    """Record reads of the files that these flags' values name as `@file`, `name=@file` or `name=<file`."""
    for value in invocation.options.values(*flags):
        for marker in ("=@", "=<"):
            if marker in value:
                file_roles.read(invocation, "read", value.partition(marker)[2].partition(";")[0])
        if value.startswith("@"):
            file_roles.read(invocation, "read", value[1:])


def transfer(invocation: Invocation) -> None:
    """Judge scp or rsync, which read their local operands and write the last one."""
    operands = invocation.options.operands
    for index, word in enumerate(operands):
        if ":" in word.partition("/")[0]:
            invocation.escalate("network")
        elif index < len(operands) - 1:
            file_roles.read(invocation, "read", word, recursive=True)
        else:
            file_roles.write(invocation, word)
            for source in operands[:-1]:
                destination = word.rstrip("/") + "/" + _copied_name(source.rpartition(":")[2])
                file_roles.write(
                    invocation, destination, recursive=not os.path.isfile(invocation.path(source) or "")
                )
            if any(flag.startswith("--delete") for flag in invocation.arguments):
                roles.apply(invocation, "scratch", word.rstrip("/") + "/" + _copied_name(operands[0]))


def _copied_name(source: str) -> str:
    return "" if source.endswith("/") else source.rpartition("/")[2]


def _is_query(invocation: Invocation) -> bool:
    """Say whether this is a GraphQL request without the keyword `mutation`, which changes nothing."""
    found = invocation.options
    fields = found.values("-f", "-F", "--field", "--raw-field")
    if found.operands != ["graphql"] or found.has("--input"):
        return False
    return not any(HOLE in field or "=@" in field or "mutation" in field.lower() for field in fields)


def api(invocation: Invocation) -> None:
    """Judge `gh api`, which only reads if its method is GET. Fields make the default method POST."""
    found = invocation.options
    methods = [method.upper() for method in found.values("-X", "--method")]
    sends = found.has("-f", "-F", "--field", "--raw-field", "--input")
    asks = _is_query(invocation)
    if any(method not in ("GET", "HEAD") for method in methods) or (sends and not methods and not asks):
        invocation.escalate("network")
    _sent_files(invocation, "-F", "--field")
    headers = [header.lower() for header in found.values("-H", "--header")]
    if not all(header.startswith(("accept:", "x-github-api-version:")) for header in headers):
        invocation.escalate("network")
    for word in found.operands:
        elsewhere = "://" in word and not word.startswith("https://api.github.com/")
        if elsewhere or word.startswith("//") or ("graphql" in word.split("/") and not asks):
            invocation.escalate("network")
        if HOLE in word and origin_of(word).content > Content.TOKEN:
            invocation.escalate("other")
    invocation.output = Origin(Content.TEXT, download=True)
