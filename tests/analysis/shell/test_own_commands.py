"""Every command and flag of sayso's own is either known to only read, or denied to the agent."""

import argparse

from sayso._cli.main import build_parser

READING = {
    *("check", "test", "doctor", "import", "schema", "completion", "daemon status"),
    *("log", "verify", "sessions", "usage", "backtest", "suggest", "settle"),
    *("pending", "standing", "corrections", "token list", "secret list", "content show"),
}
CHANGING_FLAGS = {"suggest": {"--apply"}, "settle": {"--result", "--afresh", "--failed", "--reason"}}


def commands(parser, name=""):
    groups = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    if not groups:
        yield name, parser
    for group in groups:
        for word, child in group.choices.items():
            yield from commands(child, f"{name} {word}".strip())


def test_reading_commands_are_allowed_and_all_others_denied(coding):
    expected = {}
    for name, parser in commands(build_parser()):
        expected[f"sayso {name}"] = "allow" if name in READING else "deny"
        expected[f"sayso {name} --help"] = "allow"
        for action in parser._actions:
            for flag in set(action.option_strings) - {"-h", "--help"}:
                reads = name in READING and flag not in CHANGING_FLAGS.get(name, ())
                value = "" if action.nargs == 0 else " notes.txt"
                expected[f"sayso {name} {flag}{value}"] = "allow" if reads else "deny"
    assert {command: coding(command).effect for command in expected} == expected
