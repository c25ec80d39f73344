import re

from sayso._cli.main import GROUPS, build_parser


def commands_of(parser):
    (commands,) = [action.choices for action in parser._actions if action.choices]
    return list(commands)


def test_help_lists_every_command_once_under_its_task(cli):
    sections = re.findall(r"^(\w.*):\n((?:  .*\n)+)", cli("--help").stdout, re.M)
    listed = {heading: re.findall(r"^  (\S+)", text, re.M) for heading, text in sections}

    assert [name for names in listed.values() for name in names] == commands_of(build_parser())
    assert listed["put agents under a policy"][0] == "setup"
    assert {"pending", "approve", "halt"} <= set(listed["answer and stop agents"])
    assert {"review", "undo", "log"} <= set(listed["see what agents did"])


def test_each_command_is_found_in_its_own_module():
    listed = [names.split() for modules in GROUPS.values() for names in modules.values()]
    for names in listed:
        assert commands_of(build_parser(names[0])) == names


def test_a_command_has_its_own_help(cli):
    assert cli("token", "add", "--help").stdout.startswith("usage: sayso token add")
