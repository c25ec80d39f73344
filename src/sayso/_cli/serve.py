"""`serve`: running the web console."""

from __future__ import annotations

import argparse
import sys

from sayso._cli.main import Commands
from sayso._cli.terminal import policy_path_if_any, say
from sayso._http.origins import LOOPBACK_NAMES
from sayso._model.errors import InputError, SaysoError
from sayso._model.own_ports import DEFAULT_PORT
from sayso._model.text import install_extra, url_host


def add_commands(commands: Commands) -> None:
    parser = commands.add(
        "serve", serve, "Run the web console, the JSON API and the endpoint for HTTP hooks."
    )
    parser.add_argument(
        "--port", type=_port, default=DEFAULT_PORT, help=f"default: {DEFAULT_PORT}; 0 takes any free one"
    )
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: loopback)")
    parser.add_argument("--url", help="where others reach it, such as https://sayso.example.com")
    parser.add_argument(
        "--no-link", action="store_true", help="print no sign-in link; take only named tokens"
    )


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError("give a number from 0 to 65535")
    return int(text)


def serve(args: argparse.Namespace) -> int:
    try:
        from sayso._web import app  # noqa: PLC0415
        from sayso._web.console import Console  # noqa: PLC0415
    except ModuleNotFoundError as error:
        raise SaysoError(f"`serve` needs an extra ({error}); {install_extra('web')}") from error
    if args.host not in LOOPBACK_NAMES and args.url is None:
        raise InputError("with a --host that is not loopback, give --url: the address that people will open")
    policy = policy_path_if_any(args)
    listener = app.listen(args.host, args.port)
    console = Console(args.store, policy, args.url, link=not args.no_link)
    url = console.origin or f"http://{url_host(args.host)}:{listener.getsockname()[1]}"

    def ready() -> None:
        if console.link_secret:
            say("Sign in: ", (f"{url}/sign-in?link={console.link_secret}", "bold"))
        else:
            say("Sign in with a named token: ", (f"{url}/sign-in", "bold"))
        say(f"Store: {console.store.location}")
        say(f"Policy: {policy or 'none was found, so there are no limits to show and no calls are admitted'}")
        sys.stdout.flush()

    app.serve(console, listener, ready)
    return 0
