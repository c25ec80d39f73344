"""`check` and `test`: asking the policy, with nothing run or recorded."""

from __future__ import annotations

import argparse
import os
from typing import Any

from sayso._api.fixed_guard import FixedGuard
from sayso._cli.check_file import as_data, check_file
from sayso._cli.flags import add_role, add_scope_flags
from sayso._cli.main import Commands
from sayso._cli.terminal import (
    STYLES,
    chosen_policy,
    gist,
    print_json,
    say,
    table,
)
from sayso._model.decision import Decision
from sayso._model.errors import InputError
from sayso._model.text import shorten, visible, warn
from sayso._policy import lint
from sayso._policy.load.rules import rule_label
from sayso._policy.origins.results import recollection
from sayso._policy.policy import Policy
from sayso._text.jsontext import parse


def add_commands(commands: Commands) -> None:
    parser = commands.add(
        "check", check, "Decide a call and explain why. Nothing is run or recorded.", json=True
    )
    parser.add_argument("tool", nargs="?", help="a tool's name")
    parser.add_argument("args", nargs="?", metavar="JSON", help="its arguments, as an object")
    parser.add_argument("--shell", metavar="COMMAND", help="a shell command")
    parser.add_argument("--file", help='JSON Lines of {"tool", "args", "cwd"?, "workspace"?}; - for stdin')
    parser.add_argument("--prompt", metavar="TEXT", help="what the user has said, for origins")
    add_scope_flags(parser, ("session", "agent", "user", "tenant"), "decide for this {}")
    add_role(parser, "the user's")
    about = "Run the policy's [[test]]s, and warn of rules that can never decide."
    commands.add("test", test, about, store=False)


def check(args: argparse.Namespace) -> int:
    if sum(given is not None for given in (args.tool, args.shell, args.file)) != 1:
        raise InputError("check takes one of: TOOL [JSON], --shell COMMAND, --file FILE")
    policy = chosen_policy(args)
    guard = FixedGuard(policy, args.store)
    for note in lint.waiting(policy):
        warn(note)
    workspace = workspace_here(policy)
    run = guard.run(
        session=args.session, agent=args.agent, user=args.user, tenant=args.tenant, roles=args.role
    )
    # As the run's own prompt, it would be kept in the store.
    run._run.supposed = recollection(args.prompt or "", {})
    with run:
        if args.file is not None:
            return check_file(guard, policy, args, workspace)
        tool, given = (
            ("shell", {"command": args.shell}) if args.tool is None else (args.tool, _arguments(args.args))
        )
        decision = guard.decide(tool, given, workspace=workspace)
    if args.json:
        print_json([as_data(decision, policy)])
    else:
        _explain(decision, policy)
    return 0


def workspace_here(policy: Policy) -> str:
    """Return the policy's folder if that is the project we are in, and otherwise the current folder."""
    here, root = os.getcwd(), policy.root
    inside = os.path.join(here, "").startswith(os.path.join(os.path.realpath(root), ""))
    return root if policy.layers or (inside and root not in (os.path.expanduser("~"), os.sep)) else here


def _arguments(text: str | None) -> dict[str, Any]:
    given = parse(text or "{}")
    if not isinstance(given, dict):
        raise InputError("the arguments must be a JSON object, such as '{\"amount\": 80}'")
    return given


def _explain(decision: Decision, policy: Policy) -> None:
    say((decision.effect, f"bold {STYLES[decision.effect]}"), ": ", visible(decision.reason))
    if decision.confined:
        say("It would run in the sandbox.")
    if decision.observed is not None:
        say(
            f"Only observed. Enforced, it would be {decision.observed.effect}: ",
            visible(decision.observed.reason),
        )
        decision = decision.observed
    if layer := policy.layer_of(decision):
        say(f"Decided by the {layer} layer.")
    if decision.findings:
        say()
        table(
            ("", "part", "rule"),
            (
                (
                    (part.effect, STYLES[part.effect]),
                    shorten(part.subject, 200),
                    rule_label(part.rule) if part.rule else f"none: {part.cause}",
                )
                for part in decision.findings
            ),
        )


def test(args: argparse.Namespace) -> int:
    policy = chosen_policy(args)
    if policy.layers and policy.layers.errors:
        raise InputError("\n".join(policy.layers.errors))
    for warning in lint.warnings(policy):
        say(("warning: ", "yellow"), visible(warning))
    results = lint.run_tests(policy)
    failed = [result for result in results if not result.passed]
    for result in failed:
        call = gist(result.call.tool, result.call.args)
        say(
            ("FAILED ", "red"),
            f"{result.origin}: {call} should be {result.expected}, but is {result.decision.effect}",
        )
        layer = policy.layer_of(result.decision)
        say("  ", visible(result.decision.reason), f"; decided by the {layer} layer" if layer else "")
    if not results:
        say("The policy is valid. It has no [[test]]s.")
    else:
        say(f"{len(results) - len(failed)} passed" + (f", {len(failed)} failed" if failed else ""))
    return 1 if failed else 0
