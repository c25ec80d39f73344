"""`limit set`, `limit credit` and `limit reset`."""

from __future__ import annotations

import argparse

from sayso._api.records import Change, LimitUsage, credit_limit, set_limit
from sayso._cli.main import Commands, Run
from sayso._cli.terminal import chosen_policy, open_store, print_json, say
from sayso._model.amounts import figure
from sayso._model.system import user_name


def add_commands(commands: Commands) -> None:
    actions = commands.group("limit", "Change what one tenant, user or other holder may use of a limit.")

    def add(name: str, run: Run, help: str, amount: str | None) -> None:
        parser = actions.add(name, run, help, json=True)
        parser.add_argument("id", help="the limit's `id` in the policy")
        if amount:
            parser.add_argument("amount", help=amount)
        about = "the tenant, user or other holder that the limit's `per` names; none for a global limit"
        parser.add_argument("--for", dest="holder", metavar="HOLDER", help=about)
        parser.add_argument("--unit", help="which amount, if the limit has several: usd, calls, sum.NAME, …")
        parser.add_argument("--reason", default="", help="why, for the record")

    add("set", set_amount, "Give one holder an amount of its own.", "what replaces the policy's amount")
    add("credit", credit, "Give one holder more, for the current window.", "what is added to its amount")
    add("reset", set_amount, "Put one holder back on the policy's amount, with no credit.", None)


def set_amount(args: argparse.Namespace) -> int:
    amount = getattr(args, "amount", None)
    return _show(args, set_limit(open_store(args), chosen_policy(args), _change(args), amount))


def credit(args: argparse.Namespace) -> int:
    return _show(args, credit_limit(open_store(args), chosen_policy(args), _change(args), args.amount))


def _change(args: argparse.Namespace) -> Change:
    return Change(args.id, args.holder, args.unit, args.reason, user_name())


def _show(args: argparse.Namespace, row: LimitUsage) -> int:
    if args.json:
        print_json([row])
        return 0
    whose = "" if row.key is None else f" for {row.scope} {row.key}"
    unit = {"usd": "", "rate": " (its burst)"}.get(row.unit, f" ({row.unit})")
    amount = figure(row.amount, row.unit) + unit
    credit = f", of which {figure(row.credit, row.unit)} is credit" if row.credit else ""
    say(f"The limit {row.limit}{whose} is now {amount}{credit}. Used so far: {figure(row.used, row.unit)}.")
    return 0
