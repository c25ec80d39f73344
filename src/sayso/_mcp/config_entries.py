"""One server's entry in a client's config, with and without the proxy in it.

A wrapped entry holds all that is needed to restore it, so nothing is kept elsewhere.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from sayso._mcp.addresses import check_url
from sayso._mcp.headers import VARIABLE, header_name
from sayso._mcp.wire import part
from sayso._model.errors import InputError
from sayso._model.text import install_extra, name_of
from sayso._text.jsontext import dump, parse

Entry = dict[str, Any]

# Clients start servers in the project. -P keeps its files, and -E its PYTHONPATH, from shadowing sayso.
_START = ["-EP", "-m", "sayso", "mcp"]
_URL_KEYS = ("httpUrl", "serverUrl", "url")
#: Settings for the client's own OAuth, whose place `sayso mcp login` takes.
_OAUTH = ("oauth", "auth", "scopes", "oauth_resource")
_OTHER_SIGN_IN = ("authProviderType", "headersHelper")
#: Headers move to the environment, because any user of the machine can read a command line.
_HEADER = "SAYSO_MCP_HEADER_"
#: So does an address that may hold a key, in its query or before its host.
_ADDRESS = "SAYSO_MCP_URL"
#: The vault's key is in the state folder, and clients pass their servers little of the environment.
_STATE = "XDG_STATE_HOME"
#: This variable has, as JSON, what `unwrap` can't work out from the rest: the entry's type, its empty keys,
#: its OAuth settings, the key of its URL, and whether `wrap` added the state folder.
_ORIGINAL = "SAYSO_MCP_WAS"
_URL = "url in"
_TRANSPORT_KEYS = ("type", "transport", "transportType")
#: How the address of a server that speaks the old HTTP+SSE transport usually ends, or says so.
_SSE_URL = re.compile(r"^[^?#]*[^/]/sse/*(?:[?#}]|$)|[?&]transport\w*=sse\b", re.IGNORECASE)
#: A variable that the client fills in before it starts a server, such as `${HOME}`.
_CLIENT_VARIABLE = re.compile(r"\$\{[^}]*\}|\$[A-Za-z_]\w*")


class CannotRewrite(Exception):
    """An entry must be left as it is. The text says why."""


def _empty(entry: Entry) -> Entry:
    return {key: value for key, value in entry.items() if value in ([], {})}


def _is_a_whole_line(command: str) -> bool:
    """Whether a command has its arguments in it. Some clients split such a line, each in its own way."""
    if len(_CLIENT_VARIABLE.sub("x", command).split()) == 1 and command == command.strip():
        return False
    return not os.path.isfile(os.path.expanduser(os.path.expandvars(command)))


def _check_remote(entry: Entry, url: str) -> None:
    """Raise unless the proxy can reach the server that an entry with a URL describes."""
    named = {str(entry.get(key)).lower() for key in _TRANSPORT_KEYS}
    if named & {"sse", "ws", "websocket"} or _SSE_URL.search(url) or url.lower().startswith(("ws:", "wss:")):
        raise CannotRewrite("it uses a transport other than stdio and streamable HTTP")
    if any(entry.get(word) for word in _OTHER_SIGN_IN):
        raise CannotRewrite("it signs in through the client in a way that the proxy can't")
    if not _CLIENT_VARIABLE.search(url):
        check_url(url)
    if find_spec("httpx2") is None:
        raise CannotRewrite(f"a server at a URL needs an extra; {install_extra('mcp')}")


def url_of(entry: Entry) -> str | None:
    """The address of an entry's server, wrapped or not, with the variables filled in as a client would."""
    args = entry.get("args")
    if isinstance(args, list) and "mcp" in args[:4] and "--url" in args[:-1] and "--" not in args:
        url = args[args.index("--url") + 1]
        url = part(entry, "env").get(_ADDRESS) if url == f"<env:{_ADDRESS}>" else url
    else:
        url = next((entry[key] for key in _URL_KEYS if key in entry), None)
    return os.path.expandvars(url.replace("${env:", "${")) if isinstance(url, str) else None


