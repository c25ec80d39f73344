import re

from sayso._cli.main import build_parser


def test_help_lists_every_command_once_under_its_task(cli):
    sections = re.findall(r"^(\w.*):\n((?:  .*\n)+)", cli("--help").stdout, re.M)
    listed = {heading: re.findall(r"^  (\S+)", text, re.M) for heading, text in sections}
    (commands,) = [action.choices for action in build_parser()._actions if action.choices]

    assert [name for names in listed.values() for name in names] == list(commands)
    assert listed["put agents under a policy"][0] == "setup"
    assert {"pending", "approve", "halt"} <= set(listed["answer and stop agents"])
    assert {"review", "undo", "log"} <= set(listed["see what agents did"])


def test_a_command_has_its_own_help(cli):
    assert cli("token", "add", "--help").stdout.startswith("usage: sayso token add")
