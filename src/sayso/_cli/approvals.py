"""`pending`, `approve`, `reject`, `standing` and `revoke`."""

from __future__ import annotations

import argparse

from sayso._api.records import SPANS, describe, what_always_covers
from sayso._cli.flags import add_role
from sayso._cli.main import Commands
from sayso._cli.terminal import gist, local_time, open_store, print_json, say, table
from sayso._model.up_to import ANY, UpTo


def add_commands(commands: Commands) -> None:
    commands.add("pending", pending, "List the calls that wait for approval.", policy=False, json=True)

    parser = commands.add("approve", approve, "Let a held call run.", policy=False)
    _add_answer_flags(parser)
    parser.add_argument(
        "--always",
        nargs="?",
        const="forever",
        choices=("session", "forever"),
        help="also the same call again, in its session or from now on (default)",
    )
    parser.add_argument(
        "--pattern", help='with --always: every call like this, such as "shell(npm install *)"'
    )
    amounts = parser.add_mutually_exclusive_group()
    about = "with --pattern: the most for an argument, in place of this call's own amount (repeatable)"
    amounts.add_argument("--up-to", metavar="NAME=AMOUNT", action="append", type=_bound, help=about)
    amounts.add_argument("--any-amount", action="store_true", help="with --pattern: put no bound on amounts")

    parser = commands.add("reject", reject, "Refuse a held call.", policy=False)
    _add_answer_flags(parser)
    parser.add_argument("--reason", default="", help="what the agent is told")

    commands.add("standing", standing, "List the standing approvals.", policy=False, json=True)
    parser = commands.add("revoke", revoke, "End a standing approval.", policy=False)
    parser.add_argument("id", help="as `sayso standing` shows it")


def _bound(text: str) -> tuple[str, str]:
    name, _, amount = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError("name the argument, as in amount=500")
    return name.strip(), amount


def _add_answer_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", help="the request's id, or its first few characters")
    parser.add_argument("--as", dest="by", metavar="NAME", help="who decides (default: your account)")
    add_role(parser)


def pending(args: argparse.Namespace) -> int:
    requests = open_store(args).pending()
    if args.json:
        print_json(requests)
        return 0
    for request in requests:
        scope = {name: getattr(request, name) for name in ("agent", "user", "tenant", "session")}
        who = "".join(f"  {name} {value}" for name, value in scope.items() if value)
        say(
            (request.id, "bold yellow"),
            "  ",
            (request.tool, "bold"),
            (f"  {local_time(request.time)}{who}", "dim"),
        )
        for rule in request.rules:
            if rule["approvers"]:
                say(f"  approvers: {', '.join(rule['approvers'])}")
        say(describe(request), "\n")
    say(
        "Answer with `sayso approve ID` or `sayso reject ID --reason WHY`."
        if requests
        else "Nothing is waiting."
    )
    return 0


def approve(args: argparse.Namespace) -> int:
    store = open_store(args)
    up_to: UpTo | None = ANY if args.any_amount else dict(args.up_to) if args.up_to else None
    request = store.approve(
        args.id, by=args.by, roles=args.role, always=args.always, pattern=args.pattern, up_to=up_to
    )
    say(f"Approved {SPANS[args.always]}: {args.pattern or gist(request.tool, request.args)}")
    if args.always:
        say(what_always_covers(request, args.always, args.pattern, up_to))
        say(f"To end that, run `sayso revoke {request.id}`.")
    return 0


def reject(args: argparse.Namespace) -> int:
    request = open_store(args).reject(args.id, args.reason, by=args.by, roles=args.role)
    say(f"Rejected: {gist(request.tool, request.args)}")
    return 0


def standing(args: argparse.Namespace) -> int:
    found = open_store(args).standing()
    if args.json:
        print_json(found)
    elif not found:
        say("There are no standing approvals.")
    else:
        rows = [
            (
                one.id,
                one.covers if one.pattern else gist(one.tool, one.args),
                one.session or "any",
                one.by,
                local_time(one.time),
            )
            for one in found
        ]
        table(("id", "covers", "session", "by", "since"), rows)
    return 0


def revoke(args: argparse.Namespace) -> int:
    open_store(args).revoke(args.id)
    say(f"Revoked {args.id}.")
    return 0
