"""`usage`: spend against each limit, and each tool's profile."""

from __future__ import annotations

import argparse
import sys
from decimal import Decimal
from itertools import groupby

from sayso._api.records import LimitUsage, ToolProfile, limit_usage
from sayso._cli.main import Commands
from sayso._cli.terminal import (
    Cell,
    chosen_layers,
    chosen_policy,
    open_store,
    policy_path_if_any,
    print_json,
    say,
    table,
)
from sayso._model.amounts import figure
from sayso._model.values import readable

_BAR = 20
_KEYS_SHOWN = 10


def add_commands(commands: Commands) -> None:
    parser = commands.add(
        "usage", usage, "Show spend against each limit, and each tool's profile.", json=True
    )
    parser.add_argument("--since", metavar="TIME", help="profile only the calls since then, such as 12h")


def usage(args: argparse.Namespace) -> int:
    store = open_store(args)
    policy = chosen_policy(args) if chosen_layers(args) or policy_path_if_any(args) else None
    limits = [] if policy is None else limit_usage(store, policy)
    tools = store.profile(since=args.since)
    if args.json:
        print_json({"kind": "limit", **readable(row)} for row in limits)
        print_json({"kind": "tool", **readable(row)} for row in tools)
        return 0
    if limits:
        _show_limits(limits)
    else:
        say(
            "The policy has no limits."
            if policy
            else "There is no sayso.toml here; to see limits, give --policy."
        )
    say("")
    _show_tools(tools)
    return 0


def _bar(row: LimitUsage) -> Cell:
    share = row.used / row.amount if row.amount else Decimal(1)
    filled = min(_BAR, max(int(share * _BAR), bool(share)))
    full, empty = "█░" if (sys.stdout.encoding or "").lower().startswith("utf") else "#."
    style = "red" if share >= 1 else "yellow" if share >= Decimal("0.8") else "green"
    return f"{full * filled}{empty * (_BAR - filled)} {int(share * 100):>3}%", style


def _show_limits(limits: list[LimitUsage]) -> None:
    lines: list[tuple[Cell, ...]] = []
    for (name, *_), group in groupby(limits, lambda row: (row.limit, row.origin, row.unit)):
        rows = list(group)
        for row in rows[:_KEYS_SHOWN]:
            lacking = "" if row.scope == "global" or not row.used else f"(no {row.scope})"
            used = f"{figure(row.used, row.unit)} of {figure(row.amount, row.unit)}"
            if row.amount != row.policy_amount:
                used += f" (others: {figure(row.policy_amount, row.unit)})" if row.key else " (changed)"
            lines.append((name if row is rows[0] else "", row.key or lacking, _bar(row), used))
        if len(rows) > _KEYS_SHOWN:
            lines.append(("", f"and {len(rows) - _KEYS_SHOWN:,} more; see --json", "", ""))
    table(("limit", "for", "", "used"), lines)
    for model in sorted({model for row in limits for model in row.unpriced}):
        say((f'Not counted: the model "{model}" has no price. Add a [price."{model}"] table.', "red"))


def _show_tools(tools: list[ToolProfile]) -> None:
    if not tools:
        say("No call has run.")
        return
    table(
        ("tool", "calls", "failed", "total", "slowest", "at once"),
        [
            (
                it.tool,
                f"{it.calls:,}",
                f"{it.failures:,}",
                f"{it.seconds:,.3f} s",
                f"{it.slowest:,.3f} s",
                str(it.peak_concurrency),
            )
            for it in tools
        ],
    )
