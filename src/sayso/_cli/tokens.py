"""`token add`, `token list` and `token revoke`."""

from __future__ import annotations

import argparse
import sys

from sayso._api.access_tokens import KINDS
from sayso._cli.flags import add_role
from sayso._cli.main import Commands
from sayso._cli.terminal import local_time, open_store, print_json, say, table


def add_commands(commands: Commands) -> None:
    actions = commands.group("token", "Name those who reach the MCP proxy or the console over a network.")
    parser = actions.add("add", add, "Make a token, and print its secret this once.", policy=False)
    parser.add_argument("name", help="what lists and the record call it")
    parser.add_argument(
        "--kind",
        choices=KINDS,
        default="agent",
        help="an agent (default) calls and never approves; a viewer reads; an approver also answers",
    )
    parser.add_argument("--user", metavar="NAME", help="whom it stands for (default: the token's name)")
    add_role(parser)
    parser.add_argument("--tenant", metavar="NAME", help="the tenant that it is confined to")
    parser.add_argument("--agent", metavar="NAME", help="the agent that its calls are made by")
    parser.add_argument("--expires", metavar="TIME", help="when it ends, such as 90d or 2030-01-31")
    actions.add("list", show, "List the tokens.", policy=False, json=True)
    parser = actions.add("revoke", revoke, "End a token, from its next use.", policy=False)
    parser.add_argument("name", help="as `sayso token list` shows it")


def add(args: argparse.Namespace) -> int:
    secret = open_store(args, creates=True).add_token(
        args.name,
        kind=args.kind,
        user=args.user,
        roles=args.role,
        tenant=args.tenant,
        agent=args.agent,
        expires=args.expires,
    )
    print(secret)
    print("Keep this now: only its digest is stored.", file=sys.stderr)
    return 0


def show(args: argparse.Namespace) -> int:
    found = open_store(args).tokens()
    if args.json:
        print_json(found)
    elif not found:
        say("There are no tokens.")
    else:
        rows = [
            (
                t.name,
                t.kind,
                t.user,
                ", ".join(t.roles),
                t.tenant or "",
                t.agent or "",
                local_time(t.time),
                local_time(t.expires) if t.expires else "",
            )
            for t in found
        ]
        table(("name", "kind", "user", "roles", "tenant", "agent", "since", "expires"), rows)
    return 0


def revoke(args: argparse.Namespace) -> int:
    open_store(args).revoke_token(args.name)
    say(f"Revoked the token {args.name}.")
    return 0
