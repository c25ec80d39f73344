"""`mcp login` and `mcp logout`: OAuth for a server at a URL."""

from __future__ import annotations

import argparse
import asyncio
from contextlib import closing
from pathlib import Path

from sayso._api.logins import open_logins
from sayso._cli.terminal import say
from sayso._mcp import installed
from sayso._mcp.addresses import server_url, shown_url
from sayso._mcp.extras import need
from sayso._model.errors import InputError
from sayso._model.text import name_of

_LOGIN_FLAGS = ("scope", "client_id", "redirect_uri")


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--scope", action="append", help="login: a scope to ask for, in place of the server's (repeatable)")
    add("--client-id", metavar="ID", help="login: a public client that is registered already")
    add("--redirect-uri", metavar="URL", help="login: that client's address on loopback")


def is_asked(args: argparse.Namespace) -> bool:
    """Say whether this is `login` or `logout`, and not a proxy for a server whose program is so called."""
    is_proxy = args.name is not None and args.url is None
    verb = args.command[0] if args.command and not is_proxy else None
    if verb != "login" and any(getattr(args, flag) is not None for flag in _LOGIN_FLAGS):
        raise InputError("--scope, --client-id and --redirect-uri are for `sayso mcp login NAME`")
    return verb in ("login", "logout")


def run(args: argparse.Namespace) -> int:
    verb, *names = args.command
    if (
        len(names) != 1
        or "://" in names[0]
        or args.name
        or args.wrap
        or args.unwrap
        or args.listen
        or args.header
    ):
        raise InputError(f"write it as `sayso mcp {verb} NAME [--url URL]`")
    name = name_of(names[0], "the server's name")
    need("mcp")
    from sayso._mcp import oauth  # It needs an extra.  # noqa: PLC0415

    with closing(open_logins(args.store, name)) as logins:
        urls = {server_url(args.url)} if args.url else set()
        if verb == "logout":
            if not (urls := set(filter(logins.has, urls or oauth.known_urls(logins)))):
                raise InputError(f"there is no login to {name}")
            for url in urls:
                revoked = asyncio.run(oauth.log_out(logins, url))
                rest = "" if revoked else " The server did not revoke the tokens, so end its grant there too."
                say(f"Logged out of {name} at {shown_url(url)}.{rest}")
            return 0
        url = _the_one(name, urls or installed.urls_of(name, Path.cwd()) or oauth.known_urls(logins))
        say(f"Logging in to {name} at {shown_url(url)}")
        scopes = " ".join(args.scope or ()).split()
        asyncio.run(oauth.log_in(logins, url, scopes, args.client_id, args.redirect_uri))
    say(f"Logged in. A proxy called {name} now uses this login for that address.")
    return 0


def _the_one(name: str, urls: set[str]) -> str:
    checked = sorted(map(server_url, urls))
    if len(checked) != 1:
        found = f"several addresses ({', '.join(map(shown_url, checked))}) are" if urls else "no address is"
        raise InputError(f"{found} known for {name}; give the server's --url")
    return checked[0]
