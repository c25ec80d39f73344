"""`mcp`: standing in front of an MCP server, and putting that into a client's config."""

from __future__ import annotations

import argparse
import os
from contextlib import closing
from pathlib import Path

from sayso._api.logins import open_logins
from sayso._cli import mcp_login
from sayso._cli.main import Commands
from sayso._cli.terminal import open_store, policy_path, say
from sayso._gateway import Gateway
from sayso._gateway.event_loop import io_for_own_loop
from sayso._mcp import start
from sayso._mcp.configs import rewrite
from sayso._mcp.proxy import Proxy
from sayso._mcp.shared_session import shared_session
from sayso._model.call import Scope
from sayso._model.errors import InputError
from sayso._model.system import user_name
from sayso._model.text import name_of
from sayso._policy.load import load_policy
from sayso._policy.watch import Watched
from sayso._telemetry import process as telemetry

#: Under the 60 seconds after which most clients give up on a call.
DEFAULT_WAIT = 45.0


def add_commands(commands: Commands) -> None:
    parser = commands.add("mcp", mcp, "Stand in front of an MCP server, or wrap those in a config file.")
    parser.usage = (
        "%(prog)s --name NAME [options] -- COMMAND...\n"
        "       %(prog)s --name NAME [options] --url URL\n"
        "       %(prog)s [options] (--wrap FILE | --unwrap FILE)\n"
        "       %(prog)s (login | logout) NAME [--url URL]"
    )
    add = parser.add_argument
    add("command", nargs="*", metavar="COMMAND", help="the server's own command line, after --")
    add("--name", help="the server's name: its tools are NAME.tool. With a FILE: only this server")
    add("--url", help="the address of a server that speaks streamable HTTP")
    add(
        "--header",
        action="append",
        default=[],
        metavar="'NAME: VALUE'",
        help="a header for --url, which may hold <secret:NAME> and <env:VAR> (repeatable)",
    )
    add("--listen", metavar="[HOST:]PORT", help="serve HTTP in place of stdio (default host: 127.0.0.1)")
    add("--require-token", action="store_true", help="need a named token on loopback too")
    add("--forward-caller", action="store_true", help="tell the server each caller's user, tenant and agent")
    add(
        "--ask",
        choices=("client", "queue", "deny"),
        help="where `ask` goes: the client's dialog, else the queue (default); the queue; or nowhere",
    )
    add("--wait", type=float, metavar="SECONDS", help=f"a queued call's wait (default: {DEFAULT_WAIT:.0f})")
    add("--agent", metavar="NAME", help="the agent that calls are made by")
    add("--session", metavar="NAME", help="the session that calls belong to (default: one a connection)")
    add("--share-session", action="store_true", help="one session for all the proxies that one client starts")
    add(
        "--wrap", metavar="FILE", type=Path, help="put the proxy in front of the servers in a client's config"
    )
    add("--unwrap", metavar="FILE", type=Path, help="undo --wrap")
    mcp_login.add_flags(parser)


def mcp(args: argparse.Namespace) -> int:
    if mcp_login.is_asked(args):
        return mcp_login.run(args)
    if sum(map(bool, (args.command, args.url, args.wrap, args.unwrap))) != 1:
        raise InputError("give one of `-- COMMAND`, --url, --wrap and --unwrap; see `sayso mcp --help`")
    if args.wait is not None and not args.wait >= 0:
        raise InputError("--wait is a number of seconds, 0 or more")
    if args.header and not args.url:
        raise InputError("--header is for a server at a --url")
    if args.require_token and args.listen is None:
        raise InputError("--require-token is for a proxy that has --listen")
    if args.share_session and (args.session is not None or args.listen is not None):
        raise InputError(
            "--share-session is for proxies that a client starts; leave out --session and --listen"
        )
    for flag in ("name", "agent", "session"):
        if getattr(args, flag) is not None:
            name_of(getattr(args, flag), f"--{flag}")
    if args.wrap or args.unwrap:
        if args.listen is not None:
            raise InputError("a wrapped server is reached over stdio, so leave out --listen")
        return _rewrite(args)
    if args.name is None:
        raise InputError("give the server a --name; the policy knows its tools as NAME.tool")
    return _serve(args)


def _serve(args: argparse.Namespace) -> int:
    gateway = Gateway.open(
        Watched(policy_path(args)),
        args.store,
        approver="deny-all" if args.ask == "deny" else None,
        wait=DEFAULT_WAIT if args.wait is None else args.wait,
        listeners=telemetry.listeners(),
    )
    connect = (
        start.to_url(args.url, args.header, args.name, gateway, args.forward_caller)
        if args.url
        else start.to_command(args.command, args.forward_caller)
    )
    session = shared_session() if args.share_session else args.session
    scope = Scope(user=user_name(), agent=args.agent, session=session)
    proxy = Proxy(
        args.name, gateway, io_for_own_loop(gateway), connect, scope, dialogs=args.ask in (None, "client")
    )
    start.serve(proxy, args.listen, args.require_token)
    return 0


def _options(args: argparse.Namespace) -> list[str]:
    """The flags for a wrapped server's proxy."""
    given = {flag: getattr(args, flag) for flag in ("ask", "wait", "agent", "session")}
    # Spell out the store and the policy, because clients pass servers little of the environment and start
    # them in folders of their own choosing.
    if args.store or os.environ.get("SAYSO_STORE") or os.environ.get("XDG_STATE_HOME"):
        given["store"] = open_store(args, creates=True).location
    given = {"policy": load_policy(policy_path(args)).path, **given}
    flags = [f"--{flag}={value}" for flag, value in given.items() if value is not None]
    return flags + ["--share-session"] * args.share_session + ["--forward-caller"] * args.forward_caller


def _rewrite(args: argparse.Namespace) -> int:
    def has_login(name: str, url: str) -> bool:
        with closing(open_logins(args.store, name)) as logins:
            return logins.has(url)

    outcomes = rewrite(
        (args.wrap or args.unwrap).expanduser(), _options(args) if args.wrap else None, args.name, has_login
    )
    done, same = ("wrapped", "was wrapped already") if args.wrap else ("unwrapped", "was not wrapped")
    for one in outcomes:
        if one.skipped:
            say(f"{one.server}: ", ("left as it is", "yellow"), f", because {one.skipped}")
        else:
            note = f" (if it signs in with OAuth, run `sayso mcp login {one.server}`)" * one.remote
            say(f"{one.server}: {done if one.changed else same}{note}")
    if any(one.changed for one in outcomes):
        say("Restart the client for this to take effect.")
    return int(any(one.skipped for one in outcomes))
