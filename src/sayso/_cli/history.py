"""`backtest` and `suggest`."""

from __future__ import annotations

import argparse
import sys
from itertools import groupby
from pathlib import Path

from sayso._api.records import decision_data, mask_text, masked_args, store_files
from sayso._cli.flags import add_project, add_since
from sayso._cli.main import Commands
from sayso._cli.terminal import STYLES, chosen_editor, gist, open_store, print_json, progress, say, table
from sayso._history import unattended
from sayso._history.backtest import Backtest
from sayso._history.past_calls import StoredCalls
from sayso._history.suggest import Suggester
from sayso._history.transcripts import Transcripts
from sayso._hosts.claude_code.transcripts import usual_folder
from sayso._model.projects import spellings
from sayso._model.text import visible
from sayso._model.times import instant
from sayso._policy.load import load_policy

_MOST_ROWS = 15
_NEWLY = {"allow": "Newly allowed", "ask": "Newly asking", "deny": "Newly denied"}


def add_commands(commands: Commands) -> None:
    about = "Show the past calls that another policy would decide differently."
    parser = commands.add("backtest", backtest, about, policy=False, json=True)
    parser.add_argument("new", metavar="NEW.toml", help="the policy to try")
    _add_source_flags(parser)
    about = "Propose allow rules from approvals, and deny rules from rejections and corrections."
    parser = commands.add("suggest", suggest, about, json=True)
    parser.add_argument("--apply", action="store_true", help="add the rules to the policy file")
    _add_source_flags(parser)


def _add_source_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--transcripts",
        nargs="*",
        metavar="PATH",
        help="read Claude Code's transcripts, not the store (default: those of this project)",
    )
    add_project(parser, "the calls")
    add_since(parser)


def _source(args: argparse.Namespace) -> StoredCalls | Transcripts:
    since = None if args.since is None else instant(args.since, "since")
    project = None if args.project is None else spellings(args.project)
    if args.transcripts is None:
        return StoredCalls(open_store(args)._database, since, project)
    paths = args.transcripts or [usual_folder(Path(project[-1]) if project else Path.cwd())]
    return Transcripts(paths, since, project)


def _note(args: argparse.Namespace, lines: list[str]) -> None:
    for line in lines:
        print(visible(line), file=sys.stderr if args.json else sys.stdout)


def _transcripts_hint(args: argparse.Namespace, found: int) -> list[str]:
    """Suggest --transcripts to a new user, whose record has nothing to go on yet."""
    is_new = not found and args.transcripts is None
    return ["To use Claude Code's past sessions in this project, add --transcripts."] * is_new


def backtest(args: argparse.Namespace) -> int:
    policy, source = load_policy(args.new), _source(args)
    trial = Backtest(policy, store_files(open_store(args, creates=True)), source.database)
    for past, decision in trial.changes(progress(source.calls(), "Deciding", source.size())):
        if args.json:
            # Mask the arguments here, because a transcript, unlike the record, still has its secrets.
            call = {
                "id": past.id,
                "time": past.time,
                "tool": past.call.tool,
                "args": masked_args(past.call.args),
            }
            why = {**decision_data(decision), "reason": mask_text(decision.reason)}
            print_json([{**call, "was": past.effect, **why}])
    if not args.json:
        _summarise(trial, args.transcripts is not None)
    unjudged = [
        f"{count:,} can't be judged, as {reason}: {', '.join(past.id for past in first)}"
        + ", …" * (count > len(first))
        for reason, (count, first) in trial.unjudged.items()
    ]
    notes = unjudged + trial.notes() + source.notes()
    _note(args, notes + _transcripts_hint(args, trial.effects.total() + len(unjudged)))
    return 0


def _summarise(trial: Backtest, transcripts: bool) -> None:
    groups, total = trial.groups(), trial.effects.total()
    before = {"allow": "ran", "deny": "stopped"} if transcripts else {}
    for effect, found in groupby(groups, lambda group: group.after):
        same = list(found)
        say((f"{_NEWLY[effect]}: {sum(group.calls for group in same):,}", f"bold {STYLES[effect]}"))
        rows = [
            (
                f"{it.calls:>5,}",
                before.get(it.before, it.before),
                it.cause,
                gist(it.example.call.tool, masked_args(it.example.call.args), 60),
            )
            for it in same
        ]
        # Shorten the other lists, but show every cause of a new allow.
        if effect != "allow" and (rest := same[_MOST_ROWS:]):
            rows[_MOST_ROWS:] = [(f"{sum(it.calls for it in rest):>5,}", "", f"{len(rest)} other causes", "")]
        table(("calls", "was", "now because of", "such as"), rows)
        say()
    shares = ", ".join(f"{effect} {trial.effects[effect]:,}" for effect in STYLES)
    say(f"{sum(group.calls for group in groups):,} of {total:,} calls change. The policy would {shares}.")


def suggest(args: argparse.Namespace) -> int:
    editor, source = chosen_editor(args), _source(args)
    suggester = Suggester(editor, progress(source.answers(), "Reading"), source.enough_rejections)
    found = suggester.suggestions()
    if args.json:
        print_json({**it.rule, "saved": it.saved} for it in found)
    else:
        for suggestion in found:
            say(suggestion.toml())
    lines = [f"Nothing to suggest from {suggester.prompts:,} answered prompts."]
    if found:
        lines = [f"Together these would have saved {suggester.saved:,} of {suggester.prompts:,} prompts."]
        if args.apply:
            suggester.apply(found)
        lines.append(
            f"Added to {editor.path}." if args.apply else "Copy those that you want, or add all with --apply."
        )
    if isinstance(source, StoredCalls):
        lines += unattended.wanted(editor.policy, source.refused_unattended())
    # Print the notes as comments, so that the whole output is valid TOML.
    _note(args, [f"# {line}" for line in source.notes() + lines + _transcripts_hint(args, suggester.prompts)])
    return 0
