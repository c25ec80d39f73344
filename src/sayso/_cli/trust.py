"""`trust` and `allow`: the two ways in which a person loosens a project's policy."""

from __future__ import annotations

import argparse
import os
import re
import sys

from sayso._cli.main import Commands
from sayso._cli.terminal import chosen_layers, confirm, gist, open_store, policy_path, say
from sayso._history import last_prompt
from sayso._history.narrowest_rule import Terms
from sayso._history.past_calls import StoredCalls, decide_enforced
from sayso._model.errors import InputError, SaysoError
from sayso._model.text import visible
from sayso._policy import accepting, editing, layers, lint, patterns
from sayso._policy.kinds import KINDS
from sayso._policy.policy import Policy
from sayso._setup.in_force import has_hook
from sayso._text import tomltext

_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}
#: What a pattern has in its brackets if it takes in every command, address or file.
_EVERYTHING = re.compile(r"(shell|fetch)\(\s*(\w+://)?[*\s]+\)|(read|write)\(\s*(//|~)[/*\s]*\)", re.I)


def add_commands(commands: Commands) -> None:
    about = "Show what has changed in this project's policy since you accepted it, and accept it."
    parser = commands.add("trust", trust, about, policy=False, store=False)
    parser.add_argument("--yes", action="store_true", help="accept without asking")

    parser = commands.add("allow", allow, "Add a narrow allow rule to the local policy, and accept it.")
    parser.add_argument("pattern", nargs="*", help='such as "shell(make docs *)"')
    parser.add_argument("--last", action="store_true", help="allow this project's latest call that asked")
    where = parser.add_mutually_exclusive_group()
    for layer, about in (
        ("local", "add it to sayso.local.toml (default)"),
        ("project", "add it to the project's sayso.toml"),
        ("user", "add it to your policy for all projects"),
    ):
        where.add_argument(f"--{layer}", dest="layer", action="store_const", const=layer, help=about)


def trust(args: argparse.Namespace) -> int:
    found = layers.find(os.getcwd())
    changes = accepting.changes(found)
    if not changes:
        say(f"Nothing waits for trust in {found.root}.")
        return 0
    for change in changes:
        for line in change.difference():
            say((visible(line), _DIFF_STYLES.get(line[:1], "")))
        say()
    if not (args.yes or confirm("Accept this?")):
        raise SaysoError("nothing was accepted" + "; to accept this, give --yes" * (not sys.stdin.isatty()))
    for change in changes:
        change.accept()
        say(f"Accepted {'' if change.new else 'the removal of '}{change.place.path}.")
    for warning in layers.load_layers(found.start).ignored:
        say(("warning: ", "yellow"), visible(warning))
    return 0


def allow(args: argparse.Namespace) -> int:
    if bool(args.pattern) == args.last:
        raise InputError("allow takes either a PATTERN, such as 'shell(make docs *)', or --last")
    editor = _editor(args)
    before, call = editor.policy, None
    if args.last:
        call = last_prompt.last_that_asked(StoredCalls(open_store(args)._database, None), _project(before))
        say(f"The latest call that asked: {gist(call.tool, call.args, 200)}")
        if not (rules := last_prompt.rules_for(before, call)):
            say("Nothing was added, since no part of it lacks an allow.")
            return 0
    else:
        rules = [{"match": _narrow(pattern)} for pattern in args.pattern]
    edit = editing.adding(rules)
    after = editor.policy_after(edit)
    if after.default != before.default:
        raise InputError("there is no policy to add to yet; run `sayso setup`")
    if faults := _new_faults(before, after, rules):
        raise InputError(f"nothing was added: {faults[0]}")
    if call and (decision := decide_enforced(after, call)).effect != "allow":
        raise InputError(f"nothing was added, since no allow would stop the asking: {decision.reason}")
    editor.save(edit)
    for rule in rules:
        condition = f" when {tomltext.spell(rule['when'])}" if "when" in rule else ""
        say(f"Allowed {visible(rule['match'] + condition)} in {editor.path}.")
    for result in lint.newly_failing(before, after):
        say(("warning: ", "yellow"), f"the test at {result.origin} now fails")
    return 0


def _editor(args: argparse.Namespace) -> editing.Editor:
    if args.policy and args.layer:
        raise InputError(f"give either --policy or --{args.layer}")
    found = chosen_layers(args)
    if not found and (args.policy or args.layer == "project"):
        return editing.Editor(policy_path(args))
    every = found or layers.find(os.getcwd())
    if not found and has_hook(every.root):
        raise InputError("the hook here reads one file; give --project or --policy, or run `sayso setup`")
    return editing.LayerEditor(every, args.layer or "local")


def _project(policy: Policy) -> str:
    """The folder whose calls count. A policy that is one file may be kept outside its project."""
    return policy.root if policy.layers else layers.find(os.getcwd()).root


def _narrow(text: str) -> str:
    pattern = patterns.parse(text, allow=True)
    if pattern.names_tool(KINDS) or _EVERYTHING.fullmatch(pattern.text):
        raise InputError(f'"{pattern.text}" would allow every such call; if you mean that, edit the policy')
    return pattern.text


def _new_faults(before: Policy, after: Policy, rules: list[Terms]) -> list[str]:
    """Return the warnings that say why a new rule would have no effect."""
    if len(after.ignored) > len(before.ignored):
        return [warning for warning in after.ignored if "this allow" in warning][-1:]
    marks = tuple(visible(f': allow "{rule["match"]}" ') for rule in rules)
    return [
        warning
        for warning in lint.warnings(after)
        if any(mark in warning and f"{mark}repeats" not in warning for mark in marks)
    ]
