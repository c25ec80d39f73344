"""`check --file`: deciding many calls, and summing up why they ask or are denied."""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

from sayso._api.guard import Guard
from sayso._api.records import decision_data
from sayso._cli.terminal import (
    STYLES,
    gist,
    input_bytes,
    print_json,
    progress,
    say,
    table,
)
from sayso._model.decision import Decision
from sayso._model.errors import InputError
from sayso._model.text import counted, shorten, visible
from sayso._policy.load.rules import rule_label
from sayso._policy.policy import Policy
from sayso._text.files import decode_lines
from sayso._text.jsontext import parse

LONGEST_FILE = 256 * 1024 * 1024
_MOST_CAUSES = 15


def as_data(decision: Decision, policy: Policy) -> dict[str, Any]:
    data = {**decision_data(decision), "confined": decision.confined}
    if policy.layers:
        data["layer"] = policy.layer_of(decision)
    return {**data, "observed": as_data(decision.observed, policy)} if decision.observed else data


def _calls_in(data: bytes, name: str) -> Iterator[tuple[int, str, dict[str, Any], str | None, str | None]]:
    for number, line in decode_lines(data, name):
        try:
            if line.lstrip().startswith("[") or line.strip() == "{":
                raise InputError("each line must be an object of its own; `jq -c` writes JSON that way")
            row = parse(line)
            if not isinstance(row, dict) or not isinstance(row.get("tool"), str):
                raise InputError(
                    'a line must be an object with a "tool", such as {"tool": "shell", "args": {…}}'
                )
            if not isinstance(row.get("args", {}), dict):
                raise InputError('"args" must be an object')
            for key in ("cwd", "workspace"):
                if not isinstance(row.get(key), str | None):
                    raise InputError(f'"{key}" must be text')
        except InputError as error:
            # Drop the parser's own line number, which is always 1 because it was given one line.
            raise InputError(f"{name}:{number}: {str(error).replace('line 1 ', '')}") from None
        yield number, row["tool"], row.get("args", {}), row.get("cwd"), row.get("workspace")


def check_file(guard: Guard, policy: Policy, args: argparse.Namespace, workspace: str) -> int:
    data, name = input_bytes(args.file, LONGEST_FILE)
    total = sum(1 for _ in _calls_in(data, name))
    effects: Counter[str] = Counter()
    causes: Counter[tuple[str, str]] = Counter()
    examples: dict[tuple[str, str], str] = {}
    calls = _calls_in(data, name)
    for number, tool, given, cwd, project in (
        calls if args.json and sys.stdout.isatty() else progress(calls, "Deciding", total)
    ):
        decision = guard.decide(tool, given, cwd=cwd or project, workspace=project or cwd or workspace)
        if args.json:
            print_json([as_data(decision, policy)])
            continue
        decision = decision.observed or decision
        effects[decision.effect] += 1
        if decision.effect != "allow":
            part = next((part for part in decision.findings if part.effect == decision.effect), None)
            # Group denials by their rule. Most calls that ask match no rule, so group those by cause.
            denier = decision.effect == "deny" and decision.rule
            why = rule_label(denier) if denier else part.cause if part else tool
            cause = (decision.effect, why)
            causes[cause] += 1
            shown = shorten(visible(part.subject), 60) if part and tool == "shell" else gist(tool, given, 50)
            examples.setdefault(cause, f"{number}: {shown}")
    if not args.json:
        _summarise(total, effects, causes, examples)
    return 0


def _summarise(
    total: int, effects: Counter[str], causes: Counter[tuple[str, str]], examples: dict[tuple[str, str], str]
) -> None:
    say(counted(total, "call"))
    for effect, style in STYLES.items():
        say((f"  {effect:<5}", style), f" {effects[effect]:>7,} {effects[effect] / max(total, 1):>7.1%}")
    for effect, heading in (("ask", "why they ask"), ("deny", "why they are denied")):
        ranked = [(cause, count) for cause, count in causes.most_common() if cause[0] == effect]
        rows = [(f"{count:>5,}", cause[1], examples[cause]) for cause, count in ranked[:_MOST_CAUSES]]
        if rest := ranked[_MOST_CAUSES:]:
            rows.append((f"{sum(count for _, count in rest):>5,}", f"{len(rest)} other causes", ""))
        if rows:
            say()
            table(("calls", heading, "first on line"), rows)
