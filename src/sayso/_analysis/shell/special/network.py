"""Programs that fetch: which addresses, which files they send, and where the download lands."""

from __future__ import annotations

import os

from sayso._analysis.shell import roles
from sayso._analysis.shell.context import normal
from sayso._analysis.shell.values import HOLE, TEXT, TOKEN, Origin, origin_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._analysis.shell.invocation import Invocation


def fetch(call: Invocation) -> None:
    found = call.options
    addresses = [*found.operands, *found.values("--url")]
    for word in addresses:
        roles.apply(call, "url", word)
    if not addresses or found.has("-K", "--config", "--input-file"):
        call.part.urls.append(None)
    _sent_files(call, "-d", "--data", "--data-binary", "--data-urlencode", "--json", "-F", "--form", "-H")
    saved = [value for _, role, value in found.flags if role == "write"]
    if (call.program == "wget" and not saved) or (
        call.program == "curl" and found.has("-O", "--remote-name")
    ):
        folder = "".join(found.values("--output-dir", "-P", "--directory-prefix")[-1:]) or "."
        for word in addresses:
            name = word.split("://")[-1].partition("?")[0].partition("/")[2].rpartition("/")[2]
            saved.append(f"{folder}/{name or 'index.html'}")
            roles.write(call, saved[-1])
    call.scene.downloads.update(normal(path) for path in map(call.path, saved) if path)


def _sent_files(call: Invocation, *flags: str) -> None:
    for value in call.options.values(*flags):
        for marker in ("=@", "=<"):
            if marker in value:
                roles.read(call, "read", value.partition(marker)[2].partition(";")[0])
        if value.startswith("@"):
            roles.read(call, "read", value[1:])


def transfer(call: Invocation) -> None:
    """scp and rsync: the local operands are read, and the last one is written."""
    operands = call.options.operands
    for index, word in enumerate(operands):
        if ":" in word.partition("/")[0]:
            call.become("network")
        elif index < len(operands) - 1:
            roles.read(call, "read", word, recursive=True)
        else:
            roles.write(call, word)
            for source in operands[:-1]:
                landing = word.rstrip("/") + "/" + _landing(source.rpartition(":")[2])
                roles.write(call, landing, recursive=not os.path.isfile(call.path(source) or ""))
            if any(flag.startswith("--delete") for flag in call.arguments):
                roles.apply(call, "scratch", word.rstrip("/") + "/" + _landing(operands[0]))


def _landing(source: str) -> str:
    return "" if source.endswith("/") else source.rpartition("/")[2]


def _is_query(call: Invocation) -> bool:
    """A GraphQL request changes nothing unless its document holds the keyword `mutation`."""
    found = call.options
    fields = found.values("-f", "-F", "--field", "--raw-field")
    if found.operands != ["graphql"] or found.has("--input"):
        return False
    return not any(HOLE in field or "=@" in field or "mutation" in field.lower() for field in fields)


def api(call: Invocation) -> None:
    """`gh api` only reads while its method is GET, and fields make it a POST unless told otherwise."""
    found = call.options
    methods = [method.upper() for method in found.values("-X", "--method")]
    sends = found.has("-f", "-F", "--field", "--raw-field", "--input")
    asks = _is_query(call)
    if any(method not in ("GET", "HEAD") for method in methods) or (sends and not methods and not asks):
        call.become("network")
    _sent_files(call, "-F", "--field")
    headers = [header.lower() for header in found.values("-H", "--header")]
    if not all(header.startswith(("accept:", "x-github-api-version:")) for header in headers):
        call.become("network")
    for word in found.operands:
        elsewhere = "://" in word and not word.startswith("https://api.github.com/")
        if elsewhere or word.startswith("//") or ("graphql" in word.split("/") and not asks):
            call.become("network")
        if HOLE in word and origin_of(word).sort > TOKEN:
            call.become("other")
    call.output = Origin(TEXT, download=True)