@dataclass(frozen=True)
class Wrapper:
    """Wraps and unwraps entries. `options` are the proxy's flags, and `codex` selects Codex's format.

    `has_login` says whether there is a login for a server's name and URL.
    """

    python: str
    options: tuple[str, ...]
    codex: bool
    has_login: Callable[[str, str], bool]

    def wrap(self, name: str, entry: Entry) -> Entry:
        """The entry with the proxy in front. Wrapping a wrapped entry updates its options.

        Raises CannotRewrite, or the InputError with which the proxy would refuse to start.
        """
        name_of(name, "a server's name")
        entry = self.unwrap(entry)
        start = [*_START, f"--name={name}", *self.options]
        if "command" not in entry:
            return self._wrap_url(name, entry, start)
        command, args = entry["command"], entry.get("args", [])
        if not (isinstance(command, str) and command and isinstance(args, list)):
            raise CannotRewrite("its command must be text, and its args a list")
        if "mcp" in args[:4] and (command.endswith(("sayso", "sayso.exe")) or "sayso" in args[:3]):
            raise CannotRewrite("it runs the proxy already")
        if _is_a_whole_line(command):
            raise CannotRewrite(
                "its command has spaces and is no file; give the program as `command`, and the rest as `args`"
            )
        new = {**entry, "command": self.python, "args": [*start, "--", command, *args]}
        if entry.get("args") == []:
            new["env"] = {**part(entry, "env"), _ORIGINAL: dump(_empty(entry))}
        return new

    def _wrap_url(self, name: str, entry: Entry, start: list[str]) -> Entry:
        key = next((key for key in _URL_KEYS if isinstance(entry.get(key), str)), None)
        if key is None:
            raise CannotRewrite("it has neither a command nor a URL")
        _check_remote(entry, entry[key])
        if any(entry.get(word) for word in _OAUTH) and not self.has_login(name, url_of(entry) or ""):
            raise CannotRewrite(f"it signs in with OAuth; run `sayso mcp login {name}`, and wrap it again")
        new = dict(entry)
        was = {word: new.pop(word) for word in _OAUTH if word in new}
        try:
            env, named = dict(new.pop("env", {})), dict(new.pop("env_http_headers", {}))
            given = dict(new.pop(self._headers, {}))
        except (TypeError, ValueError):
            raise CannotRewrite("its headers and env must be tables of names and values") from None
        headers = {}
        for number, (header, value) in enumerate(given.items(), 1):
            env[f"{_HEADER}{number}"], headers[header] = value, f"<env:{_HEADER}{number}>"
        headers.update((header, f"<env:{variable}>") for header, variable in named.items())
        passed = list(named.values())
        if variable := new.pop("bearer_token_env_var", None):
            headers["Authorization"] = f"Bearer <env:{variable}>"
            passed.append(variable)
        for header in headers:
            header_name(header)
        flags = [f"--header={header}: {value}" for header, value in headers.items()]
        url = new.pop(key)
        if "?" in url or "@" in url:
            env[_ADDRESS], url = url, f"<env:{_ADDRESS}>"
        if os.environ.get(_STATE) and _STATE not in env:
            env[_STATE], was[_STATE] = os.environ[_STATE], True
        env[_ORIGINAL] = dump(
            {**_empty(entry), **was, **({"type": new["type"]} if "type" in new else {}), _URL: key}
        )
        new.update(command=self.python, args=[*start, *flags, "--url", url], env=env)
        return {
            **new,
            **({"type": "stdio"} if "type" in new else {}),
            **({"env_vars": passed} if passed else {}),
        }

    def unwrap(self, entry: Entry) -> Entry:
        """The entry as it was before `wrap`. One that is not wrapped is returned as it is."""
        args = entry.get("args")
        if not isinstance(args, list) or args[: len(_START)] != _START:
            return entry
        env = dict(part(entry, "env"))
        try:
            was = part(parse(str(env.pop(_ORIGINAL, "{}"))))
        except InputError:
            was = {}
        old = {key: value for key, value in entry.items() if key != "args" and (key != "env" or not was)}
        if "--" in args[:-1]:
            old["command"], *rest = args[args.index("--") + 1 :]
            return {**was, **old, **({"args": rest} if rest else {}), **({"env": env} if env else {})}
        if "--url" not in args[:-1] or was.get(_URL) not in _URL_KEYS:
            raise CannotRewrite("it is not as sayso wrote it")
        old = {key: value for key, value in old.items() if key not in ("command", "env_vars", "type")}
        url = args[args.index("--url") + 1]
        old[was.pop(_URL)] = env.pop(_ADDRESS, url) if url == f"<env:{_ADDRESS}>" else url
        if was.pop(_STATE, False):
            env.pop(_STATE, None)
        old = {**was, **old}
        for flag in (flag for flag in args if str(flag).startswith("--header=")):
            header, _, value = flag.removeprefix("--header=").partition(": ")
            variable = VARIABLE.fullmatch(value.removeprefix("Bearer "))
            if variable is None or variable[1] in env:
                old.setdefault(self._headers, {})[header] = env.pop(variable[1]) if variable else value
            elif value.startswith("Bearer "):
                old["bearer_token_env_var"] = variable[1]
            else:
                old.setdefault("env_http_headers", {})[header] = variable[1]
        return {**old, "env": env} if env else old

    @property
    def _headers(self) -> str:
        return "http_headers" if self.codex else "headers"
