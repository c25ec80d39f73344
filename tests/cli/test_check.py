import json

import pytest

POLICY = """\
default = "ask"
allow = ["shell(ls *)", "lookup"]
deny = ["shell(rm *)"]
"""
CALLS = [
    {"tool": "shell", "args": {"command": "ls"}},
    {"tool": "shell", "args": {"command": "git push"}, "cwd": "/srv/app"},
    {"tool": "shell", "args": {"command": "rm x"}},
    {"tool": "lookup"},
]


@pytest.fixture(autouse=True)
def policy(write_policy):
    return write_policy(POLICY)


def test_check_names_the_part_and_the_rule_that_decided(cli, tmp_path):
    first, *rest = cli("check", "--shell", "ls && rm -f x").stdout.splitlines()
    assert first.startswith("deny: ") and "rm -f x" in first and "sayso.toml:3" in first
    assert any(line.split()[:2] == ["allow", "ls"] for line in rest)
    assert not (tmp_path / "state").exists()


def test_check_takes_a_tool_and_its_arguments(cli):
    reply = json.loads(cli("check", "lookup", '{"id": 1}', "--json").stdout)
    assert reply.keys() == {"effect", "reason", "rule", "confined"} and reply["rule"]["pattern"] == "lookup"


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n\r\n"), ("utf-16", "\r\n")]
)
def test_a_file_of_calls_is_answered_in_order(cli, tmp_path, encoding, newline):
    (tmp_path / "calls").write_bytes(newline.join(map(json.dumps, CALLS)).encode(encoding))
    replies = cli("check", "--file", tmp_path / "calls", "--json").stdout.splitlines()
    assert [json.loads(reply)["effect"] for reply in replies] == ["allow", "ask", "deny", "allow"]


def test_a_file_is_summarised_by_cause(cli):
    summary = cli("check", "--file", "-", input="\n".join(map(json.dumps, CALLS))).stdout
    assert "50.0%" in summary and "why they ask" in summary and "2: git push" in summary


@pytest.mark.parametrize(
    "line", ["{", "[]", '{"args": {}}', '{"tool": "a", "args": 1}', '{"tool": "a", "cwd": 1}']
)
def test_a_bad_line_is_reported_by_its_number(cli, line):
    result = cli("check", "--file", "-", "--json", input=f'{{"tool": "lookup"}}\n\n{line}\n')
    assert (result.returncode, result.stdout) == (2, "") and "stdin:3" in result.stderr


@pytest.mark.parametrize("arguments", [[], ["a", "[]"], ["a", "--shell", "ls"], ["--file", "absent"]])
def test_misuse_exits_2_with_a_message(cli, arguments):
    result = cli("check", *arguments)
    assert result.returncode == 2 and result.stderr.startswith("sayso: ")


def test_others_text_cannot_drive_the_terminal(cli, make_guard):
    text = "x\x1b[2J\u202e[red]"
    make_guard('default = "allow"').tool(lambda text: 1, name="say")(text)
    for result in (cli("check", "--shell", f"'{text}'"), cli("log")):
        assert "[red]" in result.stdout and not {"\x1b", "\u202e"} & set(result.stdout)


def test_test_fails_on_a_wrong_expectation_but_not_on_a_warning(cli, write_policy):
    shadowed = POLICY + 'ask = ["shell(rm -f *)"]\n[[test]]\ntool = "lookup"\nexpect = "{}"'
    write_policy(shadowed.format("allow"))
    passed = cli("test")
    assert passed.returncode == 0 and "warning" in passed.stdout and "1 passed" in passed.stdout
    write_policy(shadowed.format("deny"))
    failed = cli("test")
    assert failed.returncode == 1 and "should be deny, but is allow" in failed.stdout


def test_a_rule_with_no_id_of_its_own_is_shown_by_its_pattern(cli, write_policy):
    write_policy('allow = ["shell(make docs)"]')
    assert "make docs  shell(make docs) (sayso.toml:1)" in cli("check", "--shell", "make docs").stdout


def test_a_presets_allow_says_what_it_allows(cli, write_policy):
    write_policy('extends = ["coding"]')
    assert (
        "allow: The preset read-only allows commands that only read." in cli("check", "--shell", "ls").stdout
    )


def test_the_source_user_is_read_in_any_letter_case(cli, write_policy):
    write_policy('default = "allow"\n[[origin]]\nmatch = "send"\nargs = "to"\nfrom = ["User"]')
    check = ("check", "send", '{"to": "kim@example.org"}', "--prompt")
    assert cli(*check, "Write to kim@example.org").stdout.startswith("allow")
    assert cli(*check, "Write to Kim").stdout.startswith("ask")
